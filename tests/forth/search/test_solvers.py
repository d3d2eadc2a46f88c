"""The SAT solver and backjumping must agree with each other, and with trying every table."""

import itertools
import random

import pytest
from hypothesis import given, settings, strategies as st

from mollifier import forth
from mollifier.errors import SourceError
from mollifier.forth._exact.tables import Filled, Table
from mollifier.forth._search.backjump import Backjumping
from mollifier.forth._search.problem import Conflict, Problem
from mollifier.forth._search.sat import Sat

VALUES = range(7)
SLOTS = {
    "{ a: observe D0 D-1 -> choose NOP SWAP }": (2, 0),
    "{ b: static -> choose 0 2 5 }": (0, 1),
    "{ b: static -> choose MIN / NIP }": (2, -1),
    "{ c: observe V -> manipulate D0 }": (1, 0),
    ">R { d: static -> permute D-1 D0 R0 } R>": (3, 0),
    "{ e: static -> choose DUP NOP } DUP 3 = IF DROP 1 THEN": (1, 0),
}
STACKS = st.lists(st.lists(st.integers(0, 6), min_size=3, max_size=3), min_size=1, max_size=2)


def problem_of(source, examples):
    program = forth.Program(source)
    return Problem(program, VALUES, {slot.name: () for slot in program._tree.slots}, examples)


def solved(solver, count):
    task = solver.solve(range(count))
    try:
        while True:
            next(task)
    except StopIteration as stop:
        return stop.value


def fits(problem, filling):
    machine = problem.machine(Filled(filling, VALUES), 10_000)
    try:
        return all(example.accepts(machine.run(example.input)) for example in problem.examples)
    except SourceError:
        return False


@settings(max_examples=120)
@given(data=st.data(), stacks=STACKS, seed=st.integers(0, 99))
def test_the_solvers_agree_on_random_sketches(programs, data, stacks, seed):
    first, last = (data.draw(st.sampled_from(list(SLOTS))) for _ in range(2))
    source = data.draw(programs(extra=SLOTS)).replace(": MAIN", f": MAIN 1 {first} DROP", 1)
    source, chance, examples = f"{source} {last}", random.Random(seed), []
    # Each run makes choices of its own, so one filling may or may not explain them all.
    machine = forth.Program(source)._machine(None, lambda *_: (chance.randrange(2),))
    for stack in stacks:
        try:
            examples.append(forth.Example(tuple(stack), tuple(machine.run(stack))))
        except SourceError:
            examples.append(forth.Example(tuple(stack), (1, None, None, None)))
    problem = problem_of(source, examples)
    answers = [solved(s, len(examples)) for s in (Sat(problem), Backjumping(problem, 10_000))]
    assert type(answers[0]) is type(answers[1])
    assert all(isinstance(answer, Conflict) or fits(problem, answer) for answer in answers)


@pytest.mark.parametrize("seed", range(12))
def test_a_conflict_is_claimed_only_if_no_table_fits(seed):
    chance = random.Random(seed)
    words = [tuple(chance.choices(range(2), k=length)) for length in (1, 2, 3, 3, 4)]
    examples = [forth.Example((*word, len(word)), (chance.randrange(2),)) for word in words]
    source = "0 SWAP 0 DO { f: observe D0 D-1 -> choose 0 1 } NIP NIP LOOP"
    rows = list(itertools.product(range(2), repeat=2))
    tables = [
        Table(dict(zip(rows, d, strict=True))) for d in itertools.product([(0,), (1,)], repeat=4)
    ]
    problem = problem_of(source, examples)
    for solver in (Sat(problem), Backjumping(problem, 1000)):
        if isinstance(answer := solved(solver, len(examples)), Conflict):
            core = problem_of(source, [examples[index] for index in answer.examples])
            assert not any(fits(core, {"f": table}) for table in tables)
        else:
            assert fits(problem, answer)


def test_a_loop_is_unrolled_further_before_anything_is_called_impossible():
    source = "0 BEGIN DUP 100 / { observe D0 -> choose 0 1 } NIP WHILE 1+ REPEAT"
    problem = problem_of(source, [forth.Example((), (200,))])
    assert fits(problem, solved(Sat(problem), 1))
