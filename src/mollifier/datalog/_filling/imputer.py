"""`datalog.Imputer`: filling as a step of a scikit-learn pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._filling import changes
from mollifier.datalog._filling.suggesting import Suggester
from mollifier.datalog._filling.writers.edits import Edit
from mollifier.datalog._filling.writers.frames import edited_frame
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading import frames, read
from mollifier.datalog._reading.options import assignments

_KEY = "row to impute"  # A key of our own, so that no new row is taken for one that was fitted on.


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills each empty cell from the rest of its row and from the rows that it was fitted on.

    A frame comes back as a frame with the same types, and an array as an array. No cell stays
    empty: a column that cannot be learned gets its commonest value, or "" if it holds text. A
    fitted imputer holds its training rows. It learns a column that had no empty cell in them
    when it first meets one.

    Args:
        types: what some columns hold, as for `read`, such as `{"zip": "category"}`. The columns
            of an array are `x0`, `x1` and so on.
        random_state: a whole number, which seeds the learning.
    """

    def __init__(
        self, types: Mapping[str, str] | Sequence[str] | None = None, random_state: int = 0
    ) -> None:
        self.types = types
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "Imputer":
        """Learn the columns of `X`. `y` is not used, so it cannot leak into them."""
        frame = self._frame(X, reset=True)
        numeric = nw.from_native(frame).select(nw.selectors.numeric())
        types = {
            str(name): "category" if _is_flag(numeric[:, place]) else "number"
            for place, name in enumerate(numeric.columns)
        }
        facts = _read(frame, "fitted", types=types | assignments(self.types))
        self.examples_ = [column.drop_nulls().head(1) for column in _columns(frame)]
        self.cells_ = Cells(facts, seed=self.random_state or 0)
        self.cells_.learn(self.cells_.with_empty_cells())
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with no empty cell. A row's values do not depend on the other rows."""
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        facts = _read(frame, "new", like=self.cells_.facts.tables)
        [table] = facts.tables
        empty = [column for column in table.columns if column.cells.has_nulls()]
        self.cells_.learn(each.relation for each in empty if each.relation in self.cells_.columns)
        suggester = Suggester.beside(self.cells_, facts, alone=True)
        edits = [self._edit(table, column, suggester) for column in empty]
        filled = _without_nulls(edited_frame(self._typed(frame, edits), edits), table.left_out)
        if not frames.is_frame(X):
            is_numeric = all(kind.is_numeric() for kind in filled.dtypes)
            return filled.to_numpy() if is_numeric else np.array(filled.rows(), dtype=object)
        if isinstance(filled, pl.DataFrame):
            return filled if hasattr(self, "feature_names_in_") else filled.to_numpy()
        is_foreign = not hasattr(self, "feature_names_in_") and isinstance(X.columns[0], str)
        return filled.to_numpy() if is_foreign else filled.set_axis(X.columns, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _frame(self, X: Any, reset: bool) -> Any:
        """`X` as a frame whose columns have the names of those that were fitted on."""
        if frames.is_frame(X):
            frame = X.collect() if isinstance(X, pl.LazyFrame) else X
            validate_data(self, frame, reset=reset, skip_check_array=True)
            if not all(frame.shape):
                raise ValueError(f"found a frame of shape {frame.shape}. Give it rows and columns.")
        else:
            frame = self._from_array(X, reset)
        names = list(self.get_feature_names_out())
        if isinstance(frame, pl.DataFrame):
            return frame.rename(dict(zip(frame.columns, names, strict=True)))
        return frame.set_axis(names, axis=1)

    def _from_array(self, X: Any, reset: bool) -> pl.DataFrame:
        if isinstance(X, list):  # NumPy would make text of every cell if one is text.
            X = np.array(X, dtype=object if np.asarray(X).dtype.kind == "U" else None)
        settings: dict[str, Any] = {"dtype": None, "ensure_all_finite": False}
        if sparse.issparse(X) or np.asarray(X).dtype.kind not in "OUS":
            settings = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
        array = validate_data(self, X, reset=reset, **settings)
        return pl.DataFrame({str(place): _series(cells) for place, cells in enumerate(array.T)})

    def _typed(self, frame: Any, edits: Sequence[Edit]) -> Any:
        """A column with no cell at all takes its fitted type, from a value that edits replace."""
        whole = nw.from_native(frame)
        blank = {edit.column.name for edit in edits if len(edit.rows) == len(frame)}
        for example in self.examples_:
            is_alike = example.implementation == whole.implementation
            if example.name in blank and len(example) and is_alike:
                whole = whole.with_columns(example[[0] * len(frame)])
        return whole.to_native()

    def _edit(self, table: Table, column: Column, suggester: Suggester) -> Edit:
        known = self.cells_.facts.tables
        if column.relation in self.cells_.columns:
            found = suggester.suggest(table, column)
            if column.type in changes.MEASURED:
                edit = changes.estimates(table, column, found.rows, found.values, known)
            else:
                entities = pl.Series(found.values, dtype=pl.String)
                edit = changes.choices(table, column, found.rows, entities, known)
            if not edit.texts.has_nulls():
                return edit
        rows = column.cells.is_null().arg_true().to_numpy()
        fitted = changes.example(column, known)
        if column.type in changes.MEASURED:
            middle = np.full(len(rows), fitted.values.median() or 0.0)
            return changes.estimates(table, column, rows, middle, known)
        usual = fitted.cells.drop_nulls().mode().min() if column.type == "category" else None
        return Edit(table, column, rows, pl.repeat(usual or "", len(rows), eager=True))


def _read(frame: Any, role: str, **settings: Any) -> Facts:
    keys = [f"{role} {number}" for number in range(len(frame))]
    if isinstance(frame, pl.DataFrame):
        keyed = frame.select(pl.Series(_KEY, keys, pl.String), pl.all())
    else:
        keyed = frame.reset_index(drop=True)
        keyed.insert(0, _KEY, keys)
    facts = read([], nodes=keyed, keys=[_KEY], **settings)
    return replace(facts, sources=[])


def _columns(frame: Any) -> Iterator[nw.Series[Any]]:
    return nw.from_native(frame, eager_only=True).iter_columns()


def _is_flag(column: nw.Series[Any]) -> bool:
    return {value for value in column.drop_nulls().unique().to_list() if value == value} == {0, 1}


def _series(cells: np.ndarray) -> pl.Series:
    """A column of an array. One of objects holds numbers if every cell is one."""
    if cells.dtype.kind == "f":
        return pl.Series(cells, nan_to_null=True)
    if all(isinstance(cell, int | float | np.number | None) for cell in cells):
        return pl.Series(cells.astype(float), nan_to_null=True)
    return frames.text_column(cells.tolist()).replace("", None)


def _without_nulls(frame: Any, left_out: Mapping[str, str]) -> Any:
    """With "" in the empty cells of text that was not read, such as passwords."""
    whole = nw.from_native(frame)
    names = [name for name in whole.columns if str(name) in left_out]
    texts = [name for name in names if whole.schema[name] == nw.String]
    return whole.with_columns(whole.get_column(name).fill_null("") for name in texts).to_native()
