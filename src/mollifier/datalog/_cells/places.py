"""Rows that are near one another on the globe, as a tie between them."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from mollifier.datalog._cells.clues import Tie
from mollifier.datalog._cells.features import ROW, VALUE, Feature
from mollifier.datalog._language.syntax import Atom, Variable

_ANY = Variable("_#")
_NEAREST = 4
_MOST_ROWS = 200_000
_LATITUDE = re.compile(r"(?i)lat(?:itude)?(?![a-z])")


def nearby(
    cells: Mapping[str, Feature], entities: Sequence[str], witnesses: int | None
) -> Iterator[Tie]:
    """A tie for each pair of columns such as `pickup_lat` and `pickup_lon`.

    Only the first `witnesses` rows are anyone's neighbours, if that is given.
    """
    numbers = {name.lower(): each for name, each in cells.items() if not each.categories}
    for name, latitude in numbers.items():
        spellings = (_LATITUDE.sub(word, name) for word in ("lon", "lng", "long", "longitude"))
        partners = [numbers[each] for each in spellings if each != name and each in numbers]
        if partners and len(entities) <= _MOST_ROWS:
            yield _nearest(latitude, partners[0], list(entities), witnesses)


def _nearest(
    latitude: Feature, longitude: Feature, entities: list[str], witnesses: int | None
) -> Tie:
    north, east, count = np.radians(latitude.values), np.radians(longitude.values), len(entities)
    points = np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )
    placed = np.flatnonzero(~np.isnan(points).any(axis=1))
    among = placed[placed < (witnesses or count)]
    holds = csr_array((count, count), dtype=np.float32)
    if len(among) > _NEAREST:
        found = among[KDTree(points[among]).query(points[placed], _NEAREST + 1)[1]]
        is_other = found != placed[:, None]
        kept = is_other & (np.cumsum(is_other, axis=1) <= _NEAREST)
        pairs = (np.repeat(placed, _NEAREST), found[kept])
        holds = csr_array((np.ones(kept.sum(), np.float32), pairs), (count, count))

    def facts(row: int, other: int) -> list[Atom]:
        return [
            fact for each in (row, other) for f in (latitude, longitude) for fact in f.facts(each)
        ]

    goals = [Atom(each.column, (ROW, _ANY)) for each in (latitude, longitude)]
    name = f"{latitude.column} and {longitude.column}"
    body = (*goals, Atom("is_near", (ROW, VALUE)))
    return Tie(name, name, holds, entities, body, facts, is_nearness=True, rows=np.arange(count))
