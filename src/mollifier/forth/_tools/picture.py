"""The picture of the program counter over time (Figure 3.8)."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mollifier._runtime import outputs
from mollifier._runtime.files import PathLike
from mollifier._runtime.lazy import require
from mollifier.errors import MollifierError, printable
from mollifier.forth._evaluate import input_stack
from mollifier.forth._exact.program import Program
from mollifier.forth._language.instructions import Fused, Halt, Instruction, Jump

if TYPE_CHECKING:
    from mollifier.forth._sketch.module import Sketch

_FORMATS = (".png", ".svg", ".pdf")
_MOST_SOFT_STEPS = 1500
_MOST_ROWS = 300


def draw_trace(
    model: "Program | Sketch", stack: Iterable[int], path: PathLike, *, force: bool = False
) -> None:
    """Draw where the program counter is at each step, as a PNG, SVG or PDF file.

    A sketch shows the soft counter of the dense reference. A program without slots, a Python
    sketch, or a run too long for the reference, shows the exact machine's path.
    """
    if Path(path).suffix.lower() not in _FORMATS:
        raise MollifierError(f"cannot draw {path}. End the name in one of {', '.join(_FORMATS)}.")
    figures = require("matplotlib.figure", "plot")
    code, counters = _counters(model, stack)
    figure = figures.Figure(figsize=(11, 1.2 + 0.22 * len(code)), layout="constrained")
    axes = figure.subplots()
    extent = (0, counters.shape[1], len(code) - 0.5, -0.5)
    axes.imshow(
        counters,
        cmap="Blues",
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=extent,
        interpolation="nearest",
    )
    axes.set_yticks(
        range(len(code)), map(_label, code), family="monospace", size=8, parse_math=False
    )
    axes.set_xlabel("step")
    with outputs.writing(path, outputs.PICTURE, force=force) as temporary:
        figure.savefig(temporary, dpi=110)


def _counters(
    model: "Program | Sketch", given: Iterable[int]
) -> tuple[Sequence[Instruction], np.ndarray]:
    """The rows of the picture, and the counter's weight on each at each step."""
    machine, stack = model._machine(), input_stack(model, given)
    path = [at for at in machine.walk(stack) if not isinstance(machine.code[at], Jump)]
    if not isinstance(model, Program) and not model._signature and len(path) <= _MOST_SOFT_STEPS:
        from mollifier.forth._reference.unroll import Reference

        reference = Reference(sharpen=True)
        with model._inference():
            return reference._code(model), reference.counters(model, stack)[0].T.cpu().numpy()
    visited, rows = np.unique(np.array(path, dtype=int), return_inverse=True)
    if not 0 < len(visited) <= _MOST_ROWS:
        raise MollifierError(
            f"a picture shows 1 to {_MOST_ROWS} words; this run has {len(visited)}."
        )
    counters = np.zeros((len(visited), len(path)), dtype=np.uint8)
    counters[rows, np.arange(len(path))] = 1
    return [machine.code[at] for at in visited], counters


def _label(word: Instruction) -> str:
    if isinstance(word, Halt):
        return "halt"
    parts = word.body if isinstance(word, Fused) else [word]
    text = "jump" if isinstance(word, Jump) else " ".join(part.text for part in parts)
    return printable(f"{textwrap.shorten(text, 44, placeholder=' …')}  {word.span.line:>3}")
