"""What the experiments on knowledge graphs share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from mollifier import datalog
from mollifier._runtime.datasets import fetch
from mollifier._runtime.progress import log
from mollifier.datalog._reading import Source
from mollifier.reproduce._rows import Plan, Row

Figures = dict[str, float]

# The rows of Table 4.7: a task's suffix, and its settings.
_VARIANTS = {
    f"k={k}, {'with' if attention else 'no'} attention": {
        "attention": attention,
        "nearest_facts": k,
        "nearest_rules": k,
    }
    for attention in (False, True)
    for k in (1, 2, 5)
}


def table_4_7(
    plan: Plan,
    columns: Mapping[str, Sequence[float]],
    measure: Callable[[str, str, Mapping[str, Any], Plan, int], Figures],
) -> Iterator[Row]:
    """The first figure that `measure` gives, for each data set's column and each variant."""
    for name, column in columns.items():
        for (variant, settings), thesis in zip(_VARIANTS.items(), column, strict=True):
            if plan.wants(task := f"{name} (Table 4.7), {variant}"):
                runs = [measure(task, name, settings, plan, seed) for seed in plan.seeds(1)]
                yield next(means(task, runs, {}))._replace(thesis=thesis)


def train(task: str, facts: Source, plan: Plan, seed: int, **options: Any) -> datalog.Model:
    log.info("%s, seed %d", task, seed)
    compute: dict[str, Any] = {"threads": plan.threads, "device": plan.device}
    return datalog.train(facts, preset="gntp", seed=seed, **compute, **options)


def train_on(
    task: str, folder: str, plan: Plan, seed: int, settings: Mapping[str, Any] | None = None
) -> datalog.Model:
    """Train on a benchmark with its own templates."""
    valid, templates = fetch(f"{folder}/valid.tsv"), fetch(f"{folder}/templates.pl")
    facts = fetch(f"{folder}/train.tsv")
    return train(task, facts, plan, seed, valid=valid, templates=templates, settings=settings)


def rank(model: datalog.Model, folder: str, plan: Plan, part: str = "test") -> datalog.Evaluation:
    known: list[Path] = [fetch(f"{folder}/{split}.tsv") for split in ("valid", "test")]
    return model.evaluate(fetch(f"{folder}/{part}.tsv"), known=known, threads=plan.threads)


def figures(evaluation: datalog.Evaluation) -> Figures:
    return {"MRR": evaluation.mrr} | {f"hits@{k}": share for k, share in evaluation.hits.items()}


def means(task: str, runs: Sequence[Figures], thesis: Mapping[str, float]) -> Iterator[Row]:
    """A row for each metric of the runs."""
    for metric in runs[0]:
        yield Row(task, metric, thesis.get(metric), fmean(run[metric] for run in runs), len(runs))
