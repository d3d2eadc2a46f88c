"""The speed of the Forth machines, each figure beside a baseline from the same run."""

import argparse
import random
import shutil
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean

import torch
from _measure import measure, print_table

from mollifier import forth
from mollifier.reproduce._forth import addition, bundled, sorting

Row = list[object]
LONG_RUNS = {
    "Bubble sort of 3,000 numbers": """
        : ITEMS 3000 0 DO I 7919 * 1009 MOD LOOP ;
        : SINK DUP 0= IF DROP EXIT THEN >R 2DUP > IF SWAP THEN R> SWAP >R 1- RECURSE R> ;
        : SORT 2999 0 DO 2999 SINK LOOP 2999 0 DO DROP LOOP ; ITEMS SORT""",
    "Fibonacci of 35, by recursion": """
        : FIB DUP 2 < IF EXIT THEN DUP 1- RECURSE SWAP 2 - RECURSE + ; 35 FIB""",
    "A hash of 20 million numbers": ": HASH 0 20000000 0 DO 31 * I + 1000003 MOD LOOP ; HASH",
}


def sort(items: list[int]) -> list[int]:
    for end in range(len(items) - 1, 0, -1):
        for i in range(end):
            if forth.choose([False, True], observe=[items[i], items[i + 1]]):
                items[i], items[i + 1] = items[i + 1], items[i]
    return items


def least_seconds(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def step_seconds(run: Callable, examples: list[forth.Example], repeats: int) -> float:
    """The loss and its gradient. Reading the loss makes a GPU finish its work."""
    inputs, outputs = torch.tensor([e.input for e in examples]), [e.output for e in examples]

    def step() -> float:
        (loss := run(inputs).loss(outputs)).backward()
        return loss.item()

    return least_seconds(step, repeats)


def dense(_: str) -> Iterator[Row]:
    sketch, examples = forth.Sketch(bundled("sort-compare")), sorting(64, 4, random.Random(0))
    reference = forth.Reference(
        steps=forth.Reference().counters(sketch, examples[0].input).shape[1] - 1
    )
    slow = step_seconds(lambda inputs: reference.run(sketch, inputs), examples, 2)
    yield compared(
        "A step of COMPARE at length 4",
        step_seconds(sketch, examples, 100),
        "optimised reference",
        slow,
    )


def exact(_: str) -> Iterator[Row]:
    """Whole commands, so start-up and compilation count."""
    if not shutil.which("gforth"):
        raise SystemExit("this part needs Gforth")
    with tempfile.TemporaryDirectory() as folder:
        for work, source in LONG_RUNS.items():
            (path := Path(folder) / "program.fs").write_text(source)
            ours = measure(
                [sys.executable, "-m", "mollifier", "forth", "run", path, "--max-steps", 10**10]
            )
            theirs = measure(["gforth", "-d", "1M", "-r", "1M", path, "-e", ". bye"])
            if ours.output.split() != theirs.output.split():
                raise SystemExit(f"the results differ: {work}")
            yield compared(work, ours.seconds, "Gforth", theirs.seconds)


def python(_: str) -> Iterator[Row]:
    """Learning to sort from 256 lists of four, as a mean over five seeds."""
    stacks = sorting(256, 4, random.Random(0))
    calls = [((list(each.input[:-1]),), each.output) for each in stacks]
    for search in ("auto", "off"):
        settings = [forth.Settings(seed=seed, search=search) for seed in range(6)]
        ours = [forth.train(forth.sketch(sort), calls, settings=each).seconds for each in settings]
        theirs = [
            forth.train(forth.Sketch(bundled("sort-compare")), stacks, settings=each).seconds
            for each in settings
        ]
        work = f"Training bubble sort in Python, search {search}"
        yield compared(work, fmean(ours[1:]), "in Forth", fmean(theirs[1:]))  # The first warms up.


def batches(device: str) -> Iterator[Row]:
    """Steps on `device`, beside one CPU thread."""
    for name, generate in (("sort-compare", sorting), ("add-manipulate", addition)):
        for size in (64, 4096):
            examples, sketch = generate(size, 8, random.Random(0)), forth.Sketch(bundled(name))
            on_cpu = step_seconds(sketch, examples, 5)
            there = step_seconds(sketch.to(device), examples, 5)
            yield compared(
                f"A step of {name} on {size} examples, {device}", there, "one CPU thread", on_cpu
            )


def compared(work: str, ours: float, baseline: str, theirs: float) -> Row:
    return [work, f"{ours:.3g}", baseline, f"{theirs:.3g}", f"{ours / theirs:.2g}"]


def main() -> None:
    parts = {part.__name__: part for part in (dense, exact, python, batches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["dense", "exact", "python"], help=", ".join(parts)
    )
    parser.add_argument("--device", default="cpu", help="for the part `batches`")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    header = ["work", "seconds", "baseline", "its seconds", "ratio"]
    print_table(header, (row for part in options.parts for row in parts[part](options.device)))


if __name__ == "__main__":
    main()
