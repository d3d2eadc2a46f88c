"""What a learned clause may be made of: which predicates, and the types of their arguments."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mollifier.datalog._exact.components import components
from mollifier.datalog._exact.database import Predicate

Facts = Int[np.ndarray, "facts arity"]
Types = Mapping[Predicate, tuple[Hashable, ...]]


class Bias(NamedTuple):
    """A variable stands only in arguments of one type. A predicate with no `types` takes any.

    A clause has one variable at most of each `single` type, such as the state of a game. The
    predicates in `tests` give no variable a value, so they come last in a body, as `\\=` does.
    """

    types: Types | None = None
    single: frozenset[Hashable] = frozenset()
    tests: frozenset[Predicate] = frozenset()
    may_differ: bool = True  # Whether a body may use `\=`.


def inferred_types(known: Mapping[Predicate, Facts]) -> Types:
    """Arguments have one type if they share a thing, directly or through other arguments."""
    arguments = [(predicate, place) for predicate in known for place in range(predicate.arity)]
    things = 1 + max((int(facts.max(initial=0)) for facts in known.values()), default=0)
    owners = np.full(things, -1)  # The last argument so far that held each thing.
    sharing: list[set[int]] = [set() for _ in arguments]
    for number, (predicate, place) in enumerate(arguments):
        for other in np.unique(owners[known[predicate][:, place]]).tolist():
            if other >= 0:
                sharing[number].add(other)
                sharing[other].add(number)
        owners[known[predicate][:, place]] = number
    groups = components(range(len(arguments)), sharing.__getitem__)
    types = {arguments[number]: kind for kind, group in enumerate(groups) for number in group}
    return {p: tuple(types[p, place] for place in range(p.arity)) for p in known}
