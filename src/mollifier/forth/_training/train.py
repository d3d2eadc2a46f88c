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
from mollifier.forth._engine.cells import Vector
from mollifier.forth._evaluate import Accuracy
from mollifier.forth._exact.tables import Filling
from mollifier.forth._examples import Example, Examples, as_examples
from mollifier.forth._reference.unroll import Reference
from mollifier.forth._sketch.interpreted import Interpreted
from mollifier.forth._sketch.module import PythonSketch, Sketch
from mollifier.forth._training.descent import GOOD_FIT, Reason, Trainer
from mollifier.forth._training.install import clearly_better, install, simplify
from mollifier.forth._training.searching import (
    HANDFUL,
    Search,
    count_fillings,
    find_among_few,
    find_order_rules,
    may_compare,
)
from mollifier.forth._training.settings import DEFAULT_SETTINGS, Settings
from mollifier.forth._training.stopping import Fit, full_check
from mollifier.forth._training.survey import Findings, survey
from mollifier.forth._training.thresholds import find_threshold

_ENGINE_STEP_WORK = 15.0  # A step of the fast engine, in the search's nominal microseconds.
# All that search may do: about five minutes, or half a minute if gradients fit most examples, which
# suggests that the rest are noise.
_SEARCH_WORK, _SEARCH_WORK_AFTER_GOOD_FIT = 300e6, 30e6
_FIRST_SAMPLE = 32  # Examples that usually settle an order rule, so that one full pass will do.
_OUTSIDE = 0.9  # If this share of the observed numbers miss the width, they are no accident.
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
    given, given_valid = list(examples), None if valid is None else list(valid)
    if isinstance(sketch, PythonSketch) and sketch._exceed_instructions(
        given + (given_valid or [])
    ):
        return _train_interpreted(sketch, given, given_valid, settings, reference)
    examples = as_examples(given, sketch._signature)
    held_out = [] if given_valid is None else as_examples(given_valid, sketch._signature)
    if not sketch.parameter_groups():
        raise _nothing_to_learn(sketch)
    if checkpoint is not None:
        check_writable(checkpoint)
    elif resume:
        raise MollifierError("resume needs the path of a checkpoint.")
    sketch._interpreted = None
    vectors = [cell for example in examples for cell in example.input if isinstance(cell, Vector)]
    if vectors and not sketch._vector_size and sketch._perceptrons():
        sketch._vector_size = vectors[0].features.numel()
    if reference is not None or sketch._own or vectors:
        if settings.search == "only":
            raise MollifierError(
                "search fills tables, so it cannot train your own module, learn from vectors or "
                "use the reference engine. Use --search auto."
            )
        settings = replace(settings, search="off")
    if device is not None:
        sketch.to(find_device(device))
    gpus = [sketch._like.device] if sketch._like.is_cuda else []
    with torch_threads(threads or 1), torch.random.fork_rng(gpus), torch.enable_grad():
        run = _Run(sketch, examples, held_out, settings)
        try:
            stopped = run.fill(reference, checkpoint, resume)
        except _TooWide:
            assert isinstance(sketch, PythonSketch)
            return _train_interpreted(sketch, given, given_valid, settings, reference)
    assert run.fit is not None
    if checkpoint is not None and stopped not in ("epochs", "time"):
        Path(checkpoint).unlink(missing_ok=True)
    conflict = run.search.conflict if run.search and not run.fit.solved else ()
    _warn_of_misfits(run.fit, conflict)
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


def _train_interpreted(
    sketch: PythonSketch,
    examples: Examples,
    valid: Examples | None,
    settings: Settings,
    reference: Reference | None,
) -> Training:
    from mollifier.forth._training.interpreted.learning import Learning

    started, model = time.perf_counter(), Interpreted(sketch._script)
    if reference is not None:
        raise MollifierError("the reference engine trains only sketches over small whole numbers.")
    if not model.script.slots and not model.constants:
        raise _nothing_to_learn(sketch)
    held_out = [] if valid is None else model.calls(valid)
    learning = Learning(model, model.calls(examples), held_out, settings)
    before, sketch._interpreted = sketch._interpreted, model
    stopped, fit = learning.run()
    if fit.train.failed == fit.train.examples and stopped != "time":
        sketch._interpreted = before
        raise MollifierError(f"the sketch fails on every example. The first, {fit.failure}")
    conflict = () if fit.solved else learning.conflict
    _warn_of_misfits(fit, conflict)
    return Training(
        epochs=max(1, learning.attempts + (stopped == "solved")),
        seconds=time.perf_counter() - started,
        restarts=max(0, learning.attempts - (stopped != "solved")),
        stopped="impossible" if conflict else stopped,
        train=fit.train,
        valid=fit.valid,
        solved_by=learning.best.method if learning.best and stopped == "solved" else None,
        conflict=conflict,
    )


def _nothing_to_learn(sketch: Sketch) -> MollifierError:
    return MollifierError(
        f"{sketch.program.name} has nothing to learn. Add a slot, such as "
        "{ observe D0 D-1 -> choose NOP SWAP } or forth.choose([0, 1], observe=[x])."
    )


def _warn_of_misfits(fit: Fit, conflict: tuple[Example, ...]) -> None:
    if fit.train.exact < 1:
        log.warning("the best model fits only some of its training examples: %s.", fit.train)
    if fit.failure:
        log.warning("it fails %s", fit.failure)
    if conflict:
        origins = ", ".join(example.origin for example in conflict[:_MOST_NAMED])
        more = f" and {len(conflict) - _MOST_NAMED} more" * (len(conflict) > _MOST_NAMED)
        log.warning("no filling of the slots fits all of these: %s%s.", origins, more)


class _TooWide(Exception):
    """A Python sketch's holes observe quantities, which only the interpreter can learn from."""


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
        may_search = settings.search != "off" and settings.epochs is None
        if may_search and self.try_brief_searches():
            return "solved"
        findings = survey(sketch.program, self.examples, self.valid)
        values = self.width(findings)
        if sketch._width is None and (stopped := self.try_threshold(findings)):
            return stopped
        is_static = not any(slot.observed for slot in sketch._slots.values())
        is_few = is_static and count_fillings(sketch.program, {}) <= HANDFUL
        if may_search and is_few and findings.any_right:  # Otherwise a soft run says what is amiss.
            settings = replace(settings, search="only")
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
            lowest = min([0, *(c for e in self.examples for c in e.input if isinstance(c, int))])
            return range(lowest, lowest + given)
        return findings.values if given is None else given

    def try_brief_searches(self) -> bool:
        """Before all else, look for comparisons that fit, and try a handful of fillings in turn."""
        program = self.sketch.program
        compares = self.settings.order and may_compare(program)
        if not compares and count_fillings(program, {}) > HANDFUL:
            return False
        findings = survey(program, self.examples, self.valid, brief=True)
        values = self.width(findings)
        if self.sketch._width is None and values.stop - values.start > program.limits.max_width:
            values = self.sketch.values  # Comparisons need no width, so any numbers do.
        first = self.examples[:: -(-len(self.examples) // _FIRST_SAMPLE)]
        for sample in (first, self.examples) if compares else ():
            if not (filling := find_order_rules(program, values, sample, findings, self.deadline)):
                break
            if self.adopt(filling, values).solved:
                return True
        if count_fillings(program, findings.inputs) <= HANDFUL:
            filling = find_among_few(program, values, self.examples, findings, self.deadline)
            if filling and self.adopt(filling, values).solved:
                return True
        self.fit = None
        return False

    def try_threshold(self, findings: Findings) -> Reason | None:
        """Where slots observe numbers that lie too far apart for a table, look for one cut."""
        sketch, values = self.sketch, findings.values
        cells = [cell for rows in findings.inputs.values() for row in rows for cell in row]
        is_too_wide = values.stop - values.start > sketch.program.limits.max_width or (
            sum(cell not in values for cell in cells) > _OUTSIDE * len(cells)
        )
        if not is_too_wide or sketch._own or sketch._vector_size:
            return None
        filling = self.settings.order and find_threshold(sketch.program, self.examples, findings)
        if filling and self.adopt(filling, sketch.values).solved:
            return "solved"
        if isinstance(sketch, PythonSketch):
            raise _TooWide
        if self.fit and self.fit.train.exact >= GOOD_FIT:
            return "stalled"
        self.fit = None
        return None

    def adopt(self, filling: Filling, values: range) -> Fit:
        self.sketch._build(values)
        install(self.sketch, filling)
        self.fit = full_check(self.sketch, self.examples, self.valid)
        return self.fit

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
