"""Sketches in everyday Python: text, dictionaries, None, real constants and images.

Each is trained on small inputs with default settings, and tested on larger ones. Its export as
Python must give the same results.
"""

import argparse
import copy
import logging
import math
import operator
import random
import runpy
import string
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from _measure import print_table

from mollifier import forth
from mollifier._runtime.datasets import fetch
from mollifier.forth import choose, constant

WORDS = ["the", "a", "cat", "dog", "sat", "on", "mat", "and", "ran", "of", "quick", "jumps"]
ZONES = ["city", "suburb", "airport"]
Inputs = Callable[[random.Random, bool], tuple]  # Arguments: small ones, or larger.


class Task(NamedTuple):
    function: Callable
    wanted: Callable
    inputs: Inputs


TASKS: list[Task] = []


def task(wanted: Callable, inputs: Inputs) -> Callable:
    return lambda function: TASKS.append(Task(function, wanted, inputs))


def text(chance: random.Random, large: bool) -> tuple:
    length = chance.randint(100, 200) if large else chance.randint(0, 20)
    return ("".join(chance.choices(string.ascii_lowercase + " " * 8, k=length)),)


def sentence(chance: random.Random, large: bool) -> tuple:
    return (" ".join(chance.choices(WORDS, k=chance.randint(1, 60 if large else 8))),)


def real(low: float, high: float) -> Inputs:
    return lambda chance, large: (round(chance.uniform(low, high * (1 + 2 * large)), 2),)


def income(chance: random.Random, large: bool) -> tuple:
    return (chance.randrange(300_000 if large else 100_000),)


def incomes(chance: random.Random, large: bool) -> tuple:
    count = chance.randint(20, 40) if large else chance.randint(1, 12)
    return ([chance.randrange(100_000) for _ in range(count)],)


def applicant(chance: random.Random, large: bool) -> tuple:
    return *income(chance, large), chance.randrange(40_000)


def haystack(chance: random.Random, large: bool) -> tuple:
    items = sorted(
        chance.sample(range(10**6 if large else 40), 500 if large else chance.randrange(9))
    )
    return items, chance.choice([*items, *chance.choices(range(40), k=len(items) + 1)])


def words_in(text: str) -> int:
    return len(text.split())


def tally(text: str) -> dict[str, int]:
    return dict(Counter(text.split()))


def position(items: list[int], target: int) -> int | None:
    return items.index(target) if target in items else None


@task(words_in, text)
def words_by_letter(text: str) -> int:
    count, inside = 0, False
    for ch in text:
        is_letter = choose([False, True], observe=[ch])
        if is_letter and not inside:
            count += 1
        inside = is_letter
    return count


@task(words_in, text)
def words_by_automaton(text):
    count = state = 0
    for ch in text:
        count += choose([0, 1], observe=[state, ch])
        state = choose([0, 1], observe=[state, ch])
    return count


@task(words_in, text)
def words_by_pairs(text: str) -> int:
    return sum(choose([0, 1], observe=[a, b]) for a, b in zip(" " + text, text, strict=False))


@task(words_in, text)
def words_by_flags(text: str) -> int:
    count, previous = 0, None
    for ch in text:
        if choose([False, True], observe=[previous is None or previous.isspace(), ch == " "]):
            count += 1
        previous = ch
    return count


@task(lambda text: f"{sum(len(w) > 3 for w in text.split())} long", sentence)
def long_words(text: str) -> str:
    return f"{len([w for w in text.split() if choose([True, False], observe=[len(w)])])} long"


@task(lambda text: "".join(ch for ch in text if ch not in "aeiou"), text)
def without_vowels(text: str) -> str:
    return "".join(ch for ch in text if choose([True, False], observe=[ch]))


@task(lambda text: "".join(c if c == " " else chr((ord(c) - 90) % 26 + 97) for c in text), text)
def cipher(text: str) -> str:
    return "".join(c if c == " " else choose(string.ascii_lowercase, observe=[c]) for c in text)


@task(lambda km: 2.5 + 1.2 * min(km, 10) + 0.8 * max(km - 10, 0), real(0, 30))
def tariff_with_rates(km: float) -> float:
    if km <= 10:
        return constant(1.0, name="base") + constant(1.0, name="near") * km
    return constant(1.0, name="base") + constant(1.0, name="near") * 10 + constant(1.0) * (km - 10)


@task(lambda km: max(7.5, 2.5 + 1.2 * km), real(0, 30))
def tariff_with_minimum(km: float) -> float:
    return max(constant(1.0), constant(1.0) + constant(1.0) * km)


@task(lambda kwh: round(0.12 * kwh + 0.09 * max(0, kwh - 350), 2), real(0, 1000))
def tariff_with_tier(kwh: float) -> float:
    limit, low, high = constant(1.0), constant(1.0), constant(1.0)
    if kwh <= limit:
        return round(low * kwh, 2)
    return round(low * limit + high * (kwh - limit), 2)


@task(lambda kg: 4.9 if kg < 2 else 3.25 * math.ceil(kg), real(0, 10))
def tariff_with_jump(kg: float) -> float:
    return constant(1.0) if kg < constant(1.0) else constant(1.0) * math.ceil(kg)


@task(
    lambda km, zone: 3 + {"city": 1.1, "suburb": 1.6, "airport": 1.6}[zone] * km,
    lambda chance, large: (*real(0, 30)(chance, large), chance.choice(ZONES)),
)
def tariff_by_zone(km: float, zone: str) -> float:
    return constant(1.0) + choose([constant(1.0), constant(1.0)], observe=[zone]) * km


@task(lambda x: 0.1 * max(0, min(x, 50_000) - 12_000) + 0.4 * max(0, x - 50_000), income)
def tax_in_bands(income):
    free, upper, rate, top = [constant(1.0) for _ in range(4)]
    if income <= free:
        return 0.0
    if income <= upper:
        return rate * (income - free)
    return rate * (upper - free) + top * (income - upper)


@task(lambda t: 20 + 70 * math.exp(-0.05 * t), real(0, 60))
def cooling(minutes: float) -> float:
    return constant(1.0) + constant(1.0) * math.exp(-constant(1.0) * minutes)


@task(lambda x: x >= 42_000, income)
def limit_as_constant(income: int) -> bool:
    return income >= constant(1.0)


@task(lambda x: x >= 42_000, income)
def limit_as_hole(income: int) -> bool:
    return choose([False, True], observe=[income])


@task(lambda xs: sum(x >= 42_000 for x in xs), incomes)
def limit_in_count(incomes: list[int]) -> int:
    return sum(choose([0, 1], observe=[x]) for x in incomes)


@task(lambda xs: [x for x in xs if x >= 42_000], incomes)
def limit_in_filter(incomes: list[int]) -> list[int]:
    return [x for x in incomes if x >= constant(0.0)]


@task(lambda x: "low" if x < 15_000 else "middle" if x < 60_000 else "high", income)
def limit_twice(income: float) -> str:
    return choose(["low", "middle", "high"], observe=[income])


@task(lambda income, debt: income >= 42_000 and debt < 25_000, applicant)
def limit_on_two(income: int, debt: int) -> bool:
    return choose([False, True], observe=[income, debt])


@task(lambda income, debt: income - 1.5 * debt > 20_000, applicant)
def limit_as_line(income: float, debt: float) -> bool:
    return income - constant(1.0) * debt > constant(1.0)


@task(tally, sentence)
def tally_by_get(text: str) -> dict[str, int]:
    counts = {}
    for word in text.split():
        step = choose([operator.sub, operator.mul, operator.add])
        counts[word] = step(counts.get(word, choose([1, 0])), choose(range(3)))
    return counts


@task(tally, sentence)
def tally_by_test(text):
    counts = {}
    for word in text.split():
        if choose([True, False], observe=[word in counts]):
            counts[word] += 1
        else:
            counts[word] = choose([0, 1, 2])
    return counts


@task(lambda text: {w: n for w, n in tally(text).items() if w not in WORDS[:2]}, sentence)
def tally_without_articles(text: str) -> dict[str, int]:
    counts = defaultdict(int)
    for word in text.split():
        counts[word] += 1
    for word in list(counts):
        if choose([False, True], observe=[word]):
            del counts[word]
    return dict(counts)


@task(lambda text: Counter(text.split()).most_common(1)[0][0], sentence)
def tally_commonest(text: str) -> str | None:
    counts = Counter(text.split())
    return choose([min, max])(counts, key=choose([len, counts.get]), default=None)


@task(position, haystack)
def search_by_order(items: list[int], target: int) -> int | None:
    low, high = 0, len(items) - 1
    while low <= high:
        middle = (low + high) // 2
        move = choose(["left", "right", "found"], observe=[items[middle], target])
        if move == "found":
            return middle
        low, high = (low, middle - 1) if move == "left" else (middle + 1, high)
    return None


@task(position, haystack)  # noqa: RET503
def search_by_steps(items, target):
    low, high = 0, len(items) - 1
    while low <= high:
        middle = (low + high) // 2
        if items[middle] == target:
            return middle
        if choose([operator.gt, operator.lt])(items[middle], target):
            low = middle + choose([0, 1])
        else:
            high = middle - choose([0, 1])


@task(lambda text: sorted(text.split(), key=lambda w: (-len(w), w)), sentence)
def sort_by_key(text: str) -> list[str]:
    return sorted(text.split(), key=lambda word: (choose([0, 1, -1]) * len(word), word))


def examples(task: Task, seed: int, count: int, large: bool) -> list[tuple[tuple, Any]]:
    chance = random.Random(2 * seed + large)
    inputs = [task.inputs(chance, large) for _ in range(count)]
    return [(arguments, task.wanted(*arguments)) for arguments in inputs]


def trial(task: Task, seed: int, count: int, show: bool) -> tuple[float, float]:
    """The share of larger inputs that are right, and the CPU seconds of training."""
    sketch, start = forth.sketch(task.function), time.process_time()
    forth.train(sketch, examples(task, seed, count, False), settings=forth.Settings(seed=seed))
    seconds, tests = time.process_time() - start, examples(task, seed, 200, True)
    exec(code := forth.export(sketch, language="python"), namespace := {})
    for arguments, _ in tests[:20]:
        assert namespace[task.function.__name__](*copy.deepcopy(arguments)) == sketch.run(
            *arguments
        )
    if show:
        print(code)
    return forth.evaluate(sketch, tests).exact, seconds


def images(seed: int, data: Callable[[], tuple]) -> tuple[float, float]:
    """Sums of two digits, tested on images that training never had."""
    import torch

    def add(a: forth.Vector, b: forth.Vector) -> int:
        return choose(range(10), [a], name="digit") + choose(range(10), [b], name="digit")

    def sums(pictures: torch.Tensor, labels: torch.Tensor, count: int) -> list[tuple[tuple, int]]:
        rounds = [torch.randperm(len(labels)) for _ in range(-(-2 * count // len(labels)))]
        pairs = torch.cat(rounds)[: 2 * count].view(count, 2)
        return [(tuple(map(forth.Vector, pictures[p])), int(labels[p].sum())) for p in pairs]

    torch.manual_seed(seed)
    reader, train, test = data()
    sketch = forth.sketch(add, modules={"digit": reader.to(memory_format=torch.channels_last)})
    examples = sums(*train)
    start = time.process_time()
    forth.train(sketch, examples, settings=forth.Settings(seed=seed))
    seconds = time.process_time() - start
    return forth.evaluate(sketch, sums(*test)).exact, seconds


def mnist() -> tuple:
    """A LeNet, and MNIST's two parts, each with the number of sums that it is dealt into."""
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/datalog/mnist_addition.py"))
    train, test = (example["mnist"](fetch("mnist/mnist.npz"), part) for part in ("train", "test"))
    return example["lenet"]()[:-1], (*train, 30_000), (*test, 5000)


def small_digits() -> tuple:
    """The same for scikit-learn's 8×8 digits, of which there are only 1,797."""
    import torch
    from sklearn.datasets import load_digits
    from torch import nn

    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    pictures = pixels.float().view(-1, 1, 8, 8) / 16
    train, test = torch.randperm(len(labels)).split(1500)
    reader = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(288, 10)),
    )
    return reader, (pictures[train], labels[train], 4000), (pictures[test], labels[test], 1000)


def rows(options: argparse.Namespace) -> Iterator[list[object]]:
    runs = {
        task.function.__name__: lambda seed, task=task: trial(
            task, seed, options.examples, options.show
        )
        for task in TASKS
    }
    runs |= {
        f"images of {data.__name__}": partial(images, data=data) for data in (mnist, small_digits)
    }
    for name, run in runs.items():
        if not options.only or any(word in name for word in options.only):
            right, seconds = zip(*map(run, range(options.seeds)), strict=True)
            shares = [f"{share:.1%}" for share in (fmean(right), min(right))]
            yield [name, *shares, f"{fmean(seconds):.1f}", f"{max(seconds):.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("only", nargs="*", help="parts of the names of the tasks to run")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--examples", type=int, default=300)
    parser.add_argument("--show", action="store_true", help="print each exported function")
    logging.disable(logging.WARNING)
    header = ["task", "mean right", "least", "mean CPU s", "longest"]
    print_table(header, rows(parser.parse_args()))


if __name__ == "__main__":
    main()
