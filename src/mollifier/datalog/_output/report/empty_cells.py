"""The empty cells of each column: how many there are, and the values that are worth listing."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mollifier.datalog._inference.answering import Options
from mollifier.datalog._inference.cell_answers import CellAnswerer
from mollifier.datalog._output.report import lists
from mollifier.datalog._output.report.lists import Entry, Listing, Tally
from mollifier.datalog._output.report.quality import FEWEST
from mollifier.datalog._output.report.rows import Rows

if TYPE_CHECKING:
    from mollifier.datalog._cells.columns import Suggestions


class Column(NamedTuple):
    """A column with empty cells. `order` has the places of those to suggest for, surest first."""

    found: "Suggestions"
    order: np.ndarray
    quality: str
    left: str | None  # Why none is suggested.
    exempt: Counter[str]  # The cells in which nothing belongs, by the reason.


def columns(answerer: CellAnswerer | None, is_aimed: bool) -> dict[str, Column]:
    """Those that `ask` answers for. If training `is_aimed` at targets, only those it learned."""
    if answerer is None:
        return {}
    cells, described = answerer.cells, {}
    wanted = {*cells.learned.columns, *(() if is_aimed else cells.worth_learning())}
    for name in cells.with_empty_cells():
        if name not in wanted or name not in answerer.relations:
            continue
        found = cells.suggest(name)
        tried, quality = found.quality.cells, cells.quality_text(name)
        if 0 < tried < FEWEST:
            quality = f"only {tried} cells were held out, too few to tell how well it is predicted"
        left = found.left if tried else "there are too few values to test a guess on"
        is_estimate = found.low is not None and found.high is not None
        doubt = np.subtract(found.high, found.low) if is_estimate else -found.probabilities  # type: ignore[arg-type]
        order = np.argsort(doubt, kind="stable")[: 0 if left else None]
        exempt = Counter(filter(None, found.exempt))
        described[name] = Column(found, order[found.applies[order]], quality, left, exempt)
    return described


def listing(
    answerer: CellAnswerer | None, columns: Mapping[str, Column], rows: Rows, options: Options
) -> Listing:
    """The columns with most to check come first."""
    tallies = {name: Tally.of(c.found.probabilities[c.order]) for name, c in columns.items()}
    wants = {name: tally.counts[lists.THRESHOLDS[0]] for name, tally in tallies.items()}
    listed = lists.shared_out(wants, lists.LISTED_CELLS * options.top)
    proved = lists.shared_out(listed, lists.LISTED * options.top)
    groups: dict[str | None, list[Entry]] = {}
    for name in sorted(+listed, key=lambda name: -tallies[name].worth):
        assert answerer
        found, order, groups[name] = *columns[name][:2], []
        parts = np.split(order[: listed[name]], [proved[name]])
        for some, proofs in zip(parts, (options.proofs, 0), strict=True):
            places, values = found.rows[some], found.values[some].tolist()
            answers = answerer.cells.answers(name, places, values, proofs=proofs)
            own = zip(answers, found.probabilities[some].tolist(), places.tolist(), strict=True)
            groups[name] += [
                Entry(answer, chance, rows.at(name, place), proofs > 0)
                for answer, chance, place in own
            ]
    return Listing(groups, tallies)
