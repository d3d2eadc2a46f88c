"""A model as one self-contained HTML page, where its predictions and doubts can be reviewed."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mollifier import __version__
from mollifier._runtime.files import PathLike, replacing
from mollifier.datalog._answers.html import environment
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.rule_counts import example
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._output import tables
from mollifier.datalog._output.report import leading
from mollifier.datalog._output.report.charts import calibration_dots, line_chart
from mollifier.datalog._output.report.leading import Leading, Tally
from mollifier.datalog._output.report.sentences import Sentences
from mollifier.datalog._training.learned import Summary


class Report(NamedTuple):
    """Quality is that of `evaluation` if there is one, and otherwise what validation showed."""

    facts: Facts
    summary: Summary
    evaluation: Evaluation | None
    missing: int  # How many facts the probabilities take the graph to lack.
    predictions: Leading
    doubts: Leading
    rules: Sequence[LearnedRule]


class Quality(NamedTuple):
    """How well some `facts` were ranked. A model of format 1 has no `first_right`."""

    facts: int
    mrr: float
    first_right: float | None


class Relation(NamedTuple):
    name: str
    stored: int
    quality: Quality | None
    predictions: Tally | None  # None for a relation that was not searched.
    doubts: Tally | None  # None where nothing is in doubt.


def write_report(report: Report, path: PathLike) -> None:
    facts, summary, qualities = report.facts, report.summary, _qualities(report)
    passes = [(str(number), mrr) for number, mrr in enumerate(summary.soft_curve, 1)]
    template = environment(__name__).get_template("page.html")
    page = template.render(
        report._asdict(),
        title=Path(path).stem,
        version=__version__,
        say=Sentences(facts, namer(facts.labels)),
        overall=_overall([*qualities.values()]),
        relations=_relations(report, qualities),
        calibration=calibration_dots(summary.calibration),
        curve=line_chart(summary.curve),
        soft_curve=line_chart(passes),
        examples=[example(rule.clause, facts) for rule in report.rules],
        leading=leading,
        tables=tables,
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def _qualities(report: Report) -> dict[str, Quality]:
    if report.evaluation:
        tested = report.evaluation.relations.items()
        return {name: Quality(each.triples, each.mrr, each.hits[1]) for name, each in tested}
    held_out, first_right = report.summary.quality.items(), report.summary.first_right
    return {name: Quality(*figures, first_right.get(name)) for name, figures in held_out}


def _overall(qualities: Sequence[Quality]) -> Quality | None:
    if not (facts := sum(each.facts for each in qualities)):
        return None
    mrr = sum(each.facts * each.mrr for each in qualities) / facts
    firsts = [each.facts * each.first_right for each in qualities if each.first_right is not None]
    return Quality(facts, mrr, sum(firsts) / facts if firsts else None)


def _relations(report: Report, qualities: dict[str, Quality]) -> list[Relation]:
    """Those with most to check come first."""
    stored = Counter(report.facts.triples[:, 1].tolist())
    found, doubted = report.predictions.tallies, report.doubts.tallies
    relations = [
        Relation(name, stored[number], qualities.get(name), found.get(name), doubted.get(name))
        for number, name in enumerate(report.facts.relations)
        if name not in report.facts.phrases
    ]
    return sorted(relations, key=lambda each: (-(each.predictions or Tally()).worth, -each.stored))
