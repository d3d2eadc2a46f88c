"""Frames of dated facts, as `Facts.events` has them. Repeats count, so a frame is no set."""

from dataclasses import replace

import numpy as np
import polars as pl

from mollifier.datalog._graph import editing
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._reading import Source, read, read_false

_ENDS = ["subject", "relation", "object"]
_COLUMNS = [*_ENDS, "time"]


def of(facts: Facts) -> pl.DataFrame:
    """A source with no dates has facts that always held."""
    if facts.events is not None:
        return facts.events.select(_COLUMNS)
    frame = facts.to_frame().head(len(facts)).select(_ENDS)
    return frame.with_columns(time=pl.lit(None, pl.Float64))


def read_like(source: Source, facts: Facts) -> Facts:
    """A source whose tables are like those of `facts`, and are dated by the same columns."""
    if isinstance(source, Facts) and source.when and not source.tables:
        return source
    return read(source, when=facts.when, like=facts)


def joined(*frames: pl.DataFrame | None) -> pl.DataFrame:
    """Each dated fact as often as any one frame has it, so a source given twice counts once."""
    given = [frame for frame in frames if frame is not None]
    if len(given) == 1:
        return given[0]
    repeat = pl.int_range(pl.len()).over(_COLUMNS)
    whole = pl.concat(frame.select(*_COLUMNS, repeat=repeat) for frame in given)
    return whole.unique(maintain_order=True).drop("repeat")


def are_among(some: pl.DataFrame, others: pl.DataFrame) -> np.ndarray:
    marked = others.unique().with_columns(found=True)
    found = some.join(marked, _COLUMNS, "left", maintain_order="left")["found"]
    return found.is_not_null().to_numpy()


def removed(graph: Graph, source: Source) -> Graph:
    """Without the facts of a source, at any date."""
    facts = read_false(source)
    unwanted = pl.DataFrame(facts, dict.fromkeys(_ENDS, pl.String), orient="row")
    left = of(graph.facts).join(unwanted, _ENDS, "anti", maintain_order="left")
    return Graph(replace(editing.removed(graph, facts).facts, events=left))
