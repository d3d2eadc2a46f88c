"""A stored fact, as the rest of the graph judges it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mollifier.datalog._answers.answer import Answer, fact_text


@dataclass(frozen=True)
class Doubt:
    """`probability` is the chance that the stored `fact` is true.

    `conflicts` are stored facts that cannot well be true beside it, `reasons` the evidence against
    it in words, and `instead` the answers that the evidence prefers to one of its ends.
    """

    fact: tuple[str, str, str]
    probability: float
    conflicts: Sequence[tuple[str, str, str]] = ()
    instead: Sequence[Answer] = ()
    reasons: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        return dict(zip(("subject", "relation", "object"), self.fact, strict=True)) | {
            "probability": self.probability,
            "conflicts": list(self.conflicts),
            "instead": [answer.to_json() for answer in self.instead],
            "reasons": list(self.reasons),
        }

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{fact_text(self.fact, self.labels)}  probability {self.probability:.2f}"
        yield from (f"  conflicts with {fact_text(fact, self.labels)}" for fact in self.conflicts)
        yield from (f"  because {reason}" for reason in self.reasons)
        for answer in self.instead:
            first, *rest = str(answer).split("\n")
            yield f"  instead: {first}"
            yield from (f"  {line}" for line in rest)
