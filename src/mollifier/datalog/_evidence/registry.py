"""The kinds of evidence by name, and which of them a task calls for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mollifier.datalog._evidence.known import KnownEvidence
from mollifier.datalog._evidence.paths.evidence import MinedRules
from mollifier.datalog._evidence.paths.learner import RuleLearner
from mollifier.datalog._evidence.priors import Priors
from mollifier.datalog._evidence.protocol import Evidence, Learner, State, Task
from mollifier.datalog._evidence.similar.evidence import SimilarEntities
from mollifier.datalog._evidence.soft.cost import worth_trying
from mollifier.datalog._settings.prover import KINDS, kinds_in
from mollifier.errors import MollifierError


def choose(task: Task) -> dict[str, str]:
    """The kinds to learn, quickest first, with the reason for any that is not always used."""
    settings = task.settings
    if settings.preset != "default":
        return {"soft": f"the preset is {settings.preset}"}
    reasons = dict.fromkeys(kinds_in(settings.evidence), "") or _called_for(task)
    left_out = kinds_in(settings.without) + ["known"] * (not task.rules)
    chosen = {kind: reasons[kind] for kind in KINDS if kind in reasons and kind not in left_out}
    if not chosen:
        raise MollifierError("the settings leave no kind of evidence. Name one in `evidence`.")
    return chosen


def _called_for(task: Task) -> dict[str, str]:
    graph = task.graph
    reasons = dict.fromkeys(["priors", "known", "rules", "similar"], "")
    if task.templates:
        reasons["soft"] = "templates were given"
    elif np.any(graph.is_phrase):
        reasons["soft"] = "mentions were given"
    elif worth_trying(task):
        reasons["soft"] = "the graph is small and dense"
    return reasons


def learner(name: str, task: Task) -> Learner:
    match name:
        case "priors":
            return _Ready(Priors())
        case "known":
            return _Ready(KnownEvidence.of(task))
        case "rules":
            return RuleLearner(task)
        case "similar":
            return _Ready(SimilarEntities(task.settings.ridge))
    from mollifier.datalog._evidence.soft.evidence import (
        SoftLearner,  # Only this kind needs PyTorch.
    )

    return SoftLearner(task)


def results(learners: Mapping[str, Learner]) -> list[Evidence]:
    """What the learners have so far. Weighing the mined rules weighs the priors as well."""
    found = {name: learner.result() for name, learner in learners.items()}
    if "priors" in found and isinstance(rules := learners.get("rules"), RuleLearner):
        found["priors"] = Priors(rules.priors.copy())
    return list(found.values())


def describe(name: str, learner: Learner) -> str:
    if isinstance(learner, RuleLearner):
        return f"mined rules of up to {learner.length} steps"
    return {"known": "known rules", "similar": "similar entities", "soft": "soft unification"}.get(
        name, name
    )


def restore(name: str, state: State, reader: Any) -> Evidence:
    if name == "soft":
        from mollifier.datalog._evidence.soft.evidence import SoftEvidence

        return SoftEvidence.restore(state, reader)
    kinds: tuple[type[Evidence], ...] = (Priors, KnownEvidence, MinedRules, SimilarEntities)
    return {kind.name: kind for kind in kinds}[name].restore(state)


@dataclass(frozen=True)
class _Ready:
    """The learner of a kind that has nothing to learn."""

    evidence: Evidence
    steps: ClassVar[int] = 0

    @property
    def curve(self) -> list[float]:
        return []

    def step(self) -> bool:
        return False

    def result(self) -> Evidence:
        return self.evidence

    def state(self) -> State:
        return State({}, {})

    def resume(self, state: State) -> None:
        pass
