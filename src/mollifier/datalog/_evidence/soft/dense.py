"""Every proof of depth 1 at once, as matrix products, for small graphs.

A Gaussian kernel over an atom is the product of a kernel for each symbol. Where proofs multiply
and add, the sum over all facts therefore factorises, and nothing need be pruned.
"""

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mollifier.datalog._evidence.soft.cost import contractions
from mollifier.datalog._evidence.soft.plan import Mode, plan
from mollifier.datalog._evidence.soft.program import Family, Program
from mollifier.datalog._evidence.soft.vectors import Vectors, squared_distances, take
from mollifier.datalog._graph.directions import is_backward, relation_of

Cells = Float[Tensor, "tables cells"]  # Square tables, each as one row.


class Dense:
    """A table of scores for each relation, with the parameters of one moment.

    With K the kernel between entities, most proofs contribute K·T·K for some table T. Their T
    are summed in `_inner`, and only the rows that are asked for are multiplied by K. The other
    proofs, whose heads have constants or repeated variables, are summed in `_complete`.
    """

    def __init__(
        self, program: Program, vectors: Vectors, hidden: Int[np.ndarray, " facts"]
    ) -> None:
        self._program, self._predicates = program, vectors.predicates.vectors
        self._kernel = (-vectors.entities.table).exp()
        self._facts = np.delete(program.searched.triples, hidden, axis=0).astype(np.int64)
        relations = np.arange(program.identity)
        direct = self._to_relations(relations)
        # How much each relation unifies with each stored relation, and with that one's reverse.
        self._linear = [direct, torch.zeros_like(direct)]
        self._joined: Cells | None = None
        self._complete: Cells | None = None
        for family in program.families if program.depth else ():
            weights = take(vectors.rule_weights, family.rules)
            self._add(family, self._closeness(relations, family.heads) * weights)
        self._inner = self._spread(*self._linear, onto=self._joined)

    def scores(
        self, directions: Int[np.ndarray, " queries"], sources: Int[np.ndarray, " queries"]
    ) -> Float[Tensor, "queries entities"]:
        """The summed proofs of every entity as the target of each query."""
        order = np.argsort(directions, kind="stable")
        asked, counts = np.unique(directions, return_counts=True)
        starts, tables = take(self._kernel, sources[order]), self._inner.unbind()
        rows = [
            part
            @ (
                tables[relation_of(direction)].T
                if is_backward(direction)
                else tables[relation_of(direction)]
            )
            for direction, part in zip(asked, starts.split(counts.tolist()), strict=True)
        ]
        scores = take(torch.cat([starts[:0], *rows]), np.argsort(order)) @ self._kernel
        if self._complete is None:
            return scores
        complete = self._complete.view_as(self._inner)
        both_ways = torch.stack([complete, complete.mT], 1).flatten(0, 2)
        return scores + take(both_ways, directions * len(self._kernel) + sources)

    def _add(self, family: Family, heads: Float[Tensor, "relations rules"]) -> None:
        steps = plan(family.shape, Mode()).steps
        terms = [term for step in steps for term in step.terms]
        if terms in ([0, 1], [1, 0]) and steps[0].place is not None:  # Linear, so mix rules first.
            way = terms[0]
            self._linear[way] = self._linear[way] + heads @ self._to_relations(family.bodies[:, 0])
        elif terms.count(0) == terms.count(1) == 1:
            self._joined = _plus_mixed(self._joined, heads, self._bodies(family, {0, 1}))
        else:
            self._complete = _plus_mixed(self._complete, heads, self._bodies(family, set()))

    def _bodies(
        self, family: Family, deferred: set[int]
    ) -> Float[Tensor, "rules entities entities"]:
        """Join the atoms in turn, summing out each variable after its last use."""
        count = len(family.rules)
        joined = self._kernel.new_ones(count)
        for step, held, kept in contractions(family):
            identity = np.full(count, self._program.identity)
            predicates = identity if step.place is None else family.bodies[:, step.place]
            table = self._spread(self._to_relations(predicates))
            if not (step.mode.free[0] or step.terms[0] in deferred):
                table = self._kernel @ table
            if not (step.mode.free[1] or step.terms[1] in deferred):
                table = table @ self._kernel
            operands = [table, [..., *step.terms], *([joined, [..., *held]] if held else [])]
            for term, entities in zip(family.shape.constant_terms, family.constants.T, strict=True):
                if term in step.terms:
                    one_hot = take(torch.eye(len(self._kernel)).to(joined), entities)
                    operands += [one_hot, [..., term]]
            joined = torch.einsum(*operands, [..., *kept])
        return joined

    def _spread(
        self, *weights: Float[Tensor, "tables relations"], onto: Cells | None = None
    ) -> Float[Tensor, "tables entities entities"]:
        """Tables that hold each stored fact with its relation's weight, and with a second
        set of weights, its reverse. They are added `onto` others, in place."""
        subjects, relations, objects = self._facts.T
        size, (count, width), ways = len(self._kernel), weights[0].shape, len(weights)
        cells = np.concatenate([subjects * size + objects, objects * size + subjects][:ways])
        columns = np.concatenate([relations, relations + width][:ways])
        to, from_ = (torch.as_tensor(i, device=self._kernel.device) for i in (cells, columns))
        values = torch.cat(weights, 1).gather(1, from_.expand(count, -1))
        tables = values.new_zeros(count, size * size) if onto is None else onto
        return tables.scatter_add_(1, to.expand(count, -1), values).view(-1, size, size)

    def _to_relations(self, predicates: Int[np.ndarray, " goals"]) -> Tensor:
        return self._closeness(predicates, np.arange(self._program.identity + 1))

    def _closeness(self, left: np.ndarray, right: np.ndarray) -> Float[Tensor, "left right"]:
        squared = squared_distances(take(self._predicates, left), take(self._predicates, right))
        same_arity = self._program.arities[left, None] == self._program.arities[right]
        return (-squared).exp() * torch.as_tensor(same_arity, device=squared.device)


def _plus_mixed(total: Cells | None, heads: Float[Tensor, "tables rules"], bodies: Tensor) -> Cells:
    return heads @ bodies.flatten(1) if total is None else total.addmm(heads, bodies.flatten(1))
