"""Models, answers and proofs as HTML: one self-contained page, and fragments for notebooks."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from mollifier import __version__
from mollifier._runtime.files import PathLike, check_writable, replacing
from mollifier.datalog._inference.rule_counts import example
from mollifier.datalog._language.proofs import tree_lines
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._language.wording import Namer, atom_text
from mollifier.datalog._output.report.charts import line_chart
from mollifier.datalog._output.report.drawing import draw
from mollifier.errors import printable

if TYPE_CHECKING:
    from mollifier.datalog._answers.answer import Answer, Proof
    from mollifier.datalog._reading import Source

__all__ = ["answers_html", "proof_html", "write_report"]


class Quality(NamedTuple):
    relation: str
    facts: int
    mrr: float


def write_report(
    model: Any,
    path: PathLike,
    *,
    test: "Source | None" = None,
    known: Iterable["Source"] = (),
    top: int = 100,
) -> None:
    """Write a page with a model's quality, its learning curve, and `top` rules and predictions.

    Quality is measured on `test` if it is given, and is otherwise what validation showed.
    """
    check_writable(path)
    summary = model.summary
    evaluation = None if test is None else model.evaluate(test, known=known)
    quality = [Quality(relation, *figures) for relation, figures in summary.quality.items()]
    if evaluation:
        quality = [Quality(r, each.triples, each.mrr) for r, each in evaluation.relations.items()]
    passes = [(str(number), mrr) for number, mrr in enumerate(summary.soft_curve, 1)]
    page = _render(
        "page.html",
        title=Path(path).stem,
        version=__version__,
        facts=model.facts,
        summary=summary,
        evaluation=evaluation,
        quality=sorted(quality, key=lambda each: (-each.facts, each.relation)),
        mean_mrr=sum(q.facts * q.mrr for q in quality) / max(1, sum(q.facts for q in quality)),
        curve=line_chart(summary.curve),
        soft_curve=line_chart(passes),
        answers=list(model.predict(top=top)),
        rules=[(each, example(each.clause, model.facts)) for each in model.rules(top=top)],
        name=_namer(model._labels),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def answers_html(answers: Sequence["Answer"]) -> str:
    """Answers that unfold into their proofs."""
    return _render("notebook.html", answers=answers)


def proof_html(proof: "Proof") -> str:
    """One proof, drawn and in words."""
    return _render("notebook.html", proof=proof)


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    """Every value is escaped, and spelt out where it would turn the text around."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(draw=draw, tree_lines=tree_lines, atom_text=atom_text, claim=_claim)
    environment.filters.update(count="{:,}".format, share="{:.0%}".format, score="{:.3f}".format)
    return environment


def _namer(labels: Mapping[str, str]) -> Namer:
    return lambda symbol: labels.get(symbol, symbol)


def _claim(answer: "Answer") -> str:
    subject, relation, object_ = answer.fact
    return atom_text(Atom(relation, (subject, object_)), _namer(answer.labels))
