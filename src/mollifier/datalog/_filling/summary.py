"""The result of `fill` in words."""

from collections.abc import Iterator, Sequence

from mollifier.datalog._filling.results import FilledColumn
from mollifier.errors import printable

_SPANS = {"years": 365.25, "days": 1, "hours": 1 / 24, "minutes": 1 / 1440, "seconds": 1 / 86_400}


def column_lines(columns: Sequence[FilledColumn]) -> Iterator[str]:
    """A line for each column, and under it the reasons for any cells that are left."""
    if not columns:
        yield "No cell is empty."
        return
    is_lone = len({each.table for each in columns}) == 1
    names = [printable(c.column if is_lone else f"{c.table}.{c.column}") for c in columns]
    width = max(map(len, ["column", *names]))
    counts = max(len("filled"), *(len(f"{each.empty:,}") for each in columns))
    yield f"{'column':{width}}  {'empty':>{counts}}  {'filled':>{counts}}  on held-out cells"
    for name, each in zip(names, columns, strict=True):
        start = f"{name:{width}}  {each.empty:{counts},}  {each.filled:{counts},}  "
        notes = [_quality(each), each.left and f"left: {each.left}"]
        notes.append(f"wrong cells that are replaced: {each.corrected:,}" * bool(each.corrected))
        for place, note in enumerate(list(filter(None, notes)) or [""]):
            yield ((" " * len(start) if place else start) + printable(note)).rstrip()


def _quality(column: FilledColumn) -> str:
    ours, usual = column.quality, column.baseline
    if ours is None or usual is None:
        return ""
    if column.type not in ("number", "date"):
        return f"{_share(ours)} right, and the commonest value {_share(usual)}"
    size = _span if column.type == "date" else _amount
    return f"off by {size(ours)} on average, and the median by {size(usual)}"


def _share(share: float) -> str:
    return "99%" if 0.99 < share < 1 else f"{share:.0%}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _span(days: float) -> str:
    unit = next((unit for unit, length in _SPANS.items() if days >= 2 * length), "seconds")
    return f"{_amount(days / _SPANS[unit])} {unit}"
