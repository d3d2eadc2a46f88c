"""Answers to a query with several goals, whose proofs mix stored and predicted facts."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mollifier.datalog._answers.answer import Answer, Answers, Proof
from mollifier.datalog._answers.labels import namer
from mollifier.datalog._language.syntax import Atom
from mollifier.errors import printable


@dataclass(frozen=True)
class QueryProof(Proof):
    """A proof from stored facts and predictions. Its `weight` is its own probability."""

    predicted: Mapping[Atom, float] = field(default_factory=dict)

    @property
    def steps(self) -> list[dict[str, Any]]:
        """Each fact that it uses. To open a predicted one, ask its `query`."""
        leaves = (
            node for node in self.derivation.steps() if node.fact or node.goal in self.predicted
        )
        return [
            {
                "query": str(goal),
                "fact": [goal.arguments[0], goal.predicate, *goal.arguments[1:]],
                "stored": goal not in self.predicted,
                "probability": self.predicted.get(goal, 1.0),
            }
            for goal in dict.fromkeys(node.goal for node in leaves if node.goal.arguments)
        ]

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"steps": self.steps}


@dataclass(frozen=True, kw_only=True)
class QueryAnswer(Answer):
    """Values for a query's variables, of which `entity` is the first.

    It is `stored` if the stored facts alone give it, and then its `score` is 1.
    """

    bindings: Mapping[str, str]

    @property
    def explained(self) -> float:
        return 1.0

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"bindings": dict(self.bindings)}

    def to_row(self) -> dict[str, Any]:
        figures = {"probability": self.probability, "score": self.score, "stored": self.stored}
        labels = {f"{name}_label": self.labels.get(e, e) for name, e in self.bindings.items()}
        return {**self.bindings, **figures, **labels}

    def _lines(self) -> Iterator[str]:
        name = namer(self.labels)
        values = ", ".join(f"{variable} = {name(e)}" for variable, e in self.bindings.items())
        figure = f"  probability {self.probability:.2g}" * (self.probability < 1 or not self.stored)
        yield printable(f"{values or 'true'}{'  [stored]' * self.stored}{figure}")
        for proof in self.proofs:
            yield from (f"    {line}".rstrip() for line in str(proof).split("\n"))

    def _repr_html_(self) -> str:
        return QueryAnswers([self])._repr_html_()


class QueryAnswers(Answers):
    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"
