"""The compiler and the exact machine."""

import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies as st

from mollifier import MollifierError, forth
from mollifier.errors import SourceError
from mollifier.forth._language import vocabulary
from mollifier.forth._language.parse import RESERVED

STACKS = st.lists(st.integers(-6, 6), min_size=3, max_size=3)


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("", []),
        ("7 2 - 7 2 / -7 2 / -7 2 MOD", [5, 3, -4, 1]),
        ("1 2 < 1 2 > 2 2 = TRUE FALSE", [1, 0, 1, 1, 0]),
        ("5 >R @R r@ R> nop", [5, 5, 5]),
        ("-3 IF 1 ELSE 2 THEN 0 IF 3 THEN", [1]),
        ("3 0 DO 2 0 DO J I + LOOP LOOP", [0, 1, 1, 2, 2, 3]),
        (": F DUP IF DUP 1- f * ELSE 1+ THEN ; 25 F", [15511210043330985984000000]),
        (": F DUP IF 1- RECURSE 1+ THEN ; 100000 F", [100000]),
        (": F 9 0 DO I 4 = IF I UNLOOP EXIT THEN LOOP -1 ; F", [4]),
        (": A 1 ; : B A ; : A 2 ; A B", [2, 1]),
        ("VARIABLE A CREATE B 4 ALLOT CREATE C ALLOT 2 VARIABLE D A B C D", [0, 1, 5, 7]),
        ("2 3 * CONSTANT SIX CREATE T SIX CELLS ALLOT VARIABLE U SIX U", [6, 6]),
        ("CREATE T 7 , 8 , T CELL+ @", [8]),
        ("9 3 ! 3 @", [9]),
        ("MACRO: UNLESS 0= IF ; MACRO: TWO 1 1 + ; 0 UNLESS TWO THEN", [2]),
        ("1 ( 2\n3 ) 4 \\ 5\n(6 -- 7) 8 \\9", [1, 4, 8]),
        (": (HELPER) 3 ; (helper)", [3]),
        ("\ufeff1\t2\u00a03\r\n+", [1, 5]),
    ],
)
def test_programs_give_their_results(source, result):
    assert forth.Program(source).run() == result


@pytest.mark.parametrize(
    ("source", "underlined", "words"),
    [
        ("1 2 SWPA", "SWPA", "Did you mean SWAP"),
        (": A B ; : B 1 ;", "B", "defined further down"),
        ("1 .", ".", "no printing words"),
        ("1 IF 2", "IF", "Add THEN before the program ends"),
        (": F 1 IF 2 ;", "IF", "Add THEN before the ;"),
        ("1 THEN", "THEN", "no IF"),
        ("BEGIN 1 WHILE LOOP", "WHILE", "Add REPEAT"),
        (": A : B ; ;", ":", "inside the :"),
        ("1 ( never", "(", "never closed"),
        (": 5 1 ;", "5", "needs a name"),
        ("LEAVE", "LEAVE", "only inside"),
        ("DUP CONSTANT N", "CONSTANT", "needs a number"),
        ("MACRO: A B ; MACRO: B 1 A ; A", "A", "expands for ever: A uses B uses A"),
        ("1 +", "+", "underflow"),
        ("1 2 ROT", "ROT", "underflow"),
        (": F R> ; 1 >R F", "R>", "return stack"),
        (": F 1 >R ; F", ";", "still on the return stack"),
        ("1 0 /", "/", "division by zero"),
        ("VARIABLE A A 1+ @", "@", "outside the heap"),
        ("VARIABLE A 1 -1 !", "!", "outside the heap"),
        ("1 ABORT", "ABORT", "aborted"),
        ("{ static -> choose 1 2 }", "{ static -> choose 1 2 }", "not been trained"),
        ("{ observe D1 -> choose 1 2 }", "D1", "not a cell"),
        ("{ observe D0 -> softmax -> choose 1 }", "softmax", "linear N"),
        ("{ observe D0 -> linear 0 -> choose 1 }", "linear", "size"),
        ("{ static -> permute D0 D0 }", "D0", "twice"),
        ("{ static -> choose IF }", "IF", "cannot be an option"),
        ("{ static -> choose 1 2", "{", "never closed"),
        (
            "{ a: static -> choose 1 } {a: static -> choose 1 2}",
            "{a: static -> choose 1 2}",
            "shape",
        ),
    ],
)
def test_errors_underline_their_cause(source, underlined, words):
    with pytest.raises(SourceError) as caught:
        forth.Program(source).run()
    span = caught.value.span
    assert source[span.start : span.end] == underlined
    assert words in str(caught.value)


def test_a_loop_from_its_own_limit_suggests_the_checked_form():
    with pytest.raises(SourceError, match=r"(?s)step limit.*\?DO.*--max-steps") as caught:
        forth.Program("0 0 DO LOOP", limits=forth.Limits(max_steps=5000)).run()
    assert caught.value.span.column == 5


def test_the_step_limit_allows_exactly_that_many_steps():
    assert forth.Program("1 2 +", limits=forth.Limits(max_steps=3)).run() == [3]
    with pytest.raises(SourceError, match="step limit of 2"):
        forth.Program("1 2 +", limits=forth.Limits(max_steps=2)).run()


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ("-> tanh -> linear 70", [(70, "tanh")]),
        ("-> linear 9 -> sigmoid -> linear 4 -> relu", [(9, "sigmoid"), (4, "relu")]),
        ("->linear 9->linear 4", [(9, None), (4, None)]),
        ("→ tanh", [(64, "tanh")]),
    ],
)
def test_each_activation_pairs_with_a_size(layers, expected):
    [slot] = forth.Program(f"{{observe D0 R-1 {layers} -> permute D0 R0}}")._tree.slots
    assert list(slot.layers) == expected


@settings(max_examples=80)
@given(data=st.data(), stack=STACKS)
def test_random_programs_agree_with_gforth(gforth, programs, data, stack):
    source = data.draw(programs(signed=True))
    try:
        ours = forth.Program(source).run(stack)
    except SourceError as error:
        assert "division by zero" in error.problem  # noqa: PT017
        with pytest.raises(subprocess.CalledProcessError):
            gforth(source, stack)
    else:
        assert ours == gforth(source, stack)


_FRAGMENTS = [
    *sorted(vocabulary.NAMES | RESERVED),
    *("A", "B", "0", "1", "-2", "(", ")", "\\", "\n", ": A", "MACRO: B", "VARIABLE A"),
    *("->", "a:", "observe", "static", "linear", "tanh", "choose", "permute", "manipulate"),
    *("D0", "R-1", "H0", "{ observe D0 ->", "{ static -> choose"),
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(_FRAGMENTS) | st.text(max_size=3), max_size=14))
def test_any_text_gives_a_stack_or_one_of_our_errors(words):
    limits = forth.Limits(max_steps=500)
    try:
        stack = forth.Program(" ".join(words), limits=limits).run([1, 2, 3])
    except MollifierError as error:
        assert "<source>:" in str(error)  # noqa: PT017
    else:
        assert all(type(cell) is int for cell in stack)


def test_a_stack_must_hold_whole_numbers():
    with pytest.raises(MollifierError, match="whole numbers"):
        forth.Program("1+").run([1.5])


def test_the_exact_machine_starts_without_numpy_or_torch(tmp_path):
    (tmp_path / "p.fs").write_text("DUP *")
    script = (
        "import sys; from mollifier.cli import main;"
        f"main(['forth', 'run', {str(tmp_path / 'p.fs')!r}, '--stack', '7']);"
        "print({'torch', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "49\nset()\n"
