"""The tables in a folder: one for each file, or for each folder of Parquet parts."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from mollifier._runtime.files import reading
from mollifier.datalog._reading.files import File, Format
from mollifier.datalog._reading.frames import from_frame, parquet_frame
from mollifier.datalog._reading.table import RawTable
from mollifier.errors import MollifierError

_TABLE = re.compile(r"(?i)(.+)\.(?:csv|tsv|tab|parquet|pq|jsonl|ndjson)(?:\.gz)?")


def folder_tables(
    folder: Path, read: Callable[[Path], RawTable], is_wanted: Callable[[str], bool]
) -> tuple[list[RawTable], list[str]]:
    """A folder's tables, each of whose files `read` opens, and the names of its other files."""
    if _is_one_table(folder):
        return [_joined_parts(folder)], []
    tables: dict[str, RawTable] = {}
    others, found = [], 0
    for path in _listing(folder, "*"):
        named = _TABLE.fullmatch(path.name)
        title = named[1] if named else path.name
        is_table = (
            part_files(path) if path.is_dir() else named and path.is_file() and path.stat().st_size
        )
        found += bool(is_table)
        if not (is_table and is_wanted(title)):
            others.append(path.name)
            continue
        table = _joined_parts(path) if path.is_dir() else read(path)
        if title in tables:
            raise MollifierError(f"{folder}: two files hold the table {title!r}. Keep one.")
        tables[title] = replace(table, title=title)
    if not found:
        raise MollifierError(
            f"cannot read {folder}: it is a folder with no CSV, TSV or Parquet tables. "
            "Name the files to read."
        )
    return list(tables.values()), others


def _listing(folder: Path, pattern: str) -> list[Path]:
    """What matches, without hidden files and those such as Spark's `_SUCCESS`."""
    with reading(folder):
        found = sorted(folder.glob(pattern))
    return [
        path
        for path in found
        if not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
    ]


def part_files(folder: Path) -> list[Path]:
    """The Parquet files of a folder, and of those within it that are named `COLUMN=VALUE`."""
    files = [path for path in _listing(folder, "*") if path.suffix in Format.PARQUET.value]
    inner = [part for each in _listing(folder, "*=*") if each.is_dir() for part in part_files(each)]
    return [path for path in files if path.is_file()] + inner


def _is_one_table(folder: Path) -> bool:
    """Whether a folder's files are numbered parts, such as `part-0001.parquet`, or partitions."""
    files = part_files(folder)
    if folder.suffix in Format.PARQUET.value or any(part.parent != folder for part in files):
        return bool(files)
    stems = {re.match(r"\D*(?=\d)|.*", part.name)[0] for part in files}  # type: ignore[index]
    return len(stems) == 1 and not stems & {part.name for part in files}


def _joined_parts(folder: Path) -> RawTable:
    frames = []
    for part in part_files(folder):
        partition = (name.partition("=") for name in part.relative_to(folder).parts[:-1])
        values = {name: pl.lit(unquote(value)) for name, _, value in partition}
        frames.append(parquet_frame(File.at(part)).with_columns(**values))
    try:
        whole = pl.concat(frames, how="vertical_relaxed")
        return replace(from_frame(whole, str(folder)), path=str(folder))
    except pl.exceptions.PolarsError:
        raise MollifierError(
            f"{folder}: its Parquet files are numbered as the parts of one table, but their "
            "columns differ. Name each after its table."
        ) from None
