"""The prover's settings, as users give them."""

import json

import numpy as np
import pytest

from mollifier import MollifierError, datalog
from mollifier.datalog._settings.prover import Settings

FACTS = [(f"a{n}", "next", f"a{n + 1}") for n in range(9)]


def test_numpy_values_and_lists_are_taken_as_plain_ones():
    given = {"beam": np.int64(8), "ridge": np.float32(2), "attention": np.False_}
    given |= {"evidence": ["rules", "priors"], "without": np.array(["soft"])}
    plain = {"beam": 8, "ridge": 2.0, "attention": False}
    plain |= {"evidence": "priors,rules", "without": "soft"}
    first, second = (json.dumps(Settings.of("default", each).flat()) for each in (given, plain))
    assert first == second


@pytest.mark.parametrize("value", [np.float64(1.5), [8], np.array([8, 9]), np.True_])
def test_a_value_of_another_kind_is_still_refused(value):
    with pytest.raises(MollifierError, match="beam must be a whole number"):
        Settings.of("default", {"beam": value})


@pytest.mark.parametrize(("preset", "name"), [("gntp", "evidence"), ("ntp", "without")])
def test_a_preset_warns_of_a_setting_that_it_ignores(preset, name, caplog):
    settings = {name: "rules", "epochs": 0}
    datalog.train(FACTS, preset=preset, settings=settings, seed=np.int64(1), threads=np.int64(1))
    assert f"the setting {name} has no effect" in caplog.text
