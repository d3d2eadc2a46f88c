"""Why training fails: runs that end at the wrong depth, or lose much of their probability."""

from collections.abc import Sequence

from mollifier._runtime.progress import log
from mollifier.errors import MollifierError, SourceError
from mollifier.forth._engine.outcome import Outcome
from mollifier.forth._examples import Example
from mollifier.forth._sketch.module import DROPPED, NOTICEABLE


class Diagnosis:
    def __init__(self) -> None:
        self.examples = 0
        self.lost = self.dropped = 0.0
        self.fault: SourceError | None = None
        self.reached = False  # Whether any run could end at a wanted depth.
        self.mismatch = ""

    def note(self, outcome: Outcome, examples: Sequence[Example]) -> None:
        self.examples += len(examples)
        self.fault = self.fault or outcome.fault
        if outcome.fault:
            self.lost += outcome.lost.sum().item()
        self.dropped += outcome._batch.dropped.sum()
        depths = sorted(outcome._endings)
        self.reached = self.reached or any(len(example.output) in depths for example in examples)
        if depths and not self.reached:
            left = " or ".join(map(str, depths[:5])) + (" cell" if depths == [1] else " cells")
            example = examples[0]
            self.mismatch = f"it leaves {left}, but {example.origin} wants {len(example.output)}"

    def refuse_if_hopeless(self) -> None:
        if self.reached:
            return
        reasons = [f"{self.mismatch}. Check its stack effect."] * bool(self.mismatch)
        reasons += [f"its runs fail:\n{self.fault}"] * bool(self.fault)
        raise MollifierError(
            f"no choice of the slots fits this sketch to the examples: {' Also, '.join(reasons)}"
        )

    def warn(self, failed: bool) -> None:
        """Report the probability that went missing, which may be why training fell short."""
        if self.dropped > NOTICEABLE * self.examples:
            log.warning(DROPPED, 100 * self.dropped / self.examples)
        if failed and self.lost > NOTICEABLE * self.examples:
            share = 100 * self.lost / self.examples
            log.info("%.0f%% of the probability ended in errors, such as:\n%s", share, self.fault)
