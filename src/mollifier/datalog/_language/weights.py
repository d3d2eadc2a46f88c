"""The weights of a clause's heads, checked where they are written or where they get values."""

from collections.abc import Sequence
from typing import NamedTuple

from mollifier.datalog._language import arithmetic
from mollifier.datalog._language.syntax import Choice, Compound, Term, names_in
from mollifier.errors import SourceError, Span

_ROUNDING = 1e-6  # By how much weights that were printed with few digits may add up to over 1.


class Weight(NamedTuple):
    """A number, a formula, or None for `t(_)`."""

    value: float | Term | Compound | None
    learned: bool = False


def choice(written: Sequence[Weight | None], span: Span) -> Choice | None:
    """The choice that a clause's heads make. Each `t(_)` starts with an equal share of the rest."""
    if written == [None]:
        return None
    weights = [weight for weight in written if weight]
    if len(weights) < len(written):
        hint = "Write 0.3::a; 0.7::b for a choice, or a rule for each head."
        raise SourceError("each of several heads needs a weight", span, hint)
    learned = tuple(weight.learned for weight in weights)
    values = [weight.value for weight in weights]
    formulas = tuple(str(v or 0) if v is None or isinstance(v, float) else v for v in values)
    if names_in(formulas):
        if any(learned):
            hint = "Give the learned weight a clause of its own."
            raise SourceError("a learned weight stands beside one with variables", span, hint)
        return Choice((0.0,) * len(weights), learned, formulas)
    stated = _probabilities(formulas, {}, span)
    share = max(0, 1 - sum(stated)) / max(2, values.count(None))
    pairs = zip(values, stated, strict=True)
    return Choice(tuple(share if value is None else number for value, number in pairs), learned)


def worked_out(choice: Choice, bindings: arithmetic.Bindings, span: Span) -> Choice:
    """A choice of `formulas`, for one use of its clause."""
    return Choice(_probabilities(choice.formulas, bindings, span), choice.learned)


def _probabilities(
    formulas: Sequence[Term | Compound], bindings: arithmetic.Bindings, span: Span
) -> tuple[float, ...]:
    def mistake(problem: str, hint: str) -> SourceError:
        values = ", ".join(f"{name} = {value[:40]!r}" for name, value in bindings.items())
        return SourceError(f"{problem}, where {values}" if values else problem, span, hint)

    hint = "A weight is a probability, such as 0.8 or 1/6."
    try:
        found = [float(arithmetic.value(formula, bindings)) for formula in formulas]
    except (ArithmeticError, arithmetic.NumberTooLargeError):
        raise mistake("this weight is no number", hint) from None
    if not all(-_ROUNDING <= each <= 1 + _ROUNDING for each in found):
        raise mistake("this weight is not between 0 and 1", hint)
    if sum(found) > 1 + _ROUNDING:
        hint = "These heads exclude each other. Write a clause for each if they do not."
        raise mistake(f"these weights add up to {sum(found):.6g}, above 1", hint)
    return tuple(min(1.0, max(0.0, each)) for each in found)
