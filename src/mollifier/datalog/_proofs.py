"""Proof trees, as the exact solver and every kind of evidence build them."""

from collections.abc import Iterator
from dataclasses import dataclass

from mollifier.datalog._syntax import Atom, Rule


@dataclass(frozen=True)
class Match:
    """`symbol`, in a goal, unified with the different symbol `to`, with closeness from 0 to 1.

    Where the two are alike because of facts, `shared` holds some of those facts, in pairs.
    """

    symbol: str
    to: str
    closeness: float
    shared: tuple[Atom, ...] = ()


@dataclass(frozen=True)
class Derivation:
    """How a ground `goal` was proved: by a stored `fact`, or by a `rule` and its `premises`."""

    goal: Atom
    fact: Atom | None = None
    rule: Rule | None = None
    premises: tuple["Derivation", ...] = ()
    matches: tuple[Match, ...] = ()

    def walk(self) -> Iterator["Derivation"]:
        """Every node, parents first and premises in order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.premises))
