"""What can be settled about a rule before any entity is known.

A *term* is a small number: 0 and 1 are a goal's arguments, then come a rule's constants, then its
variables. In equation 4.2 a free variable takes the stored fact's entity, and only later
occurrences are compared softly. Which occurrence is first follows from the text alone, so a `Plan`
records it, and the atoms of a body may then be joined in any order.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

Pair = tuple[int, int]

FIRST_CONSTANT = 2


class Shape(NamedTuple):
    """A rule without its names. Rules of one shape are searched together."""

    head: Pair
    body: tuple[Pair, ...]
    constants: int

    @property
    def constant_terms(self) -> range:
        return range(FIRST_CONSTANT, FIRST_CONSTANT + self.constants)


class Mode(NamedTuple):
    """Which arguments of a goal are free variables, and whether both are the same one."""

    free: tuple[bool, bool] = (False, False)
    aliased: bool = False


class Step(NamedTuple):
    """An atom of the body, or with no `place` a soft comparison that the head called for."""

    place: int | None
    terms: Pair
    mode: Mode


class Plan(NamedTuple):
    """The terms that a goal's arguments become, and the steps that prove it."""

    goal: Pair
    steps: tuple[Step, ...]


COMPARISON = Mode((True, False))


@cache
def plan(shape: Shape, mode: Mode) -> Plan:
    """Unify a head of this `shape` with a goal in this `mode`, and follow the body."""
    goal = (0, 0) if mode.aliased else (0, 1)
    bound = {*shape.constant_terms}
    bound.update(side for side in (0, 1) if not (mode.free[side] or mode.aliased))
    substitution: dict[int, int] = {}

    def walk(term: int) -> int:
        return walk(substitution[term]) if term in substitution else term

    steps = []
    for head_term, goal_term in zip(shape.head, goal, strict=True):
        ours, theirs = walk(head_term), walk(goal_term)
        if ours == theirs:
            continue
        if ours not in bound:
            substitution[ours] = theirs
        elif theirs not in bound:
            substitution[theirs] = ours
        else:
            steps.append(Step(None, (ours, theirs), COMPARISON))
    for place, terms in enumerate(shape.body):
        first, second = map(walk, terms)
        aliased = first == second and first not in bound
        free = (first not in bound, second not in bound and not aliased)
        steps.append(Step(place, (first, second), Mode(free, aliased)))
        bound.update((first, second))
    return Plan((walk(goal[0]), walk(goal[1])), tuple(steps))


def joins(steps: Sequence[Step], known: Sequence[int]) -> Iterator[tuple[Step, int, set[int]]]:
    """Order `steps` to walk out from the `known` terms, the earliest of them first.

    Each step comes with the side to look it up by, and the terms that later steps need.
    """
    waiting, recent = list(steps), list(known)

    def age(term: int) -> int:
        return recent.index(term) if term in recent else len(recent)

    while waiting:
        step = min(waiting, key=lambda s: (len({*s.terms} - {*recent}), min(map(age, s.terms))))
        waiting.remove(step)
        side = int(age(step.terms[1]) < age(step.terms[0]))
        yield step, side, {term for later in waiting for term in later.terms}
        recent[:0] = [term for term in step.terms if term not in recent]
