"""What a comparison says about one fact: a proof of it, or an objection to it."""

import numpy as np

from mollifier.datalog._evidence.values.columns import Columns
from mollifier.datalog._evidence.values.comparisons import Comparison
from mollifier.datalog._evidence.values.wording import difference_text, range_text, value_text
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom


def stored_value(columns: Columns, attribute: str, entity: int) -> Derivation:
    """A value as a stored fact."""
    value = columns.stored(attribute, entity)
    assert value is not None
    text = value_text(value, columns.scale(attribute))
    atom = Atom(attribute, (columns.graph.entities[entity], text))
    return Derivation(atom, atom)


class Reasons:
    def __init__(self, columns: Columns) -> None:
        self._columns, self._graph = columns, columns.graph

    def proof(self, comparison: Comparison, direction: int, source: int, target: int) -> Derivation:
        ends = (target, source) if direction % 2 else (source, target)
        if comparison.pooled:
            note, premises = self._pooled(comparison, ends)
        else:
            found, usual = self._differences(comparison, ends)
            note = f"the first value is {found} the second; in 90% of such facts it is {usual}"
            premises = [
                stored_value(self._columns, str(name), end)
                for name, end in zip(comparison.ends, ends, strict=True)
            ]
        goal = self._graph.atom(direction, source, target)
        return Derivation(goal, premises=tuple(premises), note=note)

    def objection(self, comparison: Comparison, direction: int, source: int, target: int) -> str:
        ends = (target, source) if direction % 2 else (source, target)
        found, usual = self._differences(comparison, ends)
        first, second = (
            f"{name} ({stored_value(self._columns, str(name), end).goal.arguments[1]})"
            for name, end in zip(comparison.ends, ends, strict=True)
        )
        one, other = (self._named(end) for end in ends)
        return (
            f"{one}'s {first} is {found} {other}'s {second}, and in 90% of such facts it is {usual}"
        )

    def _named(self, entity: int) -> str:
        name = self._graph.entities[entity]
        return self._graph.facts.labels.get(name, name)

    def _differences(self, comparison: Comparison, ends: tuple[int, int]) -> tuple[str, str]:
        """In words, the difference between the two ends' values and its usual range."""
        first, second = (comparison.column(end, self._columns)[ends[end]] for end in (0, 1))
        scale, quantiles = self._columns.scale(comparison.attribute), comparison.ratio.quantiles
        return difference_text(first - second, scale), range_text(
            quantiles[0], quantiles[-1], scale
        )

    def _pooled(
        self, comparison: Comparison, ends: tuple[int, int]
    ) -> tuple[str, list[Derivation]]:
        """The pool's mean, and as an example its member that is nearest in value."""
        pool, attribute = comparison.ends.index(None), comparison.attribute
        way, entity = 2 * comparison.relation + pool, ends[1 - pool]
        column, scale = self._columns.scaled(attribute), self._columns.scale(attribute)
        members = self._graph.targets(way, ends[pool])
        members = members[~np.isnan(column[members])]
        nearest = int(members[np.abs(column[members] - column[entity]).argmin()])
        note = "the two values are close"
        if len(members) > 1:
            values = column[members]
            mean = value_text(float(scale.back(values.mean())), scale, scale.back(values).std())
            note = f"{attribute} averages {mean} over {len(members):,} facts like the one below"
        like = self._graph.atom(way, ends[pool], nearest)
        own, theirs = (stored_value(self._columns, attribute, each) for each in (entity, nearest))
        return note, [own, Derivation(like, like), theirs]
