"""What an entity's stored facts say about whether it lacks one more, in some direction.

A score compares one query's candidates, so it cannot say that the query needs no answer at all.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array
from scipy.special import logit

from mollifier._runtime import scratch
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.tables import spread

_PLAUSIBLE = 0.02  # An entity is worth asking about if this share of its like have an answer.
_LIKELIEST_FIRST = 3.0  # The most log odds that an entity without answers lacks one.
_RARELY_ANOTHER = -2.0  # Log odds below which a relation seems to limit a source's answers.
_RUNS, _RUN = 512, 256  # Of more sources, so many runs of so many are a sample to profile.
_SPARSE = 16  # Entities for each fact, past which sorting the facts is the quicker count.
_FUNCTIONAL, _FEWEST_SOURCES = 0.9, 8  # The share of sources with one answer, and enough to tell.


class Profile(NamedTuple):
    """Counts over the entities that have answers in one direction."""

    together: Int[np.ndarray, " directions"]  # Those that also have an edge in each direction.
    at_least: Int[np.ndarray, " counts"]  # Those with at least so many answers. It ends with 0.

    @property
    def sources(self) -> int:
        return int(self.at_least[0])

    @property
    def is_functional(self) -> bool:
        """Whether a source is meant to have one answer, allowing for mistakes."""
        several = self.at_least[min(2, len(self.at_least) - 1)]
        return self.sources >= _FEWEST_SOURCES and several <= (1 - _FUNCTIONAL) * self.sources


class Ends:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._holders = graph, graph.moments[0]
        self.profile = cache(self._profile)

    def leading(self, relations: np.ndarray) -> np.ndarray:
        """Each relation's direction with fewer answers to a source, whose scores say more."""
        return 2 * relations + (self._holders[2 * relations + 1] > self._holders[2 * relations])

    def plausible(self, direction: int) -> Int[np.ndarray, " sources"]:
        """The entities with some kind of edge that goes with this direction.

        A relation that only rules give may hold of any entity.
        """
        profile = self.profile(direction)
        goes_with = profile.together >= _PLAUSIBLE * self._holders * bool(profile.sources)
        fans, found = self._graph.fans, np.zeros(len(self._graph.entities), bool)
        for run in scratch.buckets(fans.start):
            start = fans.start[run.start : run.stop + 1]
            own = fans.direction[start[0] : start[-1]]
            shape = (len(start) - 1, len(goes_with))
            table = csr_array(
                (np.ones(len(own), bool), own, (start - start[0]).astype("i4")), shape
            )
            found[run] = table @ goes_with
        return np.flatnonzero(found)

    def features(self, direction: int, entities: np.ndarray) -> dict[str, Float[np.ndarray, " _"]]:
        """By name. `expected` is the log of the answers that an entity lacks, up to a constant."""
        distinct, places = np.unique(entities, return_inverse=True)
        profile, fans, size = self.profile(direction), self._graph.fans_at(distinct), len(distinct)
        rows, cells = spread(fans.start[distinct], fans.start[distinct + 1])
        own = fans.direction[cells] == direction
        answers = np.bincount(rows[own], fans.size[cells[own]], size).astype(int)
        # How often entities with each of its other kinds of edge have this one, as log odds.
        rows, affinity = rows[~own], logit((profile.together + 0.5) / (self._holders + 1))
        affinity, kinds = affinity[fans.direction[cells[~own]]], np.bincount(rows, minlength=size)
        least, most = np.where(kinds, np.inf, 0), np.where(kinds, -np.inf, 0)
        np.minimum.at(least, rows, affinity)
        np.maximum.at(most, rows, affinity)
        mean, none = np.bincount(rows, affinity, size) / np.maximum(kinds, 1), answers == 0
        # Good and Turing's estimate, smoothed by counting the sources with at least so many.
        so_many, more = (np.take(profile.at_least, answers + n, mode="clip") for n in (0, 1))
        another = np.log((answers + 1) * (more + 0.5) / (so_many + 1))
        first = np.minimum(mean + np.minimum(least, 0) / 2, _LIKELIEST_FIRST)
        found = {
            "expected": np.where(none, first, another),
            "enough answers": ~none * np.minimum(another - _RARELY_ANOTHER, 0),
            "no answer": none,
            "one answer": answers == 1,
            "answers": np.log1p(answers),
            "degree": np.log1p(self._graph.degrees[distinct]),
            "least affinity": none * least,
            "most affinity": none * most,
            "mean affinity": mean,
        }
        return {name: values[places] for name, values in found.items()}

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
        together = np.bincount(fans.direction[cells], minlength=len(self._holders))
        together = np.minimum(together * len(counts) // max(1, len(sources)), self._holders)
        return Profile(together, np.append(np.cumsum(np.bincount(counts)[::-1])[::-1], 0))
