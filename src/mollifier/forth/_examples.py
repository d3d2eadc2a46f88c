"""Examples: pairs of stacks, and the files that hold them."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from mollifier._runtime.files import PathLike, read_text
from mollifier.errors import MollifierError
from mollifier.forth._exact.program import whole_numbers
from mollifier.forth._language.tokens import MOST_DIGITS
from mollifier.forth._python.interpreter.data import from_json, is_right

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
_MASKED_OR_TEXT = re.compile(r'("(?:[^"\\]|\\.)*")|\[masked\]', re.IGNORECASE)
_NO_EXAMPLES = "there are no examples. Give at least one."
_JSON_LIST = re.compile(r"\[\s*(\{.*)?")
_FORMATS = 'Write {"input": [2, 1, 2], "output": [2, 1]}, or [output]⇥[input], one example a line.'


@dataclass(frozen=True)
class Example:
    """An input stack and the output stack that it should give, both bottom cell first.

    None in `output` leaves that cell open. `origin` says where the example was read, for messages.
    """

    input: tuple[Any, ...]  # Whole numbers, or `Vector`s.
    output: tuple[int | None, ...]
    origin: str = field(default="", compare=False, repr=False)

    @property
    def numbers(self) -> list[int]:
        """All the cells but vectors and those that are left open."""
        return [cell for cell in self.input + self.output if isinstance(cell, int)]

    def accepts(self, stack: Sequence[int]) -> bool:
        """Whether `stack` is the output, but for the cells that are left open."""
        if None not in self.output:
            return tuple(stack) == self.output
        pairs = zip(self.output, stack, strict=False)
        return len(stack) == len(self.output) and all(want in (None, x) for want, x in pairs)


class Call(Example):
    """An example for a Python sketch, as its arguments and, alone in `output`, its result."""

    @property
    def result(self) -> Any:
        return self.output[0]

    def accepts(self, stack: Any) -> bool:
        return is_right(stack, self.result)


Examples: TypeAlias = Iterable[Example | tuple[Sequence[Any], Any]]


def is_open(cell: Any) -> bool:
    """Whether a cell of a wanted stack accepts any value."""
    if isinstance(cell, str):
        return cell.lower() in _OPEN
    return cell is None or type(cell).__name__ == "MaskedConstant"  # NumPy's `ma.masked`.


def as_calls(examples: Examples) -> list[Call]:
    """Pairs (arguments, result), each with its origin."""
    calls = []
    for number, example in enumerate(examples, 1):
        if not isinstance(example, Call):
            if not isinstance(example, tuple | list) or len(example) != 2:
                raise MollifierError(f"example {number} is not a pair (arguments, result).")
            example = Call(cast(Any, example[0]), (example[1],), f"example {number}")
        calls.append(example)
    if not calls:
        raise MollifierError(_NO_EXAMPLES)
    return calls


def as_examples(examples: Examples, signature: "Signature | None") -> list[Example]:
    """Accept pairs as well as `Example`s: of stacks or, with a `signature`, (arguments, result)."""
    result = []
    for number, example in enumerate(examples, 1):
        origin = getattr(example, "origin", "") or f"example {number}"
        if isinstance(example, Call):
            stacks = _stacks(example.input, example.result, signature, origin)
        elif isinstance(example, Example):
            stacks = example.input, example.output
        elif isinstance(example, tuple | list) and len(example) == 2:
            stacks = _stacks(*example, signature, origin)
        else:
            raise MollifierError(f"example {number} is not a pair (input stack, output stack).")
        try:
            given = [c if is_vector(c) else whole_numbers([c])[0] for c in stacks[0]]
            wanted = [None if is_open(c) else whole_numbers([c])[0] for c in stacks[1]]
        except MollifierError as error:
            has_array = any(getattr(cell, "ndim", 0) for cell in stacks[0])
            hint = " Wrap an image or other features in forth.Vector." * has_array
            raise MollifierError(f"{origin}: {error}{hint}") from None
        result.append(Example(tuple(given), tuple(wanted), origin))
    if not result:
        raise MollifierError(_NO_EXAMPLES)
    return result


def is_vector(cell: Any) -> bool:
    """Whether this is a `Vector`, without importing PyTorch to ask."""
    return type(cell) is not int and type(cell).__name__ == "Vector"


def _stacks(given: Any, wanted: Any, signature: "Signature | None", origin: str) -> tuple[Any, Any]:
    if signature:
        return signature.stack(given, origin), signature.output(wanted, origin)
    if not isinstance(given, Iterable) or not isinstance(wanted, Iterable):
        raise MollifierError(f"{origin} is not a pair of stacks. Write each as a list.")
    return tuple(given), tuple(wanted)


def read_calls(path: PathLike, function: ast.FunctionDef) -> list[Example]:
    """Read JSON Lines for a Python sketch: `input` has the arguments, `output` the result."""
    calls: list[Example] = []
    kinds = [each.annotation for each in function.args.posonlyargs + function.args.args]
    for number, line in enumerate(read_text(path).split("\n"), 1):
        origin = f"{path}:{number}"
        if not line.strip():
            continue
        try:
            record = json.loads(_MASKED_OR_TEXT.sub(lambda found: found[1] or "null", line))
            given, wanted = record["input"], from_json(record["output"], function.returns)
        except (ValueError, LookupError, TypeError, RecursionError):
            form = '{"input": [[3, 1, 2]], "output": [1, 2, 3]}'
            raise MollifierError(
                f"{origin}: found {_brief(line)}. Write {form} on each line."
            ) from None
        if isinstance(given, list):
            given = [*map(from_json, given, kinds), *given[len(kinds) :]]
        calls.append(Call(given, (wanted,), origin))
    return calls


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
