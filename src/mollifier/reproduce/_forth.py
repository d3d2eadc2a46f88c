"""What the Forth experiments share: the bundled sketches, generated examples and plots."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from mollifier import forth
from mollifier._runtime.datasets import example, fetch
from mollifier._runtime.progress import log
from mollifier.reproduce._plots import plot
from mollifier.reproduce._rows import Plan, Row
from mollifier.reproduce._seq2seq import seq2seq_accuracies

SEQ2SEQ = "seq2seq"
Examples = list[forth.Example]


def bundled(name: str) -> str:
    """The source of one of the sketches that ship in the package."""
    return example(f"forth/{name}.d4").read_text("utf-8")


def sorting(count: int, length: int, chance: random.Random) -> Examples:
    lists = [[chance.randrange(10) for _ in range(length)] for _ in range(count)]
    return [forth.Example((*x, length), tuple(sorted(x, reverse=True))) for x in lists]


def addition(count: int, length: int, chance: random.Random) -> Examples:
    """Sums of two numbers and a carry. As in the thesis, `length` counts the digits of both."""

    def one(digits: int) -> forth.Example:
        a, b, carry = (
            chance.randrange(10**digits),
            chance.randrange(10**digits),
            chance.randrange(2),
        )
        columns = zip(f"{a:0{digits}}", f"{b:0{digits}}", strict=True)
        pairs = [int(digit) for column in columns for digit in column]
        total = f"{a + b + carry:0{digits + 1}}"
        return forth.Example((*pairs, carry, digits), tuple(map(int, total)))

    return [one(length // 2) for _ in range(count)]


class Study(NamedTuple):
    """Sorting or addition, which the thesis studies in the same ways."""

    name: str
    generate: Callable[[int, int, random.Random], Examples]
    plan: Plan

    def table(self, thesis: Mapping[tuple[str, int], tuple[float, float]]) -> Iterator[Row]:
        """Train on the published files. `thesis` has each system's figures at lengths 8 and 64."""
        for (system, length), figures in thesis.items():
            task = f"{system}, trained on length {length}"
            if not self.plan.wants(task):
                continue
            parts = (f"{self.name}/train{length}/{part}.txt" for part in ("train", "dev", "test"))
            train, valid, test = (forth.read_examples(fetch(part)) for part in parts)
            tests = [self.generate(256, 8, random.Random(8)), test]
            runs = self.runs(task, system, dict.fromkeys(self.seeds(system), train), valid, tests)
            for index, tested in enumerate((8, 64)):
                cells = fmean(run[index].cells for run in runs)
                yield Row(
                    task, f"digits right at length {tested}", figures[index], cells, len(runs)
                )
            exact = fmean(run[1].exact for run in runs)
            yield Row(task, "stacks right at length 64", None, exact, len(runs))

    def curves(
        self, systems: Sequence[str], sizes: Sequence[int], trained: int, tested: int
    ) -> Iterator[Row]:
        """Accuracy against the number of training examples, with no validation set."""
        lines: dict[str, dict[int, float]] = {}
        tests = [self.generate(256, length, random.Random(0)) for length in (tested, trained)]
        for system in systems:
            for size in sizes:
                task = f"{system}, {size} examples of length {trained}"
                if not self.plan.wants(task):
                    continue

                examples = {
                    seed: self.generate(size, trained, random.Random(seed + 1))
                    for seed in self.seeds(system)
                }
                runs = self.runs(task, system, examples, None, tests)
                for index, length in enumerate((tested, trained)[: 1 + (system == SEQ2SEQ)]):
                    cells = fmean(run[index].cells for run in runs)
                    lines.setdefault(f"{system} (test {length})", {})[size] = cells
                    yield Row(task, f"digits right at length {length}", None, cells, len(runs))
        plot(self.plan, self.name, lines, x="training examples", y="digits right", log_x=True)

    def seeds(self, system: str) -> range:
        return self.plan.seeds(1 if system == SEQ2SEQ else 3)

    def runs(
        self,
        task: str,
        system: str,
        examples: Mapping[int, Examples],
        valid: Examples | None,
        tests: Sequence[Examples],
    ) -> list[list[forth.Accuracy]]:
        """For each seed and its examples, the accuracy on each of `tests`."""
        log.info("%s", task)
        if system == SEQ2SEQ:
            return [
                seq2seq_accuracies(own, tests, seed, self.plan) for seed, own in examples.items()
            ]
        sketches = [self.trained(system, own, valid, seed) for seed, own in examples.items()]
        return [[forth.evaluate(sketch, test) for test in tests] for sketch in sketches]

    def trained(
        self, system: str, examples: Examples, valid: Examples | None, seed: int
    ) -> forth.Sketch:
        sketch = forth.Sketch(bundled(f"{self.name}-{system}"), width=10)
        options: dict[str, Any] = {"threads": self.plan.threads, "device": self.plan.device}
        settings = forth.Settings(seed=seed, search="off", order=False)  # As in the thesis.
        forth.train(sketch, examples, valid=valid, settings=settings, **options)
        return sketch
