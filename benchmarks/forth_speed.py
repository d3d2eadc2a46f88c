"""The speed of the Forth machines, each figure beside a baseline from the same run."""

import random
import timeit
from collections.abc import Iterator

import torch
from _measure import print_table

from mollifier import forth
from mollifier.reproduce._forth import bundled, sorting


def training_step() -> Iterator[list[object]]:
    """The loss and its gradient, for 64 lists of four digits."""
    sketch, examples = forth.Sketch(bundled("sort-compare")), sorting(64, 4, random.Random(0))
    inputs, outputs = torch.tensor([e.input for e in examples]), [e.output for e in examples]
    steps = forth.Reference().counters(sketch, inputs[:1]).shape[1] - 1
    reference = forth.Reference(steps=steps)

    def seconds(run, repeats: int) -> float:
        return min(timeit.repeat(lambda: run().loss(outputs).backward(), number=1, repeat=repeats))

    fast = seconds(lambda: sketch(inputs), 100)
    dense = seconds(lambda: reference.run(sketch, inputs), 2)
    yield compared("A training step of COMPARE at length 4", fast, "optimised reference", dense)


def long_sort() -> Iterator[list[object]]:
    sketch = forth.Sketch(bundled("sort-compare"))
    forth.train(sketch, sorting(256, 3, random.Random(0)))
    examples = sorting(1, 1000, random.Random(1))
    start = timeit.default_timer()
    if forth.evaluate(sketch, examples).exact != 1:
        raise SystemExit("the trained sketch did not sort 1,000 digits")
    yield [
        "A trained COMPARE sorts 1,000 digits",
        f"{timeit.default_timer() - start:.3g}",
        "",
        "",
        "",
    ]


def compared(work: str, ours: float, baseline: str, theirs: float) -> list[object]:
    return [work, f"{ours:.3g}", baseline, f"{theirs:.3g}", f"{theirs / ours:.0f}"]


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    header = ["work", "seconds", "baseline", "its seconds", "times as quick"]
    print_table(header, (row for part in (training_step, long_sort) for row in part()))
