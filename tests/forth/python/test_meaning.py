"""A compiled function must mean what it means to Python, on every machine."""

import copy
import random
import textwrap

import pytest
from hypothesis import given, settings, strategies as st

from mollifier import forth
from mollifier.errors import SourceError
from mollifier.forth._python.interpreter.machine import Interpreter, Pause

ERRORS = (ArithmeticError, LookupError, NameError, ValueError, AssertionError, TypeError)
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


# What only the interpreter runs: text (t), reals (r), dictionaries (d), None (o) and key=.
WIDER = {
    "n": [
        *["len({t})", "{d}[{t}]", "{d}.get({t}, {n})", "counts.pop({t}, {n})", "{t}.find({t})"],
        *["int({r})", "round({r})", "({o} or {n})", "max({l}, key=lambda v: v % 3)", "(c := {n})"],
        *["min({n}, {n}, key=abs)", "sum({d}.values())", "counts.setdefault({t}, {n})"],
        *["next((v for v in {l} if bump(v) > 2), {n})", "len([v for v in {l} if v < {n}])"],
        *[
            "sum(v * w for v in {l} for w in range(v % 3))",
            "choose([{n}, {n}], observe=[{t}, {o}])",
        ],
    ],
    "b": [
        *["({t} in {t})", "({t} < {t})", "({t} not in {d})", "({o} is None)", "({o} == {o})"],
        *["{t}.isalpha()", "({r} <= {n})", "({d} == {d})", "all(map(str.islower, {d}))"],
    ],
    "l": [
        *["sorted({l}, key=lambda v: bump(v) % 3, reverse={b})", "[*{l}, {n}]"],
        *["[len(w) for w in {t}.split()]", "list(filter(None, {l}))", "sorted(set({l}))"],
    ],
    "t": [
        *["({t} + {t})", "{t}[{n}]", "{t}[{n} :: -1]", "{t}.upper()", "str({o})", "({t} * 2)"],
        *["'-'.join({t}.split())", "{t}.replace({t}, 'q')", "max({d}, key=counts.get)"],
        *["f'«({n}):>3»«({r}):.1f»«text!r»'", "('%s %d' % ({t}, {n}))", "'«»!'.format({o})"],
    ],
    "r": ["({r} * {n})", "({n} / {n})", "({r} // 2)", "abs({r}) ** 0.5", "round({r}, 1)"],
    "o": ["{d}.get({t})", "({n} if {b} else None)", "xs.sort(key=lambda v: -v)"],
    "d": ["«{t}: {n}, **{d}»", "«k: v + 1 for k, v in {d}.items() if v»", "({d} | {d})"],
    "s": [
        *["counts[{t}] = {n}", "counts[{t}] += {n}", "del counts[{t}]", "del xs[{n}]", "del a"],
        *["text = {t}", "a, *ys = {l}", "xs[{n} :] = {l}", "if {b}: return {o}", "del ys[::2]"],
        "if {b}: return {t}, {r}, {d}",
    ],
}
WIDER_BLOCKS = [
    "try:\n{s}\n{s}\nexcept (KeyError, IndexError):\n{s}\nelse:\n{s}",
    "for text, b in sorted({d}.items(), key=lambda pair: pair[::-1]):\n{s}",
    "for text in {t}:\n{s}",
]
WIDER_FRAME = FRAME.replace("list[int]", "list[int], text: str, counts: dict").replace(
    "a < b", "a < b, text, counts"
)
LEAVES = {
    "n": ["a", "b", "0", "1", "2"],
    "b": ["a > b"],
    "l": ["xs", "ys"],
    "d": ["counts"],
    "t": ["text", "'a'", "'b'"],
    "r": ["0.5", "-1.25"],
    "o": ["None", "a"],
}


def written(chance, kind, depth, wider=False):
    forms = {"n": NUMBERS, "b": BOOLEANS, "l": LISTS, "s": STATEMENTS}.get(kind)
    if kind == "s" and depth > 2 and chance.random() < 0.6:
        forms = BLOCKS + WIDER_BLOCKS * wider
    elif kind != "s" and (depth <= 0 or chance.random() < 0.35):
        return chance.choice(LEAVES[kind])
    elif wider and (not forms or chance.random() < 0.6):
        forms = WIDER[kind]
    first, *holes = chance.choice(forms).split("{")
    text = first + "".join(written(chance, hole[0], depth - 1, wider) + hole[2:] for hole in holes)
    return textwrap.indent(text, "    ") if kind == "s" else text


def in_python(source, arguments):
    namespace = {"choose": lambda options, observe: options[0]}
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


def with_pauses(sketch, arguments):
    """Run as training does, from a copy of the state at each hole."""
    machine = Interpreter(sketch._script, None, (), 10**6)
    try:
        result = machine.run(arguments)
        while isinstance(result, Pause):
            machine.resume(result, 0)
            result = machine.resume(result, 0)
    except SourceError:
        return "error"
    return result


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_random_functions_with_text_and_dictionaries_run_alike(seed):
    chance = random.Random(seed)
    body = "\n".join(written(chance, "s", 4, wider=True) for _ in range(2))
    source = WIDER_FRAME.format(body).replace("«", "{").replace("»", "}")
    if not is_python(source):
        return  # Before 3.12 quotes cannot nest in an f-string, and := has its own rules.
    sketch = forth.sketch(source)
    for turn in range(5):
        numbers = *chance.choices(range(-2, 6), k=2), chance.choices(range(-3, 6), k=5 - turn)
        counts = dict(zip("abc"[: 3 - turn], numbers[2], strict=False))
        arguments = *numbers, "".join(chance.choices("ab C", k=turn + 1)), counts
        wanted = in_python(source, arguments)
        assert compiled(sketch, arguments) == with_pauses(sketch, arguments) == wanted, source


def is_python(source):
    try:
        return compile(source, "f", "exec")
    except SyntaxError:
        return False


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
        ("def f(xs): return xs[::-1], len(xs)", ("no annotation",)),
        ("def f(x): return x * 2", (1.5,)),
        ("def f(xs):\n for x in xs:\n  if x: return x", ([0, 0],)),
        ("from math import pow\ndef f(x: int): return pow(x, 2)", (3,)),
        ("import math as m\ndef f(x: float, *, k=m.pi): return m.floor(k * m.sqrt(x))", (9.0,)),
        (
            "def f(t: str):\n from collections import Counter\n return Counter(t).most_common(2)",
            ("banana",),
        ),
        (
            "from operator import itemgetter\nR = {'a': 2, 'b': 1}\n"
            "def f(n): return sorted(R.items(), key=itemgetter(n))",
            (1,),
        ),
        (
            "def f(t: str):\n try: return g(t)\n except ValueError as e: return str(e)\n"
            "def g(t): raise ValueError(f'bad {t}')",
            ("x",),
        ),
        (
            "def f(n): return [g(1.5) for g in [add(k) for k in range(n)]]\n"
            "add = lambda k: lambda x: x + k",
            (3,),
        ),
    ],
)
def test_results_have_pythons_values_and_types(source, arguments):
    assert repr(forth.sketch(source).run(*arguments)) == repr(in_python(source, arguments))


@pytest.mark.parametrize(
    ("line", "underlined", "words"),
    [
        ("é = b'x'", "b'x'", "cannot use bytes"),
        ("print(x)", "print", "cannot use print"),
        ("import os", "import os", "the module os"),
        ("class A: pass", "class A: pass", "cannot use class"),
        ("yield x", "yield x", "cannot use yield"),
        ("return xs.__class__", "xs.__class__", r"cannot use \.__class__"),
        ("return '{0.real}'.format(x)", "'{0.real}'.format(x)", "a name or a number"),
        ("return {'a': 1}['b']", "{'a': 1}['b']", "KeyError: 'b'"),
        ("return 'ab' * 10**12", "'ab' * 10**12", "max-cells"),
        ("return format(x, '9999999999')", "format(x, '9999999999')", "max-cells"),
        ("return 0.5 + 9**9**9", "9**9**9", "max-bits"),
        ("return constant(x)", "constant(x)", "a fixed number"),
        ("return y", "y", "cannot use y"),
        ("return xs[x]", "xs[x]", "index out of range"),
        ("return xs.pop() + xs.pop()", "xs.pop()", "index out of range"),
        ("assert x < 3, 'too large'", "assert x < 3, 'too large'", "too large"),
        ("return choose(xs)", "xs", "fixed"),
        ("return choose([0, 1], observe=[xs])", "choose([0, 1], observe=[xs])", "found list"),
        ("return choose([0, min])", "0", "not a function"),
    ],
)
def test_errors_underline_their_cause(line, underlined, words):
    with pytest.raises(SourceError, match=words) as caught:
        forth.sketch(f"def f(x: int, xs: list[int]):\n    {line}\n    return 0").run(5, [1])
    span = caught.value.span
    assert (span.line, span.text[span.start : span.end]) == (2, underlined)
