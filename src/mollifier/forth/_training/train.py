"""Training (§3.4): soft runs give the gradients, and exact runs say when to stop."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch

from mollifier._runtime.compute import find_device, torch_threads
from mollifier._runtime.files import PathLike
from mollifier.errors import MollifierError
from mollifier.forth._evaluate import Accuracy
from mollifier.forth._examples import Example, Examples, as_examples
from mollifier.forth._reference.unroll import Reference
from mollifier.forth._sketch.module import Sketch
from mollifier.forth._training.descent import Reason, Trainer
from mollifier.forth._training.settings import DEFAULT_SETTINGS, Settings
from mollifier.forth._training.survey import values_needed


@dataclass(frozen=True)
class Training:
    """How training went. `stopped` is "solved", "stalled", or the setting that ended it."""

    epochs: int
    seconds: float
    restarts: int
    stopped: Reason
    train: Accuracy
    valid: Accuracy | None

    def __str__(self) -> str:
        again = f", {self.restarts} restarts" if self.restarts else ""
        lines = [
            f"Trained for {self.epochs} epochs in {self.seconds:.1f} s ({self.stopped}{again}).",
            f"Training examples: {self.train}.",
        ]
        return "\n".join(lines + [f"Validation examples: {self.valid}."] * bool(self.valid))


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
    """Train the slots from fresh weights, and leave the best ones in `sketch`.

    Best means most right on `valid`, if given, and then on `examples`. With `reference`, the
    thesis's dense machine runs in place of the fast engine. On Ctrl-C the sketch gets the best
    weights so far and `checkpoint` is written; `resume` then goes on to the same result.
    """
    started = time.perf_counter()
    examples, held_out = as_examples(examples), [] if valid is None else as_examples(valid)
    if device is not None:
        sketch.to(find_device(device))
    gpus = [sketch._like.device] if sketch._like.is_cuda else []
    with torch_threads(threads or 1), torch.random.fork_rng(gpus), torch.enable_grad():
        _fit_width(sketch, examples, held_out)
        trainer = Trainer(sketch, examples, held_out, settings, reference, checkpoint)
        if resume:
            trainer.resume()
        try:
            stopped = trainer.run()
        except KeyboardInterrupt:
            trainer.save_checkpoint()
            if trainer.best_weights:
                trainer.keep_best()
            raise
        finally:
            trainer.set_noise(0)
        accuracies = trainer.keep_best()
    if stopped != "solved":
        trainer.diagnosis.warn()
    if checkpoint is not None and stopped in ("solved", "stalled"):
        Path(checkpoint).unlink(missing_ok=True)
    history = trainer.history
    epochs, seconds = history.epochs + (history.batches_done > 0), time.perf_counter() - started
    return Training(epochs, seconds, history.attempt.number, stopped, *accuracies)


def _fit_width(sketch: Sketch, examples: list[Example], valid: list[Example]) -> None:
    if not sketch.parameter_groups():
        raise MollifierError(
            f"{sketch.program.name} has nothing to learn. "
            "Add a slot, such as { observe D0 D-1 -> choose NOP SWAP }."
        )
    values = values_needed(sketch.program, examples, valid)
    if sketch._width is None:
        sketch._build(values)
    elif isinstance(sketch._width, int):
        lowest = min([0, *(cell for example in examples for cell in example.input)])
        sketch._build(range(lowest, lowest + sketch._width))
