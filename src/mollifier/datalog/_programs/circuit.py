"""Decision diagrams as arrays, so that one pass gives a whole batch's probabilities.

Each edge adds the probability of one outcome, a *leaf*, times that of a child, to its parent.
Tensor operations take a level at a time on any device. On a CPU, where their overhead would be
most of the cost, two compiled loops do the same and its gradient.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from jaxtyping import Float, Float64, Int64
from torch import Tensor, nn

from mollifier._runtime.jit import arithmetic_kernel
from mollifier.datalog._programs.columns import Array, differentiable
from mollifier.datalog._programs.diagrams import FALSE, TRUE, Diagrams

_BLOCK = 1 << 20  # Values of nodes to hold at once, so that memory does not grow with the batch.
_NARROWEST = 16  # Examples in a block, however large the circuit.


class Circuit(nn.Module):
    """The `roots` of some diagrams. `leaves` has the leaf of each outcome of each variable."""

    edges: Int64[Tensor, "3 edges"]  # Parent, leaf and child, with children's edges first.
    roots: Int64[Tensor, " roots"]

    def __init__(
        self, diagrams: Diagrams, roots: Sequence[int], leaves: Mapping[int, Sequence[int]]
    ) -> None:
        super().__init__()
        heights = {FALSE: 0, TRUE: 0}
        for node in diagrams.below(roots):
            heights[node] = 1 + max(map(heights.__getitem__, diagrams.children[node]))
        places = {
            node: place for place, node in enumerate(sorted(heights, key=heights.__getitem__))
        }
        edges: list[tuple[int, int, int]] = []
        starts: dict[int, int] = {}  # The first edge of each level.
        for node in list(places)[2:]:
            starts.setdefault(heights[node], len(edges))
            outcomes = leaves[diagrams.variables[diagrams.levels[node]]]
            branches = zip(outcomes, diagrams.children[node], strict=True)
            edges += [(places[node], leaf, places[child]) for leaf, child in branches if child]
        self.size = len(places)
        self._levels = list(pairwise([*starts.values(), len(edges)]))
        table = np.array(edges, np.int64).reshape(-1, 3).T.copy()
        self.register_buffer("edges", torch.from_numpy(table), persistent=False)
        self.register_buffer("roots", torch.tensor([places[r] for r in roots]), persistent=False)

    def forward(self, leaves: Float[Tensor, "leaves batch"]) -> Float[Tensor, "roots batch"]:
        if leaves.device.type == "cpu":
            return differentiable(self, leaves)
        return self.by_levels(leaves)

    def by_levels(self, leaves: Float[Tensor, "leaves batch"]) -> Float[Tensor, "roots batch"]:
        values = leaves.new_zeros(self.size, leaves.shape[1])
        values[TRUE] = 1
        parents, outcomes, children = self.edges.to(leaves.device)
        weights = leaves.index_select(0, outcomes).split(
            [end - start for start, end in self._levels] or [0]
        )
        for (start, end), weight in zip(self._levels, weights, strict=False):
            values.index_add_(
                0, parents[start:end], weight * values.index_select(0, children[start:end])
            )
        return values.index_select(0, self.roots.to(leaves.device))

    def values(self, leaves: Array) -> Array:
        found, roots = np.empty((len(self.roots), leaves.shape[1])), self.roots.cpu().numpy()
        for part, _, values in self._blocks(leaves):
            found[:, part] = values[roots]
        return found

    def gradients(self, leaves: Array, to_roots: Array) -> Array:
        found, roots = np.empty(leaves.shape), self.roots.cpu().numpy()
        for part, block, values in self._blocks(leaves):
            to_nodes, to_leaves = np.zeros(values.shape), np.zeros(block.shape)
            _pass_back(
                self.edges.cpu().numpy(),
                roots,
                np.ascontiguousarray(to_roots[:, part]),
                block,
                values,
                to_nodes,
                to_leaves,
            )
            found[:, part] = to_leaves
        return found

    def _blocks(self, leaves: Array) -> Iterator[tuple[slice, Array, Array]]:
        """A few examples at a time, with their leaves and the values of all nodes."""
        width = max(_NARROWEST, _BLOCK // self.size)
        for start in range(0, leaves.shape[1], width):
            block = np.ascontiguousarray(leaves[:, start : start + width])
            values = np.zeros((self.size, block.shape[1]))
            values[TRUE] = 1
            _sum_up(self.edges.cpu().numpy(), block, values)
            yield slice(start, start + width), block, values


@arithmetic_kernel
def _sum_up(
    edges: Int64[np.ndarray, "3 edges"],
    leaves: Float64[np.ndarray, "leaves batch"],
    values: Float64[np.ndarray, "nodes batch"],
) -> None:
    for edge in range(edges.shape[1]):
        parent, leaf, child = edges[0, edge], edges[1, edge], edges[2, edge]
        for row in range(values.shape[1]):
            values[parent, row] += leaves[leaf, row] * values[child, row]


@arithmetic_kernel
def _pass_back(
    edges: Int64[np.ndarray, "3 edges"],
    roots: Int64[np.ndarray, " roots"],
    to_roots: Float64[np.ndarray, "roots batch"],
    leaves: Float64[np.ndarray, "leaves batch"],
    values: Float64[np.ndarray, "nodes batch"],
    to_nodes: Float64[np.ndarray, "nodes batch"],
    to_leaves: Float64[np.ndarray, "leaves batch"],
) -> None:
    for root in range(len(roots)):
        for row in range(values.shape[1]):
            to_nodes[roots[root], row] += to_roots[root, row]
    for edge in range(edges.shape[1] - 1, -1, -1):
        parent, leaf, child = edges[0, edge], edges[1, edge], edges[2, edge]
        for row in range(values.shape[1]):
            to_leaves[leaf, row] += to_nodes[parent, row] * values[child, row]
            to_nodes[child, row] += to_nodes[parent, row] * leaves[leaf, row]
