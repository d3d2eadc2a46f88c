"""A model as one self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mollifier import __version__
from mollifier._runtime.files import PathLike, replacing
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.html import environment
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.rule_counts import example
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._output.report.charts import line_chart
from mollifier.datalog._training.learned import Summary


class Report(NamedTuple):
    """Quality is that of `evaluation` if there is one, and otherwise what validation showed."""

    facts: Facts
    summary: Summary
    evaluation: Evaluation | None
    predictions: Sequence[Answer]
    rules: Sequence[LearnedRule]


class Quality(NamedTuple):
    relation: str
    facts: int
    mrr: float


def write_report(report: Report, path: PathLike) -> None:
    facts, summary, evaluation, answers, rules = report
    quality = [Quality(relation, *figures) for relation, figures in summary.quality.items()]
    if evaluation:
        quality = [Quality(r, each.triples, each.mrr) for r, each in evaluation.relations.items()]
    passes = [(str(number), mrr) for number, mrr in enumerate(summary.soft_curve, 1)]
    template = environment(__name__).get_template("page.html")
    page = template.render(
        title=Path(path).stem,
        version=__version__,
        facts=facts,
        summary=summary,
        evaluation=evaluation,
        quality=sorted(quality, key=lambda each: (-each.facts, each.relation)),
        mean_mrr=sum(q.facts * q.mrr for q in quality) / max(1, sum(q.facts for q in quality)),
        curve=line_chart(summary.curve),
        soft_curve=line_chart(passes),
        answers=answers,
        rules=[(each, example(each.clause, facts)) for each in rules],
        name=lambda symbol: facts.labels.get(symbol, symbol),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")
