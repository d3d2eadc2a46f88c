"""A forecast as one self-contained HTML page, in the style of the report on a graph."""

from collections.abc import Sequence
from pathlib import Path

from mollifier import __version__
from mollifier._runtime.files import PathLike
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.html import environment
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._output import report
from mollifier.datalog._time import dating
from mollifier.datalog._time.outcomes.examples import OutcomeEvaluation
from mollifier.datalog._time.questions import Summary

_CAPTIONS = {"auc": "AUC", "error": "error", "mrr": "MRR", "hits@1": "right at first try"}


def page(
    path: PathLike,
    facts: Facts,
    summary: Summary,
    tested: Evaluation | OutcomeEvaluation | None,
    date: str,
    answers: Sequence[Answer],
    rules: Sequence[LearnedRule],
) -> str:
    """Quality is that of the test if there was one, and otherwise what validation showed."""
    quality = summary.quality if tested is None else tested.to_json()
    measured = "on the latest stretch" if tested is None else "on the test"
    captions = {name: f"{words} {measured}" for name, words in _CAPTIONS.items()}
    captions["baseline"] = "for “the same as last time”"
    return (
        environment(report.__name__, "mollifier.datalog._time")
        .get_template("forecast.html")
        .render(
            title=Path(path).stem,
            version=__version__,
            name=namer(facts.labels),
            tiles=[
                (quality[n], text) for n, text in captions.items() if quality.get(n) is not None
            ],
            summary=summary,
            dating=dating.lines(facts),
            date=date,
            answers=answers,
            rules=rules,
        )
    )
