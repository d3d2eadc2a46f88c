"""Improving a candidate's holes one change at a time, by exact runs, and making them simpler."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mollifier.forth._exact.rules import Condition
from mollifier.forth._python.interpreter.data import is_number
from mollifier.forth._sketch.choices import Cells, Choice, Rule, tests_of
from mollifier.forth._training.interpreted.trees import Trees, cut_between
from mollifier.forth._training.interpreted.trial import Candidate, Score, Trials
from mollifier.forth._training.thresholds import lowest

LEAVES = (2, 3, 4, 6, 8, 12)  # The sizes of tree to try.
_MOST_ROWS = 1000  # Of a hole that observes quantities, at which other options are tried.
_GUESSING_LEAVES = 24
_GAIN = 1 - 1e-9  # A change must bring the loss below this share of what it was.

Users = Mapping[Cells, Sequence[int]]


def climbed(trials: Trials, candidate: Candidate) -> Candidate:
    """One pass over the holes."""
    for name in trials.slots:
        users = trials.users(candidate)[name]
        if name not in trials.scales:
            candidate = _better_entries(trials, candidate, name, users)
        elif users:
            candidate = moved_cuts(trials, _better_tree(trials, candidate, name, users), name)
    return candidate


def _losses(
    trials: Trials, candidate: Candidate, name: str, cells: Cells, examples: Sequence[int]
) -> list[float]:
    """The loss on `examples` under each option, where the hole observes `cells`."""
    choice, table = candidate.choices[name], dict(candidate.choices[name].table)
    changed, losses = candidate.with_choice(name, replace(choice, table=table)), list[float]()
    for table[cells] in range(len(trials.slots[name].options)):
        most = math.inf if name in trials.scales else min(losses, default=math.inf)
        losses.append(trials.score(changed, examples, most).loss)
    return losses


def _better_entries(trials: Trials, candidate: Candidate, name: str, users: Users) -> Candidate:
    wrong = set(trials.score(candidate, trials.everyone).wrong)
    for cells, examples in trials.random.sample(list(users.items()), len(users)):
        if wrong.intersection(examples):
            choice, losses = (
                candidate.choices[name],
                _losses(trials, candidate, name, cells, examples),
            )
            if min(losses) < _GAIN * losses[choice.decide(trials.slots[name], cells)[0]]:
                table = {**choice.table, cells: losses.index(min(losses))}
                candidate = candidate.with_choice(name, replace(choice, table=table))
    return candidate


def _better_tree(trials: Trials, candidate: Candidate, name: str, users: Users) -> Candidate:
    """Grow trees on the best option for each row, weighted by what the next best would cost."""
    rows = trials.random.sample(list(users), min(len(users), _MOST_ROWS))
    losses = np.array([_losses(trials, candidate, name, cells, users[cells]) for cells in rows])
    regrets = losses - losses.min(1, keepdims=True)
    weights = (regrets == 0) * np.where(regrets > 0, regrets, regrets.max(1, keepdims=True)).min(
        1, keepdims=True
    )
    trees, best = Trees(rows), trials.score(candidate, trials.everyone)
    for rule in dict.fromkeys(trees.grow(weights, size)[0] for size in LEAVES):
        other = candidate.with_choice(name, Choice(rule))
        score = trials.score(other, trials.everyone, best.loss)
        if score.loss < (1 - 1 / math.sqrt(len(trials.calls))) * best.loss:  # More than chance.
            candidate, best = other, score
    return candidate


def moved_cuts(trials: Trials, candidate: Candidate, name: str) -> Candidate:
    """Move each threshold of the hole's rule to where the loss is least."""
    rows = trials.users(candidate)[name]
    for number in range(len(list(_cuts(candidate.choices[name].rule)))):
        test, put = list(_cuts(candidate.choices[name].rule))[number]
        values = sorted(
            {row[test.comparison.left] for row in rows if is_number(row[test.comparison.left])}
        )
        candidate = _moved_cut(trials, candidate, name, test, put, values)
    return candidate


def _moved_cut(
    trials: Trials,
    candidate: Candidate,
    name: str,
    test: Condition,
    put: Callable[[Rule], Rule],
    values: Sequence[float],
) -> Candidate:
    sides = (test.then, test.otherwise)[:: 1 if test.symbol == "<" else -1]
    least = before = trials.score(candidate, trials.everyone).loss

    def moved(place: int) -> Candidate:
        cut = cut_between(test.comparison.left, values[place], values[place + 1], *sides)
        return candidate.with_choice(name, Choice(put(cut)))

    def loss_at(place: int) -> float:
        nonlocal least
        loss = trials.score(moved(place), trials.everyone).loss
        least = min(least, loss)
        return loss

    if not before or len(values) < 2:
        return candidate
    place = lowest(len(values) - 1, loss_at)
    return moved(place) if least < before else candidate


def _cuts(rule: Rule) -> Iterator[tuple[Condition, Callable[[Rule], Rule]]]:
    """Each threshold, with a function that gives the whole rule with another in its place."""
    if not isinstance(rule, Condition):
        return
    if rule.comparison.right < 0 and rule.symbol != "==":
        yield rule, lambda new: new
    for side in ("then", "otherwise"):
        for test, put in _cuts(getattr(rule, side)):
            yield test, lambda new, side=side, put=put: rule._replace(**{side: put(new)})  # type: ignore[misc]


def simplified(trials: Trials, candidate: Candidate, *, order: bool) -> Candidate:
    """Give each hole the smallest rule that does as well, and note which values it has seen."""
    score = trials.score(candidate, trials.everyone)
    for name, slot in trials.slots.items():
        users, choice = trials.users(candidate)[name], candidate.choices[name]
        if not users:
            continue
        table = {cells: choice.decide(slot, cells)[0] for cells in users}
        uses = np.array([len(examples) for examples in users.values()])
        trees, weights = (
            Trees(list(table)),
            np.eye(len(slot.options))[[*table.values()]] * uses[:, None],
        )
        is_table = bool(choice.table) or not isinstance(choice.rule, Condition)
        size = len(table) // 2 + 1 if is_table else len(list(tests_of(choice.rule)))
        for leaves in (1, *LEAVES) if order or not slot.observed else ():
            if leaves > size:
                break
            other = candidate.with_choice(name, Choice(trees.grow(weights, leaves)[0]))
            if _is_as_good(other_score := trials.score(other, trials.everyone), score, trials):
                candidate, score, is_table = other, other_score, False
                break
        if is_table:
            guess = trees.grow(weights, _GUESSING_LEAVES)[0]
            candidate = candidate.with_choice(name, Choice(guess, table))
    return candidate


def _is_as_good(simple: Score, other: Score, trials: Trials) -> bool:
    """Unless the other is ahead by more than a flexible model gains by fitting noise."""
    if len(simple.wrong) - len(other.wrong) > math.sqrt(len(other.wrong)):
        return False
    is_noisy = 2 * len(other.wrong) > len(trials.calls)  # Only the size of errors tells, then.
    return not is_noisy or simple.loss <= (1 + 1 / math.sqrt(len(trials.calls))) * other.loss


def with_known_values(choice: Choice, rows: Sequence[Cells]) -> Choice:
    """The choice, made to refuse new values of any cell that it takes as a label."""
    columns = [frozenset(column) for column in zip(*rows, strict=True)]
    singled_out = [
        test.comparison
        for test in tests_of(choice.rule)
        if test.symbol == "==" and test.comparison.right < 0
    ]
    # One number may be a special case among quantities, such as 0. Several must be labels.
    numbers = Counter(column for column, _, value in singled_out if is_number(value))
    labels = {column for column, _, value in singled_out if isinstance(value, str | tuple)}
    labels |= {column for column, count in numbers.items() if count > 1}
    known = {n: column for n, column in enumerate(columns) if choice.table or n in labels}
    return replace(choice, known=known)
