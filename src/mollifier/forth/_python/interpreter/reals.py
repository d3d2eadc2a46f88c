"""Real numbers that carry their gradient with respect to a sketch's constants (forward mode)."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_NUDGE = 1e-6  # The relative step of a central difference.


class Branch(NamedTuple):
    """A comparison that depended on constants: its left side less its right, and the gradient."""

    margin: float
    gradient: Any


@dataclass
class Tape:
    """The comparisons of one run. The one numbered `flipped` gives the opposite of its answer."""

    branches: list[Branch] = field(default_factory=list)
    flipped: int = -1


def _arithmetic(
    function: Callable[[float, float], float], slopes: Callable[[float, float], tuple[float, float]]
) -> tuple[Any, Any]:
    """The method for an operator, and its reflection. `slopes` gives both partial derivatives."""

    def apply(left: Any, right: Any) -> Any:
        if not isinstance(left, int | float) or not isinstance(right, int | float):
            return NotImplemented
        a, b = float(left), float(right)
        value, (by_left, by_right) = function(a, b), slopes(a, b)
        if isinstance(left, Real) and isinstance(right, Real):
            return Real(value, by_left * left.gradient + by_right * right.gradient, left.tape)
        real, slope = (left, by_left) if isinstance(left, Real) else (right, by_right)
        return Real.derived(real, value, slope)  # type: ignore[arg-type]

    return apply, lambda right, left: apply(left, right)


def _comparison(function: Callable[[float, float], bool]) -> Any:
    def apply(left: "Real", right: Any) -> Any:
        if not isinstance(right, int | float):
            return NotImplemented
        gradient = left.gradient - right.gradient if type(right) is Real else left.gradient
        is_flipped = len(left.tape.branches) == left.tape.flipped
        left.tape.branches.append(Branch(float(left) - float(right), gradient))
        return function(float(left), float(right)) != is_flipped

    return apply


def _power_slopes(base: float, power: float) -> tuple[float, float]:
    value = base**power
    return power * value / base if base else 0.0, value * math.log(base) if base > 0 else 0.0


class Real(float):
    """A float with a gradient, which is an array with an entry for each constant.

    Rounding passes the gradient on as if it had not rounded, or no constant before it could learn.
    """

    __slots__ = ("gradient", "tape")
    gradient: Any
    tape: Tape

    def __new__(cls, value: float, gradient: Any, tape: Tape) -> "Real":
        made = float.__new__(cls, value)
        made.gradient, made.tape = gradient, tape
        return made

    def derived(self, value: float, slope: float = 1.0) -> "Real":
        return Real(value, self.gradient if slope == 1 else slope * self.gradient, self.tape)

    __add__, __radd__ = _arithmetic(operator.add, lambda a, b: (1, 1))
    __sub__, __rsub__ = _arithmetic(operator.sub, lambda a, b: (1, -1))
    __mul__, __rmul__ = _arithmetic(operator.mul, lambda a, b: (b, a))
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv, lambda a, b: (1 / b, -a / b / b))
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, lambda a, b: (1 / b, -a / b / b))
    __mod__, __rmod__ = _arithmetic(operator.mod, lambda a, b: (1, -(a // b)))
    __pow__, __rpow__ = _arithmetic(operator.pow, _power_slopes)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __neg__(self) -> "Real":
        return self.derived(-float(self), -1)

    def __pos__(self) -> "Real":
        return self

    def __abs__(self) -> "Real":
        return -self if float(self) < 0 else self

    def __round__(self, digits: Any = None) -> Any:
        return self.derived(round(float(self), digits))

    def __index__(self) -> int:
        """What `int` or `round` gave must still serve as an index."""
        if not self.is_integer():
            raise TypeError("'float' object cannot be interpreted as an integer")
        return int(self)


def rounding(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, such as `int` or `math.ceil`, passing on the gradient of its argument."""

    def apply(*arguments: Any, **named: Any) -> Any:
        if len(arguments) == 1 and type(real := arguments[0]) is Real:
            return real.derived(function(float(real)))
        return function(*arguments, **named)

    return apply


def smooth(function: Callable[..., float]) -> Callable[..., float]:
    """A function of `math`, with its gradient by central differences."""

    def apply(*arguments: Any) -> float:
        value, gradient, tape = function(*arguments), 0, None
        for place, real in enumerate(arguments):
            if type(real) is Real:
                step, tape = _NUDGE * (abs(float(real)) or 1), real.tape
                try:
                    above, below = (
                        function(*arguments[:place], float(real) + by, *arguments[place + 1 :])
                        for by in (step, -step)
                    )
                except ValueError:  # At the edge of the domain, as for the root of 0.
                    above = below = value
                gradient = gradient + (above - below) / (2 * step) * real.gradient
        return Real(value, gradient, tape) if tape else value

    return apply
