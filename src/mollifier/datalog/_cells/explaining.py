"""A model's terms as answers, with rules, proofs and how often each rule is right."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mollifier.datalog._answers.answer import Answer, Factor, Proof
from mollifier.datalog._answers.estimate import CellAnswer, CountedRule, Estimate, EstimateProof
from mollifier.datalog._cells import wording
from mollifier.datalog._cells.categories import CategoryModel
from mollifier.datalog._cells.clues import Clues, Reason, Shares, Term
from mollifier.datalog._cells.numbers import NumberModel
from mollifier.datalog._graph.dates import years_of
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._probability.cells import COVERAGE
from mollifier.datalog._trees import Rows

_RULES_SPELT = 5  # The terms after these, unless their proofs are wanted, go by their columns.
_WORTH_SPELLING = 0.005  # A share.


def category_answers(
    model: CategoryModel,
    clues: Clues,
    rows: Rows,
    names: Sequence[str],
    proofs: int,
    labels: Mapping[str, str],
    shares: Shares | None = None,
) -> Iterator[Answer]:
    """For each row, the answer that its cell is the class of that name."""
    places = {name: place for place, name in enumerate(clues.target.categories)}
    found = model.terms(clues, rows, names, shares)
    for row, name, (probability, normaliser, terms) in zip(
        rows.tolist(), names, found, strict=True
    ):
        evidence = _Evidence(
            Atom(clues.target.column, (clues.entities[row], name)), terms, proofs, labels
        )
        for term in evidence.in_favour:
            if (reason := evidence.reason(term)) is None:
                continue
            rule, note, right, tried = reason.rule, reason.note, 0, 0
            if term.kind != "peers":
                rule = replace(rule, head=rule.head.given({wording.ANSWER.name: name}))
            if reason.targets is not None:
                right, tried = (
                    int((reason.targets == places.get(name)).sum()),
                    int(np.isfinite(reason.targets).sum()),
                )
            if tried:
                said = (
                    f"{right:,} of {tried:,} such rows {'has' if right == 1 else 'have'} this value"
                )
                note = f"{said}; {note}" if note else said
            evidence.add(term, reason._replace(rule=rule, note=note), right, tried)
        fact = (clues.entities[row], clues.target.column, name)
        chance = 0.0 if (row, name) in clues.denied else probability
        yield CellAnswer(
            name,
            fact,
            probability,
            chance,
            False,
            normaliser=normaliser,
            labels=labels,
            **evidence.fields(),
        )


def number_answers(
    model: NumberModel,
    clues: Clues,
    rows: Rows,
    proofs: int,
    labels: Mapping[str, str],
    shares: Shares | None = None,
) -> Iterator[Estimate]:
    is_date, column = clues.target.is_date, clues.target.column
    shown = years_of if is_date else np.asarray
    estimates = np.column_stack(model(clues, rows, shares)[:3])
    typical = float(model.scale.back(np.array(model.typical)))
    for row, figures, found in zip(
        rows.tolist(), estimates, model.terms(clues, rows, shares), strict=True
    ):
        give_or_take = (figures[2] - figures[1]) / 2
        text, low, high = (
            wording.value_text(each, is_date, give_or_take) for each in figures.tolist()
        )
        evidence = _Evidence(
            Atom(column, (clues.entities[row], text)), [each[0] for each in found], proofs, labels
        )
        suggestions = {id(term): (value, effect) for term, value, effect in found}
        for term in evidence.in_favour:
            if (reason := evidence.reason(term)) is None:
                continue
            value, effect = suggestions[id(term)]
            if term.kind == "peers":
                count = 0 if reason.targets is None else np.isfinite(reason.targets).sum()
                said = f"{count:,} such rows suggest" if count > 1 else "it suggests"
                said += f" {wording.value_text(value, is_date, give_or_take)}"
            else:
                usual = wording.value_text(typical, is_date, give_or_take)
                amount = wording.amount_text(effect, is_date)
                said = (
                    f"it adds {amount} to the typical {usual}"
                    if effect > 0
                    else f"it takes {amount} from the typical {usual}"
                )
            note = "; ".join(filter(None, [said, reason.note]))
            evidence.add(term, reason._replace(note=note), value=float(shown(np.array(value))))
        value, *interval = shown(figures).tolist()
        yield Estimate(
            text,
            (clues.entities[row], column, text),
            COVERAGE,
            COVERAGE,
            False,
            labels=labels,
            value=value,
            interval=(interval[0], interval[1]),
            interval_text=f"{low} to {high}",
            **evidence.fields(),
        )


class _Evidence:
    """Gathers the fields of one answer. A reason is only worked out for a term that is shown."""

    def __init__(
        self, goal: Atom, terms: Sequence[Term], proofs: int, labels: Mapping[str, str]
    ) -> None:
        self._goal, self._limit, self._labels = goal, proofs, labels
        terms = sorted(terms, key=lambda term: -abs(term.weight))
        self._total = math.fsum(term.weight for term in terms if term.weight > 0)
        self.in_favour = [term for term in terms if term.weight > 0 and term.reason]
        self._priors = [self._factor(term) for term in terms if term.weight > 0 and not term.reason]
        against = dict[str, float]()
        for term in terms:
            if term.weight < 0:
                against[term.name] = against.get(term.name, 0) + term.weight
        self._against = [Factor(name, weight) for name, weight in against.items()]
        self._proofs, self._others, self._rules = list[Proof](), list[Factor](), list[CountedRule]()

    def reason(self, term: Term) -> Reason | None:
        """The term's reason, which must then be added, or None if the term goes by its name."""
        factor, place = self._factor(term), len(self._rules)
        is_spelt = self._limit and place < _RULES_SPELT and factor.share >= _WORTH_SPELLING
        if term.reason and (is_spelt or place < self._limit):
            return term.reason()
        self._others.append(factor)
        self._rules.append(
            CountedRule(term.name, term.kind, term.weight, factor.share, labels=self._labels)
        )
        return None

    def add(
        self, term: Term, reason: Reason, right: int = 0, tried: int = 0, value: float | None = None
    ) -> None:
        factor, derivation = self._factor(term), None
        if len(self._rules) < self._limit:
            premises = tuple(Derivation(fact, fact) for fact in reason.facts)
            derivation = Derivation(self._goal, None, reason.rule, premises, note=reason.note)
            own = (term.kind, term.weight, factor.share, derivation, self._labels)
            self._proofs.append(Proof(*own) if value is None else EstimateProof(*own, value=value))
        else:
            self._others.append(factor)
        count = right if term.kind == "peers" and right else 1
        shown = (
            term.name,
            term.kind,
            term.weight,
            factor.share,
            count,
            reason.rule,
            derivation,
            self._labels,
        )
        self._rules.append(CountedRule(*shown, right=right, tried=tried))

    def fields(self) -> dict[str, Any]:
        found = {"proofs": self._proofs, "other_proofs": self._others, "rules": self._rules}
        return found | {"priors": self._priors, "against": self._against}

    def _factor(self, term: Term) -> Factor:
        return Factor(term.name, term.weight, term.weight / self._total)
