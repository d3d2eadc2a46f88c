"""What both kinds of forecast are asked, and what they add to an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from mollifier.datalog._answers import frames
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._cells.aggregates.describing import span_text
from mollifier.datalog._graph.names import Names
from mollifier.datalog._inference.rules import LearnedRule, LearnedRules
from mollifier.datalog._language.syntax import Atom, Term, Variable
from mollifier.datalog._time.dates import date_text

_BINS = 10


class Question(NamedTuple):
    goal: Atom
    time: float


class Options(NamedTuple):
    top: int
    proofs: int
    least: float  # The least probability of an answer that is listed.
    candidates: Sequence[str] | None


@dataclass(frozen=True)
class Summary:
    """What training read, and what it measured on the latest stretch of time.

    `quality` has the figures that `evaluate` would give for that stretch.
    """

    facts: int
    entities: int
    relations: int
    choices: list[str]
    quality: dict[str, float]
    # Bins of forecasts: their mean probability, the share that came true, and their number.
    calibration: list[list[float]] = field(default_factory=list)
    stopped: str = "finished"


class ForecastRules(LearnedRules):
    """A forecast's rules are for reading: no Prolog system fades premises or knows aggregates."""

    def prolog(self) -> str:
        """A line for each rule, with its weight and how often it was right."""
        return "".join(f"{rule}.  % weight {rule.weight:.3f}{_record(rule)}\n" for rule in self)


def _record(rule: LearnedRule) -> str:
    if rule.confidence is None:
        return ""
    return f", right {rule.correct:,} of {rule.predictions:,} times ({rule.confidence:.0%})"


@dataclass(frozen=True, kw_only=True)
class DatedAnswer(Answer):
    """An answer from what is dated strictly before `date`, about the span `within` from then on.

    The span is empty where a table of outcomes did not say what it was.
    """

    date: str
    within: str

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"date": self.date, "within": self.within}

    def to_row(self) -> frames.Row:
        row = super().to_row()
        notes = [row.get("reasons"), *(proof.derivation.note for proof in self.proofs)]
        return row | {"date": self.date, "reasons": "; ".join(filter(None, notes))}

    def _lines(self) -> Iterator[str]:
        lines = super()._lines()
        when = f"within {self.within} from" if self.within else "as of"
        yield f"{next(lines)}, {when} {self.date}"
        yield from lines


@dataclass(frozen=True, kw_only=True)
class DatedEstimate(DatedAnswer, Estimate):
    """A number that is forecast, with its interval."""


def dated(answer: Answer, time: float, within: float | None) -> DatedAnswer:
    kind = DatedEstimate if isinstance(answer, Estimate) else DatedAnswer
    own = {each.name: getattr(answer, each.name) for each in fields(answer)}
    return kind(**own, date=date_text(time), within=span_text(within) if within else "")


def name_in(term: Term, names: Names | Sequence[str]) -> str | None:
    """The name that a term gives. In `buys(Alice, X)`, Alice reads as a variable but is a name."""
    if not isinstance(term, Variable):
        return term
    return term.name if len(term.name) > 1 and term.name in names else None


def calibration_bins(claims: np.ndarray, truth: np.ndarray) -> list[list[float]]:
    """As `Summary.calibration` has them."""
    bins = np.minimum(claims * _BINS, _BINS - 1).astype(int)
    groups = (bins == each for each in np.unique(bins))
    return [[float(claims[g].mean()), float(truth[g].mean()), int(g.sum())] for g in groups]
