"""Countries (§4.4.2): its columns of Tables 4.2 and 4.7, and the rules of Table 4.3."""

from collections.abc import Iterator, Mapping
from typing import Any

from mollifier._datasets import fetch
from mollifier.reproduce._countries import METRIC, average_precision
from mollifier.reproduce._graphs import VARIANTS, Figures, means, train
from mollifier.reproduce._rows import Plan, Row

_DECODED = "needed rule decoded"
_NEEDED = {
    "S1": "locatedIn(X, Y) :- locatedIn(X, Z), locatedIn(Z, Y)",
    "S2": "locatedIn(X, Y) :- neighborOf(X, Z), locatedIn(Z, Y)",
    "S3": "locatedIn(X, Y) :- neighborOf(X, Z), neighborOf(Z, W), locatedIn(W, Y)",
}
_TABLE_4_2 = {"S1": 1.00, "S2": 0.91, "S3": 0.86}
_TABLE_4_7 = {
    "S1": (1.00, 1.00, 0.99, 1.00, 1.00, 1.00),
    "S2": (0.88, 0.69, 0.90, 0.91, 0.92, 0.91),
    "S3": (0.86, 0.83, 0.88, 0.85, 0.85, 0.78),
}


def run(plan: Plan) -> Iterator[Row]:
    for level, thesis in _TABLE_4_2.items():
        if plan.wants(task := f"Countries {level} (Table 4.2)"):
            runs = [_measure(task, level, {}, plan, seed) for seed in plan.seeds(5)]
            yield from means(task, runs, {METRIC: thesis, _DECODED: 1.0})
    for level, column in _TABLE_4_7.items():
        for (variant, settings), thesis in zip(VARIANTS.items(), column, strict=True):
            if plan.wants(task := f"Countries {level} (Table 4.7), {variant}"):
                runs = [_measure(task, level, settings, plan, seed) for seed in plan.seeds(1)]
                yield next(means(task, runs, {METRIC: thesis}))


def _measure(task: str, level: str, settings: Mapping[str, Any], plan: Plan, seed: int) -> Figures:
    facts, templates = (fetch(f"countries/countries_{level}.{suffix}") for suffix in ("nl", "nlt"))
    model = train(task, facts, plan, seed, templates=templates, settings=settings)
    decoded = {found.rule for found in model.rules(top=None)}
    return {METRIC: average_precision(model, "test"), _DECODED: _NEEDED[level] in decoded}
