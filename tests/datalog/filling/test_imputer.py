import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from mollifier import datalog


def people(count, seed):
    rng = np.random.default_rng(seed)
    height = rng.normal(170, 10, count).round(1)
    columns = {
        "height": height,
        "weight": (height - 100 + rng.normal(0, 1, count)).round(1),
        "shirt": pd.Categorical(np.where(height > 170, "large", "small")),
        "name": [f"Person {seed} {n}" for n in range(count)],
        "unknown": np.nan,
    }
    return pd.DataFrame(columns, index=range(1000, 1000 + count))


@pytest.mark.filterwarnings("ignore:X .* feature names", "ignore:Skipping check")
def test_it_passes_the_checks_of_scikit_learn():
    estimator_checks.check_estimator(datalog.Imputer())
    for name in (
        "dataframe_column_names_consistency",
        "transformer_get_feature_names_out_pandas",
        "set_output_transform_pandas",
        "set_output_transform_polars",
    ):
        getattr(estimator_checks, f"check_{name}")("Imputer", datalog.Imputer())


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_it_fills_new_rows_each_by_itself(library):
    true = people(6, seed=1).assign(height=[150.0, 190, 155, 185, 160, 180])
    true = true.assign(weight=true["height"] - 100, shirt=pd.Categorical(["small", "large"] * 3))
    new = true.copy()
    new.iloc[[0, 1], 1], new.iloc[[2, 3], 2], new.iloc[4, 3], new.iloc[5, :] = (
        np.nan,
        None,
        None,
        None,
    )
    convert = pl.from_pandas if library == "polars" else lambda frame: frame
    imputer = pickle.loads(pickle.dumps(clone(datalog.Imputer()).fit(convert(people(100, seed=0)))))
    filled = imputer.transform(convert(new))
    alone = [imputer.transform(convert(new.iloc[[row]])) for row in range(len(new))]
    if library == "polars":
        filled, alone = filled.to_pandas(), [each.to_pandas() for each in alone]
    else:
        assert (filled.index.equals(new.index), list(filled.dtypes)) == (True, list(new.dtypes))
    assert filled.notna().all(axis=None)
    assert list(filled["shirt"][:5]) == list(true["shirt"][:5])
    np.testing.assert_allclose(filled["weight"][:5], true["weight"][:5], atol=3)
    assert pd.concat(alone).to_numpy().tolist() == filled.to_numpy().tolist()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_with_no_cell_gets_its_fitted_type(library):
    cells = {"n": [1, 2, 3], "flag": [True, False, True], "word": [*"xyx"]}
    fitted = library.DataFrame(cells | {"wait": [timedelta(hours=51)] * 3})
    filled = (
        datalog.Imputer()
        .fit(fitted)
        .transform(library.DataFrame({n: [None] for n in fitted.columns}))
    )
    assert list(filled.dtypes) == list(fitted.dtypes)
    assert [filled[name][0] for name in fitted.columns] == [2, True, "x", timedelta(hours=51)]


def test_it_helps_a_pipeline_on_arrays():
    whole = people(160, seed=2)[["height", "weight"]].to_numpy()
    table = whole.copy()
    table[::3, 1] = np.nan
    pipeline = make_pipeline(datalog.Imputer(), Ridge()).fit(table[:100], whole[:100, 1])
    assert pipeline.score(table[100:], whole[100:, 1]) > 0.98
    filled = pipeline[0].transform(table)
    np.testing.assert_array_equal(filled[~np.isnan(table)], table[~np.isnan(table)])
