"""Countries (§4.4.2): its columns of Tables 4.2 and 4.7, and the rules of Table 4.3."""

from collections.abc import Iterator, Mapping
from typing import Any

from mollifier._runtime.datasets import fetch
from mollifier.reproduce._countries import METRIC, average_precision
from mollifier.reproduce._graphs import Figures, means, table_4_7, train
from mollifier.reproduce._rows import Plan, Row

_DECODED = "needed rule decoded"
_NEEDED = {
    "Countries S1": "locatedIn(X, Y) :- locatedIn(X, Z), locatedIn(Z, Y)",
    "Countries S2": "locatedIn(X, Y) :- neighborOf(X, Z), locatedIn(Z, Y)",
    "Countries S3": "locatedIn(X, Y) :- neighborOf(X, Z), neighborOf(Z, W), locatedIn(W, Y)",
}
_TABLE_4_2 = {"Countries S1": 1.00, "Countries S2": 0.91, "Countries S3": 0.86}
_TABLE_4_7 = {
    "Countries S1": (1.00, 1.00, 0.99, 1.00, 1.00, 1.00),
    "Countries S2": (0.88, 0.69, 0.90, 0.91, 0.92, 0.91),
    "Countries S3": (0.86, 0.83, 0.88, 0.85, 0.85, 0.78),
}


def run(plan: Plan) -> Iterator[Row]:
    for name, thesis in _TABLE_4_2.items():
        if plan.wants(task := f"{name} (Table 4.2)"):
            runs = [_measure(task, name, {}, plan, seed) for seed in plan.seeds(5)]
            yield from means(task, runs, {METRIC: thesis, _DECODED: 1.0})
    yield from table_4_7(plan, _TABLE_4_7, _measure)


def _measure(task: str, name: str, settings: Mapping[str, Any], plan: Plan, seed: int) -> Figures:
    stem = f"countries/{name.replace('Countries ', 'countries_')}"
    facts, templates = fetch(f"{stem}.nl"), fetch(f"{stem}.nlt")
    model = train(task, facts, plan, seed, templates=templates, settings=settings)
    decoded = {found.rule for found in model.rules(top=None)}
    return {METRIC: average_precision(model, "test"), _DECODED: _NEEDED[name] in decoded}
