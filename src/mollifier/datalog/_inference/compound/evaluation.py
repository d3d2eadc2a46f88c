"""Filtered ranking of the answers to queries that need at least one missing fact."""

import json
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mollifier._runtime.files import PathLike
from mollifier._runtime.progress import log, progress
from mollifier.datalog._reading.files import File
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    import polars as pl

_FORM = '{"shape": "2p", "query": "q(X) :- …", "easy": […], "hard": […]}'


@dataclass(frozen=True)
class QueryEvaluation:
    """The mean reciprocal rank of each query's hard answers, over all queries and by shape."""

    queries: int
    mrr: float
    shapes: Mapping[str, float]
    median_seconds: float

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame({"shape": [*self.shapes], "mrr": [*self.shapes.values()]})


def evaluate_queries(
    path: PathLike, scores_of: Callable[[str], Mapping[str, float]], entities: int
) -> QueryEvaluation:
    """Each hard answer is ranked against the entities in neither list, with ties at their mean."""
    rows = list(_rows(File.at(path)))
    if not rows:
        raise MollifierError(f"{path} holds no query with hard answers. A line looks like {_FORM}.")
    found: dict[str, list[float]] = {}
    seconds, refused = [], []
    with progress("Ranking answers", len(rows)) as advance:
        for place, shape, query, easy, hard in rows:
            start = time.perf_counter()
            try:
                scores = dict(scores_of(query))
            except MollifierError as error:
                scores = {}
                refused.append(f"{place}: {error}")
            seconds.append(time.perf_counter() - start)
            own = np.array([scores.get(name, 0.0) for name in hard])
            others = np.sort([score for name, score in scores.items() if name not in easy | hard])
            unreached = max(0, entities - len(easy | hard) - len(others))
            below = (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / 2
            ranks = 1 + len(others) - below + (own == 0) * unreached / 2
            found.setdefault(shape, []).append(float(np.mean(1 / ranks)))
            advance()
    if len(refused) == len(rows):
        raise MollifierError(refused[0])
    if refused:
        log.warning(
            f"{len(refused)} queries count with every entity tied. The first is {refused[0]}"
        )
    mean = statistics.fmean(each for own in found.values() for each in own)
    shapes = {shape: statistics.fmean(own) for shape, own in found.items()}
    return QueryEvaluation(len(rows), mean, shapes, statistics.median(seconds))


def _rows(file: File) -> Iterator[tuple[str, str, str, set[str], set[str]]]:
    for number, line in enumerate(file.text().split("\n"), 1):
        try:
            row: Any = json.loads(line) if line.strip() else {"query": "", "hard": []}
        except json.JSONDecodeError:
            row = {}
        match {"shape": "all", "easy": [], **row} if isinstance(row, dict) else row:
            case {"query": str(query), "shape": shape, "easy": list(easy), "hard": list(hard)}:
                if hard:
                    place = f"{file.name}:{number}"
                    yield place, str(shape), query, set(map(str, easy)), set(map(str, hard))
            case _:
                raise MollifierError(f"{file.name}:{number}: found {line[:60]!r}. Write {_FORM}.")
