"""The ground program of a query: each fact that it may use, and each way to derive that fact."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from mollifier.datalog._exact.theory import Theory
from mollifier.datalog._language.arithmetic import Bindings, aggregate
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom, Choice, Rule, span_of
from mollifier.datalog._language.weights import worked_out

Rows = Container[tuple[str, ...]]
Answers = dict[tuple[str, ...], int]  # A node for each row of values that may answer a query.


class Instance(NamedTuple):
    """One way for a node to hold: all its `premises` do, and a `variable` takes an `option`.

    The premise `~n` says that node `n` does not hold. `facts` are the goals of the `rule`'s body,
    in a form that their `Ground` can read.
    """

    premises: tuple[int, ...]
    variable: int | None = None
    option: int = 0
    rule: Rule | None = None
    facts: tuple[Any, ...] = ()


class Ground(ABC):
    """Numbered nodes, each with its `instances`, over independent random variables.

    A variable is one ground use of a weighted clause. It takes one option of its `choices` entry,
    or else none. `observed` has the evidence, as premises.
    """

    def __init__(self, theory: Theory) -> None:
        self.theory = theory
        self.instances: list[list[Instance]] = []
        self.choices: list[Choice] = []
        self.places: list[int] = []  # Of each variable's clause in the program.
        self.observed: list[int] = []
        self._variables: dict[Hashable, int] = {}

    @abstractmethod
    def answers(self, asked: Rule, among: Rows | None = None) -> Answers:
        """The values, if `among` these, of the head of one of the rules that it was made for."""

    @abstractmethod
    def complete(self) -> None:
        """List the instances of all that the answers so far rest on."""

    @abstractmethod
    def age(self, node: int) -> int:
        """When a node that is part of a cycle was first derived."""

    @abstractmethod
    def atom(self, fact: Any) -> Atom:
        """One of an instance's `facts`."""

    @abstractmethod
    def is_premise(self, fact: Any) -> bool:
        """Whether one of an instance's `facts` has a node among its premises."""

    @abstractmethod
    def derivation(self, fact: Any) -> Derivation:
        """The proof of a fact that has no node, since it depends on no weight."""

    def all_of(self, premises: Iterable[int]) -> int:
        return self.new(Instance(tuple(premises)))

    def observing(self, node: int) -> int:
        """A node that holds where this one does and the evidence does too."""
        return self.all_of([node, self.evidence]) if self.observed else node

    @cached_property
    def evidence(self) -> int:
        """A node that holds where all that is `observed` does."""
        return self.all_of(self.observed)

    def new(self, *instances: Instance) -> int:
        self.instances.append(list(instances))
        return len(self.instances) - 1

    def _totals(self, function: str, parts: Iterable[tuple[int, str]]) -> dict[str | None, int]:
        """A node for each result of an aggregate, which takes in one solution at a time.

        Each part is the node of a solution, and what it contributes.
        """
        totals = {aggregate(function, []): self.all_of([])}
        for holds, contribution in parts:
            following = defaultdict(list)
            for total, node in totals.items():
                following[total].append(Instance((node, ~holds)))
                following[aggregate(function, [total, contribution])].append(
                    Instance((node, holds))
                )
            totals = {total: self.new(*instances) for total, instances in following.items()}
        return totals

    def _variable(self, rule: Rule, use: Hashable, values: Callable[[], Bindings] = dict) -> int:
        """The variable of one `use` of a weighted clause, whose own variables have `values`."""
        choice = rule.choice
        assert choice
        variable = self._variables.setdefault((choice, use), len(self.choices))
        if variable == len(self.choices):
            self.places.append(self.theory.places.get(choice, 0))
            self.choices.append(
                worked_out(choice, values(), span_of(rule.head)) if choice.formulas else choice
            )
        return variable
