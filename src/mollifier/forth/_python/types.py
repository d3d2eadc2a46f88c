"""Static types, inferred by unification, and how values of each type lie on the stack.

Every value is one cell. A list or a tuple is the address of its length in the heap.
"""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mollifier.errors import MollifierError

# A "record" is a tuple with a type for each position. A "tuple", like a list, has one for all.
Kind = Literal["unknown", "int", "bool", "vector", "none", "function", "list", "tuple", "record"]
NO_RETURN = "ended without a return"
NUMBERS, SEQUENCES = ("int", "bool"), ("list", "tuple", "record")


@dataclass(eq=False)
class Type:
    _kind: Kind = "unknown"
    _parts: list[Any] = field(default_factory=list)
    _same: Type | None = None

    @property
    def root(self) -> Type:
        found = self
        while found._same:
            found = found._same
        return found

    @property
    def kind(self) -> Kind:
        return self.root._kind

    @property
    def parts(self) -> list[Any]:
        """The types of the items, or the options of a chosen function."""
        return self.root._parts

    def item(self) -> Type | None:
        """The one type of all the items, if this is a sequence or can be taken for a list."""
        if self.kind == "unknown":
            self.unify(Type("list", [Type()]))
        item = Type()
        return item if self.kind in SEQUENCES and all(map(item.unify, self.parts)) else None

    def unify(self, other: Type) -> bool:
        """Make the two one type, if they can be. A Boolean that meets an integer becomes one."""
        first, second = sorted((self.root, other.root), key=lambda each: each._kind != "unknown")
        kinds = {first._kind, second._kind}
        if first is second:
            return True
        if first._kind == "unknown":
            if second._holds(first):
                return False
        elif kinds <= {*NUMBERS}:
            second._kind = "int" if "int" in kinds else "bool"
        elif len(kinds) == 1 and len(first._parts) == len(second._parts) and kinds != {"function"}:
            if not all(map(Type.unify, first._parts, second._parts)):
                return False
        elif kinds <= {"tuple", "record"}:
            if not all(map((item := Type()).unify, first._parts + second._parts)):
                return False
            second._kind, second._parts = "tuple", [item]
        else:
            return False
        first._same = second
        return True

    def _holds(self, other: Type) -> bool:
        return self.root is other or (
            self.kind in SEQUENCES and any(p._holds(other) for p in self.parts)
        )

    def __str__(self) -> str:
        if self.kind not in SEQUENCES:
            return {"unknown": "int", "none": "None", "vector": "Vector"}.get(self.kind, self.kind)
        parts = ", ".join([*map(str, self.parts), *["..."] * (self.kind == "tuple")])
        return f"{'list' if self.kind == 'list' else 'tuple'}[{parts}]"

    def can_hold(self, value: Any) -> bool:
        if isinstance(value, list | tuple):
            parts = itertools.cycle(self.parts)
            return self.kind in SEQUENCES and all(map(Type.can_hold, parts, value))
        return not isinstance(value, float | str | dict | set | frozenset | None)

    def cells(self, value: Any, where: str, *, counted: bool = True) -> Iterator[Any]:
        """The value as cells of the stack: a list is its items, then their count."""
        if self.kind not in SEQUENCES:
            if isinstance(value, list | tuple):
                raise MollifierError(f"{where} has {value!r:.40} where the sketch has {self}.")
            yield value
            return
        if getattr(value, "ndim", 0) == 1:
            value = value.tolist()
        if (
            not isinstance(value, Sequence)
            or isinstance(value, str)
            or (self.kind == "record" and len(value) != len(self.parts))
        ):
            raise MollifierError(f"{where} has {value!r:.40} where the sketch has {self}.")
        for index, item in enumerate(value):
            yield from self.parts[index % len(self.parts)].cells(item, where)
        if counted and self.kind != "record":
            yield len(value)

    def pop(self, stack: list[Any], *, counted: bool = True) -> Any:
        """The reverse of `cells`. Without a count, the list takes the whole stack."""
        if self.kind not in SEQUENCES:
            cell = stack.pop()
            return bool(cell) if self.kind == "bool" and cell in (0, 1) else cell
        if self.kind == "record":
            return tuple([part.pop(stack) for part in reversed(self.parts)][::-1])
        items, count = list[Any](), operator.index(stack.pop()) if counted else None
        while stack if count is None else len(items) < count:
            items.append(self.parts[0].pop(stack))
        return items[::-1] if self.kind == "list" else tuple(items[::-1])


def annotated(node: ast.expr | None) -> Type | None:
    """The type that an annotation names, or None if a sketch has no such type."""
    match node:
        case None:
            return Type()
        case ast.Constant(value=str(text)) if text.replace(".", "").isidentifier() or "[" in text:
            try:
                return annotated(ast.parse(text, mode="eval").body)
            except SyntaxError:
                return None
        case ast.Constant(value=None):
            return Type("none")
        case ast.Name(id=name) | ast.Attribute(attr=name):
            plain: dict[str, Kind] = {"int": "int", "bool": "bool", "Vector": "vector"}
            plain["Tensor"] = "vector"
            loose: dict[str, Kind] = {"list": "list", "sequence": "list", "tuple": "tuple"}
            if name.lower() in loose:
                return Type(loose[name.lower()], [Type()])
            return Type(plain[name]) if name in plain else None
        case ast.Subscript(value=outer, slice=inner) if (whole := annotated(outer)) and whole.parts:
            written = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            any_length = whole.kind == "list" or ast.unparse(inner).endswith("...)")
            parts = [annotated(each) for each in written[: 1 if any_length else None]]
            return Type(whole.kind if any_length else "record", parts) if all(parts) else None
    return None


class Signature(NamedTuple):
    """A sketch's parameters, the defaults of the last few, and its result."""

    name: str
    parameters: dict[str, Type]
    defaults: tuple[Any, ...]
    result: Type
    open_to_others: frozenset[str]  # The parameters that are not declared to hold whole numbers.
    may_end: bool  # Whether a function may come to its end without a `return`, and so give None.

    def is_exceeded_by(self, arguments: Any) -> bool:
        """Whether a parameter that is open to other values has one that no cell can hold."""
        if not isinstance(arguments, list | tuple):
            return False
        pairs = zip(self.parameters.items(), arguments, strict=False)
        return any(
            name in self.open_to_others and not kind.can_hold(value)
            for (name, kind), value in pairs
        )

    def stack(self, arguments: Any, where: str = "the call") -> list[Any]:
        """The input stack for these arguments."""
        missing = (
            len(self.parameters) - len(arguments) if isinstance(arguments, list | tuple) else -1
        )
        if not 0 <= missing <= len(self.defaults):
            shown = ", ".join(f"{name}: {kind}" for name, kind in self.parameters.items())
            raise MollifierError(
                f"{where} gives {arguments!r:.60} as the arguments of {self.name}({shown}). Give a "
                "tuple with a value for each parameter, such as ([3, 1, 2],) for one list."
            )
        values = [*arguments, *self.defaults[len(self.defaults) - missing :]]
        pairs = zip(self.parameters.items(), values, strict=True)
        return [
            c for (name, kind), value in pairs for c in kind.cells(value, f"{name}, in {where},")
        ]

    def arguments(self, stack: Sequence[Any]) -> list[Any]:
        """The reverse of `stack`."""
        return list(Type("record", list(self.parameters.values())).pop(list(stack)))

    def output(self, result: Any, where: str = "the target") -> list[Any]:
        """The stack that the sketch leaves when it returns `result`."""
        return list(self.result.cells(result, f"the result, in {where},", counted=False))

    def value(self, stack: Sequence[Any]) -> Any:
        """The reverse of `output`."""
        return self.result.pop(list(stack), counted=False)
