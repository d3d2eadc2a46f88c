"""Soft runs are right, or say that they are not."""

import math
import operator

import numpy as np
import pytest
import torch

from mollifier import MollifierError, forth


def test_a_copy_is_one_draw_and_a_tensor_given_twice_is_two():
    coin = torch.tensor([[0.5, 0.5]])
    assert forth.Sketch("DUP XOR")([coin]).probabilities()[0, :2].tolist() == [1, 0]
    assert forth.Sketch("XOR")([coin, coin]).probabilities()[0, :2].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("word", "function", "size", "batch"),
    [("+", operator.add, 2000, 2), ("-", operator.sub, 2000, 2), ("MAX", np.maximum, 1000, 1)],
)
def test_wide_cells_lose_nothing(word, function, size, batch):
    torch.manual_seed(0)
    left, right = torch.randn(batch, size).softmax(1), torch.randn(batch, size - 5).softmax(1)
    outcome = forth.Sketch(word)([left.requires_grad_(), right])
    hits = torch.tensor(function(*np.ogrid[:size, : size - 5]) == 77).float()
    loss, plain = outcome.loss([[77]] * batch), -((left @ hits) * right).sum(1).log().mean()
    assert outcome.dropped.max() == 0
    torch.testing.assert_close(loss, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, left) for each in (loss, plain)))


def test_dropping_much_gives_one_warning(caplog):
    sketch, cell = (
        forth.Sketch("*", width=2, limits=forth.Limits(max_width=8)),
        torch.full((1, 50), 0.02),
    )
    sketch([cell, cell]), sketch([cell, cell])
    assert caplog.text.count("--max-width") == 1


@pytest.mark.parametrize(
    ("row", "words"),
    [([1.2, -0.2], "holds -0.2"), ([0.7, 0.7], "sums to 1.4"), ([math.nan, 0], "sums to nan")],
)
def test_rows_that_are_not_probabilities_are_refused(row, words):
    cell = torch.tensor([[0.2, 0.3], row])
    for arguments in ({"stack": [cell]}, {"heap": {"A": cell}}):
        with pytest.raises(MollifierError, match=f"row 1 {words}"):
            forth.Sketch("VARIABLE A")(**arguments)


@pytest.mark.parametrize("dense", [False, True])
def test_a_batch_may_mix_depths(sketches, dense):
    sketch = forth.Sketch.from_file(sketches / "sort-compare.d4", width=4)
    stacks, wanted = [[2, 1, 3, 3], [0, 2, 2], [1, 3, 0, 3]], [[3, 2, 1], [2, 0], [3, 1, 0]]
    outcome = forth.Reference(sharpen=True).run(sketch, stacks) if dense else sketch(stacks)
    alone = [sketch(s).log_likelihood([w]) for s, w in zip(stacks, wanted, strict=True)]
    torch.testing.assert_close(outcome.log_likelihood(wanted), torch.cat(alone), atol=1e-4, rtol=0)
    assert outcome.depths[2].tolist() == pytest.approx([0, 1, 0], abs=1e-4)
    assert outcome.probabilities()[:, 3].gt(1e-4).tolist() == [True, False, True]


def test_mixed_depths_share_out_the_heap():
    outcome = forth.Sketch("VARIABLE A A @")([[7], [], [8]], heap={"A": torch.tensor([1, 2, 3])})
    assert outcome.loss([[7, 1], [2], [8, 3]]).item() == pytest.approx(0)


@pytest.mark.parametrize("gap", [None, "[masked]", np.ma.masked])
def test_a_target_may_leave_cells_open(gap):
    cells = [torch.tensor([[0.5, 0.5]]), torch.tensor([[0.75, 0.25]])]
    assert forth.Sketch("")(cells).loss([[gap, 1]]).item() == pytest.approx(math.log(4))
    examples = [([4, 5], [gap, 5]), ([4, 5], [gap, 6]), ([4, 5], [gap])]
    assert forth.evaluate(forth.Program(""), examples) == forth.Accuracy(3, 1 / 3, 1 / 2, 0)


@pytest.mark.parametrize("search", ["off", "only"])
def test_training_reads_open_cells_from_files(search, tmp_path):
    lines = ['{"input": [0], "output": ["[masked]", 3]}', "[[masked] 4]\t[1]", "[2 ?]\t[2]"]
    (tmp_path / "file").write_text("\n".join([*lines, '{"input": [3], "output": [null, 3]}']))
    sketch, examples = (
        forth.Sketch("{ observe D0 -> choose 3 4 }"),
        forth.read_examples(tmp_path / "file"),
    )
    assert [example.output for example in examples] == [(None, 3), (None, 4), (2, None), (None, 3)]
    assert forth.train(sketch, examples, settings=forth.Settings(search=search)).stopped == "solved"
