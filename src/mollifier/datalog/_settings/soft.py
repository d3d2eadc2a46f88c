"""The soft prover's settings. This module does not import PyTorch."""

import math
from dataclasses import dataclass, replace

from mollifier.datalog._settings.ranges import check
from mollifier.errors import MollifierError

MAX_DEPTH = 8
_LEAST_PARTS = 8  # A batch hides at most one fact in this many, so that proofs remain.

_CHOICES = {
    "unification": ("joint", "symbols"),
    "kernel": ("gaussian", "laplace"),
    "conjunction": ("product", "min"),
    "aggregation": ("sum", "max"),
    "phrases": ("tokens", "symbols"),
    "start": ("data", "random"),
}
_RANGES = {
    "dimension": (1, 4096),
    "depth": (0, MAX_DEPTH),
    "copies": (0, 10_000),
    "widening": (1, 1000),
    "refresh": (1, math.inf),
    "batch_size": (1, math.inf),
    "negatives": (0, 1000),
    "learning_rate": (0, 100),
    "rules_first": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class SoftSettings:
    """How symbols unify, which proofs are tried, and how the prover is trained."""

    dimension: int = 50
    unification: str = "joint"  # One kernel over an atom, or equation 4.1's least over its symbols.
    kernel: str = "gaussian"  # exp(−distance²), or exp(−distance).
    conjunction: str = "product"  # How a proof's unifications combine.
    aggregation: str = "sum"  # How an answer's proofs combine.
    depth: int = 1  # How many rules may stand between a goal and a fact.
    attention: bool = True  # A learned predicate is a mixture of relations (equation 4.12).
    copies: int = 20  # Scales the default templates, where none are given.
    reflexive: bool = False  # Prove r(a, a) even if no fact or known rule of r is like that.
    phrases: str = "tokens"  # Read a mention's tokens (equation 4.13), or take it as one symbol.

    # What the search keeps. In each of these, 0 keeps everything.
    nearest_facts: int = 4  # Pairs of a relation and an entity, each with all of its facts.
    nearest_rules: int = 4  # Of each shape.
    neighbours: int = 8  # The entities that one entity may unify with, itself included.
    bindings: int = 4  # Values for a variable inside a rule.
    frontier: int = 128  # Partial proofs of a goal, for each shape of rule.
    spread: int = 2  # Times nearest_facts: the facts that also answer their targets' neighbours.
    rivals: int = 32  # The highest-scoring negatives that training sets against a right answer.
    widening: int = 1  # Answers try this many times training's facts, neighbours and frontier.
    refresh: int = 20  # Batches between searches for each entity's neighbours.

    start: str = "data"  # Where templates and entities begin.
    epochs: int = 30
    max_batches: int = 140
    batch_size: int = 512
    learning_rate: float = 0.1
    negatives: int = 0  # Sampled for binary cross-entropy. With 0, answers compete in a softmax.
    rules_first: float = 0.0  # The share of training in which entities stay still.

    def __post_init__(self) -> None:
        check(self, _RANGES, _CHOICES)
        if self.sums and self.conjunction == "min":
            raise MollifierError(
                "a minimum does not distribute over a sum, so these proofs could not be merged. "
                "Set conjunction to product, or aggregation to max."
            )

    @property
    def sums(self) -> bool:
        return self.aggregation == "sum"

    def batches_per_epoch(self, facts: int) -> int:
        return min(facts, max(_LEAST_PARTS, math.ceil(facts / self.batch_size)))

    def batches(self, facts: int) -> int:
        """How many steps training takes on so many facts."""
        return min(self.epochs * self.batches_per_epoch(facts), self.max_batches)

    def answering(self) -> "SoftSettings":
        """The search that answers queries, which can afford more than training's."""
        return replace(
            self,
            nearest_facts=self.widening * self.nearest_facts,
            neighbours=self.widening * self.neighbours,
            frontier=self.widening * self.frontier,
            widening=1,
        )

    def unpruned(self) -> "SoftSettings":
        """The same prover, trying every fact and every rule."""
        return replace(self, nearest_facts=0, nearest_rules=0, neighbours=0, bindings=0, frontier=0)


_GNTP = SoftSettings(
    dimension=100,
    kernel="laplace",
    conjunction="min",
    aggregation="max",
    neighbours=10,
    widening=3,
    max_batches=150,
    batch_size=256,
    learning_rate=0.06,
)

PRESETS = {"default": SoftSettings(), "gntp": _GNTP, "ntp": _GNTP.unpruned()}
