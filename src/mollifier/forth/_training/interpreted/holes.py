"""Three ways to fill holes that need no start: backjumping, expectation–maximisation and SAT."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mollifier.forth._exact.machine import Decide
from mollifier.forth._exact.tables import Row
from mollifier.forth._language.instructions import Slot
from mollifier.forth._python.interpreter.data import is_number
from mollifier.forth._search.backjump import Backjumping
from mollifier.forth._search.problem import Conflict, Problem, Task
from mollifier.forth._sketch.choices import Cells, Choice
from mollifier.forth._training.interpreted.graph import Graph
from mollifier.forth._training.interpreted.trees import FEW, Trees
from mollifier.forth._training.interpreted.trial import Candidate, Trials

_BRIEF_FAILURES = 2000  # Runs beyond one for each example, in a search by backjumping.
_BRIEF_WORK = 1e6
_MOST_CATEGORIES = 3  # A cell with more values is compared with the others.
_MOST_ITERATIONS = 300
_CHECK_EVERY = 5  # Iterations.
_SETTLED = 1e-4  # A change in the log likelihood, for each example.
_OVERSHOOT = 1.8  # Each step goes this many times as far as plain EM's, in log probabilities.
_FLOOR = 1e-6  # No option becomes less likely than this, so that none is ruled out for good.
_TREE_WORK = 300.0  # In nominal microseconds, as are the next two.
_CLAUSE_WORK = 1.5
_CONFLICT_WORK = 100.0
_CONFLICTS_IN_SLICE = 2000  # The SAT solver pauses after so many.


@dataclass(frozen=True)
class _Signs(Problem):
    """A problem for `Backjumping`, whose holes see their `compared` cells only as signs."""

    trials: Trials
    compared: Mapping[str, Sequence[int]]

    def machine(self, decide: Decide, max_steps: int) -> Any:
        def by_signs(slot: Slot, cells: Cells) -> Row:
            return decide(slot, self.key(slot, cells))

        return self.trials.machine(by_signs, self.trials.start.constants)

    def key(self, slot: Slot, cells: Cells) -> Cells:
        if not (compared := self.compared[slot.name]):
            return cells
        signs = (_sign(cells[a], cells[b]) for a, b in itertools.combinations(compared, 2))
        return (*signs, *(cell for n, cell in enumerate(cells) if n not in compared))


def _sign(left: Any, right: Any) -> int | tuple[bool, bool]:
    try:
        return int(left > right) - int(left < right)
    except TypeError:
        return left is None, right is None


def by_backjumping(trials: Trials, *, order: bool) -> Candidate | Conflict | None:
    """Search briefly, if each hole observes few rows or, with `order`, few kinds of comparison."""
    compared = {name: _comparable(rows) if order else [] for name, rows in trials.rows.items()}
    if any(not compared[name] for name in trials.scales):
        return None
    tables = dict.fromkeys(trials.slots, ())
    problem = _Signs(trials.script, range(0), tables, trials.calls, trials, compared)  # type: ignore[arg-type]
    search = Backjumping(problem, trials.max_steps, 3 * len(trials.calls) + _BRIEF_FAILURES)
    found = _finished(search.solve(trials.everyone), trials)
    if not isinstance(found, dict):
        return None if any(compared.values()) else found

    def decide(slot: Slot, cells: Cells) -> Row:
        decision = found[slot.name].entries.get(problem.key(slot, cells), (0,))
        met[slot.name][cells] = decision[0]
        return decision

    met: dict[str, dict[Cells, int]] = {name: {} for name in trials.slots}
    machine, candidate = trials.machine(decide, trials.start.constants), trials.start
    for index in trials.everyone:
        trials.result(machine, index)
    for name, table in met.items():
        choice = Choice(table=table)
        if compared[name] and table:
            weights = np.eye(len(trials.slots[name].options))[list(table.values())]
            choice = Choice(Trees(list(table), thresholds=False).grow(weights, len(table))[0])
        candidate = candidate.with_choice(name, choice)
    return candidate


def _comparable(rows: Collection[Cells]) -> list[int]:
    """The cells that take many values, if there are several and all are numbers or all text."""
    columns = [set(column) - {None} for column in zip(*rows, strict=True)]
    many = [n for n, column in enumerate(columns) if len(column) > _MOST_CATEGORIES]
    kinds = {is_number(value) or type(value) for n in many for value in columns[n]}
    return many if len(many) > 1 and len(kinds) == 1 else []


def _finished(task: Task[Any], trials: Trials) -> Any:
    limit = trials.work + _BRIEF_WORK
    try:
        while trials.work < limit:
            trials.spend(2 * next(task))  # The interpreter's steps are longer than Forth's.
    except StopIteration as stop:
        return stop.value
    return None


def by_expectation(
    graph: Graph, leaves: Mapping[str, int], random: np.random.Generator
) -> Candidate:
    """Expectation–maximisation from a random start. Holes in `leaves` are trees of that size."""
    trials, roots = graph.trials, list(graph.roots.values())
    places = {name: graph.parameters(name) for name, rows in graph.entries.items() if rows}
    trees = {name: Trees(list(graph.entries[name])) for name in places if name in leaves}
    chances, spread = np.zeros(graph.size), random.choice([0.3, 1, 2])
    for name, place in places.items():
        start = np.exp(spread * random.standard_normal(place.shape))
        if name in trees:  # Chance would even out over the rows of a leaf.
            start = trees[name].grow(start**4, leaves[name])[1] + _FLOOR
        chances[place] = start / start.sum(1, keepdims=True)
    rules, best, fewest, before = {}, trials.start, len(roots) + 1, -np.inf
    for iteration in range(_MOST_ITERATIONS):
        counts, log_likelihood = graph.expected_counts(chances)
        for name, place in places.items():
            weights = counts[place]
            if name in trees:
                trials.spend(leaves[name] * (_TREE_WORK + weights.size / 4))
                rules[name], weights = trees[name].grow(weights, leaves[name])
            new = _normalised(weights + _FLOOR * chances[place])
            chances[place] = _normalised(new * (new / chances[place]) ** (_OVERSHOOT - 1))
        if iteration % _CHECK_EVERY:
            continue
        certain = np.zeros(graph.size)
        for place in places.values():
            certain[place[np.arange(len(place)), chances[place].argmax(1)]] = 1
        if (wrong := len(roots) - graph.likelihoods(certain)[roots].sum()) < fewest:
            best, fewest = _candidate(graph, certain), wrong
            for name, rule in rules.items():
                best = best.with_choice(name, Choice(rule))
        if not wrong or abs(log_likelihood - before) < _SETTLED * len(roots):
            break
        before = log_likelihood
    return best


def _normalised(weights: np.ndarray) -> np.ndarray:
    floored = np.maximum(weights / weights.sum(1, keepdims=True), _FLOOR)
    return floored / floored.sum(1, keepdims=True)


def _candidate(graph: Graph, taken: np.ndarray) -> Candidate:
    choices = {
        name: Choice(
            table=dict(zip(rows, taken[graph.parameters(name)].argmax(1).tolist(), strict=True))
        )
        for name, rows in graph.entries.items()
    }
    return replace(graph.trials.start, choices=choices)


def by_sat(graph: Graph, work: float) -> Candidate | Conflict | None:
    """Tables that fit all the graph's examples, or examples that conflict, or None after `work`."""
    from pysat.solvers import Cadical195

    trials = graph.trials
    examples = {graph.reached(root): index for index, root in graph.roots.items()}
    with Cadical195() as solver:
        for clause in graph.clauses():
            solver.add_clause(clause)
        trials.spend(_CLAUSE_WORK * solver.nof_clauses())
        for _ in range(max(1, int(work / _CONFLICT_WORK / _CONFLICTS_IN_SLICE))):
            solver.conf_budget(_CONFLICTS_IN_SLICE)
            if solved := solver.solve_limited(list(examples)):
                return _candidate(graph, np.array(solver.get_model()[: graph.size]) > 0)
            if solved is not None:
                return Conflict([examples[literal] for literal in solver.get_core()])
            trials.spend(_CONFLICT_WORK * _CONFLICTS_IN_SLICE)
    return None


def has_many_values(rows: Collection[Cells]) -> bool:
    """Whether a small tree may say more briefly what a table over these rows would."""
    return any(len(set(column)) > FEW for column in zip(*rows, strict=True))
