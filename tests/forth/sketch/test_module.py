"""A sketch as a part of a larger PyTorch model, and saved models."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from mollifier import MollifierError, forth
from mollifier._runtime import storage
from mollifier.reproduce import algebra


@pytest.mark.parametrize("by", ["stack", "heap"])
def test_gradients_reach_the_network_upstream(by):
    sketch = forth.Sketch("VARIABLE X X @ 3 +" if by == "heap" else "3 +")
    logits = torch.zeros(2, 5, requires_grad=True)
    cell = logits.softmax(1)
    outcome = sketch(heap={"x": cell}) if by == "heap" else sketch([cell])
    outcome.loss(torch.tensor([[4], [7]])).backward()
    torch.testing.assert_close(logits.grad, (cell.detach() - torch.eye(5)[[1, 4]]) / 2)


def test_a_slot_observes_vectors_beside_numbers_in_a_loop_of_ones_own():
    torch.manual_seed(0)
    upstream = nn.Linear(1, 3)
    sketch = forth.Sketch("{ observe D0 D-1 -> choose 1+ 1- } NIP", vector_size=3)
    optimiser = torch.optim.Adam([*sketch.parameter_groups(), {"params": upstream.parameters()}])
    signs, numbers = torch.tensor([[1.0], [-1.0]] * 2), torch.tensor([4, 4, 7, 7])
    for _ in range(30):
        optimiser.zero_grad()
        sketch([forth.Vector(upstream(signs)), numbers]).loss([[5], [3], [8], [6]]).backward()
        optimiser.step()
    assert upstream.weight.grad.abs().sum() > 0
    assert [sketch.run([forth.Vector(v), 7]) for v in upstream(signs[:2])] == [[8], [6]]


def test_vectors_are_averaged_when_a_slot_moves_them():
    sketch = forth.Sketch(
        "{ static -> choose DROP NIP } { read: observe D0 -> choose 0 1 } NIP",
        modules={"read": nn.Identity()},
    )
    for parameter in sketch.parameters():
        nn.init.zeros_(parameter)
    outcome = sketch([forth.Vector(torch.tensor([pair])) for pair in ([4.0, 0.0], [0.0, 2.0])])
    torch.testing.assert_close(outcome.probabilities()[0, :2], torch.tensor([2.0, 1.0]).softmax(0))


def test_slots_share_weights_only_by_name():
    def weights(name):
        sketch = forth.Sketch(f"MACRO: S {{ {name} observe D0 -> choose 1+ 1- }} ; S S")
        return sum(parameter.numel() for parameter in sketch.parameters())

    assert weights("") == 2 * weights("step:")


def test_a_module_of_ones_own_trains_and_is_saved(tmp_path):
    def modules():
        return {"Parity": nn.Sequential(nn.Dropout(0.01), nn.Linear(10, 2))}

    sketch = forth.Sketch("{ parity: observe D0 -> choose 0 1 } NIP", modules=modules())
    examples = [([digit], [digit % 2]) for digit in range(10)]
    assert forth.train(sketch, examples).stopped == "solved"
    sketch.save(tmp_path / "model")
    loaded = forth.Sketch.load(tmp_path / "model", modules=modules())
    assert forth.evaluate(loaded, examples).exact == 1
    with pytest.raises(MollifierError, match="parity"):
        forth.Sketch.load(tmp_path / "model")


VECTOR = forth.Vector(torch.ones(1, 4))


@pytest.mark.parametrize(
    ("source", "options", "arguments", "words"),
    [
        ("1+", {}, {"stack": [VECTOR]}, "found a vector"),
        ("{ observe D0 -> choose 1 2 }", {}, {"stack": [VECTOR]}, "vector_size=4"),
        ("{ static -> choose NOP SWAP }", {}, {"stack": [VECTOR, 1]}, "one kind"),
        ("+", {}, {"stack": [torch.tensor([1]), torch.tensor([1, 2])]}, "batch size"),
        ("+", {}, {"stack": torch.ones(2, 2)}, "integer tensor"),
        ("VARIABLE A", {}, {"heap": {"B": 1}}, "not among the variables"),
        ("VARIABLE A", {}, {"heap": {"A": [1, 2]}}, "do not fit"),
        ("1", {"modules": {"f": nn.Identity()}}, {}, "no slot is named f"),
        (
            "{ f: observe D0 -> choose 1 2 }",
            {"modules": {"f": nn.Identity()}},
            {"stack": [1]},
            "2 logits",
        ),
    ],
)
def test_misuse_is_explained(source, options, arguments, words):
    with pytest.raises(MollifierError, match=words):
        forth.Sketch(source, **options)(**arguments)


def test_digits_are_read_from_images_that_were_never_labelled():
    pytest.importorskip("sklearn")
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/forth/digit_images.py"))
    read, _ = example["main"](steps=200)
    assert read > 0.85


def test_word_problems_are_learned_from_answers_alone():
    torch.manual_seed(0)
    kinds = {
        "got {} and {} , lost {}": lambda a, b, c: a + b - c,
        "{} bags of {} , and {} more": lambda a, b, c: a * b + c,
    }
    numbers = torch.randint(2, 30, (26, 3)).tolist()
    problems = [
        algebra.Problem.from_text(text.format(*n), answer(*n))
        for n in numbers
        for text, answer in kinds.items()
    ]
    solver = algebra.fit(problems[:40], problems[:4], epochs=21)
    assert algebra.accuracy(solver, problems[40:]) == 1
    untrained = algebra.Solver(problems)
    assert algebra.accuracy(algebra.Committee([untrained, solver]), problems[40:]) == 1


def test_the_algebra_listing_of_the_thesis_runs_as_it_stands(shared):
    sketch = forth.Sketch.from_file(shared / "cases/listings/algebra.d4", vector_size=4)
    features = torch.randn(1, 4, requires_grad=True)
    vector = forth.Vector(features)
    heap = {"QUESTION": vector, "REPR_BUFFER": [vector] * 3, "NUM_BUFFER": [50, 15, 21]}
    sketch(heap=heap).loss([[56]]).backward()
    assert features.grad.abs().sum() > 0


def test_a_model_from_the_first_release_still_opens():
    sketch = forth.Sketch.load(Path(__file__).with_name("first-release.mollifier"))
    assert [sketch.run([a, b]) for a, b in [(1, 3), (2, 0), (3, 3)]] == [[2], [2], [0]]


def test_a_model_in_format_2_still_opens():
    """Its first slot holds an order rule, and its second a table from search."""
    sketch = forth.Sketch.load(Path(__file__).with_name("format-2.mollifier"))
    assert [sketch.run([a, 40, 1, b]) for a, b in [(7, 0), (99, 1)]] == [[7, 1], [40, 0]]


def test_wrong_model_files_are_named_for_what_they_are(sorter_file, tmp_path, monkeypatch):
    (tmp_path / "cut").write_bytes(sorter_file.read_bytes()[:-20])
    (tmp_path / "text").write_text("1 2 +")
    storage.save(tmp_path / "other", "datalog model", {}, {})
    storage.save(tmp_path / "hollow", "forth model", {}, {})
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 99)
        storage.save(tmp_path / "newer", "forth model", {}, {})
    messages = {"cut": "cut short", "text": "not a mollifier model", "other": "datalog model"}
    for name, words in (messages | {"hollow": "damaged", "newer": "Upgrade"}).items():
        with pytest.raises(MollifierError, match=words):
            forth.Sketch.load(tmp_path / name)


def test_a_used_sketch_pickles(sorter):
    sorter([1, 2, 2]).loss([[2, 1]])
    assert pickle.loads(pickle.dumps(sorter)).run([1, 3, 2, 3]) == [3, 2, 1]
    assert pickle.loads(pickle.dumps(forth.Program("1+ 2 MAX"))).run([4]) == [5]


def test_numpy_integers_serve_as_settings(tmp_path):
    one, limits = np.int64(1), forth.Limits(max_steps=np.int32(500))
    sketch = forth.Sketch("{ static -> choose 1 2 }", width=3 * one, vector_size=one, limits=limits)
    settings = forth.Settings(seed=one, epochs=50 * one, restarts=one, batch_size=one)
    forth.train(sketch, [([], [2])], settings=settings, threads=one, checkpoint=tmp_path / "part")
    sketch.save(tmp_path / "model")
    assert forth.Sketch.load(tmp_path / "model").run() == [2]


def test_a_module_in_bfloat16_is_saved_exactly(tmp_path):
    def modules():
        return {"f": nn.Linear(10, 2).bfloat16()}

    sketch = forth.Sketch("{ f: observe D0 -> choose 0 1 }", modules=modules())
    sketch.bfloat16().save(tmp_path / "model")
    loaded = forth.Sketch.load(tmp_path / "model", modules=modules()).bfloat16()
    torch.testing.assert_close(loaded.state_dict(), sketch.state_dict(), rtol=0, atol=0)
    assert [loaded.run([x]) for x in range(10)] == [sketch.run([x]) for x in range(10)]
