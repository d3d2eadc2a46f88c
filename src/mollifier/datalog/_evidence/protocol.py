"""What a kind of evidence provides.

A `Learner` turns a `Task` into `Evidence`, in short steps so that training can be stopped and
resumed. `Evidence` is what a model file keeps. Laid over a graph it gives a `Scorer`, which
gives each candidate a few *features*. The model's score is their weighted sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
from jaxtyping import Float, Int32

from mollifier._runtime.deadline import Stop, never
from mollifier._runtime.storage import State
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule, Template

if TYPE_CHECKING:
    from mollifier.datalog._settings.prover import Settings


class Part(NamedTuple):
    """One term of a weighted sum of features: a proof, several proofs together, or a prior."""

    weight: float
    name: str
    derivation: Derivation | None = None
    is_proof: bool = True  # False for a prior, or anything else that no stored fact proves.


class WeightedRule(NamedTuple):
    rule: Rule
    weight: float


@dataclass(frozen=True)
class Task:
    """What there is to learn from. No fact of `valid` is in `graph`."""

    graph: Graph
    valid: Int32[np.ndarray, "facts 3"]
    settings: "Settings"
    rules: Sequence[Rule] = ()
    templates: Sequence[Template] = ()
    reader: Any = None
    seed: int = 0
    device: str = "cpu"
    workers: WorkerPool = WorkerPool()  # noqa: RUF009
    hurried: bool = False  # Whether a time limit may stop training early.
    stop: Stop = never  # Whether learning's time is up, by this process's clock, for long steps.


class Scorer(Protocol):
    """Evidence laid over one graph. Several threads may call it at once."""

    def features(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Sequence[Float[np.ndarray, "#queries entities"]]:
        """Each feature of every candidate. A feature made of proofs is 0 where there are none.

        The values of candidates that are stored answers are never used.
        """

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        """For each candidate, parts that add up to the weighted sum of its features.

        The `limit` weightiest proofs, where there are so many, come with their derivations.
        The others may be gathered into parts without one: those in favour apart from those
        against.
        """

    def rules(self) -> list[WeightedRule]:
        """The rules that this evidence uses on this graph, in the graph's own relations."""


@runtime_checkable
class Screener(Protocol):
    """A scorer that can also tell, cheaply, which queries are likely to have a missing answer."""

    def promise(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Float[np.ndarray, " queries"]:
        """Higher for the more promising, and 0 where nothing suggests an answer."""


class Evidence(Protocol):
    """What one kind has learned."""

    name: ClassVar[str]

    @property
    def default_weights(self) -> dict[str, float]:
        """Each feature's name, and its weight where validation facts say nothing."""

    def over(self, graph: Graph) -> Scorer:
        """Use `graph`, whose names begin with those of training, in order. More may follow."""

    def state(self) -> State: ...

    @classmethod
    def restore(cls, state: State) -> Self: ...


class Learner(Protocol):
    """Training that can stop after any step. The same task gives the same steps."""

    @property
    def steps(self) -> int:
        """The most steps that training takes."""

    @property
    def curve(self) -> list[float]:
        """Validation MRR each time it was measured, for a kind that measures it."""

    def step(self) -> bool:
        """Work for a few seconds at most. Return whether there is more to do."""

    def result(self) -> Evidence:
        """The best evidence so far, even before the first step."""

    def state(self) -> State:
        """All that `resume` needs to end exactly as an unbroken run would."""

    def resume(self, state: State) -> None: ...
