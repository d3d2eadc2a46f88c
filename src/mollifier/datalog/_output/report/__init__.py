"""A model as one self-contained HTML page, where its suggestions and doubts can be reviewed."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mollifier import __version__
from mollifier._runtime.files import PathLike, replacing
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.doubt import Doubt
from mollifier.datalog._answers.html import environment
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.rules import RuleLister
from mollifier.datalog._output import tables
from mollifier.datalog._output.report import charts, empty_cells, lists, quality
from mollifier.datalog._output.report.rows import Rows
from mollifier.datalog._output.report.rulebook import Rulebook
from mollifier.datalog._output.report.sentences import Sentences
from mollifier.datalog._training.learned import Learned


class Subject(NamedTuple):
    """What a report asks of a model. `links` are the relations that no column answers for."""

    facts: Facts
    learned: Learned
    answerer: Answerer
    links: Sequence[int]
    rules: RuleLister
    audit: Callable[[int], Sequence[Doubt]]  # Gives so many of the most doubtful.


def write_report(
    path: PathLike,
    subject: Subject,
    tested: Evaluation | None,
    options: Options,
    workers: WorkerPool,
) -> None:
    """Quality is that of the test if there was one, and otherwise what validation showed."""
    facts, learned, answerer, links, rules, audit = subject
    graph, name, summary = answerer.score.graph, namer(facts.labels), learned.summary
    relations, rows = [graph.relations[each] for each in links], Rows(facts.tables, name)
    columns = empty_cells.columns(rules.cells, is_aimed=bool(learned.targets))
    empty = empty_cells.listing(rules.cells, columns, rows, options)
    predictions = lists.predictions(answerer, links, options, workers)
    doubts = lists.doubts(audit, rows, options.top)
    measured = quality.measured(summary, tested, relations)
    page = environment(__name__).get_template("page.html")
    text = page.render(
        title=Path(path).stem,
        version=__version__,
        facts=facts,
        summary=summary,
        tested=tested,
        missing=round(options.missing * int(graph.sizes[list(links)].sum())),
        say=Sentences(facts, name, rows),
        rows=rows,
        by_need=lists.by_need(facts.tables, [empty, doubts]),
        columns=columns,
        stored={graph.relations[each]: int(graph.sizes[each]) for each in links},
        measured=measured,
        overall=quality.overall(measured.values()),
        empty=empty,
        predictions=predictions,
        predicted={entry.found.fact: entry.chance for entry in predictions.entries},
        doubts=doubts,
        rulebook=Rulebook(rules, facts, [empty, predictions, doubts], relations, options.top),
        charts=charts,
        lists=lists,
        fewest=quality.FEWEST,
        tables=tables,
    )
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
