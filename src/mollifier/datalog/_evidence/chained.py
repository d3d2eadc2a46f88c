"""The mined rules that can be trusted with their own conclusions, applied until nothing is new.

A mined rule is applied once, so it cannot cross a gap that is longer than its body. Rules join the
chained set in the order of their confidence, each only if validation facts bear out what it adds.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mollifier.datalog._evidence.known import KnownEvidence, KnownScorer
from mollifier.datalog._evidence.protocol import (
    Choice,
    Evidence,
    Kind,
    Learner,
    Scorer,
    Task,
    Use,
    WeightedRule,
)
from mollifier.datalog._exact import TooManyFacts
from mollifier.datalog._exact.graphs import confidence
from mollifier.datalog._graph.index import Graph, both_ways, by_value
from mollifier.datalog._graph.matrices import cells
from mollifier.datalog._language.syntax import Rule
from mollifier.datalog._settings.prover import kinds_in

_LEAST_CONFIDENCE = 0.15  # A rule that is always right has the share of true facts that are stored.
_HARMLESS = 0.5  # A rule this confident joins even if no validation fact shows what it adds.
_AS_OFTEN = 0.6  # A rule's new conclusions must be right this often, for each time that others are.
_CANDIDATES = 200
_LONGEST_BODY = 3  # Unless chaining is asked for. Longer rules are costly, and short ones add up.
_MANY_RELATIONS = 40  # With so many, the best few rules of each hold the candidates.
_WORK = 400_000  # Facts, stored and derived, in all the trials together: a second or two.
# Rules are running away once they derive this many times the stored facts, plus this many more.
_RUNAWAY_FACTOR = 3
_RUNAWAY_FACTS = 200_000
_RUNAWAY_UNASKED = 5000  # Unless chaining is asked for, its trials give up after so many more.
_SAMPLE = 200  # Validation facts that show how many the mined rules cannot reach.
_FEWEST_VALID = 30  # With fewer, a user who asks for chaining has it judged on hidden facts.
_WORTH_CHAINING = 0.02  # The share of those that chaining must reach, unless the user asks for it.


@dataclass(frozen=True)
class ChainedRules(KnownEvidence):
    name, title = "chain", "chained rules"

    @property
    def default_weights(self) -> dict[str, float]:
        return {self.title: 4.0}

    def over(self, graph: Graph) -> KnownScorer:
        """On a graph where the rules run away, they are applied fewer times."""
        for rounds in (None, 3, 2):
            try:
                return _ChainScorer(replace(self, rounds=rounds), graph)
            except TooManyFacts:
                continue
        return _ChainScorer(replace(self, rules=()), graph)


class _ChainScorer(KnownScorer):
    def __init__(self, chained: ChainedRules, graph: Graph) -> None:
        super().__init__(chained, graph)
        self.defined = ()  # Learned rules make nothing certain.

    def rules(self) -> list[WeightedRule]:
        return []  # The mined rules list them.


class _ChainLearner(Learner):
    def __init__(self, task: Task) -> None:
        limit = _RUNAWAY_FACTS + _RUNAWAY_FACTOR * len(task.graph.triples)
        super().__init__(ChainedRules((), None, min(task.settings.max_facts, 10 * limit)))
        if len(task.valid) < _FEWEST_VALID and task.settings.chain:
            facts = np.random.default_rng(task.seed).permutation(task.graph.triples)
            hidden, rest = np.split(facts, [min(_SAMPLE, len(facts) // 5)])
            task = replace(task, graph=task.graph.holding(rest), valid=hidden)
        unasked = _RUNAWAY_UNASKED + _RUNAWAY_FACTOR * len(task.graph.triples)
        self._task, self._limit = task, limit if task.settings.chain else unasked
        self._is_wanted = task.attention >= (0 if task.settings.chain else 1)  # By relation.

    @property
    def steps(self) -> int:
        return 1

    def describe(self) -> str:
        return "chained rules, if they reach facts that one application cannot"

    def step(self) -> bool:
        task, mined = self._task, self._task.earlier["rules"]
        scorer = mined.over(task.graph)
        valid = task.valid[self._is_wanted[task.valid[:, 1]]]
        sample = np.random.default_rng(task.seed).permutation(both_ways(valid))[:_SAMPLE]
        unreached = sample[_values(scorer, sample) <= 0]
        least = 0 if task.settings.chain else max(2, _WORTH_CHAINING * len(sample))
        if len(unreached) >= least:
            if len(task.graph.relations) >= _MANY_RELATIONS:
                scorer = (mined.abridged() or mined).over(task.graph)
            chosen, chained = self._chosen(scorer)
            if np.count_nonzero(_values(chained or chosen.over(task.graph), unreached)) >= least:
                self._evidence = chosen
        return False

    def _chosen(self, mined: Scorer) -> tuple[Evidence, Scorer | None]:
        """Rules join if what they add holds validation facts about as often as what is there."""
        best, graph, (found, derived, work) = self._evidence, self._task.graph, (0, 0, 0)
        assert isinstance(best, ChainedRules)
        chained = None
        for least, block in self._blocks(mined):
            if work > _WORK or any(self._task.workers.gather(self._task.stop())):
                break
            trial = replace(best, rules=(*best.rules, *block))
            try:
                scorer = _ChainScorer(replace(trial, max_facts=self._limit), graph)
            except TooManyFacts:
                work += self._limit
                continue
            work += len(graph.triples) + scorer.size
            more = int(np.count_nonzero(scorer.derives(self._task.valid))) - found
            expected = (scorer.size - derived) * (found + 1) / (derived + 1) * bool(derived)
            # A short rule that adds nothing here may be the base case on another graph.
            may_serve = scorer.size > derived or all(len(rule.body) <= 2 for rule in block)
            if more + 1 >= _AS_OFTEN * expected and (more or (least >= _HARMLESS and may_serve)):
                best, chained, found, derived = trial, scorer, found + more, scorer.size
        return best, chained

    def _blocks(self, mined: Scorer) -> Iterator[tuple[float, Sequence[Rule]]]:
        """The most confident first, in blocks where the graph is too large to try each alone."""
        facts = self._task.graph.facts
        wanted = set(itertools.compress(facts.relations, self._is_wanted))
        useful = [each for each in mined.rules() if each.rule.head.predicate in wanted]
        if not self._task.settings.chain:
            useful = [each for each in useful if len(each.rule.body) <= _LONGEST_BODY]
        useful = sorted(useful, key=lambda each: -each.weight)[:_CANDIDATES]
        rated = [(confidence(rule, facts), rule) for rule, _ in useful]
        rated = [each for each in rated if each[0] >= _LEAST_CONFIDENCE]
        rated.sort(key=lambda each: (-round(each[0], 1), len(each[1].body), -each[0]))
        size = 1 + len(rated) * len(facts) // _WORK
        for first in range(0, len(rated), size):
            confidences, rules = zip(*rated[first : first + size], strict=True)
            yield min(confidences), rules


def _values(scorer: Scorer, edges: np.ndarray) -> np.ndarray:
    """The scorer's first feature of each edge."""
    values = np.zeros(len(edges))
    for direction, places in by_value(edges[:, 0]):
        table = scorer.features(direction, edges[places, 1].astype(np.int32))[0]
        values[places] = cells(table, np.arange(len(places)), edges[places, 2])
    return values


def _choose(task: Task) -> Choice | None:
    if task.settings.chain:
        return Choice()
    return Choice(Use.ON_TRIAL) if len(task.valid) else None


def _has_mined_rules(task: Task) -> bool:
    named, left_out = map(kinds_in, (task.settings.evidence, task.settings.without))
    return "rules" in (named or ["rules"]) and "rules" not in left_out


KIND = Kind(
    _choose,
    _ChainLearner,
    lambda state, reader: ChainedRules.restore(state),
    is_possible=_has_mined_rules,
)
