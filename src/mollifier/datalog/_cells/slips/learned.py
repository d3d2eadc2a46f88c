"""Categories that no one column dictates but the whole row does, judged by the column's own model.

The model tells each cell as if it were empty. It learned from the slips too, so where it is surest,
the share of cells that still differ is the rate of slips. A cell is one with the chance that a slip
writes its value, over the chance that the model gives that value.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mollifier.datalog._cells.categories import MOST_CLASSES
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._cells.slips.groups import trust_in
from mollifier.datalog._cells.slips.sheet import Finding, Sheet, listed
from mollifier.datalog._probability.slips import FLAGGED, TINY, USUAL_RATE, fitted_rates
from mollifier.datalog._trees import Rows

# Learning a column costs about its rows and an overhead, times the root of its number of classes.
# Columns are learned while the budget lasts, the cheapest first.
_BUDGET = 60_000.0
_OVERHEAD = 2000  # In rows.
_FEWEST = 100  # Cells, for a column to be learned.
_IN_CLASS = 10  # The same, for its average class.
_FEWEST_ALIKE = 5  # The model knows nothing of a value with fewer cells.
_SURE = 0.85
_ROWS_AT_ONCE = 1 << 16
_MOST_NAMED = 3  # Columns in a reason.


def judge(cells: Cells, unsettled: Sequence[tuple[Sheet, str]]) -> None:
    """This is the one costly check, so it is only for columns that no dependency has settled."""
    costs = {}
    for sheet, name in unsettled:
        classes, count = len(sheet.features[name].categories), sheet.columns[name].values.count()
        is_own = name in cells.columns and cells.columns[name][0] is sheet.table
        if is_own and 1 < classes <= MOST_CLASSES and count >= max(_FEWEST, _IN_CLASS * classes):
            costs[sheet, name] = (min(count, len(sheet.sample)) + _OVERHEAD) * classes**0.5
    left = _BUDGET
    for sheet, name in sorted(costs, key=costs.__getitem__):
        is_learned = name in cells.learned.columns and cells.learned.columns[name].hiding.is_plain
        left -= 0 if is_learned else costs[sheet, name]
        if left >= 0 or is_learned:
            _judge(cells, sheet, name)


def _judge(cells: Cells, sheet: Sheet, name: str) -> None:
    # A wrong cell would mislead the model about the rest of its row.
    is_usable = ~np.isnan(sheet.trusted[name])
    for verdicts in sheet.verdicts.values():
        is_usable &= verdicts.wrong <= FLAGGED
    sample = sheet.sample[is_usable[sheet.sample]]
    if not len(sample) or not cells.judge(name, sample)[0].model.quality.is_better:
        return
    codes = cells.clues(name).target.values
    shares = np.bincount(codes[sample].astype(int), minlength=int(np.nanmax(codes)) + 1) / len(
        sample
    )
    own, best = _chances(cells, name, sample)
    is_sure = best >= max(_SURE, np.median(best))
    if is_sure.sum() < len(sample) / 10:
        return
    changing = 1 - shares[codes[sample[is_sure]].astype(int)].mean()  # Of slips, those that show.
    found = np.count_nonzero(own[is_sure] < best[is_sure]) + len(sheet.corrected(name)) / 2
    rate = max(
        (found - 1) / (is_sure.sum() * changing + 1),
        float(fitted_rates(found, len(sample), USUAL_RATE)),
    )
    # Where the model also errs often on the other cells, its sure misses are likely its own fault.
    trust = trust_in(rate) / (1 + (np.mean(own < best) / (3 * rate + 0.02)) ** 2)
    rows = np.flatnonzero(is_usable) if trust > 0.1 else sample
    own, best = (own, best) if len(rows) == len(sample) else _chances(cells, name, rows)
    drawn = shares[codes[rows].astype(int)]
    slips = rate * drawn * (drawn * len(sample) >= _FEWEST_ALIKE) + TINY
    wrong = trust * slips / (slips + np.maximum(own - slips, own / 5) + 1e-9) * (1 - own)
    sheet.record(name, rows, wrong, partial(_finding, cells, sheet, name))


def _chances(cells: Cells, name: str, rows: Rows) -> np.ndarray:
    """The model's probability for each stored value, and for its own first choice."""
    found = []
    for some in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
        _, classes, chances = cells.distribution(name, some, stored=True)
        is_stored = classes == cells.clues(name).target.values[some, None]
        found.append([(chances * is_stored).sum(axis=1), chances[:, 0]])
    return np.hstack(found)


def _finding(cells: Cells, sheet: Sheet, name: str, row: int) -> Finding:
    rows = np.array([row])
    names, classes, chances = cells.distribution(name, rows, stored=True)
    value = names[classes[0, 0]]
    if classes[0, 0] == cells.clues(name).target.values[row]:
        return Finding("")
    [answer] = cells.answers(name, rows, [value], stored=True)
    leading = [rule.name for rule in answer.rules[:_MOST_NAMED] if rule.share >= 0.1]
    read = [sheet.called(each) if each in sheet.columns else each for each in leading] or ["row"]
    reason = (
        f"{sheet.called(name)} is {sheet.shown(name, row)}, but its {listed(read)} "
        f"point{'s' * (len(read) == 1)} to {sheet.value_shown(name, value)}"
    )
    return Finding(reason, value, float(chances[0, 0]), proofs=answer.proofs)
