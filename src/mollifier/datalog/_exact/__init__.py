"""Exact Datalog: the least set of facts that a program's rules leave unchanged.

`theory` holds a program, `cases` checks its rules and `conditions` answers built-in goals.
`demand` narrows the rules to what a query needs, `plans` orders each body's goals, `solver`
applies the rules until nothing is new, and `derivations` recovers proofs afterwards.
`reference` is the same meaning in a few lines. None of that needs NumPy or PyTorch.
`graphs` serves the prover that learns.
"""

from mollifier.datalog._exact.conditions import TooManyFacts
from mollifier.datalog._exact.graphs import Closure, closure
from mollifier.datalog._exact.solver import MAX_FACTS

__all__ = [
    "MAX_FACTS",
    "Closure",
    "TooManyFacts",
    "closure",
]
