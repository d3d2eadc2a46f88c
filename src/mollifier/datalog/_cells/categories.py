"""A column of categories or links: each source scores the candidates, and the scores add up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from mollifier.datalog._cells import peers
from mollifier.datalog._cells.clues import Clues, Shares, Term, by_column
from mollifier.datalog._cells.holding_out import Quality
from mollifier.datalog._cells.linear import Linear
from mollifier.datalog._cells.peers import PeerRule
from mollifier.datalog._cells.thresholds import Thresholds
from mollifier.datalog._cells.words import Words
from mollifier.datalog._probability.cells import distribution
from mollifier.datalog._trees import Rows

MOST_CLASSES = 64  # That get weights of their own. The rarer ones share one output.
_CANDIDATES = 32  # For each cell, where the column has more classes than that.
_CELLS_AT_ONCE = 4096


class Distribution(NamedTuple):
    """For each cell, classes and their probabilities, the likeliest first.

    Classes are places in `names`. What a row lacks of 1 is the chance of any other value.
    """

    names: Sequence[str]
    classes: Int[np.ndarray, "cells candidates"]
    probabilities: Float[np.ndarray, "cells candidates"]


class _Scored(NamedTuple):
    """The last candidate of each cell stands for all values that are not listed."""

    classes: Int[np.ndarray, "cells candidates"]
    is_possible: Bool[np.ndarray, "cells candidates"]
    scores: Float[np.ndarray, "cells candidates sources"]


@dataclass(frozen=True, eq=False)
class CategoryModel:
    """The sources are the prior, two scores for each rule, each part, and the unlisted values."""

    classes: list[str]  # The commonest first. Each is an output of the parts, and one more follows.
    counts: Float[np.ndarray, " classes"]
    rules: list[PeerRule]
    words: list[Words]
    linear: Linear | None
    thresholds: Thresholds | None
    weights: Float[np.ndarray, " sources"]
    quality: Quality
    splits: int

    @property
    def parts(self) -> list[Words | Linear | Thresholds]:
        return [*self.words, *(part for part in (self.linear, self.thresholds) if part)]

    def __call__(self, clues: Clues, rows: Rows, shares: Shares | None = None) -> Distribution:
        """Each row's cell as if it were empty. By default all splits' models count alike."""
        scorer, shares = Scorer(self, clues), _even(self, rows) if shares is None else shares
        classes, chances = [], []
        for first in range(0, max(1, len(rows)), _CELLS_AT_ONCE):
            some = slice(first, first + _CELLS_AT_ONCE)
            scored = scorer(rows[some], shares[some])
            found = distribution(scored.scores, scored.is_possible, self.weights)[:, :-1]
            order = np.argsort(-found, axis=1, kind="stable")
            classes.append(np.take_along_axis(scored.classes, order, axis=1).astype(np.int32))
            chances.append(np.take_along_axis(found, order, axis=1).astype(np.float32))
        return Distribution(scorer.names, np.vstack(classes), np.vstack(chances))

    def terms(
        self, clues: Clues, rows: Rows, names: Sequence[str], shares: Shares | None = None
    ) -> Iterator[tuple[float, float, list[Term]]]:
        """For each row and a class: its probability, the normaliser, and the terms of its score."""
        scorer, shares = Scorer(self, clues, names), _even(self, rows) if shares is None else shares
        wanted = np.array([scorer.places[name] for name in names], int)
        scored = scorer(rows, shares)
        chances = distribution(scored.scores, scored.is_possible, self.weights)
        is_listed = scored.is_possible[:, :-1] & (scored.classes[:, :-1] == wanted[:, None])
        chosen = (
            np.arange(len(rows)),
            np.where(is_listed.any(axis=1), is_listed.argmax(axis=1), -1),
        )
        # A value that is not listed has its prior's part of the chance of all such values.
        unlisted = 1 - (scorer.prior[scored.classes] * scored.is_possible)[:, :-1].sum(axis=1)
        part = np.where(chosen[1] < 0, scorer.prior[wanted] / np.maximum(unlisted, 1e-9), 1).clip(
            max=1
        )
        products = scored.scores[chosen] * self.weights
        sums, chances = (
            products.sum(axis=1) + np.log(part),
            np.maximum(chances[chosen] * part, 1e-300),
        )
        by_rule = products[:, 1 : 1 + 2 * len(self.rules)].reshape(len(rows), -1, 2).sum(axis=2)
        outputs = scorer.output[wanted]
        by_part = [
            each.times(weight).terms(clues, rows, shares, outputs)
            for each, weight in zip(
                self.parts, self.weights[1 + 2 * len(self.rules) : -1], strict=True
            )
            if weight
        ]
        for place, (row, *own) in enumerate(zip(rows.tolist(), *by_part, strict=True)):
            terms = [term for some in own for term in some]
            for rule, weight in zip(self.rules, by_rule[place].tolist(), strict=True):
                if weight:
                    reason = partial(rule.reason, scorer.clues, row, int(wanted[place]))
                    terms.append(Term(weight, "peers", clues.ties[rule.tie].column, reason))
            rest = sums[place] - sum(term.weight for term in terms)
            terms = [*by_column(terms), Term(float(rest), "priors", "how common the value is")]
            yield float(chances[place]), float(sums[place] - np.log(chances[place])), terms


class Scorer:
    """A model's sources, laid over the rows in use."""

    def __init__(self, model: CategoryModel, clues: Clues, more: Sequence[str] = ()) -> None:
        self.names = list(dict.fromkeys([*clues.target.categories, *model.classes, *more]))
        self.places = {name: place for place, name in enumerate(self.names)}
        self.clues = replace(clues, target=replace(clues.target, categories=self.names))
        self._model, known = model, clues.known
        classes, count = clues.lent[known].astype(int), len(self.names)
        self._given = csr_array((np.ones(len(known)), (known, classes)), (len(clues.lent), count))
        own = {name: place for place, name in enumerate(model.classes)}
        self.output = np.array([own.get(name, len(own)) for name in self.names])
        self._counts = np.maximum(
            np.bincount(classes, minlength=count), np.append(model.counts, 0)[self.output]
        )
        # The chance of a value that no row has is the share of rows whose value no other has.
        novel = (np.count_nonzero(self._counts == 1) + 0.5) / (self._counts.sum() + 1)
        self.prior = (1 - novel) * (self._counts + 0.01) / (self._counts + 0.01).sum()

    def votes(self, rule: PeerRule, rows: Rows) -> tuple[csr_array, np.ndarray]:
        votes, totals = rule.totals(self.clues, self._given, rows)
        votes.data = votes.data.round(9).clip(min=0)
        return votes, totals

    def __call__(self, rows: Rows, shares: Shares) -> _Scored:
        votes = [self.votes(rule, rows) for rule in self._model.rules]
        outputs = [part(self.clues, rows, shares) for part in self._model.parts]
        outputs = [
            np.pad(each, ((0, 0), (0, len(self._model.classes) + 1 - each.shape[1])))
            for each in outputs
        ]
        classes = self._candidates(rows, votes, outputs)
        prior = self.prior[classes]
        own = np.nan_to_num(self.clues.lent[rows], nan=-1)[:, None]
        is_possible = self._counts[classes] > (classes == own) * self._unit_counts(rows)[:, None]
        scores = np.zeros(
            (len(rows), classes.shape[1] + 1, 2 + 2 * len(votes) + len(outputs)), np.float32
        )
        for place, (table, totals) in enumerate(votes):
            counts = entries(table, classes)
            is_possible |= counts > 0
            # The class's share among the peers against its prior, as a ratio and a difference.
            scores[:, :-1, 1 + 2 * place] = np.log1p(counts / prior)
            scores[:, :, 1 + 2 * place] -= np.log1p(totals[:, None])
            scores[:, :-1, 2 + 2 * place] = (
                3 * (counts - prior * totals[:, None]) / (totals[:, None] + 0.5)
            )
        with_rest = np.column_stack(
            [self.output[classes], np.full(len(rows), len(self._model.classes))]
        )
        for place, own in enumerate(outputs, start=1 + 2 * len(votes)):
            scores[:, :, place] = np.take_along_axis(own, with_rest, axis=1)
        rest = 1 - (prior * is_possible).sum(axis=1)
        for row, name in self.clues.denied:
            is_possible[rows == row] &= classes[rows == row] != self.places.get(name)
        scores[:, :, 0], scores[:, -1, -1] = (
            np.log(np.column_stack([prior, rest]) * len(self.names)),
            1,
        )
        return _Scored(
            np.pad(classes, ((0, 0), (0, 1))),
            np.pad(is_possible, ((0, 0), (0, 1)), constant_values=True),
            scores,
        )

    def _unit_counts(self, rows: Rows) -> np.ndarray:
        """How many cells of its own class are hidden with each row."""
        if self.clues.units is None:
            return np.ones(len(rows))
        pairs = self.clues.units * (len(self.names) + 1) + np.nan_to_num(self.clues.lent, nan=-1)
        _, places, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        return counts[places[rows]]

    def _candidates(
        self,
        rows: Rows,
        votes: Sequence[tuple[csr_array, np.ndarray]],
        outputs: Sequence[np.ndarray],
    ) -> Int[np.ndarray, "cells candidates"]:
        """Every class, or of many, those that peers and parts favour and then the commonest."""
        if len(self.names) <= MOST_CLASSES:
            return np.broadcast_to(np.arange(len(self.names)), (len(rows), len(self.names)))
        common = np.argsort(-self._counts, kind="stable")[:MOST_CLASSES]
        favour = np.tile(self.prior[common], (len(rows), 1))
        for each in outputs:
            favour *= np.exp(each[:, self.output[common]].clip(-5, 5) / len(outputs))
        starts = np.arange(len(rows) + 1) * len(common)
        table = csr_array(
            (favour.ravel(), np.tile(common, len(rows)), starts), (len(rows), len(self.names))
        )
        for place, (counts, totals) in enumerate(votes, start=1):
            table = table + counts * (1 / (totals[:, None] + 0.5) / place**0.5)
        return peers.commonest(table.tocsr(), _CANDIDATES).indices.reshape(len(rows), _CANDIDATES)


def _even(model: CategoryModel, rows: Rows) -> Shares:
    return np.full((len(rows), model.splits), 1 / model.splits)


def entries(table: csr_array, columns: np.ndarray) -> np.ndarray:
    """Each row's entries in its own `columns`."""
    if not columns.size or table.shape[1] <= MOST_CLASSES:
        return np.take_along_axis(table.toarray(), columns, axis=1)
    table.sort_indices()
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    return table[rows, columns.ravel()].reshape(columns.shape)
