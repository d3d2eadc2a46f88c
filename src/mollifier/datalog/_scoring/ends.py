"""What an entity's stored facts say about whether it lacks one more, in some direction.

A score compares one query's candidates, so it cannot say that the query needs no answer at all.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array
from scipy.special import logit

from mollifier._runtime import scratch
from mollifier._runtime.jit import kernel, stand_in
from mollifier.datalog._graph.counts import Fans
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.tables import spread

_PLAUSIBLE = 0.02  # An entity is worth asking about if this share of its like have an answer.
_LIKELIEST_FIRST = 3.0  # The most log odds that an entity without answers lacks one.
_RARELY_ANOTHER = -2.0  # Log odds below which a relation seems to limit a source's answers.
_RUNS, _RUN = 512, 256  # Of more sources, so many runs of so many are a sample to profile.
_SPARSE = 16  # Entities for each fact, past which sorting the facts is the quicker count.
_FEW_HOLDERS = 4  # Fans for each holder, past which listing the holders beats a pass over the fans.
_MOST_LISTED = 1 << 24  # Fans. More are not copied to list them by direction.
_FEW_FANS = 200_000  # So many are quickly gone through without the compiler.
_FUNCTIONAL, _FEWEST_SOURCES = 0.9, 8  # The share of sources with one answer, and enough to tell.


class Profile(NamedTuple):
    """Counts over the entities that have answers in one direction."""

    others: Int[np.ndarray, " some"]  # The directions in which any of them has an edge.
    together: Int[np.ndarray, " some"]  # Those that have an edge in each of these.
    at_least: Int[np.ndarray, " counts"]  # Those with at least so many answers. It ends with 0.

    @property
    def sources(self) -> int:
        return int(self.at_least[0])

    @property
    def is_functional(self) -> bool:
        """Whether a source is meant to have one answer, allowing for mistakes."""
        several = self.at_least[min(2, len(self.at_least) - 1)]
        return self.sources >= _FEWEST_SOURCES and several <= (1 - _FUNCTIONAL) * self.sources


class _Kinds(NamedTuple):
    """Some entities' answers in one direction, and the affinities of their other kinds of edge.

    An affinity is how often entities with that kind of edge have this one, as log odds.
    """

    answers: Int[np.ndarray, " entities"]
    least: Float[np.ndarray, " entities"]
    most: Float[np.ndarray, " entities"]
    mean: Float[np.ndarray, " entities"]

    def expected(self, profile: Profile) -> Float[np.ndarray, " entities"]:
        # Good and Turing's estimate, smoothed by counting the sources with at least so many.
        so_many, more = (profile.at_least.take(self.answers + n, mode="clip") for n in (0, 1))
        another = np.log((self.answers + 1) * (more + 0.5) / (so_many + 1))
        first = np.minimum(self.mean + np.minimum(self.least, 0) / 2, _LIKELIEST_FIRST)
        return np.where(self.answers == 0, first, another)


def _fill_kinds_in_numpy(
    fans: Fans,
    entities: np.ndarray,
    direction: int,
    affinities: np.ndarray,
    answers: np.ndarray,
    found: np.ndarray,
) -> object:
    firsts, lasts, size = fans.start[entities], fans.start[entities + 1], len(entities)
    if (lasts - firsts).sum() > _FEW_FANS:
        return NotImplemented
    rows, cells = spread(firsts, lasts)
    own = fans.direction[cells] == direction
    answers[rows[own]] = fans.size[cells[own]]
    rows, affinity = rows[~own], affinities[fans.direction[cells[~own]]]
    some = (kinds := np.bincount(rows, minlength=size)) > 0
    for place, extreme in enumerate((np.minimum, np.maximum)):
        found[place, some] = extreme.reduceat(affinity, (np.cumsum(kinds) - kinds)[some])
    found[2] = np.bincount(rows, affinity, size) / np.maximum(kinds, 1)
    return None


@stand_in(_fill_kinds_in_numpy)
@kernel
def _fill_kinds(
    fans: Fans,
    entities: np.ndarray,
    direction: int,
    affinities: np.ndarray,
    answers: np.ndarray,
    found: np.ndarray,
) -> None:
    """Write the fields of `_Kinds` into `answers` and the rows of `found`, which hold zeros."""
    for place in range(len(entities)):
        least, most, total, kinds = np.inf, -np.inf, 0.0, 0
        for cell in range(fans.start[entities[place]], fans.start[entities[place] + 1]):
            if fans.direction[cell] == direction:
                answers[place] = fans.size[cell]
            else:
                affinity = affinities[fans.direction[cell]]
                least = affinity if affinity < least else least
                most = affinity if affinity > most else most
                total, kinds = total + affinity, kinds + 1
        if kinds:
            found[0, place], found[1, place], found[2, place] = least, most, total / kinds


class Ends:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._holders = graph, graph.moments[0]
        self._if_never_together = logit(0.5 / (self._holders + 1))
        self.profile = cache(self._profile)

    def leading(self, relations: np.ndarray) -> np.ndarray:
        """Each relation's direction with fewer answers to a source, whose scores say more."""
        return 2 * relations + (self._holders[2 * relations + 1] > self._holders[2 * relations])

    def plausible(self, direction: int) -> Int[np.ndarray, " sources"]:
        """The entities with some kind of edge that goes with this direction.

        A relation that only rules give may hold of any entity.
        """
        profile = self.profile(direction)
        goes_with = np.full(len(self._holders), not profile.sources)
        goes_with[profile.others] = profile.together >= _PLAUSIBLE * self._holders[profile.others]
        fans, found = self._graph.fans, np.zeros(len(self._graph.entities), bool)
        if self._holders[goes_with].sum() * _FEW_HOLDERS < len(fans.direction) <= _MOST_LISTED:
            holding, chosen = self._holding, np.flatnonzero(goes_with)
            _, cells = spread(holding.indptr[chosen], holding.indptr[chosen + 1])
            found[holding.indices[cells]] = True
            return np.flatnonzero(found)
        for run in scratch.buckets(fans.start):
            start = fans.start[run.start : run.stop + 1]
            own = fans.direction[start[0] : start[-1]]
            shape = (len(start) - 1, len(goes_with))
            table = csr_array(
                (np.ones(len(own), bool), own, (start - start[0]).astype("i4")), shape
            )
            found[run] = table @ goes_with
        return np.flatnonzero(found)

    def answers(self, direction: int, entities: np.ndarray) -> Int[np.ndarray, " _"]:
        """How many are stored for each entity."""
        return self._kinds(direction, entities).answers

    def expected(self, direction: int, entities: np.ndarray) -> Float[np.ndarray, " _"]:
        """The log of the answers that each entity lacks, up to a constant."""
        return self._kinds(direction, entities).expected(self.profile(direction))

    def features(self, direction: int, entities: np.ndarray) -> dict[str, Float[np.ndarray, " _"]]:
        """By name."""
        distinct, places = np.unique(entities, return_inverse=True)
        answers, least, most, mean = kinds = self._kinds(direction, distinct)
        expected, none = kinds.expected(self.profile(direction)), answers == 0
        found = {
            "expected": expected,
            "enough answers": ~none * np.minimum(expected - _RARELY_ANOTHER, 0),
            "no answer": none,
            "one answer": answers == 1,
            "answers": np.log1p(answers),
            "degree": np.log1p(self._graph.degrees[distinct]),
            "least affinity": none * least,
            "most affinity": none * most,
            "mean affinity": mean,
        }
        return {name: values[places] for name, values in found.items()}

    @cached_property
    def _holding(self) -> csr_array:
        """A row for each direction, with the entities that have an edge in it."""
        return self._graph.fan_outs.T.tocsr()

    def _kinds(self, direction: int, entities: np.ndarray) -> _Kinds:
        profile, affinities = self.profile(direction), self._if_never_together.copy()
        holders = self._holders[profile.others]
        affinities[profile.others] = logit((profile.together + 0.5) / (holders + 1))
        answers, found = np.zeros(len(entities), int), np.zeros((3, len(entities)))
        fans, entities = self._graph.fans_at(entities), entities.astype(np.int64)
        _fill_kinds(fans, entities, int(direction), affinities, answers, found)
        return _Kinds(answers, *found)

    def _profile(self, direction: int) -> Profile:
        ends, entities = self._graph.ends(direction), len(self._graph.entities)
        if len(ends) * _SPARSE < entities:
            sources, counts = np.unique(ends, return_counts=True)
        else:
            sizes = self._graph.fan_sizes(direction)
            counts = sizes[sources := np.flatnonzero(sizes > 0)]
        if len(sources) > _RUNS * _RUN:
            firsts = np.linspace(0, len(sources) - _RUN, _RUNS, dtype=int)
            sources = sources[(firsts[:, None] + np.arange(_RUN)).ravel()]
        fans = self._graph.fans_at(sources)
        _, cells = spread(fans.start[sources], fans.start[sources + 1])
        seen = np.bincount(fans.direction[cells])
        others = np.flatnonzero(seen > 0)
        together = seen[others] * len(counts) // max(1, len(sources))
        at_least = np.append(np.cumsum(np.bincount(counts)[::-1])[::-1], 0)
        return Profile(others, np.minimum(together, self._holders[others]), at_least)
