"""A tree to flat code, by equations 3.26–3.31."""

from collections.abc import Mapping
from dataclasses import replace

from mollifier.errors import Span
from mollifier.forth._language.instructions import (
    Begin,
    Branch,
    Call,
    Definition,
    Do,
    Halt,
    If,
    Instruction,
    Jump,
    Leave,
    Loop,
    Node,
    Slot,
    Switch,
)
from mollifier.forth._language.vocabulary import shuffle


def compile_tree(
    main: list[Node], bodies: Mapping[Definition, list[Node]], end: Span
) -> list[Instruction]:
    """The main program from address 0, a `Halt` that stands for `end`, then the definitions."""
    compiler = _Compiler()
    compiler.block(main)
    compiler.code.append(Halt(end))
    entries: dict[Definition, int] = {}
    for definition, body in bodies.items():
        entries[definition] = len(compiler.code)
        compiler.block(body)
    return [
        replace(word, target=entries[word.definition]) if isinstance(word, Call) else word
        for word in compiler.code
    ]


class _Compiler:
    def __init__(self) -> None:
        self.code: list[Instruction] = []
        self.leaves: list[list[Jump]] = []  # For each open DO, the jumps to its end.

    def block(self, body: list[Node]) -> None:
        for node in body:
            match node:
                case If():
                    self.conditional(node)
                case Begin():
                    self.open_loop(node)
                case Do():
                    self.counted_loop(node)
                case Leave():
                    self.code.append(shuffle("UNLOOP", node.span))
                    self.leaves[-1].append(self.jump(node.span))
                case Slot(action="choose"):
                    self.choice(node)
                case _:
                    self.code.append(node)

    def conditional(self, node: If) -> None:
        branch = Branch(node.span)
        self.code.append(branch)
        self.block(node.then)
        skip = [self.jump(node.span)] if node.otherwise else []
        self.land(branch)
        self.block(node.otherwise)
        self.land(*skip)

    def open_loop(self, node: Begin) -> None:
        start = len(self.code)
        self.block(node.test)
        branch = Branch(node.turn, start)
        if node.kind != "AGAIN":
            self.code.append(branch)
        if node.kind != "UNTIL":
            self.block(node.body)
            self.code.append(Jump(node.end, start))
            self.land(branch)

    def counted_loop(self, node: Do) -> None:
        self.leaves.append([])
        self.code.append(shuffle("2>R" if node.checked else "DO", node.span))
        if node.checked:
            self.code.append(Loop(node.span, step=0, target=len(self.code) + 2))
            self.leaves[-1].append(self.jump(node.span))
        start = len(self.code)
        self.block(node.body)
        self.code.append(Loop(node.end, step=1, target=start))
        self.land(*self.leaves.pop())

    def choice(self, slot: Slot) -> None:
        switch, exits = Switch(slot.span, slot), []
        self.code.append(switch)
        for option in slot.options:
            switch.targets.append(len(self.code))
            self.block(option)
            exits.append(self.jump(slot.span))
        switch.end = len(self.code)
        self.land(*exits)

    def jump(self, span: Span) -> Jump:
        """Add a jump forward, to be aimed later by `land`."""
        jump = Jump(span)
        self.code.append(jump)
        return jump

    def land(self, *jumps: Jump | Branch) -> None:
        for jump in jumps:
            jump.target = len(self.code)
