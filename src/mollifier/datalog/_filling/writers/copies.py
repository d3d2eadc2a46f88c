"""Which writer copies each of the sources' tables, and to which file."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mollifier._runtime import outputs
from mollifier._runtime.files import reading
from mollifier.datalog._filling.writers import workbook
from mollifier.datalog._filling.writers.delimited import DelimitedWriter
from mollifier.datalog._filling.writers.edits import Edit, Writer, origin
from mollifier.datalog._filling.writers.frames import ParquetWriter, PartWriter
from mollifier.datalog._filling.writers.records import RecordsWriter
from mollifier.datalog._filling.writers.updates import UpdatesWriter
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._reading import folders
from mollifier.datalog._reading.files import Format, suffix_of
from mollifier.errors import MollifierError


class Copies:
    """The writers of all the tables that were read from files and databases."""

    def __init__(self, tables: Sequence[Table], sources: Sequence[object], encoding: str | None):
        self._sources = sources
        groups: dict[object, list[Table]] = {}
        for table in tables:
            if table.origin and (table.origin.stored or table.origin.path):
                stored = table.origin.stored
                groups.setdefault(getattr(stored, "dialect", table.origin.path), []).append(table)
        self._writers = [each for group in groups.values() for each in _writers(group, encoding)]
        self._read_at = {each.source: _modified(each.source) for each in self._writers}

    def locked(
        self, table: Table, column: Column, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, str]]:
        """Which of these empty cells cannot be written in their source, and why."""
        for writer in self._writers:
            if table in writer.tables:
                yield from writer.locked(table, column, rows)

    def check(self, out: Path, force: bool) -> None:
        """Refuse, before any long work, an `out` that `write` would refuse."""
        for writer, path in self._paths(out).items():
            absent = [each for each in (path, *path.parents) if not each.exists()]
            if path != out and absent[1:]:  # Only the folder's own place can be checked.
                outputs.guard(absent[-1] if out in absent else path.parent, writer.kind())
            else:
                outputs.guard(path, writer.kind(), sources=self._sources, force=force)

    def write(self, edits: Sequence[Edit], out: Path, force: bool) -> None:
        """Write every copy beside its place, and only then replace any earlier one."""
        self.check(out, force)
        with contextlib.ExitStack() as stack:
            for writer, path in self._paths(out).items():
                if _modified(writer.source) != self._read_at[writer.source]:
                    raise MollifierError(
                        f"{writer.source} has changed since it was read. Try again."
                    )
                if path != out:
                    path.parent.mkdir(parents=True, exist_ok=True)
                guarded = outputs.writing(path, writer.kind(), sources=self._sources, force=force)
                own = [edit for edit in edits if edit.table in writer.tables]
                writer.write(own, stack.enter_context(guarded))

    def _paths(self, out: Path) -> dict[Writer, Path]:
        """A folder for a folder or for several files with empty cells, and else a file."""
        if not self._writers:
            raise MollifierError(f"cannot write {out}: no table was read from a file or database.")
        is_folder = any(self._folder_of(writer) for writer in self._writers)
        wanting = [each for each in self._writers if any(map(_has_changes, each.tables))]
        writers = self._writers if is_folder else wanting or self._writers[:1]
        for writer in writers:
            writer.check()
        if is_folder or len(writers) > 1:
            return self._in_folder(writers, out)
        is_text = isinstance(writers[0], DelimitedWriter | RecordsWriter)  # It may be gzipped.
        if (suffix_of(out) if is_text else out.suffix.lower()) not in writers[0].suffixes:
            raise MollifierError(
                f"cannot write {out}: {writers[0].tables[0].source.partition(', ')[0]} comes back "
                f"in its own shape. End the name with {writers[0].suffixes[0]}."
            )
        return {writers[0]: out}

    def _in_folder(self, writers: Sequence[Writer], out: Path) -> dict[Writer, Path]:
        known = (*(suffix for each in Format for suffix in each.value), ".sql")
        is_of_parts = all(isinstance(writer, PartWriter) for writer in writers)
        if out.is_file() or (suffix_of(out) in known and not is_of_parts):
            raise MollifierError(f"cannot write {out}: there are several tables. Name a folder.")
        paths = {}
        for writer in writers:
            folder, file = self._folder_of(writer), Path(writer.source or "updates.sql")
            if folder and folder.resolve() in (out.resolve(), *out.resolve().parents):
                raise MollifierError(f"{out} is within the input {folder}. Name another folder.")
            paths[writer] = out / (file.relative_to(folder) if folder else file.name)
        if len(set(paths.values())) < len(paths):
            raise MollifierError("two of the sources have one name. Fill each by itself.")
        return paths

    def _folder_of(self, writer: Writer) -> Path | None:
        given = (Path(each) for each in self._sources if isinstance(each, str | os.PathLike))
        return next((each for each in given if each in Path(writer.source).parents), None)


def _writers(tables: Sequence[Table], encoding: str | None) -> list[Writer]:
    found = origin(tables[0])
    if found.stored:
        return [UpdatesWriter(tables)]
    if found.separator:
        return [DelimitedWriter(tables, encoding)]
    if found.sheet:
        return [workbook.WorkbookWriter(tables)]
    if Path(found.path).is_dir():
        return list(PartWriter.each_of(tables, folders.part_files(Path(found.path))))
    is_json = suffix_of(found.path) in Format.JSON.value or not tables[0].columns[0].declared
    return [RecordsWriter(tables, encoding) if is_json else ParquetWriter(tables)]


def _has_changes(table: Table) -> bool:
    return any(each.cells.has_nulls() or each.corrections is not None for each in table.columns)


def _modified(path: str) -> tuple[int, int] | None:
    if not path or not Path(path).is_file():
        return None
    with reading(path):
        return (status := Path(path).stat()).st_mtime_ns, status.st_size
