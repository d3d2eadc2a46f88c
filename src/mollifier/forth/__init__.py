"""∂4: programs with holes, in Python or Forth, trained from examples and then run exactly.

Names load on first use, so `Program` needs neither PyTorch nor NumPy.
"""

from typing import TYPE_CHECKING

from mollifier._runtime.lazy import exports

if TYPE_CHECKING:
    from mollifier.forth._engine.cells import Vector as Vector
    from mollifier.forth._engine.outcome import Outcome as Outcome
    from mollifier.forth._evaluate import Accuracy as Accuracy, evaluate as evaluate
    from mollifier.forth._exact.program import Program as Program
    from mollifier.forth._examples import Example as Example, read_examples as read_examples
    from mollifier.forth._language.limits import Limits as Limits
    from mollifier.forth._python.source import choose as choose, constant as constant
    from mollifier.forth._reference.unroll import Reference as Reference
    from mollifier.forth._sketch.decorator import sketch as sketch
    from mollifier.forth._sketch.module import Sketch as Sketch
    from mollifier.forth._tools.explain import (
        Explanation as Explanation,
        SlotTable as SlotTable,
        explain as explain,
    )
    from mollifier.forth._tools.export import export as export
    from mollifier.forth._tools.invert import invert as invert
    from mollifier.forth._tools.picture import draw_trace as draw_trace
    from mollifier.forth._tools.trace import Step as Step, trace as trace
    from mollifier.forth._training.settings import Settings as Settings
    from mollifier.forth._training.train import Training as Training, train as train
else:
    _HOMES = {
        "_engine.cells": "Vector",
        "_evaluate": "Accuracy evaluate",
        "_examples": "Example read_examples",
        "_tools.explain": "Explanation SlotTable explain",
        "_tools.export": "export",
        "_tools.invert": "invert",
        "_language.limits": "Limits",
        "_engine.outcome": "Outcome",
        "_tools.picture": "draw_trace",
        "_exact.program": "Program",
        "_reference.unroll": "Reference",
        "_training.settings": "Settings",
        "_sketch.module": "Sketch",
        "_tools.trace": "Step trace",
        "_training.train": "Training train",
        "_python.source": "choose constant",
        "_sketch.decorator": "sketch",
    }
    __all__, __getattr__, __dir__ = exports(__name__, _HOMES)
