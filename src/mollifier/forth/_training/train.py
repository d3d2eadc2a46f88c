"""`train`: gradient descent (§3.4) and exact search, taking turns until one fits the examples."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import torch

from mollifier._runtime.compute import find_device, to_arrays, to_tensors, torch_threads
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.files import PathLike, check_writable
from mollifier._runtime.progress import log
from mollifier.errors import MollifierError
from mollifier.forth._evaluate import Accuracy
from mollifier.forth._examples import Example, Examples, as_examples
from mollifier.forth._reference.unroll import Reference
from mollifier.forth._sketch.module import Sketch
from mollifier.forth._training.descent import GOOD_FIT, Reason, Trainer
from mollifier.forth._training.install import clearly_better, install, simplify
from mollifier.forth._training.searching import Search, find_order_rules, may_compare
from mollifier.forth._training.settings import DEFAULT_SETTINGS, Settings
from mollifier.forth._training.stopping import Fit, full_check
from mollifier.forth._training.survey import Findings, survey

_ENGINE_STEP_WORK = 15.0  # A step of the fast engine, in the search's nominal microseconds.
# All that search may do: about five minutes, or half a minute if gradients fit most examples, which
# suggests that the rest are noise.
_SEARCH_WORK, _SEARCH_WORK_AFTER_GOOD_FIT = 300e6, 30e6
_FIRST_SAMPLE = 32  # Examples that usually settle an order rule, so that one full pass will do.
_MOST_NAMED = 12

Method = Literal["gradient", "search"]


@dataclass(frozen=True)
class Training:
    """How training went.

    `stopped` is "solved", "stalled", "impossible", or the setting that ended it. `solved_by` is
    "gradient", "search" or None. When it is impossible, no filling of the slots fits all the
    examples in `conflict`. A search that fits the examples before any gradient step is one epoch.
    """

    epochs: int
    seconds: float
    restarts: int
    stopped: Reason
    train: Accuracy
    valid: Accuracy | None
    solved_by: Method | None = None
    conflict: tuple[Example, ...] = ()

    def __str__(self) -> str:
        how = f"solved by {self.solved_by}" if self.solved_by else self.stopped
        again = f", {self.restarts} restarts" if self.restarts else ""
        epochs = f"{self.epochs} epoch{'s' * (self.epochs != 1)}"
        lines = [
            f"Trained for {epochs} in {self.seconds:.2f} s ({how}{again}).",
            f"Training examples: {self.train}.",
        ]
        lines += [f"Validation examples: {self.valid}."] * bool(self.valid)
        if self.conflict:
            these = (
                f"these {len(self.conflict)} examples together"
                if self.conflict[1:]
                else "this example"
            )
            lines.append(f"No filling of the slots fits {these}:")
            lines += [
                f"  {e.origin}: {list(e.input)} -> {list(e.output)}"
                for e in self.conflict[:_MOST_NAMED]
            ]
            lines += ["  …"] * (len(self.conflict) > _MOST_NAMED)
        return "\n".join(lines)


def train(
    sketch: Sketch,
    examples: Examples,
    *,
    valid: Examples | None = None,
    settings: Settings = DEFAULT_SETTINGS,
    reference: Reference | None = None,
    threads: int | None = None,
    device: str | None = None,
    checkpoint: PathLike | None = None,
    resume: bool = False,
) -> Training:
    """Fill the slots afresh, and leave the best result in `sketch`.

    `examples` are pairs of stacks or, for a Python sketch, pairs (arguments, result).
    Best means most right on `valid`, if given, and then on `examples`. With `reference`, the
    thesis's dense machine runs in place of the fast engine, and gradients work alone. On Ctrl-C the
    sketch gets the best weights so far and `checkpoint` is written; `resume` then goes on to the
    same result.
    """
    started = time.perf_counter()
    examples = as_examples(examples, sketch._signature)
    held_out = [] if valid is None else as_examples(valid, sketch._signature)
    if not sketch.parameter_groups():
        raise MollifierError(
            f"{sketch.program.name} has nothing to learn. Add a slot, such as "
            "{ observe D0 D-1 -> choose NOP SWAP } or forth.choose([0, 1], observe=[x])."
        )
    if checkpoint is not None:
        check_writable(checkpoint)
    elif resume:
        raise MollifierError("resume needs the path of a checkpoint.")
    if reference is not None or sketch._own:
        if settings.search == "only":
            raise MollifierError(
                "search fills tables, so it cannot train your own module or use the reference "
                "engine. Use --search auto."
            )
        settings = replace(settings, search="off")
    if device is not None:
        sketch.to(find_device(device))
    gpus = [sketch._like.device] if sketch._like.is_cuda else []
    with torch_threads(threads or 1), torch.random.fork_rng(gpus), torch.enable_grad():
        run = _Run(sketch, examples, held_out, settings)
        stopped = run.fill(reference, checkpoint, resume)
    assert run.fit is not None
    if run.fit.train.exact < 1:
        log.warning("the best model fits only some of its training examples: %s.", run.fit.train)
    if run.fit.failure:
        log.warning("it fails %s", run.fit.failure)
    if checkpoint is not None and stopped not in ("epochs", "time"):
        Path(checkpoint).unlink(missing_ok=True)
    conflict = run.search.conflict if run.search and not run.fit.solved else ()
    if conflict:
        origins = ", ".join(example.origin for example in conflict[:_MOST_NAMED])
        more = f" and {len(conflict) - _MOST_NAMED} more" * (len(conflict) > _MOST_NAMED)
        log.warning("no filling of the slots fits all of these: %s%s.", origins, more)
    history = run.trainer.history if run.trainer else None
    return Training(
        epochs=history.epochs + (history.batches_done > 0) if history else 1,
        seconds=time.perf_counter() - started,
        restarts=history.attempt.number if history else 0,
        stopped="impossible" if conflict else stopped,
        train=run.fit.train,
        valid=run.fit.valid,
        solved_by=run.method if stopped == "solved" else None,
        conflict=conflict,
    )


class _Run:
    """One call of `train`. `fit` measures what the sketch ends with, and `method` found that."""

    def __init__(
        self, sketch: Sketch, examples: list[Example], valid: list[Example], settings: Settings
    ) -> None:
        self.sketch, self.examples, self.valid, self.settings = sketch, examples, valid, settings
        self.deadline = Deadline(settings.time)
        self.trainer: Trainer | None = None
        self.search: Search | None = None
        self.fit: Fit | None = None
        self.method: Method = "search"

    def fill(
        self, reference: Reference | None, checkpoint: PathLike | None, resume: bool
    ) -> Reason:
        sketch, settings = self.sketch, self.settings
        torch.manual_seed(settings.seed)
        if self.try_order_rules():
            return "solved"
        values = self.width(survey(sketch.program, self.examples, self.valid))
        sketch._build(values)
        if settings.search != "off":
            self.search = Search(sketch.program, values, self.examples, self.valid, settings.seed)
        if settings.search != "only":
            self.trainer = Trainer(
                sketch, self.examples, self.valid, settings, reference, checkpoint, self.deadline
            )
            if resume:
                self.trainer.resume()
        try:
            stopped = self.take_turns()
        except KeyboardInterrupt:
            self.keep_best()
            raise
        self.keep_best()
        if self.fit and self.fit.solved and (self.method == "search" or stopped == "stalled"):
            stopped = "solved"
        if self.trainer:
            self.trainer.diagnosis.warn(failed=stopped != "solved")
        return stopped

    def width(self, findings: Findings) -> range:
        if isinstance(given := self.sketch._width, int):
            lowest = min([0, *(cell for example in self.examples for cell in example.input)])
            return range(lowest, lowest + given)
        return findings.values if given is None else given

    def try_order_rules(self) -> bool:
        """Before all else, look for comparisons that fit. They need no width, so any numbers do."""
        sketch, settings = self.sketch, self.settings
        if settings.search == "off" or not settings.order or settings.epochs is not None:
            return False
        if not may_compare(sketch.program):
            return False
        findings = survey(sketch.program, self.examples, self.valid, brief=True)
        values = self.width(findings)
        if sketch._width is None and values.stop - values.start > sketch.program.limits.max_width:
            values = sketch.values
        for sample in (self.examples[:: -(-len(self.examples) // _FIRST_SAMPLE)], self.examples):
            filling = find_order_rules(sketch.program, values, sample, findings, self.deadline)
            if filling is None:
                return False
            sketch._build(values)
            install(sketch, filling)
            if (fit := full_check(sketch, self.examples, self.valid)).solved:
                self.fit = fit
                return True
        return False

    def take_turns(self) -> Reason:
        trainer, search, budget = self.trainer, self.search, _SEARCH_WORK
        if trainer:
            try:
                for _ in trainer.rounds():
                    earned = min(budget, _ENGINE_STEP_WORK * trainer.history.search_work)
                    if search and search.advance(earned, self.deadline):
                        return "solved"
                    if search and search.refuted and trainer.has_done_enough_for_noise():
                        return "stalled"
            finally:
                trainer.set_noise(0)
                trainer.save_checkpoint()
            if trainer.reason() != "stalled" or trainer.best_fit() == 1:
                return trainer.reason()
            if trainer.best_fit() >= GOOD_FIT:
                budget = _SEARCH_WORK_AFTER_GOOD_FIT
        if search and search.finish(budget, self.deadline):
            return "solved"
        return "time" if search and self.deadline.is_up() else "stalled"

    def keep_best(self) -> None:
        """Give the sketch the result of gradient descent, unless that of search is better."""
        sketch, trainer, search = self.sketch, self.trainer, self.search
        if trainer and trainer.best_weights and not (search and search.succeeded):
            trainer.load(trainer.best_weights)
            self.fit, self.method = self.simplified(), "gradient"
        if search and (search.work or not trainer) and not (self.fit and self.fit.solved):
            weights, seen = to_arrays(sketch.state_dict()), sketch._seen
            torch.manual_seed(self.settings.seed)
            install(sketch, search.best)
            fit = self.simplified()
            if self.fit is None or clearly_better(fit, self.fit):
                self.fit, self.method = fit, "search"
            else:
                sketch.load_state_dict(to_tensors(weights))
                sketch._seen = seen

    def simplified(self) -> Fit:
        fit = full_check(self.sketch, self.examples, self.valid)
        return simplify(self.sketch, self.examples, self.valid, fit) if self.settings.order else fit
