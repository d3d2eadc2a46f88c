"""The value of a ground program's nodes in any algebra, and the order in which to work them out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from heapq import heappop, heappush
from typing import Protocol, TypeVar

from mollifier.datalog._exact.components import components
from mollifier.datalog._language.syntax import span_of
from mollifier.datalog._programs.grounding import Ground, Instance
from mollifier.errors import SourceError

Value = TypeVar("Value")


class Algebra(Protocol[Value]):
    """Values that stand for sets of worlds. `either` of a value and itself must be that value."""

    false: Value

    def derive(self, instance: Instance, premises: list[Value]) -> Value:
        """Where all the premises hold, and the instance's variable takes its option."""

    def either(self, old: Value, new: Value) -> Value: ...

    def deny(self, value: Value) -> Value: ...

    def any_of(self, values: Iterable[Value]) -> Value:
        return reduce(self.either, values, self.false)


class Schedule:
    """The nodes that some roots need, in groups that depend on each other, the needed first."""

    def __init__(self, ground: Ground, roots: Sequence[int]) -> None:
        self.ground, self.roots = ground, roots
        found = components(roots, lambda node: _premises(ground.instances[node]))
        self._group_of = {node: place for place, group in enumerate(found) for node in group}
        self.groups = [self._steps(group) for group in found]
        self.size = sum(map(len, self.groups))

    def evaluate(self, algebra: Algebra[Value]) -> list[Value]:
        return list(self.results(algebra))

    def results(self, algebra: Algebra[Value]) -> Iterator[Value]:
        """The roots' values, each as soon as it is known."""
        values: defaultdict[int, Value] = defaultdict(lambda: algebra.false)

        def derived(instance: Instance) -> Value:
            parts = [values[p] if p >= 0 else algebra.deny(values[~p]) for p in instance.premises]
            return algebra.derive(instance, parts)

        done = 0
        for root in self.roots:
            while done <= self._group_of[root]:
                steps, users = self.groups[done], self._users(done)
                done += 1
                if steps and not users:
                    values[steps[0][0]] = algebra.any_of(derived(each) for _, each in steps)
                    continue
                queue = list(range(len(steps)))  # A heap, so the earliest steps settle first.
                waiting = set(queue)
                while queue:  # In a cycle, a step is tried again whenever a premise changes.
                    waiting.remove(step := heappop(queue))
                    node, instance = steps[step]
                    if (value := algebra.either(values[node], derived(instance))) != values[node]:
                        values[node] = value
                        for user in set(users.get(node, ())) - waiting:
                            waiting.add(user)
                            heappush(queue, user)
            yield values[root]

    def denies(self) -> bool:
        return any(p < 0 for steps in self.groups for _, each in steps for p in each.premises)

    def _users(self, place: int) -> dict[int, list[int]]:
        """The steps of a group that use each of its own nodes. Outside a cycle there are none."""
        users = defaultdict(list)
        for step, (_, instance) in enumerate(self.groups[place]):
            for premise in instance.premises:
                if self._group_of.get(premise) == place:
                    users[premise].append(step)
        return users

    def variables(self) -> list[int]:
        """The random variables, with those that are used together close to each other.

        The walk is depth first, and into the deepest premise first, so that what a derivation uses
        last comes last. Round a cycle it goes breadth first, as the solver did. It starts with the
        observations, the shallowest first, so that each stays beside the step of time that it saw.
        """
        heights: list[int] = []
        for place, steps in enumerate(self.groups):
            below = {self._group_of[p] for p in _premises([i for _, i in steps])} - {place}
            heights.append(1 + max((heights[group] for group in below), default=0))
        order: dict[int, None] = {}

        def visit(place: int) -> Iterator[int]:
            for _, instance in self.groups[place]:
                below = (self._group_of[premise] for premise in _premises([instance]))
                yield from sorted(below, key=lambda group: -heights[group])
                if instance.variable is not None:
                    order.setdefault(instance.variable)

        seen: set[int] = set()
        observed = (self._group_of.get(max(node, ~node)) for node in self.ground.observed)
        starts = sorted((group for group in observed if group is not None), key=heights.__getitem__)
        path = [iter([*starts, *(self._group_of[root] for root in self.roots)])]
        while path:
            if (group := next(path[-1], None)) is None:
                path.pop()
            elif group not in seen:
                seen.add(group)
                path.append(visit(group))
        return list(order)

    def _steps(self, group: list[int]) -> list[tuple[int, Instance]]:
        steps = [(node, instance) for node in group for instance in self.ground.instances[node]]
        if len(group) > 1:
            inside, age = set(group), self.ground.age
            if any(~premise in inside for _, instance in steps for premise in instance.premises):
                head = next(instance.rule.head for _, instance in steps if instance.rule)
                raise SourceError(
                    "a fact of this rule rests on its own negation",
                    span_of(head),
                    "A rule may deny only earlier facts of its predicate. Break the cycle.",
                )
            steps.sort(
                key=lambda s: max(
                    ((age(p), p) for p in inside.intersection(s[1].premises)), default=(0, 0)
                )
            )
        return steps


def _premises(instances: Sequence[Instance]) -> Iterator[int]:
    return (max(premise, ~premise) for instance in instances for premise in instance.premises)
