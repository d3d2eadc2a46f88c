"""The most probable proofs of a node: to show, or to stand for one that is too rare to sample.

Only the best few are kept at each step. Without negation, their union is a lower bound.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Compound
from mollifier.datalog._programs.diagrams import FALSE, Diagrams, Weights
from mollifier.datalog._programs.evaluation import Algebra, Schedule
from mollifier.datalog._programs.grounding import Ground, Instance

# The best proof of a conjunction need not join its parts' best, if they share or contradict facts.
# So showing one keeps as many as this work allows, and more only if they all come to nothing.
_WORK = 20_000
_USUAL, _MOST = 8, 512


class Proof:
    """What a proof assumes: the outcomes that it rules out, and their variables, both as bits.

    `cost` is minus the logarithm of its probability. `parts` proves the `instance`'s premises.
    """

    __slots__ = ("cost", "excluded", "instance", "parts", "variables")

    def __init__(
        self,
        cost: float = 0.0,
        excluded: int = 0,
        variables: int = 0,
        parts: tuple["Proof", ...] = (),
        instance: Instance | None = None,
    ) -> None:
        self.cost, self.excluded, self.variables = cost, excluded, variables
        self.parts, self.instance = parts, instance


Proofs = tuple[Proof, ...]


class _Slots(NamedTuple):
    """A variable's outcomes, and where their bits start."""

    variable: int
    start: int
    every: int


class Best(Algebra[Proofs]):
    """The algebra of the `count` best proofs."""

    false: Proofs = ()

    def __init__(self, weights: Weights, count: int) -> None:
        self._weights, self._count = weights, count
        starts = accumulate(map(len, weights.values()), initial=0)
        sized = zip(weights.items(), starts, strict=False)
        self._slots = [_Slots(v, start, (1 << len(each)) - 1) for (v, each), start in sized]
        self._place = {variable: place for place, variable in enumerate(weights)}

    def derive(self, instance: Instance, premises: list[Proofs]) -> Proofs:
        start = Proof()
        if instance.variable is not None:
            start = self._assuming(self._place[instance.variable], 1 << instance.option)
        start.instance = instance
        proofs: Proofs = (start,) if start.cost < math.inf else ()
        for options in premises:
            proofs = self._kept([self._both(mine, other) for mine in proofs for other in options])
        return proofs

    def either(self, old: Proofs, new: Proofs) -> Proofs:
        return self._kept([*old, *new]) if new else old

    def deny(self, value: Proofs) -> Proofs:
        """Each proof must have one of its assumptions fail."""
        proofs: Proofs = (Proof(),)
        for proof in value:
            failures = self._kept(
                [self._assuming(place, ~allowed) for place, allowed in self._assumed(proof)]
            )
            proofs = self._kept([self._both(one, other) for one in proofs for other in failures])
        return proofs

    def diagram(self, proofs: Proofs, diagrams: Diagrams) -> int:
        """Where at least one of the proofs holds."""
        node = FALSE
        for proof in proofs:
            tests = (diagrams.test(self._slots[p].variable, ok) for p, ok in self._assumed(proof))
            node = diagrams.either(node, diagrams.all_of(tests))
        return node

    def _kept(self, proofs: list[Proof]) -> Proofs:
        """The best, but for any that assumes all that a better one does."""
        kept: list[Proof] = []
        for proof in sorted(proofs, key=lambda each: each.cost):
            if proof.cost == math.inf or len(kept) == self._count:
                break
            if not any(_implies(proof, better) for better in kept):
                kept.append(proof)
        return tuple(kept)

    def _both(self, one: Proof, other: Proof) -> Proof:
        cost, excluded = one.cost + other.cost, one.excluded | other.excluded
        for place in _bits(one.variables & other.variables):
            _, start, _ = self._slots[place]
            cost += self._cost(place, ~excluded >> start)
            cost -= sum(self._cost(place, ~each.excluded >> start) for each in (one, other))
        variables = one.variables | other.variables
        cost = max(cost, one.cost, other.cost)  # Whatever the rounding, a cycle gains nothing.
        return Proof(cost, excluded, variables, (*one.parts, other), one.instance)

    def _assuming(self, place: int, allowed: int) -> Proof:
        _, start, every = self._slots[place]
        return Proof(self._cost(place, allowed), (every & ~allowed) << start, 1 << place)

    def _assumed(self, proof: Proof) -> Iterator[tuple[int, int]]:
        for place in _bits(proof.variables):
            _, start, every = self._slots[place]
            yield place, ~proof.excluded >> start & every

    def _cost(self, place: int, allowed: int) -> float:
        variable, _, every = self._slots[place]
        total = sum(self._weights[variable][outcome] for outcome in _bits(allowed & every))
        return -math.log(min(total, 1.0)) if total > 0 else math.inf


def best_proofs(schedule: Schedule, weights: Weights, least: int = 1) -> list[Proof | None]:
    """For each root, the most probable proof that a beam finds, if it finds any."""
    count = max(least, min(_USUAL, 1 + _WORK // (schedule.size + 1)))
    while True:
        found = schedule.evaluate(Best(weights, count))
        count *= _USUAL
        if all(found) or count > _MOST or count * schedule.size > _MOST * _WORK // _USUAL:
            return [proofs[0] if proofs else None for proofs in found]


class Explainer:
    """Turns proofs into trees. What depends on no weight is proved by the exact solver."""

    def __init__(self, ground: Ground, weights: Weights) -> None:
        self._ground, self._weights = ground, weights
        self._made: dict[Proof, Derivation] = {}

    def derivations(self, root: Proof) -> tuple[Derivation, ...]:
        """A tree for each goal of the body that a proof is of."""
        pending = [(fact, part) for fact, part in self._goals(root) if part]
        while pending:
            fact, proof = pending[-1]
            if waiting := [(f, p) for f, p in self._goals(proof) if p and p not in self._made]:
                pending += waiting
            else:
                self._made[proof] = self._made.get(proof) or self._tree(fact, proof)
                pending.pop()
        return self._premises(root)

    def _tree(self, fact: Any, proof: Proof) -> Derivation:
        goal, instance = self._ground.atom(fact), proof.instance
        assert instance
        if isinstance(goal, Compound):
            return Derivation(goal, note="which depends on weights")
        note = ""
        if instance.variable is not None:
            note = f"with probability {self._weights[instance.variable][instance.option]:.4g}"
        if not instance.facts:
            return Derivation(goal, fact=goal, note=note)
        return Derivation(goal, rule=instance.rule, premises=self._premises(proof), note=note)

    def _premises(self, proof: Proof) -> tuple[Derivation, ...]:
        goals = self._goals(proof)
        return tuple(self._made[p] if p else self._ground.derivation(fact) for fact, p in goals)

    def _goals(self, proof: Proof) -> Iterable[tuple[Any, Proof | None]]:
        """The facts of a proof's body, each with its own proof if it is uncertain."""
        parts, facts = iter(proof.parts), proof.instance.facts if proof.instance else ()
        return [(fact, next(parts) if self._ground.is_premise(fact) else None) for fact in facts]


def _implies(proof: Proof, other: Proof) -> bool:
    return proof.excluded | other.excluded == proof.excluded


def _bits(number: int) -> Iterator[int]:
    while number:
        yield (place := number.bit_length() - 1)
        number ^= 1 << place
