"""One direction's rules, from mining to weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int, Int32

from mollifier.datalog._evidence import priors
from mollifier.datalog._evidence.paths import fitting, mining, stopping
from mollifier.datalog._evidence.paths.examples import UNREACHED_NEGATIVES, Examples, collect
from mollifier.datalog._evidence.paths.levels import arrivals_from
from mollifier.datalog._evidence.paths.walk import Adjacency, Body, Frontiers, Trie
from mollifier.datalog._graph.directions import relation_of
from mollifier.datalog._graph.index import Graph

Pairs = Int32[np.ndarray, "2 facts"]

# Bodies are mined from this many facts times the square of the longest body: long ones are rarer.
_FACTS_TO_MINE = 50
# The most rules that a direction's examples can weigh: a fixed number, and more for each example.
_RULES_FOR_NO_EXAMPLES = 30
_RULES_FOR_EACH_EXAMPLE = 2
_FEW_ANSWERS = (2, 3)  # A source with this many answers may well lack them all at once.
# A mask hides a part of the facts at once, and the graph is indexed again without them.
_FEW_ANSWER_MASKS = 4  # Each hides all the answers of one source in this many.
_RESTATEMENT_MASKS = 10  # Each hides one fact in this many, with the facts that restate it.
_ARRIVALS_FOR_A_RULE = 4  # At most one rule is mined for this many arrivals of a query's budget.
_FEWEST_VALID = 30  # Fewer validation facts cannot tell when to stop.
_RULES_IF_USELESS = 24  # They cost little, and one may prove facts too rare for validation to show.
_NEGLIGIBLE = 1e-9  # A weight that takes a row out of the loss, whose logarithm is finite.


class Effort(NamedTuple):
    length: int
    rules: int
    examples: int
    beam: int
    arrivals: int  # How many conclusions the rules may draw for one query.
    masks: int = 0  # How many times the graph may be indexed again, with some facts masked.
    spare: bool = False  # Whether the budget lets each fact be an example twice.


@dataclass(frozen=True, eq=False)
class RuleSet:
    """The rules that answer queries in one direction."""

    bodies: list[Body]
    weights: np.ndarray  # Of `fitting.WEIGHTS`.
    gain: float

    @cached_property
    def trie(self) -> Trie:
        return Trie.of(self.bodies)

    def most_useful(self, count: int) -> "RuleSet":
        best = np.argsort(-self.weights["use"], kind="stable")[:count]
        return RuleSet([self.bodies[rule] for rule in best], self.weights[best], self.gain)


class Restated(NamedTuple):
    """How a relation's facts go missing together with those that restate them."""

    groups: Int[np.ndarray, " facts"]  # As `Restatements.groups` gives them.
    whole_share: float  # Of its missing facts, those that nothing stored restates.


class Validation(NamedTuple):
    """A direction's validation facts, and by how many nats an example must lower their loss."""

    pairs: Pairs
    price: float


class _Lesson(NamedTuple):
    """Facts to prove in a graph. If they are `stored` there, each is hidden from its own proofs."""

    graph: Graph
    pairs: Pairs
    stored: bool = False


def learn(
    graph: Graph,
    adjacency: Adjacency,
    direction: int,
    effort: Effort,
    restated: Restated,
    validation: Validation,
    rng: np.random.Generator,
) -> tuple[RuleSet, Float32[np.ndarray, " priors"]] | None:
    """Mine and weigh one direction's rules. Also gives the weights of the first four priors."""
    pairs = np.stack(graph.pairs(direction))
    answerable = np.flatnonzero((graph.degrees[pairs] > 1).all(axis=0))
    chosen = np.ascontiguousarray(pairs[:, rng.permutation(answerable)[: effort.examples]])
    if not chosen.size:
        return None
    frontiers = Frontiers.empty(len(graph.entities), effort.length, effort.beam)
    sample = np.ascontiguousarray(chosen[:, : _FACTS_TO_MINE * effort.length**2])
    most = min(effort.rules, _RULES_FOR_NO_EXAMPLES + _RULES_FOR_EACH_EXAMPLE * chosen.shape[1])
    most = min(most, effort.arrivals // _ARRIVALS_FOR_A_RULE)
    worths = mining.mine(graph, adjacency, direction, sample, effort.length, most, rng)
    # In the order of a walk, so that its results need no sorting.
    bodies = sorted(mining.affordable(worths, adjacency, chosen[0], frontiers, effort.arrivals))
    if not bodies:
        return None
    popularity = np.bincount(pairs[1], minlength=len(graph.entities))
    chance, trie = (popularity / pairs.shape[1] + 1 / len(popularity)) / 2, Trie.of(bodies)
    lengths, answers = np.array([*map(len, bodies)]), np.bincount(pairs[0], minlength=len(chance))

    def follow(lesson: _Lesson) -> Examples:
        own, asked, stored = lesson
        shape = (asked.shape[1], UNREACHED_NEGATIVES)
        others = rng.choice(len(chance), shape, p=chance).astype(np.int32)
        edges = adjacency if own is graph else Adjacency.of(own)
        found = collect(edges, trie, direction, asked, stored, others, chance, frontiers)
        return found._replace(priors=_priors(lesson, direction, found))

    def fit(examples: Examples) -> fitting.Fitted:
        return fitting.fit(examples, lengths, answers[examples.source])

    few = np.isin(answers[pairs[0]], _FEW_ANSWERS)
    lacks_all = effort.spare and effort.masks >= _FEW_ANSWER_MASKS and few.mean() > 0.5
    stored, *masked = _without_restatements(graph, direction, chosen, restated, effort.masks, rng)
    masked += _without_any_answer(graph, direction, few, rng) if lacks_all else ()
    parts = [*map(follow, masked)]
    own, fitted, is_useless = _while_it_pays(stored, parts, validation, follow, fit)
    examples = Examples.joined([own, *parts])
    if lacks_all:
        sure = fitting.near_certain(own, answers[own.source], len(bodies))
        _ignore_sure_negatives(examples, Trie.of([bodies[n] for n in sure]), adjacency, frontiers)
    false = rng.permutation(np.stack(graph.negatives.pairs(direction)), axis=1)
    if false.size:
        wrong = follow(_Lesson(graph, np.ascontiguousarray(false[:, : effort.examples])))
        examples = examples.contrasted_with(wrong, rng)
    if fitted is None or lacks_all or false.size:
        fitted = fit(examples)
    rules = RuleSet(bodies, fitted.rules, fitted.gain)
    return rules.most_useful(_RULES_IF_USELESS) if is_useless else rules, fitted.priors


def _while_it_pays(
    stored: _Lesson,
    others: list[Examples],
    validation: Validation,
    follow: Callable[[_Lesson], Examples],
    fit: Callable[[Examples], fitting.Fitted],
) -> stopping.Outcome:
    sizes = stopping.rounds(stored.pairs.shape[1])
    if len(sizes) == 1 or validation.pairs.shape[1] < _FEWEST_VALID:
        return stopping.Outcome(follow(stored))

    def follow_some(part: slice) -> Examples:
        return follow(stored._replace(pairs=np.ascontiguousarray(stored.pairs[:, part])))

    valid = follow(_Lesson(stored.graph, validation.pairs))
    return stopping.while_it_pays(sizes, follow_some, fit, others, valid, validation.price)


def _without_restatements(
    graph: Graph,
    direction: int,
    chosen: Pairs,
    restated: Restated,
    masks: int,
    rng: np.random.Generator,
) -> list[_Lesson]:
    """The `chosen` examples, of which some give way to facts that are hidden with their mirrors.

    Otherwise the mirror proves every example, and nothing teaches the rules that serve without it.
    """
    facts, lessons = graph.facts_of(relation_of(direction)), []
    wanted = restated.whole_share * chosen.shape[1] * _RESTATEMENT_MASKS / len(facts)
    if count := min(round(wanted), masks):
        turns = rng.integers(_RESTATEMENT_MASKS, size=len(graph.triples))[restated.groups]
        turns[~np.isin(restated.groups, restated.groups[facts])] = -1
        lessons = list(_masked(graph, direction, turns, count))
    kept = max(1, chosen.shape[1] - sum(lesson.pairs.shape[1] for lesson in lessons))
    return [_Lesson(graph, np.ascontiguousarray(chosen[:, :kept]), stored=True), *lessons]


def _without_any_answer(
    graph: Graph, direction: int, few: np.ndarray, rng: np.random.Generator
) -> Iterator[_Lesson]:
    """Graphs in which some sources have lost all of their `few` answers, with the facts they lost.

    A country's region follows from its subregion. Unless both are sometimes hidden, nothing
    teaches the rules that serve a country with neither.
    """
    turns = np.full(len(graph.triples), -1)
    by_source = rng.integers(_FEW_ANSWER_MASKS, size=len(graph.entities))
    turns[graph.facts_of(relation_of(direction))[few]] = by_source[graph.pairs(direction)[0][few]]
    return _masked(graph, direction, turns, _FEW_ANSWER_MASKS)


def _masked(graph: Graph, direction: int, turns: np.ndarray, count: int) -> Iterator[_Lesson]:
    """For each turn below `count`, the graph without the facts whose turn it is."""
    pairs, facts = np.stack(graph.pairs(direction)), graph.facts_of(relation_of(direction))
    for turn in range(count):
        rest = graph.holding(graph.triples[turns != turn])
        lost = (turns[facts] == turn) & (rest.degrees[pairs] > 0).all(axis=0)
        if lost.any():
            yield _Lesson(rest, np.ascontiguousarray(pairs[:, lost]))


def _ignore_sure_negatives(
    examples: Examples, sure: Trie, adjacency: Adjacency, frontiers: Frontiers
) -> None:
    """Stop counting as negatives what near-certain rules conclude once nothing is hidden.

    Those are missing facts, and a rule that finds them another way must not be blamed for it.
    """
    sources = examples.source if len(sure.rule) else examples.source[:0]
    for example, arrivals in enumerate(arrivals_from(adjacency, sure, sources, frontiers)):
        negatives = slice(examples.first_row[example] + 1, examples.first_row[example + 1])
        concluded = np.isin(examples.entity[negatives], arrivals["entity"], kind="table")
        examples.stands_for[negatives][concluded] = _NEGLIGIBLE


def _priors(
    lesson: _Lesson, direction: int, examples: Examples
) -> Float32[np.ndarray, "rows priors"]:
    """The first four priors of each candidate, as they would be without the hidden fact."""
    graph, entity, hidden = lesson.graph, examples.entity, np.zeros(len(examples.entity), int)
    hidden[examples.first_row[:-1]] = lesson.stored
    answered = np.bincount(graph.pairs(direction)[1], minlength=len(graph.entities))
    of_counts = priors.of_counts(answered[entity] - hidden, graph.degrees[entity] - hidden)
    itself = entity == np.repeat(examples.source, np.diff(examples.first_row))
    return np.stack([*of_counts, itself], axis=1, dtype=np.float32)
