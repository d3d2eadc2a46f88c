"""gNTP against NTP (§4.4.3): the time and memory of Figure 4.3, and recall of the best proof.

Both are the same search with the same trained parameters; NTP prunes nothing. Memory is the most
that the search's arrays hold at once during a batch of training.
"""

import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from mollifier import datalog
from mollifier._runtime.compute import torch_threads
from mollifier._runtime.datasets import fetch
from mollifier._runtime.files import replacing
from mollifier.datalog._settings.soft import PRESETS, SoftSettings
from mollifier.reproduce._graphs import Figures, means, train
from mollifier.reproduce._rows import Plan, Row

_FILES = {
    "Countries S3": ("countries/countries_S3.nl", "countries/countries_S3.nlt"),
    "Nations": ("nations/train.tsv", "nations/templates.pl"),
    "Kinship": ("kinship/train.tsv", "kinship/templates.pl"),
    "UMLS": ("umls/train.tsv", "umls/templates.pl"),
}
_KS = (1, 2, 5, 10, 20)
_BATCH = 128
_SPEED, _MEMORY, _RECALL = "times as quick as NTP", "times less memory", "recall of the best proof"


class _Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    scores: torch.Tensor


def run(plan: Plan) -> Iterator[Row]:
    curves = {}
    for name in filter(plan.wants, _FILES):
        runs = [_measure(name, plan, seed) for seed in plan.seeds(1)]
        curves[name] = [[run[k] for run in runs] for k in _KS]
        for k, figures in zip(_KS, curves[name], strict=True):
            yield from means(f"{name}, k={k}", figures, {})
    if plan.plots is not None:
        _plot(curves, plan.plots / "scaling.png")


def _measure(name: str, plan: Plan, seed: int) -> dict[int, Figures]:
    facts, templates = map(fetch, _FILES[name])
    model = train(name, facts, plan, seed, templates=templates, settings={"max_batches": 40})
    stored = list(model.facts)
    batch = [stored[row] for row in np.random.default_rng(seed).permutation(len(stored))[:_BATCH]]
    with torch_threads(plan.threads):
        ntp, found = _cost(model, PRESETS["ntp"], batch), {}
        for k in _KS:
            pruning = {"nearest_facts": k, "nearest_rules": k, "bindings": k, "neighbours": 4 * k}
            gntp = _cost(model, replace(PRESETS["gntp"], **pruning), batch)  # type: ignore[arg-type]
            found[k] = {
                _SPEED: ntp.seconds / gntp.seconds,
                _MEMORY: ntp.peak_bytes / gntp.peak_bytes,
                _RECALL: torch.isclose(gntp.scores, ntp.scores).float().mean().item(),
            }
    return found


def _cost(model: datalog.Model, settings: SoftSettings, batch: list[tuple[str, str, str]]) -> _Cost:
    """One batch of training, and the score that the search finds for each of its hidden facts."""
    prover = model.prover
    prover.symbols.settings = settings
    tracemalloc.start()
    prover.loss(batch).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.perf_counter()
    prover.loss(batch).backward()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        table = prover([(subject, relation, None) for subject, relation, _ in batch], hide=batch)
    objects = [prover.entities.index(object_) for _, _, object_ in batch]
    return _Cost(seconds, peak, table[range(len(batch)), objects])


def _plot(curves: dict[str, list[list[Figures]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 3), (_SPEED, _MEMORY, _RECALL), strict=True):
        for name, points in curves.items():
            values = [fmean(run[metric] for run in runs) for runs in points]
            axes.plot(_KS, values, marker="o", label=name)
        axes.set(title=metric, xlabel="k", xscale="log")
        axes.set_yscale("linear" if metric == _RECALL else "log")
        axes.set_xticks(_KS, map(str, _KS))
    axes.legend()
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=120)
