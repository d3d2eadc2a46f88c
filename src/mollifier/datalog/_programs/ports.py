"""The facts that a layer's inputs and outputs stand for, and the shapes of their tensors."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mollifier.datalog._language.syntax import Atom, Choice, Rule
from mollifier.errors import MollifierError


class OneOf:
    """Facts of which at most one is true, such as a classifier's classes: values or tuples."""

    def __init__(self, facts: Iterable[Any]) -> None:
        self.facts = _listed(facts, "OneOf")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.facts)

    def __len__(self) -> int:
        return len(self.facts)

    def __repr__(self) -> str:
        return f"OneOf({self.facts!r})"


class Port(NamedTuple):
    """The facts of one input or output. Those in a group exclude each other."""

    groups: list[list[Atom]]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, name: str, declared: Iterable[Any]) -> "Port":
        """From a list of facts, a `OneOf`, or a list of `OneOf` that have one length."""
        entries = [declared] if isinstance(declared, OneOf) else _listed(declared, name)
        groups = [
            [atom_of(name, fact) for fact in (entry if isinstance(entry, OneOf) else [entry])]
            for entry in entries
        ]
        if not any(isinstance(entry, OneOf) for entry in entries):
            return cls(groups, (len(groups),))
        if len({len(entry) if isinstance(entry, OneOf) else 0 for entry in entries}) > 1:
            raise MollifierError(
                f"{name} lists a OneOf beside something else than a OneOf of its length, so no "
                "tensor has its shape. Give each kind an input of its own."
            )
        rows = () if isinstance(declared, OneOf) else (len(groups),)
        return cls(groups, (*rows, len(groups[0])))

    @property
    def facts(self) -> list[Atom]:
        return [fact for group in self.groups for fact in group]

    def rules(self) -> list[Rule]:
        """The facts as weighted clauses, whose weights are yet to come."""
        choices = ((Choice((0.0,) * len(group)), group) for group in self.groups)
        return [Rule(fact, (), c, i) for c, group in choices for i, fact in enumerate(group)]


def _listed(facts: Iterable[Any], owner: str) -> list[Any]:
    listed = list(facts) if isinstance(facts, Iterable) and not isinstance(facts, str) else []
    if not listed:
        raise MollifierError(
            f"{owner} needs a list of facts, but found {facts!r}. Give values or tuples, as "
            "range(10) or [('a', 'b')], or [()] for a predicate with no arguments."
        )
    return listed


def atom_of(name: str, fact: Any) -> Atom:
    fact = fact.tolist() if hasattr(fact, "tolist") else fact  # An array or a tensor.
    return Atom(name, tuple(map(str, fact if isinstance(fact, tuple | list) else [fact])))
