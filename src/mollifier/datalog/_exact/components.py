"""Strongly connected components: what is defined in terms of itself, and what comes first."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def components(
    roots: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]]
) -> list[list[_Node]]:
    """The components that the roots reach, each after those that it reaches (Tarjan)."""
    found: list[list[_Node]] = []
    open_nodes: list[_Node] = []
    low: dict[_Node, float] = {}  # The earliest place in `open_nodes` that a node leads back to.
    for root in roots:
        if root in low:
            continue
        low[root] = 0
        open_nodes.append(root)
        path = [(root, 0, iter(successors(root)))]
        while path:
            node, place, waiting = path[-1]
            for successor in waiting:
                if successor not in low:
                    low[successor] = len(open_nodes)
                    path.append((successor, len(open_nodes), iter(successors(successor))))
                    open_nodes.append(successor)
                    break
                low[node] = min(low[node], low[successor])
            else:
                path.pop()
                if low[node] < place:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])
                else:
                    found.append(open_nodes[place:])
                    low.update(dict.fromkeys(found[-1], float("inf")))
                    del open_nodes[place:]
    return found
