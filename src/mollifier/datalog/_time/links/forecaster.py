"""What is learned about dated links, and the questions that it answers over a history."""

import itertools
import time as clock_time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mollifier._runtime.deadline import Deadline
from mollifier._runtime.progress import log
from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.answer import Answer, Answers
from mollifier.datalog._cells.aggregates.describing import span_text
from mollifier.datalog._graph.directions import (
    backward_of,
    forward_of,
    is_backward,
    opposite_of,
    relation_of,
)
from mollifier.datalog._graph.index import by_value
from mollifier.datalog._graph.names import Names
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.rules import LearnedRule
from mollifier.datalog._language.syntax import Variable
from mollifier.datalog._time import events as dated_facts
from mollifier.datalog._time.dates import DAY, date_text, latest_stretch
from mollifier.datalog._time.links import explaining, probability, ranking, rules
from mollifier.datalog._time.links.evidence import Index
from mollifier.datalog._time.links.history import Clock, History, Queries
from mollifier.datalog._time.links.ranking import QUERIES_AT_ONCE, Scored, best_cells
from mollifier.datalog._time.links.scoring import Weights
from mollifier.datalog._time.questions import Options, Question, calibration_bins, dated, name_in
from mollifier.errors import MollifierError

_HELD_OUT = 0.1  # The share of the facts that is held out, if none are given to validate on.
_MOST_VALIDATED = 20_000  # Edges.
_FEWEST_SEARCHED = 2000  # Queries, for a list of predictions.
_MOST_SEARCHED = 50_000


@dataclass(frozen=True, eq=False)
class LinkModel:
    """`within` is the span that the probabilities are for. Spans are in seconds."""

    relations: list[str]
    targets: list[str]  # The relations that were learned, if not all.
    step: float
    span: float
    within: float
    weights: Weights
    calibration: probability.Calibration


def learn(
    events: pl.DataFrame,
    valid: pl.DataFrame | None,
    labels: Mapping[str, str],
    *,
    within: float | None,
    targets: Sequence[str],
    seed: int,
    deadline: Deadline,
    workers: WorkerPool,
) -> tuple[LinkModel, list[str], dict[str, float], list[list[float]]]:
    """The model, what was chosen, its quality, and its calibration."""
    from mollifier.datalog._time.links import learning  # Only training needs PyTorch.

    if events["time"].drop_nulls().n_unique() < 3:
        raise MollifierError(
            "the facts have fewer than 3 dates, which is too few to learn what follows what. "
            "Check the column that --when names, or train without it."
        )
    history = History.of(dated_facts.joined(events, valid), [], labels)
    names = Names("relation", {name: n for n, name in enumerate(history.relations)}, labels)
    wanted = sorted(set(map(names.number, targets))) or list(range(len(history.relations)))
    start = latest_stretch(history.times, _HELD_OUT) if valid is None else _start(events, valid)
    index = Index(history, clock := history.clock(start))
    is_wanted = np.isin(relation_of(history.directions), wanted) & np.isfinite(history.times)
    earlier = np.flatnonzero(is_wanted & (history.times < start))
    held_out = np.flatnonzero(is_wanted & (history.times >= start))
    weights = learning.learn(index, earlier, seed, deadline) if len(earlier) else None
    if weights is None or not len(held_out):
        raise MollifierError(
            f"there is too little to learn from before {date_text(start)}, or to validate on from "
            "then on. A forecast needs entities that recur, in facts of several dates."
        )
    within = within or -(-clock.step // DAY) * DAY
    sequels = probability.Sequels.of(index, earlier)
    calibration, claims, truth = probability.calibrated(
        index, weights, sequels, start, within, wanted, seed
    )
    held_out = np.sort(np.random.default_rng(seed).permutation(held_out)[:_MOST_VALIDATED])
    ranks = ranking.ranks(index, weights, held_out, workers)
    quality = {
        "mrr": float(np.mean(1 / ranks.own)),
        "hits@1": float(np.mean(ranks.own <= 1)),
        "baseline": float(np.mean(1 / ranks.baseline)),
    }
    choices = [
        f"From {date_text(start)} on, held-out facts have an MRR of {quality['mrr']:.3f}. "
        f"Repeating the past gives {quality['baseline']:.3f}.",
        f"A probability is the chance that the fact happens within {span_text(within)}.",
    ]
    chosen = [history.relations[each] for each in wanted if targets]
    model = LinkModel(list(history.relations), chosen, *clock, within, weights, calibration)
    return model, choices, quality, calibration_bins(claims, truth)


def _start(events: pl.DataFrame, valid: pl.DataFrame) -> float:
    start, times = valid["time"].min(), events["time"].drop_nulls().to_numpy()
    if not isinstance(start, float) or np.mean(times < start) < 0.5:
        raise MollifierError(
            "the validation facts must be dated, and come after most facts to learn from. Give the "
            "latest stretch as --valid, or leave it out to have one chosen."
        )
    return start


class LinkForecaster:
    def __init__(self, model: LinkModel, events: pl.DataFrame, labels: Mapping[str, str]) -> None:
        self._model, self._events, self._labels = model, events, labels
        self._history = history = History.of(events, model.relations, labels)
        self._weights = model.weights.widened(history.direction_count)
        self._entities = Names("entity", {e: n for n, e in enumerate(history.entities)}, labels)
        self._relations = Names("relation", {r: n for n, r in enumerate(history.relations)}, labels)
        self.times = history.times

    def ask_many(
        self, questions: Sequence[Question], options: Options
    ) -> Iterator[Answers | MollifierError]:
        asked: list[tuple[int, int, int] | MollifierError] = []
        for question in questions:
            try:
                asked.append(self._resolved(question))
            except MollifierError as error:
                asked.append(error)
        good = [place for place, each in enumerate(asked) if isinstance(each, tuple)]
        sources, directions, targets = np.array([asked[p] for p in good], int).reshape(-1, 3).T
        times = np.array([questions[place].time for place in good])
        answers = self._answers(Queries(sources, directions, times), targets, options)
        return (next(answers) if isinstance(each, tuple) else each for each in asked)

    def predict(self, time: float, relation: str | None, options: Options) -> Iterator[Answer]:
        sequels = self._model.calibration.sequels
        queries = probability.likely_queries(self._index, sequels, time, self._chosen(relation))
        searched = int(np.clip(4 * options.top, _FEWEST_SEARCHED, _MOST_SEARCHED))
        kept = [np.empty((0, 4))]
        for first in range(0, min(searched, len(queries.times)), QUERIES_AT_ONCE):
            found = self._scored(queries.at(slice(first, first + QUERIES_AT_ONCE)), options)
            chances, cells = self._chances(found), found.queries.at(found.evidence.rows)
            table = np.column_stack([chances, *cells[:2], found.evidence.targets])
            table = table[(chances >= options.least) & self._allowed(found, options)]
            kept.append(table[np.argsort(-table[:, 0], kind="stable")[: options.top]])
        table = np.vstack(kept)
        best = table[np.argsort(-table[:, 0], kind="stable")[: options.top], 1:].astype(int)
        chosen = Queries(best[:, 0], best[:, 1], np.full(len(best), time))
        return itertools.chain.from_iterable(self._answers(chosen, best[:, 2], options))

    def evaluate(
        self, test: pl.DataFrame, known: Sequence[pl.DataFrame], workers: WorkerPool
    ) -> Evaluation:
        start = clock_time.perf_counter()
        if test.is_empty() or test["time"].has_nulls():
            raise MollifierError("the test needs facts, each with a date. Name theirs with --when.")
        events = dated_facts.joined(self._events, *known, test)
        history = History.of(events, self._model.relations, self._labels)
        index = Index(history, Clock(self._model.step, self._model.span))
        edges = history.edges_of(test)
        weights = self._model.weights.widened(history.direction_count)
        ranks = ranking.ranks(index, weights, edges.ravel(), workers).own.reshape(-1, 2)
        is_unseen = (history.first_seen[history.sources[edges]] >= history.times[edges]).any(axis=1)
        is_leaked = dated_facts.are_among(test, self._events)
        if is_leaked.any():
            log.warning(
                f"{is_leaked.sum():,} of {len(test):,} test facts are among the facts in use. None "
                "proves itself, but if training saw them the figures are too good."
            )

        def summary(rows: np.ndarray) -> tuple[int, float, dict[int, float], int, int]:
            hits = {rank: float(np.mean(ranks[rows] <= rank)) for rank in (1, 3, 10)}
            counts = int(is_unseen[rows].sum()), int(is_leaked[rows].sum())
            return len(rows), float(np.mean(1 / ranks[rows])), hits, *counts

        groups = by_value(relation_of(history.directions[edges[:, 0]]))
        relations = {history.relations[r]: Evaluation(*summary(rows)) for r, rows in groups}
        seconds = clock_time.perf_counter() - start
        return Evaluation(*summary(np.arange(len(test))), seconds, dict(sorted(relations.items())))

    def rules(self, relation: str | None) -> Iterator[LearnedRule]:
        return rules.listed(self._index, self._weights, self._chosen(relation))

    @cached_property
    def _index(self) -> Index:
        return Index(self._history, Clock(self._model.step, self._model.span))

    def _chosen(self, relation: str | None) -> list[int]:
        names = self._model.targets or self._history.relations
        return [self._relations.number(name) for name in ([relation] if relation else names)]

    def _resolved(self, question: Question) -> tuple[int, int, int]:
        """The source, the direction, and the target or -1."""
        goal, time = question
        relation = self._relations.number(goal.predicate)
        names = [name_in(term, self._entities) for term in goal.arguments]
        if len(names) != 2:
            raise MollifierError(f"this relation takes two arguments, not {len(names)}.")
        if names == [None, None]:
            for term in goal.arguments:  # A misspelt name gets a suggestion.
                if isinstance(term, Variable) and len(term.name) > 1 and term.name[0] != "_":
                    self._entities.number(term.name)
            raise MollifierError(
                "found two variables. Name one end, in quotes if it begins with a capital, or use "
                "`predict` for a whole relation."
            )
        subject, object_ = (-1 if name is None else self._entities.number(name) for name in names)
        for name, end in zip(names, (subject, object_), strict=True):
            if name is not None and (first := self._history.first_seen[end]) >= time:
                raise MollifierError(
                    f"nothing is known of {name!r} before {date_text(time)}: its first fact is of "
                    f"{date_text(first)}. Ask about a later date."
                )
        if subject < 0:
            return object_, backward_of(relation), -1
        return subject, forward_of(relation), object_

    def _answers(
        self, queries: Queries, targets: np.ndarray, options: Options
    ) -> Iterator[Answers]:
        """For each query its best answers, or the one about its target if that is not -1."""
        for first in range(0, len(targets), QUERIES_AT_ONCE):
            some = slice(first, first + QUERIES_AT_ONCE)
            found = self._scored(queries.at(some), options, targets[some])
            evidence, wanted = found.evidence, targets[some][found.evidence.rows]
            is_listed = np.where(
                wanted < 0, self._allowed(found, options), evidence.targets == wanted
            )
            cells = best_cells(evidence, np.where(is_listed, found.scores, -np.inf), options.top)
            cells = cells[is_listed[cells]]
            chances = self._chances_of_facts(found, cells)
            starts = evidence.rows[cells].searchsorted(np.arange(len(targets[some]) + 1))
            for row, own in enumerate(itertools.starmap(slice, itertools.pairwise(starts))):
                yield Answers(
                    self._answer(found, row, cell, chance, options.proofs)
                    for cell, chance in zip(cells[own].tolist(), chances[own].tolist(), strict=True)
                    if chance >= options.least
                )

    def _answer(self, found: Scored, row: int, cell: int, chance: float, proofs: int) -> Answer:
        answer = explaining.answer(self._index, self._weights, found, cell, chance, proofs)
        return dated(answer, found.queries.times[row], self._model.within)

    def _scored(
        self, queries: Queries, options: Options | None, targets: np.ndarray | None = None
    ) -> Scored:
        """With each query's target, and the user's candidates, among those that walks find."""
        count = len(queries.times)
        targets = np.full(count, -1) if targets is None else targets
        rows, columns = np.flatnonzero(targets >= 0), targets[targets >= 0]
        if options and options.candidates is not None:
            chosen = self._candidates(options.candidates)[: ranking.MOST_ADDED]
            own, places = np.nonzero(self._history.first_seen[chosen] < queries.times[:, None])
            rows, columns = np.append(rows, own), np.append(columns, chosen[places])
        shape = (count, len(self._history.entities))
        also = csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
        return ranking.scored(self._index, self._weights, queries, also)

    def _candidates(self, names: Sequence[str]) -> np.ndarray:
        known = [self._entities.number(name) for name in names if name in self._entities]
        if not known:
            raise MollifierError("none of the candidates is an entity of the facts in use.")
        return np.unique(known)

    def _allowed(self, found: Scored, options: Options) -> np.ndarray:
        if options.candidates is None:
            return np.ones(len(found.scores), bool)
        return np.isin(found.evidence.targets, self._candidates(options.candidates))

    def _chances(self, found: Scored) -> np.ndarray:
        return self._model.calibration(found)

    def _chances_of_facts(self, found: Scored, cells: np.ndarray) -> np.ndarray:
        """A fact has one probability, from whichever end it is asked: that from its subject."""
        chances, asked = self._chances(found)[cells], found.queries.at(found.evidence.rows[cells])
        backward = np.flatnonzero(is_backward(asked.directions))
        for first in range(0, len(backward), QUERIES_AT_ONCE):
            some = backward[first : first + QUERIES_AT_ONCE]
            objects, directions, times = asked.at(some)
            subjects = found.evidence.targets[cells[some]]
            turned = self._scored(Queries(subjects, opposite_of(directions), times), None, objects)
            is_own = turned.evidence.targets == objects[turned.evidence.rows]
            chances[some] = self._chances(turned)[is_own]
        return chances
