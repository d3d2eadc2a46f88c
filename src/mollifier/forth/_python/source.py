"""From a function object to source text that stands alone, and from that text to spans."""

import ast
import builtins
import contextlib
import dis
import inspect
import operator
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral, Real
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, overload

from mollifier.errors import MollifierError, SourceError, Span

T = TypeVar("T")

_ORIGIN = re.compile(r"# From (.*), line ([0-9]{1,7})")
_SYMBOLS = (
    "add + sub - mul * floordiv // mod % and_ & or_ | xor ^ lt < le <= gt > ge >= eq == ne !="
)
# What stands for each function of the `operator` module.
OPERATORS = {"neg": "lambda a: -a", "not_": "lambda a: not a"} | {
    name: f"lambda a, b: a {symbol} b" for name, symbol in re.findall(r"(\S+) (\S+)", _SYMBOLS)
}


@overload
def choose(
    options: Sequence[Callable[..., Any]], observe: Sequence[Any] = (), name: str | None = None
) -> Any: ...
@overload
def choose(options: Sequence[T], observe: Sequence[Any] = (), name: str | None = None) -> T: ...
def choose(options: Sequence[Any], observe: Sequence[Any] = (), name: str | None = None) -> Any:
    """A hole in a `sketch`: one of `options`, picked by a learned function of `observe`.

    An option that is a function is called: with the arguments that follow, as in
    `choose([min, max])(a, b)`, or else with none, or with the observed values if it needs some.
    Holes with one `name` share what they learn, and can be given a network of your own.
    """
    raise MollifierError("choose() works only inside a function marked with @forth.sketch.")


def constant(start: float = 1.0, name: str | None = None) -> float:
    """A real number in a `sketch`, which training learns, beginning at `start`.

    Each call in the source is one number, however often it runs. Calls with one `name` share it.
    """
    raise MollifierError("constant() works only inside a function marked with @forth.sketch.")


def standalone(function: Callable[..., Any]) -> str:
    """The function's source, then the functions and constants that it uses, as they are now."""
    if not isinstance(function, FunctionType) or (text := _definition(function)) is None:
        raise MollifierError(
            f"cannot find the source of {getattr(function, '__name__', function)}. Define it with "
            "def, in a file or a notebook, or give its source as a string to forth.sketch()."
        )
    parts, waiting, meanings = [text], [function], {function.__name__: function}
    for current in waiting:
        for name, value in _outer_names(current):
            if name in meanings:
                if name != function.__name__ and _literal(meanings[name]) != _literal(value):
                    raise MollifierError(f"{name} has two meanings in this sketch. Rename one.")
                continue
            meanings[name] = value
            if value is choose or value is constant:
                parts += [f"{name} = {value.__name__}"] * (name != value.__name__)
            elif isinstance(value, ModuleType):
                if value.__name__.partition(".")[0] != "mollifier":
                    parts.append(f"import {value.__name__}{_alias(name, value.__name__)}")
            elif _literal(value) == "..." and (origin := _standard_name(value)):
                parts.append(f"from {origin[0]} import {origin[1]}{_alias(name, origin[1])}")
            elif isinstance(value, FunctionType) and (text := _definition(value, name)):
                parts.append(text)
                waiting.append(value)
            else:
                text = _literal(value)
                syntax = ast.walk(ast.parse(text)) if "..." in text else ()
                is_partial = any(getattr(node, "value", None) is ... for node in syntax)
                parts.append(f"{name} = {'...' if is_partial else text}")
    return "\n\n\n".join(parts) + "\n"


def _alias(name: str, original: str) -> str:
    return "" if name == original else f" as {name}"


def _standard_name(value: Any) -> tuple[str, str] | None:
    """The module and the name of a function or class from the standard library."""
    module = str(getattr(value, "__module__", "")).lstrip("_")
    name = getattr(value, "__name__", "")
    if module in sys.stdlib_module_names and getattr(sys.modules.get(module), name, 0) is value:
        return module, name
    return None


def _definition(function: FunctionType, name: str | None = None) -> str | None:
    """The text that binds `name` to the function, without indentation."""
    try:
        lines, first = inspect.getsourcelines(function.__code__)
        indent = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
        lines = [line.removeprefix(indent) for line in lines]
        node = ast.parse("".join(lines)).body[0]
    except (OSError, SyntaxError):
        return None
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda) and name:
        return f"{name} = {ast.unparse(node.value)}"
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    file = " ".join(function.__code__.co_filename.splitlines())
    origin = f"# From {file}, line {first + node.lineno - 1}"
    text = "".join(lines[node.lineno - 1 : node.end_lineno]).rstrip()
    return f"{origin}\n{text.replace(f'def {node.name}', f'def {name or node.name}', 1)}"


def _outer_names(function: FunctionType) -> Iterator[tuple[str, Any]]:
    def codes(code: CodeType) -> list[CodeType]:
        return [
            code,
            *(c for each in code.co_consts if isinstance(each, CodeType) for c in codes(each)),
        ]

    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not defined yet.
            yield name, cell.cell_contents
    for code in codes(function.__code__):
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                yield step.argval, function.__globals__[step.argval]
    node: Any = ast.parse(_definition(function, "f") or "").body[0]
    written = getattr(node, "value", node).args  # Defaults are no part of the function's code.
    for default, value in zip(written.defaults, function.__defaults__ or (), strict=True):
        if isinstance(default, ast.Name):
            yield default.id, value


def _literal(value: Any) -> str:
    """Source for a constant, or `...` for what a sketch cannot use."""
    if value is None or isinstance(value, bool | range):
        return repr(value)
    if isinstance(value, str):
        return repr(str(value))
    if isinstance(value, Integral):
        return repr(int(value))
    if isinstance(value, Real):
        return repr(float(value)).replace("inf", "1e999").replace("nan", "float('nan')")
    if type(value) is dict:
        return f"{{{', '.join(f'{_literal(k)}: {_literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, set | frozenset):
        return f"{type(value).__name__}([{', '.join(sorted(map(_literal, value)))}])"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, tuple):
        return f"({''.join(f'{_literal(item)}, ' for item in value)})"
    known = {id(getattr(operator, name)): text for name, text in OPERATORS.items()}
    if getattr(builtins, name := str(getattr(value, "__name__", "")), None) is value:
        return name
    if getattr(value, "__objclass__", None) is str:
        return f"str.{name}"
    return known.get(id(value), "...")


class Module:
    """Parsed source. The sketch is the function with a decorator, or else the first."""

    def __init__(self, text: str, name: str) -> None:
        self._lines, self._name = text.split("\n"), name
        try:
            self.body = ast.parse(text).body
        except (SyntaxError, RecursionError, MemoryError, ValueError) as error:
            line = getattr(error, "lineno", None) or 1
            raise MollifierError(f"{name}:{line}: this is not valid Python ({error}).") from None
        functions = [s for s in self.body if isinstance(s, ast.FunctionDef | ast.AsyncFunctionDef)]
        if not functions:
            raise MollifierError(f"{name} defines no function. A sketch in Python is a def.")
        marked = [f for f in functions if any("sketch" in ast.unparse(d) for d in f.decorator_list)]
        entry = (marked or functions)[0]
        if not isinstance(entry, ast.FunctionDef):
            raise SourceError("a sketch cannot be async", self.span(entry))
        self.entry, entry.decorator_list = entry, []

    def span(self, node: Any) -> Span:
        """Where `node` is, in the file that its function came from if a comment names that."""
        top = next(s for s in reversed(self.body) if s.lineno <= node.lineno or s is self.body[0])
        origin = _ORIGIN.fullmatch(self._lines[top.lineno - 2]) if top.lineno > 1 else None
        name, first = (origin[1], int(origin[2])) if origin else (self._name, top.lineno)
        lines = self._lines[top.lineno - 1 : top.end_lineno]

        def offset(line: int, column: int) -> int:
            *before, own = lines[: max(0, line - top.lineno) + 1]
            return (
                first
                - 1
                + sum(len(each) + 1 for each in before)
                + len(own.encode()[:column].decode(errors="ignore"))
            )

        ends = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
        return Span(name, "\n" * (first - 1) + "\n".join(lines), *ends)
