"""The probabilities of a ground program's roots: exact while that is affordable, then sampled."""

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

from mollifier.datalog._programs.best import Best
from mollifier.datalog._programs.compiling import compiled, sizes_of
from mollifier.datalog._programs.diagrams import TRUE, Diagrams, TooLargeError, Weights
from mollifier.datalog._programs.evaluation import Schedule
from mollifier.datalog._programs.grounding import Ground
from mollifier.errors import MollifierError

_WORLDS = 1 << 18
_BITS = 1 << 32  # Of all nodes' worlds together: half a gigabyte.
_ROUNDS = 8  # Of drawing that many worlds, while too few agree with the evidence.
FEWEST_WORLDS = 1024  # With fewer that agree, the error would be above 0.05.
_RARE = 30  # With fewer worlds than this, a share is out by a third, and proofs may know better.
_PROOFS = 3  # How many proofs stand for such an answer.
_SMALLEST = 1e-250  # Below this, products of weights may have been rounded to zero.
_FACTS_PER_CHILD = 10  # The evidence's own diagram may work out a child for so many derived facts.


class Probabilities(NamedTuple):
    """`error` is 0 if they are exact, or else what 999 in 1,000 of them are within."""

    values: list[float]
    error: float = 0.0


def given_weights(ground: Ground) -> Weights:
    """The weights that the program states, each with what it leaves for none of its options."""
    stated = (choice.probabilities for choice in ground.choices)
    return {v: (*each, _rest(each)) for v, each in enumerate(stated)}


def error_of(worlds: int) -> float:
    """3.3 standard deviations of a share of so many worlds, at the worst share, a half."""
    return 1.65 / math.sqrt(worlds)


def probabilities(ground: Ground, nodes: Sequence[int], limit: int) -> Probabilities:
    """The probability of each node, given the evidence."""
    schedule = Schedule(ground, [*map(ground.observing, nodes), ground.evidence])
    weights = given_weights(ground)
    if not (exact := compiled(schedule, limit)):
        return _sampled(schedule, weights, limit)
    diagrams, roots = exact
    *joint, evidence = diagrams.probabilities(roots, weights)
    if evidence > _SMALLEST:
        return Probabilities([min(1.0, each / evidence) for each in joint])
    *joint, evidence = diagrams.logarithms(roots, weights)
    if evidence == -math.inf:
        raise _impossible()
    return Probabilities([min(1.0, math.exp(each - evidence)) for each in joint])


def _sampled(schedule: Schedule, weights: Weights, limit: int) -> Probabilities:
    """The share of worlds where each root holds, among those where the last, the evidence, does."""
    from mollifier.datalog._programs.sampling import Worlds  # NumPy is slow to import.

    ground, counts = schedule.ground, [0] * len(schedule.roots)
    worlds = max(FEWEST_WORLDS, min(_WORLDS, _BITS // len(ground.instances) // 8 * 8))
    diagrams, given = _known_evidence(ground, limit)
    if diagrams.logarithms([given], weights) == [-math.inf]:
        raise _impossible()
    for seed in range(_ROUNDS):
        found = schedule.evaluate(Worlds(weights, worlds, seed, diagrams, given))
        counts = [count + each.bit_count() for count, each in zip(counts, found, strict=True)]
        if counts[-1] >= worlds // _ROUNDS + FEWEST_WORLDS or not ground.observed:
            break
    *joint, agreeing = counts
    if agreeing < FEWEST_WORLDS:
        raise MollifierError(
            f"the program is too large to be exact, and its evidence held in only {agreeing} of "
            f"{_ROUNDS * worlds:,} sampled worlds, too few for an estimate. Raise --max-facts, "
            "or observe less."
        )
    shares = [count / agreeing for count in joint]
    if not ground.observed and not schedule.denies():
        rare = [place for place, count in enumerate(joint) if count < _RARE]
        bounds = _lower_bounds(Schedule(ground, [schedule.roots[p] for p in rare]), weights)
        for place, bound in zip(rare, bounds, strict=True):
            shares[place] = max(shares[place], bound)
    return Probabilities(shares, error_of(agreeing))


def _known_evidence(ground: Ground, limit: int) -> tuple[Diagrams, int]:
    """The diagram of as much of the evidence as is cheap, from the simplest observation on."""
    each = (Schedule(ground, [ground.all_of([seen])]) for seen in ground.observed)
    schedule = Schedule(ground, [one.roots[0] for one in sorted(each, key=lambda one: one.size)])
    diagrams = Diagrams(sizes_of(schedule, schedule.variables()), limit // _FACTS_PER_CHILD)
    given = TRUE
    with contextlib.suppress(TooLargeError):
        for node in schedule.results(diagrams):
            given = diagrams.all_of([given, node])
    return diagrams, given


def _lower_bounds(schedule: Schedule, weights: Weights) -> list[float]:
    """The probability of each root's best few proofs. Nothing may be denied."""
    best = Best(weights, _PROOFS)
    diagrams = Diagrams({variable: len(each) for variable, each in weights.items()}, math.inf)
    roots = [best.diagram(proofs, diagrams) for proofs in schedule.evaluate(best)]
    return diagrams.probabilities(roots, weights)


def _impossible() -> MollifierError:
    return MollifierError(
        "the evidence is impossible. Check the facts that the program observes or denies against "
        "its other clauses."
    )


def _rest(probabilities: Sequence[float]) -> float:
    """Weights such as 1/3 that add up to 1 but for rounding leave nothing."""
    rest = 1 - math.fsum(probabilities)
    return rest if len(probabilities) == 1 or rest > 1e-12 else 0.0
