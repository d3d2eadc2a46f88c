"""∂4: Forth programs with holes, trained from examples and then run exactly.

Names load on first use, so `Program` needs neither PyTorch nor NumPy.
"""

from typing import TYPE_CHECKING

from mollifier._runtime.lazy import exports

if TYPE_CHECKING:
    from mollifier.forth._cells import Vector as Vector
    from mollifier.forth._evaluate import Accuracy as Accuracy, evaluate as evaluate
    from mollifier.forth._examples import Example as Example, read_examples as read_examples
    from mollifier.forth._explain import (
        Explanation as Explanation,
        SlotTable as SlotTable,
        explain as explain,
    )
    from mollifier.forth._export import export as export
    from mollifier.forth._invert import invert as invert
    from mollifier.forth._limits import Limits as Limits
    from mollifier.forth._outcome import Outcome as Outcome
    from mollifier.forth._picture import draw_trace as draw_trace
    from mollifier.forth._program import Program as Program
    from mollifier.forth._reference import Reference as Reference
    from mollifier.forth._settings import Settings as Settings
    from mollifier.forth._sketch import Sketch as Sketch
    from mollifier.forth._trace import Step as Step, trace as trace
    from mollifier.forth._train import Training as Training, train as train
else:
    _HOMES = {
        "_cells": "Vector",
        "_evaluate": "Accuracy evaluate",
        "_examples": "Example read_examples",
        "_explain": "Explanation SlotTable explain",
        "_export": "export",
        "_invert": "invert",
        "_limits": "Limits",
        "_outcome": "Outcome",
        "_picture": "draw_trace",
        "_program": "Program",
        "_reference": "Reference",
        "_settings": "Settings",
        "_sketch": "Sketch",
        "_trace": "Step trace",
        "_train": "Training train",
    }
    __all__, __getattr__, __dir__ = exports(__name__, _HOMES)
