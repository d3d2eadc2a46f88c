"""One list of doubts: cells by the checks of their tables, and other facts by the graph."""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.audit import audit
from mollifier.datalog._probability.links import Probabilities
from mollifier.datalog._probability.slips import FLAGGED
from mollifier.datalog._scoring.score import Score

if TYPE_CHECKING:
    from mollifier.datalog._cells.slips import Audit

# Past so many, only a cell that is likelier wrong than right gets a reason.
_ALWAYS_EXPLAINED = 200


def of_cells(cells: "Audit", columns: Sequence[str], options: Options) -> list[Doubt]:
    """The `top` most doubtful cells of these columns."""
    return [
        cells.doubt(cell, options.proofs, place < _ALWAYS_EXPLAINED or cell.probability < FLAGGED)
        for place, cell in enumerate(cells.worst(columns, options.top))
    ]


def of_links(
    answerer: Answerer,
    cells: "Audit | None",
    relations: Sequence[int],
    options: Options,
    workers: WorkerPool,
) -> list[Doubt]:
    """The `top` most doubtful facts. A number or a date that is blamed counts against none."""
    if cells and answerer.score.graph.values:
        facts = answerer.score.graph.facts
        labels = dict(
            zip(answerer.labels, map(namer(answerer.labels), answerer.labels), strict=True)
        )
        graph = Graph(replace(facts, values=cells.trusted_values(), labels=labels))
        chances = Probabilities(answerer.probabilities.fitted, Score(answerer.score.weights, graph))
        answerer = Answerer(chances, answerer.labels)
    if not cells:
        return audit(answerer, relations, options, workers)
    names = {answerer.score.graph.relations[each] for each in relations}
    found = audit(answerer, relations, options, workers, set(cells.relations) - names)
    return merged(cells.links(names), found, options.top)


def merged(cells: Sequence[Doubt], links: Sequence[Doubt], top: int) -> list[Doubt]:
    """A fact that is judged both ways keeps the lower probability, and any offer."""
    by_fact = {doubt.fact: doubt for doubt in links}
    cells = [
        replace(each, instead=each.instead or other.instead) if other else each
        for each in cells
        if not (other := by_fact.get(each.fact)) or each.probability <= other.probability
    ]
    judged = {doubt.fact for doubt in cells}
    links = [doubt for doubt in links if doubt.fact not in judged]
    return list(itertools.islice(heapq.merge(cells, links, key=lambda d: d.probability), top))
