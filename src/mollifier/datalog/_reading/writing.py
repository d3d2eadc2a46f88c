"""Facts and negatives as a table that `read` reads back: TSV, CSV, JSON Lines or Parquet."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from mollifier._runtime.files import replacing
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading.contents import TRIPLE
from mollifier.datalog._reading.table import COMMENT
from mollifier.errors import MollifierError

_NAMES = pl.col(TRIPLE)


def writer_for(path: Path) -> Callable[[Facts], None]:
    """What writes facts to `path`, in the format of its suffix."""
    if path.suffix.lower() not in _WRITERS:
        raise MollifierError(f"cannot write {path}. End its name with {', '.join(_WRITERS)}.")

    def write(facts: Facts) -> None:
        frame = facts.to_frame()
        with replacing(path) as temporary:
            frame = frame if facts.negatives else frame.insert_column(3, pl.lit(True).alias("true"))
            _WRITERS[path.suffix.lower()](frame, temporary)

    return write


def _tsv(frame: pl.DataFrame, path: Path) -> None:
    """Plain true facts are three columns with no header, which is what other tools take."""
    is_plain = "weight" not in frame and frame["true"].all()
    doubled = pl.lit('"') + _NAMES.str.replace_all('"', '""') + pl.lit('"')
    needs_quotes = _NAMES.str.contains(r'[\t\r\n]|^".*"$')
    frame = frame.with_columns(pl.when(~needs_quotes).then(_NAMES).otherwise(doubled))
    frame = frame.select(TRIPLE) if is_plain else frame
    frame.write_csv(path, separator="\t", quote_style="never", include_header=not is_plain)


def _csv(frame: pl.DataFrame, path: Path) -> None:
    """A spreadsheet shows a cell that starts with an apostrophe, and never runs it."""
    guarded = frame.with_columns(_NAMES.str.replace(r"^('*\s*[=+\-@])", "'${1}"))
    like_comments = frame["subject"].str.contains(COMMENT).any()
    guarded.write_csv(path, quote_style="non_numeric" if like_comments else "necessary")


_WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    ".tsv": _tsv,
    ".csv": _csv,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".parquet": pl.DataFrame.write_parquet,
}
