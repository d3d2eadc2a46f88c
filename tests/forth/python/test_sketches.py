"""Python sketches, from the decorator through training to every tool."""

import inspect
import itertools
import json
import linecache
import operator
import pickle
import random
from pathlib import Path

import pytest
import torch

from mollifier import MollifierError, forth
from mollifier.errors import SourceError

STATES = 3


def sort(items: list[int]) -> list[int]:
    for end in range(len(items) - 1, 0, -1):
        for i in range(end):
            if forth.choose([False, True], observe=[items[i], items[i + 1]]):
                items[i], items[i + 1] = items[i + 1], items[i]
    return items


def insertion_sort(items: list[int]) -> list[int]:
    for i in range(len(items)):
        while i > 0 and forth.choose([False, True], observe=[items[i - 1], items[i]]):
            items[i - 1], items[i] = items[i], items[i - 1]
            i -= 1
    return items


def keep(items: list[int]) -> list[int]:
    return [x for x in items if forth.choose([True, False], observe=[x])]


def automaton(digits: list[int]) -> bool:
    state = 0
    for digit in digits:
        state = forth.choose(range(STATES), observe=[state, digit % 2])
    return forth.choose([False, True], observe=[state])


def twice(x):
    return 2 * x


def fold(items: list[int]) -> int:
    if len(items) == 1:
        return forth.choose([twice, abs, lambda x: x + 1], observe=[items[0]])
    combine = forth.choose([min, max, operator.add])
    return combine(items[0], fold(items[1:]))


def score(items: list[int]) -> tuple[int, int]:
    total = 0
    while items:
        total += forth.choose([lambda: total, lambda: 1], observe=[items.pop() % 2])  # noqa: B023
    return total, forth.choose([operator.sub, operator.mul])(total, 3)


def scored(items):
    total = 0
    for x in reversed(items):
        total += 1 if x % 2 else total
    return total, total * 3


def lists(count, lengths):
    chance = random.Random(0)
    return [chance.choices(range(6), k=chance.choice(lengths)) for _ in range(count)]


def examples(function, count=60, lengths=(1, 2, 3, 4)):
    return [((items,), function(items)) for items in lists(count, lengths)]


@pytest.fixture(scope="module")
def sorter():
    sketch = forth.sketch(sort)
    forth.train(sketch, examples(sorted))
    return sketch


@pytest.mark.parametrize(
    ("function", "wanted", "search"),
    [
        (sort, sorted, "off"),
        (insertion_sort, sorted, "auto"),
        (keep, lambda items: [x for x in items if x % 2], "off"),
        (keep, lambda items: [x for x in items if x % 2], "only"),
        (automaton, lambda items: sum(x % 2 for x in items) % 3 == 0, "only"),
        (fold, lambda items: sum(items) + items[-1], "auto"),
        (score, scored, "auto"),
    ],
)
def test_sketches_learn_and_export(function, wanted, search, gforth):
    sketch, tests = forth.sketch(function), examples(wanted, 8, [12])
    lengths = range(1, 9 if function is automaton else 5)  # Short lists fit several automata.
    training = forth.train(
        sketch, examples(wanted, 60, lengths), settings=forth.Settings(search=search)
    )
    assert training.stopped == "solved"
    assert forth.evaluate(sketch, tests).exact == 1
    code, namespace = forth.export(sketch, language="python"), {}
    assert "import" not in code
    exec(code, namespace)
    for (items,), result in tests:
        assert (
            repr(sketch.run(items)) == repr(namespace[function.__name__](items[:])) == repr(result)
        )
    assert gforth(forth.export(sketch), [*items, 12]) == sketch._signature.output(result)


def test_every_tool_serves_a_python_sketch(sorter, tmp_path):
    sorter.save(tmp_path / "model")
    for sketch in (forth.Sketch.load(tmp_path / "model"), pickle.loads(pickle.dumps(sorter))):
        assert sketch.run(items=[500, -9, 4]) == [-9, 4, 500]
        [slot] = forth.explain(sketch).slots
        assert (slot.rule, slot.line) == (
            "items[i] > items[i + 1]",
            inspect.getsourcelines(sort)[1] + 3,
        )
    assert "if items[i] > items[i + 1]:" in forth.export(sorter, language="python")
    assert list(forth.trace(sorter, [[2, 1]]))[-1].stack == [1, 2]
    assert forth.invert(sorter, [[None, 4, 1]], [1, 3, 4]) == [[3, 4, 1]]
    batch = [torch.tensor([3, 0]), torch.tensor([1, 2])]
    assert sorter(batch).loss([[1, 3], [0, 2]]) < 1e-3


def test_one_example_can_teach_a_comparison():
    forth.train(sketch := forth.sketch(sort), [(([3, 1, 2],), [1, 2, 3])])
    assert sketch.run([5, 9, 4]) == [4, 5, 9]


def test_the_dense_reference_runs_one_too():
    sketch = forth.sketch("def f(a, b): return a + forth.choose([0, 1], observe=[b])", width=3)
    dense, fast = forth.Reference().run(sketch, [1, 2]), sketch(1, 2)
    torch.testing.assert_close(dense.loss([[2]]), fast.loss([2]))


def test_a_users_network_fills_a_hole_and_may_observe_vectors(tmp_path):
    def total(images: list[forth.Vector]) -> int:
        return sum(forth.choose(range(3), observe=[image], name="Read") for image in images)

    torch.manual_seed(0)
    sketch = forth.sketch(modules={"read": torch.nn.Linear(3, 3)})(total)
    images, pairs = torch.eye(3), torch.tensor([*itertools.product(range(3), repeat=2)])
    optimiser = torch.optim.SGD(sketch.parameters(), lr=2)
    for _ in range(30):
        optimiser.zero_grad()
        sketch([forth.Vector(images[column]) for column in pairs.T]).loss(pairs.sum(1)).backward()
        optimiser.step()
    sketch.save(tmp_path / "model")
    loaded = forth.Sketch.load(tmp_path / "model", modules={"read": torch.nn.Linear(3, 3)})
    assert loaded.run([forth.Vector(images[n]) for n in (2, 1, 2, 0)]) == 5


def test_a_notebook_cell_is_found_and_named_in_errors(monkeypatch):
    cell = "from mollifier.forth import choose as hole, sketch\n@sketch\n"
    cell += "def f(x):\n    return 6 // x * hole([1])\n"
    monkeypatch.setitem(
        linecache.cache, "<cell 1>", (len(cell), None, cell.splitlines(True), "<cell 1>")
    )
    exec(compile(cell, "<cell 1>", "exec"), namespace := {})
    assert namespace["f"].run(2) == 3
    with pytest.raises(SourceError, match="<cell 1>:4:12: division by zero"):
        namespace["f"].run(0)
    with pytest.raises(MollifierError, match="as a string"):
        exec(cell, {})


@pytest.mark.parametrize(
    ("example", "words"),
    [
        (([3, 1], [1, 3]), "one list"),
        ((([3, 1],), 4), "the result, in example 1"),
        ((([0.5],), [1]), "whole"),
    ],
)
def test_examples_of_the_wrong_shape_are_explained(example, words):
    with pytest.raises(MollifierError, match=words):
        forth.train(forth.sketch(sort), [example])


def test_the_command_takes_a_python_file(cli, tmp_path):
    (tmp_path / "sort.py").write_text(f"import os\n\n@forth.sketch\n{inspect.getsource(sort)}")
    lines = [json.dumps({"input": given, "output": result}) for given, result in examples(sorted)]
    (data := tmp_path / "train").write_text("\n".join(lines))
    assert (
        cli(
            "forth",
            "train",
            tmp_path / "sort.py",
            "--train",
            data,
            "--out",
            model := tmp_path / "m",
        ).status
        == 0
    )
    assert cli("forth", "evaluate", model, "--test", data, "--json").json["exact"] == 1
    assert cli("forth", "run", model, "--stack", "[30, 10, 20]").out == "[10, 20, 30]\n"
    assert (
        cli("forth", "invert", model, "--stack", "[?, 1]", "--output", "[1, 2]").out == "[2, 1]\n"
    )
    assert cli("forth", "explain", model, "--code").out.startswith("def sort(")


def test_a_python_model_in_format_2_still_opens():
    sketch = forth.Sketch.load(Path(__file__).with_name("format-2.mollifier"))
    assert sketch.run([70, 3, 12]) == ([3, 12, 70], 1)
