"""Facts and negatives as a table that `read` reads back: TSV, CSV, JSON Lines or Parquet."""

import json
from collections.abc import Callable
from pathlib import Path

import polars as pl

from mollifier._runtime.files import replacing
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._reading.columns import FACTS
from mollifier.datalog._reading.contents import TRIPLE
from mollifier.datalog._reading.delimited import delimited
from mollifier.datalog._reading.edges import edges
from mollifier.datalog._reading.files import File
from mollifier.datalog._reading.telling import silenced
from mollifier.errors import MollifierError

_NAMES = pl.col(TRIPLE)
# Names that a text table cannot hold as they are: padded, or with characters that end a row.
_UNFIT = r"^[\s\xa0\ufeff]|[\s\xa0\ufeff]$|[\x00\r]"
# And those with which a row would look like a comment or a header.
_UNFIT_FIRST = r"^(?:#|% |// |sep=|```)|^(?i:subject|relation|object|head|tail|source|target)$"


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
    doubled = pl.lit('"') + _NAMES.str.replace_all('"', '""') + pl.lit('"')
    needs_quotes = _NAMES.str.contains(r'[\t\n]|^"')
    fit = _fitted(frame)
    quoted = fit.with_columns(pl.when(~needs_quotes).then(_NAMES).otherwise(doubled))
    if "weight" not in frame and "fact" not in fit and frame["true"].all():
        plain = quoted.select(TRIPLE)
        plain.write_csv(path, separator="\t", quote_style="never", include_header=False)
        if _reads_as(path, frame.select(TRIPLE)):
            return
    quoted.write_csv(path, separator="\t", quote_style="never")


def _reads_as(path: Path, facts: pl.DataFrame) -> bool:
    """With no header, a table's contents may suggest that its columns have other roles."""
    try:
        with silenced():
            return edges(
                delimited(File(str(path), ".tsv", path.read_bytes(), None), FACTS)
            ).rows.equals(facts)
    except MollifierError:
        return False


def _csv(frame: pl.DataFrame, path: Path) -> None:
    """A spreadsheet shows a cell that starts with an apostrophe, and never runs it."""
    _fitted(frame).with_columns(_NAMES.str.replace(r"^('*\s*[=+\-@])", "'${1}")).write_csv(path)


def _fitted(frame: pl.DataFrame) -> pl.DataFrame:
    """Where a row would not read back, its names get an apostrophe and go to `fact` as JSON."""
    is_first_unfit = pl.col("subject").str.contains(_UNFIT_FIRST) | (
        pl.col("relation") == "relation"
    )
    is_unfit = frame.select(
        pl.any_horizontal(_NAMES.str.contains(_UNFIT)) | is_first_unfit
    ).to_series()
    if not is_unfit.any():
        return frame
    exact = pl.repeat(None, len(frame), dtype=pl.String, eager=True)
    exact.scatter(
        is_unfit.arg_true(), list(map(json.dumps, frame.filter(is_unfit).select(TRIPLE).rows()))
    )
    shown = pl.lit("'") + _NAMES.str.replace_all(r"[\x00\r]", " ")
    return frame.with_columns(
        pl.when(~_NAMES.str.contains(f"{_UNFIT}|{_UNFIT_FIRST}") | ~pl.lit(is_unfit))
        .then(_NAMES)
        .otherwise(shown),
        fact=exact,
    )


_WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    ".tsv": _tsv,
    ".csv": _csv,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".parquet": pl.DataFrame.write_parquet,
}
