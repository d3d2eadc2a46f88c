"""The slot syntax of §3.3.3: `{ [name:] input (-> layer)* -> output }`."""

import math
import re
from collections.abc import Callable, Mapping

from mollifier.errors import SourceError, Span
from mollifier.forth._language.instructions import Layer, Node, Place, Slot
from mollifier.forth._language.limits import Limits, setting
from mollifier.forth._language.tokens import Token

_ACTIVATIONS = ("TANH", "SIGMOID", "RELU")
UNSTATED_SIZE = 64
_STACK_CELL = re.compile(r"([DR])(0|-[0-9]{1,9})")
_HEAP_CELL = re.compile(r"H([0-9]{1,9})")
_NAME = re.compile(r"[\w-]+:")
_EXAMPLE = "A slot looks like { observe D0 D-1 -> choose NOP SWAP }."


def parse_slot(
    span: Span,
    tokens: list[Token],
    *,
    default_name: str,
    variables: Mapping[str, int],
    parse_option: Callable[[Token], list[Node]],
    limits: Limits,
) -> Slot:
    """Build the slot at `span` from the `tokens` between its braces."""
    name = default_name
    if tokens and _NAME.fullmatch(tokens[0].word):
        name, tokens = tokens[0].word[:-1].lower(), tokens[1:]
    first, *middle, (action, *operands) = _stages(span, tokens)
    observed, layers = _observed(first, variables), _layers(middle)
    if action.word not in ("CHOOSE", "MANIPULATE", "PERMUTE"):
        raise _unexpected(action, "choose, manipulate or permute")
    if not operands:
        raise SourceError(f"{action.text} has nothing after it", action.span, _EXAMPLE)
    if action.word == "CHOOSE":
        check_option_count(len(operands), span, limits)
        options = tuple(map(parse_option, operands))
        labels = tuple(token.text for token in operands)
        return Slot(span, name, observed, layers, "choose", options=options, labels=labels)
    places = _distinct_places(operands, variables)
    if action.word == "MANIPULATE":
        return Slot(span, name, observed, layers, "manipulate", places)
    check_option_count(math.factorial(min(len(places), 30)), span, limits)
    return Slot(span, name, observed, layers, "permute", places)


def check_shared(slot: Slot, first: Slot) -> None:
    """Refuse a slot that cannot use the network of the `first` slot with its name."""
    shapes = [
        (len(s.observed), s.layers, s.action, len(s.places or s.options)) for s in (slot, first)
    ]
    if shapes[0] != shapes[1]:
        raise SourceError(
            f"the slot {slot.name} has another shape on line {first.span.line}",
            slot.span,
            "Slots that share a name need the same layers, and as many inputs and outputs.",
        )


def _stages(span: Span, tokens: list[Token]) -> list[list[Token]]:
    stages: list[list[Token]] = [[]]
    for token in tokens:
        if token.word == "->":
            stages.append([])
        else:
            stages[-1].append(token)
    if len(stages) < 2 or not all(stages):
        raise SourceError("a slot needs an input, then ->, then an output", span, _EXAMPLE)
    return stages


def _observed(stage: list[Token], variables: Mapping[str, int]) -> tuple[Place, ...]:
    head, *cells = stage
    if head.word not in ("STATIC", "OBSERVE"):
        raise _unexpected(head, "static or observe")
    if head.word == "STATIC" and cells:
        raise _unexpected(cells[0], "->")
    if head.word == "OBSERVE" and not cells:
        raise SourceError("observe names no cell", head.span, "Name some, or write static.")
    return tuple(_place(token, variables) for token in cells)


def _layers(stages: list[list[Token]]) -> tuple[Layer, ...]:
    """Pair each activation with the `linear N` before it or, as the thesis writes, after it."""
    layers: list[Layer] = []
    parts = [_layer_part(stage) for stage in reversed(stages)]
    while parts:
        part = parts.pop()
        pair = [part, parts.pop()] if parts and type(parts[-1]) is not type(part) else [part]
        size = next((item for item in pair if isinstance(item, int)), UNSTATED_SIZE)
        layers.append(Layer(size, next((item for item in pair if isinstance(item, str)), None)))
    return tuple(layers)


def _layer_part(stage: list[Token]) -> int | str:
    head, *rest = stage
    if head.word in _ACTIVATIONS:
        if rest:
            raise _unexpected(rest[0], "->")
        return head.word.lower()
    if head.word != "LINEAR":
        raise _unexpected(head, "linear N, tanh, sigmoid or relu")
    size = rest[0].number if len(rest) == 1 else None
    if size is None or size < 1:
        raise SourceError("linear needs one size, from 1 up", head.span, "Try linear 50.")
    return size


def _distinct_places(tokens: list[Token], variables: Mapping[str, int]) -> tuple[Place, ...]:
    places: dict[tuple[str, int], Place] = {}
    for token in tokens:
        place = _place(token, variables)
        if places.setdefault((place.area, place.position), place) is not place:
            raise SourceError(f"the slot writes {token.text} twice", token.span, "Name it once.")
    return tuple(places.values())


def _place(token: Token, variables: Mapping[str, int]) -> Place:
    if match := _STACK_CELL.fullmatch(token.word):
        return Place("data" if match[1] == "D" else "returns", int(match[2]) - 1, token.word)
    if token.word in variables:
        return Place("heap", variables[token.word], token.text)
    if match := _HEAP_CELL.fullmatch(token.word):
        return Place("heap", int(match[1]), token.word)
    raise SourceError(
        f"{token.text} is not a cell",
        token.span,
        "Cells are D0, D-1, … on the data stack, R0, R-1, … on the return stack, and variables.",
    )


def check_option_count(count: int, span: Span, limits: Limits) -> None:
    if count > limits.max_width:
        raise SourceError(
            f"this slot has more than {limits.max_width:,} options",
            span,
            f"Split it into smaller slots, or raise {setting('max_width')}.",
        )


def _unexpected(token: Token, wanted: str) -> SourceError:
    return SourceError(f"found {token.text} where a slot needs {wanted}", token.span, _EXAMPLE)
