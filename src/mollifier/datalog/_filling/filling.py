"""`datalog.fill`: a source with its empty cells filled."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mollifier._runtime import outputs
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log, progress
from mollifier._runtime.workers import WorkerPool, usable_cores
from mollifier.datalog._cells.columns import Cells
from mollifier.datalog._filling import changes, summary
from mollifier.datalog._filling.columns import Filler
from mollifier.datalog._filling.results import Block, FilledCells, FilledColumns
from mollifier.datalog._filling.suggesting import Suggester
from mollifier.datalog._filling.writers.copies import Copies
from mollifier.datalog._filling.writers.edits import Edit
from mollifier.datalog._filling.writers.frames import edited_frame
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._output import tables as lists
from mollifier.datalog._reading import frames, read
from mollifier.datalog._reading.options import words
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog._model import Model


def fill(
    *sources: Any,
    out: PathLike | None = None,
    review: PathLike | None = None,
    model: "Model | PathLike | None" = None,
    column: str | Iterable[str] | None = None,
    min_probability: float = 0.5,
    force: bool = False,
    seed: int = 0,
    threads: int | None = None,
    time: float | None = None,
    **reading: Any,
) -> "Filled":
    """Fill the empty cells of a data frame, a table or a database, which is itself never changed.

    The sources and `reading` are those of `read`. A marked review among them is applied.

    Args:
        out: where to write the source in its own shape, or for a database, `UPDATE` statements.
        review: where to write the filled cells with their reasons, as a CSV to mark.
        model: a model of such tables. Without one, each column is learned from the sources.
        column: the columns to fill, as `COLUMN` or `TABLE.COLUMN`. The default is all.
        min_probability: a less likely value is not written. With 0, every empty category, link,
            number and date gets its best value, even in a column that cannot be predicted.
        force: lets `out` and `review` replace a file that is no earlier output, or has verdicts.
        time: seconds after which no further column is begun.
    """
    if not 0 <= min_probability <= 1:
        raise MollifierError(f"the least probability is {min_probability}. Give one from 0 to 1.")
    if any(isinstance(each, np.ndarray) for each in sources):
        raise MollifierError("an array has no header. Give a data frame, or use `datalog.Imputer`.")
    deadline = Deadline(time)
    inputs = [*sources, model, *_flattened(reading.values())]
    if review is not None:
        outputs.guard(review, lists.REVIEW, sources=[*inputs, out], force=force)
    learned = None if model is None else _opened(model)
    earlier = () if learned is None else learned.facts.tables
    facts = _read(sources, reading | {"like": earlier})
    if learned is None:
        suggester = Suggester(Cells(facts, seed=seed), facts)
    else:
        suggester = Suggester.beside(learned._cells, facts)
    chosen = _chosen(suggester.tables, words(column))
    copies = Copies(suggester.tables, inputs, reading.get("encoding"))
    if out is not None:
        copies.check(Path(out), force)
    wanted = [c.relation for t, c in chosen if c.cells.has_nulls() and suggester.can_learn(t, c)]
    suggester.cells.learn(wanted, WorkerPool(threads or usable_cores()), deadline.is_up)
    filler = Filler(facts, suggester, [*facts.tables, *earlier], copies, min_probability)
    columns, blocks = _filled(filler, chosen)
    filled = Filled(suggester.tables, columns, FilledCells(blocks), copies, inputs)
    if out is not None:
        filled.write(out, force=force)
    if review is not None:
        filled.write_review(review, force=force)
    return filled


class Filled:
    """A source with its empty cells filled.

    `columns` says of each column how good its values are and why any cells are left. `cells` has
    each new value with its probability and reasons. Both have `to_frame()`.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        columns: FilledColumns,
        cells: FilledCells,
        copies: Copies,
        sources: Sequence[Any],
    ) -> None:
        self.columns, self.cells = columns, cells
        self._tables, self._copies, self._sources = tables, copies, sources

    @property
    def table(self) -> Any:
        """The filled table: a frame of the same library for a frame, and else a Polars frame."""
        named = {each.table for each in self.columns}
        pairs = zip(self.tables, self._tables, strict=True)
        changed = [name for name, table in pairs if table.name in named] or list(self.tables)
        if len(changed) > 1:
            raise MollifierError(
                f"there are several tables. Take one, as in `.tables[{changed[0]!r}]`."
            )
        return self.tables[changed[0]]

    @cached_property
    def tables(self) -> dict[str, Any]:
        """Each table by its name. Of a file, the columns that were read: numbers, and else text."""
        given = [each for each in self._sources if frames.is_frame(each)]
        found: dict[str, Any] = {}
        for number, table in enumerate(self._tables, 1):
            edits = [edit for edit in self._edits if edit.table is table]
            frame = next((each for each in given if _holds(each, table)), None)
            given = [each for each in given if each is not frame]
            name = f"{table.name} {number}" if table.name in found else table.name
            found[name] = _plain(table, edits) if frame is None else edited_frame(frame, edits)
        return found

    def write(self, path: PathLike, *, force: bool = False) -> None:
        """Write the source in its own shape, or for a database, `UPDATE` statements."""
        self._copies.write(self._edits, Path(path), force)

    def write_review(self, path: PathLike, *, force: bool = False) -> None:
        """Write the suggested cells with their reasons, as a CSV to mark and give back."""
        with (
            outputs.writing(path, lists.REVIEW, sources=self._sources, force=force) as temporary,
            temporary.open("w", encoding="utf-8-sig", newline="") as file,
            progress("Giving reasons", len(self.cells)) as advance,
        ):
            answers = (advance() or cell.answer for cell in self.cells)
            file.writelines(lists.review(filter(None, answers)))

    def to_frame(self) -> pl.DataFrame:
        """A Polars frame with a row for each filled cell."""
        return self.cells.to_frame()

    def to_json(self) -> dict[str, Any]:
        cells = [cell.to_json() for cell in self.cells]
        return {"columns": self.columns.to_json(), "cells": cells}

    def __repr__(self) -> str:
        return "\n".join(summary.column_lines(self.columns))

    @property
    def _edits(self) -> list[Edit]:
        return changes.by_place([block.edit for block in self.cells.blocks])


def _read(sources: Sequence[Any], settings: dict[str, Any]) -> Facts:
    """The sources, of which the first is a table to fill even if its rows could be links."""
    try:
        facts = read([], *sources, **settings)
    except MollifierError:
        if (as_table := _first_as_table(sources, settings)) is None:
            raise
        return as_table
    as_table = None if facts.tables else _first_as_table(sources, settings)
    return facts if as_table is None else as_table


def _first_as_table(sources: Sequence[Any], settings: dict[str, Any]) -> Facts | None:
    """With the first source read as `nodes`, if that gives a table with an empty cell."""
    first = sources[0] if sources else None
    is_file = isinstance(first, str | os.PathLike) and os.path.isfile(first)  # noqa: PTH113
    if settings.get("nodes") is None and (is_file or frames.is_frame(first)):
        with contextlib.suppress(MollifierError):
            others = {name: value for name, value in settings.items() if name != "nodes"}
            facts = read([], *sources[1:], nodes=first, **others)
            if any(each.cells.has_nulls() for table in facts.tables for each in table.columns):
                return facts
    return None


def _filled(
    filler: Filler, chosen: Sequence[tuple[Table, Column]]
) -> tuple[FilledColumns, list[Block]]:
    columns, blocks = FilledColumns(), []
    with progress("Filling columns", len(chosen)) as advance:
        for table, column in chosen:
            advance(0, column.relation)
            found, own = filler(table, column)
            columns.append(found)
            blocks += own
            _warn_of_wrong_cells(table, column, own)
            advance()
    return columns, blocks


def _warn_of_wrong_cells(table: Table, column: Column, blocks: Sequence[Block]) -> None:
    if column.corrections is not None:
        written = pl.concat(pl.Series(block.edit.rows, dtype=pl.Int64) for block in blocks)
        is_kept = ~pl.col("row").cast(pl.Int64).is_in(written.implode())
        if len(kept := column.corrections.filter(is_kept & pl.col("old").is_not_null())):
            log.warning(
                "%s: with no value to put in their place, cells that are marked as wrong stay as "
                "they are (%d, such as that of %s). Give one in the review's column `correction`.",
                *(column.relation, len(kept), table.rows[kept["row"][0]]),
            )


def _chosen(tables: Sequence[Table], names: Sequence[str]) -> list[tuple[Table, Column]]:
    """The columns with these names or else, with no names, all that have a cell to change."""
    if not tables:
        raise MollifierError(
            "there is no table to fill. Give one with a header and a row for each thing. For the "
            "missing links of a graph, use `datalog train` and `datalog predict`."
        )
    every = [(table, column) for table in tables for column in table.columns]
    spellings = {pair: {pair[1].name, f"{pair[0].name}.{pair[1].name}"} for pair in every}
    known = set().union(*spellings.values())
    for name in (name for name in names if name not in known):
        for table in tables:
            if why := table.left_out.get(name.removeprefix(f"{table.name}.")):
                raise MollifierError(f"{name!r} is left out, as {why}. --types brings it in.")
        raise MollifierError(f"there is no column {name!r}.{suggestion(name, known)}")
    if names:
        return [pair for pair in every if spellings[pair].intersection(names)]
    return [
        (table, column)
        for table, column in every
        if (column.cells.has_nulls() or column.corrections is not None)
        and not _is_part(column, table)
    ]


def _is_part(column: Column, table: Table) -> bool:
    """Whether a column is filled as a part of a composite foreign key."""
    composites = (each.places for each in table.columns if len(each.places) > 1)
    return column.type == "key" and any(column.places[0] in places for places in composites)


def _opened(model: "Model | PathLike") -> "Model":
    if isinstance(model, str | os.PathLike):
        from mollifier.datalog._load import load  # It takes a while to import.

        return _opened(load(model))
    if hasattr(model, "outcome"):
        raise MollifierError("a forecast fills no cells. Give a model trained without --when.")
    return model


def _flattened(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from value if type(value) in (list, tuple) else [value]


def _holds(frame: Any, table: Table) -> bool:
    """Whether a table was read from this frame, and not from one of links beside it."""
    header = frame.collect_schema() if isinstance(frame, pl.LazyFrame) else frame.columns
    own = {*(column.name for column in table.columns), *table.left_out}
    return table.source == frames.FRAME and 2 * len(own.intersection(map(str, header))) > len(
        header
    )


def _plain(table: Table, edits: Sequence[Edit]) -> pl.DataFrame:
    columns = {
        column.name: (column.values if column.type == "number" else column.cells).clone()
        for column in table.columns
        if len(column.places) <= 1
    }
    for edit in edits:
        new = edit.values if edit.column.type == "number" else edit.texts
        columns[edit.column.name].scatter(edit.rows, new)
    return pl.DataFrame(columns)
