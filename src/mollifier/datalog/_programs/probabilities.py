"""The probabilities of a ground program's roots: exact while that is affordable, then sampled."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mollifier.datalog._programs.best import Best
from mollifier.datalog._programs.diagrams import Diagrams, TooLargeError, Weights
from mollifier.datalog._programs.evaluation import Schedule
from mollifier.datalog._programs.grounding import Ground
from mollifier.errors import MollifierError

PROOFS = 3  # How many proofs stand for an answer that is not exact, unless a user says.

_FACTS_PER_CHILD = 3  # Working out a diagram's child costs the memory of this many derived facts.
_CHILDREN_PER_INSTANCE = 100  # A diagram that grows only as its program does is never too large.
_WORLDS = 1 << 17
_BITS = 1 << 32  # Of all nodes' worlds together: half a gigabyte.
_RARE = 30  # With fewer worlds than this, a share is out by a third, and proofs may know better.


class Probabilities(NamedTuple):
    """`error` is 0 if they are exact, or else what 19 in 20 of them are within."""

    values: list[float]
    error: float = 0.0


def given_weights(ground: Ground) -> Weights:
    """The weights that the program states, each with what it leaves for none of its options."""
    stated = (choice.probabilities for choice in ground.choices)
    return {v: (*each, _rest(each)) for v, each in enumerate(stated)}


def compiled(schedule: Schedule, limit: int) -> tuple[Diagrams, list[int]] | None:
    """The roots' exact diagrams, unless they cost more than `limit` derived facts would."""
    choices = schedule.ground.choices
    sizes = {v: len(choices[v].probabilities) + 1 for v in schedule.variables()}
    budget = limit // _FACTS_PER_CHILD + min(limit, _CHILDREN_PER_INSTANCE * schedule.size)
    diagrams = Diagrams(sizes, budget)
    try:
        return diagrams, schedule.evaluate(diagrams)
    except TooLargeError:
        return None


def bounded(schedule: Schedule, weights: Weights, count: int) -> tuple[Diagrams, list[int]]:
    """Diagrams of only the `count` best proofs of each root."""
    best = Best(weights, count)
    diagrams = Diagrams({variable: len(each) for variable, each in weights.items()}, math.inf)
    return diagrams, [best.diagram(proofs, diagrams) for proofs in schedule.evaluate(best)]


def probabilities(ground: Ground, nodes: Sequence[int], limit: int) -> Probabilities:
    """The probability of each node, given the evidence."""
    schedule = Schedule(ground, [*map(ground.observing, nodes), ground.evidence])
    weights, worlds = given_weights(ground), 0
    if exact := compiled(schedule, limit):
        *joint, evidence = exact[0].probabilities(exact[1], weights)
    else:
        worlds = max(_WORLDS >> 7, min(_WORLDS, _BITS // len(ground.instances) // 8 * 8))
        *joint, evidence = _sampled(schedule, weights, worlds)
    if evidence <= 0:
        raise MollifierError(
            f"the evidence {'is impossible' if exact else 'held in no sampled world'}. Check the "
            "facts that the program observes or denies against its other clauses."
        )
    error = min(1.0, 1 / math.sqrt(worlds * evidence)) if worlds else 0.0
    return Probabilities([min(1.0, each / evidence) for each in joint], error)


def _sampled(schedule: Schedule, weights: Weights, worlds: int) -> list[float]:
    """The share of worlds where each root holds. A rare one gets at least what its proofs give."""
    from mollifier.datalog._programs.sampling import Worlds  # NumPy is slow to import.

    shares = [each.bit_count() / worlds for each in schedule.evaluate(Worlds(weights, worlds))]
    if rare := [place for place, share in enumerate(shares) if share * worlds < _RARE]:
        few = Schedule(schedule.ground, [schedule.roots[place] for place in rare])
        diagrams, roots = bounded(few, weights, PROOFS)
        for place, bound in zip(rare, diagrams.probabilities(roots, weights), strict=True):
            shares[place] = max(shares[place], min(bound, _RARE / worlds))
    return shares


def _rest(probabilities: Sequence[float]) -> float:
    """Weights such as 1/3 that add up to 1 but for rounding leave nothing."""
    rest = 1 - math.fsum(probabilities)
    return rest if len(probabilities) == 1 or rest > 1e-12 else 0.0
