"""All that can bear on one column: features of each row, and the things that tie rows together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from mollifier.datalog._cells.features import Feature
from mollifier.datalog._language.syntax import Atom, Rule, plain_atoms
from mollifier.datalog._trees import Rows

_MOST_EXAMPLES = 5000

# For each row, how much each split's model counts. A row's shares add up to 1.
Shares = Float[np.ndarray, "rows splits"]


@dataclass(frozen=True, eq=False)
class Tie:
    """The things that each row holds: its category, its words, or the entities it is linked to."""

    name: str
    column: str
    holds: csr_array  # 1 for each row and each of its `things`.
    things: Sequence[str]
    body: tuple[Atom, ...]  # Goals that lead from `ROW` to a thing, which is `VALUE`.
    facts: Callable[[int, int], Sequence[Atom]]  # Those by which a row holds a thing.
    is_words: bool = False
    is_nearness: bool = False  # Whether the things are the nearest rows, which say nothing by name.
    is_reverse: bool = False  # Whether the rows are the objects of its facts.
    rows: Int[np.ndarray, " things"] | None = None  # If some things are rows: which, or else -1.

    @classmethod
    def of(cls, feature: Feature) -> "Tie":
        """Rows that have the same category."""
        known = ~np.isnan(feature.values)
        starts = np.append(0, np.cumsum(known)).astype(np.int32)
        holds = csr_array(
            (np.ones(starts[-1], np.float32), feature.values[known].astype(np.int32), starts),
            (len(known), len(feature.categories)),
        )
        own = (feature.name, feature.column, holds, feature.categories, feature.body)
        return cls(*own, lambda row, thing: feature.facts(row))

    @cached_property
    def is_single(self) -> bool:
        """Whether no row holds more than one thing."""
        return bool(np.diff(self.holds.indptr).max(initial=0) <= 1)

    @property
    def is_bag(self) -> bool:
        """Whether a row holds several things, each of which may say something by itself."""
        return self.is_words or not (self.is_single or self.is_nearness)

    @cached_property
    def first_things(self) -> Int[np.ndarray, " rows"]:
        """The first thing that each row holds, or -1."""
        starts = self.holds.indptr
        return np.where(np.diff(starts) > 0, np.append(self.holds.indices, 0)[starts[:-1]], -1)

    @cached_property
    def holders(self) -> csr_array:
        """1 for each thing and each row that holds it."""
        return self.holds.T.tocsr()

    @cached_property
    def places(self) -> dict[str, int]:
        return {thing: place for place, thing in enumerate(self.things)}

    @cached_property
    def neighbours(self) -> csr_array:
        """1 for each row and each other row that it holds."""
        assert self.rows is not None
        own, things = self.holds.tocoo().coords
        others = self.rows[things]
        kept, count = (others >= 0) & (others != own), self.holds.shape[0]
        return csr_array((np.ones(kept.sum()), (own[kept], others[kept])), (count, count))

    def holding(self, thing: int) -> Rows:
        return self.holders.indices[self.holders.indptr[thing] : self.holders.indptr[thing + 1]]

    def held_by(self, row: int) -> Int[np.ndarray, " things"]:
        return self.holds.indices[self.holds.indptr[row] : self.holds.indptr[row + 1]]


@dataclass(frozen=True, eq=False)
class Clues:
    """The `target` to learn, and what may be used to tell it. Both have a value for each row.

    A row whose target is judged is hidden with all rows of its `unit`. Without units it is hidden
    alone. Only the first `witnesses` rows lend their targets to others, or all if that is None.
    """

    target: Feature
    entities: Sequence[str]
    features: dict[str, Feature]
    ties: dict[str, Tie] = field(default_factory=dict)
    units: Int[np.ndarray, " rows"] | None = None
    witnesses: int | None = None
    denied: frozenset[tuple[int, str]] = frozenset()  # Rows, and classes that they do not have.

    @classmethod
    def of(
        cls,
        target: Feature,
        entities: Sequence[str],
        features: Iterable[Feature],
        ties: Iterable[Tie] = (),
    ) -> "Clues":
        return cls(target, entities, {f.name: f for f in features}, {t.name: t for t in ties})

    def without(self, relation: str) -> "Clues":
        """Without the clues that read this relation, as they would give the target away."""

        def is_fair(clue: Feature | Tie) -> bool:
            return all(atom.predicate != relation for atom in plain_atoms(clue.body))

        return replace(
            self,
            features={name: each for name, each in self.features.items() if is_fair(each)},
            ties={name: each for name, each in self.ties.items() if is_fair(each)},
        )

    @cached_property
    def lent(self) -> Float[np.ndarray, " rows"]:
        """The target where a row lends it to others, and NaN elsewhere."""
        values = self.target.values
        if self.witnesses is None:
            return values
        return np.where(np.arange(len(values)) < self.witnesses, values, np.nan)

    @cached_property
    def kept(self) -> dict[str, Any]:
        """What a source of evidence has worked out about these rows, by its name."""
        return {}

    @cached_property
    def known(self) -> Rows:
        return np.flatnonzero(~np.isnan(self.lent))

    @cached_property
    def examples(self) -> Rows:
        """The known rows on which a rule is tried, to say how often it is right."""
        return self.known[:: 1 + len(self.known) // _MOST_EXAMPLES]


class Reason(NamedTuple):
    """A rule, the stored facts by which it applies to one row, and how it does on other rows."""

    rule: Rule
    facts: Sequence[Atom]
    note: str = ""
    targets: np.ndarray | None = None  # Those of the other rows that it applies to, if counted.


class Term(NamedTuple):
    """A part of an answer's sum. Without a `reason`, it is a prior and is shown by its name."""

    weight: float
    kind: str
    name: str
    reason: Callable[[], Reason] | None = None


def by_column(terms: Iterable[Term]) -> list[Term]:
    """One term for each column, with the reason that did most toward their sum.

    A trend names no value or bound, so it gives way to any other reason that is half as weighty.
    """
    groups: dict[str, list[Term]] = {}
    for term in terms:
        groups.setdefault(term.name, []).append(term)
    gathered = []
    for own in groups.values():
        total = sum(term.weight for term in own)
        best = max(own, key=lambda term: term.weight * total / (1 + (term.kind == "trend")))
        gathered.append(best._replace(weight=total))
    return gathered


def within(shares: Shares, outputs: Rows, count: int) -> tuple[Shares, Rows]:
    """For a part with `count` outputs: it adds nothing for a class that it has no output for."""
    return shares * (outputs < count)[:, None], np.minimum(outputs, count - 1)
