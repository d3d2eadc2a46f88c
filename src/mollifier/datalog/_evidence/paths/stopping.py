"""How many examples are worth following for one direction's rules, by what validation gains."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mollifier.datalog._evidence.gains import hoped_for
from mollifier.datalog._evidence.paths.examples import Examples
from mollifier.datalog._evidence.paths.fitting import Fitted

_FIRST_ROUND = 100  # The fewest examples in a first round.
_GROWTH = 4  # Each round has this many times the examples of the one before.
_NEXT_GAIN = 0.5  # About what a round gains, as a share of what the one before it gained.
_USELESS = 0.05  # Rules are useless if they gain fewer nats than this over the priors alone.


class Outcome(NamedTuple):
    examples: Examples
    fitted: Fitted | None = None  # To these examples and the others, if that had to be done.
    is_useless: bool = False  # Whether the rules did not even beat the priors.


def rounds(count: int) -> list[int]:
    """How many of so many examples have been followed after each round."""
    sizes = [count]
    while sizes[0] // _GROWTH >= _FIRST_ROUND:
        sizes.insert(0, sizes[0] // _GROWTH)
    return sizes


def while_it_pays(
    sizes: list[int],
    follow: Callable[[slice], Examples],
    fit: Callable[[Examples], Fitted],
    others: Sequence[Examples],
    valid: Examples,
    price: float,
) -> Outcome:
    """Follow examples in rounds. Each example must lower the loss on `valid` by `price` nats.

    The `others` are fitted with them in every round.
    """
    examples = follow(slice(sizes[0]))
    priors = fit(_unproved(Examples.joined([examples, *others])))
    before = by_priors = losses(_unproved(valid), priors)
    for done, size in itertools.pairwise(sizes):
        after = losses(valid, fitted := fit(Examples.joined([examples, *others])))
        if hoped_for(by_priors - after) < _USELESS:
            return Outcome(examples, fitted, is_useless=True)
        if _NEXT_GAIN * hoped_for(before - after) < price * (size - done):
            return Outcome(examples, fitted)
        examples, before = Examples.joined([examples, follow(slice(done, size))]), after
    return Outcome(examples)


def _unproved(examples: Examples) -> Examples:
    return examples._replace(arrivals=examples.arrivals[:0])


def losses(examples: Examples, fitted: Fitted) -> Float[np.ndarray, " examples"]:
    """Each example's cross-entropy."""
    rules, rows, masses = (examples.arrivals[name] for name in ("rule", "entity", "mass"))
    own, answers = fitted.rules[rules], examples.first_row[:-1]
    pools, votes = (
        np.bincount(rows, terms, len(examples.entity))
        for terms in (own["strength"] * masses, own["vote"] * masses / (masses + own["scale"]))
    )
    logits = fitted.gain * np.log1p(pools) + votes + examples.priors @ fitted.priors
    return np.logaddexp.reduceat(logits + np.log(examples.stands_for), answers) - logits[answers]
