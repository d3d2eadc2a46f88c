"""Predictions as Cypher statements, which can be run twice and overwrite nothing."""

from collections.abc import Iterable, Iterator

from mollifier.datalog._answers.answer import Answer
from mollifier.datalog._graph.facts import Facts
from mollifier.errors import printable


def cypher(answers: Iterable[Answer], facts: Facts, key: str, label: str | None) -> Iterator[str]:
    """A statement a line. A node is the one whose property `key` is the entity's name.

    A new relationship gets `predicted` and `probability`. A unary fact becomes a node's label.
    """

    def node(variable: str, name: str) -> str:
        kind = f":{_identifier(label)}" if label else ""
        return f"MERGE ({variable}{kind} {{{_identifier(key)}: {_string(name)}}})"

    for answer in answers:
        subject, relation, object_ = answer.fact
        if relation in facts.unary:
            yield f"{node('s', subject)} SET s:{_identifier(relation)};\n"
            continue
        yield (
            f"{node('s', subject)} {node('o', object_)} MERGE (s)-[r:{_identifier(relation)}]->(o) "
            f"ON CREATE SET r.predicted = true, r.probability = {answer.probability:.6f};\n"
        )


def _string(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + "".join(c if printable(c) == c else f"\\u{ord(c):04X}" for c in escaped) + "'"


def _identifier(name: str) -> str:
    r"""Neo4j expands `\u0060` to a backtick before it parses, so no `\u` may stay in a name."""
    return "`" + printable(name).replace("\\u", "%5Cu").replace("`", "``") + "`"
