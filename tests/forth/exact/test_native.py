"""Machine code must do just what the Python machine does: results, errors and counts of steps."""

import itertools
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies as st

from mollifier import forth
from mollifier.errors import SourceError
from mollifier.forth._exact.tables import Comparison, Filled, Table, domains
from mollifier.forth._language.instructions import STANDARD_OPERATORS, Operator
from mollifier.forth._language.vocabulary import NAMES

EDGES = [0, 1, -1, 7, -7, 2**31, 2**62, 2**63 - 1, -(2**63), 1 - 2**63, 2**63, -(2**70)]
SLOTS = {
    "{ observe D0 D-1 -> choose NOP SWAP }": (2, 0),
    "{ static -> choose MIN MAX NIP DROP > }": (2, -1),
    "{ shared: observe D-2 -> choose 0 1 2 }": (3, 1),
    "{ observe D-1 V -> manipulate D0 V }": (2, 0),
    "2>R { observe R-1 D0 -> permute R-1 H2 D0 } 2R>": (3, 0),
}


def assert_alike(source, stacks, *, rules=False, **limits):
    def results(patience):
        program = forth.Program(source, limits=forth.Limits(**limits))
        program._executable.steps_before_compiling = patience
        decider = Filled(random_filling(program, rules), range(7))
        machine, found = program._machine(None, decider), []
        for stack in stacks:
            try:
                found.append((machine.run(stack), machine.steps))
            except SourceError as error:
                found.append(str(error))
        assert (machine._native is not None) == (patience == 0)
        return found, [decider.seen(slot.name) for slot in program._tree.slots]

    assert results(0) == results(10**9)


def random_filling(program, rules):
    chance, filling = random.Random(0), {}
    for slot in program._tree.slots:
        pair = (Comparison(0, 1), Comparison(1, constant=3)) * (rules and len(slot.observed) == 2)
        keys = itertools.product(range(-1, 7), repeat=len(slot.observed))
        entries = {key: tuple(map(chance.choice, domains(slot, range(7)))) for key in keys}
        filling[slot.name] = Table(entries, pair)
    return filling


@pytest.mark.parametrize("name", STANDARD_OPERATORS)
def test_arithmetic_at_the_edges_of_64_bits(name):
    stacks = itertools.product(EDGES, repeat=Operator(None, name).arity)
    assert_alike(f"{name} >R R@ R>", list(stacks))


@settings(max_examples=25)
@given(data=st.data(), rules=st.booleans(), max_steps=st.sampled_from([9, 40, 10**6]))
def test_random_sketches(programs, data, rules, max_steps):
    stacks = data.draw(st.lists(st.lists(st.integers(-1, 7), max_size=4), min_size=5, max_size=9))
    source = data.draw(programs(signed=True, extra=SLOTS))
    assert_alike(source, [[1, 2, 3], *stacks], rules=rules, max_steps=max_steps)


@settings(max_examples=40)
@given(st.lists(st.sampled_from(sorted(NAMES - {"DO"} | {"3", "300"})), max_size=6))
def test_any_words_in_a_loop_in_a_definition(words):
    source = f": F 2 0 DO {' '.join(words)} LOOP ; F"
    assert_alike(source, [[], [1, 2], [5, 0, 3, 2, 1, 4, 9, 9]], max_steps=500)


@pytest.mark.parametrize(
    "source",
    ["1 200 0 DO 3 * LOOP", "0 0 DO LOOP", f"{2**64} 1+", ": F 1 >R ; F", "DROP " * 600],
    ids=range(5),
)
def test_python_takes_over_where_machine_code_cannot_go_on(source):
    assert_alike(source, [[], [1] * 700], max_steps=5000)


def test_a_long_run_turns_to_machine_code_by_itself_and_a_short_one_does_not():
    script = """if True:
        import sys
        from mollifier import forth
        program = forth.Program("0 SWAP 0 DO I + LOOP")
        assert program.run([1000]) == [499500] and "llvmlite" not in sys.modules
        assert program.run([5_000_000]) == [sum(range(5_000_000))] and "llvmlite" in sys.modules
        assert "numpy" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
