"""Rules that take a cell from other rows: those that share a thing with it, or are linked to it."""

import itertools
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.sparse import csr_array

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.clues import Clues, Reason, Tie
from mollifier.datalog._cells.features import ROW, VALUE
from mollifier.datalog._language.syntax import Atom, Variable
from mollifier.datalog._trees import Rows

_MOST_VALUES = 64  # That one thing suggests: the commonest among its holders.
_MOST_STEPS = 8  # Ties that are tried as each step of a rule with two.
_OTHER, _THING = Variable("X2"), Variable("Z")


@dataclass(frozen=True)
class PeerRule:
    """Where a row's target may be found, by way of one tie.

    | way | the rule, for a tie t |
    | --- | --- |
    | `shared` | `target(X, Y) :- t(X, Z), t(X2, Z), target(X2, Y)` |
    | `linked` | `target(X, Y) :- t(X, X2), target(X2, Y)` |
    | `copied` | `target(X, Y) :- t(X, Y)` |
    | `reached` | `target(X, Y) :- t(X, X2), onward(X2, Y)`, where `onward` is a second tie |
    """

    tie: str
    way: Literal["shared", "linked", "copied", "reached"]
    onward: str | None = None

    def totals(
        self, clues: Clues, given: csr_array, rows: Rows, name: str = ""
    ) -> tuple[csr_array, np.ndarray]:
        """For each of `rows`, the sum of its peers' rows of `given`, and how many peers gave one.

        No row is its own peer, nor a peer of another in its unit. Where a row holds several things,
        a peer counts for less the commoner the thing that they share. Calls with the same clues
        and `name` must have the same `given`, since each thing's sum is kept.
        """
        tie = clues.ties.get(self.tie)
        is_gone = self.onward is not None and self.onward not in clues.ties
        if tie is None or is_gone or (self.way in ("linked", "reached") and tie.rows is None):
            return csr_array((len(rows), given.shape[1])), np.zeros(len(rows))
        gives = (np.diff(given.indptr) > 0).astype(float)
        if self.way == "linked":
            return tie.neighbours[rows] @ given, tie.neighbours[rows] @ gives
        if self.way in ("copied", "reached"):
            last = clues.ties[self.onward] if self.onward else tie
            holds = tie.neighbours[rows] @ last.holds if self.onward else tie.holds[rows]
            copies = holds @ _same_names(last, clues)
            return copies, copies.sum(axis=1)
        if (key := f"{name} by {tie.name}") not in clues.kept:
            clues.kept[key] = commonest(tie.holders @ given, _MOST_VALUES), tie.holders @ gives
        holds, (by_thing, holders) = tie.holds[rows].astype(float), clues.kept[key]
        if not tie.is_single:
            holds.data /= np.sqrt(np.maximum(holders, 1))[holds.indices]
        own, own_count = _within_units(tie, holds, clues, given, gives, rows)
        sums = holds @ by_thing - own
        return sums, (holds @ holders - own_count).round(9)

    def reason(self, clues: Clues, row: int, wanted: float) -> Reason:
        """The proof by the peer whose target is nearest to the `wanted` number or class."""
        tie, target = clues.ties[self.tie], clues.target
        things = tie.held_by(row)
        if self.way == "copied":
            thing = tie.places[target.categories[int(wanted)]]
            body = wording.having(tie.body, wording.ANSWER)
            return Reason(wording.rule_for(target, wording.ANSWER, body), tie.facts(row, thing))
        if self.onward:
            return self._reason_reached(clues, row, target.categories[int(wanted)])
        if self.way == "linked":
            assert tie.rows is not None
            peers, body = tie.rows[things], wording.having(tie.body, _OTHER)
        else:
            found = [tie.holding(thing) for thing in things.tolist()]
            peers, things = np.concatenate(found), np.repeat(things, list(map(len, found)))
            body = wording.having(tie.body, _THING)
            body += wording.substituted(tie.body, {ROW: _OTHER, VALUE: _THING}, "2")
        values = np.where((peers >= 0) & (peers != row), clues.lent[peers], np.nan)
        best = int(np.nanargmin(np.abs(values - wanted)))
        peer, thing = int(peers[best]), int(things[best])
        facts = [*tie.facts(row, thing), *(tie.facts(peer, thing) if self.way == "shared" else ())]
        body.append(Atom(target.column, (_OTHER, wording.ANSWER)))
        targets = values if tie.is_single else values[np.unique(peers, return_index=True)[1]]
        rule = wording.rule_for(target, wording.ANSWER, body)
        return Reason(rule, [*facts, *target.facts(peer)], targets=targets)

    def _reason_reached(self, clues: Clues, row: int, name: str) -> Reason:
        first, second = clues.ties[self.tie], clues.ties[str(self.onward)]
        assert first.rows is not None
        end = second.places[name]
        step = next(s for s in first.held_by(row) if first.rows[s] in second.holding(end))
        body = wording.having(first.body, _OTHER)
        body += wording.substituted(second.body, {ROW: _OTHER, VALUE: wording.ANSWER}, "2")
        facts = [*first.facts(row, step), *second.facts(int(first.rows[step]), end)]
        return Reason(wording.rule_for(clues.target, wording.ANSWER, body), facts)


def possible_rules(clues: Clues) -> list[PeerRule]:
    rules = []
    for name, tie in clues.ties.items():
        if tie.is_words or tie.is_nearness:
            rules += [PeerRule(name, "linked")] * tie.is_nearness
            continue
        if np.diff(tie.holders.indptr).max(initial=0) > 1:
            rules.append(PeerRule(name, "shared"))
        if tie.rows is not None:
            rules.append(PeerRule(name, "linked"))
        if any(each in tie.places for each in clues.target.categories[:200]):
            rules.append(PeerRule(name, "copied"))
    links, ends = ([rule.tie for rule in rules if rule.way == way] for way in ("linked", "copied"))
    pairs = itertools.product(links[:_MOST_STEPS], ends[:_MOST_STEPS])
    return rules + [PeerRule(first, "reached", second) for first, second in pairs]


def commonest(table: csr_array, most: int) -> csr_array:
    """With only the `most` largest entries of each row."""
    sizes = np.diff(table.indptr)
    if sizes.max(initial=0) <= most:
        return table
    owners = np.repeat(np.arange(len(sizes)), sizes)
    order = np.lexsort((table.indices, -table.data, owners))
    kept = order[np.arange(len(order)) - table.indptr[owners] < most]
    return csr_array((table.data[kept], (owners[kept], table.indices[kept])), table.shape)


def _within_units(
    tie: Tie, holds: csr_array, clues: Clues, given: csr_array, gives: np.ndarray, rows: Rows
) -> tuple[csr_array, Float[np.ndarray, " rows"]]:
    """What the rows of each row's own unit add to its sum, and to its count."""
    if clues.units is None:
        weights = holds.sum(axis=1)
        return (given[rows] * weights[:, None]).tocsr(), gives[rows] * weights
    owners = np.repeat(np.arange(tie.holds.shape[0]), np.diff(tie.holds.indptr))
    pairs = clues.units[owners].astype(np.int64) * len(tie.things) + tie.holds.indices
    distinct, places = np.unique(pairs, return_inverse=True)
    in_pairs = csr_array((tie.holds.data, places, tie.holds.indptr), (len(gives), len(distinct)))
    own = in_pairs[rows]
    own.data = holds.data
    return own @ (in_pairs.T @ given), own @ (in_pairs.T @ gives)


def _same_names(tie: Tie, clues: Clues) -> csr_array:
    """1 for each thing and the target's class of the same name."""
    if (key := f"names of {tie.name}") not in clues.kept:
        places = np.array([tie.places.get(name, -1) for name in clues.target.categories])
        classes, shape = np.flatnonzero(places >= 0), (len(tie.things), len(places))
        clues.kept[key] = csr_array((np.ones(len(classes)), (places[classes], classes)), shape)
    return clues.kept[key]
