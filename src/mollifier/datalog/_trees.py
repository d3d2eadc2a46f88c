"""Boosted trees. LightGBM grows them. They are kept as arrays, so using one needs only NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mollifier._runtime.jit import kernel

if TYPE_CHECKING:
    import lightgbm

Inputs = Float[np.ndarray, "examples inputs"]  # NaN where an input is unknown.
Rows = Int[np.ndarray, " some"]

_DEFAULTS = {
    "learning_rate": 0.1,
    "max_depth": 4,
    "num_leaves": 16,
    "min_data_in_leaf": 5,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbosity": -1,
}
_ROUNDS_BETWEEN_CHECKS = 10
_PATIENCE = 3  # Checks without a gain, after which growing stops.
_LEAST_GAIN = 0.002  # A smaller share of the held-out loss than this is no gain.
_SMALL_LOSS = 0.25  # Once the loss is under this share of the first, gains are measured against it.
_STEPS_WORTH_COMPILING = 10_000_000  # Down a tree, in one call. NumPy takes 0.1 s for so many.
_NODES_AT_ONCE = 1 << 16  # Examples times trees, so that a walk's arrays stay in the cache.


class Split(NamedTuple):
    """The examples that one model learns from, and those that judge it."""

    train: Rows
    held_out: Rows


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees whose leaves add up. Tree t adds to output t modulo `outputs`.

    An example goes to a node's first child if its input is at most the threshold. A leaf is its
    own two children. A node's `value` is the mean of its leaves over the training examples.
    """

    outputs: int
    depth: int
    roots: Int[np.ndarray, " trees"]
    input: Int[np.ndarray, " nodes"]
    threshold: Float[np.ndarray, " nodes"]
    unknown_goes_right: Bool[np.ndarray, " nodes"]
    children: Int[np.ndarray, "nodes 2"]
    value: Float[np.ndarray, " nodes"]

    def __call__(self, inputs: Inputs) -> Float[np.ndarray, "examples outputs"]:
        if len(inputs) * len(self.roots) * self.depth > _STEPS_WORTH_COMPILING:
            nodes = (self.input, self.threshold, self.unknown_goes_right, self.children, self.value)
            return _sums(np.ascontiguousarray(inputs), self.outputs, self.depth, self.roots, *nodes)
        sums = np.zeros((len(inputs), self.outputs))
        step = max(1, _NODES_AT_ONCE // max(1, len(self.roots)))
        for first in range(0, len(inputs) if len(self.roots) else 0, step):
            leaves = self.value[self.paths(inputs[first : first + step], self.roots)[-1]]
            by_output = leaves.reshape(len(leaves), -1, self.outputs)
            sums[first : first + step] = by_output.sum(axis=1, dtype=float)
        return sums

    def paths(self, inputs: Inputs, roots: np.ndarray) -> list[Int[np.ndarray, "examples trees"]]:
        """The node that each example has reached from each of `roots`, at each depth in turn."""
        # Unknown inputs are -inf in the first half of a row and +inf in the second. A node reads
        # the half that sends them its way.
        count, width = inputs.shape
        unknown = np.isnan(inputs)
        both = np.hstack([np.where(unknown, -np.inf, inputs), np.where(unknown, np.inf, inputs)])
        reads = self.input + width * self.unknown_goes_right
        starts = (np.arange(count) * 2 * width)[:, None]
        levels = [np.broadcast_to(roots, (count, roots.shape[-1]))]
        for _ in range(self.depth):
            nodes = levels[-1]
            goes_right = both.take(starts + reads.take(nodes)) > self.threshold.take(nodes)
            levels.append(self.children.take(2 * nodes + goes_right))
        return levels


@kernel
def _sums(
    inputs: np.ndarray,
    outputs: int,
    depth: int,
    roots: np.ndarray,
    reads: np.ndarray,
    thresholds: np.ndarray,
    unknown_goes_right: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """A block of examples goes down a tree together, so that no step waits for the one before."""
    sums, nodes = np.zeros((len(inputs), outputs)), np.empty(64, np.uint32)
    for first in range(0, len(inputs), len(nodes)):
        block = inputs[first : first + len(nodes)]
        for tree, root in enumerate(roots):
            nodes[:] = root
            for _ in range(depth):
                for example in range(len(block)):
                    node = nodes[example]
                    seen = block[example, np.uint32(reads[node])]
                    is_right = (seen > thresholds[node]) | (
                        np.isnan(seen) & unknown_goes_right[node]
                    )
                    nodes[example] = children[node, np.uint32(is_right)]
            for example in range(len(block)):
                sums[first + example, tree % outputs] += values[nodes[example]]
    return sums


def grow(
    inputs: Inputs,
    target: Float[np.ndarray, " examples"],
    splits: Sequence[Split],
    *,
    start: Float[np.ndarray, "examples outputs"],
    rounds: int,
    settings: Mapping[str, Any],
    weights: Float[np.ndarray, " examples"] | None = None,
) -> list[Trees]:
    """Trees for each split, which add to the scores in `start`.

    `settings` are LightGBM's, such as `objective` and `monotone_constraints`. All splits get the
    same number of rounds: the best on their held-out examples, or `rounds` if they hold out none.
    """
    import lightgbm  # It takes a second to import, and only training needs it.

    outputs, parameters = start.shape[1], {**_DEFAULTS, **settings, "num_class": start.shape[1]}
    if not inputs.shape[1] or not rounds:
        return [_joined([], outputs) for _ in splits]
    scores = start if outputs > 1 else start[:, 0]
    whole = lightgbm.Dataset(inputs, target, weight=weights, init_score=scores, params=parameters)
    boosters = [lightgbm.Booster(parameters, whole.subset(each.train.tolist())) for each in splits]
    for booster, split in zip(boosters, splits, strict=True):
        if len(split.held_out):
            booster.add_valid(whole.subset(split.held_out.tolist()), "held out")
    best = _boost(boosters, [len(split.held_out) for split in splits], rounds)
    texts = (booster.model_to_string(best) if best else "" for booster in boosters)
    return [_joined(list(map(_fields, text.split("\nTree=")[1:])), outputs) for text in texts]


def _boost(boosters: Sequence["lightgbm.Booster"], held_out: Sequence[int], rounds: int) -> int:
    """Grow until the held-out loss stops falling, and return the best number of rounds."""

    def loss() -> float:
        judged = (pair for pair in zip(boosters, held_out, strict=True) if pair[1])
        return sum(booster.eval_valid()[0][2] * count for booster, count in judged)

    best, least, done, last_gain = 0, loss(), 0, 0
    small = least * _SMALL_LOSS
    while done < rounds and done - last_gain < _PATIENCE * _ROUNDS_BETWEEN_CHECKS:
        step = min(_ROUNDS_BETWEEN_CHECKS, rounds - done)
        for booster in boosters:
            for _ in range(step):
                booster.update()
        done, now = done + step, loss()
        if not any(held_out) or least - now > _LEAST_GAIN * max(least, small):
            last_gain = done
        if not any(held_out) or now < least:
            best, least = done, now
    return best


def _fields(tree: str) -> dict[str, str]:
    """One tree of LightGBM's text format, which has a line `name=values` for each array."""
    return dict(line.split("=", 1) for line in tree.split("\n\n")[0].split("\n")[1:])


def _joined(trees: Sequence[Mapping[str, str]], outputs: int) -> Trees:
    """All the trees' branching nodes, followed by all their leaves."""

    def column(name: str, kind: type = int) -> np.ndarray:
        return np.array(" ".join(tree[name] for tree in trees).split(), float).astype(kind)

    leaves = column("num_leaves")
    branches, total = leaves - 1, int((leaves - 1).sum())
    first_branch, first_leaf = np.cumsum(branches) - branches, total + np.cumsum(leaves) - leaves
    tree = np.repeat(np.arange(len(trees)), branches)[:, None]
    # LightGBM numbers a child within its tree, and writes leaf n as ~n.
    within = np.column_stack([column("left_child"), column("right_child")])
    children = np.where(within >= 0, first_branch[tree] + within, first_leaf[tree] + ~within)
    own = np.arange(total, total + leaves.sum())
    value = np.append(np.zeros(total), column("leaf_value", float))
    count, height = np.ones(len(value)), np.zeros(len(value), int)
    count[own[np.repeat(leaves > 1, leaves)]] = np.array(
        " ".join(each["leaf_count"] for each in trees if each["left_child"]).split(), float
    ).clip(min=1)
    depth = 0
    while total and height.max() == depth:  # Each pass settles the nodes one level further up.
        count[:total] = count[children].sum(axis=1)
        value[:total] = np.average(value[children], axis=1, weights=count[children])
        height[:total], depth = height[children].max(axis=1) + 1, depth + 1
    # Bit 1 of a decision sends unknown inputs left, and bit 3 says that training saw some. If it
    # saw none, they follow the larger child.
    decision = column("decision_type")
    larger = count[children[:, 1]] > count[children[:, 0]]
    goes_right = np.where(decision & 8, (decision & 2) == 0, larger)
    return Trees(
        outputs,
        int(height.max(initial=0)),
        np.where(branches > 0, first_branch, first_leaf).astype(np.int32),
        np.pad(column("split_feature"), (0, len(own))).astype(np.int32),
        np.pad(column("threshold", float).clip(max=np.finfo(float).max), (0, len(own))),
        np.pad(goes_right, (0, len(own))),
        np.vstack([children, np.column_stack([own, own])]).astype(np.int32),
        value.astype(np.float32),
    )
