"""Queries as users write them, answered in order. A bad one costs only itself."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from mollifier._runtime.workers import WorkerPool
from mollifier.datalog._answers.answer import Answers
from mollifier.datalog._inference.answering import Answerer, Options, Query
from mollifier.datalog._inference.cell_answers import Cell
from mollifier.datalog._inference.compound.answering import Asker
from mollifier.datalog._inference.queries import Vocabulary
from mollifier.datalog._language.parser import Question
from mollifier.datalog._language.syntax import Atom
from mollifier.errors import MollifierError

_AT_ONCE = 100_000  # Queries. The more facts are checked together, the more of them share a query.

_Result = TypeVar("_Result")


def ask_many(
    answerer: Answerer,
    vocabulary: Vocabulary,
    queries: Iterable[str | Atom | MollifierError],
    options: Options,
    workers: WorkerPool,
) -> Iterator[Answers | MollifierError]:
    waiting, asker = iter(queries), Asker(answerer, vocabulary)
    while some := [_resolved(vocabulary, each) for each in itertools.islice(waiting, _AT_ONCE)]:
        facts = np.array([each for each in some if _is_fact(each)], np.int32).reshape(-1, 3)
        checked = answerer.check(facts, options, workers)
        cells = [each for each in some if isinstance(each, Cell)]
        of_cells = iter(vocabulary.cells.ask(cells, options) if vocabulary.cells else ())
        for query in some:
            if _is_fact(query):
                yield Answers([next(checked)])
            elif isinstance(query, Cell):
                yield next(of_cells)
            elif isinstance(query, Question):
                yield _or_error(asker.ask, query, options)
            else:
                yield answerer.ask(query, options) if isinstance(query, Query) else query


def _resolved(
    vocabulary: Vocabulary, query: str | Atom | MollifierError
) -> Query | Cell | Question | MollifierError:
    return query if isinstance(query, MollifierError) else _or_error(vocabulary.question, query)


def _or_error(work: Callable[..., _Result], *arguments: object) -> _Result | MollifierError:
    try:
        return work(*arguments)
    except MollifierError as error:
        return error


def _is_fact(query: object) -> bool:
    return isinstance(query, Query) and None not in query
