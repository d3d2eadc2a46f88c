"""What the entities and relations of some facts are in the property graph that they came from."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.schema import STATING, Column, Table
from mollifier.datalog._reading.cells import items
from mollifier.datalog._reading.columns import words_in
from mollifier.datalog._reading.export_headers import field

Scalar = str | int | float | bool
ENGINE_ID = ""  # In place of a property's name: the ID that the database gave to a node.

_KEY_WORDS = ("id", "uuid", "guid", "key", "uri", "code", "name", "title")  # The surest first.
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
_WHOLE_TYPES = re.compile(r"(?i)(?:u|big|small|tiny)?int|long|short|byte")


class Node(NamedTuple):
    """A node has these labels, and for each key one of these values."""

    labels: tuple[str, ...]
    keys: dict[str, list[Scalar]]


class Property(NamedTuple):
    """A predicted object as a value of a node's property, or with no `name` as its label."""

    name: str | None
    value: Scalar
    is_list: bool = False


class PropertyGraph:
    """`key` and `label`, if the user gives them, replace those that the source shows."""

    def __init__(self, facts: Facts, key: str | None, label: str | None) -> None:
        self._facts, self._key, self._label = facts, key, label
        self._tables = [_Rows(table) for table in facts.tables]

    def node(self, entity: str) -> Node | None:
        """How to find an entity. A property's value, or a row with no key, cannot be found."""
        found = self._place(entity)
        if found is None and entity in self._only_values:
            return None
        space, slash, rest = entity.partition("/")
        is_spaced = bool(slash) and space in self._facts.terms.id_spaces
        labels, keys = found[0].address(found[1], self._key) if found else ((), None)
        if keys is None:
            keys = {self._key or "id": _either(rest if is_spaced else entity)}
        if is_spaced and not labels:  # The ID alone would find a node of each space.
            labels = (space,)
        return Node((self._label,) if self._label else labels, keys) if keys else None

    def property(self, relation: str, entity: str) -> Property | None:
        """What a fact with this relation and object sets, unless it is a relationship."""
        for rows in self._tables:
            column = rows.stating.get(relation)
            if column is None:
                continue
            if column.type != "link" and not column.target:
                cell = rows.cells_by_entity(column).get(entity)
            elif rows.is_export and (found := self._place(entity)):
                cell = found[0].cell(column.target_columns, found[1])
            else:
                cell = None
            if cell is not None:
                own = field(column.name)
                if own.role == "LABEL":
                    return Property(None, cell)
                return Property(own.name, rows.typed(column, cell), column.type == "list")
        return None

    def attribute(self, relation: str) -> str:
        """The name of the property that holds a relation's numbers or dates."""
        columns = (each for table in self._facts.tables for each in table.columns)
        return next((field(c.name).name for c in columns if c.relation == relation), relation)

    def _place(self, entity: str) -> "tuple[_Rows, int] | None":
        return next(((t, t.places[entity]) for t in self._tables if entity in t.places), None)

    @cached_property
    def _only_values(self) -> set[str]:
        """The entities that stand in no fact but as the value of a property."""
        facts, names = self._facts, set[str]()
        for rows in self._tables:
            names.update(name for name, each in rows.stating.items() if each.type != "link")
        is_property = np.array([name in names for name in facts.relations], bool)
        subjects, relations, objects = facts.triples.T
        nodes = np.union1d(subjects, objects[~is_property[relations]])
        return {facts.entities[number] for number in np.setdiff1d(objects, nodes).tolist()}


class _Rows:
    """A table of nodes."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.stating = {each.relation: each for each in table.columns if each.type in STATING}
        self._labelling = [each for each in table.columns if field(each.name).role == "LABEL"]
        self.is_export = any(field(name).role == "ID" for name in table.key)
        self._entities: dict[str, dict[str, str]] = {}
        self._naming: dict[tuple[str, ...], Column | None] = {}
        self._types: dict[str, str] = {}

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._table.rows)}

    def cell(self, names: Sequence[str], place: int) -> str | None:
        cells = [self._table.column(name).cells[place] for name in names if self._table.has(name)]
        return " ".join(filter(None, cells)) or None

    def cells_by_entity(self, column: Column) -> dict[str, str]:
        """How the column writes each of its values."""
        if column.name not in self._entities:
            cells, values = column.cells, column.values
            if column.type == "list":
                cells, values = items(cells, column.notation).explode(), values.explode()
            pairs = pl.DataFrame({"entity": values, "cell": cells}).drop_nulls().unique()
            self._entities[column.name] = dict(pairs.sort("cell").rows())
        return self._entities[column.name]

    def typed(self, column: Column, cell: str) -> Scalar:
        """A cell as a value of its column's declared type, or of the type that all cells have."""
        if column.name not in self._types:
            self._types[column.name] = column.declared or _shared_type(
                self.cells_by_entity(column).values()
            )
        return _of_type(cell, self._types[column.name])

    def address(self, place: int, key: str | None) -> tuple[tuple[str, ...], Any]:
        """A row's labels and keys. The keys are empty if it has none, and None if it is unclear."""
        table, labels = self._table, self._labels(place)
        if key is not None:
            columns = [each for each in table.columns if field(each.name).name == key]
            return labels, _keys(columns[:1], place) if columns else None
        if not self.is_export:
            columns = [table.column(name) for name in table.key if table.has(name)]
        else:
            columns = [c for c in table.columns if field(c.declared).role == "ID"]
            columns = columns if all(field(c.declared).name for c in columns) else []
        if columns := columns or list(filter(None, [self._naming_column(labels)])):
            return labels, _keys(columns, place)
        if not table.key:
            return labels, {}
        written = table.column(table.key[0]).cells[place]
        if table.key == ("_id",):
            return labels, {ENGINE_ID: [_of_type(written, "long")]}
        return labels, {ENGINE_ID: [written]} if table.key == ("~id",) and labels else None

    def _labels(self, place: int) -> tuple[str, ...]:
        if self._table.prefix:
            return (self._table.name,)
        labels = []
        for column in self._labelling:
            value = column.values[place]
            entities = [] if value is None else [value] if isinstance(value, str) else list(value)
            labels += [self.cells_by_entity(column).get(entity, entity) for entity in entities]
        given = (field(column.declared).label for column in self._table.columns)
        return tuple(sorted(set(labels))) or tuple(filter(None, given))[:1]

    def _naming_column(self, labels: tuple[str, ...]) -> Column | None:
        """A property such as `name` that tells apart all the nodes with these labels.

        It outlasts the IDs that a database gives, which Neo4j reuses and a reload changes.
        """
        if labels not in self._naming:
            is_alike = pl.repeat(True, len(self._table), eager=True)
            for label in labels if self._labelling else ():
                has = (self._has_label(column, label) for column in self._labelling)
                is_alike &= pl.select(pl.any_horizontal(has)).to_series().fill_null(False)
            ranked = [
                column
                for word in _KEY_WORDS
                for column in self._table.columns
                if words_in(column.name)[-1] == word and field(column.name).role == "property"
            ]
            found = (each for each in ranked if each.type != "list")
            self._naming[labels] = next(
                (each for each in found if _tells_apart(each.cells.filter(is_alike))), None
            )
        return self._naming[labels]

    def _has_label(self, column: Column, label: str) -> pl.Series:
        if column.type == "list":
            return items(column.cells, column.notation).list.contains(label)
        return column.cells == label


def _tells_apart(cells: pl.Series) -> bool:
    return not cells.null_count() and cells.is_unique().all()


def _keys(columns: Sequence[Column], place: int) -> dict[str, list[Scalar]]:
    keys = {}
    for column in columns:
        if (cell := column.cells[place]) is None:
            return {}
        header = field(column.declared)
        kind = header.type if header.role == "ID" else column.declared
        name = field(column.name).name or "id"
        keys[name] = [_of_type(cell, kind)] if kind else _either(cell)
    return keys


def _either(text: str) -> list[Scalar]:
    """A key with no declared type may have been stored as a number or as a string."""
    return [int(text), text] if _WHOLE.fullmatch(text) else [text]


def _shared_type(cells: Iterable[str]) -> str:
    cells = set(cells)
    if cells <= {"true", "false"}:
        return "boolean"
    return "long" if all(map(_WHOLE.fullmatch, cells)) else "string"


def _of_type(cell: str, kind: str) -> Scalar:
    if kind.lower().startswith("bool"):
        return cell.lower() in ("true", "1")
    is_whole = _WHOLE_TYPES.match(kind.removeprefix("List(")) and re.fullmatch(r"-?\d{1,18}", cell)
    return int(cell) if is_whole else cell
