"""From a ground program to its exact diagrams, by the cheapest way that gets there."""

import contextlib
from collections.abc import Sequence

from mollifier.datalog._programs.diagrams import Diagrams, TooLargeError
from mollifier.datalog._programs.evaluation import Schedule

# Budgets count the children of nodes that are worked out.
_BEFORE_COMPILING = 300_000  # Python works out this many while Numba would still be loading.
_CHILDREN_PER_INSTANCE = 5  # Below this, a call of a compiled loop for each instance gains nothing.
_CHILDREN_PER_FACT = 1.5, 0.5  # For each order: in all, the time that the limit of facts takes.
_FACTS_PER_KEPT_CHILD = 3  # In the finished diagram, a child takes the memory of this many facts.


def compiled(schedule: Schedule, limit: int) -> tuple[Diagrams, list[int]] | None:
    """The roots' exact diagrams, unless they cost more than `limit` derived facts would.

    The order of variables decides a diagram's size. It is first the one in which derivations use
    them, and failing that the one in which the program states them.
    """
    used = schedule.variables()
    budget = min(limit, _BEFORE_COMPILING + _CHILDREN_PER_INSTANCE * schedule.size)
    with contextlib.suppress(TooLargeError):
        diagrams = Diagrams(sizes_of(schedule, used), budget)
        return diagrams, schedule.evaluate(diagrams)
    from mollifier.datalog._programs.large_diagrams import LargeDiagrams  # It needs Numba.

    stated = sorted(used, key=schedule.ground.places.__getitem__)
    orders = [used] if stated == used else [used, stated]
    for order, children in zip(orders, _CHILDREN_PER_FACT, strict=False):
        with contextlib.suppress(TooLargeError):
            large = LargeDiagrams(sizes_of(schedule, order), children * limit)
            return large.plain(schedule.evaluate(large), limit // _FACTS_PER_KEPT_CHILD)
    return None


def sizes_of(schedule: Schedule, variables: Sequence[int]) -> dict[int, int]:
    """How many outcomes each variable has."""
    return {v: len(schedule.ground.choices[v].probabilities) + 1 for v in variables}
