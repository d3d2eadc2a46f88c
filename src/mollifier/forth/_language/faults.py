"""What can go wrong in a run, in the same words for every machine."""

from mollifier.errors import SourceError
from mollifier.forth._language.instructions import Abort, Located, Operator
from mollifier.forth._language.limits import setting


class PastLimit(SourceError):
    """A run was stopped by one of the limits. Given more room, it might have ended well."""


def underflow(word: Located, stack: str = "data") -> SourceError:
    hints = {
        "data": "Give a longer input (--stack), or check what the words before this one leave.",
        "return": "A word can take from the return stack only what it put there itself.",
    }
    problem = f"stack underflow: {_name(word)} needs more cells than the {stack} stack holds"
    return SourceError(problem, word.span, hints[stack])


def unbalanced_return(word: Located) -> SourceError:
    return SourceError(
        "this word ends with cells of its own still on the return stack",
        word.span,
        "Match every >R with an R>, and put UNLOOP before an EXIT inside DO … LOOP.",
    )


def undefined(word: Located) -> SourceError:
    if isinstance(word, Operator) and word.name == "INDEX":
        return SourceError("index out of range", word.span, "Compare it with len() first.")
    return SourceError("division by zero", word.span, "Test the divisor first.")


def outside_heap(word: Located, size: int) -> SourceError:
    return SourceError(
        f"{_name(word)} was given an address outside the heap, which has {size:,} cells",
        word.span,
        "Take addresses from VARIABLE or CREATE, and ALLOT enough cells.",
    )


def not_a_number(word: Located) -> SourceError:
    return SourceError(
        f"{_name(word)} needs a number and found a vector",
        word.span,
        "A vector can be moved about, and observed by a slot.",
    )


def mixed_kinds(word: Located) -> SourceError:
    return SourceError(
        "a cell would be a vector in one case and a number in another",
        word.span,
        "Choose or branch only between cells of one kind.",
    )


def too_large(word: Located) -> SourceError:
    return SourceError(
        "a number passed 2⁶², the largest in a soft run",
        word.span,
        "Train on smaller numbers. The trained sketch runs exactly, on numbers of any size.",
    )


def outside_width(slot: Located, value: int, window: range) -> SourceError:
    shown = value if value.bit_length() < 200 else "a huge number"
    return SourceError(
        f"this slot observes {shown}, but its width covers only {window[0]} to {window[-1]}",
        slot.span,
        "Train on examples that have such values, with a --width that covers them or with none.",
    )


def aborted(word: Located) -> SourceError:
    assert isinstance(word, Abort)
    return SourceError(word.problem, word.span)


def past_limit(word: Located, problem: str, limit: str, advice: str = "") -> PastLimit:
    advice = advice or "Look for a loop or a recursion that never ends."
    return PastLimit(problem, word.span, f"{advice} If you need more, raise {setting(limit)}.")


def _name(word: Located) -> str:
    return "this slot" if word.text.startswith("{") else word.text
