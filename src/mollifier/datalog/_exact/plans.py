"""How to join a body's goals: in which order, and with each variable in which slot.

A *partial match* is a row that holds the variables still needed. Matches that agree on those
merge, so a long body costs the sum of its steps and not their product.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

from mollifier.datalog._exact.database import Clause, Goal, Predicate
from mollifier.datalog._exact.rows import Packing, Shuffle, View


class Step(NamedTuple):
    """Look up each match's `key` in a view of one goal; `keep` part of it, and add the value.

    A `check` has no unbound variable. A step that `merges` can reach one result in several ways.
    """

    position: int
    predicate: Predicate
    key: Shuffle
    view: View
    keep: int
    check: bool
    merges: bool


class Plan(NamedTuple):
    steps: list[Step]
    head: Shuffle


def join_order(
    body: Sequence[Goal],
    bound: Iterable[str],
    derived: Container[Predicate],
    first: int | None = None,
) -> list[int]:
    """Positions in a body, greedily: checks, then goals with a known argument, then the rest.

    Among equals, stored facts come before derived ones, which tend to be many more.
    A built-in goal comes as soon as it has the values that it needs.
    """
    known = set(bound)

    def cost(position: int) -> tuple[bool, ...]:
        goal = body[position]
        free = [variable for variable in goal.variables if variable not in known]
        if condition := goal.predicate.condition:
            return not known.issuperset(condition.needs), True, bool(free), False, False, not free
        unguided = len(free) == len(goal.terms)
        apart = len(free) == len(goal.variables)
        kind = bool(goal.predicate.demand), goal.predicate in derived
        return False, position != first, bool(free), unguided, apart, *kind

    order, waiting = [], list(range(len(body)))
    while waiting:
        order.append(min(waiting, key=cost))
        waiting.remove(order[-1])
        known.update(body[order[-1]].variables)
    return order


def make_plan(clause: Clause, order: Sequence[int], packing: Packing) -> Plan:
    goals = [clause.body[position] for position in order]
    lives = _lives(clause.head, goals)
    slots = _slots(clause.head, goals, lives)
    steps = []
    live: dict[str, int] = {}
    for time, (position, goal) in enumerate(zip(order, goals, strict=True)):
        after = {name: slot for name, slot in slots.items() if time in lives[name]}
        steps.append(_step(position, goal, live, after, packing))
        live = after
    return Plan(steps, _filling(clause.head, live, packing))


def _placed(goal: Goal) -> list[tuple[int, int | str]]:
    """Each term, with its slot in the goal's own rows."""
    return list(enumerate(reversed(goal.terms)))


def _lives(head: Goal, goals: Sequence[Goal]) -> dict[str, range]:
    """The steps after which each variable is bound and still needed."""
    lives: dict[str, range] = {}
    for time, goal in enumerate([*goals, head]):
        for name in goal.variables:
            lives[name] = range(lives[name].start if name in lives else time, time)
    return lives


def _slots(head: Goal, goals: Sequence[Goal], lives: Mapping[str, range]) -> dict[str, int]:
    """Give the head's variables their final slots and the others, where it is free, the slot
    they have in their goal. A recursive goal's rows are then often matches as they stand."""
    slots: dict[str, int] = {}
    busy: set[tuple[int, int]] = set()
    for own, name in chain(*map(_placed, [head, *goals])):
        if isinstance(name, str) and name not in slots and (life := lives[name]):
            options = chain([own], count())
            slots[name] = next(s for s in options if busy.isdisjoint((s, time) for time in life))
            busy.update((slots[name], time) for time in life)
    return slots


def _filling(goal: Goal, live: Mapping[str, int], packing: Packing) -> Shuffle:
    """From a match to the goal's row, with zero for what is unbound."""
    moves = [(live[str(term)], slot) for slot, term in _placed(goal) if term in live]
    constant = packing.row(term if isinstance(term, int) else 0 for term in goal.terms)
    return packing.shuffle(moves, live.values(), constant)


def _step(
    position: int, goal: Goal, before: Mapping[str, int], after: Mapping[str, int], packing: Packing
) -> Step:
    every = range(len(goal.terms))
    free = [(s, name) for s, name in _placed(goal) if isinstance(name, str) and name not in before]
    home = {name: slot for slot, name in free}
    repeats = [(home[name], slot) for slot, name in free if home[name] != slot]
    twins = packing.shuffle(repeats, every), packing.shuffle([(s, s) for _, s in repeats], every)
    view = View(
        key=packing.mask(every) - packing.mask(slot for slot, _ in free),
        value=packing.shuffle([(home[name], after[name]) for name in home if name in after], every),
        twins=twins if repeats else None,
        lossy=not home.keys() <= after.keys(),
    )
    keep = packing.mask(slot for name, slot in before.items() if name in after)
    key = _filling(goal, before, packing)
    return Step(
        position, goal.predicate, key, view, keep, not free, not before.keys() <= after.keys()
    )
