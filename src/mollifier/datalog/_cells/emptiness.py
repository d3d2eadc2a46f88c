"""What the pattern of a column's empty cells says: where nothing belongs, and how to hide cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.sparse.csgraph import connected_components
from scipy.special import xlogy

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.clues import Clues, Tie
from mollifier.datalog._cells.features import Feature

_SURE = 4.0  # Standard errors beyond chance. Many columns are tried, so the bar is high.
_SURE_NATS = 10.0  # The same bar, as a logarithm of a likelihood ratio.
_MOST_KINDS = 250  # A column with more values than this names batches of rows, not kinds of row.
_MOST_LINKED_KINDS = 40  # The same for a link, which more often leads to a batch, such as an order.
_KEPT = 100  # Rows that keep a cell which others lose, to teach what it says where it is there.
_MOST_TO_SORT = 30_000  # Rows, among which a bound is looked for.
_NEVER = 0.02  # Rows "never" have a cell if they have it at this share of the others' rate.
_NOT_YET = 0.25  # The same for a date in the latest rows, as some of those have it already.
# The last word in the name of a column of remarks, as in `order_notes` or `StaffComment`.
_REMARKS = re.compile(r"(?:^|[\W_]|(?=[A-Z]))(?i:(?:comment|note|remark|memo)s?)$")

Flags = Bool[np.ndarray, " rows"]


@dataclass(frozen=True)
class Exemption:
    """Why a cell does not apply to some rows, and the chance that it `applies` all the same."""

    reason: str
    applies: float
    is_not_yet: bool = False  # Whether the cell is a date that the latest rows have not reached.


class _Lacking(NamedTuple):
    nats: float  # How much better the mixture explains the empty cells than chance alone does.
    chances: Float[np.ndarray, " groups"]  # That each group is one that never has the cell.
    empty: Float[np.ndarray, " groups"]
    known: Float[np.ndarray, " groups"]


@dataclass(frozen=True)
class Hiding:
    """How to hide known cells so that they look like the empty ones.

    `rates` are the shares of rows that lose another cell too. Where empty cells come in blocks, as
    all tracks of an album lack a composer, the share `block_share` of blocks is hidden whole.
    """

    rates: dict[str, float]
    block: str | None
    block_share: float

    @classmethod
    def like_the_empty(cls, clues: Clues, cells: Sequence[str], is_empty: Flags) -> "Hiding":
        is_known, rates, empty = ~np.isnan(clues.lent), {}, max(1, is_empty.sum())
        most = float(np.clip(1 - _KEPT / max(1, is_known.sum()), 0.5, 0.9))
        for name in cells:
            lacks = np.isnan(clues.features[name].values)
            usual, own = lacks[is_known].mean(), lacks[is_empty].sum() / empty
            if own - usual > max(0.1, _SURE * np.sqrt((usual + 0.01) * (1 - usual) / empty)):
                rates[name] = min(most, float((own - usual) / (1 - usual)))
        ties = [tie for tie in clues.ties.values() if tie.is_single and not tie.is_words]
        found = {tie.name: _lacking_groups(tie.first_things, is_empty, is_known) for tie in ties}
        block = max(found, key=lambda name: found[name].nats, default=None)
        if block is not None and found[block].nats > _SURE_NATS:
            _, _, empties, known = found[block]
            with_peers = empties * (empties + known > 1)
            share = float(with_peers @ (known == 0) / max(1, with_peers.sum()))
            if share > 0.25:
                return cls(rates, block, share)
        return cls(rates, None, 0.0)

    @property
    def is_plain(self) -> bool:
        return not self.rates and self.block is None

    def units(self, clues: Clues) -> np.ndarray | None:
        """For each row, the first row of those that are hidden with it."""
        if self.block is None or self.block not in clues.ties:
            return None
        groups = clues.ties[self.block].first_things
        _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
        is_whole = (groups >= 0) & (scattered(firsts[places], 1) < self.block_share)
        return np.where(is_whole, firsts[places], np.arange(len(groups)))

    def applied(self, clues: Clues) -> Clues:
        """One draw decides all cells of a row, so those that go together are lost together."""
        draws = scattered(np.arange(len(clues.lent)), 2)
        features, ties = dict(clues.features), dict(clues.ties)
        for column, rate in self.rates.items():
            for name, feature in clues.features.items():
                if wording.reads(feature.body, column):
                    features[name] = replace(
                        feature, values=np.where(draws < rate, np.nan, feature.values)
                    )
            for name, tie in clues.ties.items():
                if wording.reads(tie.body, column):
                    holds = (tie.holds * (draws >= rate)[:, None]).tocsr()
                    holds.eliminate_zeros()
                    ties[name] = replace(tie, holds=holds)
        return replace(clues, features=features, ties=ties, units=self.units(clues))


def scattered(numbers: np.ndarray, seed: int) -> Float[np.ndarray, " numbers"]:
    """A random number from 0 to 1 for each whole number, whatever others are asked about."""
    return np.random.default_rng(seed).random(numbers.max(initial=0) + 1)[numbers]


def exemptions(
    clues: Clues,
    cells: Sequence[str],
    links: Sequence[str],
    own: Tie | None,
    is_empty: Flags,
    labels: Mapping[str, str],
) -> Iterator[tuple[Flags, Exemption]]:
    """Kinds of row that never have the cell, by their own `cells`, of which some are `links`."""
    is_known, column = ~np.isnan(clues.lent), clues.target.column
    if own is not None and own.rows is not None:  # A link among the table's own rows.
        _, trees = connected_components(own.neighbours, connection="weak")
        is_head = is_empty & (np.bincount(trees)[trees] > max(2, len(trees) / 2))
        yield is_head, Exemption(f"most rows lead up to this one by {column}", 0.0)
    if _are_remarks(clues.target) and is_empty.sum() > is_known.sum():
        yield is_empty, Exemption("most rows have nothing to remark on", 0.0)
    kinds = []
    for feature in (clues.features[name] for name in cells):
        if _are_remarks(feature):  # They say why a cell is empty, and not that nothing belongs.
            continue
        most = _MOST_LINKED_KINDS if feature.name in links else _MOST_KINDS
        if not feature.categories:
            yield from _beyond(feature, clues.target.is_date, is_empty, is_known)
        elif 0 < len(feature.categories) <= most:
            groups = np.nan_to_num(feature.values, nan=-1).astype(int)
            kinds.append((_lacking_groups(groups, is_empty, is_known), groups, feature))
    for (nats, chances, empty, known), groups, feature in sorted(kinds, key=lambda k: -k[0].nats):
        for group in np.flatnonzero((chances > 0.75) & (nats > _SURE_NATS)).tolist():
            value = feature.categories[group].removeprefix(f"{feature.column}=")
            rows = _rows_text(known[group], known[group] + empty[group])
            reason = f"{rows} whose {feature.column} is {labels.get(value, value)} has one"
            yield groups == group, Exemption(reason, 1 - float(chances[group]))


def _are_remarks(feature: Feature) -> bool:
    return bool(feature.categories and _REMARKS.search(feature.column))


def _rows_text(having: float, rows: float) -> str:
    return f"only 1 row in {rows / having:.0f}" if having else "no row"


def _lacking_groups(groups: np.ndarray, is_empty: Flags, is_known: Flags) -> _Lacking:
    """Fit a mixture: some groups never have the cell, and the others lack it at random."""
    empty, known = (np.bincount(groups + 1, rows)[1:] for rows in (is_empty, is_known))
    is_used = empty + known > 0

    def log_likelihoods(rate: float) -> np.ndarray:
        return empty * np.log(rate + 1e-12) + known * np.log(1 - rate + 1e-12)

    chances = (known == 0) * 0.9
    for _ in range(10):
        share = (chances[is_used].sum() + 0.01) / (is_used.sum() + 1)
        rate = ((1 - chances) @ empty + 0.5) / ((1 - chances) @ (empty + known) + 1)
        never = np.log(share) + log_likelihoods(1 - _NEVER / 2)
        either = np.logaddexp(never, np.log1p(-share) + log_likelihoods(rate))
        chances = np.exp(never - either) * is_used
    at_random = log_likelihoods(empty.sum() / max(1, empty.sum() + known.sum()))
    return _Lacking(float((either - at_random)[is_used].sum()), chances, empty, known)


def _beyond(
    feature: Feature, is_of_dates: bool, is_empty: Flags, is_known: Flags
) -> Iterator[tuple[Flags, Exemption]]:
    """The rows past a bound on a number, if they lack the cell far more than chance allows."""
    rows = np.flatnonzero((is_empty | is_known) & ~np.isnan(feature.values))
    rows = rows[:: 1 + len(rows) // _MOST_TO_SORT]
    order = rows[np.argsort(feature.values[rows], kind="stable")]
    if len(rows) < 10:
        return
    # The last rows of a table, by date or by a column that follows their order, are simply new.
    trend = float(np.mean(np.sign(np.diff(feature.values[rows]))))
    sides = {"above": trend < 0.9, "below": trend > -0.9}
    if feature.is_date:
        sides = {"after": is_of_dates, "before": True}
    for side in filter(sides.get, sides):
        ordered = order[::-1] if side in ("above", "after") else order
        values, sizes = feature.values[ordered], np.arange(1, len(rows))
        having = np.cumsum(is_known[ordered])[:-1]
        others = (is_known[rows].sum() - having + 0.5) / (len(rows) - sizes + 1)
        rare = others * (_NOT_YET if side == "after" else _NEVER)
        total = is_known[rows].sum()
        nats = (
            _fit(having, sizes) + _fit(total - having, len(rows) - sizes) - _fit(total, len(rows))
        )
        nats[(values[1:] == values[:-1]) | (having > rare * sizes)] = 0
        if nats[best := nats.argmax()] > _SURE_NATS:
            edge, is_high = values[best + 1], side in ("above", "after")
            some, bound = (
                _rows_text(having[best], sizes[best]),
                wording.value_text(edge, feature.is_date),
            )
            reason = f"{some} whose {feature.column} is {side} {bound} has one"
            exemption = Exemption(
                reason, float(having[best] / sizes[best] / others[best]), side == "after"
            )
            yield feature.values > edge if is_high else feature.values < edge, exemption


def _fit(having: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
    """The log-likelihood of so many rows having the cell, under the rate that suits them best."""
    return xlogy(having, having / rows) + xlogy(rows - having, 1 - having / rows)
