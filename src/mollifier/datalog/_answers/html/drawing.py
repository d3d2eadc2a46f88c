"""A proof as a picture: its entities in a row, its facts as arrows and its goal as an arch."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._language.wording import Namer

_MOST_ENTITIES = 7  # A larger proof is not drawn.
_MOST_STEPS = 16
_LINE_LENGTHS = (
    26,
    20,
    16,
    13,
    11,
    9,
    7,
    4,
)  # In letters: the first at which a drawing fits is used.
_LETTER = 6.8  # The width of a letter, as every length here, in pixels.
_HALF_BOX = 15
_ARCH = 24
_LEAST_GAP = 64
_WIDEST = 1100  # What a page 1,280 pixels wide has room for, at a scale that is still legible.
_SIZES = {"narrow": 295, "wide": 540, "wider": 830}  # The most width of each. The rest are widest.


class Link(NamedTuple):
    """`kind` is goal, fact or match."""

    kind: str
    start: str
    end: str
    text: str
    caption: str = ""


class Box(NamedTuple):
    x: float
    width: float
    lines: list[str]
    title: str

    @property
    def middle(self) -> float:
        return self.x + self.width / 2


class Arrow(NamedTuple):
    kind: str
    path: str
    tip: str  # An SVG transform, to the arrow's end and direction.
    x: float
    y: float
    caption: str
    title: str


class Drawing(NamedTuple):
    """Boxes stand on the line y = 0, within the picture's bounds."""

    boxes: list[Box]
    arrows: list[Arrow]
    left: float
    top: float
    width: float
    height: float

    @property
    def size(self) -> str:
        """A class by which a style sheet hides it on a screen that is too narrow."""
        return next((size for size, most in _SIZES.items() if self.width <= most), "widest")


def draw(derivation: Derivation, name: Namer) -> Drawing | None:
    """The picture of a proof, or None for a bare fact or a proof too large to take in."""
    steps = derivation.steps()
    if len(steps) > _MOST_STEPS or derivation.fact == derivation.goal:
        return None
    links = list(dict.fromkeys(_links(steps, name)))
    entities = _in_a_row(links)
    if len(entities) > _MOST_ENTITIES:
        return None
    drawings = (_laid_out(entities, links, name, letters) for letters in _LINE_LENGTHS)
    return next((drawing for drawing in drawings if drawing.width <= _WIDEST), None)


def _laid_out(entities: list[str], links: Sequence[Link], name: Namer, letters: int) -> Drawing:
    """With lines of at most so many `letters`. An entity's name may take two of them."""
    links = [link._replace(caption=_shortened(link.text, letters)) for link in links]
    boxes = _boxes(entities, links, name, letters)
    arrows, joined, level = [], set(), 0
    for link in links:
        ends = frozenset((link.start, link.end))
        apart = abs(entities.index(link.start) - entities.index(link.end))
        if link.kind == "goal":
            arrows.append(_arch(link, boxes, -1))
        elif apart == 1 and ends not in joined:
            joined.add(ends)
            arrows.append(_straight(link, boxes))
        else:
            level += 1
            arrows.append(_arch(link, boxes, level))
    top = -_HALF_BOX - _ARCH - 18
    bottom = _HALF_BOX + _ARCH * level + (18 if level else 2)
    edges = [arrow.x + side * _width(arrow.caption) / 2 for arrow in arrows for side in (-1, 1)]
    edges += [0, *(box.x + box.width + 2 for box in boxes.values())]
    left = min(edges)
    return Drawing(list(boxes.values()), arrows, left, top, max(edges) - left, bottom - top)


def _links(steps: Sequence[Derivation], name: Namer) -> Iterator[Link]:
    def link(kind: str, atom: Atom) -> Link:
        return Link(kind, str(atom.arguments[0]), str(atom.arguments[-1]), name(atom.predicate))

    atoms = [atom for step in steps for atom in (step.goal, step.fact) if atom]
    entities = {term for atom in atoms for term in atom.arguments}
    yield link("goal", steps[-1].goal)
    for step in steps:
        if step.fact and step.fact.arguments:
            yield link("fact", step.fact)
        for match in step.matches:
            if {match.symbol, match.to} <= entities:
                yield Link("match", match.symbol, match.to, f"alike, {match.closeness:.2f}")


def _in_a_row(links: Sequence[Link]) -> list[str]:
    """From the goal's subject to its object, each entity beside a neighbour if it can be."""
    goal, *others = links
    row = [goal.start]
    pairs = [pair for link in others for pair in ((link.start, link.end), (link.end, link.start))]
    while waiting := [(a, b) for a, b in pairs if b not in row and b != goal.end]:
        row.append(min(waiting, key=lambda pair: pair[0] != row[-1])[1])
    return list(dict.fromkeys([*row, goal.end]))


def _boxes(
    entities: Sequence[str], links: Sequence[Link], name: Namer, letters: int
) -> dict[str, Box]:
    """Boxes with room between them for the captions of their arrows."""
    boxes, x = {}, 2.0
    for entity, following in pairwise([*entities, entities[-1]]):
        lines = _lines(name(entity), letters)
        boxes[entity] = Box(x, max(44, max(map(_width, lines)) + 20), lines, name(entity))
        between = (link for link in links if {link.start, link.end} == {entity, following})
        widths = [_width(link.caption) + 24 for link in between]
        x += boxes[entity].width + max([_LEAST_GAP, *widths])
    return boxes


def _straight(link: Link, boxes: dict[str, Box]) -> Arrow:
    left, right = sorted((boxes[link.start], boxes[link.end]))
    start, end = left.x + left.width, right.x
    tip = f"translate({end})" if right is boxes[link.end] else f"translate({start}) rotate(180)"
    path = f"M{start} 0H{end}"
    return Arrow(link.kind, path, tip, (start + end) / 2, -7, link.caption, link.text)


def _arch(link: Link, boxes: dict[str, Box], level: int) -> Arrow:
    """An arrow over the row if `level` is negative, and else so many levels under it."""
    start, end = boxes[link.start].middle, boxes[link.end].middle
    if start == end:
        start, end = start - 12, end + 12
    side, turn = (1 if level > 0 else -1), (10 if end > start else -10)
    edge, peak = side * _HALF_BOX, side * _HALF_BOX + level * _ARCH
    bend = peak - 10 * side
    path = (
        f"M{start} {edge}V{bend}Q{start} {peak} {start + turn} {peak}"
        f"H{end - turn}Q{end} {peak} {end} {bend}V{edge}"
    )
    tip = f"translate({end} {edge}) rotate({-90 * side})"
    y = peak + (13 if level > 0 else -6)
    return Arrow(link.kind, path, tip, (start + end) / 2, y, link.caption, link.text)


def _width(caption: str) -> int:
    return round(cell_len(caption) * _LETTER)


def _lines(text: str, letters: int) -> list[str]:
    if len(text) <= letters or ("/" in text and " " not in text):
        return [_ending(text, letters)]
    first = textwrap.wrap(text, letters)[0] if text.strip() else ""
    return [first, _ending(text[len(first) :].strip(), letters)]


def _shortened(text: str, letters: int) -> str:
    """The end of an address, a path or `TABLE.COLUMN` tells most."""
    if len(text) > letters and " " not in text:
        text = re.split(r"[/#.]", text)[-1] or text
    if len(text) <= letters:
        return text
    return text[: 2 * letters // 3] + _ending(text, letters - 2 * letters // 3)


def _ending(text: str, letters: int) -> str:
    """A namesake's identifier is at the end of its name."""
    return text if len(text) <= letters else f"…{text[1 - letters :]}"
