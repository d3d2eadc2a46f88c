"""The clues that a table offers: its own cells, what its keys reach, and facts about its rows."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from mollifier.datalog._cells import wording
from mollifier.datalog._cells.clues import Tie
from mollifier.datalog._cells.features import ROW, VALUE, Feature
from mollifier.datalog._cells.places import nearby
from mollifier.datalog._graph.dates import seconds_of
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.measurements import Measurements
from mollifier.datalog._graph.schema import Column, Table
from mollifier.datalog._language.syntax import Atom, Value, Variable

LOOSE = "values"  # The name of the table that holds the attributes which came from no table.

_MOST_DIRECTIONS = 24  # Of the facts about a table's rows: those that reach the most rows.
_MOST_HELD = 32  # Words and listed things that are features too: the commonest.
_MOST_NUMBER_TIES = 24
_MOST_DATES = 5  # Between each two of which the time is a feature.
_LONGEST_TEXT = 120  # Characters of a text that a proof quotes.
_TEXT = Variable("T")


def is_quantity(column: Column) -> bool:
    return column.type in ("number", "date")


def is_choice(column: Column) -> bool:
    """Whether its cells choose among values that recur, as a category's do."""
    if column.type in ("code", "label", "text"):
        known = column.values.drop_nulls()
        return known.is_duplicated().sum() > len(known) / 2
    return column.type in ("category", "link")


def loose_table(facts: Facts) -> Table | None:
    """All entities as rows, and all attributes as columns, if some attribute is in no table."""
    tabled = {column.relation for table in facts.tables for column in table.columns}
    if all(name in tabled or not each.of for name, each in facts.values.items()):
        return None
    frames = {name: Measurements.of(each.of).frame() for name, each in facts.values.items()}
    names = [
        pl.Series(list(facts.entities), dtype=pl.String),
        *(each["subject"] for each in frames.values()),
    ]
    rows, columns = pl.concat(names).unique(maintain_order=True), []
    for name, frame in frames.items():
        values = rows.replace_strict(
            frame["subject"], frame["value"], default=None, return_dtype=pl.Float64
        )
        if is_date := facts.values[name].is_date:
            values = pl.Series(seconds_of(values.to_numpy()), nan_to_null=True)
        columns.append(
            Column(name, name, "date" if is_date else "number", values.cast(pl.String), values)
        )
    return Table(LOOSE, rows, pl.int_range(1, len(rows) + 1, eager=True), columns)


class TableClues:
    """The features and ties of one table's rows. Those named in `wanted` are made in any case."""

    def __init__(
        self,
        table: Table,
        facts: Facts,
        reached: Sequence[Feature],
        wanted: Collection[str],
        witnesses: int | None,
    ) -> None:
        self._witnesses = witnesses
        self.table, self._facts, self._reached, self._wanted = table, facts, reached, wanted
        self.entities: Sequence[str] = table.rows  # type: ignore[assignment]

    @cached_property
    def cells(self) -> dict[str, Feature]:
        """A feature for each column that holds one number, or one of some values that recur."""
        columns = (
            c
            for c in self.table.columns
            if is_quantity(c)
            or (c.relation in self._wanted and c.type not in ("key", "list"))
            or _recurs(c)
        )
        return {column.relation: self._cell(column) for column in columns}

    @cached_property
    def features(self) -> dict[str, Feature]:
        others = [
            tie
            for tie in self.ties.values()
            if tie.name not in self._single and not tie.is_nearness
        ]
        linking = [tie for tie in others if not tie.is_words]
        # Facts such as `region(X, north)`, one to a row, are as good as a column of categories.
        is_kind = [tie.is_single and tie.holds.nnz > 5 * len(tie.things) for tie in linking]
        kinds = [
            tie
            for tie, is_one in zip(linking, is_kind, strict=True)
            if is_one or f"the {tie.name}" in self._wanted
        ]
        several = [tie for tie in others if tie not in kinds]
        found = [
            *self.cells.values(),
            *self._spans(),
            *self._numbered_key(),
            *self._reached,
            *map(_count, linking),
            *map(_only_thing, kinds),
            *self._held(several),
        ]
        return {each.name: each for each in found}

    @cached_property
    def ties(self) -> dict[str, Tie]:
        found = [*self._single.values(), *self._lists(), *self._words(), *self._directions()]
        found += nearby(self.cells, self.entities, self._witnesses)
        return {each.name: each for each in found}

    @cached_property
    def _single(self) -> dict[str, Tie]:
        """Rows that have one category, point to one row, or repeat one number."""
        ties, numbers = {}, 0
        for feature in [*self.cells.values(), *self._reached]:
            if feature.categories:
                column = next((c for c in self.table.columns if c.relation == feature.name), None)
                is_to_itself = (
                    column is not None
                    and column.type == "link"
                    and column.target == self.table.name
                )
                rows = self._rows_of(pl.Series(feature.categories)) if is_to_itself else None
                ties[feature.name] = replace(Tie.of(feature), rows=rows)
            elif feature.name in self.cells and numbers < _MOST_NUMBER_TIES:
                some = feature.values[:20_000][~np.isnan(feature.values[:20_000])]
                if 2 < len(np.unique(some)) < len(some) / 2 or feature.name in self._wanted:
                    ties[feature.name], numbers = Tie.of(_as_categories(feature)), numbers + 1
        return ties

    def _cell(self, column: Column) -> Feature:
        entities, relation = self.entities, column.relation
        body = (Atom(relation, (ROW, VALUE)),)
        if is_quantity(column):
            values, is_date = column.values.cast(pl.Float64).to_numpy(), column.type == "date"
            values = np.where(np.isfinite(values), values, np.nan)

            def facts(row: int) -> list[Atom]:
                return [Atom(relation, (entities[row], wording.value_text(values[row], is_date)))]

            return Feature(relation, relation, values, body, facts, is_date=is_date)
        distinct = column.values.drop_nulls().unique().sort()
        names, codes = distinct.to_list(), _places(column.values, distinct)
        spelt = str if column.type in ("category", "link") else _quoted
        return Feature(
            relation,
            relation,
            np.where(codes < 0, np.nan, codes),
            body,
            lambda row: [Atom(relation, (entities[row], spelt(names[codes[row]])))],
            names,
        )

    def _numbered_key(self) -> Iterator[Feature]:
        """A key that is a number, since rows of one kind are often numbered together."""
        if len(self.table.key) == 1 and self.table.has(self.table.key[0]):
            key = self.table.column(self.table.key[0])
            numbers = key.cells.cast(pl.Float64, strict=False)
            if key.type == "key" and not numbers.has_nulls():
                own = self._cell(replace(key, type="number", values=numbers))
                yield replace(own, for_trees_only=True)

    def _spans(self) -> Iterator[Feature]:
        """The time from each date to another, and the hour of a date that has one."""
        dates = [each for each in self.cells.values() if each.is_date]
        for first, last in itertools.combinations(dates[:_MOST_DATES], 2):
            start, end = Variable("A"), Variable("B")
            body = (*wording.having(first.body, start), *wording.having(last.body, end))
            yield Feature(
                f"{last.name} - {first.name}",
                f"{first.column} to {last.column}",
                (last.values - first.values) / 60,
                (*body, Atom("minutes_between", (start, end, VALUE))),
                lambda row, pair=(first, last): [f for each in pair for f in each.facts(row)],  # type: ignore[misc]
                words=f"the number of minutes from {first.column} to {last.column}",
            )
        for date in dates[:_MOST_DATES]:
            if (
                np.nanmax(date.values % 86_400, initial=0) > 0
                or f"hour of {date.name}" in self._wanted
            ):
                body = (*wording.having(date.body, _TEXT), Atom("hour_of", (_TEXT, VALUE)))
                hours, words = date.values % 86_400 // 3600, f"the hour of {date.column}"
                yield Feature(
                    f"hour of {date.name}", date.column, hours, body, date.facts, words=words
                )

    def _lists(self) -> Iterator[Tie]:
        for column in self.table.columns:
            if column.type == "list":
                yield self._linking(column.relation, False, *_holdings(column.values))

    def _words(self) -> Iterator[Tie]:
        columns = list(self.table.columns)
        if self._facts.texts and not any(column.type in ("label", "text") for column in columns):
            texts = self.table.rows.replace_strict(
                dict(self._facts.texts), default=None, return_dtype=pl.String
            )
            columns.append(Column("text", "text", "text", texts, texts))
        for column in columns:
            some = column.cells.head(1000)  # A key such as `python3-yaml` has words too.
            is_worded = (
                column.type == "key"
                and some.str.contains(r"^\pL\w*[\W_]+\pL").sum() > len(some) / 5
            )
            if (
                column.type in ("code", "label", "text")
                or is_worded
                or f"words of {column.relation}" in self._wanted
            ):
                holds, things = _holdings(*_tokens(column))
                body = (Atom(column.relation, (ROW, _TEXT)), Atom("has_word", (_TEXT, VALUE)))

                def facts(row: int, thing: int, column: Column = column) -> list[Atom]:
                    return [Atom(column.relation, (self.entities[row], _quoted(column.cells[row])))]

                yield Tie(
                    f"words of {column.relation}",
                    column.relation,
                    holds,
                    things.to_list(),
                    body,
                    facts,
                    is_words=True,
                )

    def _directions(self) -> Iterator[Tie]:
        """The facts that are no cells, from either end, and the table's own links backwards."""
        facts, own = self._facts, {column.relation: column for column in self.table.columns}
        of_others = (
            {c.relation for t in facts.tables for c in t.columns}
            if self.table.name != LOOSE
            else set()
        )
        is_foreign = np.array([name not in of_others for name in facts.relations], bool)
        points_back = np.array(
            [name in own and own[name].target == self.table.name for name in facts.relations], bool
        )
        if not (is_foreign | points_back).any():
            return
        triples = facts.triples[(is_foreign | points_back)[facts.triples[:, 1]]]
        names = pl.Series(list(facts.entities), dtype=pl.String)
        rows, count = self._rows_of(names)[triples[:, ::2]], len(facts.relations)
        reach = np.stack(
            [np.bincount(triples[rows[:, end] >= 0, 1], minlength=count) for end in (0, 1)], axis=1
        )
        reach[~is_foreign, 0] = 0
        for place, direction in enumerate(
            np.argsort(-reach.ravel(), kind="stable")[: np.count_nonzero(reach)].tolist()
        ):
            relation, end = divmod(direction, 2)
            if (
                place < _MOST_DIRECTIONS
                or _direction_name(facts.relations[relation], bool(end)) in self._wanted
            ):
                chosen = (triples[:, 1] == relation) & (rows[:, end] >= 0)
                things, places = np.unique(triples[chosen, 2 - 2 * end], return_inverse=True)
                ones, shape = np.ones(len(places), np.float32), (len(self.table), len(things))
                holds = csr_array((ones, (rows[chosen, end], places)), shape)
                yield self._linking(facts.relations[relation], bool(end), holds, names[things])

    def _linking(self, relation: str, is_reverse: bool, holds: csr_array, things: pl.Series) -> Tie:
        names, rows, order = things.to_list(), self._rows_of(things), -1 if is_reverse else 1
        is_unary = relation in self._facts.unary
        return Tie(
            _direction_name(relation, is_reverse),
            relation,
            holds,
            names,
            (Atom(relation, (ROW,) if is_unary else (ROW, VALUE)[::order]),),
            lambda row, thing: [
                Atom(relation, (self.entities[row], names[thing])[::order][: 2 - is_unary])
            ],
            is_reverse=is_reverse,
            rows=rows if (rows >= 0).any() and not is_unary else None,
        )

    def _held(self, ties: Sequence[Tie]) -> Iterator[Feature]:
        """Whether a row holds each of the commonest words and listed things."""
        found = []
        for tie in ties:
            counts = np.diff(tie.holders.indptr)
            common = np.argsort(-counts, kind="stable")[:_MOST_HELD].tolist()
            found += [(-counts[thing], tie, thing) for thing in common if counts[thing] >= 5]
        chosen = {
            (tie.name, thing)
            for _, tie, thing in sorted(found, key=lambda each: each[0])[:_MOST_HELD]
        }
        for name in self._wanted:
            tie_name, _, thing = name.partition("\t")
            if thing and tie_name in self.ties and thing in self.ties[tie_name].places:
                chosen.add((tie_name, self.ties[tie_name].places[thing]))
        return (_holding(self.ties[name], thing) for name, thing in sorted(chosen))

    def _rows_of(self, names: pl.Series) -> np.ndarray:
        """The row of each entity, or -1."""
        return _places(names, self.table.rows)


def _direction_name(relation: str, is_reverse: bool) -> str:
    return f"{relation} backwards" if is_reverse else relation


def _recurs(column: Column) -> bool:
    if column.type in ("key", "list"):
        return False
    return (
        column.type in ("category", "link")
        or column.values.drop_nulls().is_duplicated().sum() > len(column.values) / 20
    )


def _places(names: pl.Series, among: pl.Series) -> np.ndarray:
    """Where each name first stands among others, or -1."""
    known = (
        pl.DataFrame({"name": among.cast(pl.String)})
        .with_row_index("place")
        .unique("name", keep="first")
    )
    joined = pl.DataFrame({"name": names.cast(pl.String)}).join(
        known, "name", "left", maintain_order="left"
    )
    return joined["place"].cast(pl.Int32).fill_null(-1).to_numpy()


def _holdings(*lists: pl.Series) -> tuple[csr_array, pl.Series]:
    """Which rows hold which things, and the things. A row has a list or a text in each series."""
    frames = [pl.DataFrame({"thing": each}).with_row_index("row") for each in lists]
    flat = (each.explode("thing") if each["thing"].dtype == pl.List else each for each in frames)
    pairs = pl.concat(flat).drop_nulls().unique()
    things = pairs["thing"].unique().sort()
    places = (pairs["row"].to_numpy().astype(np.int32), _places(pairs["thing"], things))
    return csr_array(
        (np.ones(len(pairs), np.float32), places), (len(lists[0]), len(things))
    ), things


def _tokens(column: Column) -> list[pl.Series]:
    """The words of each cell, with the beginnings of long ones, so that related words match.

    A code's first characters often tell its sort, and the end of a first name its sex.
    """
    text = pl.col("text").str.to_lowercase()
    words = text.str.extract_all(r"[^\W_]+")
    stems = text.str.extract_all(r"\b\pL{5}").list.eval(pl.element() + "…")
    parts = [words] if column.type == "label" else [words, stems]
    if column.type in ("code", "key"):
        parts += [text.str.slice(0, length) + "…" for length in (1, 2, 3)]
    if column.type == "label":
        parts += ["…" + text.str.extract(rf"^\pL+?(\pL{{{length}}})\b") for length in (1, 2)]
    frame = pl.DataFrame({"text": column.cells})
    return [frame.select(each).to_series() for each in parts]


def _quoted(text: str) -> Value:
    return Value(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…")


def _as_categories(feature: Feature) -> Feature:
    is_known, codes = ~np.isnan(feature.values), feature.values.copy()
    distinct, codes[is_known] = np.unique(feature.values[is_known], return_inverse=True)
    names = [wording.value_text(value, feature.is_date) for value in distinct.tolist()]
    return replace(feature, values=codes, categories=names)


def _count(tie: Tie) -> Feature:
    thing = Variable("Z")
    counted = f"rows whose {tie.column} it is" if tie.is_reverse else f"its {tie.column}"
    return Feature(
        f"count of {tie.name}",
        tie.column,
        np.diff(tie.holds.indptr).astype(float),
        (wording.counted(wording.having(tie.body, thing)),),
        lambda row: [
            fact for thing in tie.held_by(row)[:2].tolist() for fact in tie.facts(row, thing)
        ],
        words=f"the number of {counted}",
    )


def _only_thing(tie: Tie) -> Feature:
    things = tie.first_things
    values = np.where(things < 0, np.nan, things)
    return Feature(
        f"the {tie.name}",
        tie.column,
        values,
        tie.body,
        lambda row: tie.facts(row, things[row]),
        tie.things,
    )


def _holding(tie: Tie, thing: int) -> Feature:
    """A feature of one category, which a row has if it holds the thing."""
    values = np.ones(tie.holds.shape[0])
    values[tie.holding(thing)] = 0
    name = tie.things[thing]
    return Feature(
        f"{tie.name}\t{name}",
        tie.column,
        values,
        tie.body,
        lambda row: tie.facts(row, thing) if values[row] == 0 else [],
        [name, ""],
        for_trees_only=True,
    )
