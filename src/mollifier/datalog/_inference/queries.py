"""From a query's text to a direction and entity numbers."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import numpy as np

from mollifier._runtime.progress import log
from mollifier.datalog._graph.directions import forward_of
from mollifier.datalog._graph.ends import Ends
from mollifier.datalog._graph.names import Names, suggestion
from mollifier.datalog._inference.answering import Query
from mollifier.datalog._inference.cell_answers import Cell, CellAnswerer
from mollifier.datalog._language.parser import Question, parse_query, parse_question
from mollifier.datalog._language.syntax import Atom, Compound, Term, Variable, span_of
from mollifier.datalog._scoring.score import Score
from mollifier.errors import MollifierError, SourceError

_DIRECTIONS_KEPT = 16  # For which shared labels are told apart without another search.


class Vocabulary:
    """What queries may say about the graph that a score is laid over."""

    def __init__(
        self, score: Score, labels: Mapping[str, str], cells: CellAnswerer | None = None
    ) -> None:
        graph = self._graph = score.graph
        self.cells, self._labels = cells, labels
        self.entities = Names("entity", graph.entity_numbers, labels, score.present.item)
        self.relations = Names("relation", graph.relation_numbers, labels)
        self._attributes = [name for name, each in graph.values.items() if each.of]
        self._plausible = lru_cache(_DIRECTIONS_KEPT)(lambda way: Ends(graph).plausible(way))
        self._described = Names("entity", graph.entity_numbers, labels)

    def query(self, query: str | Atom, as_cell: bool = False) -> Query | Cell:
        """A number is always a `Cell`. With `as_cell`, so is a category of a table's row."""
        atom = parse_query(query) if isinstance(query, str) else query
        try:
            return (as_cell and self._category(atom)) or self._resolve(atom)
        except MollifierError as error:
            raise SourceError(str(error), span_of(atom)) from None

    def question(self, query: str | Atom) -> Query | Cell | Question:
        """One goal of two arguments, which the model ranks, or else goals for a search."""
        question = parse_question(query) if isinstance(query, str) else Question((query,))
        if question.rules or len(question.goals) != 1:
            return question
        (goal,) = question.goals
        return (
            question
            if isinstance(goal, Compound) or self._is_unary(goal)
            else self.query(goal, as_cell=True)
        )

    def _is_unary(self, goal: Atom) -> bool:
        known = len(goal.arguments) == 1 and goal.predicate in self.relations
        return known and bool(self._graph.is_unary[self.relations.number(goal.predicate)])

    def completion(self, query: str) -> tuple[int, int]:
        """The direction and the source of a query that names its relation."""
        asked = self.query(query)
        if isinstance(asked, Cell) or asked.direction is None:
            raise MollifierError(f"{query} names no relation, so it has no row of scores. Use ask.")
        return asked.direction, asked.source

    def is_attribute(self, text: str) -> bool:
        """Whether `text` names a number or a date that entities have, and no relation."""
        return text in self._attributes and text not in self.relations

    def candidates(self, names: Iterable[str]) -> np.ndarray:
        """The numbers of these entities, in order. Those that the model lacks are reported."""
        names = list(names)
        known = [self.entities.number(name) for name in names if name in self.entities]
        if not known:
            raise MollifierError("none of the candidates is an entity of the facts in use.")
        if strangers := [name for name in names if name not in self.entities]:
            log.warning(f"{len(strangers):,} candidates are unknown, such as {strangers[0]!r}.")
        return np.unique(known).astype(np.int32)

    def goal(self, text: str) -> int:
        """A relation that the model can be asked about."""
        if self.is_attribute(text):
            raise MollifierError(
                f"{text!r} holds numbers or dates, not facts. Use ask or predict for missing ones."
            )
        if text not in self.relations and self._attributes:
            choices = [*self._graph.relations, *self._attributes]
            raise MollifierError(f"unknown relation {text!r}.{suggestion(text, choices)}")
        relation = self.relations.number(text)
        if not self._graph.is_goal[relation]:
            raise MollifierError(
                f"{text!r} is a mention or has one argument, so it supports proofs but is never "
                "a goal. Ask about a relation between two entities."
            )
        return relation

    def _resolve(self, atom: Atom) -> Query | Cell:
        if self.is_attribute(atom.predicate):
            return self._cell(atom)
        if atom.predicate == "?" and "?" not in self.relations:
            return Query(None, *map(self.entities.number, self._pair(atom.arguments)))
        forwards = forward_of(self.goal(atom.predicate))
        match self._ends(atom.arguments):
            case [str(subject), str(object_)]:
                return Query(
                    forwards, self._end(subject, forwards), self._end(object_, forwards + 1)
                )
            case [str(subject), Variable()]:
                return Query(forwards, self._end(subject, forwards))
            case [Variable(), str(object_)]:
                return Query(forwards + 1, self._end(object_, forwards + 1))
            case [Variable(), Variable()]:
                raise MollifierError(
                    "found two variables. Name one end, in quotes if it begins with a capital, "
                    "or use `predict` for a whole relation."
                )
        raise MollifierError(f"this relation takes two arguments, not {len(atom.arguments)}.")

    def _end(self, text: str, direction: int) -> int:
        """The entity that `text` stands for. Of several, the only one that suits the direction."""
        if len(meanings := self.entities.meanings(text)) > 1:
            suitable = np.intersect1d(meanings, self._plausible(direction))
            if len(suitable) == 1:
                return int(suitable[0])
        return self.entities.number(text)

    def column(self, text: str) -> str | None:
        """The relation that `text` names, if its column's model answers for it."""
        if text in self.relations:
            text = self._graph.relations[self.relations.number(text)]
        return text if self.cells and text in self.cells.relations else None

    def _category(self, atom: Atom) -> Cell | None:
        relation = self.column(atom.predicate)
        if (
            not self.cells
            or relation is None
            or self.cells.is_quantity(relation)
            or len(atom.arguments) != 2
        ):
            return None
        subject, value = self._ends(atom.arguments)
        name = None if isinstance(value, Variable) else self._value(relation, value)
        if isinstance(subject, Variable):
            return Cell(relation, None, name) if name else None
        row = self._row(relation, subject)
        return (
            Cell(relation, row, name)
            if row is not None and (name or isinstance(value, Variable))
            else None
        )

    def _row(self, relation: str, text: str) -> int | None:
        """The row of the relation's table that has this name, or the only one with this label."""
        assert self.cells
        if (row := self.cells.row(relation, text)) is not None:
            return row
        names = (self._graph.entities[number] for number in self._described.meanings(text))
        rows = [row for name in names if (row := self.cells.row(relation, name)) is not None]
        return rows[0] if len(rows) == 1 else None

    def _value(self, relation: str, text: str) -> str | None:
        """A category by its name, its label, or as the table writes it."""
        assert self.cells
        known = self.cells.cells.clues(relation).target.categories
        meant = [self._graph.entities[number] for number in self._described.meanings(text)]
        own = [
            name for name in dict.fromkeys([f"{relation}={text}", text, *meant]) if name in known
        ]
        return own[0] if own else meant[0] if len(meant) == 1 else None

    def _cell(self, atom: Atom) -> Cell:
        match self._ends(atom.arguments[:1]), atom.arguments[1:]:
            case [str(name)], [Variable()]:
                if (row := self._row(atom.predicate, name)) is None:
                    self._described.number(
                        name
                    )  # It says why, if the name is unknown or ambiguous.
                    raise MollifierError(
                        f"{name!r} is no row of the table that has {atom.predicate!r}."
                    )
                return Cell(atom.predicate, row)
        raise MollifierError(
            f"{atom.predicate!r} holds numbers or dates. Name the entity and leave the value to a "
            f"variable, as in {Atom(atom.predicate, ('ann', Variable('X')))}."
        )

    def _pair(self, terms: tuple[Term, ...]) -> list[str]:
        names = [term.name if isinstance(term, Variable) else term for term in terms]
        if len(names) != 2 or any(len(n) == 1 and n not in self.entities for n in names):
            raise MollifierError(
                "to ask for a relation, name two entities, as in ?(ghana, africa)."
            )
        return names

    def _ends(self, terms: tuple[Term, ...]) -> list[Term]:
        """In `likes(Alice, X)`, Alice reads as a variable but can only be meant as a name."""

        def as_names(is_name: Callable[[str], bool]) -> list[Term]:
            return [t.name if isinstance(t, Variable) and is_name(t.name) else t for t in terms]

        readings = (
            as_names(lambda name: len(name) > 1 and name in self.entities),
            as_names(lambda name: name in self.entities),
            as_names(lambda name: len(name) > 1 and name[0] != "_"),  # Misspelt, so suggest one.
        )
        return next((ends for ends in readings if any(isinstance(e, str) for e in ends)), [*terms])
