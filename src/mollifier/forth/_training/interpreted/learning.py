"""The order in which the methods are tried, simplest result first, and which result is kept."""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from mollifier._runtime.deadline import Deadline, TimeUpError
from mollifier._runtime.progress import progress
from mollifier.forth._examples import Call
from mollifier.forth._search.problem import Conflict
from mollifier.forth._sketch.choices import Choice
from mollifier.forth._sketch.interpreted import Interpreted
from mollifier.forth._training.descent import GOOD_FIT, Reason
from mollifier.forth._training.interpreted.climbing import (
    LEAVES,
    climbed,
    moved_cuts,
    simplified,
    with_known_values,
)
from mollifier.forth._training.interpreted.constants import Fitting
from mollifier.forth._training.interpreted.graph import Graph
from mollifier.forth._training.interpreted.holes import (
    by_backjumping,
    by_expectation,
    by_sat,
    has_many_values,
)
from mollifier.forth._training.interpreted.trees import Trees
from mollifier.forth._training.interpreted.trial import Candidate, Score, Trials
from mollifier.forth._training.settings import Settings
from mollifier.forth._training.stopping import VALIDATION_STEPS, Fit

Method = Literal["gradient", "search"]

_MOST_WORK = 40e6  # Nominal microseconds.
_FIRST_EDGES = 30_000  # In the graph of the examples' runs.
_MOST_EDGES = 500_000
_FIRST_SAT_WORK = 0.5e6  # In nominal microseconds. It doubles with each try.
_MOST_SAT_WORK = 8e6
_SAMPLE = 100  # Examples on which constants are fitted first.
_MOST_FILLINGS = 64  # Of holes that observe nothing, for each of which the constants are fitted.
_MOST_PASSES = 12
_CLIMB_WORK = 4e6  # In nominal microseconds.
_SMALL_GRAPH = 24  # With fewer examples in the graph, exact runs of all the others say more.
_PATIENCE = 4  # Attempts without progress, after which what a good fit gets wrong is called noise.
_CLOSE_LOSS = 0.1  # A mean loss that is nearly a fit.
_AGREEING = 3  # So many attempts that agree on such a loss have the best.
_SHARPENINGS = 3  # Times that the unit of an error is divided by ten, to set outliers aside.


class _Found(NamedTuple):
    candidate: Candidate
    method: Method
    score: Score
    valid: float  # The share of the validation examples that are right.


class Learning:
    """One call of `train`. It leaves the best that it finds in `model`, even on Ctrl-C."""

    def __init__(
        self, model: Interpreted, calls: list[Call], valid: list[Call], settings: Settings
    ) -> None:
        self.model, self.calls, self.valid, self.settings = model, calls, valid, settings
        self.deadline = Deadline(settings.time)
        self.trials = Trials(model.script, calls, settings.seed, self.deadline)
        self.random = np.random.default_rng(settings.seed)
        self.best: _Found | None = None
        self.losses: list[float] = []  # The least of each attempt at constants.
        self.attempts = self.last_progress = 0
        self.conflict: tuple[Call, ...] = ()

    def run(self) -> tuple[Reason, Fit]:
        trials, stopped = self.trials, "stalled"
        trials.most_work = _MOST_WORK if self.settings.time is None else math.inf
        try:
            with np.errstate(all="ignore"):
                stopped = self.search()
        except TimeUpError:
            stopped = "stalled" if self.deadline.left() else "time"
        finally:
            trials.most_work, trials.deadline = math.inf, Deadline()
            with np.errstate(all="ignore"):
                fit = self.install(
                    self.finished(self.best.candidate if self.best else trials.start)
                )
        return "solved" if fit.solved else "stalled" if stopped == "solved" else stopped, fit  # type: ignore[return-value]

    def search(self) -> Reason:
        most = min(self.settings.restarts + 1, self.settings.epochs or math.inf)
        attempts = self.with_constants() if self.model.constants else self.of_holes()
        with progress("Training, attempt", int(most)) as advance:
            for found in attempts:
                if found:
                    if self.consider(*found):
                        return "solved"
                    continue
                advance()
                self.attempts += 1
                if self.attempts >= most:
                    return "epochs" if most == self.settings.epochs else "stalled"
                if self.is_only_noise():
                    break
        return "stalled"

    def is_only_noise(self) -> bool:
        """Whether the best so far leaves little to explain, and other attempts did no better."""
        if self.best is None:
            return False
        (loss, wrong), count = self.best.score, len(self.calls)
        if self.model.constants and loss < _CLOSE_LOSS * count:
            return sum(other <= 1.01 * loss for other in self.losses) >= _AGREEING or (
                self.attempts - self.last_progress > _PATIENCE
            )
        is_good = len(wrong) <= (1 - GOOD_FIT) * count
        return is_good and self.attempts - self.last_progress > _PATIENCE

    def consider(self, candidate: Candidate, method: Method) -> bool:
        """Keep the candidate if it is clearly the best so far. Says whether it fits everything."""
        score, valid = self.trials.score(candidate, self.trials.everyone), 1.0
        if self.valid:
            trial = Interpreted(self.model.script, candidate.choices, candidate.constants)
            valid = trial.measure(self.valid, VALIDATION_STEPS)[0].accuracy.exact
        found = _Found(candidate, method, score, valid)
        if self.best is None or self.is_better(found, self.best):
            self.best, self.last_progress = found, self.attempts
        return self.best is found and not score.wrong and valid == 1

    def is_better(self, new: _Found, old: _Found) -> bool:
        """Later candidates are more flexible, so they must lead by more than noise explains."""
        wrong, count = len(new.score.wrong), len(self.calls)
        if 2 * min(wrong, len(old.score.wrong)) > count:
            return new.score.loss < (1 - 1 / count) * old.score.loss
        if new.valid != old.valid:
            return new.valid > old.valid
        entries = sum(len(choice.table) for choice in new.candidate.choices.values())
        is_rule = not any(choice.table for choice in old.candidate.choices.values())
        if (
            is_rule
            and 4 * entries > 3 * count
            and 0 < len(old.score.wrong) <= min(entries / 8, (1 - GOOD_FIT) * count)
        ):
            return False  # So large a table can learn the old one's few misses by heart.
        return len(old.score.wrong) - wrong > math.sqrt(wrong)

    def of_holes(self) -> Iterator[tuple[Candidate, Method] | None]:
        """Candidates for a sketch without constants, and None after each attempt."""
        trials, settings, graph = self.trials, self.settings, Graph(self.trials)
        may_search, may_descend = settings.search != "off", settings.search != "only"
        if may_search and (
            found := self.unless_conflict(by_backjumping(trials, order=settings.order))
        ):
            yield found, "search"
        edges, sat_work, examples = _FIRST_EDGES, _FIRST_SAT_WORK, list(trials.everyone)
        climbed_from = None
        for attempt in itertools.count():
            if edges <= _MOST_EDGES and attempt % 2 == 0:
                graph.grow(examples, edges)
                edges *= 2
            if graph.hopeless and graph.is_complete:
                self.unless_conflict(Conflict(graph.hopeless[:1]))
            for leaves in (
                self.shapes(attempt) if graph.roots and (may_descend or trials.scales) else ()
            ):
                yield (found := by_expectation(graph, leaves, self.random)), "gradient"
                if self.best and self.best.candidate is found:
                    yield self.polished(found), "gradient"
            if may_search and graph.roots and not trials.scales and not self.conflict:
                outcome, sat_work = by_sat(graph, sat_work), min(2 * sat_work, _MOST_SAT_WORK)
                if isinstance(outcome, Candidate):
                    yield outcome, "search"
                elif graph.is_complete:
                    self.unless_conflict(outcome)
            if len(graph.roots) < min(_SMALL_GRAPH, len(self.calls)) or (
                attempt and attempt % 3 == 0
            ):
                is_new = self.best is not None and self.best is not climbed_from
                start = (
                    self.best.candidate if self.best and is_new else self.random_holes(trials.start)
                )
                climbed_from = self.best
                yield self.climbed(start), "search"
            examples = [*(self.best.score.wrong if self.best else ()), *trials.everyone]
            yield None

    def shapes(self, attempt: int) -> Iterator[dict[str, int]]:
        """For each run of an attempt, the holes that are to be trees, with their sizes."""
        trials = self.trials
        varied = {name for name, rows in trials.rows.items() if has_many_values(rows)}
        names = trials.scales | (varied if self.settings.order else set())
        for size in LEAVES[: 3 + attempt] if names else ():
            yield dict.fromkeys(names, size)
        if names != trials.scales or not names:
            yield from [dict.fromkeys(trials.scales, LEAVES[attempt % 3])] * 3

    def polished(self, candidate: Candidate) -> Candidate:
        for name in self.trials.slots:
            if not candidate.choices[name].table:
                candidate = moved_cuts(self.trials, candidate, name)
        return candidate

    def unless_conflict(self, found: Candidate | Conflict | None) -> Candidate | None:
        if not isinstance(found, Conflict):
            return found
        chosen = {id(self.trials.calls[index]) for index in found.examples}
        self.conflict = self.conflict or tuple(call for call in self.calls if id(call) in chosen)
        return None

    def climbed(self, candidate: Candidate, fitting: Fitting | None = None) -> Candidate:
        """Improve the holes, and then any constants, until neither changes the loss."""
        before, limit = math.inf, self.trials.work + _CLIMB_WORK
        for _ in range(_MOST_PASSES):
            candidate = fitting.fitted(candidate) if fitting else candidate
            loss, wrong = self.trials.score(candidate, self.trials.everyone)
            if not wrong or loss > 0.999 * before or self.trials.work > limit:
                break
            candidate, before = climbed(self.trials, candidate), loss
        return candidate

    def random_holes(self, candidate: Candidate) -> Candidate:
        for name, rows in self.trials.rows.items():
            count = len(self.trials.slots[name].options)
            options = self.random.integers(count, size=len(rows))
            choice = Choice(table=dict(zip(rows, options.tolist(), strict=True)))
            if name in self.trials.scales:
                choice = Choice(Trees(list(rows)).random_rule(count, self.random))
            candidate = candidate.with_choice(name, choice)
        return candidate

    def with_constants(self) -> Iterator[tuple[Candidate, Method] | None]:
        """Candidates for a sketch with constants, and None after each attempt."""
        trials = self.trials
        brief, whole = Fitting(trials, trials.sample(_SAMPLE)), Fitting(trials, trials.everyone)
        static = {
            name: len(slot.options) for name, slot in trials.slots.items() if not slot.observed
        }
        static = static if math.prod(static.values()) <= _MOST_FILLINGS else {}
        for attempt in itertools.count():
            starts, least = [], self.best.score.loss if self.best else math.inf
            for options in itertools.product(*map(range, static.values())):
                start = self.random_holes(trials.start)
                for name, option in zip(static, options, strict=True):
                    start = start.with_choice(name, Choice((option,)))
                starts.append(brief.descended(brief.scattered(start) if attempt else start, 8))
            self.losses.append(math.inf)
            for start, _ in sorted(starts, key=lambda pair: round(pair[1], 9)):
                is_static = len(static) == len(trials.slots)
                found = brief.fitted(start) if is_static else self.climbed(start, brief)
                if (loss := whole.loss(found, 2 * least)) < 2 * least:
                    found = (
                        whole.fitted(found) if loss < 0.9 * least else whole.descended(found, 3)[0]
                    )
                    yield found, "gradient"
                    self.losses[-1] = min(self.losses[-1], whole.loss(found))
                    least = min(least, self.losses[-1])
            yield None

    def finished(self, candidate: Candidate) -> Candidate:
        trials = self.trials
        if candidate.constants and self.deadline.left():
            whole, usual = Fitting(trials, trials.everyone), trials.scale
            sharper, wrong = candidate, trials.score(candidate, trials.everyone).wrong
            chosen = usual
            for _ in range(_SHARPENINGS if wrong else 0):
                trials.scale /= 10
                sharper = whole.descended(sharper, 20)[0]
                still = trials.score(sharper, trials.everyone).wrong
                if 2 * len(still) < len(self.calls) and len(still) <= len(wrong):
                    candidate, wrong, chosen = sharper, still, trials.scale
            trials.scale = chosen
            candidate = whole.rounded(whole.fitted(candidate) if chosen != usual else candidate)
        return simplified(trials, candidate, order=self.settings.order)

    def install(self, candidate: Candidate) -> Fit:
        model = self.model
        model.choices, model.constants = candidate.choices, candidate.constants
        (train, failure, _), model.seen = model.measure(self.calls, VALIDATION_STEPS)
        model.choices = {
            name: with_known_values(choice, list(model.seen.get(name, ())))
            for name, choice in candidate.choices.items()
        }
        valid = model.measure(self.valid, VALIDATION_STEPS)[0].accuracy if self.valid else None
        return Fit(train, valid, failure)
