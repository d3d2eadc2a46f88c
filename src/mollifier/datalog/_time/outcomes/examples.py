"""Examples of an outcome, and how well forecasts of them did."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float64
from scipy.stats import rankdata

from mollifier.datalog._answers.frames import frame_of
from mollifier.datalog._cells.aggregates.database import Places, Times
from mollifier.datalog._cells.aggregates.timeline import Timeline

if TYPE_CHECKING:
    import polars as pl

YES_OR_NO = ["no", "yes"]


@dataclass(frozen=True, eq=False)
class Examples:
    """For some rows of the subjects' table, what came of them from a time on.

    A value is a number, or else a place among the `classes`.
    """

    name: str
    classes: list[str]
    rows: Places
    times: Times
    values: Float64[np.ndarray, " some"]

    def __len__(self) -> int:
        return len(self.rows)

    def at(self, places: np.ndarray | slice) -> "Examples":
        return Examples(self.name, self.classes, *(each[places] for each in self._arrays))

    def joined(self, other: "Examples") -> "Examples":
        """`other`'s classes must begin with these ones'."""
        return Examples(self.name, other.classes, *map(np.append, self._arrays, other._arrays))

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.rows, self.times, self.values

    def usual_span(self) -> float:
        """The usual time from one of an entity's examples to its next, or 0 if none has two."""
        order = np.lexsort((self.times, self.rows))
        waits = np.diff(self.times[order])[np.diff(self.rows[order]) == 0]
        return float(np.quantile(waits[waits > 0], 0.5, method="lower")) if waits.any() else 0.0

    def last_time(self, asked: "Examples", span: float) -> np.ndarray:
        """For each example that is asked, its entity's latest outcome that had ended, or NaN."""
        timeline = Timeline(self.rows, np.maximum(self.times, self.times + span - 1))
        return timeline.before(asked.rows, asked.times).last_of(self.values[timeline.items])


@dataclass(frozen=True)
class OutcomeEvaluation:
    """How well outcomes were forecast. `baseline` is what "the same as last time" scores.

    Of two classes, the measure is the `auc`. Otherwise it is the `error`: a number's mean absolute
    error, or the share of categories that were wrong. `claimed` is the mean probability of yes, of
    the answer, or of the interval, and `observed` is how often that came true.
    """

    examples: int
    baseline: float | None
    claimed: float
    observed: float
    auc: float | None = None
    error: float | None = None
    outcome: str = field(default="", compare=False)

    def to_json(self) -> dict[str, Any]:
        measure = {"auc": self.auc} if self.error is None else {"error": self.error}
        others = ("baseline", "claimed", "observed", "examples")
        return {"outcome": self.outcome} | measure | {name: getattr(self, name) for name in others}

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame of one row."""
        return frame_of([self.to_json()], {})

    def __str__(self) -> str:
        own, measure = (self.auc, "AUC") if self.error is None else (self.error, "error")
        if own is None:
            found = f"All {self.examples:,} examples have the same outcome, so there is no AUC."
        else:
            found = (
                f"The {measure} on {self.examples:,} examples is {own:.3f}. "
                f"“The same as last time” has {self.baseline:.3f}."
            )
        return f"{found} The mean claim is {self.claimed:.2f}, and {self.observed:.2f} came true."


def auc(scores: np.ndarray, truth: np.ndarray) -> float | None:
    """The chance that a true example scores above a false one, with ties as half."""
    true, false = int(truth.sum()), int((~truth).sum())
    if not (true and false):
        return None
    return float((rankdata(scores)[truth].sum() - true * (true + 1) / 2) / (true * false))
