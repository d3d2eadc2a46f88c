"""Queries about cells that hold one value, answered from their columns' models."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mollifier._runtime.progress import log
from mollifier.datalog._answers.answer import Answer, Answers, Factor, Proof, RuleShare
from mollifier.datalog._answers.estimate import Estimate
from mollifier.datalog._evidence.known import KnownEvidence
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.answering import Options
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._training.learned import Learned

if TYPE_CHECKING:
    from mollifier.datalog._cells.columns import Cells

_EXPLAINED_AT_ONCE = 200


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

    @cached_property
    def relations(self) -> list[str]:
        """Those whose every fact is a cell, in a row of its own."""
        found, graph = [], self._graph
        for name, (table, column) in self.cells.columns.items():
            number = graph.relation_numbers.get(name)
            is_one_each = number is None or (
                graph.sizes[number] == table.rows.filter(column.values.is_not_null()).n_unique()
            )
            if (
                is_one_each
                and name not in self._reserved
                and (number is None or name not in graph.values)
            ):
                found.append(name)
        return found

    def is_quantity(self, relation: str) -> bool:
        return self.cells.columns[relation][1].type in ("number", "date")

    def row(self, relation: str, entity: str) -> int | None:
        """The entity's row in the relation's table. Of several rows, the last that has the cell."""
        table, column = self.cells.columns[relation]
        if table.name not in self._rows:
            self._rows[table.name] = {name: row for row, name in enumerate(table.rows.to_list())}
        rows = self._rows[table.name]
        if (
            len(rows) < len(table)
            and (own := ((table.rows == entity) & column.values.is_not_null()).arg_true()).len()
        ):
            return int(own[-1])
        return rows.get(entity)

    def ask(self, queries: Sequence[Cell], options: Options) -> list[Answers]:
        """The answers to each query. The cells of one column are worked out together."""
        found = [Answers() for _ in queries]
        for relation in dict.fromkeys(query.relation for query in queries):
            known = self.cells.clues(relation).target.values
            batches: dict[bool, list[int]] = {False: [], True: []}  # By whether the cell is stored.
            for place, query in enumerate(queries):
                if query.relation != relation:
                    continue
                if query.row is None:
                    found[place] += self._holders(query, options)
                elif np.isnan(known[query.row]) or options.new:
                    batches[not np.isnan(known[query.row])].append(place)
                else:
                    found[place].append(self._as_stored(query, options))
            for is_stored, places in batches.items():
                own = (
                    self._judged([queries[place] for place in places], options, is_stored)
                    if places
                    else ()
                )
                for place, answers in zip(places, own, strict=True):
                    found[place] += answers
        return [
            Answers(
                a
                for a in answers
                if a.probability >= options.least or (query.value and query.row is not None)
            )
            for query, answers in zip(queries, found, strict=True)
        ]

    def predict(
        self, relations: Iterable[str], options: Options, is_named: bool
    ) -> Iterator[Answer]:
        """The best value of each empty cell, the surest first.

        Unless a column `is_named`, it must hold categories and beat its commonest value.
        """
        offers, allowed = list[_Offer](), self._allowed(options)
        for relation in relations:
            if not self.cells.columns[relation][1].cells.has_nulls() or (
                self.is_quantity(relation) and not is_named
            ):
                continue
            found = self.cells.suggest(relation)
            if found.left and not is_named:
                continue
            order = (
                np.arange(len(found.rows))
                if found.low is None or found.high is None
                else np.argsort(found.high - found.low, kind="stable")
            )
            order = order[found.applies[order]]
            names = found.values[order] if found.low is None else [None] * len(order)
            own = map(
                _Offer,
                found.probabilities[order].tolist(),
                itertools.repeat(relation),
                found.rows[order].tolist(),
                names,
            )
            if allowed is not None and found.low is None:
                own = itertools.chain(
                    *self._offers(
                        [Cell(relation, row) for row in found.rows[order].tolist()],
                        options._replace(top=1),
                        False,
                    )
                )  # type: ignore[assignment]
            offers += [each for each in own if each.probability >= options.least]
        offers.sort(key=lambda offer: -offer.probability)
        return self._explained(offers[: options.top], options, is_stored=False)

    def _judged(
        self, queries: Sequence[Cell], options: Options, is_stored: bool
    ) -> Iterator[list[Answer]]:
        """Answers for cells of one column, as if they were empty."""
        relation, offers = queries[0].relation, self._offers(queries, options, is_stored)
        answers = self._explained([each for own in offers for each in own], options, is_stored)
        clues, exempt = self.cells.clues(relation), self.cells.exempt(relation)
        for query, own in zip(queries, offers, strict=True):
            assert query.row is not None
            found = list(itertools.islice(answers, len(own)))
            if is_stored:
                [fact] = clues.target.facts(query.row)
                yield [
                    replace(a, stored=self.is_quantity(relation) or a.entity == fact.arguments[1])
                    for a in found
                ]
            elif (exemption := exempt[query.row]) is not None and exemption.applies < 1:
                entity = self.cells.labels.shown(clues.entities[query.row])
                log.warning(f"{entity} probably has no {relation}: {exemption.reason}.")
                yield [replace(a, probability=a.probability * exemption.applies) for a in found]
            else:
                yield found

    def _offers(
        self, queries: Sequence[Cell], options: Options, is_stored: bool
    ) -> list[list[_Offer]]:
        relation, rows = (
            queries[0].relation if queries else "",
            np.array([query.row for query in queries], int),
        )
        if not queries or self.is_quantity(relation) or all(query.value for query in queries):
            return [
                [_Offer(0.0, relation, row, query.value)]
                for row, query in zip(rows.tolist(), queries, strict=True)
            ]
        names, classes, chances = self.cells.distribution(relation, rows, stored=is_stored)
        known, allowed, found = self.cells.clues(relation).target.values, self._allowed(options), []
        for query, row, own, its_chances in zip(
            queries, rows.tolist(), classes.tolist(), chances.tolist(), strict=True
        ):
            offers = (
                _Offer(chance, relation, row, names[each])
                for each, chance in zip(own, its_chances, strict=True)
                if chance > 0 and each != known[row] and (allowed is None or names[each] in allowed)
            )
            found.append(
                [_Offer(0.0, relation, row, query.value)]
                if query.value
                else list(itertools.islice(offers, options.top))
            )
        return found

    def _holders(self, query: Cell, options: Options) -> list[Answer]:
        """The rows that have a value, and then the empty ones that most likely have it."""
        relation, clues = query.relation, self.cells.clues(query.relation)
        allowed, names = self._allowed(options), clues.target.categories
        wanted = names.index(query.value) if query.value in names else -1

        def usable(rows: np.ndarray) -> list[int]:
            return [
                row for row in rows.tolist() if allowed is None or clues.entities[row] in allowed
            ]

        having = [] if options.new else usable(np.flatnonzero(clues.target.values == wanted))
        found = [self._as_stored(Cell(relation, row), options) for row in having[: options.top]]
        empty = np.isnan(clues.target.values) & np.equal(self.cells.exempt(relation), None)  # type: ignore[call-overload]
        if len(found) < options.top and len(rows := np.array(usable(np.flatnonzero(empty)), int)):
            _, classes, chances = self.cells.distribution(relation, rows)
            own = (chances * (classes == wanted)).sum(axis=1)
            best = np.argsort(-own, kind="stable")[
                : min(options.top - len(found), np.count_nonzero(own))
            ]
            offers = [_Offer(0.0, relation, row, query.value) for row in rows[best].tolist()]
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
                rows, values = (
                    np.array([offer.row for offer in own]),
                    [offer.value for offer in own],
                )
                answers[relation] = self.cells.answers(
                    relation, rows, values, proofs=options.proofs, stored=is_stored
                )
            yield from (next(answers[offer.relation]) for offer in some)

    def _as_stored(self, query: Cell, options: Options) -> Answer:
        """A stored cell is certain and is its own proof. Any other value conflicts with it."""
        assert query.row is not None
        target, labels = self.cells.clues(query.relation).target, self.cells.labels
        [atom] = target.facts(query.row)
        subject, text = map(str, atom.arguments)
        if target.categories:
            text = target.categories[int(target.values[query.row])]
        fact = (subject, query.relation, text)
        if query.value not in (None, text):
            assert query.value
            return Answer(
                query.value,
                (*fact[:2], query.value),
                0.0,
                0.0,
                False,
                [],
                labels=labels,
                conflicts=[fact],
            )
        evidence = {
            "proofs": [Proof("stored", 1.0, 1.0, Derivation(atom, atom), labels)][: options.proofs],
            "other_proofs": [Factor("stored", 1.0, 1.0)] * (not options.proofs),
            "rules": [RuleShare("stored", "stored", 1.0, 1.0, 1)],
            "labels": labels,
        }
        if target.categories:
            return Answer(text, fact, 1.0, 1.0, True, normaliser=1.0, **evidence)  # type: ignore[arg-type]
        value = self._graph.values[query.relation].of[subject]
        return Estimate(
            atom.arguments[1],
            fact,
            1.0,
            1.0,
            True,
            value=value,
            interval=(value, value),
            **evidence,
        )  # type: ignore[arg-type]

    def _allowed(self, options: Options) -> set[str] | None:
        if options.candidates is None:
            return None
        return {self._graph.entities[number] for number in options.candidates.tolist()}
