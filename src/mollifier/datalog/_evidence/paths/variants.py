"""Which rule bodies are variants of one another, so that people are shown one of them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np

from mollifier.datalog._evidence.paths.walk import Body
from mollifier.datalog._graph.directions import forward_of, opposite_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.restatements import Restatements

_WIDEST_DETOUR = 16  # Paths, from the average entity that can take it.


class Variants:
    """Two bodies are variants if they differ by steps that restate each other, or by detours.

    A detour is a step followed by the way back, as from a child to its mother and to her children.
    It must stay near its start: by way of a person's sex or country, it leads to strangers.
    """

    def __init__(self, graph: Graph) -> None:
        self._usual = list(range(2 * len(graph.relations)))  # The first step that restates each.
        for relation, other in Restatements.of(graph).pairs:
            for back in (0, 1):
                step = forward_of(relation) + back
                self._usual[step] = min(self._usual[step], self._usual[other ^ back])
        (sources, paths), steps = graph.moments, np.arange(len(self._usual))
        self._is_near = (paths[opposite_of(steps)] <= _WIDEST_DETOUR * sources).tolist()
        self._forms = cache(self._find_forms)

    def families(self, bodies: Iterable[Body], mirrored: bool = False) -> list[list[Body]]:
        """The bodies in groups. A detour is only cut out where that leaves another of them.

        If `mirrored`, a body is also a variant of itself read backwards.
        """
        forms = {body: self._forms(body) for body in bodies}
        for body in forms if mirrored else ():
            backwards = self._forms(tuple(opposite_of(step) for step in body[::-1]))
            forms[body] = min(forms[body], backwards, key=lambda own: own[-1])
        present, families = {own[-1] for own in forms.values()}, defaultdict(list)
        for body, own in forms.items():
            families[next(form for form in own if form in present)].append(body)
        return list(families.values())

    def is_symmetric(self, direction: int) -> bool:
        return self._usual[direction] == self._usual[opposite_of(direction)]

    def _find_forms(self, body: Body) -> list[Body]:
        """The body in its usual steps, last, and before it what cutting detours leaves of it."""
        usual = tuple(self._usual[step] for step in body)
        forms = {usual}
        for at in range(len(body) - 1):
            if self._is_near[usual[at]] and usual[at + 1] == self._usual[opposite_of(usual[at])]:
                forms.update(self._forms(usual[:at] + usual[at + 2 :]))
        return sorted(forms, key=lambda form: (len(form), form))
