"""Words as a kind of evidence: what the two ends of a fact, and their neighbours, have in common.

Nothing is learned but the features' weights. The tables are made from the texts and facts in use.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int32
from scipy.sparse import csr_array

from mollifier.datalog._evidence.protocol import (
    Choice,
    Evidence,
    Kind,
    Learner,
    Part,
    Scorer,
    State,
    Use,
)
from mollifier.datalog._evidence.text import proofs
from mollifier.datalog._evidence.text.comparisons import COMPARISONS, Comparison
from mollifier.datalog._evidence.text.neighbours import Neighbours
from mollifier.datalog._evidence.text.profiles import Budgets, Profile, Profiles
from mollifier.datalog._evidence.text.search import largest_products
from mollifier.datalog._evidence.text.words import Weighting, Words
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, cells

_FIT = "whether its text suits this relation"
_NEGLIGIBLE = 1e-6  # A smaller term of a score is not listed.


class Feature(NamedTuple):
    name: str
    how: Comparison
    at_source: bool  # Whether words are gathered at the source, or else at the candidate.


@dataclass(frozen=True, eq=False)
class SharedWords(Evidence):
    name, title = "text", "words of names and descriptions"

    comparisons: Mapping[str, Comparison] = field(default_factory=COMPARISONS.copy)
    weighting: Weighting = field(default_factory=Weighting)
    budgets: Budgets = field(default_factory=Budgets)
    # The words that were read last. A graph with the same entities and texts reuses them.
    _latest: list[Words] = field(default_factory=list, init=False, repr=False)

    @property
    def features(self) -> list[Feature]:
        return [
            Feature(name, how, at_source)
            for name, how in self.comparisons.items()
            for at_source in ([True] if how.is_symmetric else [True, False])
        ]

    @property
    def default_weights(self) -> dict[str, float]:
        ends = {True: "source", False: "candidate"}
        return {f"{n}, at the {ends[end]}": how.weight for n, how, end in self.features} | {_FIT: 1}

    def over(self, graph: Graph) -> "WordScorer":
        entities, texts = graph.entities, graph.texts
        same = [each for each in self._latest if each.entities is entities and each.texts is texts]
        self._latest[:] = same = same or [Words(entities, texts, self.weighting)]
        return WordScorer(self, same[0], graph)

    def abridged(self) -> None:
        return None

    def state(self) -> State:
        comparisons = {name: how._asdict() for name, how in self.comparisons.items()}
        numbers = {"weighting": self.weighting._asdict(), "budgets": self.budgets._asdict()}
        return State({"comparisons": comparisons, **numbers}, {})

    @classmethod
    def restore(cls, state: State) -> Self:
        saved = state.details
        comparisons = {name: Comparison(**how) for name, how in saved["comparisons"].items()}
        return cls(comparisons, Weighting(**saved["weighting"]), Budgets(**saved["budgets"]))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves out the tables of words, which are made again from the texts."""
        return SharedWords, (self.comparisons, self.weighting, self.budgets)


class WordScorer(Scorer):
    def __init__(self, evidence: SharedWords, words: Words, graph: Graph) -> None:
        self._features, self._reach = evidence.features, evidence.budgets.candidates
        self._words, self._graph = words, graph
        self._profiles = Profiles(words, graph, evidence.budgets)
        self.names = graph.texts.keys()

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        settled, tables = Neighbours(self._graph).settled(direction, sources), list[Matrix]()
        for feature in self._features:
            near, far = self._ends(feature, direction)
            table = largest_products(near.rows(sources), far.index, self._reach, settled)
            table.data = feature.how.feature(table.data)
            tables.append(table)
        return [*tables, self._profiles.fit(direction)]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        places = np.zeros(len(candidates), int), np.array(candidates, int)
        tables = self.features(direction, np.array([source], np.int32))
        terms = np.column_stack([cells(table, *places) for table in tables]) * weights
        parts = partial(self._parts, direction, source, limit)
        return [[*parts(each, own)] for each, own in zip(candidates, terms.tolist(), strict=True)]

    def promise(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Float[np.ndarray, " queries"]:
        """A cheap guess at which sources have an answer: those whose words point clearly to one."""
        votes = self._profiles.of("votes", "keywords", opposite_of(direction)).table
        surest = np.zeros(votes.shape[1])
        np.maximum.at(surest, votes.indices, votes.data)
        answers = np.count_nonzero(np.diff(votes.indptr))
        suits = np.exp(self._profiles.fit(opposite_of(direction))[sources])
        return answers * suits * (self._words.text[sources] ** 2 @ surest**2)

    def _ends(self, feature: Feature, direction: int) -> tuple[Profile, Profile]:
        """The profiles of the source and of the candidate."""
        how, way = feature.how, direction if feature.at_source else opposite_of(direction)
        gathered = self._profiles.of(how.whose, how.gathered, way)
        plain = self._profiles.of("own", how.plain, way)
        return (gathered, plain) if feature.at_source else (plain, gathered)

    def _parts(
        self, direction: int, source: int, limit: int, candidate: int, terms: list[float]
    ) -> Iterator[Part]:
        """One candidate's terms. A feature too light to hold a leading proof is not searched."""
        yield Part(terms.pop(), _FIT, is_proof=False)
        shown: list[float] = []
        for term, feature in sorted(zip(terms, self._features, strict=True), reverse=True):
            if abs(term) <= _NEGLIGIBLE:
                continue
            how, name = feature.how, feature.name
            needs_proofs = limit and term > 0 and sum(weight >= term for weight in shown) < limit
            if needs_proofs or proofs.has_title(how):
                profile, whole, other = self._shared(feature, direction, source, candidate, term)
                name = (
                    proofs.title(self._words, how, other, whole) if proofs.has_title(how) else name
                )
            if needs_proofs:
                way = direction if feature.at_source else opposite_of(direction)
                for witness in proofs.witnesses(profile, whole, limit):
                    if proof := proofs.derivation(
                        self._graph, self._words, how, way, other, witness
                    ):
                        shown.append(sum(witness.amounts.values()))
                        term -= shown[-1]
                        yield Part(shown[-1], name, proof)
            if abs(term) > _NEGLIGIBLE:
                yield Part(term, name)

    def _shared(
        self, feature: Feature, direction: int, source: int, candidate: int, term: float
    ) -> tuple[Profile, proofs.Witness, int]:
        """The size of a feature's term, shared among the words that the two ends have in common.

        Gives the gathered profile, those words at the end where it is gathered, and the other end.
        """
        near, far = self._ends(feature, direction)
        row: csr_array = near.rows(np.array([source]))
        products = row.data * cells(far.index, row.indices, np.full(row.nnz, candidate))
        shared = products > 0
        amounts = (abs(term) * products[shared].astype(float) / products.sum()).tolist()
        profile, start, other = (
            (near, source, candidate) if feature.at_source else (far, candidate, source)
        )
        by_word = dict(zip(row.indices[shared].tolist(), amounts, strict=True))
        return profile, proofs.Witness([start], by_word), other


KIND = Kind(
    lambda task: Choice(Use.ON_TRIAL, f"{len(task.graph.texts):,} entities have a text"),
    lambda task: Learner(SharedWords()),
    lambda state, reader: SharedWords.restore(state),
    lambda task: bool(task.graph.texts),
)
