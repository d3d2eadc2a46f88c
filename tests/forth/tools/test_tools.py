"""Tables, exported code, traces and backward execution."""

import itertools
import subprocess

import pytest
import torch
from hypothesis import given, settings, strategies as st

from mollifier import MollifierError, forth

SLOTS = {
    "{ observe D0 D-1 -> choose NOP SWAP }": (2, 0),
    "{ static -> choose MIN MAX NIP DROP > }": (2, -1),
    "{ shared: observe D-2 -> choose 0 1 2 }": (3, 1),
    "{ shared: observe V -> choose 5 6 3 }": (0, 1),
    "{ observe D-1 V -> tanh -> manipulate D0 V }": (2, 0),
    "2>R { observe R-1 D0 -> permute R-1 H2 D0 } 2R>": (3, 0),
    ">R { observe R0 V -> choose DUP 4 R@ } R>": (2, 1),
}


def scrambled(source, **options):
    torch.manual_seed(0)
    sketch = forth.Sketch(source, **options)
    for parameter in sketch.parameters():
        torch.nn.init.normal_(parameter)
    return sketch


def test_a_table_marks_the_inputs_that_training_never_saw(tmp_path):
    sketch = forth.Sketch("{ observe D0 D-1 -> choose NOP SWAP }")
    pairs = [pair for pair in itertools.product(range(3), repeat=2) if pair != (0, 2)]
    forth.train(sketch, [(pair, sorted(pair)) for pair in pairs])
    sketch.save(tmp_path / "model")
    [table] = forth.explain(forth.Sketch.load(tmp_path / "model")).slots
    assert table.unseen == {(2, 0)}
    assert (table.decisions[0, 1], table.decisions[1, 0]) == ("SWAP", "NOP")
    assert "2         NOP(?)" in str(table)
    assert forth.explain(sketch, [([0, 2], [0, 2])]).slots[0].unseen == {(b, a) for a, b in pairs}


def test_names_stay_text_in_notebooks_and_terminals():
    name = "<img/src=x>\x1b"
    explanation = forth.explain(scrambled(f": {name} ; {{ observe D0 -> choose {name} }}"))
    assert "<img" not in explanation._repr_html_()
    assert "&lt;img" in explanation._repr_html_()
    assert "\x1b" not in str(explanation)


def test_a_slot_that_cannot_be_a_table_says_why():
    wide = scrambled("{ observe D0 D-1 D-2 D-3 D-4 D-5 -> choose 0 1 }")
    seeing = scrambled("{ observe D0 -> choose 0 1 } NIP", vector_size=2)
    seeing.run([forth.Vector(torch.ones(2))])
    for sketch, reason in [(wide, "combinations"), (seeing, "vectors")]:
        assert reason in str(forth.explain(sketch))
        with pytest.raises(MollifierError, match=reason):
            forth.export(sketch)


@settings(max_examples=40)
@given(data=st.data(), stack=st.lists(st.integers(0, 6), min_size=3, max_size=3))
def test_exported_code_gives_the_same_results_here_and_in_gforth(gforth, programs, data, stack):
    source = data.draw(programs(extra=SLOTS))
    sketch = scrambled(f"{source} {data.draw(st.sampled_from(list(SLOTS)))}", width=7)
    code = forth.export(sketch)
    assert "{" not in code
    assert gforth(code, stack) == forth.Program(code).run(stack) == sketch.run(stack)


@pytest.mark.parametrize(
    "source",
    [
        "2DUP < 5 * -ROT 0= TRUE",
        ": main 1+ ; : ABS 7 ; : main 2* ; : é) 3 ; main ABS é) 1 1 =",
        ": F DUP IF 1- { static -> choose F F } 2 + THEN ; F",
        ">R 1 >R 2",
        "7 200 ! 200 @ 100 @",
        "MACRO: BOTH 1 2 ; : F { observe D0 -> choose BOTH EXIT } 9 ; F SWAP F",
    ],
)
def test_export_bridges_the_differences_from_gforth(gforth, source):
    sketch = scrambled(source)
    assert gforth(forth.export(sketch), [0, 4]) == sketch.run([0, 4])


def test_an_exported_sorter_sorts_and_refuses_what_it_never_learned(gforth, sorter):
    code = forth.export(sorter)
    assert gforth(code, [*range(10), *range(10), 20]) == sorted([*range(10)] * 2, reverse=True)
    with pytest.raises(MollifierError, match="aborted"):
        forth.Program(code).run([3, 12, 2])


def test_a_trace_has_an_entry_for_each_step():
    steps = list(forth.trace(forth.Program(": F >R R> ;\n2 F"), [5]))
    assert steps == [
        ("2", 2, [5, 2], []),
        ("F", 2, [5, 2], []),
        (">R", 1, [5], [2]),
        ("R>", 1, [5, 2], []),
        (";", 1, [5, 2], []),
    ]


def test_the_counter_is_drawn_for_programs_and_models(sorter, tmp_path):
    pytest.importorskip("matplotlib")
    forth.draw_trace(sorter, [1, 2, 2], tmp_path / "model.png")
    forth.draw_trace(forth.Program(": $x^$ 1+ ; $x^$"), [1], tmp_path / "program.svg")
    assert (tmp_path / "model.png").read_bytes().startswith(b"\x89PNG")
    assert "$x^$" in (tmp_path / "program.svg").read_text()
    with pytest.raises(MollifierError, match=r"\.png"):
        forth.draw_trace(sorter, [1, 1], tmp_path / "trace.doc")


@pytest.mark.parametrize(
    ("source", "stack", "output"),
    [
        ("* 1+", [None, 4], [29]),
        ("30 -", [None], [9]),
        ("9 +", [None], [2]),
        ("0 SWAP 0 DO I + LOOP", [None], [21]),
        ("2DUP + -ROT *", [None, None], [17, 72]),
        (
            "1+ >R 2* >R 3 + >R 1- >R NEGATE ABS >R 2/ R> R> R> R> R>",
            [None] * 6,
            [4, 9, 8, 7, 6, 5],
        ),
        ("1+", [1], [2]),
    ],
)
def test_an_input_is_found_for_an_output(source, stack, output):
    program = forth.Program(source)
    found = forth.invert(program, stack, output)
    assert program.run(found) == output
    assert all(given in (None, cell) for given, cell in zip(stack, found, strict=True))


def test_a_trained_model_runs_backwards(sorter):
    found = forth.invert(sorter, [None, 4, None, None, None, None, None, 7], [9, 8, 6, 4, 3, 1, 0])
    assert sorted(found[:-1]) == [0, 1, 3, 4, 6, 8, 9]


def test_no_input_is_claimed_where_there_is_none():
    assert forth.invert(forth.Program("2*"), [None], [7]) is None
    assert forth.invert(forth.Program("1+"), [None], [7], width=5) is None


@pytest.mark.parametrize("address", [-1, 2])
def test_exported_code_keeps_the_bounds_of_the_heap(gforth, address):
    code = forth.export(forth.Program("CREATE T 5 , 6 , T + @"))
    assert gforth(code, [1]) == [6]
    with pytest.raises(subprocess.CalledProcessError):
        gforth(code, [address])
