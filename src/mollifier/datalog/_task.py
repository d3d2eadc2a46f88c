"""From what the user gave to a task: one graph, validation facts, and a word on what was read."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import Int32

from mollifier._files import PathLike, read_text
from mollifier._progress import log
from mollifier.datalog._facts import Facts
from mollifier.datalog._graph import Graph
from mollifier.datalog._names import suggestion
from mollifier.datalog._parser import span_of
from mollifier.datalog._syntax import Rule, Template
from mollifier.errors import MollifierError, SourceError

Clause = TypeVar("Clause")
Triples = Int32[np.ndarray, "facts 3"]

_FEWEST_TO_SPLIT = 200
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 5000


def clauses(
    given: PathLike | None, parse: Callable[[str, str], list[Clause]], name: str
) -> Sequence[Clause]:
    """Rules or templates, from a path or from text that holds `:-`."""
    if given is None:
        return ()
    if isinstance(given, str) and ":-" in given:
        return parse(given, name)
    return parse(read_text(given), os.fspath(given))


def graph_of(facts: Facts, rules: Sequence[Rule], templates: Sequence[Template]) -> Graph:
    """The facts, with the names that rules bring."""
    if not len(facts):
        raise MollifierError("there are no facts to learn from. Give a file with at least one.")
    _check_predicates(facts, rules)
    given = [*rules, *(template.rule for template in templates)]
    atoms = [atom for clause in given for atom in (clause.head, *clause.body)]
    constants = {term for atom in atoms for term in atom.arguments if isinstance(term, str)}
    heads = {rule.head.predicate: len(rule.head.arguments) for rule in rules}
    relations = sorted(name for name, arity in heads.items() if arity in (1, 2))
    unary = [name for name in relations if heads[name] == 1]
    graph = Graph(facts).naming(sorted(constants), relations, unary) if given else Graph(facts)
    if not graph.is_goal.any():
        raise MollifierError("no fact relates two entities, so there is nothing to learn.")
    return graph


def describe(graph: Graph) -> str:
    counts = np.bincount(graph.triples[:, 1], minlength=len(graph.relations))
    mentions, relations = counts[graph.is_phrase].sum(), np.count_nonzero(~graph.is_phrase)
    example = graph.fact_atom(int(np.argmax(graph.is_goal[graph.triples[:, 1]])))
    return (
        f"Read {len(graph.triples) - mentions:,} facts about {len(graph.entities):,} entities in "
        f"{relations:,} relations, such as {example}"
        + (f", and {mentions:,} mentions." if mentions else ".")
    )


def unleaked(graph: Graph, facts: Facts, role: str) -> Triples:
    """Those of the `role` facts that training has not seen and could answer."""
    triples = graph.numbered(facts)
    leaked = graph.contains(triples)
    usable = (triples >= 0).all(axis=1) & ~leaked
    usable[usable] = graph.is_goal[triples[usable, 1]] & graph.degrees[triples[usable, ::2]].all(
        axis=1
    )
    if leaked.any():
        example = Graph(facts).fact_atom(int(leaked.argmax()))
        log.warning(
            f"{np.count_nonzero(leaked):,} of {len(facts):,} {role} facts leak into training, such "
            f"as {example}. Remove them from one of the files."
        )
    if strange := np.count_nonzero(~usable & ~leaked):
        log.info(f"{strange:,} of {len(facts):,} {role} facts name something that training lacks.")
    return triples[usable]


def split(graph: Graph, valid: Facts | None, seed: int) -> tuple[Graph, Triples, str]:
    """The facts to learn from, the facts to validate on, and how they were chosen."""
    if valid is not None and len(given := unleaked(graph, valid, "validation")):
        return graph, given, f"Validating on {len(given):,} given facts."
    if valid is not None:
        log.warning("no validation fact is both new and about known names, so none is used.")
    held = _held_out(graph, np.random.default_rng(seed))
    if not held.any():
        return (
            graph,
            graph.triples[held],
            "Too few facts to hold any out: the weights are the usual ones.",
        )
    note = (
        f"Holding out {np.count_nonzero(held):,} facts for validation; they are stored afterwards."
    )
    return graph.holding(graph.triples[~held]), graph.triples[held], note


def _held_out(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """A random slice that leaves each entity and each relation at least one fact."""
    goals = np.flatnonzero(graph.is_goal[graph.triples[:, 1]])
    held = np.zeros(len(graph.triples), bool)
    if len(goals) >= _FEWEST_TO_SPLIT:
        held[rng.choice(goals, min(int(_HELD_OUT_SHARE * len(goals)), _MOST_HELD_OUT), False)] = (
            True
        )
    subjects, relations, objects = graph.triples.T
    kept = np.zeros(len(graph.entities), bool)
    kept[subjects[~held]] = kept[objects[~held]] = True
    taught = np.bincount(relations[~held], minlength=len(graph.relations)) > 0
    return held & kept[subjects] & kept[objects] & taught[relations]


def _check_predicates(facts: Facts, rules: Sequence[Rule]) -> None:
    arities = {rule.head.predicate: len(rule.head.arguments) for rule in rules}
    arities |= {name: 1 if name in facts.unary else 2 for name in facts.relations}
    for atom in (atom for rule in rules for atom in (rule.head, *rule.body)):
        if atom.predicate not in arities:
            problem = (
                f"no fact or rule gives {atom.predicate!r}.{suggestion(atom.predicate, arities)}"
            )
            raise SourceError(
                problem, span_of(atom), "A predicate to learn belongs in --templates."
            )
        if len(atom.arguments) != arities[atom.predicate]:
            problem = f"{atom.predicate!r} has {arities[atom.predicate]} argument(s) elsewhere"
            raise SourceError(problem, span_of(atom), "Use one number of arguments throughout.")
