"""Learning a column of categories: choose rules, fit the parts, and weigh them all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from mollifier.datalog._cells import linear, peers, words
from mollifier.datalog._cells.categories import MOST_CLASSES, CategoryModel, Scorer, entries
from mollifier.datalog._cells.clues import Clues
from mollifier.datalog._cells.features import inputs_of, matrix
from mollifier.datalog._cells.holding_out import UNTRIED, Quality, Sample, is_gain
from mollifier.datalog._cells.linear import Linear, Standard
from mollifier.datalog._cells.peers import PeerRule
from mollifier.datalog._cells.thresholds import Thresholds
from mollifier.datalog._cells.words import Words
from mollifier.datalog._probability.cells import distribution, fit_weights
from mollifier.datalog._trees import grow

_FEW_CLASSES = 12  # With more, trees are costly, as each class needs its own.
_MOST_RULES = 8
_MOST_TO_WEIGH = 4000  # Held-out cells on which the sources' weights are fitted.
_MOST_TREES = 1200  # In each split, for all classes together.
_TELLING = 0.2  # The weight from which the linear part counts as useful.
_SETTLED = 0.01  # A held-out loss, in nats, that leaves trees nothing to add.
_WORD_RIDGE = 1.0
_TREES = {"learning_rate": 0.15, "lambda_l2": 2.0, "feature_fraction": 0.8, "max_bin": 127}


def learn(
    clues: Clues, sample: Sample, seed: int, refit: bool = False, trees: Mapping[str, Any] = _TREES
) -> CategoryModel:
    """With `refit`, the parts are then learned again from the whole sample, held-out rows too.

    `trees` are LightGBM's settings.
    """
    values = clues.target.values[sample.rows].astype(int)
    counts = np.bincount(
        clues.lent[clues.known].astype(int), minlength=len(clues.target.categories)
    )
    common = np.argsort(-counts, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(counts))]
    names = [clues.target.categories[place] for place in common.tolist()]
    empty = CategoryModel(
        names, counts[common], [], [], None, None, np.array([1.0, 0]), UNTRIED, len(sample.splits)
    )
    if not len(sample.held_out):
        return empty
    learner = _Learner(clues, sample, Scorer(empty, clues).output[values], seed, trees)
    model = replace(empty, rules=_chosen_rules(Scorer(empty, clues), sample))
    if len(names) > 1:
        model = replace(model, words=learner.words(), linear=learner.linear())
    model, loss = _weighed(model, clues, sample)
    # Trees read what the linear part reads. With many classes, they are worth it only if that is.
    trust = model.weights[-2] if model.linear else 0
    is_worth_it = learner.outputs <= _FEW_CLASSES or trust > _TELLING
    if loss > _SETTLED and len(names) > 1 and not learner.is_mostly_rare and is_worth_it:
        thresholds = learner.thresholds(
            model.linear and model.linear.times(trust), _MOST_TREES // learner.outputs
        )
        model, _ = _weighed(replace(model, thresholds=thresholds), clues, sample)
    if not refit:
        return model
    learner = learner._replace(sample=sample.whole)
    line = model.linear and learner.linear()
    rounds = model.thresholds.rounds if model.thresholds else 0
    forest = model.thresholds and learner.thresholds(line and line.times(trust), rounds)
    return replace(model, words=learner.words(), linear=line, thresholds=forest, splits=1)


class _Learner(NamedTuple):
    """Learns the parts that have weights for each class."""

    clues: Clues
    sample: Sample
    classes: Int[np.ndarray, " examples"]
    seed: int
    trees: Mapping[str, Any]

    @property
    def outputs(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def is_mostly_rare(self) -> bool:
        return bool(np.mean(self.classes == MOST_CLASSES) > 0.5)

    def words(self) -> list[Words]:
        clues, (rows, splits) = self.clues, self.sample
        bags = [tie for tie in clues.ties.values() if tie.is_bag]
        links = [
            name for name, tie in clues.ties.items() if tie.rows is not None and not tie.is_nearness
        ]
        wanted = np.eye(self.outputs, dtype=np.float32)[self.classes]
        targets = np.stack([wanted - wanted[split.train].mean(axis=0) for split in splits], axis=1)
        texts = [tie for tie in bags if tie.is_words]
        ways = [] if self.is_mostly_rare else [(bags, []), *[(texts, links)] * bool(links)]
        found = (words.fit(clues, *way, rows, 4 * targets, splits, _WORD_RIDGE) for way in ways)
        return [each for each in found if each]

    def linear(self) -> Linear | None:
        rows, splits = self.sample
        inputs = inputs_of(
            [each for each in self.clues.features.values() if not each.for_trees_only], rows
        )
        if not inputs or self.is_mostly_rare:
            return None
        standard = Standard.of(self.clues, inputs, rows, in_logs=False)
        fit = linear.fit_classes if self.outputs <= _FEW_CLASSES else linear.fit_many_classes
        return fit(standard, standard(self.clues, rows), self.classes, self.outputs, splits)

    def thresholds(self, line: Linear | None, rounds: int) -> Thresholds:
        """Trees for many classes are given fewer rounds, so they only correct the linear part."""
        rows, splits = self.sample
        inputs = inputs_of(list(self.clues.features.values()), rows)
        prior = np.log(np.bincount(self.classes) + 0.01)
        settings = {**_TREES, **self.trees, "seed": self.seed, "objective": "multiclass"}
        if self.outputs == 2:
            prior, settings["objective"] = prior[1:] - prior[0], "binary"
        table, start = matrix(self.clues.features, inputs, rows), np.tile(prior, (len(rows), 1))
        if line and self.outputs > _FEW_CLASSES:
            start += line(self.clues, rows, self.sample.shares)
            settings["learning_rate"] = 0.3
        trees = grow(table, self.classes, splits, start=start, rounds=rounds, settings=settings)
        return Thresholds(inputs, trees, is_binary=self.outputs == 2)


def _chosen_rules(scorer: Scorer, sample: Sample) -> list[PeerRule]:
    """The rules that make held-out cells likelier by themselves, the best first."""
    rows = sample.rows[:_MOST_TO_WEIGH]
    truth, gains = scorer.clues.target.values[rows].astype(int), {}
    for rule in peers.possible_rules(scorer.clues):
        votes, totals = scorer.votes(rule, rows)
        ratios = entries(votes, truth[:, None])[:, 0] / scorer.prior[truth]
        tried = [np.log((ratios + pull) / (totals + pull)) for pull in (0.5, 5, 50)]
        if is_gain(best := max(tried, key=np.mean), 1.5):
            gains[rule] = best.mean()
    return sorted(gains, key=lambda rule: -gains[rule])[:_MOST_RULES]


def _weighed(model: CategoryModel, clues: Clues, sample: Sample) -> tuple[CategoryModel, float]:
    """With the weights that suit the held-out cells, and the loss on those."""
    held_out = sample.held_out[:: 1 + len(sample.held_out) // _MOST_TO_WEIGH]
    rows, scorer = sample.rows[held_out], Scorer(model, clues)
    classes, is_possible, scores = scorer(rows, sample.shares[held_out])
    is_true = (classes == clues.target.values[rows, None]) & is_possible
    is_true[:, -1] = True
    truth, cells = is_true.argmax(axis=1), np.arange(len(rows))
    defaults = np.array(
        [1, *[0] * 2 * len(model.rules), *[0.5 / max(1, len(model.parts))] * len(model.parts), 0],
        float,
    )
    weights = fit_weights(scores, is_possible, truth, defaults)
    chances = distribution(scores, is_possible, weights)
    if len(rows) < 1000:  # So few would flatter the weights that were fitted to them.
        for fold in range(3):
            own = cells % 3 == fold
            others = fit_weights(scores[~own], is_possible[~own], truth[~own], defaults)
            chances[own] = distribution(scores[own], is_possible[own], others)
    right = (chances[:, :-1].argmax(axis=1) == truth).astype(float)
    commonest = clues.target.values[rows] == scorer.prior.argmax()
    surprise = -np.log(chances[cells, truth] + 1e-30)
    quality = Quality(right.mean(), commonest.mean(), len(rows), is_gain(right - commonest, 1.5))
    return replace(model, weights=weights, quality=quality), float(surprise.mean())
