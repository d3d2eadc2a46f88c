"""∂4: Forth programs with holes, trained from examples and then run exactly.

Names load on first use, so `Program` needs neither PyTorch nor NumPy.
"""

from typing import TYPE_CHECKING

from mollifier._lazy import exports

if TYPE_CHECKING:
    from mollifier.forth._cells import Vector
    from mollifier.forth._evaluate import Accuracy, evaluate
    from mollifier.forth._examples import Example, read_examples
    from mollifier.forth._explain import Explanation, SlotTable, explain
    from mollifier.forth._export import export
    from mollifier.forth._invert import invert
    from mollifier.forth._limits import Limits
    from mollifier.forth._outcome import Outcome
    from mollifier.forth._picture import draw_trace
    from mollifier.forth._program import Program
    from mollifier.forth._reference import Reference
    from mollifier.forth._settings import Settings
    from mollifier.forth._sketch import Sketch
    from mollifier.forth._trace import Step, trace
    from mollifier.forth._train import Training, train

_HOMES = {
    "Accuracy": "_evaluate",
    "Example": "_examples",
    "Explanation": "_explain",
    "Limits": "_limits",
    "Outcome": "_outcome",
    "Program": "_program",
    "Reference": "_reference",
    "Settings": "_settings",
    "Sketch": "_sketch",
    "SlotTable": "_explain",
    "Step": "_trace",
    "Training": "_train",
    "Vector": "_cells",
    "draw_trace": "_picture",
    "evaluate": "_evaluate",
    "explain": "_explain",
    "export": "_export",
    "invert": "_invert",
    "read_examples": "_examples",
    "trace": "_trace",
    "train": "_train",
}

__all__ = [
    "Accuracy",
    "Example",
    "Explanation",
    "Limits",
    "Outcome",
    "Program",
    "Reference",
    "Settings",
    "Sketch",
    "SlotTable",
    "Step",
    "Training",
    "Vector",
    "draw_trace",
    "evaluate",
    "explain",
    "export",
    "invert",
    "read_examples",
    "trace",
    "train",
]

if not TYPE_CHECKING:
    __getattr__ = exports(__name__, _HOMES)
