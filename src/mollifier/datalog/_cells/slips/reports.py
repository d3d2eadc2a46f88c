"""Tables whose rows are reports on the same things from several sources, which may disagree.

Disagreement can be too common there for `groups.py` to call it a slip. It shows as one all the
same: each source reports on each thing once, the thing tells most of the other columns, and some
sources stray from the majority much more than others. Each source's vote then counts by how
reliable it is (Dawid and Skene, 1979, with one accuracy for each source), and copies count once.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from mollifier.datalog._cells.slips.groups import Tally, outvoted
from mollifier.datalog._cells.slips.sheet import Finding, Sheet

_FEWEST_REPORTS = 4  # On a thing, on average.
_LEAST_AGREEMENT = 0.25  # By which two reports on a thing must agree more often than any two cells.
_UNEVEN = 4.0  # The variance among sources in how often they stray, over what chance would give.
_MOST_COLUMNS = 30
_ROUNDS = 10
_RIVALS = 10  # Wrong values among which a source that errs is taken to choose.
_INDEPENDENCE = 1 / 3  # What is left of a vote, since sources share upstream errors.
_COPIED = 0.98  # Sources that agree on this share of their reports have one vote between them.
_FEWEST_SHARED = 20
_MOST_SOURCES = 2000


def judge(sheet: Sheet, cleaned: Mapping[str, np.ndarray]) -> list[str]:
    """Returns the columns that hold reports, and those that say on what and by whom."""
    if found := _layout(sheet, cleaned):
        thing, source, reported = found
        things = cleaned[thing] + 0 * cleaned[source]  # Unknown where the source is.
        tallies = [Tally.of(things, cleaned[name]) for name in reported]
        sources = [cleaned[source][tally.rows].astype(int) for tally in tallies]
        for name, tally, chances in zip(reported, tallies, _chances(tallies, sources), strict=True):
            best = tally.best(chances)[tally.groups]
            wrong = (1 - chances) * np.where(best == np.arange(len(best)), 0.49, 0.99)
            explain = partial(_finding, sheet, name, thing, cleaned, tally, best, chances)
            sheet.record(name, tally.rows, wrong[tally.pair_of_row], explain)
        return [thing, source, *reported]
    return []


def _layout(sheet: Sheet, cleaned: Mapping[str, np.ndarray]) -> tuple[str, str, list[str]] | None:
    """The column that names the thing, the one that names the source, and those reported."""
    if not 3 <= len(sheet.columns) <= _MOST_COLUMNS:
        return None
    for thing in sheet.choices:
        count = len(sheet.features[thing].categories)
        if not _FEWEST_REPORTS <= count <= len(sheet) / _FEWEST_REPORTS:
            continue
        rows = np.flatnonzero(cleaned[thing] < max(20, count * len(sheet.sample) / len(sheet)))
        others = [name for name in cleaned if name != thing]
        tallies = {name: Tally.of(cleaned[thing][rows], cleaned[name][rows]) for name in others}
        agreements = {name: tally.agreement() for name, tally in tallies.items()}
        reported = [
            n for n, (alike, usual) in agreements.items() if alike - usual > _LEAST_AGREEMENT
        ]
        if len(reported) < 0.7 * (len(sheet.columns) - 2):
            continue
        for source in sheet.choices:
            if source != thing and agreements[source][0] < 0.01 < agreements[source][1]:
                codes = cleaned[source][rows]
                uneven = [
                    n for n in reported if n in sheet.choices and _is_uneven(tallies[n], codes)
                ]
                if 2 * len(uneven) >= len(reported):
                    return thing, source, uneven
    return None


def _is_uneven(tally: Tally, sources: np.ndarray) -> bool:
    strays = (tally.best(tally.counts)[tally.groups] != np.arange(len(tally.groups)))[
        tally.pair_of_row
    ]
    is_known = ~np.isnan(sources[tally.rows])
    strays, codes = strays[is_known], sources[tally.rows][is_known].astype(int)
    if not strays.any():
        return False
    counts, rate = np.bincount(codes), strays.mean()
    excess = np.square(np.bincount(codes, strays) - counts * rate)[counts > 0] / counts[counts > 0]
    return bool(excess.mean() > _UNEVEN * rate * (1 - rate))


def _chances(tallies: Sequence[Tally], sources: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each column's things and values, the chance that it is the true one."""
    everyone = np.concatenate(sources)
    weights = 1 / _copies(tallies, sources)
    found = [tally.counts / tally.sizes[tally.groups] for tally in tallies]
    for _ in range(_ROUNDS):
        right = np.concatenate([own[t.pair_of_row] for own, t in zip(found, tallies, strict=True)])
        accuracy = (np.bincount(everyone, right) + 1) / (np.bincount(everyone) + 2)
        votes = weights * np.maximum(np.log(_RIVALS * accuracy / (1 - accuracy)), 0.05)
        found = []
        for tally, own in zip(tallies, sources, strict=True):
            scores = np.bincount(tally.pair_of_row, votes[own]) * _INDEPENDENCE
            chances = np.exp(scores - scores[tally.best(scores)][tally.groups])
            found.append(chances / np.bincount(tally.groups, chances)[tally.groups])
    return found


def _copies(tallies: Sequence[Tally], sources: Sequence[np.ndarray]) -> np.ndarray:
    """For each source, how many say what it says nearly always, itself included."""
    count = max(own.max() for own in sources) + 1
    if count > _MOST_SOURCES:
        return np.ones(count)
    shared, alike = np.zeros((2, count, count))
    for tally, own in zip(tallies, sources, strict=True):
        for total, said in ((shared, tally.groups[tally.pair_of_row]), (alike, tally.pair_of_row)):
            table = csr_array((np.ones(len(own)), (said, own)), (said.max() + 1, count))
            total += (table.T @ table).toarray()
    return np.maximum(1, ((alike >= _COPIED * shared) & (shared >= _FEWEST_SHARED)).sum(axis=1))


def _finding(
    sheet: Sheet,
    name: str,
    thing: str,
    cleaned: Mapping[str, np.ndarray],
    tally: Tally,
    best: np.ndarray,
    chances: np.ndarray,
    row: int,
) -> Finding:
    own = tally.pair_of_row[tally.rows.searchsorted(row)]
    if best[own] == own:
        return Finding(f"the rows with {sheet.called(thing)} {sheet.shown(thing, row)} disagree")
    chance = chances[best[own]] / (1 - chances[own])
    found = outvoted(sheet, name, thing, cleaned, row, int(tally.values[best[own]]), chance)
    return found._replace(reason=f"{found.reason}, and those come from more reliable sources")
