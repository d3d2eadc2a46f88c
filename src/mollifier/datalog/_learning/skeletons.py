"""Skeletons: the goals of a body that bring in its variables, with the values that those take.

A skeleton has a *table*, with a row for each way that it holds of each example. Any further goal on
its variables then holds of some of those rows, which is an integer with a bit for each. Goals are
joined by `&`, so that all the bodies on one skeleton cost little more than its table.
"""

import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._graph.matrices import spread
from mollifier.datalog._learning.bias import Bias, Facts

Literal = tuple[Predicate, tuple[int, ...]]  # Its variables are numbers, and the head's are first.
Column = Int[np.ndarray, " rows"]

DIFFERENT = Predicate("\\=", 2)
NEW = -1  # In place of a variable that no other goal has.
CALL = 1000  # The work of calling NumPy, where looking at one row is 1.

_MOST_ROWS = 200_000  # A skeleton with more than this relates almost everything.
_DENSE = 1 << 20  # Up to this many possible keys, an index is a plain array.
_TABLES = 32  # To keep at once. Any other is joined again.


class _Index:
    """A predicate's facts, by their arguments at some places."""

    def __init__(self, facts: Facts, places: tuple[int, ...], things: int) -> None:
        self._codes, room = [], 1
        for place in places:  # A thing that never stands there has the code 0.
            codes, present = np.zeros(things, np.int64), np.unique(facts[:, place])
            codes[present] = np.arange(1, len(present) + 1) * np.int64(room % 2**62)
            self._codes.append(codes)
            room *= len(present) + 1
        keys = self._key([facts[:, place] for place in places])
        order = np.argsort(keys, kind="stable")
        self.facts, self._keys = facts[order], keys[order]
        self._starts = self._keys.searchsorted(np.arange(room + 1)) if room <= _DENSE else None

    def spans(self, columns: Sequence[Column]) -> tuple[Column, Column]:
        """Where the facts that match each row start and end."""
        keys = self._key(columns)
        if self._starts is None:
            return self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right")
        return self._starts[keys], self._starts[1:][keys]

    def _key(self, columns: Sequence[Column]) -> Column:
        pairs = zip(self._codes, columns, strict=True)
        return functools.reduce(np.add, (codes[column] for codes, column in pairs))


class Rows(NamedTuple):
    """Some rows of a table as bits: those of true examples, and those of false ones."""

    true: int
    false: int


class Skeleton:
    """`covered` says which examples it holds of.

    `promise` is the highest recall times precision of any body on it so far.
    """

    def __init__(
        self,
        parent: "Skeleton | None",
        literals: tuple[Literal, ...],
        types: tuple[Hashable, ...],
        covered: Bool[np.ndarray, " examples"],
        size: int,
    ) -> None:
        self.parent, self.literals, self.types = parent, literals, types
        self.covered, self.size = covered, size
        self.promise = 0.0
        self.children: list[Skeleton] | None = None
        self.rows: dict[Literal, Rows] = {}
        self.layout: Layout | None = None


class Layout:
    """Where a table's rows lie among the bits. After each example's rows comes a spare bit.

    Adding all the rows to some of them carries into the spare bit of each example that has one.
    """

    def __init__(self, examples: Column, count: int, true: int) -> None:
        self._spares = np.cumsum(np.bincount(examples, minlength=count) + 1) - 1
        self._length = len(examples) + count
        self._split = int(self._spares[true - 1]) + 1 if true else 0
        self.spares = self.of_examples(np.ones(count, bool))
        self.every = self.of_rows(examples, np.ones(len(examples), bool))

    def of_examples(self, chosen: Bool[np.ndarray, " examples"]) -> Rows:
        return self._packed(self._spares[chosen])

    def of_rows(self, examples: Column, chosen: Bool[np.ndarray, " rows"]) -> Rows:
        rows = np.flatnonzero(chosen)
        return self._packed(rows + examples[rows])

    def _packed(self, places: Column) -> Rows:
        bits = np.zeros(self._length, bool)
        bits[places] = True
        number = int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
        return Rows(number & (1 << self._split) - 1, number >> self._split)


class Skeletons:
    """Those of one `head`, grown as they are asked for. The first `true` examples are true."""

    def __init__(
        self,
        head: Predicate,
        examples: Facts,
        true: int,
        known: Mapping[Predicate, Facts],
        bias: Bias,
    ) -> None:
        self.work = 0
        self._head, self._examples, self._true, self._bias = head, examples, true, bias
        self._known = {p: facts for p, facts in known.items() if p.arity and len(facts)}
        self._things = 1 + max(int(each.max(initial=0)) for each in [examples, *known.values()])
        self._most_variables = max(6, head.arity + 4)
        self._seen: set[Hashable] = set()
        self._index = functools.cache(self._made_index)
        self._table = functools.lru_cache(_TABLES)(self._joined)
        self.literals = functools.cache(self._literals)
        everything = np.ones(len(examples), bool)
        self.root = Skeleton(None, (), self._types_of(head), everything, len(examples))

    def children(self, skeleton: Skeleton) -> list[Skeleton]:
        """The skeletons of one more goal that hold of a true example, and are not known already."""
        if skeleton.children is None:
            grown = (self._child(skeleton, each) for each in self.literals(skeleton.types))
            skeleton.children = [child for child in grown if child]
        return skeleton.children

    def layout(self, skeleton: Skeleton) -> Layout:
        if skeleton.layout is None:
            skeleton.layout = Layout(self._table(skeleton)[0], len(self._examples), self._true)
            self.work += 3 * CALL + skeleton.size
        return skeleton.layout

    def rows(self, skeleton: Skeleton, literal: Literal) -> Rows:
        """Where one more goal holds."""
        if (rows := skeleton.rows.get(literal)) is None:
            table = self._table(skeleton)
            if literal[0] == DIFFERENT:
                holds = np.not_equal(*(table[1 + term] for term in literal[1]))
            else:
                holds = np.less(*self._spans(table, literal)[1:])
            rows = skeleton.rows[literal] = self.layout(skeleton).of_rows(table[0], holds)
            self.work += CALL + skeleton.size // 2
        return rows

    def _literals(self, types: tuple[Hashable, ...]) -> list[Literal]:
        """The goals that use some variable of these types."""

        def fitting(kind: Hashable) -> list[int]:
            return [v for v, own in enumerate(types) if None in (kind, own) or kind == own]

        literals: list[Literal] = []
        for predicate in self._known:
            is_test = predicate in self._bias.tests
            options = [
                fitting(kind)
                + ([] if is_test or (kind in self._bias.single and kind in types) else [NEW])
                for kind in self._types_of(predicate)
            ]
            literals += [(predicate, terms) for terms in product(*options) if max(terms) != NEW]
        if self._bias.may_differ:
            pairs = ((a, b) for a, kind in enumerate(types) for b in fitting(kind) if a < b)
            literals += [(DIFFERENT, pair) for pair in pairs]
        own = self._head, tuple(range(self._head.arity))
        return [literal for literal in literals if literal != own]

    def _child(self, parent: Skeleton, literal: Literal) -> Skeleton | None:
        predicate, terms = literal
        if NEW not in terms or len(parent.types) + terms.count(NEW) > self._most_variables:
            return None
        numbers = iter(range(len(parent.types), self._most_variables))
        literals = (
            *parent.literals,
            (predicate, tuple(next(numbers) if t == NEW else t for t in terms)),
        )
        self.work += CALL
        if (key := shape_of(literals, self._head.arity)) in self._seen:
            return None
        self._seen.add(key)
        table = self._table(parent)
        index, starts, ends = self._spans(table, literal)
        self.work += CALL + parent.size
        covered = np.zeros(len(self._examples), bool)
        covered[table[0][starts < ends]] = True
        size = int((ends - starts).sum())
        if size > _MOST_ROWS or not covered[: self._true].any():
            return None
        if size == np.count_nonzero(matched := starts < ends):
            for new in index.facts[starts[matched]].T[np.array(terms) == NEW]:
                if any(np.array_equal(new, column[matched]) for column in table[1:]):
                    return None  # It only gives an earlier variable a second name.
        kinds = (kind for kind, t in zip(self._types_of(predicate), terms, strict=True) if t == NEW)
        return Skeleton(parent, literals, (*parent.types, *kinds), covered, size)

    def _joined(self, skeleton: Skeleton) -> list[Column]:
        """A column of examples, in order, and then one for each variable."""
        if not skeleton.parent:
            return [np.arange(len(self._examples)), *self._examples.T]
        table, (predicate, terms) = self._table(skeleton.parent), skeleton.literals[-1]
        terms = tuple(term if term < len(skeleton.parent.types) else NEW for term in terms)
        index, starts, ends = self._spans(table, (predicate, terms))
        rows, facts = spread(starts, ends)
        self.work += 2 * CALL + skeleton.size
        new = (index.facts[:, place][facts] for place, term in enumerate(terms) if term == NEW)
        return [*(column[rows] for column in table), *new]

    def _spans(self, table: list[Column], literal: Literal) -> tuple[_Index, Column, Column]:
        predicate, terms = literal
        index = self._index(predicate, tuple(p for p, term in enumerate(terms) if term != NEW))
        return index, *index.spans([table[1 + term] for term in terms if term != NEW])

    def _made_index(self, predicate: Predicate, places: tuple[int, ...]) -> _Index:
        self.work += CALL + len(self._known[predicate])
        return _Index(self._known[predicate], places, self._things)

    def _types_of(self, predicate: Predicate) -> tuple[Hashable, ...]:
        return (self._bias.types or {}).get(predicate, (None,) * predicate.arity)


def shape_of(literals: Sequence[Literal], arity: int) -> Hashable:
    """The same for bodies that differ only in order and in the names of their own variables.

    Each variable is named by the goals that it stands in, and again by what those then say.
    """
    own = {term for _, terms in literals for term in terms if term >= arity}
    names = dict.fromkeys(own, 0)

    def goals() -> Iterator[tuple[int, tuple[int, ...]]]:
        for predicate, terms in literals:
            yield hash((predicate.name, *[names.get(term, term + 3) for term in terms])), terms

    for _ in range(min(len(own), 3)):
        sums = dict.fromkeys(own, 0)
        for goal, terms in goals():
            for place, term in enumerate(terms):
                if term >= arity:
                    sums[term] += hash((goal, place)) ** 3
        names = sums
    return tuple(sorted(goal for goal, _ in goals()))
