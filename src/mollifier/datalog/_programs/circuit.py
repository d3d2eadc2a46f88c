"""Decision diagrams as arrays, so that one pass gives a whole batch's probabilities.

Each edge adds the probability of one outcome, a *leaf*, times that of a child, to its parent.
Tensor operations take a level at a time on any device. On a CPU, where their overhead would be
most of the cost, two compiled loops do the same and its gradient.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Float64, Int64
from torch import Tensor, nn

from mollifier._runtime.jit import arithmetic_kernel
from mollifier.datalog._programs.diagrams import FALSE, TRUE, Diagrams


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
            return _Loops.apply(leaves, self)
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


class _Loops(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, leaves: Tensor, circuit: Circuit) -> Tensor:
        values = np.zeros((circuit.size, leaves.shape[1]))
        values[TRUE] = 1
        _sum_up(circuit.edges.cpu().numpy(), leaves.detach().contiguous().numpy(), values)
        context.save_for_backward(leaves)
        context.circuit, context.values = circuit, values
        return torch.from_numpy(values[circuit.roots.cpu().numpy()])

    @staticmethod
    def backward(context: Any, to_roots: Tensor) -> tuple[Tensor, None]:
        (leaves,), circuit = context.saved_tensors, context.circuit
        if torch.is_grad_enabled():  # A second derivative is wanted, which tensor operations have.
            roots = circuit.by_levels(leaves)
            return torch.autograd.grad(roots, leaves, to_roots, create_graph=True)[0], None
        to_nodes = to_roots.new_zeros(context.values.shape)
        to_nodes.index_add_(0, circuit.roots.cpu(), to_roots)
        edges, to_leaves = circuit.edges.cpu().numpy(), np.zeros(leaves.shape)
        _pass_back(
            edges, leaves.detach().contiguous().numpy(), context.values, to_nodes.numpy(), to_leaves
        )
        return torch.from_numpy(to_leaves), None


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
    leaves: Float64[np.ndarray, "leaves batch"],
    values: Float64[np.ndarray, "nodes batch"],
    to_nodes: Float64[np.ndarray, "nodes batch"],
    to_leaves: Float64[np.ndarray, "leaves batch"],
) -> None:
    for edge in range(edges.shape[1] - 1, -1, -1):
        parent, leaf, child = edges[0, edge], edges[1, edge], edges[2, edge]
        for row in range(values.shape[1]):
            to_leaves[leaf, row] += to_nodes[parent, row] * values[child, row]
            to_nodes[child, row] += to_nodes[parent, row] * leaves[leaf, row]
