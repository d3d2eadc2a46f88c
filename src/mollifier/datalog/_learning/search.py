"""A search for the program that is shortest, counting its mistakes as part of its length.

*Covering* takes the best clause for the true examples that are left, again and again. It cannot see
what a base case is worth, so recursion is left to a *beam* of programs. There the exact solver
judges each program as a whole, and a recursive clause gets credit for all that follows from it.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from mollifier._runtime.deadline import Deadline
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._language.syntax import Rule
from mollifier.datalog._learning.bias import Bias
from mollifier.datalog._learning.clauses import LONGEST_BODY, Aim
from mollifier.datalog._learning.task import MISTAKE, Judged, Task
from mollifier.datalog._learning.worlds import World, apart

_EXACT_MISTAKE = 1 + LONGEST_BODY  # Against a program that makes none, one costs a whole clause.
_LONGEST_EXACT = 150  # Atoms. A longer program with no mistakes has learned noise by heart.
_FALSE_SHARE = 0.2  # Of the examples that a clause in the beam covers, allowing for wrong labels.
_BEAM = 3
_SHORT = 3  # Goals in the beam's bodies at first.
_LONG = 5  # The same, after covering has had its turn.
_TRIED = 40  # Recursive clauses of each length that the solver judges in one step.
_ROUNDS = 4  # Of searching, each with the examples that the one before got wrong.
# Work is counted as a `Refiner` counts it, so that results do not depend on a machine's speed.
_STEP_WORK = 3e7  # For the beam's clauses of one length in one step: about a second.
_COVER_WORK = 5e8  # For all the clauses of one covering. Each may take a third of what is left.
_POLISH_WORK = 1e8  # For a longer search, once some program makes no mistakes.


def search(worlds: Sequence[World], bias: Bias, deadline: Deadline, seed: int) -> list[Rule]:
    task = Task(apart(worlds), bias, seed)
    found = [task.judged(())]
    for _ in range(_ROUNDS):
        found += _Search(task, deadline).programs()
        if deadline.is_up() or not task.learn_from(_chosen(found[-2:])):
            break
    return task.weighted(_chosen(found).rules)


def _chosen(programs: Sequence[Judged]) -> Judged:
    best = min(programs, key=lambda each: each.cost)
    exact = [each for each in programs if not each.mistakes and each.size <= _worth(best)]
    return min(exact, key=lambda each: each.cost, default=best)


def _worth(program: Judged) -> float:
    """How long a program with no mistakes may be, and still be preferred to this one."""
    mistakes = max((program.cost[0] - program.size) / MISTAKE, min(1, program.mistakes))
    return program.size + _EXACT_MISTAKE * mistakes


class _Search:
    def __init__(self, task: Task, deadline: Deadline) -> None:
        self._task, self._deadline = task, deadline
        self._refiners = {head: task.refiner(head) for head in task.heads}
        self._empty = self._best = self._chosen = task.judged(())
        self._found: dict[tuple[tuple[Rule, ...], int], list[Rule]] = {}

    def programs(self) -> list[Judged]:
        """The cheapest and the chosen. Longer bodies are tried until a short one fits exactly."""
        for length in range(1, LONGEST_BODY + 1):
            self._cover(length, exactly=True)
            if self._chosen.mistakes:
                self._cover(length, exactly=False)
            if length <= _SHORT:
                self._beam(length)
            if self._is_done(length):
                return [self._best, self._chosen]
        for length in range(_SHORT + 1, _LONG + 1):
            if not self._is_done(length - 1):
                self._beam(length)
        return [self._best, self._chosen]

    def _is_done(self, length: int) -> bool:
        """Whether longer bodies could hardly make a better program.

        Where only some true atoms are listed, the right program derives others too. So one that
        derives all that are listed stands, once bodies of two more goals have not improved on it.
        """
        chosen, task = self._chosen, self._task
        if self._deadline.is_up() or (not chosen.mistakes and chosen.size <= 2 * length + 4):
            return True
        is_whole = all(h in task.open and task.true[h] <= chosen.derived[h] for h in task.heads)
        return is_whole and all(len(rule.body) + 2 <= length for rule in chosen.rules)

    def _offer(self, program: Judged) -> None:
        """Keep it if it is better, without the clauses that later ones made needless."""
        for rule in program.rules[:-1]:
            fewer = self._task.judged(tuple(each for each in program.rules if each != rule))
            if fewer.cost < program.cost and (program.mistakes or not fewer.mistakes):
                program = fewer
        self._best = min(self._best, program, key=lambda each: each.cost)
        self._chosen = _chosen([self._chosen, self._best, program])

    def _cover(self, longest: int, exactly: bool) -> None:
        """To cover `exactly`, it gives up once clauses cover too little to finish in the room."""
        program, work = self._empty, _COVER_WORK if self._chosen.mistakes else _POLISH_WORK
        room = min(_LONGEST_EXACT, _worth(self._chosen))
        if self._task.open:  # An unlisted atom is no sure mistake, so a long fit must save bits.
            room = min(room, max(self._chosen.cost[0], 2 * _EXACT_MISTAKE))
        for head, refiner in self._refiners.items():
            while left := len(set(self._task.samples[head].true) - program.derived[head]):
                aim, before, best = self._aim(head, program), refiner.work, None
                saving, floor = aim.gain, -math.inf if exactly else 0.0
                for length in range(1, longest + 1):
                    least = left * (1 + length) / max(1, room - program.size) if exactly else 1
                    aim = aim._replace(most=1, floor=floor + 1 + length, least=math.ceil(least))
                    for each in refiner.candidates(length, work / 3, 0 if exactly else 1, aim):
                        best, floor = each.rule, saving(each.true, each.false) - 1 - length
                work = max(_STEP_WORK, work - (refiner.work - before))
                if not best or self._deadline.is_up():
                    break
                longer = self._task.judged((*program.rules, best))
                if not longer.derived or (not exactly and longer.cost >= program.cost):
                    break
                program = longer
        self._offer(program)

    def _beam(self, length: int) -> None:
        beam, seen, start = [self._empty], {frozenset[Rule]()}, self._task.work

        def is_late() -> bool:
            spent = self._task.work - start
            return self._deadline.is_up() or (not self._chosen.mistakes and spent > _POLISH_WORK)

        while beam and not is_late():
            steps = []
            for program in beam:
                for rule in self._candidates(program, length):
                    if is_late():
                        break
                    if (key := frozenset([*program.rules, rule])) not in seen:
                        seen.add(key)
                        step = self._task.judged((*program.rules, rule))
                        steps += [step] if step.cost < program.cost else []
            beam = _leading(steps)
            for program in beam:
                self._offer(program)
            if not self._chosen.mistakes:
                beam = [each for each in beam if each.mistakes and each.size < self._chosen.size]

    def _candidates(self, program: Judged, longest: int) -> Iterator[Rule]:
        """The solver's judgement is needed only for base cases and for recursive clauses."""
        lengths = [n for n in range(1, longest + 1) if (program.rules, n) not in self._found]
        self._found |= {(program.rules, length): [] for length in lengths}
        recursive = frozenset(head for head, rows in program.derived.items() if rows)
        for head, plain in self._refiners.items() if lengths else ():
            aim, share = self._aim(head, program), 1 if head in self._task.open else _FALSE_SHARE
            searches = [(plain, aim._replace(most=_TRIED // 4))]
            if recursive:
                refiner = self._task.refiner(head, program)
                searches.append((refiner, aim._replace(most=_TRIED, recursive=recursive)))
            for refiner, aim in searches:
                before = refiner.work
                for length in lengths:
                    found = refiner.candidates(length, _STEP_WORK, share, aim)
                    self._found[program.rules, length] += [each.rule for each in found]
                self._task.work += refiner.work - before
        for length in range(1, longest + 1):
            yield from self._found[program.rules, length]

    def _aim(self, head: Predicate, program: Judged) -> Aim:
        """At the true examples that a program does not derive."""
        (true, false), derived = self._task.samples[head], program.derived[head]
        wanted = np.array([row not in derived for row in true] + [False] * len(false))
        gain = self._task.gain(head, int(wanted.sum()))
        return Aim(gain, wanted=wanted, stop=self._deadline.is_up)


def _leading(programs: list[Judged]) -> list[Judged]:
    """The best few that derive different facts, and the shortest, which may be a base case."""
    kept: list[Judged] = []
    for program in sorted(programs, key=lambda each: each.cost):
        if len(kept) < _BEAM and all(program.derived != each.derived for each in kept):
            kept.append(program)
    shortest = min(programs, key=lambda each: (each.size, each.cost), default=None)
    return kept if shortest is None or shortest in kept else [*kept, shortest]
