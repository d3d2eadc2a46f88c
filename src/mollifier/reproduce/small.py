"""Nations, Kinship and UMLS (§4.4.2): Tables 4.2 and 4.7."""

from collections.abc import Iterator, Mapping
from typing import Any

from mollifier.reproduce._graphs import Figures, figures, means, rank, table_4_7, train_on
from mollifier.reproduce._rows import Plan, Row

_METRICS = ("MRR", "hits@1", "hits@3", "hits@10")
_TABLE_4_2 = {
    "Nations": (0.78, 0.68, 0.86, 1.00),
    "Kinship": (0.76, 0.64, 0.85, 0.96),
    "UMLS": (0.86, 0.76, 0.95, 0.99),
}
_TABLE_4_7 = {
    "Nations": (0.74, 0.73, 0.74, 0.75, 0.78, 0.73),
    "Kinship": (0.64, 0.74, 0.71, 0.59, 0.72, 0.76),
    "UMLS": (0.70, 0.86, 0.84, 0.71, 0.85, 0.86),
}


def run(plan: Plan) -> Iterator[Row]:
    for name, thesis in _TABLE_4_2.items():
        if plan.wants(task := f"{name} (Table 4.2)"):
            runs = [_measure(task, name, {}, plan, seed) for seed in plan.seeds(3)]
            yield from means(task, runs, dict(zip(_METRICS, thesis, strict=True)))
    yield from table_4_7(plan, _TABLE_4_7, _measure)


def _measure(task: str, name: str, settings: Mapping[str, Any], plan: Plan, seed: int) -> Figures:
    folder = name.lower()
    return figures(rank(train_on(task, folder, plan, seed, settings), folder, plan))
