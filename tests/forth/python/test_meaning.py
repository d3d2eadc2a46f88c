"""A compiled function must mean what it means to Python, on every machine."""

import copy
import random
import textwrap

import pytest
from hypothesis import given, settings, strategies as st

from mollifier import forth
from mollifier.errors import SourceError

ERRORS = (ArithmeticError, LookupError, NameError, ValueError, AssertionError)
NUMBERS = [
    *(f"({{n}} {op} {{n}})" for op in ["+", "-", "*", "//", "%", "&", "|", "^", "and", "or"]),
    *["-{n}", "~{n}", "abs({n})", "min({n}, {n})", "max({n}, {n}, {n})", "({n} if {b} else {n})"],
    *["({n} % 9) ** 2", "({n} >> 1)", "({n} << 2)", "len({l})", "{l}[{n}]", "sum({l})", "max({l})"],
    *["{l}.count({n})", "xs.pop()", "depth({l})", "int({b})", "divmod({n}, 3)[1]", "bump({n})"],
]
BOOLEANS = [
    *(f"({{n}} {op} {{n}})" for op in ["<", "<=", "==", "!="]),
    *["({n} < {n} <= {n})", "(not {l})", "({b} and {b})", "({b} or {b})", "({n} in {l})"],
    *["({l} == {l})", "({l} < {l})", "any(v > {n} for v in {l})", "(({n}, {n}) >= ({n}, 1))"],
]
LISTS = [
    *["[{n}, {n}]", "({l} + {l})", "{l}[{n} :]", "{l}[: {n} : -1]", "{l}[{n} : {n} : 2]"],
    *["({l} * 2)", "sorted({l})", "[v + {n} for v in {l} if v != {n}]", "list(reversed({l}))"],
    *["list(range({n} % 4, {n} % 7 - 3, -2))", "({l} or {l})", "[v * w for v, w in zip({l}, {l})]"],
]
STATEMENTS = [
    *["a = {n}", "b += {n}", "a, b = {n}, {n}", "ys = {l}", "xs[{n}] = {n}", "ys[-1] -= {n}"],
    *["xs.append({n})", "ys.insert({n}, {n})", "xs += {l}", "xs.reverse()", "a, b = {l}"],
    *["xs[0], ys[a], a = b, a, 1", "if {b}: return {n}, xs, ys, True", "c = {n}", "if {b}: a = c"],
]
BLOCKS = [
    "if {b}:\n{s}\nelse:\n{s}",
    "for a in range({n} % 4):\n{s}\n    if {b}: continue\n{s}",
    "for b in range(3, {n} % 4, -1):\n{s}\n    if {b}: break\nelse:\n{s}",
    "for a, b in enumerate(xs):\n    if a > 3: break\n{s}",
    "while fuel and {b}:\n    fuel -= 1\n{s}",
    "while fuel:\n    fuel -= 1\n    if {b}: continue\n{s}\n    if {b}: break",
]
FRAME = """
def f(a: int, b: int, xs: list[int]):
    ys, fuel = xs, 4
    def bump(by):
        nonlocal b
        b += by
        return b
    if a == 5: c = 1
{}
    return a + b, xs, ys, a < b

def depth(items):
    return 0 if not items else depth(items[1:]) * 2 + items[0]
"""


def written(chance, kind, depth):
    if kind == "s":
        forms = BLOCKS if depth > 2 and chance.random() < 0.6 else STATEMENTS
    elif depth <= 0 or chance.random() < 0.35:
        return chance.choice(
            {"n": ["a", "b", "0", "1", "2"], "b": ["a > b"], "l": ["xs", "ys"]}[kind]
        )
    else:
        forms = {"n": NUMBERS, "b": BOOLEANS, "l": LISTS}[kind]
    first, *holes = chance.choice(forms).split("{")
    text = first + "".join(written(chance, hole[0], depth - 1) + hole[2:] for hole in holes)
    return textwrap.indent(text, "    ") if kind == "s" else text


def in_python(source, arguments):
    namespace = {}
    exec(source, namespace)
    try:
        return namespace["f"](*copy.deepcopy(arguments))
    except ERRORS:
        return "error"


def compiled(sketch, arguments):
    try:
        return sketch.run(*arguments)
    except SourceError:
        return "error"


@settings(max_examples=100)
@given(st.integers(0, 10**6))
def test_random_functions_run_alike_both_ways(seed):
    chance = random.Random(seed)
    source = FRAME.format("\n".join(written(chance, "s", 4) for _ in range(2)))
    sketch = forth.sketch(source)
    if seed % 25 == 1:
        sketch.program._executable.steps_before_compiling = 0
    for turn in range(5):
        arguments = *chance.choices(range(-2, 6), k=2), chance.choices(range(-3, 6), k=5 - turn)
        wanted = in_python(source, arguments)
        assert compiled(sketch, arguments) == wanted, source
        if wanted != "error" and turn == 1 and seed % 2:
            assert sketch(*arguments).loss([wanted]).item() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("def f(n): return 1 if n < 2 else n * f(n - 1)", (30,)),
        ("def f(n): return n == 0 or g(n - 1)\ndef g(n): return n != 0 and f(n - 1)", (7,)),
        (
            "def f(m: list[list[int]]): return [[r[i] for r in m] for i in range(2)]",
            ([[1, 2], [3, 4]],),
        ),
        ("def f(p: tuple[int, list[bool]], k=2): return p[1] * k, p[0] > k", ((3, [True, False]),)),
        ("def f(t: tuple[int, ...]): return t[::-1] + (9,), (1, 2) + (True,)", ((1, 2, 3),)),
        ("def f(xs): return sorted([(x % 3, x) for x in xs], reverse=True)", ([4, 9, 5, 7],)),
        ("def f(xs): return xs[0] + f(xs[1:]) if xs else 0", ([3, 4],)),
        ("def f(n):\n rows = [[0] * 2] * n\n rows[0][1] = 7\n return rows", (3,)),
        ("T = [(1, 2), (3, 4)]\ndef f(i):\n a, b = T[i]\n return [b, a]", (-1,)),
        (
            "def f(x): return [x for x in x if x], g(b=1, a=5)\ndef g(a, b): return a - b",
            ([0, 2],),
        ),
        ("def f(xs: list[int]):\n for x in xs:\n  if x: xs.append(x - 1)\n return xs", ([2, 1],)),
        ("def f(n):\n out = []\n for i in range(n):\n  out.append([i] * i)\n return out", (4,)),
    ],
)
def test_results_have_pythons_values_and_types(source, arguments):
    assert repr(forth.sketch(source).run(*arguments)) == repr(in_python(source, arguments))


@pytest.mark.parametrize(
    ("line", "underlined", "words"),
    [
        ("return x / 2", "x / 2", "//"),
        ("return 0.5", "0.5", "float"),
        ("é = {1: 2}", "{1: 2}", "this expression"),
        ("print(x)", "print(x)", "cannot call print"),
        ("import math", "import math", "this statement"),
        ("x = [x]", "x", "found list.int. where the sketch has int"),
        ("return y", "y", "cannot use y"),
        ("return xs[x]", "xs[x]", "index out of range"),
        ("return xs.pop() + xs.pop()", "xs.pop()", "index out of range"),
        ("assert x < 3, 'too large'", "assert x < 3, 'too large'", "too large"),
        ("return choose(xs)", "xs", "fixed"),
        ("return choose([0, 1], observe=[xs])", "xs", "found list"),
        ("return choose([0, min])", "0", "not a function"),
        ("return sorted(xs, key=abs)", "key=abs", "this argument"),
        ("a, *b = xs", "*b", "can assign"),
    ],
)
def test_errors_underline_their_cause(line, underlined, words):
    with pytest.raises(SourceError, match=words) as caught:
        forth.sketch(f"def f(x: int, xs: list[int]):\n    {line}\n    return 0").run(5, [1])
    span = caught.value.span
    assert (span.line, span.text[span.start : span.end]) == (2, underlined)
