"""An attribute's values as a mapping that makes no Python object until one is asked for."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from functools import cached_property

import numpy as np
import polars as pl

from mollifier.datalog._graph.dates import years_of
from mollifier.datalog._graph.schema import Column, Table

Part = tuple[pl.Series, pl.Series]  # Entities, and a value or null for each.


class Measurements(Mapping[str, float]):
    """Each entity's value, from columns. Of several values for one entity, the last counts."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts

    @classmethod
    def of(cls, values: Mapping[str, float]) -> "Measurements":
        if isinstance(values, Measurements):
            return values
        names = pl.Series(list(values), dtype=pl.String)
        return cls([(names, pl.Series(list(values.values()), dtype=pl.Float64, strict=False))])

    @classmethod
    def of_column(cls, table: Table, column: Column) -> "Measurements":
        """A column of numbers, or one of dates as fractional years."""
        values = column.values
        if column.type == "date":
            values = pl.Series(years_of(values.to_numpy()), nan_to_null=True)
        return cls([(table.rows, values)])

    def __or__(self, newer: Mapping[str, float]) -> "Measurements":
        return Measurements([*self.parts, *Measurements.of(newer).parts])

    def without(self, entities: pl.Series) -> "Measurements":
        kept = self.frame().filter(~pl.col("subject").is_in(entities.implode()))
        return Measurements([(kept["subject"], kept["value"])])

    def says_the_same(self, other: "Measurements") -> bool:
        """Whether the two have equal parts, which is far quicker to tell than equal values."""
        mine, theirs = ([each for part in own.parts for each in part] for own in (self, other))
        return len(mine) == len(theirs) and all(map(pl.Series.equals, mine, theirs))

    def frame(self) -> pl.DataFrame:
        """The columns `subject` and `value`, with a row for each entity that has a value."""
        frames = (pl.DataFrame({"subject": names, "value": each}) for names, each in self.parts)
        rows = pl.concat(frames).drop_nulls()
        return rows.unique("subject", keep="last", maintain_order=True)

    @cached_property
    def array(self) -> np.ndarray:
        """The values, in the order of the keys."""
        return self.frame()["value"].to_numpy()

    def values(self) -> ValuesView[float]:
        return _Values(self)

    def items(self) -> ItemsView[str, float]:
        return _Items(self)

    def __getitem__(self, name: str) -> float:
        return self._dictionary[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.frame()["subject"].to_list())

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        return any(values.count() for _, values in self.parts)

    def __repr__(self) -> str:
        return repr(self._dictionary) if len(self) <= 100 else f"<{len(self):,} values>"

    @cached_property
    def _dictionary(self) -> dict[str, float]:
        return dict(self.items())


def holders(attributes: Iterable[Mapping[str, float]]) -> set[str]:
    """The entities that have any of these values. The columns of a table share their `rows`."""
    found: set[str] = set()
    tables: dict[int, Part] = {}
    for values in attributes:
        if not isinstance(values, Measurements):
            found.update(values)
            continue
        for names, each in values.parts:
            _, has_one = tables.get(id(names), (names, False))
            tables[id(names)] = names, each.is_not_null() | has_one
    return found.union(*(names.filter(has_one).to_list() for names, has_one in tables.values()))


class _Values(ValuesView[float]):
    _mapping: Measurements

    def __iter__(self) -> Iterator[float]:
        return iter(self._mapping.array.tolist())


class _Items(ItemsView[str, float]):
    _mapping: Measurements

    def __iter__(self) -> Iterator[tuple[str, float]]:
        return self._mapping.frame().iter_rows()
