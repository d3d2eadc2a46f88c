"""What an entity's stored facts say about whether it lacks one more, in some direction.

A score compares one query's candidates, so it cannot say that the query needs no answer at all.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt64
from scipy.sparse import csr_array
from scipy.special import expit, logit

from mollifier._runtime import scratch
from mollifier._runtime.jit import kernel, stand_in
from mollifier.datalog._graph.counts import Fans
from mollifier.datalog._graph.directions import backward_of, forward_of, relation_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import spread

FEATURES = (
    *("expected", "enough answers", "no answer", "answers", "degree"),
    *("least affinity", "most affinity", "mean affinity", "fan-out", "functional"),
)

_PLAUSIBLE = 0.02  # An entity is worth asking about if this share of similar ones have an answer.
_LIKELIEST_FIRST = 3.0  # A cap on the log odds that an entity with no answer should have one.
# Whether an entity should have an answer is counted among those with the same kinds of edge. The
# estimate from each kind of edge alone is the prior, and is worth this many such entities.
_PATTERN_PRIOR = 4
_RARELY_ANOTHER = -2.0  # Below these log odds of one more answer, a source seems to have them all.
_FUNCTIONAL = 0.9  # If this share of the sources have one answer, each is meant to have one.
_FEWEST_SOURCES = 8  # Fewer sources cannot show that.

# Above _RUNS × _RUN entities, only a sample is counted. It is made of runs of consecutive entities.
_RUNS = 512
_RUN = 256

# These only choose between two ways to the same result.
_SPARSE = 16  # Above this many entities for each fact, facts are counted by sorting them.
_FEW_HOLDERS = 4  # If under 1 fan in this many is sought, they are looked up and not scanned for.
_MOST_LISTED = 1 << 24  # More fans than this are not copied in order to list them by direction.
_FEW_FANS = 200_000  # Up to this many fans, a scan is quick enough without compiling it.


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
    pattern: UInt64[np.ndarray, " entities"]  # A hash of the set of those other kinds.


def _fill_kinds_in_numpy(
    fans: Fans,
    entities: np.ndarray,
    direction: int,
    affinities: np.ndarray,
    answers: np.ndarray,
    found: np.ndarray,
    codes: np.ndarray,
    patterns: np.ndarray,
) -> object:
    firsts, lasts, size = fans.start[entities], fans.start[entities + 1], len(entities)
    if (lasts - firsts).sum() > _FEW_FANS:
        return NotImplemented
    rows, cells = spread(firsts, lasts)
    own = fans.direction[cells] == direction
    answers[rows[own]] = fans.size[cells[own]]
    rows, others = rows[~own], fans.direction[cells[~own]]
    affinity = affinities[others]
    np.add.at(patterns, rows, codes[others])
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
    codes: np.ndarray,
    patterns: np.ndarray,
) -> None:
    """Write the fields of `_Kinds` into `answers`, `found` and `patterns`, which hold zeros."""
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
                patterns[place] += codes[fans.direction[cell]]
        if kinds:
            found[0, place], found[1, place], found[2, place] = least, most, total / kinds


def _sampled(entities: np.ndarray) -> np.ndarray:
    """All the entities or, of very many, runs of consecutive ones, which lie together in a file."""
    if len(entities) <= _RUNS * _RUN:
        return entities
    firsts = np.linspace(0, len(entities) - _RUN, _RUNS, dtype=int)
    return entities[(firsts[:, None] + np.arange(_RUN)).ravel()]


class Ends:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._holders = graph, graph.moments[0]
        self._if_never_together = logit(0.5 / (self._holders + 1))
        self.profile = cache(self._profile)
        # A set of directions is known by the sum of their codes.
        self._codes = np.random.default_rng(0).integers(2**64, size=len(self._holders), dtype="u8")

    def leading(self, relations: np.ndarray) -> np.ndarray:
        """Each relation's direction with fewer answers to a source, whose scores say more."""
        return forward_of(relations) + (
            self._holders[backward_of(relations)] > self._holders[forward_of(relations)]
        )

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
        return self._expected(direction, self._kinds(direction, entities))

    def features(self, direction: int, entities: np.ndarray) -> Float[np.ndarray, "features _"]:
        """A row for each of `FEATURES`."""
        distinct, places = np.unique(entities, return_inverse=True)
        answers, least, most, mean, _ = kinds = self._kinds(direction, distinct)
        profile, size = self.profile(direction), self._graph.sizes[relation_of(direction)]
        expected, none = self._expected(direction, kinds), answers == 0
        found = {
            "expected": expected,
            "enough answers": ~none * np.minimum(expected - _RARELY_ANOTHER, 0),
            "no answer": none,
            "answers": np.log1p(answers),
            "degree": np.log1p(self._graph.degrees[distinct]),
            "least affinity": none * least,
            "most affinity": none * most,
            "mean affinity": mean,
            "fan-out": np.full(len(distinct), np.log((size + 1) / (profile.sources + 1))),
            "functional": np.full(len(distinct), profile.is_functional),
        }
        return np.array([found[name] for name in FEATURES])[:, places]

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
        patterns = np.zeros(len(entities), np.uint64)
        _fill_kinds(
            fans, entities, int(direction), affinities, answers, found, self._codes, patterns
        )
        return _Kinds(answers, found[0], found[1], found[2], patterns)

    def _expected(self, direction: int, kinds: _Kinds) -> Float[np.ndarray, " entities"]:
        """For an entity with answers, this is Good and Turing's estimate from the others' counts.

        For one without, it is the odds that entities with just the same other kinds of edge have an
        answer. So someone who has no father stored is not expected to have a mother either. Where
        few entities have that pattern, the affinities decide.
        """
        at_least = self.profile(direction).at_least
        so_many, more = (at_least.take(kinds.answers + n, mode="clip") for n in (0, 1))
        another = np.log((kinds.answers + 1) * (more + 0.5) / (so_many + 1))
        usual = expit(np.minimum(kinds.mean + np.minimum(kinds.least, 0) / 2, _LIKELIEST_FIRST))
        having = self._count(kinds.pattern + self._codes[direction]) + _PATTERN_PRIOR * usual
        lacking = np.maximum(self._count(kinds.pattern) - 1, 0) + _PATTERN_PRIOR * (1 - usual)
        first = np.minimum(np.log(having / lacking), _LIKELIEST_FIRST)
        return np.where(kinds.answers == 0, first, another)

    def _count(self, patterns: np.ndarray) -> Int[np.ndarray, " entities"]:
        known, counts = self._patterns
        places = np.minimum(known.searchsorted(patterns), len(known) - 1)
        return counts[places] * (known[places] == patterns)

    @cached_property
    def _patterns(self) -> tuple[UInt64[np.ndarray, " some"], Int[np.ndarray, " some"]]:
        """Each set of kinds of edge that some entity has, and how many have just those."""
        entities = _sampled(np.arange(len(self._graph.entities)))
        fans, patterns = self._graph.fans_at(entities), np.zeros(len(entities), np.uint64)
        rows, cells = spread(fans.start[entities], fans.start[entities + 1])
        np.add.at(patterns, rows, self._codes[fans.direction[cells]])
        return np.unique(patterns, return_counts=True)

    def _profile(self, direction: int) -> Profile:
        ends, entities = self._graph.ends(direction), len(self._graph.entities)
        if len(ends) * _SPARSE < entities:
            sources, counts = np.unique(ends, return_counts=True)
        else:
            sizes = self._graph.fan_sizes(direction)
            counts = sizes[sources := np.flatnonzero(sizes > 0)]
        sources = _sampled(sources)
        fans = self._graph.fans_at(sources)
        _, cells = spread(fans.start[sources], fans.start[sources + 1])
        seen = np.bincount(fans.direction[cells])
        others = np.flatnonzero(seen > 0)
        together = seen[others] * len(counts) // max(1, len(sources))
        at_least = np.append(np.cumsum(np.bincount(counts)[::-1])[::-1], 0)
        return Profile(others, np.minimum(together, self._holders[others]), at_least)
