"""The fast search: equation 4.11 for a batch of goals, with every candidate answered in one pass.

Goals that a batch shares are solved once. A rule's body carries a *frontier* of partial proofs,
and those that agree on the variables still needed are merged, so cost grows with a body's length
rather than exponentially in it.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mollifier._runtime.deadline import Stop, TimeUpError, never
from mollifier.datalog._evidence.soft import kernels
from mollifier.datalog._evidence.soft.circuit import Goals, Heads, Merged, Node, Picked, Stacked
from mollifier.datalog._evidence.soft.matching import Matched, Matcher
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.plan import Mode, Plan, Step, joins, plan
from mollifier.datalog._evidence.soft.program import Family, Program
from mollifier.datalog._evidence.soft.tables import (
    Joiner,
    best_rows,
    check_size,
    distinct,
    starts_of,
)
from mollifier.datalog._evidence.soft.vectors import Vectors
from mollifier.datalog._settings.soft import SoftSettings

FLOOR = 1e-30  # A score this low is no proof: float32 could not hold its products.

# A frontier has a column for each of a rule's terms, and these two more.
_GOAL = -2  # The goal that a partial proof is for.
_MEMBER = -1  # The rule that it uses, among the rules of one shape.


class _Frontier(NamedTuple):
    """Partial proofs, sorted by goal."""

    columns: dict[int, np.ndarray]
    node: Node

    def pick(self, rows: Int[np.ndarray, " rows"]) -> "_Frontier":
        return _Frontier({k: v[rows] for k, v in self.columns.items()}, Picked(self.node, rows))

    def given(self, term: int, values: np.ndarray) -> "_Frontier":
        """Bind `term`, or keep the rows that have already bound it to these `values`."""
        if term in self.columns:
            return self.pick(np.flatnonzero(self.columns[term] == values))
        return _Frontier(self.columns | {term: values}, self.node)


class Search:
    """Proves goals with fixed parameters, without the `hidden` facts. Threads may share it.

    Once `stop` says so, it raises `TimeUpError`: one deep search can take minutes.
    """

    def __init__(
        self,
        program: Program,
        settings: SoftSettings,
        vectors: Vectors,
        neighbours: Neighbours,
        hidden: Int[np.ndarray, " facts"],
        stop: Stop = never,
    ) -> None:
        self.program, self.settings, self._stop = program, settings, stop
        self.matcher = Matcher(program, settings, vectors, neighbours, hidden)
        self.rule_weights = vectors.rule_weights.detach().float().cpu().numpy()
        self.entities = len(program.graph.entities)
        operation = kernels.MIN if settings.conjunction == "min" else kernels.TIMES
        self.join = Joiner(operation, FLOOR, settings.sums, self.entities)

    def changed(self, hidden: Int[np.ndarray, " facts"], settings: SoftSettings) -> "Search":
        """The same parameters, with other facts hidden and other settings."""
        return Search(self.program, settings, self.matcher.vectors, self.matcher.neighbours, hidden)

    def solve(self, goals: Goals) -> Matched:
        """Equation 4.6: one row for each goal and each entity that has a proof."""
        answers = self._or(goals, Mode(), self.program.depth)
        if self.settings.reflexive:
            return answers
        is_loop = answers.target == goals.sources[answers.goal]
        is_barred = self.program.is_irreflexive[goals.predicates][answers.goal]
        return answers.pick(np.flatnonzero(~(is_loop & is_barred)))

    def solve_by_rules(self, goals: Goals) -> list[Matched]:
        """The proofs that begin with a rule, for each shape apart."""
        depth, families = self.program.depth, self.program.families
        return [self._apply(family, goals, Mode(), depth) for family in families if depth]

    def _or(self, goals: Goals, mode: Mode, depth: int) -> Matched:
        """Equation 4.4: gather the proofs by facts, and by each shape of rule."""
        if self._stop():
            raise TimeUpError
        parts = [self.matcher.match(goals, mode)]
        if depth:
            parts += [self._apply(family, goals, mode, depth) for family in self.program.families]
        parts[1:] = [part for part in parts[1:] if len(part.goal)]
        if len(parts) == 1 and not self.settings.sums:
            return parts[0]
        count, stacked = len(goals.sources), Stacked([part.node for part in parts])
        starts = np.column_stack([starts_of(part.goal, count) for part in parts])
        starts += stacked.offsets[:-1]
        pairs = self.join._replace(operation=kernels.TIMES)(
            np.arange(count).repeat(len(parts)),
            np.ones(count * len(parts), np.float32),
            (starts[:-1].ravel(), starts[1:].ravel()),
            np.concatenate([part.target for part in parts]),
            stacked.score,
        )
        return Matched(pairs.group, pairs.key, Merged(self.settings, None, stacked, pairs))

    def _apply(self, family: Family, goals: Goals, mode: Mode, depth: int) -> Matched:
        """Equation 4.5: prove goals by the rules of one shape."""
        arguments, steps = plan(family.shape, mode)
        source, target = arguments[goals.side], arguments[1 - goals.side]
        known = [source, *family.shape.constant_terms, *([target] if goals.is_ground else [])]
        ordered = list(joins(steps, known))
        frontier = self._heads(family, goals, Plan(arguments, tuple(s for s, _, _ in ordered)))
        frontier = frontier.given(source, goals.sources[frontier.columns[_GOAL]])
        if goals.targets is not None:
            frontier = frontier.given(target, goals.targets[frontier.columns[_GOAL]])
        for step, side, needed in ordered:
            if not len(frontier.columns[_GOAL]):
                return Matched(frontier.columns[_GOAL], frontier.columns[_GOAL], frontier.node)
            if step.terms[side] not in frontier.columns:
                frontier = self._every_entity(frontier, step.terms[side])
            subgoals, asked = self._subgoals(family, frontier, step, side)
            answers = self._or(subgoals, step.mode, 0 if step.place is None else depth - 1)
            new = step.terms[1 - side]
            if new in needed and new != target and not subgoals.is_ground:
                answers = answers.pick(answers.best_rows(self.settings.bindings, ties=True))
            kept = {_GOAL, target, *needed, *([_MEMBER] if needed else [])}
            frontier = self._and(frontier, asked, answers, new, kept)
            if needed:
                goal, score = frontier.columns[_GOAL], frontier.node.score
                frontier = frontier.pick(best_rows(goal, score, self.settings.frontier, ties=False))
        return Matched(frontier.columns[_GOAL], frontier.columns[target], frontier.node)

    def _heads(self, family: Family, goals: Goals, ordered: Plan) -> _Frontier:
        """Start a proof for each goal and each of its nearest rules, with those that tie."""
        predicates, asked = np.unique(goals.predicates, return_inverse=True)
        nearness = self.matcher.nearness(predicates, family.heads)
        scores = self.matcher.closeness(nearness) * self.rule_weights[family.rules]
        chosen = scores > FLOOR
        if 0 < (count := self.settings.nearest_rules) < len(family.rules):
            chosen &= scores >= np.partition(scores, -count, axis=1)[:, -count, None]
        check_size(int(chosen.sum(1)[asked].sum()))
        goal, member = np.nonzero(chosen[asked])
        unified = (goals.predicates[goal], family.heads[member], family.rules[member])
        heads = Heads(scores[asked[goal], member], self.settings, *unified, ordered)
        constants = zip(family.shape.constant_terms, family.constants[member].T, strict=True)
        return _Frontier({_GOAL: goal, _MEMBER: member, **dict(constants)}, heads)

    def _every_entity(self, frontier: _Frontier, term: int) -> _Frontier:
        """For an atom that shares no term with the rest."""
        count = len(frontier.columns[_GOAL])
        check_size(count * self.entities)
        rows, entities = np.divmod(np.arange(count * self.entities), self.entities)
        return frontier.pick(rows).given(term, entities)

    def _subgoals(
        self, family: Family, frontier: _Frontier, step: Step, side: int
    ) -> tuple[Goals, np.ndarray]:
        """The distinct goals that a step sets, and which of them each partial proof waits for."""
        members = frontier.columns[_MEMBER]
        if step.place is None:
            predicates = np.full_like(members, self.program.identity)
        else:
            predicates = family.bodies[members, step.place]
        columns = [predicates, *_present(frontier, (step.terms[side], step.terms[1 - side]))]
        examples, asked = distinct(columns)
        return Goals(side, *(column[examples] for column in columns)), asked

    def _and(
        self, frontier: _Frontier, asked: np.ndarray, answers: Matched, new: int, kept: set[int]
    ) -> _Frontier:
        """Extend each partial proof by its subgoal's answers, and merge on the `kept` columns."""
        examples, groups = distinct(_present(frontier, sorted(kept)))
        order = np.argsort(groups, kind="stable")
        left, starts = Picked(frontier.node, order), starts_of(answers.goal, asked.max() + 1)
        binds = new in kept and new not in frontier.columns
        pairs = self.join._replace(keys=self.entities if binds else 1)(
            groups[order],
            left.score,
            (starts[asked[order]], starts[asked[order] + 1]),
            answers.target if binds else np.zeros_like(answers.target),
            answers.node.score,
        )
        old = kept & frontier.columns.keys()
        columns = {term: frontier.columns[term][examples][pairs.group] for term in old}
        node = Merged(self.settings, left, answers.node, pairs)
        return _Frontier(columns | ({new: pairs.key} if binds else {}), node)


def _present(frontier: _Frontier, terms: Iterable[int]) -> list[np.ndarray]:
    return [frontier.columns[term] for term in terms if term in frontier.columns]
