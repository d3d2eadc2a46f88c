"""The thesis's machine (§3.3): buffers, soft pointers, and every transition run at every step.

It is written to be read beside the equations, and the fast engine is tested against it. A value
`v` is the one-hot row at `v mod size`, so arithmetic wraps here, as it does in the thesis.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mollifier.errors import Span
from mollifier.forth._language.instructions import (
    Abort,
    Branch,
    Call,
    Fetch,
    Fused,
    Halt,
    If,
    Instruction,
    Jump,
    Loop,
    Node,
    Operator,
    Place,
    Push,
    Return,
    Shuffle,
    Slot,
    Store,
    Switch,
)

Buffer = Float[Tensor, "batch row value"]
Value = Float[Tensor, "batch value"]
Pointer = Float[Tensor, "batch row"]


class State(NamedTuple):
    """S = (D, d, R, r, H, c). Row 0 of a stack lies below its first cell."""

    data: Buffer
    data_top: Pointer
    returns: Buffer
    returns_top: Pointer
    heap: Buffer
    counter: Float[Tensor, "batch transition"]


def read(memory: Buffer, address: Pointer) -> Value:
    """Equation 3.6."""
    return torch.einsum("br,brv->bv", address, memory)


def write(memory: Buffer, value: Value, address: Pointer) -> Buffer:
    """Equation 3.7."""
    return memory - address[:, :, None] * memory + address[:, :, None] * value[:, None, :]


def average(states: Sequence[State], weights: Float[Tensor, "batch state"]) -> State:
    parts = zip(*states, strict=True)
    return State(*(torch.einsum("bs,sb...->b...", weights, torch.stack(part)) for part in parts))


class _Stack:
    """A differentiable stack, with the cells pushed in the current transition held back.

    A run of words then reads and writes each cell once, which is what symbolic execution saves.
    """

    def __init__(self, buffer: Buffer, top: Pointer) -> None:
        self.buffer, self.top = buffer, top
        self.pending: list[Value] = []

    def push(self, *values: Value) -> None:
        self.pending += values

    def pop(self, count: int) -> list[Value]:
        """Equation 3.9, for `count` cells, deepest first."""
        values: list[Value] = []
        for _ in range(count):
            if not self.pending:
                self.pending.append(read(self.buffer, self.top))
                self.top = self.top.roll(-1, 1)
            values.insert(0, self.pending.pop())
        return values

    def written(self) -> tuple[Buffer, Pointer]:
        """Equation 3.8, for every pending cell. The pointer moves first."""
        buffer, top = self.buffer, self.top
        for value in self.pending:
            top = top.roll(1, 1)
            buffer = write(buffer, value, top)
        return buffer, top


class DenseMachine:
    """Runs `code` over rows of `size` values, from `window.start` up. Slots see `window`."""

    def __init__(
        self,
        code: Sequence[Instruction],
        size: int,
        window: range,
        score: Callable[[Slot, Sequence[Tensor], int], Tensor],
        like: Tensor,
    ) -> None:
        self.code, self.size, self.window, self.score, self.like = code, size, window, score, like
        self.rows = torch.eye(size).to(like)
        self.window_rows = self.rows[[value % size for value in window]]

    def step(self, state: State) -> State:
        """Equation 3.32."""
        results = [self.transition(state, word, at) for at, word in enumerate(self.code)]
        return average(results, state.counter)

    def transition(self, state: State, word: Instruction, at: int) -> State:
        """The state after `word`, as if the counter were at it."""
        batch, following = len(state.counter), self.counter_at(at + 1, state)
        match word:
            case Halt():
                return state._replace(counter=self.counter_at(at, state))
            case Abort():
                return state._replace(counter=0 * following)
            case Jump():  # Equation 3.10.
                return state._replace(counter=self.counter_at(word.target, state))
            case Branch():  # Equation 3.11.
                state, [flag] = _pop(state, "data", 1)
                target = self.counter_at(word.target, state)
                return state._replace(counter=torch.lerp(following, target, flag[:, :1]))
            case Call():  # Equation 3.30.
                state = _push(state, "returns", self.rows[at + 1].expand(batch, -1))
                return state._replace(counter=self.counter_at(word.target, state))
            case Return():  # Equation 3.31.
                state, [address] = _pop(state, "returns", 1)
                return state._replace(counter=address[:, : len(self.code)])
            case Loop():
                return self.loop(state._replace(counter=following), word)
            case Switch():
                targets = self.rows[word.targets, : len(self.code)]
                return state._replace(counter=self.scores(state, word.slot).softmax(1) @ targets)
        return self.run(state, [word])._replace(counter=following)

    def counter_at(self, address: int, state: State) -> Tensor:
        return self.rows[address, : len(self.code)].expand_as(state.counter)

    def loop(self, state: State, word: Loop) -> State:
        """Equation 3.29, with the limit and the index on the return stack."""
        ended, [limit, index] = _pop(state, "returns", 2)
        index = index.roll(word.step, 1)
        again = _push(ended, "returns", limit, index)
        again = again._replace(counter=self.counter_at(word.target, state))
        equal = self.operate(Operator(word.span, "="), [limit, index])
        return average([again, ended], equal[:, :2])

    def run(self, state: State, body: Sequence[Node]) -> State:
        """Straight code, with the counter left alone."""
        data, returns = _Stack(*state[:2]), _Stack(*state[2:4])
        heap = state.heap
        for word in body:
            match word:
                case Push():  # Equation 3.13.
                    data.push(self.rows[word.value % self.size].expand(len(heap), -1))
                case Shuffle():  # Equations 3.14–3.17 and 3.23–3.25.
                    taken = data.pop(word.from_data) + returns.pop(word.from_returns)
                    data.push(*(taken[index] for index in word.to_data))
                    returns.push(*(taken[index] for index in word.to_returns))
                case Operator():  # Equations 3.18–3.20.
                    data.push(self.operate(word, data.pop(word.arity)))
                case Fetch():  # Equation 3.21.
                    data.push(read(heap, data.pop(1)[0][:, : heap.shape[1]]))
                case Store():  # Equation 3.22.
                    value, address = data.pop(2)
                    heap = write(heap, value, address[:, : heap.shape[1]])
                case _:
                    state = State(*data.written(), *returns.written(), heap, state.counter)
                    state = self.compound(state, word)
                    data, returns, heap = _Stack(*state[:2]), _Stack(*state[2:4]), state.heap
        return State(*data.written(), *returns.written(), heap, state.counter)

    def operate(self, word: Operator, operands: Sequence[Value]) -> Value:
        """Equation 3.12."""
        table = _operator_tensor(word.name, self.window.start, self.size)
        result = torch.tensordot(operands[0], table.to(self.like), 1)
        return result if word.arity == 1 else read(result, operands[1])

    def compound(self, state: State, word: Node) -> State:
        match word:
            case Fused():
                return self.run(state, word.body)
            case If():  # Branch interpolation.
                state, [flag] = _pop(state, "data", 1)
                sides = [self.run(state, word.otherwise), self.run(state, word.then)]
                return average(sides, torch.cat([flag[:, :1], 1 - flag[:, :1]], 1))
            case Slot(action="choose"):
                options = [self.run(state, option) for option in word.options]
                return average(options, self.scores(state, word).softmax(1))
            case Slot(action="permute"):
                old = [self.cell(state, place) for place in word.places]
                orders = ([old[index] for index in order] for order in word.permutations)
                options = [self.with_cells(state, word.places, cells) for cells in orders]
                return average(options, self.scores(state, word).softmax(1))
            case Slot():
                scores = self.scores(state, word).unflatten(1, (len(word.places), -1))
                cells = scores.softmax(2) @ self.window_rows
                return self.with_cells(state, word.places, cells.unbind(1))
        raise AssertionError(f"{word} is not straight code")

    def scores(self, state: State, slot: Slot) -> Tensor:
        cells = [self.cell(state, place) @ self.window_rows.T for place in slot.observed]
        return self.score(slot, cells, len(state.counter))

    def cell(self, state: State, place: Place) -> Value:
        return read(getattr(state, place.area), self.address(state, place))

    def with_cells(self, state: State, places: Sequence[Place], cells: Sequence[Value]) -> State:
        for place, cell in zip(places, cells, strict=True):
            memory = write(getattr(state, place.area), cell, self.address(state, place))
            state = state._replace(**{place.area: memory})
        return state

    def address(self, state: State, place: Place) -> Pointer:
        if place.area == "heap":
            return self.rows[place.position, : state.heap.shape[1]].expand(len(state.heap), -1)
        top: Pointer = getattr(state, f"{place.area}_top")
        return top.roll(place.position + 1, 1)


def _pop(state: State, area: str, count: int) -> tuple[State, list[Value]]:
    stack = _Stack(getattr(state, area), getattr(state, f"{area}_top"))
    values = stack.pop(count)
    return state._replace(**{f"{area}_top": stack.top}), values


def _push(state: State, area: str, *values: Value) -> State:
    stack = _Stack(getattr(state, area), getattr(state, f"{area}_top"))
    stack.push(*values)
    return state._replace(**dict(zip((area, f"{area}_top"), stack.written(), strict=True)))


@functools.lru_cache(maxsize=16)
def _operator_tensor(name: str, lowest: int, size: int) -> Tensor:
    """R^op of equation 3.12. A division by zero has no result."""
    word = Operator(Span(name, name, 0, len(name)), name)
    values = (np.arange(size) - lowest) % size + lowest
    operands = np.meshgrid(*[values] * word.arity, indexing="ij")
    with np.errstate(divide="ignore"):
        table = np.eye(size, dtype=np.float32)[word.function(*operands) % size]
    return torch.from_numpy(table * np.asarray(word.defined(*operands))[..., None])
