"""Queries about cells that hold one value, answered from their columns' models."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mollifier._runtime.progress import log
from mollifier.datalog._answers.answer import Answer, Answers, Factor, Proof, RuleShare
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._evidence.known import KnownEvidence
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.answering import Options
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._probability.cells import COVERAGE
from mollifier.datalog._training.learned import Learned
from mollifier.datalog._trees import Rows

if TYPE_CHECKING:
    from mollifier.datalog._cells.columns import Cells

_EXPLAINED_AT_ONCE = 200
_MOST_GUESSES = 16  # For each empty cell, in a query with several goals.


class Cell(NamedTuple):
    """A query for a row's cell, a `value` to check there, or with no row, the rows that have it."""

    relation: str
    row: int | None
    value: str | None = None


class _Offer(NamedTuple):
    """A value for a cell, which has not been explained yet. A number is not named."""

    probability: float
    relation: str
    row: int
    value: str | None


def reserved_relations(learned: Learned, graph: Graph) -> Collection[str]:
    """The relations for which the user gave the prover something that a column's model cannot use.

    That is a preset, a choice of evidence, a sentence encoder, or a rule for the relation.
    """
    kinds = {kind.name: kind for kind in learned.weights.evidence}
    if learned.settings.preset != "default" or learned.settings.evidence or "vectors" in kinds:
        return graph.relations
    known = kinds.get("known")
    return {rule.head.predicate for rule in known.rules} if isinstance(known, KnownEvidence) else ()


class CellAnswerer:
    """The relations in `reserved` are left to the prover, which was given more to go on."""

    def __init__(self, cells: "Cells", graph: Graph, reserved: Collection[str]) -> None:
        self.cells, self._graph, self._reserved = cells, graph, reserved
        self._rows: dict[str, dict[str, int]] = {}
        self._guesses: dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    @cached_property
    def relations(self) -> list[str]:
        """Those whose every fact is a cell, in a row of its own."""
        return [name for name in self.cells.columns if self._is_one_each(name)]

    def is_quantity(self, relation: str) -> bool:
        return self.cells.columns[relation][1].type in ("number", "date")

    def row(self, relation: str, entity: str) -> int | None:
        """The entity's row in the relation's table. Of several rows, the last that has the cell."""
        table, column = self.cells.columns[relation]
        if table.name not in self._rows:
            self._rows[table.name] = {name: row for row, name in enumerate(table.rows.to_list())}
        if len(self._rows[table.name]) < len(table):
            having = ((table.rows == entity) & column.values.is_not_null()).arg_true()
            if len(having):
                return int(having[-1])
        return self._rows[table.name].get(entity)

    def ask(self, queries: Sequence[Cell], options: Options) -> list[Answers]:
        """The answers to each query. The cells of one column are worked out together."""
        found = [list[Answer]() for _ in queries]
        batches: dict[tuple[str, bool], list[int]] = {}  # By column, and whether they are stored.
        for place, query in enumerate(queries):
            if query.row is None:
                found[place] = self._holders(query, options)
                continue
            is_stored = not np.isnan(self.cells.clues(query.relation).target.values[query.row])
            if is_stored and not options.new:
                found[place] = [self._as_stored(query, options)]
            else:
                batches.setdefault((query.relation, is_stored), []).append(place)
        for (_, is_stored), places in batches.items():
            judged = self._judged([queries[place] for place in places], options, is_stored)
            for place, answers in zip(places, judged, strict=True):
                found[place] = answers
        leasts = (
            0 if query.value and query.row is not None else options.least for query in queries
        )
        return [
            Answers(answer for answer in answers if answer.probability >= least)
            for answers, least in zip(found, leasts, strict=True)
        ]

    def predict(
        self, relations: Iterable[str], options: Options, is_named: bool
    ) -> Iterator[Answer]:
        """The best value of each empty cell, the surest first.

        Unless a column `is_named`, it must hold categories and beat its commonest value.
        """
        offers, wanted = list[_Offer](), self.cells.with_empty_cells()
        for relation in (name for name in relations if name in wanted):
            if self.is_quantity(relation):
                offers += self._narrowest(relation) if is_named else ()
            elif is_named or self.cells.model(relation).model.quality.is_better:
                queries = [Cell(relation, row) for row in self._wanting(relation).tolist()]
                best = self._offers(relation, queries, options._replace(top=1), is_stored=False)
                offers += itertools.chain.from_iterable(best)
        offers = [offer for offer in offers if offer.probability >= options.least]
        offers.sort(key=lambda offer: -offer.probability)
        return self._explained(offers[: options.top], options, is_stored=False)

    def guesses(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """If this relation is a column: the subjects, objects and chances of its empty cells."""
        relation, numbers = self._graph.relations[number], self._graph.entity_numbers
        if relation not in self.relations:
            return None
        if relation not in self._guesses:
            queries = [Cell(relation, row) for row in self._wanting(relation).tolist()]
            offers = self._offers(relation, queries, Options(_MOST_GUESSES, 0, 0.0), False)
            entities = self.cells.clues(relation).entities
            found = [
                (numbers[entities[row]], numbers[value], chance)
                for chance, _, row, value in itertools.chain.from_iterable(offers)
                if value and value in numbers and entities[row] in numbers
            ]
            subjects, objects, chances = np.array(sorted(found)).reshape(-1, 3).T
            self._guesses[relation] = subjects.astype(np.int64), objects.astype(np.int64), chances
        return self._guesses[relation]

    def _is_one_each(self, relation: str) -> bool:
        (table, column), graph = self.cells.columns[relation], self._graph
        if (number := graph.relation_numbers.get(relation)) is None:
            return True
        holders = table.rows.filter(column.values.is_not_null()).n_unique()
        is_free = relation not in self._reserved and relation not in graph.values
        return is_free and graph.sizes[number] == holders

    def _wanting(self, relation: str) -> Rows:
        """The rows whose cell is empty though something belongs there."""
        if relation not in self.cells.with_empty_cells():
            return np.empty(0, int)
        return np.flatnonzero(self.cells.is_wanted(relation))

    def _narrowest(self, relation: str) -> list[_Offer]:
        """A column's empty cells, in the order of the widths of their intervals."""
        found = self.cells.suggest(relation)
        assert found.low is not None
        assert found.high is not None
        order = np.argsort(found.high - found.low, kind="stable")
        rows = found.rows[order[found.applies[order]]].tolist()
        return [_Offer(COVERAGE, relation, row, None) for row in rows]

    def _judged(
        self, queries: Sequence[Cell], options: Options, is_stored: bool
    ) -> Iterator[list[Answer]]:
        """Answers for cells of one column, as if they were empty."""
        relation = queries[0].relation
        offers = self._offers(relation, queries, options, is_stored)
        answers = self._explained([each for own in offers for each in own], options, is_stored)
        clues, exempt = self.cells.clues(relation), self.cells.exempt(relation)
        for query, own in zip(queries, offers, strict=True):
            assert query.row is not None
            found = list(itertools.islice(answers, len(own)))
            if is_stored:
                own_value = self._as_stored(query._replace(value=None), options).entity
                yield [
                    replace(a, stored=self.is_quantity(relation) or a.entity == own_value)
                    for a in found
                ]
            elif (exemption := exempt[query.row]) is not None and exemption.applies < 1:
                entity = self.cells.labels.shown(clues.entities[query.row])
                log.warning(f"{entity} probably has no {relation}: {exemption.reason}.")
                yield [replace(a, probability=a.probability * exemption.applies) for a in found]
            else:
                yield found

    def _offers(
        self, relation: str, queries: Sequence[Cell], options: Options, is_stored: bool
    ) -> list[list[_Offer]]:
        """For each query, the value that it names, or else the likeliest that are not stored."""
        rows = np.array([query.row for query in queries], int)
        found = [
            [_Offer(0.0, relation, int(r), q.value)] for r, q in zip(rows, queries, strict=True)
        ]
        places = [place for place, query in enumerate(queries) if query.value is None]
        if not places or self.is_quantity(relation):
            return found
        names, classes, chances = self.cells.distribution(relation, rows[places], stored=is_stored)
        known, allowed = self.cells.clues(relation).target.values, self._allowed(options)
        for place, own, its_chances in zip(places, classes.tolist(), chances.tolist(), strict=True):
            offers = (
                _Offer(chance, relation, int(rows[place]), names[each])
                for each, chance in zip(own, its_chances, strict=True)
                if chance > 0 and each != known[rows[place]]
                if allowed is None or names[each] in allowed
            )
            found[place] = list(itertools.islice(offers, options.top))
        return found

    def _holders(self, query: Cell, options: Options) -> list[Answer]:
        """The rows that have a value, and then the empty ones that most likely have it."""
        relation, clues = query.relation, self.cells.clues(query.relation)
        allowed, names = self._allowed(options), clues.target.categories
        wanted = names.index(query.value) if query.value in names else -1

        def usable(rows: Rows) -> Rows:
            if allowed is None:
                return rows
            return rows[np.array([clues.entities[row] in allowed for row in rows.tolist()], bool)]

        having = usable(np.flatnonzero(clues.target.values == wanted))
        having = having[: 0 if options.new else options.top].tolist()
        found = [self._as_stored(Cell(relation, row), options) for row in having]
        if len(found) < options.top and len(rows := usable(self._wanting(relation))):
            _, classes, chances = self.cells.distribution(relation, rows)
            own = (chances * (classes == wanted)).sum(axis=1)
            count = min(options.top - len(found), np.count_nonzero(own))
            best = rows[np.argsort(-own, kind="stable")[:count]].tolist()
            offers = [_Offer(0.0, relation, row, query.value) for row in best]
            found += self._explained(offers, options, is_stored=False)
        return [replace(answer, entity=answer.fact[0]) for answer in found]

    def _explained(
        self, offers: Sequence[_Offer], options: Options, is_stored: bool
    ) -> Iterator[Answer]:
        """In their order, and only as far as they are read."""
        for first in range(0, len(offers), _EXPLAINED_AT_ONCE):
            some, answers = offers[first : first + _EXPLAINED_AT_ONCE], {}
            for relation in dict.fromkeys(offer.relation for offer in some):
                own = [offer for offer in some if offer.relation == relation]
                rows, values = np.array([o.row for o in own]), [o.value for o in own]
                answers[relation] = self.cells.answers(
                    relation, rows, values, proofs=options.proofs, stored=is_stored
                )
            yield from (next(answers[offer.relation]) for offer in some)

    def _as_stored(self, query: Cell, options: Options) -> Answer:
        """A stored cell is certain and is its own proof. Any other value conflicts with it."""
        assert query.row is not None
        target, labels = self.cells.clues(query.relation).target, self.cells.labels
        [atom] = target.facts(query.row)
        subject, text = str(atom.arguments[0]), str(atom.arguments[1])
        if target.categories:
            text = target.categories[int(target.values[query.row])]
        fact = (subject, query.relation, text)
        if query.value is not None and query.value != text:
            other = (subject, query.relation, query.value)
            return Answer(query.value, other, 0.0, 0.0, False, [], labels=labels, conflicts=[fact])
        evidence: dict[str, Any] = {
            "proofs": [Proof("stored", 1.0, 1.0, Derivation(atom, atom), labels)][: options.proofs],
            "other_proofs": [Factor("stored", 1.0, 1.0)] * (not options.proofs),
            "rules": [RuleShare("stored", "stored", 1.0, 1.0, 1)],
            "labels": labels,
        }
        if target.categories:
            return Answer(text, fact, 1.0, 1.0, True, normaliser=1.0, **evidence)
        value = self._graph.values[query.relation].of[subject]
        return Estimate(
            text, fact, 1.0, 1.0, True, value=value, interval=(value, value), **evidence
        )

    def _allowed(self, options: Options) -> set[str] | None:
        if options.candidates is None:
            return None
        return {self._graph.entities[number] for number in options.candidates.tolist()}
