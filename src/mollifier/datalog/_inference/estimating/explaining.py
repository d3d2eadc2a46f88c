"""An estimate as an answer, with a proof for each rule that it leans on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mollifier.datalog._answers.answer import Factor, Proof, RuleShare
from mollifier.datalog._answers.estimate import Estimate, EstimateProof
from mollifier.datalog._evidence.values.evidence import Values
from mollifier.datalog._evidence.values.reasons import stored_value
from mollifier.datalog._evidence.values.wording import difference_text, value_text
from mollifier.datalog._graph.index import by_value
from mollifier.datalog._inference.estimating.formula import COVERAGE
from mollifier.datalog._inference.estimating.paths import Path
from mollifier.datalog._inference.estimating.propagation import Propagation
from mollifier.datalog._inference.estimating.rules import ValueRule
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Rule, Variable

_TYPICAL = "the typical value"
_AT_ONCE = 500  # Cells whose terms are found together.
_X, _Y, _Z, _V, _W = map(Variable, "XYZVW")


class _Term(NamedTuple):
    """What one rule adds to one estimate. Its value is on the attribute's scale."""

    rule: ValueRule
    weight: float
    value: float
    variance: float
    members: int


class Explainer:
    def __init__(self, propagation: Propagation, labels: Mapping[str, str], attribute: str) -> None:
        self._propagation, self._labels, self._attribute = propagation, labels, attribute
        self._columns, self._graph = propagation.paths.columns, propagation.paths.columns.graph
        self._scale, self._cells = self._columns.scale(attribute), propagation.cells(attribute)

    def answers(self, entities: Sequence[int], proofs: int) -> Iterator[Estimate]:
        for first in range(0, len(entities), _AT_ONCE):
            some = np.array(entities[first : first + _AT_ONCE], int)
            intervals = np.transpose(self._propagation.intervals(self._attribute, some)).tolist()
            for entity, own, terms in zip(some.tolist(), intervals, self._terms(some), strict=True):
                yield self._answer(entity, own, terms, proofs)

    def premise(self, entity: int) -> Derivation:
        """A value that another rests on: stored, or estimated and shown with its best proof."""
        if not self._cells.levels[entity]:
            return stored_value(self._columns, self._attribute, entity)
        [terms] = self._terms(np.array([entity]))
        goal = self._goal(entity, self._cells.values[entity], self._cells.variances[entity])
        if not terms:
            return Derivation(goal, note=f"estimated as {_TYPICAL}")
        note, premises = self._grounds(entity, terms[0])
        clause = self._clause(terms[0].rule.path)
        return Derivation(goal, None, clause, premises, note=f"estimated, mostly because {note}")

    def _answer(
        self, entity: int, interval: list[float], terms: list[_Term], limit: int
    ) -> Estimate:
        value, low, high = interval
        is_estimated = bool(self._cells.levels[entity])
        is_exact = is_estimated and self._propagation.formula(self._attribute).choices is not None
        error = 0 if is_exact else (high - low) / 2
        text, *ends = (value_text(each, self._scale, error) for each in interval)
        chance = COVERAGE if is_estimated else 1.0
        return Estimate(
            text,
            (self._graph.entities[entity], self._attribute, text),
            chance,
            chance,
            self._columns.stored(self._attribute, entity) is not None,
            labels=self._labels,
            value=value,
            interval=(low, high),
            interval_text=" to ".join(ends) * is_estimated,
            **(
                self._evidence(entity, terms, limit)
                if is_estimated
                else self._itself(entity, limit)
            ),
        )

    def _itself(self, entity: int, limit: int) -> dict[str, Any]:
        """A stored value is its own whole proof."""
        proof = Proof("stored", 1.0, 1.0, self.premise(entity), self._labels)
        return {
            "proofs": [proof] if limit else [],
            "other_proofs": [] if limit else [Factor("stored", 1.0, 1.0)],
            "rules": [RuleShare("stored", "stored", 1.0, 1.0, 1)],
        }

    def _evidence(self, entity: int, terms: list[_Term], limit: int) -> dict[str, Any]:
        """The fields of an `Answer` that hold its evidence, with at most `limit` proofs."""
        typical = 1 - sum(term.weight for term in terms)
        in_favour, proofs, rules = 1 - min(typical, 0), [], []
        for place, term in enumerate(terms):
            clause, own = (
                self._clause(term.rule.path),
                (Values.name, term.weight, term.weight / in_favour),
            )
            derivation = self._derivation(entity, term) if place < limit else None
            rules.append(
                RuleShare(Values.title, *own, term.members, clause, derivation, self._labels)
            )
            if derivation:
                value = float(self._scale.back(np.array(term.value)))
                proofs.append(EstimateProof(*own, derivation, self._labels, value=value))
        rest = sum(term.weight for term in terms[limit:])
        return {
            "rules": rules,
            "proofs": proofs,
            "other_proofs": [Factor(Values.title, rest, rest / in_favour)] * bool(rest),
            "priors": [Factor(_TYPICAL, typical, typical)] * (typical > 0),
            "against": [Factor(_TYPICAL, typical)] * (typical < 0),
        }

    def _terms(self, entities: np.ndarray) -> list[list[_Term]]:
        """For each settled cell, the rules that apply, the weightiest first."""
        terms: list[list[_Term]] = [[] for _ in entities]
        for level, places in by_value(self._cells.levels[entities]):
            if not level:
                continue
            formula = self._propagation.formula(self._attribute)
            found = self._propagation.find(self._attribute, entities[places], level)
            suggested, combined = formula.apply(found, len(places))
            tables = np.stack([combined.weights, *suggested], axis=-1)
            for column, (rule, own) in enumerate(zip(formula.rules, found, strict=True)):
                for row, count in zip(own.rows.tolist(), own.members.tolist(), strict=True):
                    weight, value, variance = tables[row, column].tolist()
                    terms[places[row]].append(_Term(rule, weight, value, variance, count))
        return [sorted(own, key=lambda term: -term.weight) for own in terms]

    def _derivation(self, entity: int, term: _Term) -> Derivation:
        goal = self._goal(entity, term.value, term.variance)
        note, premises = self._grounds(entity, term)
        note = f"it suggests {goal.arguments[1]}, because {note}"
        return Derivation(goal, None, self._clause(term.rule.path), premises, note=note)

    def _grounds(self, entity: int, term: _Term) -> tuple[str, tuple[Derivation, ...]]:
        """What a rule says, and its premises for the middle one of the members that it found."""
        path, propagation = term.rule.path, self._propagation
        if path.attribute is None:
            targets = self._graph.targets(path.directions[0], entity)
            note = (
                f"{self._attribute} goes with the number of such facts, which is {len(targets):,}"
            )
            return note, (self._fact(path.directions[0], entity, int(targets[0])),)
        lookup = propagation.below(int(self._cells.levels[entity]))
        reached = propagation.paths.reach(path, np.array([entity]), lookup)
        via, member = (int(each[term.members // 2]) for each in (reached.via, reached.members))
        premises = [*map(self._fact, path.directions, (entity, via), (via, member))]
        premises.append(Explainer(propagation, self._labels, path.attribute).premise(member))
        note = self._relationship(term.rule, path.attribute)
        if path.control is not None:
            note += f", allowing for {path.control}"
            premises += [stored_value(self._columns, path.control, e) for e in (member, entity)]
        if term.members > 1:
            note += f"; below is the middle one of {term.members}"
        return note, tuple(premises)

    def _relationship(self, rule: ValueRule, source: str) -> str:
        whose = f"Y's {source}" if rule.path.directions else source
        if rule.path.is_to_peers:
            return f"{self._attribute} tends to be near {whose}"
        if rule.slope == 1 and self._scale.compares_with(self._columns.scale(source)):
            return (
                f"{self._attribute} is usually {difference_text(rule.offset, self._scale)} {whose}"
            )
        return f"{self._attribute} {'rises' if rule.slope > 0 else 'falls'} with {whose}"

    def _goal(self, entity: int, scaled: float, variance: float) -> Atom:
        value, higher = self._scale.back(scaled + np.array([0, variance**0.5])).tolist()
        text = value_text(value, self._scale, higher - value)
        return Atom(self._attribute, (self._graph.entities[entity], text))

    def _fact(self, direction: int, source: int, target: int) -> Derivation:
        atom = self._graph.atom(direction, source, target)
        return Derivation(atom, atom)

    def _clause(self, path: Path) -> Rule:
        stops = [_X, _Z, _Y] if path.is_to_peers else [_X, _Y][: 1 + len(path.directions)]
        body = [*map(self._graph.atom, path.directions, stops, stops[1:])]
        if path.attribute is not None:
            body.append(Atom(path.attribute, (stops[-1], _W)))
        if path.control is not None:
            body += [Atom(path.control, (end, Variable(v))) for end, v in ((_Y, "A"), (_X, "B"))]
        return Rule(Atom(self._attribute, (_X, _V)), tuple(body))
