"""Proof trees, as the exact solver and every kind of evidence build them."""

from collections.abc import Iterator
from dataclasses import dataclass

from mollifier.datalog._language.syntax import Atom, Rule
from mollifier.datalog._language.trees import tree_lines


@dataclass(frozen=True)
class Match:
    """`symbol`, in a goal, unified with the different symbol `to`, with closeness from 0 to 1.

    Where the two are alike because of facts, `shared` holds some of those facts, in pairs.
    """

    symbol: str
    to: str
    closeness: float
    shared: tuple[Atom, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Derivation:
    """How a ground `goal` was proved: by a stored `fact`, or by a `rule` and its `premises`.

    It prints as a tree. One may be thousands of levels deep, so no method here recurses.
    """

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

    def steps(self) -> list["Derivation"]:
        """Every node once, even if it is a premise of several, and after its own premises."""
        done: dict[int, Derivation] = {}
        pending = [self]
        while pending:
            if waiting := [each for each in pending[-1].premises if id(each) not in done]:
                pending.extend(reversed(waiting))
            else:
                done.setdefault(id(pending[-1]), pending.pop())
        return list(done.values())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Derivation):
            return NotImplemented
        pending, compared = [(self, other)], set()
        while pending:
            mine, theirs = pending.pop()
            if (id(mine), id(theirs)) not in compared:
                compared.add((id(mine), id(theirs)))
                if mine._top() != theirs._top():
                    return False
                pending.extend(zip(mine.premises, theirs.premises, strict=True))
        return True

    def __hash__(self) -> int:
        return hash(self._top())

    def __repr__(self) -> str:
        return f"<Derivation of {self.goal} from {self.rule or self.fact}>"

    def __str__(self) -> str:
        return "\n".join(tree_lines(self))

    def _top(self) -> tuple[object, ...]:
        return self.goal, self.fact, self.rule, self.matches, len(self.premises)
