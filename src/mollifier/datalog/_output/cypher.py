"""Predictions as Cypher statements, which can be run twice and overwrite nothing."""

from collections.abc import Iterable, Iterator

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._graph.facts import Facts
from mollifier.errors import printable


def cypher(answers: Iterable[Answer], facts: Facts, key: str, label: str | None) -> Iterator[str]:
    """A statement a line. A node is the one whose property `key` is the entity's name.

    A new relationship gets `predicted` and `probability`. A unary fact becomes a node's label,
    and the estimate of a number or date two of its properties.
    """

    def node(variable: str, name: str) -> str:
        kind = f":{_identifier(label)}" if label else ""
        return f"MERGE ({variable}{kind} {{{_identifier(key)}: {_string(name)}}})"

    for answer in answers:
        subject, relation, object_ = answer.fact
        if isinstance(answer, Estimate):
            value, interval = (_identifier(f"{relation}_{end}") for end in ("estimate", "interval"))
            low, high = map(_number, answer.interval)
            change = f"SET s.{value} = {_number(answer.value)}, s.{interval} = [{low}, {high}]"
        elif relation in facts.unary:
            change = f"SET s:{_identifier(relation)}"
        else:
            change = (
                f"{node('o', object_)} MERGE (s)-[r:{_identifier(relation)}]->(o) "
                f"ON CREATE SET r.predicted = true, r.probability = {answer.probability:f}"
            )
        yield f"{node('s', subject)} {change};\n"


def _number(value: float) -> str:
    return f"{value:.10g}".replace("e+", "e")


def _string(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + "".join(c if printable(c) == c else f"\\u{ord(c):04X}" for c in escaped) + "'"


def _identifier(name: str) -> str:
    r"""Neo4j expands `\u0060` to a backtick before it parses, so no `\u` may stay in a name."""
    return "`" + printable(name).replace("\\u", "%5Cu").replace("`", "``") + "`"
