"""Sketches with text, dictionaries, None and real constants, from training to every tool."""

import inspect
import itertools
import json
import math
import pickle
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from mollifier import MollifierError, forth
from mollifier._runtime.deadline import Deadline
from mollifier.errors import SourceError
from mollifier.forth._python.interpreter.reals import Real, Tape
from mollifier.forth._sketch.interpreted import Interpreted
from mollifier.forth._training.interpreted.graph import Graph
from mollifier.forth._training.interpreted.trial import Trials

STEPS = {"less": -1, "more": 1}


def count_words(text):
    count = state = 0
    for ch in text:
        count += forth.choose([0, 1], observe=[state, ch])
        state = forth.choose([0, 1], observe=[ch])
    return count


def recode(text: str) -> str:
    return "".join(forth.choose("abcd ", observe=[ch]) for ch in text)


def tally(text: str) -> dict[str, int]:
    counts = Counter()
    for word in text.split():
        counts[word] += STEPS[forth.choose(list(STEPS))]
    return dict(sorted(counts.items(), key=forth.choose([lambda p: p[1], lambda p: p[0]])))


def fare(km: float) -> float:
    base, rate, limit = [forth.constant(1.0) for _ in range(3)]
    return base if km < limit else rate * math.sqrt(km)


def approve(income, debt) -> bool:
    return income - forth.constant(1.0) * debt > forth.constant(0.0, name="limit")


def band(income: int) -> str:
    return forth.choose(["low", "middle", "high"], observe=[income])


def count_rich(incomes) -> int:
    return sum(forth.choose([0, 1], observe=[x]) for x in incomes)


def find(items, target):
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) // 2
        if items[middle] == target:
            return middle
        if forth.choose([False, True], observe=[items[middle], target]):
            low = middle + forth.choose([0, 1])
        else:
            high = middle
    return None


def text(chance, size):
    return ("".join(chance.choices("abcd  ", k=chance.randint(0, 8 * size))),)


def amount(most):
    return lambda chance, size: (chance.randrange(most * size),)


def haystack(chance, size):
    return sorted(chance.sample(range(12 * size**2), 6 * size)), chance.randrange(12 * size)


def examples(wanted, inputs, count=80, size=1):
    chance = random.Random(size)
    return [(given, wanted(*given)) for given in [inputs(chance, size) for _ in range(count)]]


def words(text):
    return len(text.split())


def true_fare(km):
    return 4.5 if km < 30 else 1.25 * math.sqrt(km)


@pytest.mark.parametrize(
    ("function", "wanted", "inputs", "search"),
    [
        (count_words, words, text, "off"),
        (count_words, words, text, "only"),
        (recode, lambda t: t.translate(str.maketrans("abcd", "cadb")), text, "auto"),
        (tally, lambda t: dict(Counter(t.split())), text, "auto"),
        (fare, true_fare, amount(100), "auto"),
        (band, lambda x: ["low", "middle", "high"][(x >= 2e4) + (x >= 6e4)], amount(10**5), "auto"),
        (find, lambda items, x: items.index(x) if x in items else None, haystack, "auto"),
        (
            approve,
            lambda income, debt: income - 2 * debt > 20_000,
            lambda chance, size: (chance.uniform(0, 1e5 * size), chance.uniform(0, 3e4)),
            "auto",
        ),
    ],
)
def test_sketches_learn_save_and_export(function, wanted, inputs, search, tmp_path):
    sketch, tests = forth.sketch(function), examples(wanted, inputs, 50, size=5)
    training = forth.train(sketch, examples(wanted, inputs), settings=forth.Settings(search=search))
    assert training.stopped == "solved"
    sketch.save(tmp_path / "model")
    loaded = pickle.loads(pickle.dumps(forth.Sketch.load(tmp_path / "model")))
    assert forth.evaluate(loaded, tests).exact >= 0.98
    assert str(forth.explain(loaded)) == str(forth.explain(sketch))
    exec(code := forth.export(loaded, language="python"), namespace := {})
    assert "forth" not in code
    for given, _ in tests:
        assert namespace[function.__name__](*given) == sketch.run(*given)


def test_constants_are_found_in_spite_of_wrong_examples():
    sketch, given = forth.sketch(fare), examples(true_fare, amount(60), 60)
    assert list(sketch.constants.values()) == [1, 1, 1]
    given += [((50,), 2.0), ((7,), 9.5)]
    training = forth.train(sketch, given, settings=forth.Settings(restarts=0))
    assert (training.stopped, list(sketch.constants.values())) == ("stalled", [4.5, 1.25, 30])
    assert training.train.error == pytest.approx((true_fare(50) - 2 + 5) / 62)


def test_gradients_agree_with_differences():
    source = """import math
def f(x):
    a, b = constant(0.7), constant(1.9)
    return math.log(a * x, b) - abs(-b) ** a / (1 + b % a) + max(a, 2 - b) * math.hypot(a, x)"""
    model, tape = Interpreted(forth.sketch(source)._script), Tape()

    def at(*constants):
        model.constants = constants
        return model.run([3.0], {})

    found = at(
        *(Real(value, unit, tape) for value, unit in zip((0.7, 1.9), np.eye(2), strict=True))
    )
    differences = [at(0.7 + 1e-7, 1.9) - at(0.7, 1.9), at(0.7, 1.9 + 1e-7) - at(0.7, 1.9)]
    assert found.gradient == pytest.approx(np.array(differences) / 1e-7, rel=1e-4)
    assert [branch.margin for branch in tape.branches] == pytest.approx([0.1 - 0.7])


def test_the_graph_agrees_with_listing_every_run():
    model = Interpreted(forth.sketch(count_words)._script)
    graph = Graph(Trials(model.script, model.calls([(("ab a",), 2)]), 0, Deadline()))
    graph.grow([0], 1000)
    chances = np.random.default_rng(0).random(graph.size)

    def chance_of(options):
        taken = []

        def decide(slot, cells):
            taken.append((slot.name, cells, options[len(taken)]))
            return taken[-1][2:]

        if model.machine(decide).run(["ab a"]) != 2:
            return 0
        return math.prod(chances[graph.entries[name][cells] + n] for name, cells, n in taken)

    total = sum(map(chance_of, itertools.product((0, 1), repeat=8)))
    assert graph.likelihoods(chances)[graph.roots[0]] == pytest.approx(total)
    assert len(graph.nodes) < 40


def test_a_value_that_no_example_showed_is_named():
    forth.train(sketch := forth.sketch(count_words), examples(words, text))
    with pytest.raises(SourceError, match="ch is 'é', a value that no example showed") as caught:
        sketch.run("a é")
    assert "' ', 'a', 'b', 'c', 'd'" in caught.value.hint


def test_conflicting_examples_are_named():
    given = [(("a",), "b"), (("c",), "d"), (("a",), "c")]
    training = forth.train(forth.sketch(recode), given, settings=forth.Settings(restarts=0))
    assert [example.origin for example in training.conflict] == ["example 1", "example 3"]


@pytest.mark.parametrize(
    ("use", "problem"),
    [
        (lambda sketch: forth.train(sketch, [("a b", "b a")]), r'\("some text",\)'),
        (lambda sketch: forth.train(sketch, [(("a",), math.nan)]), "example 1 wants NaN"),
        (lambda _: forth.train(forth.sketch(fare), [(("a",), 1.0)]), "fails on every example"),
        (lambda sketch: sketch.run(object()), "of the type object"),
        (lambda sketch: sketch.run(forth.Vector(torch.ones(2))), "a Vector needs"),
        (lambda sketch: sketch("a"), "a soft run needs"),
        (forth.export, 'language="python"'),
        (lambda sketch: list(forth.trace(sketch, ["a"])), "compiles to Forth"),
        (lambda sketch: forth.invert(sketch, [None], "a"), "running backwards needs"),
    ],
)
def test_what_an_interpreted_sketch_cannot_do_is_explained(use, problem):
    with pytest.raises(MollifierError, match=problem):
        use(forth.sketch(recode))


def test_a_threshold_is_learned_at_any_scale_in_either_language(gforth):
    chance = random.Random(0)
    lists = [[chance.randrange(10**5) for _ in range(3)] for _ in range(60)]
    sketch = forth.sketch(count_rich)
    forth.train(sketch, [((items,), sum(x >= 42_000 for x in items)) for items in lists])
    assert sketch.run([41_999, 42_000, 10**12]) == sketch.run([0.5, 42_000.5, 1e9]) == 2
    assert gforth(forth.export(sketch), [41_999, 42_000, 2]) == [1]
    plain = forth.Sketch("{ observe D0 -> choose 0 1 } NIP")
    forth.train(plain, [([x], [x >= 42_000]) for items in lists for x in items])
    assert forth.explain(plain).slots[0].rule == "0 if D0 < 42000 else 1"


def test_a_handful_of_fillings_needs_no_soft_run(monkeypatch):
    sketch = forth.sketch("""
        def steps(n):
            count = 0
            while n > 1:
                n = n // 2 if n % 2 == choose([1, 0]) else 3 * n + choose([-1, 1])
                count += 1
            return count
    """)
    monkeypatch.setattr(sketch, "_soft_run", None)
    assert forth.train(sketch, [((6,), 8), ((7,), 16)]).solved_by == "search"
    assert sketch.run(27) == 111


def test_train_takes_images_and_a_module_gets_their_shape():
    def add(a: forth.Vector, b: forth.Vector) -> int:
        return sum(forth.choose(range(3), observe=[image], name="digit") for image in [a, b])

    def sums(count):
        pairs = torch.randint(3, (count, 2))
        images = glyphs[pairs] + 0.2 * torch.randn(count, 2, 1, 4, 4)
        given = [tuple(map(forth.Vector, pair)) for pair in images]
        return list(zip(given, pairs.sum(1).tolist(), strict=True))

    torch.manual_seed(0)
    glyphs, layers = torch.randn(3, 1, 4, 4), [torch.nn.Conv2d(1, 3, 4), torch.nn.Flatten()]
    for modules in ({"digit": torch.nn.Sequential(*layers)}, {}):
        sketch, tests = forth.sketch(add, modules=modules), sums(50)
        assert forth.train(sketch, sums(64)).solved_by == "gradient"
        assert forth.evaluate(sketch, tests).exact == 1
        assert sketch.run(*tests[0][0]) == tests[0][1]


def test_the_command_takes_text_and_dictionaries(cli, tmp_path):
    head = f"from collections import Counter\nfrom mollifier import forth\nSTEPS = {STEPS}\n"
    (source := tmp_path / "tally.py").write_text(head + inspect.getsource(tally))
    given = examples(lambda t: Counter(t.split()), text, 20)
    lines = [json.dumps({"input": x, "output": y}) for x, y in given]
    (data := tmp_path / "train").write_text("\n".join(lines))
    model = tmp_path / "model"
    assert "has not been trained" in cli("forth", "run", source, "--stack", "'a'").err
    assert cli("forth", "train", source, "--train", data, "--out", model).status == 0
    assert cli("forth", "evaluate", model, "--test", data, "--json").json["exact"] == 1
    run = cli("forth", "run", model, "--stack", "'why? a a'", "--json")
    assert run.json == {"result": {"a": 2, "why?": 1}}
    assert "STEPS['more']" in cli("forth", "explain", model, "--code").out
    assert cli("forth", "explain", model, "--json").json["slots"][0]["table"]


def test_an_interpreted_model_in_format_3_still_opens():
    sketch = forth.Sketch.load(Path(__file__).with_name("format-3.mollifier"))
    assert [sketch.run(10.0, "city"), sketch.run(10.0, "airport")] == [14.0, 19.0]
    with pytest.raises(SourceError, match="no example showed"):
        sketch.run(10.0, "moon")
