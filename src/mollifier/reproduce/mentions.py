"""Countries with mentions (§4.4.5): Figure 4.4."""

import itertools
import random
from collections.abc import Iterator, Sequence

from mollifier import datalog
from mollifier._runtime.datasets import fetch
from mollifier.datalog._reading import Source
from mollifier.reproduce._countries import METRIC, average_precision
from mollifier.reproduce._graphs import means, train
from mollifier.reproduce._plots import plot
from mollifier.reproduce._rows import Plan, Row

Triple = tuple[str, str, str]

_PERCENTS = {"S1": (10, 30, 50, 70, 90), "S2": (70,), "S3": (70,)}
_READINGS = {"reader": "tokens", "one symbol a phrase": "symbols"}

# Thirty phrases for each relation, as in the thesis.
_OPENINGS = ("is", "was", "is still", "has long been", "is said to be")
_ENDINGS = {
    "locatedIn": ("in", "located in", "situated in", "found in", "contained in", "a part of"),
    "neighborOf": (
        *("next to", "adjacent to", "a neighbour of"),
        *("bordering", "on the border of", "a neighbouring country of"),
    ),
}


def run(plan: Plan) -> Iterator[Row]:
    if plan.wants(task := "Countries S1, published mentions"):
        files = [fetch(f"countries/countries_S1_{part}.tsv") for part in ("kept", "mentions")]
        runs = [_measure(task, "S1", files, "tokens", plan, seed) for seed in plan.seeds(5)]
        yield from means(task, runs, {})
    curves: dict[str, dict[int, float]] = {reading: {} for reading in _READINGS}
    for level, percents in _PERCENTS.items():
        for percent, (reading, phrases) in itertools.product(percents, _READINGS.items()):
            if plan.wants(task := f"Countries {level}, {percent}% as text, {reading}"):
                runs = [
                    _measure(task, level, _as_text(level, percent, seed), phrases, plan, seed)
                    for seed in plan.seeds(3)
                ]
                yield (row := next(means(task, runs, {})))
                if level == "S1":
                    curves[reading][percent] = row.ours
    plot(plan, "mentions", curves, x="facts of S1 given as text (%)", y=METRIC, log_x=False)


def _as_text(level: str, percent: int, seed: int) -> tuple[list[Triple], list[Triple]]:
    """The facts that are kept, and the others with a random phrase for their relation."""
    facts, rng = list(datalog.read(fetch(f"countries/countries_{level}.nl"))), random.Random(seed)
    rng.shuffle(facts)
    count = len(facts) * percent // 100
    return facts[count:], [
        (subject, f"X {rng.choice(_OPENINGS)} {rng.choice(_ENDINGS[relation])} Y", object_)
        for subject, relation, object_ in facts[:count]
    ]


def _measure(
    task: str, level: str, sources: Sequence[Source], phrases: str, plan: Plan, seed: int
) -> dict[str, float]:
    facts, mentions = sources
    templates, settings = fetch(f"countries/countries_{level}.nlt"), {"phrases": phrases}
    model = train(
        task, facts, plan, seed, mentions=mentions, templates=templates, settings=settings
    )
    return {METRIC: average_precision(model, "test")}
