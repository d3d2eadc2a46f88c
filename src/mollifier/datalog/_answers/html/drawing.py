"""A proof as a picture: its entities in a row, its facts as arrows and its goal as an arch."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._language.wording import Namer

_MOST_ENTITIES, _MOST_STEPS = 7, 16
_LONGEST_CAPTION = 26
_LETTER = 6.8  # The width of a letter, as every length here, in pixels.
_HALF_BOX, _ARCH, _LEAST_GAP = 13, 24, 64


class Link(NamedTuple):
    """`kind` is goal, fact or match."""

    kind: str
    start: str
    end: str
    text: str


class Box(NamedTuple):
    x: float
    width: float
    caption: str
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


def draw(derivation: Derivation, name: Namer) -> Drawing | None:
    """The picture of a proof, or None for a bare fact or a proof too large to take in."""
    steps = derivation.steps()
    if len(steps) > _MOST_STEPS or derivation.fact == derivation.goal:
        return None
    links = list(dict.fromkeys(_links(steps, name)))
    entities = _in_a_row(links)
    if len(entities) > _MOST_ENTITIES:
        return None
    boxes = _boxes(entities, links, name)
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


def _boxes(entities: Sequence[str], links: Sequence[Link], name: Namer) -> dict[str, Box]:
    """Boxes with room between them for the captions of their arrows."""
    boxes, x = {}, 2.0
    for entity, following in pairwise([*entities, entities[-1]]):
        caption = _shortened(name(entity))
        boxes[entity] = Box(x, max(44, _width(caption) + 20), caption, entity)
        between = (link for link in links if {link.start, link.end} == {entity, following})
        widths = [_width(_shortened(link.text)) + 24 for link in between]
        x += boxes[entity].width + max([_LEAST_GAP, *widths])
    return boxes


def _straight(link: Link, boxes: dict[str, Box]) -> Arrow:
    left, right = sorted((boxes[link.start], boxes[link.end]))
    start, end = left.x + left.width, right.x
    tip = f"translate({end})" if right is boxes[link.end] else f"translate({start}) rotate(180)"
    path = f"M{start} 0H{end}"
    return Arrow(link.kind, path, tip, (start + end) / 2, -7, _shortened(link.text), link.text)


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
    return Arrow(link.kind, path, tip, (start + end) / 2, y, _shortened(link.text), link.text)


def _width(caption: str) -> int:
    return round(cell_len(caption) * _LETTER)


def _shortened(text: str) -> str:
    """The end of an address or a path tells most. A namesake's identifier is at the end too."""
    if len(text) <= _LONGEST_CAPTION:
        return text
    start = 0 if "/" in text and " " not in text else 2 * _LONGEST_CAPTION // 3
    return f"{text[:start]}…{text[start + 1 - _LONGEST_CAPTION :]}"
