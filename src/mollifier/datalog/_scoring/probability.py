"""The probability that a fact which is not stored is true. `docs/methods.md` derives it.

Take the candidates that look like this one, and count them for each stored fact that does. They
number μ₀ + e^−z, where z is linear in the fact's features and the floor μ₀ is what is left of the
surest. If the graph lacks μ facts for each stored one, and missing facts look like stored ones,
then μ of those candidates are true: p = μ / (μ₀ + e^−z).

The floor cannot be below μ, and the data alone pin it down poorly. So z is fitted under the
likeliest floor and under a few higher ones, and the user's μ picks between those.

Where a source has one answer, its candidates exclude one another, however many facts are missing.
None is then likelier than its score, which is its chance given that one of them is true. If
one is stored, that chance is cut by how rare second answers are.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._scoring.fact_features import (
    Edges,
    FactFeatures,
    Standing,
    Triples,
    facts_of,
)
from mollifier.datalog._scoring.logistic import Logistic, Rows
from mollifier.datalog._scoring.score import Score

# Before any data: a query's missing answers are shared out by score, from both ends alike.
_EACH_END = {"expected": 0.5, "enough answers": 0.8, "lead": 0.4, "log score above -1.5": 0.25}
DEFAULT = Logistic(
    {"constant": -3.0, "log score": 1.0, "evidence": 0.2}
    | {f"{end} {name}": weight for end in ("near", "far") for name, weight in _EACH_END.items()}
)
USUAL_MISSING = 0.1
_SECOND_ANSWER = 5  # How many times its usual rate the evidence can make a second answer.
_LEAST_FALSE = 0.02  # Among the restated candidates, for each true one.
_SUREST = 25  # The highest z. No fact that is merely predicted gets a probability of exactly 1.


@dataclass(frozen=True)
class ProbabilityModel:
    """What training fitted. Its rates are missing facts for each stored one."""

    restatements: Restatements
    models: Sequence[Logistic] = (DEFAULT,)  # By rising floor, the likeliest first.
    screen: Logistic = DEFAULT  # The same from the near end alone, to make a shortlist.
    assumed: float = USUAL_MISSING  # Where the user does not say how many facts are missing.
    unstored: float = 0.0  # Validation facts that the graph still lacks, which add to every floor.

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "ProbabilityModel":
        pairs, lone = saved["restatements"]
        screen, *models = (
            Logistic(m["weights"], m["extra"], {int(r): own for r, own in m["by_relation"].items()})
            for m in (saved["screen"], *saved["models"])
        )
        restatements = Restatements([(one, other) for one, other in pairs], lone)
        return cls(restatements, models, screen, saved["assumed"], saved["unstored"])

    def probabilities(self, rows: Rows, missing: float, *, rough: bool = False) -> np.ndarray:
        """`rough` takes the features of the near end alone."""
        models = [self.screen] if rough else self.models
        fitted = [floor_of(model.extra) + self.unstored for model in models]
        floor = max(fitted[0], missing)
        shares = (np.interp(np.log(floor), np.log(fitted), one) for one in np.eye(len(models)))
        linear = sum(s * model.linear(rows) for s, model in zip(shares, models, strict=True) if s)
        true, (floors, scales) = (
            self.rates(rows, missing),
            floors_and_scales(self.restatements, rows, floor),
        )
        found = true / (np.maximum(true, floors) + scales * np.exp(-np.clip(linear, -500, _SUREST)))
        return np.min([found, *(_bound(rows, end) for end in ("near", "far")[: 2 - rough])], axis=0)

    def rates(self, rows: Rows, missing: float) -> Float[np.ndarray, " facts"]:
        """μ for facts like each of these, which go missing alone or with what restates them."""
        return missing * share_of_kind(
            rows, self.restatements.single_share(rows.relations, missing)
        )


def _bound(rows: Rows, end: str) -> Float[np.ndarray, " facts"]:
    """The most that a probability can be where this end has one answer, and else 1."""
    second = np.minimum(rows.column(f"{end} expected") + np.log(_SECOND_ANSWER), 0)
    log_bound = rows.column(f"{end} log score") + second * (1 - rows.column(f"{end} no answer"))
    return np.exp(log_bound * rows.column(f"{end} functional"))


def floor_of(extra: float) -> float:
    """μ₀, which is the logistic model's extra parameter."""
    return USUAL_MISSING * float(np.exp(np.clip(extra, -20, 20)))


def floors_and_scales(
    restatements: Restatements, rows: Rows, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """μ₀ for each fact, and what its e^−z is multiplied by.

    The candidates that a stored fact restates are as many as the lone facts, so the false among
    them are only those that the floor leaves.
    """
    is_restated, lone = rows.column("restated"), restatements.lone_share(rows.relations)
    singles = floor * restatements.single_share(rows.relations, floor)
    floors = np.where(is_restated, np.minimum(singles, lone), floor - singles)
    scales = np.where(is_restated, np.maximum(lone - singles, _LEAST_FALSE * singles), 1)
    return np.maximum(floors, 1e-6), scales


def share_of_kind(rows: Rows, single_shares: np.ndarray) -> Float[np.ndarray, " facts"]:
    """The share of single halves for a fact that is restated, and the rest for one that is not."""
    return np.maximum(np.where(rows.column("restated"), single_shares, 1 - single_shares), 1e-3)


class Probabilities:
    """A fitted model laid over one graph."""

    def __init__(self, fitted: ProbabilityModel, score: Score) -> None:
        self.fitted, self.score = fitted, score
        self.features = FactFeatures(score, fitted.restatements)
        self._defined = [relation for scorer in score.scorers for relation in scorer.defined]

    def of(
        self, triples: Triples, missing: float, workers: WorkerPool = ALONE, task: str = ""
    ) -> Float[np.ndarray, " facts"]:
        """Of any facts: 1 for those that are stored, and 0 for those known to be false."""
        return self.of_rows(triples, self.features.of(triples, workers, task), missing)

    def of_rows(self, triples: Triples, rows: Rows, missing: float) -> Float[np.ndarray, " facts"]:
        found = self.fitted.probabilities(rows, missing)
        return self._with_certainties(triples, found)

    def screened(self, edges: Edges, near: Standing, missing: float) -> Float[np.ndarray, " facts"]:
        """A rougher probability, which needs no query from the far end."""
        rows = self.features.rows(edges, near)
        found = self.fitted.probabilities(rows, missing, rough=True)
        return self._with_certainties(facts_of(edges), found)

    def _with_certainties(self, triples: Triples, found: np.ndarray) -> np.ndarray:
        graph = self.score.graph
        if (is_defined := np.isin(triples[:, 1], self._defined)).any():
            found[is_defined] = np.any(
                [s.derives(triples[is_defined]) for s in self.score.scorers], axis=0
            )
        found[graph.negatives.contains(triples)] = 0
        found[graph.contains(triples)] = 1
        return found
