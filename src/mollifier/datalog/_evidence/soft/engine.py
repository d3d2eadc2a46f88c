"""Parameters laid over a program: differentiable scores, by whichever path suits the graph."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mollifier._runtime.deadline import Stop, never
from mollifier.datalog._evidence.soft import dense, neighbours
from mollifier.datalog._evidence.soft.circuit import Goals
from mollifier.datalog._evidence.soft.cost import prefers_dense
from mollifier.datalog._evidence.soft.matching import Matched
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.search import Search
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._evidence.soft.vectors import take
from mollifier.datalog._graph.directions import is_backward, relation_of

Queries = Int[np.ndarray, "queries columns"]  # Rows of a direction, a source and perhaps a target.

_ONE_OFF = 30  # Answering builds its dense tables only once, so it may spend 30 batches' work.


class Engine:
    """Scores goals with the parameters as they are now, without the `hidden` facts.

    An `index` of neighbours may be older than the parameters. With none, a fresh one is made.
    Once `stop` says so, the search raises `TimeUpError`.
    """

    def __init__(
        self,
        symbols: Symbols,
        program: Program,
        index: Neighbours | None = None,
        hidden: Int[np.ndarray, " facts"] | None = None,
        stop: Stop = never,
    ) -> None:
        self.symbols, self.program, self.settings = symbols, program, symbols.search_settings
        self.vectors = symbols(program)
        self.is_dense = symbols.is_dense and prefers_dense(program, self.settings, _ONE_OFF)
        self.hidden = np.empty(0, int) if hidden is None else hidden
        self._index, self._stop = index, stop

    @cached_property
    def _dense(self) -> dense.Dense:
        return dense.Dense(self.program, self.vectors, self.hidden)

    @cached_property
    def search(self) -> Search:
        index = self._index or index_of(self.symbols)
        return Search(self.program, self.settings, self.vectors, index, self.hidden, self._stop)

    def candidates(self, queries: Queries) -> Float[Tensor, "queries entities"]:
        """The score of every entity as the target of each query."""
        if self.is_dense:
            directions, sources = queries[:, 0], queries[:, 1]
            scores = self._dense.scores(directions, sources)
            if not self.settings.reflexive:
                barred = np.flatnonzero(self.program.is_irreflexive[relation_of(directions)])
                scores[barred, sources[barred]] = 0
            return scores
        return self._searched(queries[:, :2], len(self.program.graph.entities))

    def ground(self, queries: Queries) -> Float[Tensor, " queries"]:
        """The score of each query's own target."""
        if self.is_dense:
            scores = self.candidates(queries)
            return take(scores.flatten(), np.arange(len(queries)) * scores.shape[1] + queries[:, 2])
        return self._searched(queries, 1).flatten()

    def solve(self, queries: Queries) -> Iterator[tuple[Int[np.ndarray, " asked"], Matched]]:
        """For each side that queries start from: those queries' places, and their answers."""
        for side in (0, 1):
            asked = np.flatnonzero(is_backward(queries[:, 0]) == side)
            if len(asked):
                directions, *ends = queries[asked].T
                yield asked, self.search.solve(Goals(side, relation_of(directions), *ends))

    def _searched(self, queries: Queries, width: int) -> Float[Tensor, "queries width"]:
        scores = self.vectors.entities.vectors.new_zeros(len(queries) * width)
        for asked, answers in self.solve(queries):
            cells = asked[answers.goal] * width + answers.target % width
            found = answers.node.rescore(np.arange(len(cells)), self.vectors)
            scores = scores.index_add(0, torch.as_tensor(cells, device=scores.device), found)
        return scores.view(len(queries), width)


def index_of(symbols: Symbols, stop: Stop = never) -> Neighbours:
    """Each entity's nearest entities: as many as answering uses, which is enough for training."""
    vectors = symbols.entities.detach().float().cpu().numpy()
    return neighbours.find(vectors, symbols.settings.answering().neighbours, stop)
