import json
import random
import shutil
import subprocess
from importlib import resources
from pathlib import Path

import pytest
from hypothesis import strategies as st

from mollifier import forth
from mollifier.reproduce._forth import sorting

SKETCHES = Path(str(resources.files("mollifier") / "examples" / "forth"))


@pytest.fixture(scope="session")
def sketches():
    return SKETCHES


@pytest.fixture(scope="session")
def sorter():
    """A trained COMPARE sketch, which tests must not change."""
    sketch = forth.Sketch.from_file(SKETCHES / "sort-compare.d4")
    forth.train(sketch, sorting(200, 3, random.Random(0)), settings=forth.Settings(order=False))
    return sketch


@pytest.fixture
def sorter_file(sorter, tmp_path):
    sorter.save(tmp_path / "sort.mollifier")
    return tmp_path / "sort.mollifier"


@pytest.fixture
def write_examples(tmp_path):
    def write(name, examples):
        lines = [json.dumps({"input": e.input, "output": e.output}) + "\n" for e in examples]
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    return write


@pytest.fixture(scope="session")
def gforth(tmp_path_factory):
    """Runs source in Gforth on an input stack, and gives the stack that it leaves."""
    if shutil.which("gforth") is None:
        pytest.skip("Gforth is not installed")
    path = tmp_path_factory.mktemp("gforth") / "program.fs"

    def run(source, stack=()):
        path.write_text(f"{' '.join(map(str, stack))}\n{source}\n")
        show = ": show-all depth 0 ?do . loop ; show-all bye"
        done = subprocess.run(
            ["gforth", path, "-e", show],
            capture_output=True,
            text=True,
            timeout=20,
            stdin=subprocess.DEVNULL,
            check=True,
        )
        return [int(cell) for cell in reversed(done.stdout.split())]

    return run


# Each phrase with the cells that it needs, and how it changes the depth.
_MOVES = {
    "DUP": (1, 1),
    "DROP": (1, -1),
    "SWAP": (2, 0),
    "OVER": (2, 1),
    "NIP": (2, -1),
    "TUCK": (2, 1),
    "ROT": (3, 0),
    "-ROT": (3, 0),
    "2DUP": (2, 2),
    "2DROP": (2, -2),
    "2SWAP": (4, 0),
    "2OVER": (4, 2),
    ">R R@ R>": (1, 1),
    "2>R 2R@ 2R> 2DROP": (2, 0),
    "V !": (1, -1),
    "V @": (0, 1),
    "3 MOD CELLS A + @": (1, 0),
    "3 MOD CELLS A + !": (2, -2),
}
_SMALL_RESULTS = {  # Whatever the machine, these keep every cell from 0 to 6.
    **{f"{word} 7 MOD": (2, -1) for word in ["+", "*", "- ABS", "MIN", "MAX", "AND", "OR", "XOR"]},
    **{f"{word} ABS": (2, -1) for word in ["<", ">", "=", "<>", "<=", ">="]},
    **{f"{word} 7 MOD": (1, 0) for word in ["1+", "2*", "2/", "0= ABS", "0> ABS", "TWICE"]},
    "1+ /": (2, -1),
    "1+ MOD": (2, -1),
    "1+ /MOD": (2, 0),
    **{str(number): (0, 1) for number in range(7)},
}
_SIGNED = {
    "-": (2, -1),
    "+": (2, -1),
    "NEGATE": (1, 0),
    "1-": (1, 0),
    "0< ABS": (1, 0),
    "-3 /": (1, 0),
    "-4 MOD": (1, 0),
    "-9": (0, 1),
    "V +!": (1, -1),
}
_PRELUDE = "VARIABLE V 0 V ! CREATE A 4 , 0 , 2 ,\n: TWICE DUP IF 2* EXIT THEN 1+ ;\n"


@st.composite
def _block(draw, phrases, depth, nesting, controls):
    """Words that leave the stack as deep as they found it."""
    words, start = [], depth
    for _ in range(draw(st.integers(1, 7 - 2 * nesting))):
        if nesting < 2 and controls and draw(st.integers(0, 3)) == 0:
            bodies = [draw(_block(phrases, depth, nesting + 1, controls)) for _ in range(2)]
            words.append(draw(st.sampled_from(controls)).format(*bodies))
            continue
        fitting = [w for w, (needs, adds) in phrases.items() if needs <= depth and depth + adds > 0]
        words.append(draw(st.sampled_from(fitting)))
        depth += phrases[words[-1]][1]
    return " ".join(words + ["NIP"] * (depth - start) + ["DUP"] * (start - depth))


_CERTAIN_CONTROL = ["2 0 DO {} LOOP", "0 0 ?DO {} LOOP", "1 IF {} ELSE {} THEN"]
_CONTROL = [
    *_CERTAIN_CONTROL,
    "DUP IF {} THEN",
    "DUP 2 < IF {} ELSE {} THEN",
    "DUP 3 MOD 0 ?DO {} I + 7 MOD LOOP",
    "3 0 DO {} DUP 1 = IF LEAVE THEN LOOP",
    "2 BEGIN DUP WHILE 1- >R {} R> REPEAT DROP",
    "2 BEGIN 1- >R {} R> DUP 0= UNTIL DROP",
]


@pytest.fixture(scope="session")
def programs():
    """Strategies for programs that take three cells, end, and mean the same in Gforth."""

    def strategy(*, signed=False, extra=None, certain_control=False):
        phrases = _MOVES | _SMALL_RESULTS | (_SIGNED if signed else {}) | (extra or {})
        body = _block(phrases, 3, 0, _CERTAIN_CONTROL if certain_control else _CONTROL)
        return body.map(lambda words: f"{_PRELUDE}: MAIN {words} ;\nMAIN V @")

    return strategy
