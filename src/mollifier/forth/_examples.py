"""Examples: pairs of stacks, and the files that hold them."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from mollifier._runtime.files import PathLike, read_text
from mollifier.errors import MollifierError
from mollifier.forth._exact.program import whole_numbers
from mollifier.forth._language.tokens import MOST_DIGITS

_NUMBER = re.compile(rf"([-+]?[0-9]{{1,{MOST_DIGITS}}})(?:\.0*)?")
_TWO_STACKS = re.compile(r'"?\[([^][]*)\]"?[\s,;]*"?\[([^][]*)\]"?(?:[\s,;][^][]*)?')
_HEADER = re.compile(
    r'[#\s"]*(?:(?P<input_first>(?:x|input)[#\s,;"]+(?:y|output))'
    r'|(?:y|output)[#\s,;"]+(?:x|input))"?(?:[\t,;].*)?',
    re.IGNORECASE,
)
_JSON_LIST = re.compile(r"\[\s*(\{.*)?")
_FORMATS = 'Write {"input": [2, 1, 2], "output": [2, 1]}, or [output]⇥[input], one example a line.'


@dataclass(frozen=True)
class Example:
    """An input stack and the output stack that it should give, both bottom cell first.

    `origin` says where the example was read, for messages.
    """

    input: tuple[int, ...]
    output: tuple[int, ...]
    origin: str = field(default="", compare=False, repr=False)


Examples: TypeAlias = Iterable[Example | tuple[Sequence[int], Sequence[int]]]


def as_examples(examples: Examples) -> list[Example]:
    """Accept pairs of stacks as well as `Example`s, and refuse an empty set."""
    result = []
    for number, example in enumerate(examples, 1):
        if isinstance(example, Example):
            stacks, origin = (example.input, example.output), example.origin
        elif isinstance(example, tuple | list) and len(example) == 2:
            stacks, origin = (tuple(example[0]), tuple(example[1])), ""
        else:
            raise MollifierError(f"example {number} is not a pair (input stack, output stack).")
        given, wanted = (tuple(whole_numbers(stack)) for stack in stacks)
        result.append(Example(given, wanted, origin or f"example {number}"))
    if not result:
        raise MollifierError("there are no examples. Give at least one.")
    return result


def read_examples(path: PathLike) -> list[Example]:
    """Read JSON Lines with `input` and `output`, or two columns of stacks in brackets.

    The columns are output then input, as in the thesis's data, unless a header says otherwise.
    """
    examples, input_first = [], False
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        origin = f"{path}:{number}"
        if header := _HEADER.fullmatch(line):
            input_first = bool(header["input_first"])
        elif _JSON_LIST.fullmatch(line):
            raise MollifierError(f"{origin}: this is one JSON list, not JSON Lines. {_FORMATS}")
        elif line.startswith("{"):
            examples.append(_from_json(line, origin))
        elif columns := _TWO_STACKS.fullmatch(line):
            first, second = (tuple(parse_stack(cells, origin)) for cells in columns.groups())
            examples.append(Example(*((first, second) if input_first else (second, first)), origin))
        elif line.strip(",;") and not line.startswith("#"):
            raise MollifierError(f"{origin}: found {_brief(line)}, not an example. {_FORMATS}")
    if not examples:
        raise MollifierError(f"{path} holds no examples. {_FORMATS}")
    return examples


def parse_stack(text: str, origin: str) -> list[int]:
    """The numbers in a text such as "2 1 3" or "[2, 1, 3]"."""
    return [parse_cell(word, origin) for word in split_stack(text)]


def split_stack(text: str) -> list[str]:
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
    return Example(_field(fields, "input", origin), _field(fields, "output", origin), origin)


def _field(fields: dict[str, Any], key: str, origin: str) -> tuple[int, ...]:
    cells = fields.get(key)
    if not isinstance(cells, list):
        found = "is not a list" if key in fields else "is missing"
        raise MollifierError(f'{origin}: "{key}" {found}. {_FORMATS}')
    return tuple(parse_cell(c if isinstance(c, str) else json.dumps(c), origin) for c in cells)


def _brief(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:60] + "…")
