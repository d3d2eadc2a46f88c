"""Automata, machines, circuits and formulas, on default settings and tested on other inputs.

The tasks are generated here. `--cases FOLDER` runs others instead: a folder for each, with
sketch.d4, train.jsonl and test.jsonl.
"""

import argparse
import itertools
import logging
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from _measure import print_table

from mollifier import forth


class Task(NamedTuple):
    sketch: Callable[[], forth.Sketch]
    train: list[Any]
    test: list[Any]


def acceptor(digits: list[int]) -> bool:
    state = 0
    for digit in digits:
        state = forth.choose(range(8), observe=[state, digit])
    return forth.choose([False, True], observe=[state])


def turing_machine(tape: list[int]) -> list[int]:
    head = state = 0
    for _ in range(2 * len(tape)):
        if state != 2:
            symbol = tape[head]
            tape[head] = forth.choose([0, 1, 2], observe=[state, symbol])
            head = (head + forth.choose([-1, 0, 1], observe=[state, symbol])) % len(tape)
            state = forth.choose([0, 1, 2], observe=[state, symbol])
    return tape


def selection_sort(items: list[int]) -> list[int]:
    result = []
    while items:
        best = 0
        for i in range(1, len(items)):
            if forth.choose([False, True], observe=[items[i], items[best]]):
                best = i
        result.append(items.pop(best))
    return result


def count_large(items: list[int]) -> int:
    return sum(forth.choose([0, 1], observe=[x]) for x in items)


def on_lists(
    function: Callable,
    wanted: Callable,
    values: range,
    lengths: range,
    count: int,
    noise: float = 0,
    end: tuple = (),
) -> Task:
    """With `noise`, that share of the training examples has the result of another."""
    chance = random.Random(0)

    def examples(lengths: range, count: int) -> list[Any]:
        lists = [chance.choices(values, k=chance.choice(lengths)) for _ in range(count)]
        return [(([*items, *end],), wanted(items)) for items in lists]

    clean = examples(lengths, count)
    train = [(x, chance.choice(clean)[1] if chance.random() < noise else y) for x, y in clean]
    return Task(lambda: forth.sketch(function), train, examples(range(15, 25), 100))


def circuit(inputs: int, wires: int, gates: int, wanted: Callable[..., list[int]]) -> Task:
    wire = f"{{ static -> choose {' '.join(map(str, range(wires)))} }}"
    gate = f"{wire} @ {wire} @ {{ static -> choose AND OR XOR NAND }} {wire} !"
    examples = [(bits, wanted(*bits)) for bits in itertools.product((0, 1), repeat=inputs)]
    source = [
        f"CREATE WIRES {wires} ALLOT : NAND AND 0= ;",
        *(f"{n} !" for n in reversed(range(inputs))),
        *[gate] * gates,
        *(f"{n} @" for n in range(len(examples[0][1]))),
    ]
    return Task(lambda: forth.Sketch("\n".join(source)), examples, examples)


def formula() -> Task:
    digit, operation = "{ static -> choose 0 1 2 3 4 5 6 7 8 9 }", "{ static -> choose + - * }"
    step = f"{digit} {operation}"
    source = f"{step} OVER {operation} {step} SWAP {step} {operation} {step}"
    chance = random.Random(0)
    pairs = [chance.choices(range(size), k=2) for size in [10] * 40 + [1000] * 100]
    examples = [([a, b], [((b - 7) * a + 4) * (a - 3) - 8]) for a, b in pairs]
    return Task(lambda: forth.Sketch(source), examples[:40], examples[40:])


def _number(bits: list[int]) -> int:
    return sum(bit << place for place, bit in enumerate(reversed(bits)))


def _negated(bits: list[int]) -> list[int]:
    """Two's complement, least significant bit first, with the end mark."""
    return [-_number(bits[::-1]) >> place & 1 for place in range(len(bits))] + [2]


def generated() -> dict[str, Task]:
    bits, short = range(2), range(1, 6)
    return {
        "multiples of 7": on_lists(
            acceptor, lambda x: _number(x) % 7 == 0, bits, range(1, 11), 400
        ),
        "contains 1101": on_lists(
            acceptor, lambda x: "1101" in "".join(map(str, x)), bits, range(1, 11), 300
        ),
        "multiples of 3, 5% noise": on_lists(
            acceptor, lambda x: _number(x) % 3 == 0, bits, range(1, 11), 300, 0.05
        ),
        "negate on a tape": on_lists(turing_machine, _negated, bits, short, 30, end=(2,)),
        "running parity on a tape": on_lists(
            turing_machine,
            lambda x: [sum(x[: n + 1]) % 2 for n in range(len(x))] + [2],
            bits,
            short,
            30,
            end=(2,),
        ),
        "full subtractor": circuit(3, 4, 6, lambda a, b, c: [a ^ b ^ c, int(a < b + c)]),
        "two-bit comparator": circuit(4, 5, 6, lambda a, b, c, d: [int((a, b) > (c, d))]),
        "formula of ten holes": formula(),
        "selection sort": on_lists(selection_sort, sorted, range(10**6), short, 50),
        "selection sort, 10% noise": on_lists(
            selection_sort, sorted, range(50), range(3, 4), 300, 0.1
        ),
        "a threshold": on_lists(
            count_large, lambda x: sum(v >= 37 for v in x), range(100), short, 300
        ),
    }


def from_folder(folder: Path) -> dict[str, Task]:
    return {
        case.name: Task(
            lambda case=case: forth.Sketch.from_file(case / "sketch.d4"),
            *(forth.read_examples(case / f"{part}.jsonl") for part in ("train", "test")),
        )
        for case in sorted(folder.iterdir())
    }


def rows(tasks: dict[str, Task], options: argparse.Namespace) -> Iterator[list[object]]:
    for name, task in tasks.items():
        if options.only and not any(word in name for word in options.only):
            continue
        seconds, right, ways = [], [], set()
        for seed in range(options.seeds):
            sketch, start = task.sketch(), time.process_time()
            settings = forth.Settings(seed=seed, search=options.search)
            training = forth.train(sketch, task.train, settings=settings, device=options.device)
            seconds.append(time.process_time() - start)
            ways.add(training.solved_by or training.stopped)
            right.append(forth.evaluate(sketch, task.test).exact)
        passed = f"{sum(share >= 0.99 for share in right)} of {options.seeds}"
        yield [
            name,
            passed,
            f"{fmean(right):.1%}",
            ", ".join(sorted(ways)),
            f"{fmean(seconds):.1f}",
            f"{max(seconds):.1f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of the tasks to run")
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--search", default="auto")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    header = ["task", "seeds right on 99%", "mean right", "ended by", "mean CPU s", "longest"]
    print_table(header, rows(from_folder(options.cases) if options.cases else generated(), options))


if __name__ == "__main__":
    main()
