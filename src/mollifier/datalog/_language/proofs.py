"""Proof trees, as the exact solver and every kind of evidence build them, and their text."""

from collections.abc import Iterator
from dataclasses import dataclass

from mollifier.datalog._language.syntax import Atom, Rule
from mollifier.datalog._language.wording import Namer, atom_text, rule_text
from mollifier.errors import printable

_DEEPEST = 16  # Levels of indentation, after which a branch goes on from the left margin.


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

    A `note` is a plain sentence that is shown under the goal, beside or in place of those.
    It prints as a tree. One may be thousands of levels deep, so no method here recurses.
    """

    goal: Atom
    fact: Atom | None = None
    rule: Rule | None = None
    premises: tuple["Derivation", ...] = ()
    matches: tuple[Match, ...] = ()
    note: str = ""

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
        return f"<Derivation of {self.goal} from {self.rule or self.fact or self.note}>"

    def __str__(self) -> str:
        return "\n".join(tree_lines(self))

    def _top(self) -> tuple[object, ...]:
        return self.goal, self.fact, self.rule, self.matches, self.note, len(self.premises)


def match_text(match: Match, name: Namer = str) -> str:
    symbol, to = (f"“{name(s)}”" if " " in name(s) else name(s) for s in (match.symbol, match.to))
    return f"{symbol} resembles {to} ({match.closeness:.2f})"


def shared_texts(match: Match, name: Namer = str) -> list[str]:
    """Each pair of facts that makes two symbols alike."""
    texts = [atom_text(atom, name) for atom in match.shared]
    return [" and ".join(texts[place : place + 2]) for place in range(0, len(texts), 2)]


def tree_lines(derivation: Derivation, name: Namer = str) -> list[str]:
    """A proof as lines that are safe to print, with each symbol shown as `name` gives it.

    A goal that is needed twice is proved once.
    """
    lines: list[str] = []
    drawn: dict[int, str] = {}  # For each node met so far, where its proof stands.
    roots = [derivation]
    for root in roots:  # Drawing one can add more.
        lines += ["", *_draw(root, name, drawn, roots)]
    return [printable(line) for line in lines[1:]]


def _draw(
    root: Derivation, name: Namer, drawn: dict[int, str], roots: list[Derivation]
) -> Iterator[str]:
    pending = [(root, "", "")]
    while pending:
        node, branch, margin = pending.pop()
        goal = branch + atom_text(node.goal, name)
        if node.fact == node.goal and not node.matches and not node.note:
            yield f"{goal}  [fact]"
        elif node is not root and id(node) in drawn:
            yield f"{goal}  [proved {drawn[id(node)]}]"
        elif node.premises and len(margin) >= 3 * _DEEPEST:
            drawn[id(node)] = "below"
            roots.append(node)
            yield f"{goal}  [proved below]"
        else:
            drawn[id(node)] = "above"
            yield goal
            bar = "│  " if node.premises else "   "
            yield from (margin + bar + note for note in _notes(node, name))
            for place, premise in enumerate(reversed(node.premises)):
                fork, stem = ("├─ ", "│  ") if place else ("└─ ", "   ")
                pending.append((premise, margin + fork, margin + stem))


def _notes(node: Derivation, name: Namer) -> Iterator[str]:
    if node.note:
        yield node.note
    if node.rule:
        yield f"by the rule {rule_text(node.rule, name)}"
    if node.fact and (node.matches or node.fact != node.goal):
        yield f"by the fact {atom_text(node.fact, name)}"
    for match in node.matches:
        yield f"where {match_text(match, name)}" + (", as in" if match.shared else "")
        yield from ("  " + pair for pair in shared_texts(match, name))
