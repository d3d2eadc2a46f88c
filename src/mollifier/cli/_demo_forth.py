"""The Forth half of `mollifier demo`."""

import random
from importlib import resources
from typing import Any

from mollifier import forth
from mollifier.cli._common import say

_LENGTH = 24


def run(as_json: bool) -> dict[str, Any]:
    """Train the bundled sorting sketch, and show what it learned unless JSON is wanted."""
    with resources.as_file(resources.files("mollifier") / "examples/forth/sort.jsonl") as path:
        examples = forth.read_examples(path)
    source = (
        resources.files("mollifier").joinpath("examples/forth/sort-compare.d4").read_text("utf-8")
    )
    sketch = forth.Sketch(source, name="sort-compare.d4")
    training = forth.train(sketch, examples)
    digits = random.Random(0).choices(range(10), k=_LENGTH)
    result = sketch.run([*digits, _LENGTH])
    if not as_json:
        say(f"A Forth sketch, with a slot in braces where the comparison should be:\n\n{source}")
        say(f"It learns from {len(examples)} sorted lists of two to four digits.\n{training}\n")
        say(f"{forth.explain(sketch)}\n")
        say(f"Now it runs exactly, on {_LENGTH} digits:")
        say(f"  in   {' '.join(map(str, digits))}\n  out  {' '.join(map(str, result))}")
    return {
        "examples": len(examples),
        "seconds": training.seconds,
        "input": digits,
        "output": result,
        "sorted": result == sorted(digits, reverse=True),
    }
