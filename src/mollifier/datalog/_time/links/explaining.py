"""A scored cell as an answer: the terms of its score, each with the dated facts behind it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mollifier.datalog._answers.answer import Answer, Factor, Proof, RuleShare
from mollifier.datalog._graph.directions import is_backward, relation_of
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Rule, Variable
from mollifier.datalog._time.dates import date_text
from mollifier.datalog._time.links.evidence import COUNTS, WALKS, Index, Walk
from mollifier.datalog._time.links.history import HALF_LIVES, History, Queries
from mollifier.datalog._time.links.ranking import Scored
from mollifier.datalog._time.links.scoring import Weights

_X, _Y, _EARLIER = Variable("X"), Variable("Y"), Variable("Earlier")
_FACTS_WEIGHED = 512  # A pair's counts are shared out among this many of its latest facts.
_PRIORS = {"answer": "often an answer to this relation of late", "target": "often in facts of late"}


class _Term(NamedTuple):
    """The proofs by one rule, or by one kind of walk. `best` gives one, with its weight."""

    name: str
    kind: str
    weight: float
    proofs: int
    clause: Rule | None
    best: Callable[[Atom], tuple[float, Derivation]]


def dated_fact(history: History, edge: int) -> Atom:
    """A stored fact, with its date as a third argument if it has one."""
    subject, relation, object_ = history.fact(edge)
    time = history.times[edge]
    return Atom(relation, (subject, object_, *([date_text(time)] if np.isfinite(time) else [])))


def repeating(history: History, head: int, premise: int) -> Rule:
    """The rule that an edge in one direction follows an edge in another, between the same two."""
    ends = (_Y, _X) if is_backward(head) != is_backward(premise) else (_X, _Y)
    earlier = Atom(history.relations[relation_of(premise)], (*ends, _EARLIER))
    return Rule(Atom(history.relations[relation_of(head)], (_X, _Y)), (earlier,))


def answer(
    index: Index, weights: Weights, found: Scored, cell: int, probability: float, proofs: int
) -> Answer:
    history, evidence = index.history, found.evidence
    row = int(np.searchsorted(evidence.starts, cell, side="right")) - 1
    explainer = _Explainer(index, weights, found, row, cell)
    query, target = explainer.query, int(evidence.targets[cell])
    fact = history.fact_of(int(query.sources[0]), int(query.directions[0]), target)
    terms = sorted([*explainer.repeats(), *explainer.walks()], key=lambda term: -term.weight)
    priors = list(explainer.priors())
    factors = [*(Factor(term.name, term.weight) for term in terms), *priors]
    total = math.fsum(each.weight for each in factors if each.weight > 0)
    shown, others, rules = [], [], []
    for place, term in enumerate(term for term in terms if term.weight > 0):
        best = [term.best(Atom(fact[1], fact[::2]))] if place < proofs else []
        shown += [Proof(term.kind, w, w / total, proof, history.labels) for w, proof in best]
        if (rest := term.weight - sum(weight for weight, _ in best)) > 1e-12:
            others.append(Factor(term.name, rest, rest / total))
        example = best[0][1] if best else None
        own = (term.weight / total, term.proofs, term.clause, example, history.labels)
        rules.append(RuleShare(term.name, term.kind, term.weight, *own))
    normaliser = max(float(found.normalisers[row]), float(found.scores[cell]))
    return Answer(
        history.entities[target],
        fact,
        math.exp(found.scores[cell] - normaliser),
        probability,
        False,
        sorted(shown, key=lambda proof: -proof.weight),
        others,
        [replace(each, share=each.weight / total) for each in priors if each.weight > 0],
        [each for each in factors if each.weight < 0],
        normaliser,
        history.labels,
        rules=rules,
    )


class _Explainer:
    def __init__(self, index: Index, weights: Weights, found: Scored, row: int, cell: int) -> None:
        self._index, self._walked, self._row = index, found.walked, row
        self.query, self._target = (
            found.queries.at(slice(row, row + 1)),
            found.evidence.targets[cell],
        )
        features, self._recent = weights.terms(found.evidence, cell)
        self._counts = features[: -len(WALKS)].reshape(len(COUNTS), HALF_LIVES)
        self._walks = dict(zip(WALKS, features[-len(WALKS) :].tolist(), strict=True))

    def priors(self) -> Iterator[Factor]:
        usual = sum(weight for walk, weight in self._walks.items() if walk.hops == ("usual",))
        for name, words in _PRIORS.items():
            yield Factor(words, float(self._of(name).sum()) + usual * (name == "answer"))

    def repeats(self) -> Iterator[_Term]:
        """A term for each direction of the earlier edges from the source to the target."""
        history, pairs, query = self._index.history, self._index.tallies["pair"], self.query
        [start], [end] = pairs.spans(query, np.array([self._target])).latest(_FACTS_WEIGHED)
        edges = pairs.timeline.items[start:end]
        directions, asked = history.directions[edges], int(query.directions[0])
        faded = self._index.clock.faded(query.times[0] - history.times[edges]).astype(float)
        weights = np.zeros(len(edges))
        weights[len(edges) - len(self._recent) :] = self._recent
        of_pair, of_same = self._of("pair"), self._of("same")
        for walk, weight in self._walks.items():  # A walk of one hop is a count under another name.
            if len(walk.hops) == 1 and walk.hops != ("usual",):
                (of_same if walk.hops == ("answer",) else of_pair)[-2] += weight
        is_same = directions == asked
        for own, counted in ((of_pair, faded), (of_same, faded * is_same[:, None])):
            counted = counted if is_same.any() else faded
            weights += counted / np.maximum(counted.sum(axis=0), 1e-300) @ own
        for direction in dict.fromkeys(directions.tolist()):
            rule, is_own = repeating(history, asked, direction), directions == direction
            best = partial(self._best_fact, rule, edges[is_own], weights[is_own])
            total = float(weights[is_own].sum())
            yield _Term(str(rule), "earlier facts", total, int(is_own.sum()), rule, best)

    def walks(self) -> Iterator[_Term]:
        for words in dict.fromkeys(walk.words for walk in WALKS if walk.words):
            own = {walk: weight for walk, weight in self._walks.items() if walk.words == words}
            best = partial(
                self._best_walk, max(own, key=own.__getitem__), total := sum(own.values())
            )
            yield _Term(words, "walks", total, 0, None, best)

    def _of(self, name: str) -> np.ndarray:
        """What the counts of this name add to the score, at each half-life."""
        return self._counts[[counted == name for counted, _ in COUNTS]].sum(axis=0)

    def _best_fact(
        self, rule: Rule, edges: np.ndarray, weights: np.ndarray, goal: Atom
    ) -> tuple[float, Derivation]:
        best = np.lexsort((edges, weights))[-1]
        fact = dated_fact(self._index.history, edges[best])
        proof = Derivation(goal, rule=rule, premises=(Derivation(fact, fact),))
        return min(float(weights[best]), float(weights.sum())), proof

    def _best_walk(self, walk: Walk, weight: float, goal: Atom) -> tuple[float, Derivation]:
        """The likeliest way that this walk took, found from its end back to its start."""
        walker, history = self._index.walker, self._index.history
        node, facts, notes = int(self._target), list[Atom](), list[str]()
        for length in range(len(walk.hops), 0, -1):
            hop, so_far = walk.hops[length - 1], walk.hops[: length - 1]
            reached = walker.frontier(so_far, self._walked[so_far][[self._row]], self.query)
            count = reached.nnz
            each = csr_array(
                (reached.data, reached.indices, np.arange(count + 1)), (count, reached.shape[1])
            )
            queries = self.query.at(np.zeros(count, int))
            flows = walker.after(hop, each, queries)[:, [node]].toarray()[:, 0]
            is_detour = (reached.indices == self._target) & (so_far[-1:] != ("word",))
            best = int(np.lexsort((flows, (flows > 0) & ~is_detour))[-1])
            weight *= float(flows[best] / flows.sum(dtype=float))
            previous = int(reached.indices[best])
            if hop == "word":
                name = history.entities[previous]
                word = walker.word_names[node]
                notes.append(f"“{word}” is in the name of {history.labels.get(name, name)} too")
            else:
                facts.append(dated_fact(history, self._latest(hop, each, queries, best, node)))
            node = previous
        premises = tuple(Derivation(fact, fact) for fact in dict.fromkeys(reversed(facts)))
        return weight, Derivation(goal, premises=premises, note="; ".join(notes))

    def _latest(self, name: str, nodes: csr_array, queries: Queries, place: int, to: int) -> int:
        """The latest edge by which a hop leads from one of these nodes to another."""
        hop = self._index.walker.hops[name]
        spans = hop.spans(nodes, queries)
        own = slice(spans.starts[place], spans.ends[place])
        return int(hop.edges[own][hop.targets[own] == to][-1])
