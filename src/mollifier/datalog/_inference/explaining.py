"""From the terms of a candidate's sum to the proofs and factors that an answer shows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mollifier.datalog._answers.answer import Answer, Factor, Proof, RuleShare
from mollifier.datalog._evidence.protocol import Evidence, Part
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule
from mollifier.datalog._scoring.score import EvidenceWeights

Terms = list[tuple[Evidence, Part]]


def terms_by_kind(weights: EvidenceWeights, products: list[float]) -> Terms:
    """Terms that need no search for proofs, from each feature's value times its weight."""
    terms: Terms = []
    for kind, own in zip(weights.evidence, weights.columns, strict=True):
        if kind.is_proof:
            if weight := sum(products[own]):
                terms.append((kind, Part(weight, kind.title)))
        else:
            named = zip(products[own], kind.default_weights, strict=True)
            terms += [(kind, Part(each, name, is_proof=False)) for each, name in named if each]
    return terms


def itemised(terms: Terms, limit: int, labels: Mapping[str, str]) -> dict[str, Any]:
    """The fields of an `Answer` that hold its evidence, with at most `limit` proofs."""
    in_favour = sum(part.weight for _, part in terms if part.weight > 0)
    proofs: list[Proof] = []
    others, priors, against = (defaultdict[str, float](float) for _ in range(3))
    terms = _merged(terms) if limit else terms
    for kind, (weight, name, derivation, is_proof, *_) in terms:
        if weight < 0:
            against[name] += weight
        elif derivation is not None and len(proofs) < limit:
            proofs.append(Proof(kind.name, weight, weight / in_favour, derivation, labels))
        else:
            (others if is_proof else priors)[name] += weight

    def factors(weights: dict[str, float]) -> list[Factor]:
        ordered = sorted(weights.items(), key=lambda item: -abs(item[1]))
        return [Factor(name, w, w / in_favour if w > 0 else 0.0) for name, w in ordered]

    named = {"other_proofs": others, "priors": priors, "against": against}
    found = {"proofs": proofs, "rules": _by_rule(terms, in_favour, limit, labels)}
    return found | {field: factors(weights) for field, weights in named.items()}


def labelled(answer: Answer, labels: Mapping[str, str]) -> Answer:
    """Answers pass between processes without their labels, which are a whole graph's."""
    proofs = [replace(proof, labels=labels) for proof in answer.proofs]
    rules = [replace(rule, labels=labels) for rule in answer.rules]
    return replace(answer, labels=labels, proofs=proofs, rules=rules)


def _by_rule(
    terms: Terms, in_favour: float, examples: int, labels: Mapping[str, str]
) -> list[RuleShare]:
    """The proofs in favour, gathered. Only so many `examples` are looked for."""
    gathered: defaultdict[Rule | str, Terms] = defaultdict(list)
    for kind, part in terms:
        if part.is_proof and part.weight > 0:
            rule = part.rule or (part.derivation and part.derivation.rule)
            gathered[rule or part.name].append((kind, part))
    weights = [(sum(part.weight for _, part in own), key, own) for key, own in gathered.items()]
    return [
        RuleShare(
            own[0][1].name,
            own[0][0].name,
            weight,
            weight / in_favour,
            sum(1 if part.derivation else part.proofs for _, part in own),
            key if isinstance(key, Rule) else None,
            _example([part for _, part in own]) if place < examples else None,
            labels,
        )
        for place, (weight, key, own) in enumerate(sorted(weights, key=lambda each: -each[0]))
    ]


def _example(parts: list[Part]) -> Derivation | None:
    """The weightiest proof by the rule itself, rather than by a variant of it."""
    for part in parts:
        if part.derivation and part.rule in (None, part.derivation.rule):
            return part.derivation
    return next((part.example() for part in parts if part.example), None)


def _merged(terms: Terms) -> Terms:
    """The weightiest first. A proof that several kinds found is one term."""
    merged: dict[object, tuple[Evidence, Part]] = {}
    for place, (kind, part) in enumerate(sorted(terms, key=lambda term: -term[1].weight)):
        nodes = part.derivation.walk() if part.derivation and part.weight > 0 else ()
        key = tuple((node.goal, node.fact, node.matches, node.note) for node in nodes) or place
        if key in merged:
            kind, earlier = merged[key]
            part = earlier._replace(weight=earlier.weight + part.weight)
        merged[key] = (kind, part)
    return sorted(merged.values(), key=lambda term: -term[1].weight)
