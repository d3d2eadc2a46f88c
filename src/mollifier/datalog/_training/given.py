"""What the user gave to learn from, read and checked."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mollifier._runtime.files import PathLike, read_text
from mollifier.datalog._graph.editing import described
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.names import suggestion
from mollifier.datalog._language.parser import parse_rules, parse_templates, span_of
from mollifier.datalog._language.syntax import Rule, Template, atoms_in, constants_in
from mollifier.datalog._reading import Source, read, read_mentions
from mollifier.errors import MollifierError, SourceError

Clause = TypeVar("Clause")


class Given(NamedTuple):
    graph: Graph
    rules: Sequence[Rule]
    templates: Sequence[Template]


def read_given(
    facts: Source, rules: PathLike | None, templates: PathLike | None, mentions: Source | None
) -> Given:
    known = _clauses(rules, parse_rules, "rules")
    shapes = _clauses(templates, parse_templates, "templates")
    stored = read(facts) if mentions is None else read(facts, read_mentions(mentions))
    return Given(_graph_of(stored, known, shapes), known, shapes)


def describe(graph: Graph) -> str:
    if not graph.is_goal.any():
        return f"Read {len(graph.values):,} attributes of {len(graph.entities):,} entities."
    mentions, relations = graph.sizes[graph.is_phrase].sum(), np.count_nonzero(~graph.is_phrase)
    example = graph.fact_atom(int(np.argmax(graph.holds(graph.is_goal))))
    return (
        f"Read {graph.size - mentions:,} facts about {len(graph.entities):,} entities in "
        f"{relations:,} relations, such as {example}"
        + (f", and {mentions:,} mentions." if mentions else ".")
    )


def _clauses(
    given: PathLike | None, parse: Callable[[str, str], list[Clause]], name: str
) -> Sequence[Clause]:
    """Rules or templates, from a path or from text that holds `:-`."""
    if given is None:
        return ()
    if isinstance(given, str) and ":-" in given:
        return parse(given, name)
    return parse(read_text(given), os.fspath(given))


def _graph_of(facts: Facts, rules: Sequence[Rule], templates: Sequence[Template]) -> Graph:
    """The facts, with the names that rules bring."""
    if not (len(facts) or facts.values):
        raise MollifierError("there are no facts to learn from. Give a file with at least one.")
    _check_predicates(facts, rules)
    given = [*rules, *(template.rule for template in templates)]
    constants = sorted(constants_in(given))
    heads = {rule.head.predicate: len(rule.head.arguments) for rule in rules}
    relations = sorted(name for name, arity in heads.items() if arity in (1, 2))
    unary = [name for name in relations if heads[name] == 1]
    entities = [*constants, *described(facts)]
    graph = Graph(facts).naming(entities, relations, unary) if given or entities else Graph(facts)
    if not (graph.is_goal.any() or graph.values):
        raise MollifierError("no fact relates two entities, so there is nothing to learn.")
    return graph


def _check_predicates(facts: Facts, rules: Sequence[Rule]) -> None:
    arities = {rule.head.predicate: len(rule.head.arguments) for rule in rules}
    arities |= {name: 1 if name in facts.unary else 2 for name in facts.relations}
    for atom in atoms_in(rules):
        if atom.predicate not in arities:
            problem = f"no fact or rule gives {atom.predicate!r}."
            hint = "A predicate to learn belongs in --templates."
            raise SourceError(problem + suggestion(atom.predicate, arities), span_of(atom), hint)
        if len(atom.arguments) != arities[atom.predicate]:
            problem = f"{atom.predicate!r} has {arities[atom.predicate]} argument(s) elsewhere"
            raise SourceError(problem, span_of(atom), "Use one number of arguments throughout.")
