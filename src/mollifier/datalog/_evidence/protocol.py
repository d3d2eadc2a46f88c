"""What a kind of evidence provides.

A `Learner` turns a `Task` into `Evidence`, in short steps so that training can be stopped and
resumed. `Evidence` is what a model file keeps. Laid over a graph it gives a `Scorer`, which
gives the candidates of a query a few *features*. The model's score is their weighted sum.
"""

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int32

from mollifier._runtime.deadline import Stop, never
from mollifier._runtime.storage import State as State
from mollifier._runtime.workers import ALONE, WorkerPool
from mollifier.datalog._evidence.encoder import Encoder
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix
from mollifier.datalog._graph.restatements import Restatements
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule, Template
from mollifier.datalog._settings.prover import Settings

# Shares of the usual effort, for a column that has a model of its own.
_WITH_EMPTY_CELLS = 0.1
_WITHOUT_EMPTY_CELLS = 0.04


class Part(NamedTuple):
    """One term of a weighted sum of features: a proof, several proofs together, or a prior."""

    weight: float
    name: str
    derivation: Derivation | None = None
    is_proof: bool = True  # False for a prior, or anything else that no stored fact proves.
    # An answer gathers proofs by `rule`, or else by their derivation's rule, or else by `name`.
    rule: Rule | None = None
    proofs: int = 0  # How many a part without a derivation holds, if they were counted.
    example: Callable[[], Derivation] | None = None  # Finds the best of those, if it is wanted.


class WeightedRule(NamedTuple):
    rule: Rule
    weight: float


@dataclass(frozen=True)
class Task:
    """What there is to learn from. No fact of `valid` is in `graph`."""

    graph: Graph
    valid: Int32[np.ndarray, "facts 3"]
    settings: Settings
    rules: Sequence[Rule] = ()
    templates: Sequence[Template] = ()
    reader: Any = None
    seed: int = 0
    device: str = "cpu"
    workers: WorkerPool = ALONE
    hurried: bool = False  # Whether a time limit may stop training early.
    stop: Stop = never  # Whether learning's time is up, by this process's clock, for long steps.
    targets: Collection[int] = ()  # The relations to spend the effort on. If none, all of them.
    restatements: Restatements = Restatements((), ())  # noqa: RUF009
    earlier: Mapping[str, "Evidence"] = field(default_factory=dict)  # The kinds learned so far.
    encoder: Encoder | None = None

    @property
    def is_target(self) -> Bool[np.ndarray, " relations"]:
        return self.graph.among_goals(self.targets)

    @cached_property
    def attention(self) -> Float[np.ndarray, " relations"]:
        """The share of the usual effort that each relation gets.

        A column with one value in a cell has a model of its own, so unless it is a target it needs
        only enough for `rules`, `evaluate` and queries from the value's end.
        """
        shares, numbers = self.is_target.astype(float), self.graph.relation_numbers
        for table in () if self.targets else self.graph.tables:
            for column in table.columns:
                if column.type in ("category", "link") and column.relation in numbers:
                    share = _WITH_EMPTY_CELLS if column.cells.has_nulls() else _WITHOUT_EMPTY_CELLS
                    shares[numbers[column.relation]] *= min(1, share * self.settings.effort)
        return shares


class Scorer(ABC):
    """Evidence laid over one graph. Several threads may call it at once."""

    is_dense = False  # Whether its tables have a cell for every entity, so batches must be small.
    names: Collection[str] = ()  # Entities that it knows of even where no fact holds them.

    @abstractmethod
    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        """A table for each feature, with a row for each query and a column for each entity.

        A sparse table holds the candidates that the evidence reaches. A vector in the place of a
        table is a feature that no source changes. The values of stored answers are never used.
        """

    @abstractmethod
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
        return []

    def promise(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Float[np.ndarray, " queries"]:
        """A cheap guess at how many times likelier the evidence makes each query's best new answer.

        It is 0 where nothing suggests one. It decides which queries are scored in full.
        """
        return np.zeros(len(sources))


class Defining(Scorer):
    """A scorer whose rules are certain, so they decide some relations outright."""

    defined: Collection[int]  # Relations that hold exactly where it `derives` them.

    @abstractmethod
    def derives(self, triples: Int32[np.ndarray, "facts 3"]) -> Bool[np.ndarray, " facts"]:
        """Which of these facts, of the relations that it defines, hold."""


class Objecting(Scorer):
    """A scorer that can tell against a fact outright, however well the fact is proved."""

    @abstractmethod
    def contradicts(self, triples: Int32[np.ndarray, "facts 3"]) -> Float[np.ndarray, " facts"]:
        """The chance that each fact is at odds with what is stored."""

    @abstractmethod
    def objections(self, direction: int, source: int, target: int) -> list[str]:
        """Why, in sentences that can follow "because"."""


class Evidence(ABC):
    """What one kind has learned."""

    name: ClassVar[str]  # In settings, model files and a proof's `kind`.
    title: ClassVar[str]  # In messages.
    is_proof: ClassVar[bool] = True  # If not, each feature is shown by its name, as a prior.
    memorises: ClassVar[bool] = False  # Whether its parameters remember the facts one by one.

    @property
    @abstractmethod
    def default_weights(self) -> dict[str, float]:
        """Each feature's name, and its weight where validation facts say nothing."""

    @abstractmethod
    def over(self, graph: Graph) -> Scorer:
        """Use `graph`, whose names begin with those of training, in order. More may follow."""

    def abridged(self) -> "Evidence | None":
        """Evidence with the same features that is quick enough for a first look at every fact."""
        return self

    @abstractmethod
    def state(self) -> State:
        """All that decides its answers, as `Kind.restore` takes it."""


class Extensible(Evidence):
    """Evidence that keeps something costly about each entity, and so must learn of new ones."""

    @abstractmethod
    def extended(self, graph: Graph) -> Evidence:
        """With whatever it must work out and keep to serve a graph that has been added to."""


class Learner:
    """Training that can stop after any step. The same task gives the same steps.

    This base class serves evidence that is ready from the start.
    """

    curve: Sequence[float] = ()  # Validation MRR each time it was measured, if it is.

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    @property
    def steps(self) -> int:
        """The most steps that training takes."""
        return 0

    def step(self) -> bool:
        """Work for a few seconds at most. Return whether there is more to do."""
        return False

    def result(self) -> Evidence:
        """The best evidence so far, even before the first step."""
        return self._evidence

    def describe(self) -> str:
        return self.result().title

    def state(self) -> State:
        """All that `resume` needs to end exactly as an unbroken run would."""
        return State({}, {})

    def resume(self, state: State) -> None:
        """Go on from a `state` of the same task."""


class Guiding(Learner, ABC):
    """A learner that also fits weights for other kinds' features, from which weighing starts."""

    @abstractmethod
    def other_weights(self) -> Mapping[str, Float[np.ndarray, " directions"]]:
        """By the features' names."""


class Use(enum.Enum):
    """On what terms a kind takes part."""

    ALWAYS = enum.auto()
    ON_TRIAL = enum.auto()  # It slows every query, so validation must show that it pays.
    IF_TIME = enum.auto()  # It is slow to learn, so a time limit may leave it out.


class Choice(NamedTuple):
    use: Use = Use.ALWAYS
    reason: str = ""  # What follows "because" when training says that it uses the kind.


class Kind(NamedTuple):
    """A kind's entry in the registry."""

    choose: Callable[[Task], Choice | None]  # None where the task does not call for it.
    learner: Callable[[Task], Learner]
    restore: Callable[[State, Any], Evidence]  # Also given the user's reader of mentions.
    # Whether the task holds what it needs. If not, not even the settings can ask for it.
    is_possible: Callable[[Task], bool] = lambda task: True
