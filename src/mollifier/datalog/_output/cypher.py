"""Predictions as Cypher statements, which make no node, overwrite nothing and can be run twice."""

from collections.abc import Iterable, Iterator

from mollifier._runtime.progress import log
from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._output.property_graph import (
    ENGINE_ID,
    Node,
    Property,
    PropertyGraph,
    Scalar,
)
from mollifier.errors import printable


def cypher(
    answers: Iterable[Answer], facts: Facts, key: str | None = None, label: str | None = None
) -> Iterator[str]:
    """A statement a line. Nodes are found as their source keyed them, or by `key` and `label`."""
    graph, left_out = PropertyGraph(facts, key, label), 0
    for answer in answers:
        if statement := _statement(answer, graph, facts):
            yield f"{statement};\n"
        else:
            left_out += 1
    if left_out:
        log.warning(
            "Predictions left out, as they are about a value or a row with no key: %d.", left_out
        )


def _statement(answer: Answer, graph: PropertyGraph, facts: Facts) -> str | None:
    subject, relation, object_ = answer.fact
    if (start := graph.node(subject)) is None:
        return None
    if isinstance(answer, Estimate):
        name = graph.attribute(relation)
        value, interval = (_identifier(f"{name}_{end}") for end in ("estimate", "interval"))
        low, high = map(_number, answer.interval)
        change = f"SET s.{value} = {_number(answer.value)}, s.{interval} = [{low}, {high}]"
        return f"{_match('s', start)} {change}"
    if relation in facts.unary:
        return _setting(start, Property(None, relation), answer.probability)
    if found := graph.property(relation, object_):
        return _setting(start, found, answer.probability)
    if (end := graph.node(object_)) is None:
        return None
    return (
        f"{_match('s', start)} {_match('o', end)} MERGE (s)-[r:{_identifier(relation)}]->(o) "
        f"ON CREATE SET r.predicted = true, r.probability = {answer.probability:f}"
    )


def _setting(node: Node, found: Property, probability: float) -> str:
    if found.name is None:
        return f"{_match('s', node)} SET s:{_identifier(str(found.value))}"
    own, value = f"s.{_identifier(found.name)}", _literal(found.value)
    if found.is_list:
        old = f"coalesce({own}, [])"
        return f"{_match('s', node, f'NOT {value} IN {old}')} SET {own} = {old} + [{value}]"
    chance = f"s.{_identifier(found.name + '_probability')} = {probability:f}"
    return f"{_match('s', node, f'{own} IS NULL')} SET {own} = {value}, {chance}"


def _match(variable: str, node: Node, *more: str) -> str:
    """A key with one value stands in the pattern, and any other in a condition."""
    pairs, conditions = [], []
    for name, values in node.keys.items():
        written = ", ".join(map(_literal, values))
        if name == ENGINE_ID:
            conditions.append(f"id({variable}) = {written}")
        elif len(values) == 1:
            pairs.append(f"{_identifier(name)}: {written}")
        else:
            conditions.append(f"{variable}.{_identifier(name)} IN [{written}]")
    labels = "".join(f":{_identifier(label)}" for label in node.labels)
    keys = f" {{{', '.join(pairs)}}}" if pairs else ""
    where = f" WHERE {' AND '.join([*conditions, *more])}" if conditions or more else ""
    return f"MATCH ({variable}{labels}{keys}){where}"


def _number(value: float) -> str:
    return f"{value:.10g}".replace("e+", "e")


def _literal(value: Scalar) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    escaped = escaped.translate({9: r"\t", 10: r"\n", 13: r"\r"})  # Not every engine has `\u`.
    return "'" + "".join(c if printable(c) == c else f"\\u{ord(c):04X}" for c in escaped) + "'"


def _identifier(name: str) -> str:
    r"""Neo4j expands `\u0060` to a backtick before it parses, so no `\u` may stay in a name."""
    return "`" + printable(name).replace("\\u", "%5Cu").replace("`", "``") + "`"
