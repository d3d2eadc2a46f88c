"""The two directions in which a relation can be followed, and how they are numbered.

Relation r has the direction 2r, from a subject to its objects, and 2r + 1, from an object to its
subjects. Each function takes one number or an array. Compiled kernels cannot call them, and write
the opposite direction as `direction ^ 1`.
"""

from typing import Any, TypeVar

Numbers = TypeVar("Numbers", bound=Any)


def forward_of(relation: Numbers) -> Numbers:
    return relation * 2


def backward_of(relation: Numbers) -> Numbers:
    return relation * 2 + 1


def relation_of(direction: Numbers) -> Numbers:
    return direction // 2


def opposite_of(direction: Numbers) -> Numbers:
    return direction ^ 1


def is_backward(direction: Numbers) -> Numbers:
    """1 if it leads from an object to its subjects, and else 0."""
    return direction % 2
