"""The cells of the fast engine, and their arithmetic.

A cell holds one value for each example of a batch, in the cheapest form that can:

- an `int`, when every example has the same value;
- an array of shape (batch, 1), when the values differ and are certain;
- a `Soft`, when they depend on a slot or on an upstream network;
- a `Vector`, which is no number at all.

A soft cell lists the values that it may take, so a sum or a product is not tied to the width.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import one_hot, pad, threshold

from mollifier.forth._language.instructions import Operator

TINY = 1e-18  # A probability below this is zero. Its square is still a float32.
LARGEST = 2**62  # Sums of smaller values fit in 64 bits.
_SMALL = 48  # Up to this many values, a full row costs no more than a list of those in use.
_NEGLIGIBLE = 1e-9
_FFT_NOISE = 1e-15  # In double precision, a convolution is right to within this.
_PAIRS_PER_WIDTH = 8  # A table of this many pairs, times `max_width`, is always affordable.
_REMEMBERED = 1024  # Up to this many combinations, a result stays tied to all its sources.
_REPEATS = 4  # Values may be listed more than once, as finding the repeats takes a sort.
_VALUES_PER_STEP = 100


Sources: TypeAlias = tuple[Tensor, ...]


class MixedKinds(Exception):
    """A vector would have to be averaged with a number."""


@dataclass(frozen=True, eq=False)
class Vector:
    """A cell that holds features, such as a word's or an image's, in place of a number.

    Programs can move it about, and slots can observe it. `features` is one item, of any shape, in
    an example or an exact run. In a soft run it has a batch axis first.
    """

    features: Tensor

    def __post_init__(self) -> None:
        if not isinstance(self.features, Tensor):
            object.__setattr__(self, "features", torch.tensor(np.asarray(self.features)))

    def __repr__(self) -> str:
        """Brief, and yet it tells one checkpoint's examples from another's."""
        return f"<Vector of shape {tuple(self.features.shape)}, sum {self.features.sum():.7g}>"

    def like(self, model: Tensor) -> "Vector":
        """On the device of `model`, and with its precision, unless these are indices."""
        are_indices = self.features.dtype in (torch.int32, torch.int64)
        return Vector(self.features.to(model.device if are_indices else model))

    def __bool__(self) -> bool:
        raise TypeError("a vector is neither true nor false")


@dataclass(eq=False)
class Soft:
    """Example `b` has the value `values[b, k]` with probability `chances[b, k]`.

    `values` has a single row if all examples share it. A function of one soft cell shares that
    cell's `chances`. A function of several keeps theirs as `factors`, and has a value for each of
    their combinations. Cells that share a source are tied: they are functions of one random draw.
    """

    values: np.ndarray
    chances: Float[Tensor, "batch value"]
    factors: Sources = ()
    run: range | None = None  # The values, if they are known to be consecutive.

    @property
    def sources(self) -> Sources:
        """The independent distributions that this cell is a function of."""
        return self.factors or (self.chances,)

    def over(self, sources: Sources) -> np.ndarray | None:
        """The cell's value at each combination of `sources`, or None if they do not decide it."""
        axes = {id(source): axis for axis, source in enumerate(sources, 1)}
        own = (self.chances,) if id(self.chances) in axes else self.sources
        if any(id(source) not in axes for source in own):
            return None
        rows, absent = len(self.values), [1] * (len(sources) - len(own))
        grid = self.values.reshape(rows, *[source.shape[1] for source in own], *absent)
        grid = np.moveaxis(grid, range(1, len(own) + 1), [axes[id(source)] for source in own])
        return np.broadcast_to(grid, (rows, *[s.shape[1] for s in sources])).reshape(rows, -1)

    @property
    def bounds(self) -> tuple[int, int]:
        if self.run:
            return self.run[0], self.run[-1]
        return int(self.values.min()), int(self.values.max())


Number: TypeAlias = int | np.ndarray | Soft
Cell: TypeAlias = Number | Vector
Routing: TypeAlias = tuple[tuple[int, ...], ...]
Weights = Float[Tensor, "batch option"]


def values_of(cell: Number) -> np.ndarray:
    if isinstance(cell, Soft):
        return cell.values
    return np.array([[cell]], dtype=np.int64) if isinstance(cell, int) else cell


def joint(sources: Sources) -> Tensor:
    """The probability of each combination of independent `sources`, the last varying fastest."""
    return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).flatten(1), sources)


def bounds_of(cell: Number) -> tuple[int, int]:
    if isinstance(cell, Soft):
        return cell.bounds
    return (cell, cell) if isinstance(cell, int) else (int(cell.min()), int(cell.max()))


def certain(values: np.ndarray) -> int | np.ndarray:
    """The cell for one known value an example."""
    first = int(values.flat[0])
    return first if (values == first).all() else values.reshape(-1, 1)


def looked_up(cells: Sequence[Number], index: Number, first: int) -> Number:
    """`cells[index - first]`, where those are certain. The result stays tied to the index."""
    table = np.hstack(np.broadcast_arrays(*map(values_of, cells)))
    values = np.take_along_axis(table, np.clip(values_of(index) - first, 0, len(cells) - 1), 1)
    return (
        Soft(values, index.chances, index.factors) if isinstance(index, Soft) else certain(values)
    )


class Batch:
    """Works on the cells of `size` examples. `window` holds the values that slots tell apart."""

    def __init__(self, size: int, window: range, like: Tensor, max_width: int) -> None:
        self.size, self.window, self.max_width = size, window, max_width
        self.dtype, self.device = like.dtype, like.device
        self.dropped = np.zeros(size)  # Probability given up, to stay within the limits.
        self.work = 0  # Roughly the time spent, in steps of the engine. Training budgets by it.

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, self.dtype)

    def spread(self, chances: Tensor, window: range | None = None) -> Soft:
        """The cell with a probability for each value of `window`."""
        window = window or self.window
        return Soft(_row(window), chances, run=window)

    def dense(self, cell: Number, window: range | None = None) -> Float[Tensor, "batch value"]:
        """The probability of each value of `window`."""
        window = window or self.window
        if not isinstance(cell, Soft):
            return self.tensor(_row(window) == cell).expand(self.size, -1)
        if cell.run == window:
            return cell.chances
        if (run := cell.run) and run.start < window.stop and window.start < run.stop:
            return pad(cell.chances, (run.start - window.start, window.stop - run.stop))
        columns = np.clip(cell.values - window.start, -1, len(window)) + 1
        return self._gathered(cell.chances, columns, len(window) + 2)[:, 1:-1]

    def chance(self, cell: Number, wanted: np.ndarray) -> Float[Tensor, " batch"]:
        """How likely the cell is to take one of the values that the mask `wanted` marks."""
        mask = self.tensor(wanted)
        return (
            (cell.chances * mask).sum(1) if isinstance(cell, Soft) else mask[:, 0].expand(self.size)
        )

    def operate(self, word: Operator, operands: Sequence[Number]) -> tuple[Number, np.ndarray]:
        """Equation 3.12, over the pairs of values in use, with a mask of the valid results."""
        if word.arity == 2 and isinstance(operands[0], Soft) and isinstance(operands[1], Soft):
            return self._combine(word, operands[0], operands[1])
        values, valid = _apply(word, [values_of(cell) for cell in operands])
        for cell in operands:
            if isinstance(cell, Soft):
                return Soft(values, cell.chances, cell.factors), valid
        return certain(values), valid

    def mix(self, cells: Sequence[Cell], routing: Routing, weights: Weights) -> list[Cell]:
        """Several averages at once. Under option `o`, result `r` is `cells[routing[r][o]]`."""
        if len(unique := tuple(dict.fromkeys(routing))) < len(routing):  # Copies stay one cell.
            results = dict(zip(unique, self.mix(cells, unique, weights), strict=True))
            return [results[row] for row in routing]
        numbers = [cell for cell in cells if not isinstance(cell, Vector)]
        window = self._shared_window(numbers) if len(numbers) == len(cells) else None
        if window is None:
            return [self.average([cells[index] for index in row], weights) for row in routing]
        routes = _routing_matrix(routing, len(cells), self.dtype, self.device)
        shares = (weights @ routes).view(self.size, len(routing), len(cells))
        rows = torch.bmm(shares, torch.stack([self.dense(cell, window) for cell in numbers], 1))
        rows, window = self._trimmed(rows, window)
        return [self.spread(row, window) for row in rows.unbind(1)]

    def average(self, options: Sequence[Cell], weights: Weights) -> Cell:
        """The cell that is each of `options` with that one's weight."""
        cells, routing = distinct([options])
        numbers = [cell for cell in cells if not isinstance(cell, Vector)]
        if len(cells) == 1:
            return cells[0]
        if len(numbers) == len(cells) and self._shared_window(numbers):
            return self.mix(cells, routing, weights)[0]
        shares = weights @ _routing_matrix(routing, len(cells), self.dtype, self.device)
        if len(numbers) == len(cells):
            return self._side_by_side(numbers, shares)
        if numbers:
            raise MixedKinds
        vectors = torch.stack([cell.features for cell in cells if isinstance(cell, Vector)])
        return Vector(torch.einsum("bs,sb...->b...", shares, vectors))

    def _shared_window(self, cells: Sequence[Number]) -> range | None:
        """A run of values that holds all of `cells`, unless listing theirs would be shorter."""
        lows, highs = zip(*map(bounds_of, cells), strict=True)
        low, high = min(lows), max(highs)
        listed = sum(cell.values.shape[1] if isinstance(cell, Soft) else 1 for cell in cells)
        affordable = max(_SMALL, min(listed, self.max_width))
        if low in self.window and high in self.window and len(self.window) <= affordable:
            return self.window
        return range(low, high + 1) if high - low < affordable else None

    def _trimmed(self, rows: Tensor, window: range) -> tuple[Tensor, range]:
        """Cut off negligible tails, which a soft counter would otherwise grow at every step."""
        if window == self.window:
            return rows, window
        used = np.flatnonzero(rows.detach().amax((0, 1)).cpu().numpy() > _NEGLIGIBLE)
        kept = slice(used[0], used[-1] + 1) if len(used) else slice(None)
        return (rows, window) if window[kept] == window else (rows[:, :, kept], window[kept])

    def _side_by_side(self, cells: Sequence[Number], shares: Tensor) -> Soft:
        listed = [values_of(cell) for cell in cells]
        rows = max(map(len, listed))
        values = np.hstack([np.broadcast_to(part, (rows, part.shape[1])) for part in listed])
        parts = zip(cells, shares.split(1, dim=1), strict=True)
        chances = [c.chances * share if isinstance(c, Soft) else share for c, share in parts]
        result = Soft(values, torch.cat(chances, 1))
        crowded = values.shape[1] > _REPEATS * self.max_width
        return self._compact(result, self.max_width) if crowded else result

    def _combine(self, word: Operator, left: Soft, right: Soft) -> tuple[Soft, np.ndarray]:
        sources = tuple({id(s): s for s in left.sources + right.sources}.values())
        tied = len(sources) < len(left.sources) + len(right.sources)
        cheap = _PAIRS_PER_WIDTH * self.max_width
        for whole, part in ((left, right), (right, left)):
            if (lifted := part.over(whole.sources)) is not None:
                pair = [whole.values, lifted]
                values, valid = _apply(word, pair if whole is left else pair[::-1])
                return Soft(values, whole.chances, whole.factors), valid
        if math.prod(s.shape[1] for s in sources) > (cheap if tied else min(cheap, _REMEMBERED)):
            if word.name in ("+", "-") and (total := self._convolved(word, left, right)):
                return total, np.ones(total.values.shape, bool)
            left, right = self._pairable(left, right)
            sources = (left.chances, right.chances)
        values, valid = _apply(word, [cell.over(sources) for cell in (left, right)])  # type: ignore[misc]
        return Soft(values, joint(sources), sources), valid

    def _convolved(self, word: Operator, left: Soft, right: Soft) -> Soft | None:
        """The sum or difference of wide cells, which needs no table of their pairs."""
        (low, high), (least, most) = left.bounds, right.bounds
        span, pairs = high - low + most - least + 1, _support(left) * _support(right)
        too_far = max(-low, high) + max(-least, most) >= LARGEST or span > _REPEATS * self.max_width
        if too_far or pairs <= max(span, _PAIRS_PER_WIDTH * self.max_width):
            return None
        signal, kernel = (
            self.dense(left, range(low, high + 1)),
            self.dense(right, range(least, most + 1)),
        )
        kernel, start = (kernel, low + least) if word.name == "+" else (kernel.flip(1), low - most)
        spectra = [torch.fft.rfft(part.double(), span) for part in (signal, kernel)]
        chances = torch.fft.irfft(spectra[0] * spectra[1], span)
        self.work += chances.numel() // _VALUES_PER_STEP
        return self.spread(
            threshold(chances, _FFT_NOISE, 0).to(self.dtype), range(start, start + span)
        )

    def _pairable(self, left: Soft, right: Soft) -> tuple[Soft, Soft]:
        """The operands, with few enough values that a table of all their pairs is affordable."""
        left, right = (
            self._compact(cell, self.max_width) if cell.values.shape[1] > _SMALL else cell
            for cell in (left, right)
        )
        cheap = _PAIRS_PER_WIDTH * self.max_width
        if left.values.shape[1] * right.values.shape[1] > cheap:
            left, right = (self._heaviest(cell, _support(cell)) for cell in (left, right))
        most = max(cheap, self.max_width**2 // self.size)
        left = self._heaviest(left, max(int(most**0.5), most // right.values.shape[1]))
        return left, self._heaviest(right, most // left.values.shape[1])

    def _compact(self, cell: Soft, most: int) -> Soft:
        """The same cell with each value listed once, and at most `most` of them."""
        low, high = cell.bounds
        self.work += cell.chances.numel() // _VALUES_PER_STEP
        if high - low < min(most, cell.values.shape[1]):
            return self.spread(self.dense(cell, range(low, high + 1)), range(low, high + 1))
        order = np.argsort(cell.values, axis=1)
        ordered = np.take_along_axis(cell.values, order, 1)
        ranks = np.cumsum(np.diff(ordered, prepend=ordered[:, :1]) != 0, axis=1)
        count = int(ranks.max()) + 1
        if count < cell.values.shape[1]:
            values, columns = np.repeat(ordered[:, -1:], count, 1), np.empty_like(ranks)
            np.put_along_axis(values, ranks, ordered, 1)
            np.put_along_axis(columns, order, ranks, 1)
            cell = Soft(values, self._gathered(cell.chances, columns, count))
        return self._heaviest(cell, most)

    def _heaviest(self, cell: Soft, most: int) -> Soft:
        if cell.values.shape[1] <= most:
            return cell
        chances, columns = cell.chances.topk(most, dim=1, sorted=False)
        self.dropped += (cell.chances.sum(1) - chances.sum(1)).detach().cpu().numpy()
        return Soft(np.take_along_axis(cell.values, columns.cpu().numpy(), 1), chances)

    def _gathered(self, chances: Tensor, columns: np.ndarray, count: int) -> Tensor:
        index = torch.from_numpy(columns).to(self.device).expand_as(chances)
        return chances.new_zeros(self.size, count).scatter_add(1, index, chances)


def _support(cell: Soft) -> int:
    """The most values that any example gives more than a negligible probability."""
    return max(1, int((cell.chances > _NEGLIGIBLE).sum(1).max()))


def _apply(word: Operator, operands: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The results, and where they are valid: neither a division by zero nor an overflow."""
    valid = word.defined(*operands)
    if word.name == "*":
        valid = np.abs(operands[0].astype(float) * operands[1]) < LARGEST
    with np.errstate(divide="ignore"):
        values = word.function(*operands)
    valid = valid & (np.abs(values) < LARGEST)
    return np.where(valid, values, 0), valid


@functools.lru_cache(maxsize=1024)
def _row(window: range) -> np.ndarray:
    return np.arange(window.start, window.stop)[None, :]


def distinct(columns: Sequence[Sequence[Cell]]) -> tuple[list[Cell], Routing]:
    """The distinct cells of `columns`, and the columns as indices into those."""
    found: dict[object, tuple[int, Cell]] = {}

    def index(cell: Cell) -> int:
        identity = (cell,) if isinstance(cell, int) else id(cell)
        return found.setdefault(identity, (len(found), cell))[0]

    routing = tuple(tuple(map(index, column)) for column in columns)
    return [cell for _, cell in found.values()], routing


@functools.lru_cache(maxsize=256)
def _routing_matrix(
    routing: Routing, cells: int, dtype: torch.dtype, device: torch.device
) -> Float[Tensor, "option result_and_cell"]:
    with torch.inference_mode(False):  # The cached matrix may be needed in a backward pass.
        return one_hot(torch.tensor(routing).T, cells).flatten(1).to(device, dtype)
