"""The optimisations of the dense machine (§3.5.1.5): Table 3.2 and Figure 3.6."""

import random
import re
from collections.abc import Iterator
from statistics import fmean

import torch

from mollifier import forth
from mollifier.reproduce._forth import bundled, sorting
from mollifier.reproduce._plots import plot
from mollifier.reproduce._rows import Plan, Row

# Symbolic execution, branch interpolation, and the thesis's count of transitions.
_VARIANTS = {
    "no optimisation": (False, False, 33),
    "branch interpolation": (False, True, 32),
    "symbolic execution": (True, False, 15),
    "both optimisations": (True, True, 15),
}
_LENGTHS = (2, 3, 4, 6)


def run(plan: Plan) -> Iterator[Row]:
    program = forth.Sketch(re.sub(r"\{.*\}", "2DUP < IF SWAP THEN", bundled("sort-compare")))
    lines: dict[str, dict[int, float]] = {}
    for task, (symbolic, interpolate, thesis) in _VARIANTS.items():
        if not plan.wants(task):
            continue
        reference = forth.Reference(symbolic=symbolic, interpolate=interpolate)
        yield Row(task, "transitions", thesis, reference.counters(program, [0, 1]).shape[2], 1)
        for length in _LENGTHS:
            examples = sorting(16, length, random.Random(plan.first_seed))
            steps = lines.setdefault(task, {})[length] = _mean_steps(reference, program, examples)
            yield Row(task, f"mean steps to sort {length} digits", None, steps, 1)
    plot(plan, "optimisations", lines, x="digits to sort", y="steps", log_x=False)


@torch.no_grad()
def _mean_steps(
    reference: forth.Reference, program: forth.Sketch, examples: list[forth.Example]
) -> float:
    """The counter rests once it halts, so count the steps at which it moves."""
    counters = reference.counters(program, torch.tensor([e.input for e in examples]))
    return fmean(counters.argmax(2).diff().count_nonzero(1).tolist())
