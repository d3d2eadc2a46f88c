"""Sorting (§3.5.1): Table 3.1 and Figure 3.5."""

from collections.abc import Iterator

from mollifier.reproduce._forth import SEQ2SEQ, Study, sorting
from mollifier.reproduce._rows import Plan, Row

_TABLE = {
    **{(system, length): (1.0, 1.0) for system in ("compare", "permute") for length in (2, 3, 4)},
    (SEQ2SEQ, 2): (0.262, 0.133),
    (SEQ2SEQ, 3): (0.292, 0.136),
    (SEQ2SEQ, 4): (0.391, 0.159),
}


def run(plan: Plan) -> Iterator[Row]:
    study = Study("sort", sorting, plan)
    yield from study.table(_TABLE)
    yield from study.curves(["compare", "permute", SEQ2SEQ], [4, 16, 64, 256], trained=3, tested=8)
