"""The optimisations of §3.4.1, as rewrites of the tree. Only the dense reference needs them."""

import itertools
from dataclasses import replace

from mollifier.forth._exact.program import Program
from mollifier.forth._language.compile import compile_tree
from mollifier.forth._language.instructions import (
    Begin,
    Do,
    Fused,
    If,
    Instruction,
    Node,
    Plain,
    Slot,
)


def transitions(program: Program, *, symbolic: bool, interpolate: bool) -> list[Instruction]:
    """The program's code, where each instruction is one step of the execution RNN."""
    rewrite = _Rewriter(symbolic, interpolate).block
    tree = program._tree
    bodies = {definition: rewrite(definition.body) for definition in tree.definitions}
    return compile_tree(rewrite(tree.main), bodies, program._end)


class _Rewriter:
    def __init__(self, symbolic: bool, interpolate: bool) -> None:
        self.symbolic, self.interpolate = symbolic, interpolate

    def block(self, body: list[Node]) -> list[Node]:
        nodes = [self.node(node) for node in body]
        return _collapse_runs(nodes) if self.symbolic else nodes

    def node(self, node: Node) -> Node:
        match node:
            case If():
                branching = replace(
                    node, then=self.block(node.then), otherwise=self.block(node.otherwise)
                )
                if self.interpolate and _straight(branching.then + branching.otherwise):
                    return Fused(node.span, [branching])
                return branching
            case Begin():
                return replace(node, test=self.block(node.test), body=self.block(node.body))
            case Do():
                return replace(node, body=self.block(node.body))
            case Slot():
                slot = replace(node, options=tuple(map(self.block, node.options)))
                whole = all(map(_straight, slot.options))  # A slot is one transition, if it can be.
                return Fused(node.span, [slot]) if whole else slot
        return node


def _straight(body: list[Node]) -> bool:
    """Whether `body` has no call, loop or jump left in it."""
    return all(isinstance(node, Plain | Fused) for node in body)


def _collapse_runs(nodes: list[Node]) -> list[Node]:
    """Symbolic execution: one transition for each run of words with no slot and no branch."""
    result: list[Node] = []
    for is_plain, group in itertools.groupby(nodes, lambda node: isinstance(node, Plain)):
        run = list(group)
        result += [Fused(run[0].span, run)] if is_plain and len(run) > 1 else run
    return result
