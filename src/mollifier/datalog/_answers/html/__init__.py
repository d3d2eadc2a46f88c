"""Answers and proofs as HTML: fragments for notebooks, and the parts that the report shares."""

from functools import cache
from typing import Any

import jinja2

from mollifier.datalog._answers.html.drawing import draw
from mollifier.datalog._answers.labels import fact_text, namer
from mollifier.datalog._language.proofs import match_text, tree_lines
from mollifier.datalog._language.wording import atom_text
from mollifier.errors import printable


def fragment(**shown: Any) -> str:
    """For a notebook: `answers` that unfold into their proofs, or one `proof`."""
    return environment().get_template("notebook.html").render(shown)


@cache
def environment(*packages: str) -> jinja2.Environment:
    """The templates here and in `packages`.

    Every value is escaped, and spelt out where it would turn the text around.
    """
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*map(jinja2.PackageLoader, (__name__, *packages))]),
        autoescape=True,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(draw=draw, claim=fact_text, namer=namer, printable=printable)
    templates.globals.update(atom_text=atom_text, match_text=match_text, tree_lines=tree_lines)
    templates.filters.update(count="{:,}".format, share="{:.0%}".format, score="{:.3f}".format)
    return templates
