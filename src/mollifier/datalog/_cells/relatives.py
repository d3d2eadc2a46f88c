"""A number or a date from those of linked rows, however far away the nearest known one is.

Each link says that two cells differ by about a usual amount, as a child is born some 30 years
after its mother. The unknown cells take the values that strain all these springs least. Rows that
link to one thing, as siblings do, hang from a shared hub, so they are also near one another.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import cg

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.clues import Clues, Reason, Tie
from mollifier.datalog._cells.features import ROW, VALUE, Feature
from mollifier.datalog._cells.scales import Scale, typical_size
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._trees import Rows

_FOLDS = 12  # Known cells are estimated so many sets at a time, each from all the others.
_FEWEST_PAIRS = 6
_TELLING = 0.6  # A link counts if its two cells differ by less than this share of the usual spread.
_OTHER_DATES = 3  # The most other columns that help to place a date.
_OUTLIER = 2.5  # A spring that is stretched by so many deviations pulls half as hard.


@dataclass(frozen=True)
class Spring:
    """The cell in `column` is about `offset` more than that in `other`, at the far end of `tie`.

    With no tie, both are in one row. The variance has two parts: `within` is between a row and its
    hub, and `between` from the hub on. A column of "" is the target.
    """

    tie: str | None
    column: str
    other: str
    offset: float
    within: float
    between: float


class Settled(NamedTuple):
    values: np.ndarray
    variances: np.ndarray  # Infinite where no known cell is reached.
    previous: np.ndarray  # The next node on the surest way to a known cell.


@dataclass(frozen=True)
class Relatives:
    scale: Scale
    springs: list[Spring]

    @classmethod
    def fit(cls, clues: Clues, scale: Scale) -> "Relatives | None":
        ties = [
            tie
            for tie in clues.ties.values()
            if tie.rows is not None and not (tie.is_reverse or tie.is_nearness)
        ]
        others = [f.name for f in clues.features.values() if f.is_date and not f.words]
        in_row = [
            _spring(clues, scale, None, "", name)
            for name in others
            if ties and clues.target.is_date
        ]
        springs = sorted(filter(None, in_row), key=lambda spring: spring.between)[:_OTHER_DATES]
        columns = ["", *(spring.other for spring in springs)]
        linked = [_spring(clues, scale, tie, name, name) for tie in ties for name in columns]
        return cls(scale, springs + [each for each in linked if each]) if any(linked) else None

    def __call__(self, clues: Clues, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value as if its cell were empty, and a variance that orders the estimates."""
        network, folds = _network(self, clues), _folds(clues, rows)
        values, variances = np.empty(len(rows)), np.empty(len(rows))
        for fold in np.unique(folds).tolist():
            settled, own = network.settled(fold), folds == fold
            values[own], variances[own] = settled.values[rows[own]], settled.variances[rows[own]]
        return self.scale.back(values), variances

    def reason(self, clues: Clues, row: int, wanted: float) -> Reason:
        return _network(self, clues).reason(row, int(_folds(clues, np.array([row]))[0]))


class _Network:
    """Nodes are the cells, column by column, and then the hubs. Each edge is a spring."""

    def __init__(self, relatives: Relatives, clues: Clues) -> None:
        self._clues, self._count = clues, len(clues.lent)
        springs = [each for each in relatives.springs if _is_usable(each, clues)]
        self._columns = list(dict.fromkeys(["", *(each.other for each in springs)]))
        cells = [relatives.scale.forward(_cells(clues, name)) for name in self._columns]
        self._hubs: list[tuple[int, Spring]] = []  # Each spring that has hubs, and its first.
        self._in_row = {each.other: each for each in springs if each.tie is None}
        size, edges = self._count * len(cells), [np.empty((4, 0))]
        for spring in springs:
            own, other = (
                self._columns.index(name) * self._count for name in (spring.column, spring.other)
            )
            if spring.tie is None:
                rows = np.arange(self._count)
                edges.append(_edges(own + rows, other + rows, spring.offset, spring.between))
                continue
            tie = clues.ties[spring.tie]
            assert tie.rows is not None
            (rows, things), ends = tie.holds.tocoo().coords, np.flatnonzero(tie.rows >= 0)
            edges.append(_edges(own + rows, size + things, 0, spring.within))
            edges.append(_edges(size + ends, other + tie.rows[ends], spring.offset, spring.between))
            self._hubs.append((size, spring))
            size += len(tie.things)
        self._given = np.pad(
            np.concatenate(cells), (0, size - self._count * len(cells)), constant_values=np.nan
        )
        first, second, self._offsets, self._variances = np.hstack(edges)
        self._ends = first.astype(np.int32), second.astype(np.int32)
        self.settled = cache(self._settle)

    def _settle(self, fold: int) -> Settled:
        given, size = self._given.copy(), len(self._given)
        given[: self._count][_folds(self._clues, np.arange(self._count)) == fold] = np.nan
        is_known = ~np.isnan(given)
        if not is_known.any():
            return Settled(given, np.full(size, np.inf), np.full(size, -1))
        lengths = sparse.csr_array((self._variances, self._ends), (size, size))
        far, previous, _ = dijkstra(lengths, False, np.flatnonzero(is_known), True, min_only=True)
        is_free, centre = ~is_known & np.isfinite(far), np.nanmedian(given)
        values, count = np.nan_to_num(given - centre), len(self._offsets)
        places = (np.tile(np.arange(count), 2), np.concatenate(self._ends))
        differences = sparse.csr_array((np.repeat([1.0, -1.0], count), places), (count, size))
        free = differences[:, is_free]
        wanted, stiffness = self._offsets - differences @ values, 1 / self._variances
        for _ in range(3):
            pulls = free.T * stiffness
            system = (pulls @ free).tocsr()
            values[is_free], _ = cg(
                system,
                pulls @ wanted,
                values[is_free],
                rtol=1e-5,
                maxiter=300,
                M=sparse.diags_array(1 / system.diagonal()),
            )
            strain = np.square(free @ values[is_free] - wanted) / self._variances
            stiffness = 1 / self._variances / (1 + strain / _OUTLIER**2)
        precisions = sum(
            np.bincount(here, 1 / (self._variances + far[there]), size)
            for here, there in (self._ends, self._ends[::-1])
        )
        variances = np.where(
            np.isfinite(far), np.sqrt(far / np.maximum(precisions, 1e-300)), np.inf
        )
        return Settled(np.where(np.isfinite(far), values + centre, np.nan), variances, previous)

    def reason(self, row: int, fold: int) -> Reason:
        """The links that lead to the known cell which says most."""
        previous, clues = self.settled(fold).previous, self._clues
        node, here, body, facts, notes = row, ROW, list[Atom](), list[Atom](), list[str]()
        while (after := int(previous[node])) >= 0:
            if after < self._count * len(self._columns):  # Another cell of the same row.
                spring = self._in_row[self._columns[max(node, after) // self._count]]
                other = wording.called(clues.features[spring.other])
                notes.append(self._note(spring, other))
                node = after
                continue
            first, spring = next(each for each in reversed(self._hubs) if each[0] <= after)
            tie, thing, onward = clues.ties[str(spring.tie)], after - first, int(previous[after])
            assert tie.rows is not None
            there, hub = Variable(f"P{len(facts) + 1}"), Variable(f"Z{len(facts) + 1}")
            ends = [(node % self._count, here), (onward % self._count, there)]
            middle = next((name for end, name in ends if tie.rows[thing] == end), hub)
            for end, name in ends:
                if name != middle:
                    body += wording.substituted(tie.body, {ROW: name, VALUE: middle})
                    facts += tie.facts(end, thing)
            notes += [self._note(spring, f"that of the {tie.column}")] * (middle != hub)
            node, here = onward, there
        last = self._feature(self._columns[node // self._count])
        body += wording.substituted(last.body, {ROW: here})
        rule = wording.rule_for(clues.target, wording.ANSWER, body)
        return Reason(
            rule,
            [*facts, *last.facts(node % self._count)],
            "; ".join(list(dict.fromkeys(notes))[:2]),
        )

    def _feature(self, column: str) -> Feature:
        return self._clues.features[column] if column else self._clues.target

    def _note(self, spring: Spring, other: str) -> str:
        feature = self._feature(spring.column)
        if feature.is_date and spring.offset**2 > (spring.within + spring.between) / 25:
            side = "after" if spring.offset > 0 else "before"
            amount = wording.amount_text(spring.offset, is_date=True)
            return f"{feature.column} is usually {amount} {side} {other}"
        return f"{feature.column} is usually near {other}"


def _network(relatives: Relatives, clues: Clues) -> _Network:
    if "relatives" not in clues.kept:
        clues.kept["relatives"] = _Network(relatives, clues)
    return clues.kept["relatives"]


def _folds(clues: Clues, rows: Rows) -> np.ndarray:
    """The set with which each row's cell is hidden, or -1 for a cell that is empty anyway."""
    scattered = (rows * 2654435761 >> 16) % _FOLDS  # So that neighbours in a file seldom share one.
    return np.where(np.isnan(clues.lent[rows]), -1, scattered)


def _cells(clues: Clues, column: str) -> np.ndarray:
    return clues.features[column].values if column else clues.lent


def _is_usable(spring: Spring, clues: Clues) -> bool:
    has_tie = spring.tie is None or (
        spring.tie in clues.ties and clues.ties[spring.tie].rows is not None
    )
    return has_tie and (not spring.other or spring.other in clues.features)


def _edges(
    firsts: Sequence[int] | np.ndarray, seconds: np.ndarray, offset: float, variance: float
) -> np.ndarray:
    return np.stack(np.broadcast_arrays(firsts, seconds, float(offset), variance))


def _spring(clues: Clues, scale: Scale, tie: Tie | None, column: str, other: str) -> Spring | None:
    """The usual difference along a tie, if it says much about the cell."""
    own, far = (scale.forward(_cells(clues, name)) for name in (column, other))
    rows, ends = (np.arange(len(own)),) * 2 if tie is None else tie.neighbours.tocoo().coords
    differences = own[rows] - far[ends]
    is_known = ~np.isnan(differences)
    if is_known.sum() < _FEWEST_PAIRS:
        return None
    differences, ends, known = differences[is_known], ends[is_known], own[~np.isnan(own)]
    offset, usual = float(np.median(differences)), _deviation(known - np.median(known))
    variance = max(_deviation(differences - offset), 1e-4 * usual) ** 2
    if variance > (_TELLING * usual) ** 2:
        return None
    order = np.argsort(ends, kind="stable")
    in_hub = np.flatnonzero(np.diff(ends[order]) == 0)
    within = variance / 2
    if len(in_hub) >= _FEWEST_PAIRS:
        shuffled = differences[np.lexsort((np.random.default_rng(0).random(len(ends)), ends))]
        within = float(
            np.clip(_deviation(np.diff(shuffled)[in_hub]) ** 2 / 2, 0.1 * variance, 0.9 * variance)
        )
    between = variance if tie is None else variance - within
    return Spring(tie.name if tie else None, column, other, offset, within, between)


def _deviation(errors: np.ndarray) -> float:
    """The standard deviation, as the median size of normal errors would give it."""
    return 1.48 * typical_size(errors)
