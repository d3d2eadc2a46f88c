"""Examples: pairs of stacks, and the files that hold them."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from mollifier._runtime.files import PathLike, read_text
from mollifier.errors import MollifierError
from mollifier.forth._exact.program import whole_numbers
from mollifier.forth._language.tokens import MOST_DIGITS

if TYPE_CHECKING:
    from mollifier.forth._python.types import Signature

_NUMBER = re.compile(rf"([-+]?[0-9]{{1,{MOST_DIGITS}}})(?:\.0*)?")
_TWO_STACKS = re.compile(r'"?\[([^][]*)\]"?[\s,;]*"?\[([^][]*)\]"?(?:[\s,;][^][]*)?')
_HEADER = re.compile(
    r'[#\s"]*(?:(?P<input_first>(?:x|input)[#\s,;"]+(?:y|output))'
    r'|(?:y|output)[#\s,;"]+(?:x|input))"?(?:[\t,;].*)?',
    re.IGNORECASE,
)
_OPEN = ("[masked]", "?", "null", "none")
_MASKED = re.compile(r'"?\[masked\]"?', re.IGNORECASE)
_JSON_LIST = re.compile(r"\[\s*(\{.*)?")
_FORMATS = 'Write {"input": [2, 1, 2], "output": [2, 1]}, or [output]⇥[input], one example a line.'


@dataclass(frozen=True)
class Example:
    """An input stack and the output stack that it should give, both bottom cell first.

    None in `output` leaves that cell open. `origin` says where the example was read, for messages.
    """

    input: tuple[int, ...]
    output: tuple[int | None, ...]
    origin: str = field(default="", compare=False, repr=False)

    def accepts(self, stack: Sequence[int]) -> bool:
        """Whether `stack` is the output, but for the cells that are left open."""
        if None not in self.output:
            return tuple(stack) == self.output
        pairs = zip(self.output, stack, strict=False)
        return len(stack) == len(self.output) and all(want in (None, x) for want, x in pairs)


Examples: TypeAlias = Iterable[Example | tuple[Sequence[Any], Any]]


def is_open(cell: Any) -> bool:
    """Whether a cell of a wanted stack accepts any value."""
    if isinstance(cell, str):
        return cell.lower() in _OPEN
    return cell is None or type(cell).__name__ == "MaskedConstant"  # NumPy's `ma.masked`.


def as_examples(examples: Examples, signature: "Signature | None") -> list[Example]:
    """Accept pairs as well as `Example`s: of stacks or, with a `signature`, (arguments, result)."""
    result = []
    for number, example in enumerate(examples, 1):
        if isinstance(example, Example):
            stacks, origin = (example.input, example.output), example.origin
        elif isinstance(example, tuple | list) and len(example) == 2:
            stacks, origin = _stacks(*example, signature, f"example {number}"), ""
        else:
            raise MollifierError(f"example {number} is not a pair (input stack, output stack).")
        numbers = iter(whole_numbers(cell for cell in stacks[1] if not is_open(cell)))
        wanted = tuple(None if is_open(cell) else next(numbers) for cell in stacks[1])
        result.append(
            Example(tuple(whole_numbers(stacks[0])), wanted, origin or f"example {number}")
        )
    if not result:
        raise MollifierError("there are no examples. Give at least one.")
    return result


def _stacks(given: Any, wanted: Any, signature: "Signature | None", origin: str) -> tuple[Any, Any]:
    if signature:
        return signature.stack(given, origin), signature.output(wanted, origin)
    if not isinstance(given, Iterable) or not isinstance(wanted, Iterable):
        raise MollifierError(f"{origin} is not a pair of stacks. Write each as a list.")
    return tuple(given), tuple(wanted)


def read_calls(path: PathLike, signature: "Signature") -> list[Example]:
    """Read JSON Lines for a Python sketch: `input` has the arguments, `output` the result."""
    examples = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        origin = f"{path}:{number}"
        if not line.strip():
            continue
        try:
            record = json.loads(_MASKED.sub("null", line))
            given, wanted = record["input"], record["output"]
        except (ValueError, LookupError, TypeError, RecursionError):
            form = '{"input": [[3, 1, 2]], "output": [1, 2, 3]}'
            raise MollifierError(
                f"{origin}: found {_brief(line)}. Write {form} on each line."
            ) from None
        stacks = _stacks(given, wanted, signature, origin)
        cells = [[json.dumps(int(c) if type(c) is bool else c) for c in each] for each in stacks]
        examples.append(_example(cells[0], cells[1], origin))
    return examples


def read_examples(path: PathLike) -> list[Example]:
    """Read JSON Lines with `input` and `output`, or two columns of stacks in brackets.

    The columns are output then input, as in the thesis's data, unless a header says otherwise.
    """
    examples, input_first = [], False
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        origin, line = f"{path}:{number}", _MASKED.sub("null", line)
        if header := _HEADER.fullmatch(line):
            input_first = bool(header["input_first"])
        elif _JSON_LIST.fullmatch(line):
            raise MollifierError(f"{origin}: this is one JSON list, not JSON Lines. {_FORMATS}")
        elif line.startswith("{"):
            examples.append(_from_json(line, origin))
        elif columns := _TWO_STACKS.fullmatch(line):
            given, wanted = map(split_stack, columns.groups()[:: 1 if input_first else -1])
            examples.append(_example(given, wanted, origin))
        elif line.strip(",;") and not line.startswith("#"):
            raise MollifierError(f"{origin}: found {_brief(line)}, not an example. {_FORMATS}")
    if not examples:
        raise MollifierError(f"{path} holds no examples. {_FORMATS}")
    return examples


def split_stack(text: str) -> list[str]:
    """The words in a text such as "2 1 3" or "[2, 1, 3]"."""
    return text.strip().removeprefix("[").removesuffix("]").replace(",", " ").split()


def parse_cell(word: str, origin: str) -> int:
    number = _NUMBER.fullmatch(word.replace("−", "-"))
    if number is None:
        raise MollifierError(
            f"{origin}: found {_brief(word)}, but a cell is a whole number "
            f"of at most {MOST_DIGITS} digits."
        )
    return int(number[1])


def _from_json(line: str, origin: str) -> Example:
    try:
        record = json.loads(line.removesuffix(","), parse_int=str, parse_float=str)
    except (json.JSONDecodeError, RecursionError) as error:
        problem = getattr(error, "msg", "Nested too deeply")
        raise MollifierError(
            f"{origin}: found {_brief(line)}, which is not JSON ({problem}). {_FORMATS}"
        ) from None
    fields = {key.strip().lower(): value for key, value in record.items()}
    return _example(_field(fields, "input", origin), _field(fields, "output", origin), origin)


def _field(fields: dict[str, Any], key: str, origin: str) -> list[str]:
    cells = fields.get(key)
    if not isinstance(cells, list):
        found = "is not a list" if key in fields else "is missing"
        raise MollifierError(f'{origin}: "{key}" {found}. {_FORMATS}')
    return [cell if isinstance(cell, str) else json.dumps(cell) for cell in cells]


def _example(given: list[str], wanted: list[str], origin: str) -> Example:
    output = tuple(None if is_open(word) else parse_cell(word, origin) for word in wanted)
    return Example(tuple(parse_cell(word, origin) for word in given), output, origin)


def _brief(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:60] + "…")
