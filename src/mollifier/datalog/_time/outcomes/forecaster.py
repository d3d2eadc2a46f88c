"""What is learned about an outcome, and the questions that it answers over some tables."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mollifier._runtime.progress import log
from mollifier.datalog._answers.answer import Answer, Answers
from mollifier.datalog._cells import explaining
from mollifier.datalog._cells.aggregates.describing import span_text
from mollifier.datalog._cells.clues import Clues
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._language.syntax import Variable
from mollifier.datalog._time.dates import DAY, date_text
from mollifier.datalog._time.outcomes import derived, given, learning, rules
from mollifier.datalog._time.outcomes.examples import YES_OR_NO, Examples, OutcomeEvaluation
from mollifier.datalog._time.outcomes.explaining import Explainer
from mollifier.datalog._time.outcomes.learning import Fitted, Forecasts
from mollifier.datalog._time.outcomes.subjects import Kind, Subjects
from mollifier.datalog._time.questions import Options, Question, calibration_bins, dated, name_in
from mollifier.errors import MollifierError

Source = derived.OutcomeRule | given.Given

_STILL_ACTIVE = 0.95  # The share of the usual silences that are no longer than an active one's.
_ANSWERS_AT_ONCE = 1024
_EXAMPLES_FOR_RULES = 200


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """Spans are in seconds. The rows of `examples` are places among the names in `entities`."""

    kind: Kind
    within: float | None  # The span of the outcome, if the user gave it.
    span: float  # That, or the usual time from one example to the next.
    silence: float | None  # Lists leave out entities that have had no row for longer.
    fitted: Fitted
    entities: list[str]
    examples: Examples


def opened(outcomes: Any, facts: Facts, labels: Mapping[str, str]) -> tuple[Source, Kind]:
    """The rule or the table that a user gave, and whose outcomes it has."""
    if not facts.tables:
        raise MollifierError(
            "outcomes are forecast for the rows of tables, and this source has only facts. Read "
            "it with --nodes, as a table with a row for each event."
        )
    if isinstance(outcomes, str) and ":-" in outcomes:
        rule = derived.OutcomeRule(outcomes, facts.tables)
        return rule, rule.kind()
    table = given.opened(outcomes)
    return table, given.kind_of(table, facts.tables, labels)


def learn(
    subjects: Subjects,
    outcomes: Source,
    valid: Any,
    *,
    within: float | None,
    seed: int,
) -> tuple[OutcomeModel, list[str], dict[str, float], list[list[float]]]:
    """The model, what was chosen, its quality, and its calibration."""
    if isinstance(outcomes, derived.OutcomeRule):
        examples, silence = _from_rule(outcomes, subjects, within, seed)
    else:
        examples = given.examples(outcomes, subjects)
        _check_dates(subjects, examples)
        silences = subjects.silences(examples.rows, examples.times)
        is_heard = np.isfinite(silences)  # Where many never were, silence excludes nobody.
        silence = _longest(silences[is_heard]) if is_heard.mean() > 0.8 else math.inf
    held_out = None if valid is None else given.examples(given.opened(valid), subjects, examples)
    span = within or examples.usual_span()
    judged_within = silence if isinstance(outcomes, derived.OutcomeRule) else math.inf
    fitted, start, quality, claims = learning.learn(
        subjects, examples, held_out, span, judged_within, seed
    )
    examples = examples if held_out is None else examples.joined(held_out)
    rows, places = np.unique(examples.rows, return_inverse=True)
    entities = subjects.table.rows.gather(rows).to_list()
    longest = silence if np.isfinite(silence) else None
    model = OutcomeModel(
        subjects.kind, within, span, longest, fitted, entities, replace(examples, rows=places)
    )
    period = f"{date_text(examples.times.min())} to {date_text(examples.times.max())}"
    choices = [
        f"Learned {examples.name!r} from {len(examples):,} examples of {subjects.table.name}, "
        f"dated {period}, with {len(fitted.aggregates)} aggregates.",
        f"Those from {date_text(start)} on were first held out. {quality}",
    ]
    if longest:
        choices.append(f"Lists leave out those that have had no row for over {span_text(longest)}.")
    figures = {name: v for name, v in quality.to_json().items() if isinstance(v, float | int)}
    return model, choices, figures, calibration_bins(*claims)


def _from_rule(
    rule: derived.OutcomeRule, subjects: Subjects, within: float | None, seed: int
) -> tuple[Examples, float]:
    """A rule such as "stops buying" is about the active alone, or it would find those long gone."""
    if not within:
        raise MollifierError("a rule needs the span in which it is to hold, such as --within 30d.")
    silence = math.inf
    _check_dates(subjects)
    if rule.holds_of_nothing(subjects, subjects.dates[-1]) and len(waits := subjects.usual_waits()):
        silence = max(within, _longest(waits))
    return derived.examples(rule, subjects, within, silence, seed), silence


def _longest(silences: np.ndarray) -> float:
    return math.ceil(np.quantile(silences, _STILL_ACTIVE) / DAY) * DAY


def _check_dates(subjects: Subjects, examples: Examples | None = None) -> None:
    if not len(subjects.dates):
        raise MollifierError("no row has a date. Check the column that --when names.")
    if examples and examples.times.max() <= subjects.dates[0]:
        raise MollifierError(
            f"no outcome is dated after the first row, which is of {date_text(subjects.dates[0])}, "
            "so nothing is known that could foretell one. Check the dates."
        )


class OutcomeForecaster:
    def __init__(self, model: OutcomeModel, facts: Facts, labels: Mapping[str, str]) -> None:
        self._model, self._labels = model, labels
        self._subjects = Subjects(facts.tables, facts.when, model.kind, labels)
        self._name, self._classes = model.examples.name, model.examples.classes
        self._learner = model.fitted.categories or model.fitted.numbers
        self.times = self._subjects.dates
        cells = (cell for each in model.fitted.aggregates for cell in each.cells)
        if lacking := sorted(
            {f"{c.table}.{c.column}" for c in cells if not self._subjects.database.has(c)}
        ):
            log.warning(f"the forecast reads {', '.join(lacking[:5])}, which these tables lack.")

    def ask_many(
        self, questions: Sequence[Question], options: Options
    ) -> Iterator[Answers | MollifierError]:
        for first in range(0, len(questions), _ANSWERS_AT_ONCE):
            yield from self._ask(questions[first : first + _ANSWERS_AT_ONCE], options)

    def predict(self, time: float, relation: str | None, options: Options) -> Iterator[Answer]:
        self._check_name(relation or self._name)
        return self._listed(time, "yes" if self._classes == YES_OR_NO else None, options)

    def evaluate(self, test: Any) -> OutcomeEvaluation:
        model, subjects = self._model, self._subjects
        tests = given.examples(given.opened(test), subjects, model.examples)
        _check_dates(subjects, tests)
        if early := int(np.count_nonzero(tests.times <= model.examples.times.max())):
            log.warning(
                f"{early:,} of {len(tests):,} test examples are no later than the last that "
                "training saw, so the figures may be too good."
            )
        clues, rows = self._clues(tests.rows, tests.times)
        found = self._forecasts(clues, rows)
        if tests.classes:
            more = len(tests.classes) - len(self._classes)
            found = Forecasts(np.pad(found.values, ((0, 0), (0, more))))
        places = subjects.places(pl.Series(model.entities, dtype=pl.String))
        training = replace(model.examples, rows=places[model.examples.rows])
        return learning.judged(found, tests, training.joined(tests), training, model.span)

    def rules(self, relation: str | None) -> Iterator[LearnedRule]:
        """The rules that weigh most in the answers for some training examples."""
        self._check_name(relation or self._name)
        clues, _ = self._clues(np.empty(0, int), np.empty(0))
        clues = replace(
            clues, features={n: replace(f, facts=lambda _: ()) for n, f in clues.features.items()}
        )
        rows = clues.known[:: 1 + len(clues.known) // _EXAMPLES_FOR_RULES]
        best = self._forecasts(clues, rows).values
        if self._classes == YES_OR_NO:
            best = best / best.mean(axis=0)  # A rare outcome has rules too.
        names = [self._classes[each] for each in best.argmax(axis=1)] if self._classes else []
        return rules.gathered(list(self._explained(clues, rows, names, 5)), self._labels)

    def _check_name(self, relation: str) -> None:
        if relation != self._name:
            raise MollifierError(f"this model forecasts {self._name!r}, not {relation!r}.")

    def _resolved(self, question: Question) -> tuple[int, str | None]:
        """The subject's row or -1, and the class that is asked about, if any."""
        (goal, time), subjects = question, self._subjects
        self._check_name(goal.predicate)
        is_binary = self._classes == YES_OR_NO
        if len(goal.arguments) != 2 and not (is_binary and len(goal.arguments) == 1):
            raise MollifierError(f"ask for an entity and its outcome, as in {self._name}(ann, X).")
        subject, value = [*goal.arguments, "yes"][:2]
        wanted = name_in(value, self._classes)
        if wanted is not None:
            wanted = given.TRUTHS.get(wanted.lower(), wanted) if is_binary else wanted
            if not self._classes:
                raise MollifierError(f"{self._name!r} is a number. Leave it to a variable.")
            if wanted not in self._classes:
                raise MollifierError(
                    f"unknown outcome {wanted!r}.{suggestion(wanted, self._classes)}"
                )
        name = name_in(subject, subjects.names)
        if name is None:
            assert isinstance(subject, Variable)
            if len(subject.name) > 1 and isinstance(value, Variable) and not subject.anonymous:
                subjects.names.number(subject.name)  # A misspelt name gets a suggestion.
            return -1, "yes" if is_binary and wanted is None else wanted
        row = subjects.names.number(name)
        if np.isfinite(first := subjects.database.times[subjects.table.name][row]) and first > time:
            raise MollifierError(
                f"nothing is known of {name!r} before {date_text(time)}: its row is of "
                f"{date_text(first)}. Ask about a later date."
            )
        return row, wanted

    def _ask(
        self, questions: Sequence[Question], options: Options
    ) -> Iterator[Answers | MollifierError]:
        asked: list[tuple[int, str | None] | MollifierError] = []
        for question in questions:
            try:
                asked.append(self._resolved(question))
            except MollifierError as error:
                asked.append(error)
        single = {
            p: each for p, each in enumerate(asked) if isinstance(each, tuple) and each[0] >= 0
        }
        times = np.array([questions[place].time for place in single])
        clues, rows = self._clues(np.array([row for row, _ in single.values()], int), times)
        wanted: list[list[str | None]] = [[name] for _, name in single.values()]
        for own, chances in zip(wanted, self._forecasts(clues, rows).values, strict=True):
            if self._classes and own == [None]:
                own[:] = [
                    self._classes[c] for c in np.argsort(-chances, kind="stable")[: options.top]
                ]
        counts = [len(own) for own in wanted]
        names = [name for own in wanted for name in own if name]
        answers = self._answers(
            clues, np.repeat(rows, counts), np.repeat(times, counts), names, options
        )
        sizes = dict(zip(single, counts, strict=True))
        for place, each in enumerate(asked):
            if isinstance(each, MollifierError):
                yield each
            elif place in single:
                own_answers = itertools.islice(answers, sizes[place])
                yield Answers(a for a in own_answers if a.probability >= options.least)
            else:
                listed = self._listed(questions[place].time, each[1], options)
                yield Answers(replace(a, entity=a.fact[0]) if self._classes else a for a in listed)

    def _listed(self, time: float, wanted: str | None, options: Options) -> Iterator[Answer]:
        """The entities likeliest to have an outcome, or those with the highest numbers."""
        subjects, rows = self._subjects, self._subjects.existing(time)
        if options.candidates is not None:
            named = [subjects.names.number(n) for n in options.candidates if n in subjects.names]
            if not named:
                raise MollifierError("none of the candidates is an entity of the forecast.")
            rows = np.intersect1d(rows, named)
        elif self._model.silence is not None:
            rows = rows[subjects.silences(rows, np.full(len(rows), time)) <= self._model.silence]
            if not len(rows):
                silence = span_text(self._model.silence)
                log.warning(
                    f"none of {subjects.table.name} has a row in the {silence} before "
                    f"{date_text(time)}."
                )
        clues, examples = self._clues(rows, np.full(len(rows), time))
        scores, names = self._forecasts(clues, examples).values, []
        if self._classes:
            best = (
                scores.argmax(axis=1)
                if wanted is None
                else np.full(len(rows), self._classes.index(wanted))
            )
            scores = scores[np.arange(len(rows)), best]
        order = np.argsort(-scores, kind="stable")[: options.top]
        if self._classes:
            order = order[scores[order] >= options.least]
            names = [self._classes[each] for each in best[order]]
        return self._answers(clues, examples[order], np.full(len(order), time), names, options)

    def _clues(self, rows: np.ndarray, times: np.ndarray) -> tuple[Clues, np.ndarray]:
        """For these subjects, which come first, and the precedents. With the former's places."""
        fitted, subjects = self._model.fitted, self._subjects
        precedents, features = fitted.precedents, []
        saved = dict(zip(precedents.categories, precedents.values, strict=True))
        for each in learning.features_of(subjects, fitted.aggregates, rows, times):
            if each.name not in saved:  # Its column has another type than it had in training.
                continue
            old = precedents.categories[each.name]
            places = {name: n for n, name in enumerate(dict.fromkeys([*old, *each.categories]))}
            values = each.values
            if each.categories:
                codes = np.array([*(places[name] for name in each.categories), np.nan])
                values = codes[np.nan_to_num(values, nan=-1).astype(int)]
            features.append(
                replace(each, values=np.append(values, saved[each.name]), categories=[*places])
            )
        targets = np.append(np.full(len(rows), np.nan), precedents.targets)
        entities = [*subjects.table.rows.gather(rows), *[""] * len(precedents.targets)]
        clues = learning.clues_of(replace(self._model.examples, values=targets), entities, features)
        return clues, np.arange(len(rows))

    def _forecasts(self, clues: Clues, rows: np.ndarray) -> Forecasts:
        assert self._learner
        if not len(rows):
            return Forecasts(np.empty((0, len(self._classes)) if self._classes else 0))
        return learning.forecasts(self._learner, clues, rows)

    def _answers(
        self,
        clues: Clues,
        rows: np.ndarray,
        times: np.ndarray,
        names: Sequence[str],
        options: Options,
    ) -> Iterator[Answer]:
        answers = self._explained(clues, rows, names, options.proofs)
        for answer, row, time in zip(answers, rows.tolist(), times.tolist(), strict=True):
            yield dated(self._explainer.completed(answer, clues, row), time, self._model.within)

    def _explained(
        self, clues: Clues, rows: np.ndarray, names: Sequence[str], proofs: int
    ) -> Iterator[Answer]:
        fitted = self._model.fitted
        for first in range(0, len(rows), _ANSWERS_AT_ONCE):
            some = slice(first, first + _ANSWERS_AT_ONCE)
            if fitted.categories:
                yield from explaining.category_answers(
                    fitted.categories, clues, rows[some], names[some], proofs, self._labels
                )
            elif fitted.numbers:
                yield from explaining.number_answers(
                    fitted.numbers, clues, rows[some], proofs, self._labels
                )

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._subjects)
