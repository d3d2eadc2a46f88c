"""A layer's outputs where its diagram is too large: the share of random worlds in which each holds.

A world gives every variable one outcome, so negation and recursion are exact within it.
A machine word holds 64 worlds. The gradient is the score-function estimate from the same worlds.

An output that holds in no world, or in all, would have no gradient. There the *relaxation* stands
in: the same rules, as if all premises were independent. It is scaled to less than one world, so it
moves no output by more than that, and only says which way to go.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np
from jaxtyping import Float, Float64, Int64, UInt64
from torch import Tensor, nn

from mollifier._runtime.jit import kernel
from mollifier.datalog._programs.columns import Array, differentiable
from mollifier.datalog._programs.evaluation import Schedule
from mollifier.datalog._programs.probabilities import error_of
from mollifier.errors import MollifierError

_Bits = UInt64[np.ndarray, "_rows _words"]
_Places = Int64[np.ndarray, " _places"]

_WORDS = 64  # Of worlds that are drawn at once.
_MOST_REJECTED = 256  # Worlds that may disagree with the evidence, for each that agrees.
_NEARLY_ONE = 1 - 1e-12  # The relaxation holds no outcome for certain, so that it has a slope.
_ONES = np.uint64(2**64 - 1)


class Estimator(nn.Module):
    """The roots of a schedule, given the last of them. `leaves` is as for a `Circuit`.

    The worlds come from fixed random numbers, so equal inputs give equal outputs in any batch.
    """

    def __init__(
        self, schedule: Schedule, leaves: Mapping[int, Sequence[int]], samples: int
    ) -> None:
        super().__init__()
        self.error, self._samples = error_of(samples), samples
        # A row of values for each outcome of each variable, and after those for each node.
        variables = schedule.variables()
        firsts = [*accumulate((len(leaves[v]) for v in variables), initial=0)]
        first_of = dict(zip(variables, firsts, strict=False))
        steps = [step for group in schedule.groups for step in group]
        rows = {n: firsts[-1] + 1 + row for row, n in enumerate(dict.fromkeys(n for n, _ in steps))}
        never = firsts[-1]  # The row of every node that has no instances.
        premises = [
            [rows.get(p, never) if p >= 0 else ~rows.get(~p, never) for p in each.premises]
            + ([] if each.variable is None else [first_of[each.variable] + each.option])
            for _, each in steps
        ]
        self._size = never + 1 + len(rows)
        self._firsts = _places(firsts)
        self._leaves = _places([leaf for variable in variables for leaf in leaves[variable]])
        self._roots = _places([rows.get(root, never) for root in schedule.roots])
        self._groups = _places([*accumulate(map(len, schedule.groups), initial=0)])
        self._steps = (
            _places([rows[node] for node, _ in steps]),
            _places([*accumulate(map(len, premises), initial=0)]),
            _places([premise for own in premises for premise in own]),
        )

    def forward(self, leaves: Float[Tensor, "leaves batch"]) -> Float[Tensor, "roots batch"]:
        return differentiable(self, leaves)

    def by_levels(self, leaves: Tensor) -> Tensor:
        raise MollifierError("a layer that is not exact has no second derivatives.")

    def values(self, leaves: Array) -> Array:
        found = np.empty((len(self._roots), leaves.shape[1]))
        for example, weights in enumerate(leaves[self._leaves].T.clip(0, 1).copy()):
            if np.isnan(weights).any():
                found[:, example] = np.nan
                continue
            counts = sum(_counts(bits[self._roots]) for bits in self._worlds(weights))
            found[:, example] = self._shares(np.asarray(counts), weights)[0]
        return found

    def gradients(self, leaves: Array, to_roots: Array) -> Array:
        found = np.zeros(leaves.shape)
        for example, weights in enumerate(leaves[self._leaves].T.clip(0, 1).copy()):
            wanted = np.flatnonzero(to_roots[:-1, example])
            if np.isnan(weights).any():
                found[:, example] = np.nan
            elif len(wanted):
                slopes = self._slopes(weights, wanted, to_roots[wanted, example])
                found[:, example] = np.bincount(self._leaves, slopes, len(leaves))
        return found

    def _slopes(self, weights: np.ndarray, wanted: _Places, pulls: np.ndarray) -> np.ndarray:
        """The gradient by each outcome's weight of a sum of the `wanted` roots times `pulls`."""
        counts = np.zeros(len(self._roots), np.int64)
        taken, together = np.zeros(len(weights)), np.zeros(len(weights))
        for bits in self._worlds(weights):
            outcomes = bits[: len(weights)] & bits[self._roots[-1]]
            counts += _counts(bits[self._roots])
            taken += _counts(outcomes)
            for root, pull in zip(self._roots[wanted], pulls, strict=True):
                if bits[root].any():
                    together += pull * _counts(outcomes & bits[root])
        covariances = (together - taken * (pulls @ counts[wanted]) / counts[-1]) / counts[-1]
        slopes = np.divide(covariances, weights, out=np.zeros(len(weights)), where=weights > 0)
        _, scales, relaxed = self._shares(counts, weights)
        if scales[wanted].any():
            to_relaxed = np.zeros(self._size)
            np.add.at(to_relaxed, self._roots[wanted], pulls * scales[wanted])
            _relax_back(*self._steps, relaxed, to_relaxed)
            slopes += to_relaxed[: len(weights)]
        return slopes

    def _shares(self, counts: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each root's estimate, what its relaxation was scaled by, and the relaxation itself."""
        shares, scales = counts / counts[-1], np.zeros(len(counts))
        relaxed = np.zeros((2, self._size + len(self._steps[0])))
        unseen = np.flatnonzero(counts[:-1] % counts[-1] == 0)
        if len(unseen):
            relaxed[0, : len(weights)] = weights * _NEARLY_ONE
            relaxed[1] = 1 - relaxed[0]
            _relax(*self._steps, relaxed)
            always = (counts[unseen] > 0).astype(np.int64)
            gaps, most = relaxed[always, self._roots[unseen]], 0.5 / counts[-1]
            scales[unseen] = most / np.maximum(gaps, most)
            shares[unseen] = np.abs(always - gaps * scales[unseen])
        return shares, scales, relaxed

    def _worlds(self, weights: np.ndarray) -> Iterator[_Bits]:
        """Where each row holds, in blocks of worlds, until enough agree with the evidence."""
        agreeing, block = 0, 0
        while agreeing < self._samples:
            if block * _WORDS * 64 > _MOST_REJECTED * (agreeing + 64):
                raise MollifierError(
                    "the layer is not exact, and for these inputs its evidence holds in under one "
                    f"world in {_MOST_REJECTED}, too few for an estimate. Raise max_facts."
                )
            bits = np.zeros((self._size, _WORDS), np.uint64)
            _draw(weights, self._firsts, block, bits)
            _derive(*self._steps, self._groups, bits)
            yield bits
            agreeing, block = agreeing + int(_counts(bits[self._roots[-1:]])[0]), block + 1


def _places(numbers: list[int]) -> _Places:
    return np.array(numbers, np.int64)


def _counts(bits: _Bits) -> _Places:
    return np.bitwise_count(bits).sum(1, dtype=np.int64)


@kernel
def _draw(
    weights: Float64[np.ndarray, " outcomes"], firsts: _Places, block: int, bits: _Bits
) -> None:
    """Each outcome takes its share of the worlds that the earlier ones of its variable left.

    64 random numbers are compared with that share at once, a binary digit at a time. They are
    SplitMix64's (Steele et al. 2014).
    """
    for variable in range(len(firsts) - 1):
        first, last = firsts[variable], firsts[variable + 1] - 1
        for word in range(bits.shape[1]):
            state = np.uint64((block * len(firsts) + variable) * bits.shape[1] + word) << np.uint64(
                20
            )
            free, left = _ONES, 1.0
            for outcome in range(first, last):
                share = weights[outcome] / left if weights[outcome] < left else 1.0
                undecided, taken = free, np.uint64(0)
                while undecided and share > 0:
                    state += np.uint64(1)
                    noise = state * np.uint64(0x9E3779B97F4A7C15)
                    noise = (noise ^ noise >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
                    noise = (noise ^ noise >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
                    noise ^= noise >> np.uint64(31)
                    share *= 2
                    if share >= 1:
                        share -= 1
                        taken |= undecided & noise
                    undecided &= ~noise
                bits[outcome, word] = taken
                free &= ~taken
                left -= weights[outcome]
            bits[last, word] = free


@kernel
def _derive(
    targets: _Places, starts: _Places, premises: _Places, groups: _Places, bits: _Bits
) -> None:
    """Take each group's steps, and round a cycle take them again until nothing is new."""
    held = np.empty(bits.shape[1], np.uint64)
    for group in range(len(groups) - 1):
        again = groups[group] < groups[group + 1]
        while again:
            news, is_cycle = np.uint64(0), False
            for step in range(groups[group], groups[group + 1]):
                target = targets[step]
                is_cycle |= target != targets[groups[group]]
                for word in range(len(held)):
                    held[word] = ~bits[target, word]
                for place in range(starts[step], starts[step + 1]):
                    row = max(premises[place], ~premises[place])
                    flip = _ONES if premises[place] < 0 else np.uint64(0)
                    for word in range(len(held)):
                        held[word] &= bits[row, word] ^ flip
                for word in range(len(held)):
                    news |= held[word]
                    bits[target, word] |= held[word]
            again = is_cycle and news != 0


@kernel
def _relax(
    targets: _Places, starts: _Places, premises: _Places, values: Float64[np.ndarray, "2 rows"]
) -> None:
    """One pass of products and noisy-ors. `values` has each row's chance, and 1 less that.

    Both are kept, since either may be tiny. The last columns remember what each step replaced.
    """
    memory = values.shape[1] - len(targets)
    for step in range(len(targets)):
        holds, fails = 1.0, 0.0
        for place in range(starts[step], starts[step + 1]):
            side, row = int(premises[place] < 0), max(premises[place], ~premises[place])
            fails += holds * values[1 - side, row]
            holds *= values[side, row]
        target = targets[step]
        values[0, memory + step], values[1, memory + step] = values[0, target], values[1, target]
        values[0, target] += values[1, target] * holds
        values[1, target] *= fails


@kernel
def _relax_back(
    targets: _Places,
    starts: _Places,
    premises: _Places,
    values: Float64[np.ndarray, "2 rows"],
    to_values: Float64[np.ndarray, " _rows"],
) -> None:
    """Undo `_relax` step by step, passing on the gradient by each row's chance."""
    memory = values.shape[1] - len(targets)
    for step in range(len(targets) - 1, -1, -1):
        target, first, end = targets[step], starts[step], starts[step + 1]
        values[0, target], values[1, target] = values[0, memory + step], values[1, memory + step]
        pull = to_values[target]
        if pull == 0:
            continue
        holds, fails = 1.0, 0.0
        for place in range(first, end):
            side, row = int(premises[place] < 0), max(premises[place], ~premises[place])
            fails += holds * values[1 - side, row]
            holds *= values[side, row]
        to_values[target] = pull * fails
        for place in range(first, end):
            slope = pull * values[1, target] * (-1 if premises[place] < 0 else 1)
            for other in range(first, end):
                if other != place:
                    slope *= values[
                        int(premises[other] < 0), max(premises[other], ~premises[other])
                    ]
            to_values[max(premises[place], ~premises[place])] += slope
