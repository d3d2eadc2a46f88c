"""Trees kept as arrays, against LightGBM's own predictions."""

import lightgbm
import numpy as np
import pytest

from mollifier._runtime.records import restored, state_of
from mollifier.datalog import _trees
from mollifier.datalog._trees import Split, Trees, grow


def examples(count=300):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(count, 3))
    classes = (inputs[:, 0] > 0).astype(int) + (inputs[:, 1] > 0.5)
    inputs[rng.random(inputs.shape) < 0.2] = np.nan
    return inputs, classes


@pytest.mark.parametrize(("objective", "outputs"), [("l1", 1), ("l2", 1), ("multiclass", 3)])
def test_the_arrays_give_what_lightgbm_gives(objective, outputs):
    inputs, target = examples()
    start, everyone = np.zeros((len(target), outputs)), np.arange(len(target))
    settings = {"objective": objective}
    [trees] = grow(
        inputs, target, [Split(everyone, everyone[:0])], start=start, rounds=15, settings=settings
    )
    parameters = {**_trees._DEFAULTS, **settings, "num_class": outputs}
    booster = lightgbm.train(
        parameters, lightgbm.Dataset(inputs, target, init_score=start.squeeze()), 15
    )
    expected = booster.predict(inputs, raw_score=True).reshape(start.shape)
    np.testing.assert_allclose(restored(Trees, state_of(trees))(inputs), expected, atol=1e-5)
    mean_of_roots = trees.value[trees.roots].reshape(-1, outputs).sum(axis=0)
    np.testing.assert_allclose(mean_of_roots, expected.mean(axis=0), atol=1e-5)


def test_the_compiled_walk_agrees_with_the_plain_one(monkeypatch):
    inputs, target = examples()
    rows, start = np.arange(len(target)), np.zeros((len(target), 3))
    options = {"start": start, "rounds": 5, "settings": {"objective": "multiclass"}}
    [trees] = grow(inputs, target, [Split(rows, rows[:0])], **options)
    plain = trees(inputs)
    monkeypatch.setattr(_trees, "_STEPS_WORTH_COMPILING", 0)
    np.testing.assert_allclose(trees(inputs), plain, atol=1e-12)


def test_noise_and_constants_grow_next_to_nothing():
    inputs, _ = examples()
    noise, rows = np.random.default_rng(1).normal(size=len(inputs)), np.arange(len(inputs))
    splits = [Split(rows[rows % 3 != n], rows[rows % 3 == n]) for n in range(3)]
    options = {"start": np.zeros((len(rows), 1)), "rounds": 200, "settings": {"objective": "l2"}}
    for given, target in ((inputs, noise), (np.ones_like(inputs), noise), (inputs, 0 * noise)):
        for trees in grow(given, target, splits, **options):
            assert len(trees.roots) <= 10
            assert np.abs(trees(given)).mean() < 0.2


def test_a_record_with_an_unknown_field_is_refused():
    state = state_of(_trees._joined([], 1))
    state.details["colour"] = "green"
    with pytest.raises(ValueError, match="colour"):
        restored(Trees, state)
