"""The guard that stands before every file that a user names as an output.

An output never replaces one of its command's sources. Without `force`, it replaces only an empty
file or an earlier output of its own kind in which nobody has given a verdict. Kinds are told by
their contents, since a suffix says nothing about who wrote a file.
"""

import contextlib
import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from mollifier._runtime.files import PathLike, check_writable, replacing
from mollifier.errors import MollifierError

MARKED_COLUMNS = ("correction", "verdict")  # The columns of a review that a person fills in.

_START = 1 << 16  # A file's kind shows within this many bytes.
_READ_FROM_FOLDERS = re.compile(
    r"(?i).+\.(csv|tsv|tab|parquet|pq|jsonl|ndjson)(\.gz)?|(bk|exs|bias)\.pl"
)
_DATABASE_FILE = re.compile(r"(?i)(?:sqlite|duckdb)[\w+]*:///(?:file:)?([^?]+)")
_DATABASE_LOGS = ("-wal", "-shm", "-journal", ".wal")


class Kind(NamedTuple):
    """What a command writes: its `name` in messages, and how to recognise an existing one."""

    name: str
    recognises: Callable[[Path], bool]


def guard(
    path: PathLike, kind: Kind, *, sources: Iterable[object] = (), force: bool = False
) -> None:
    """Refuse a `path` that cannot be written, or whose replacement would lose something.

    `sources` are the paths and URLs that the work reads. Others, such as frames, are passed over.
    """
    check_writable(path)
    target = Path(path)
    spare = is_spare(target, kind)
    for source in sources:
        if _is_part_of(target, source, spare):
            raise MollifierError(
                f"writing {path} would overwrite the input {source}. Name another file."
            )
    if force or not target.exists():
        return
    if _holds_verdicts(target):
        raise MollifierError(
            f"{path} holds verdicts, which would be lost. Name another file, or give --force to "
            "replace it."
        )
    if not spare:
        raise MollifierError(
            f"{path} exists, and is not {kind.name}. Name another file, or give --force to "
            "replace it."
        )


@contextlib.contextmanager
def writing(
    path: PathLike, kind: Kind, *, sources: Iterable[object] = (), force: bool = False
) -> Iterator[Path]:
    """`files.replacing`, behind the guard. A file that is marked in the meantime is kept too."""
    sources = list(sources)
    guard(path, kind, sources=sources, force=force)
    with replacing(path) as temporary:
        yield temporary
        guard(path, kind, sources=sources, force=force)


def is_spare(path: Path, kind: Kind) -> bool:
    """Whether there is nothing at `path`, or only an earlier output of this kind."""
    return not path.exists() or not path.stat().st_size or _is_kind(path, kind)


def any_of(name: str, *kinds: Kind) -> Kind:
    return Kind(name, lambda path: any(_is_kind(path, kind) for kind in kinds))


def beginning(name: str, pattern: str) -> Kind:
    """Text whose beginning matches a regular expression."""
    return Kind(name, lambda path: bool(re.match(pattern, _start(path))))


def saved(kind: str) -> Kind:
    """What `storage.save` writes for this `kind`, such as "forth model", in any format."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(length)) if length <= path.stat().st_size else {}
        return bool(json.loads(header["__metadata__"]["mollifier"])["kind"] == kind)

    return Kind(f"a {kind}", recognises)


def review(columns: Iterable[str]) -> Kind:
    """A CSV to mark, with these columns. One in which a person has added a column is theirs."""
    own = {*columns, *MARKED_COLUMNS}

    def recognises(path: Path) -> bool:
        rows = _rows(path)
        header = next(rows)
        is_ours = "verdict" in header and set(header) <= own
        return is_ours and not any(any(row[len(header) :]) for row in rows)

    return Kind("a list to review as this command writes it", recognises)


def column_names(path: Path) -> list[str]:
    """The first row of a CSV or TSV file, or the names of the fields of JSON Lines or Parquet."""
    start = _start(path)
    if start.startswith("PAR1"):
        import polars as pl

        with contextlib.suppress(pl.exceptions.PolarsError), path.open("rb") as file:
            return list(pl.read_parquet_schema(file))
        return []
    if start.startswith('{"'):
        with path.open(encoding="utf-8-sig") as lines:
            return list(json.loads(next(lines)))
    return next(_rows(path))


def _is_table_of_facts(path: Path) -> bool:
    names = column_names(path)
    if names[:3] == ["subject", "relation", "object"]:
        return set(names[3:]) <= {"true", "weight"}
    start = _start(path)
    first = start.partition("\n")[0]  # TSV of true facts has no header.
    is_text = "\0" not in start and "\ufffd" not in first  # A binary file has tabs by chance.
    return is_text and "\t" in first and 3 in (len(names), len(first.split("\t")))


FACTS = Kind("a table of facts as this command writes it", _is_table_of_facts)
DATALOG_MODEL = saved("datalog model")
FORTH_MODEL = saved("forth model")
REPORT = beginning("a report", r"(?s)\s*<!doctype html>.*?<title>[^<]* · mollifier</title>")
PICTURE = beginning(
    "a picture that this command drew",
    r"(?s)(.PNG|<\?xml).*?Matplotlib|%PDF-1\.4\n%.{1,2} .{1,2}\n",
)
RULES = beginning("a program of rules", r"(?:\s*%.*\n)*\s*.*:-")


def _is_kind(path: Path, kind: Kind) -> bool:
    try:
        return kind.recognises(path)
    except (OSError, ValueError, LookupError, TypeError, StopIteration, csv.Error):
        return False


def _is_part_of(target: Path, source: object, spare: bool) -> bool:
    """Whether `target` is a source's file, its database's log, or one of its folder's files."""
    if not isinstance(source, str | os.PathLike):
        return False
    names = [os.fspath(source)]
    if found := _DATABASE_FILE.match(names[0]):
        names = [found[1], unquote(found[1])]
    if any(_is_same(target, name + end) for name in names for end in ("", *_DATABASE_LOGS)):
        return True
    if not (os.path.isdir(names[0]) and target.exists()):  # noqa: PTH112 (`is_dir` can raise.)
        return False
    folder = Path(names[0])
    inside = [path for path in folder.iterdir() if _is_same(target, path)]
    inside += [target] * (
        folder.resolve() in target.resolve().parents and target.suffix == ".parquet"
    )
    return any(_READ_FROM_FOLDERS.fullmatch(path.name) or not spare for path in inside)


def _is_same(target: Path, other: PathLike) -> bool:
    try:
        return target.samefile(other)
    except (OSError, ValueError):
        return os.path.realpath(target) == os.path.realpath(other)


def _holds_verdicts(path: Path) -> bool:
    with contextlib.suppress(OSError, ValueError, AttributeError, StopIteration, csv.Error):
        if _start(path).startswith('{"'):
            with path.open(encoding="utf-8-sig") as lines:
                records = (json.loads(line) for line in lines if line.strip())
                return any(r.get(c) not in (None, "") for r in records for c in MARKED_COLUMNS)
        rows = _rows(path)
        places = [p for p, name in enumerate(next(rows)) if name.strip().lower() in MARKED_COLUMNS]
        return bool(places) and any(r[p].strip() for r in rows for p in places if p < len(r))
    return False


def _start(path: Path) -> str:
    with _as_text(path) as file:
        return file.read(_START)


def _rows(path: Path) -> Iterator[list[str]]:
    """The rows of a table as we wrote it, or as a spreadsheet saved it again."""
    separator = max(",;\t", key=(first := _start(path).partition("\n")[0]).count)
    with _as_text(path) as file:
        yield from csv.reader(file, delimiter="\t" if "\t" in first else separator)


def _as_text(path: Path) -> io.TextIOWrapper:
    with path.open("rb") as file:
        is_wide = file.read(2) in (b"\xff\xfe", b"\xfe\xff")
    return path.open(encoding="utf-16" if is_wide else "utf-8-sig", errors="replace", newline="")
