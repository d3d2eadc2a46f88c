"""`tune`: a search over settings with Optuna, judged on validation facts."""

import logging
from collections.abc import Mapping
from typing import Any

from mollifier._runtime.deadline import Deadline
from mollifier._runtime.lazy import require
from mollifier._runtime.progress import log
from mollifier._runtime.workers import worker_pool
from mollifier.datalog._evidence.encoder import Encoder
from mollifier.datalog._model import Model
from mollifier.datalog._reading import Source, read
from mollifier.datalog._train import train
from mollifier.errors import MollifierError


def tune(
    facts: Source,
    *,
    time: float,
    valid: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    distributed: bool | None = None,
    **options: Any,
) -> Model:
    """The best model found in `time` seconds, starting from the preset's own settings.

    `settings` stay fixed, and other options go to `train`. Ctrl-C ends the search early.
    """
    optuna = require("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    with worker_pool(1, distributed) as workers:
        deadline = Deadline(time, workers)
    fixed, options = (
        dict(settings or {}),
        options | {"seed": seed, "distributed": bool(distributed)},
    )
    if options.get("encoder") is not None:  # All trials then share its vectors.
        options["encoder"] = Encoder.opened(options["encoder"], options.get("device", "cpu"))
    given, held_out = read(facts), None if valid is None else read(valid)
    if given.when or options.get("when"):
        raise MollifierError("a forecast has no settings to tune. Use train.")

    def attempt(changes: Mapping[str, Any]) -> Model:
        left = max(deadline.left(), 1e-3)
        return train(given, valid=held_out, settings={**changes, **fixed}, time=left, **options)

    best = last = attempt({})
    if not best.summary.curve and best.summary.stopped != "finished":
        return best
    if not best.summary.curve:
        raise MollifierError("there are too few facts to hold out, so tuning needs --valid.")
    kinds = [name for name, _ in best.summary.curve]
    log.info(f"With the default settings, validation MRR is {_merit(best):.4f}.")
    while last.summary.stopped == "finished" and not deadline.is_up():
        trial, level = study.ask(), log.level
        log.setLevel(logging.ERROR)
        try:
            last = attempt(_suggest(trial, kinds))
        finally:
            log.setLevel(level)
        study.tell(trial, _merit(last))
        log.info(f"Trial {trial.number + 1}: validation MRR {_merit(last):.4f} with {trial.params}")
        best = max(best, last, key=_merit)
    return best


def _merit(model: Model) -> float:
    """A model that had no time to be measured has none."""
    return model.summary.curve[-1][1] if model.summary.curve else 0.0


def _suggest(trial: Any, kinds: list[str]) -> dict[str, Any]:
    if "rules" in kinds:
        trial.suggest_int("rule_length", 2, 6)
        trial.suggest_int("rules_per_relation", 50, 3000, log=True)
        trial.suggest_int("beam", 32, 512, log=True)
    if "similar" in kinds:
        trial.suggest_float("ridge", 0.1, 10, log=True)
    if "soft" in kinds:
        trial.suggest_int("dimension", 20, 200, log=True)
        trial.suggest_float("learning_rate", 0.005, 0.2, log=True)
        trial.suggest_int("nearest_facts", 1, 16, log=True)
    return dict(trial.params)
