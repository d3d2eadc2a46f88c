"""Dated facts as numbered edges, in an order that later facts cannot change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from jaxtyping import Float32, Float64, Int64

from mollifier.datalog._cells.aggregates.timeline import ALWAYS
from mollifier.datalog._graph.directions import forward_of, is_backward, opposite_of, relation_of

HALF_LIVES = 5
AGE_BANDS = 16


class Clock(NamedTuple):
    """The scales of a graph's time, in seconds: a short wait between facts, and the whole span."""

    step: float
    span: float

    @property
    def half_lives(self) -> Float64[np.ndarray, " half_lives"]:
        """Evenly spaced on a logarithmic scale, from one step up to a count that never fades."""
        lives = np.geomspace(self.step, self.span, HALF_LIVES)
        lives[-1] = np.inf
        return lives

    def faded(self, ages: Float64[np.ndarray, " ages"]) -> Float32[np.ndarray, "ages half_lives"]:
        """The share that is left of a fact at each age, under each half-life."""
        left = np.ones((len(ages), HALF_LIVES), np.float32)
        halvings = ages.astype(np.float32)[:, None] / self.half_lives[:-1].astype(np.float32)
        left[:, :-1] = np.exp2(-np.minimum(halvings, 40))  # Smaller floats are slow to multiply.
        return left

    def bands(self, ages: Float64[np.ndarray, " ages"]) -> Int64[np.ndarray, " ages"]:
        """Ages sorted into `AGE_BANDS` bands, whose widths grow from one step to the span."""
        place = np.log(np.clip(ages, self.step, self.span) / self.step)
        return (place * ((AGE_BANDS - 1) / np.log(self.span / self.step))).astype(np.int64)


class Queries(NamedTuple):
    """Each asks where an edge of this direction will lead from this source, at this time."""

    sources: Int64[np.ndarray, " queries"]
    directions: Int64[np.ndarray, " queries"]
    times: Float64[np.ndarray, " queries"]

    def at(self, places: np.ndarray | slice) -> "Queries":
        return Queries(self.sources[places], self.directions[places], self.times[places])


@dataclass(frozen=True, eq=False)
class History:
    """Each fact as an edge forwards and then an edge backwards, the earliest fact first.

    Entities are numbered as they first appear, so ties break alike with or without later facts.
    """

    entities: Sequence[str]
    relations: Sequence[str]
    labels: Mapping[str, str]
    sources: Int64[np.ndarray, " edges"]
    directions: Int64[np.ndarray, " edges"]
    targets: Int64[np.ndarray, " edges"]
    times: Float64[np.ndarray, " edges"]

    @classmethod
    def of(
        cls, events: pl.DataFrame, relations: Sequence[str], labels: Mapping[str, str]
    ) -> "History":
        """`relations` keep their numbers, and any others in `events` come after them."""
        events = events.with_columns(pl.col("time").fill_null(ALWAYS))
        events = events.sort("time", "subject", "relation", "object")
        ends = events.select(pl.concat_list("subject", "object").explode()).to_series()
        entities = ends.unique(maintain_order=True)
        others = events["relation"].unique(maintain_order=True)
        relations = list(dict.fromkeys([*relations, *others]))
        sources = _numbers(ends, entities)
        forward = forward_of(_numbers(events["relation"], pl.Series(relations, dtype=pl.String)))
        return cls(
            entities.to_list(),
            relations,
            labels,
            sources,
            np.column_stack([forward, opposite_of(forward)]).ravel(),
            sources.reshape(-1, 2)[:, ::-1].ravel(),
            np.repeat(events["time"].to_numpy(), 2),
        )

    @property
    def direction_count(self) -> int:
        return 2 * len(self.relations)

    @property
    def queries(self) -> Queries:
        """The query that each edge answers."""
        return Queries(self.sources, self.directions, self.times)

    @cached_property
    def first_seen(self) -> Float64[np.ndarray, " entities"]:
        return self.times[np.unique(self.sources, return_index=True)[1]]

    def edges_of(self, events: pl.DataFrame) -> Int64[np.ndarray, "events 2"]:
        """The two edges of each of these facts, which must be among this history's."""
        entities = pl.Series(self.entities, dtype=pl.String)
        relations = _numbers(events["relation"], pl.Series(self.relations, dtype=pl.String))
        ends = [_numbers(events[end], entities) for end in ("subject", "object")]
        wanted = pl.DataFrame([ends[0], forward_of(relations), ends[1], events["time"].to_numpy()])
        own = pl.DataFrame([self.sources, self.directions, self.targets, self.times])
        own = own.with_row_index("edge").unique(wanted.columns, keep="first")
        edges = wanted.join(own, wanted.columns, "left", maintain_order="left")["edge"]
        return edges.to_numpy().astype(np.int64)[:, None] + np.arange(2)

    def fact(self, edge: int) -> tuple[str, str, str]:
        return self.fact_of(self.sources[edge], self.directions[edge], self.targets[edge])

    def fact_of(self, source: int, direction: int, target: int) -> tuple[str, str, str]:
        subject, object_ = (target, source) if is_backward(direction) else (source, target)
        return (
            self.entities[subject],
            self.relations[relation_of(direction)],
            self.entities[object_],
        )

    def clock(self, until: float) -> Clock:
        """The step is a wait that is shorter than three in four of an entity's waits."""
        dated = np.flatnonzero(np.isfinite(self.times) & (self.times <= until))
        order = dated[np.argsort(self.sources[dated], kind="stable")]
        waits = np.diff(self.times[order])[np.diff(self.sources[order]) == 0]
        if not (waits > 0).any():
            waits = np.diff(self.times[dated])
        step = float(np.quantile(waits[waits > 0], 0.25, method="lower"))
        return Clock(step, max(float(np.ptp(self.times[dated])), 2**HALF_LIVES * step))


def _numbers(names: pl.Series, known: pl.Series) -> Int64[np.ndarray, " names"]:
    return names.cast(pl.Enum(known)).to_physical().to_numpy().astype(np.int64)
