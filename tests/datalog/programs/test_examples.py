"""The examples learn to read digits that nobody labelled."""

import runpy
from pathlib import Path

import pytest
import torch

EXAMPLES = Path(__file__).parents[3] / "examples" / "datalog"


def test_walls_are_learned_from_whether_mazes_can_be_crossed(capsys):
    pytest.importorskip("sklearn")
    assert runpy.run_path(str(EXAMPLES / "grid_path.py"))["main"](steps=200) > 0.9
    assert "open(3, 3)" in capsys.readouterr().out


def test_column_addition_is_certain_of_true_sums_and_denies_others():
    example = runpy.run_path(str(EXAMPLES / "mnist_addition.py"))
    labels = torch.randint(10, (120,), generator=torch.Generator().manual_seed(0))
    pairs, sums = example["dealt"](labels.view(-1, 1, 1, 1).expand(-1, 1, 28, 28), labels, 6)
    left, right = torch.eye(10)[pairs[..., 0, 0, 0]].unbind(1)
    layer = example["adder"](6)
    assert layer(left=left, right=right, sum=sums)["correct"].tolist() == [[1]] * 10
    assert not layer(left=left, right=right, sum=sums.roll(1, 0))["correct"].any()
