"""Training on default settings, on tasks of many kinds."""

import logging
import random

import pytest
import torch

from mollifier import MollifierError, forth
from mollifier.forth._training import descent
from mollifier.reproduce._forth import addition, bundled, sorting


def on_lists(function, values=range(10)):
    def example(chance, length):
        items = chance.choices(values, k=length)
        return [*items, length], function(items)

    return example


def on_cells(function, *sizes):
    def example(chance, _):
        cells = [chance.randrange(size) for size in sizes]
        return cells, function(*cells)

    return example


def up_to_a_zero(chance, length):
    kept = chance.choices(range(10), k=2)
    return [*kept, 0, *chance.choices(range(1, 10), k=length)], kept


# A sketch, its examples and how many to train on, at lengths 1 to 5. Tests are at length 25.
TASKS = {
    "a branch on a slot": (
        "0 SWAP 0 DO SWAP { observe D0 -> choose 0 1 } NIP IF 1+ THEN LOOP",
        on_lists(lambda items: [sum(item % 3 == 0 for item in items)]),
        60,
    ),
    "a counted loop with a learned bound": (
        "{ observe D0 -> choose 0 1 2 3 4 } NIP 0 ?DO 2 + LOOP",
        on_cells(lambda start, key: [start + 2 * (key * 3 % 5)], 20, 5),
        40,
    ),
    "a loop that learns when to end": (
        "BEGIN { observe D0 -> choose 0 1 } WHILE DROP REPEAT DROP",
        up_to_a_zero,
        50,
    ),
    "outputs of learned length, some empty": (
        ": KEEP DUP IF 1- SWAP >R KEEP R> { observe D0 -> choose NOP DROP } ELSE DROP THEN ; KEEP",
        on_lists(lambda items: [item for item in items if item in (2, 3, 5, 7)]),
        50,
    ),
    "outputs that are all empty": (
        "{ static -> choose DROP NOP DUP } { static -> choose DROP NOP }",
        on_cells(lambda a, b: [], 10, 10),
        3,
    ),
    "a soft address to read": (
        "CREATE T 3 ALLOT >R T ! T 1+ ! T 2 + ! R> { observe D0 -> choose 0 1 2 } NIP T + @",
        on_cells(lambda a, b, c, key: [[b, c, a][key]], 10, 10, 10, 3),
        20,
    ),
    "a soft address to write": (
        "CREATE T 2 ALLOT 0 DO { observe D0 -> choose 0 1 } NIP T + 1 SWAP +! LOOP T @ T 1+ @",
        on_lists(lambda items: [sum(item % 2 == odd for item in items) for odd in (0, 1)]),
        50,
    ),
    "an automaton": (
        "0 SWAP 0 DO { observe D0 D-1 -> tanh -> linear 20 -> manipulate D-1 } DROP LOOP",
        on_lists(lambda bits: [sum(bit << at for at, bit in enumerate(bits)) % 3], range(2)),
        80,
    ),
    "a slot that observes a sum": (
        "+ { observe D0 -> choose 0 1 } NIP",
        on_cells(lambda a, b: [int(a + b > 9)], 10, 10),
        200,
    ),
    "a formula over large numbers": (
        "{ static -> choose + - * } { static -> choose SWAP NOP } { static -> choose + - * }",
        on_cells(lambda a, b, c: [b * c - a], 5000, 5000, 5000),
        5,
    ),
    "negative numbers": (bundled("sort-compare"), on_lists(sorted, range(-5, 5)), 80),
    "a soft counter": (bundled("sort-permute"), on_lists(sorted), 80),
    "a shared slot": (
        "MACRO: ORDER { order: observe D0 D-1 -> choose NOP SWAP } ; ORDER >R ORDER R> ORDER",
        on_cells(lambda *cells: sorted(cells), 10, 10, 10),
        40,
    ),
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("search", ["auto", "off"])
def test_the_defaults_learn_and_generalise(task, search):
    source, example, count = TASKS[task]
    chance, sketch = random.Random(0), forth.Sketch(source)
    examples = [example(chance, chance.randint(1, 5)) for _ in range(count)]
    training = forth.train(sketch, examples, settings=forth.Settings(search=search))
    assert training.stopped == "solved"
    assert forth.evaluate(sketch, [example(chance, 25) for _ in range(40)]).exact == 1


@pytest.mark.parametrize("name", ["add-choose", "add-manipulate"])
def test_addition_carries_over_to_long_numbers(name):
    chance, sketch = random.Random(0), forth.Sketch(bundled(name))
    forth.train(sketch, addition(512, 8, chance), valid=addition(32, 12, chance))
    assert forth.evaluate(sketch, addition(20, 128, chance)).exact == 1


@pytest.mark.parametrize(
    ("listing", "data"),
    [("compare", "sort/train3"), ("permute", "sort/train2"), ("manipulate", "add/train8")],
)
def test_the_listings_of_the_thesis_learn_from_its_data(shared, listing, data):
    sketch = forth.Sketch.from_file(shared / "cases" / "listings" / f"{listing}.d4")
    train, valid, test = (
        forth.read_examples(shared / "data" / data / f"{part}.txt")
        for part in ("train", "dev", "test")
    )
    forth.train(sketch, train, valid=valid, settings=forth.Settings(search="off"))
    assert forth.evaluate(sketch, test[:16]).exact == 1


def test_the_dense_reference_trains_too():
    sketch = forth.Sketch("{ observe D0 D-1 -> choose NOP SWAP }")
    pairs = [([a, b], sorted([a, b])) for a in range(5) for b in range(5)]
    assert forth.train(sketch, pairs, reference=forth.Reference()).train.exact == 1


def test_wrong_labels_lead_to_restarts_and_the_best_model_is_kept(caplog):
    examples = [([digit], [int(digit > 4)]) for digit in range(10)] * 3 + [([0], [1])]
    sketch = forth.Sketch("{ observe D0 -> choose 0 1 } NIP")
    with caplog.at_level(logging.INFO, "mollifier"):
        training = forth.train(sketch, examples, settings=forth.Settings(restarts=1, search="off"))
    assert (training.stopped, training.restarts, training.train.exact) == ("stalled", 1, 30 / 31)
    assert "starting again" in caplog.text


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(descent, "_PATIENCE", 16)


def trained_bytes(path, seed=0, **options):
    """A run with several batches an epoch that cannot be solved, so that it restarts."""
    examples = [([a, b], [(a * a + b) % 2]) for a in range(9) for b in range(9)]
    sketch = forth.Sketch("{ observe D0 D-1 -> choose 0 1 } NIP NIP")
    settings = forth.Settings(seed=seed, restarts=1, batch_size=30, search="off")
    try:
        forth.train(sketch, examples, settings=settings, **options)
    finally:
        sketch.save(path)
    return path.read_bytes()


@pytest.mark.usefixtures("impatient")
def test_the_seed_alone_decides_the_model(tmp_path):
    first = trained_bytes(tmp_path / "a")
    sketch = forth.Sketch("{ static -> choose 1 2 }")
    before = torch.get_rng_state()
    forth.train(sketch, [([], [2])])
    assert torch.equal(torch.get_rng_state(), before)
    assert trained_bytes(tmp_path / "b") == first != trained_bytes(tmp_path / "c", seed=1)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("interrupted_at", [13, -10])
def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch, interrupted_at):
    checkpoint, step, steps = tmp_path / "checkpoint", descent.Trainer.step, []

    def counted(trainer, batch):
        steps.append(batch)
        if len(steps) == stop:
            raise KeyboardInterrupt
        return step(trainer, batch)

    monkeypatch.setattr(descent.Trainer, "step", counted)
    stop = None
    unbroken, total = trained_bytes(tmp_path / "unbroken"), len(steps)
    stop = total + interrupted_at % total  # Early in the first attempt, or late in the second.
    with pytest.raises(KeyboardInterrupt):
        trained_bytes(tmp_path / "broken", checkpoint=checkpoint)
    assert forth.Sketch.load(tmp_path / "broken").trained
    with pytest.raises(MollifierError, match="settings or seed"):
        trained_bytes(tmp_path / "other", seed=1, checkpoint=checkpoint, resume=True)
    resumed = trained_bytes(tmp_path / "resumed", checkpoint=checkpoint, resume=True)
    assert resumed == unbroken
    assert len(steps) <= 2 * total + descent._STEPS_IN_ROUND
    assert not checkpoint.exists()


@pytest.mark.parametrize(
    ("source", "width", "examples", "words"),
    [
        ("1+", None, [([1], [2])], "nothing to learn"),
        ("{ static -> choose 1 2 }", None, [], "no examples"),
        ("+ { static -> choose 1 2 }", None, [([1, 1], [2, 1]), ([1], [1])], "example 2"),
        ("{ observe D0 -> choose 1 2 }", 5, [([7], [7, 1])], "--width"),
        ("{ observe D0 -> choose 1 2 }", None, [([10**6], [1, 1])], "--max-width"),
        ("{ static -> choose 1 2 }", None, [([10**30], [1])], "below 2⁶²"),
        ("{ static -> choose 1 2 }", None, [([], [1, 1])], "leaves 1 cell"),
        ("{ static -> choose DROP 2DROP }", None, [([], [])], "underflow"),
    ],
)
def test_hopeless_training_is_refused_with_its_cause(source, width, examples, words):
    with pytest.raises(MollifierError, match=words):
        forth.train(forth.Sketch(source, width=width), examples)


def test_a_wrong_depth_or_a_failed_run_has_no_cell_right():
    examples = [([4, 2], [2]), ([1, 4, 2], [0, 2]), ([4, 2], [2, 2]), ([4, 0], [1])]
    assert forth.evaluate(forth.Program("/"), examples) == forth.Accuracy(4, 1 / 4, 2 / 6, 1)


def test_a_trained_sketch_runs_with_counters_far_beyond_its_width(sorter):
    assert forth.evaluate(sorter, sorting(1, 300, random.Random(0))).exact == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("reference", [None, forth.Reference()])
@pytest.mark.parametrize("search", ["auto", "off"])
def test_training_on_cuda(reference, search, tmp_path):
    chance, sketch = random.Random(0), forth.Sketch(bundled("sort-permute"))
    options = {"settings": forth.Settings(search=search), "reference": reference, "device": "cuda"}
    forth.train(sketch, sorting(256, 2, chance), **options)
    sketch.save(tmp_path / "model")
    assert forth.evaluate(forth.Sketch.load(tmp_path / "model"), sorting(8, 20, chance)).exact == 1
