"""The features of text, in plain loops over dense tables, with no index and no budget."""

import numpy as np
from jaxtyping import Float

from mollifier.datalog._evidence.text.comparisons import Comparison
from mollifier.datalog._evidence.text.profiles import UNSEEN
from mollifier.datalog._evidence.text.vectors.evidence import FEATURES, SentenceVectors
from mollifier.datalog._evidence.text.words import Words
from mollifier.datalog._graph.directions import opposite_of
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import both_ways


def compared(
    triples: Triples, words: Words, how: Comparison, direction: int
) -> Float[np.ndarray, "entities entities"]:
    """A comparison's feature for every source and candidate, with words gathered at the source."""
    own, plain = (words.table(name).toarray().astype(float) for name in (how.gathered, how.plain))
    answers, neighbours = _adjacency(triples, len(own), direction)
    if how.whose == "own":
        profiles = own
    elif how.whose == "votes":
        votes = answers / np.maximum(answers.sum(axis=0), 1) @ own
        profiles = votes / (votes.sum(axis=0) + UNSEEN)
    elif how.whose == "answers":
        profiles = _unit(answers @ own)
    elif how.whose == "second neighbours":
        profiles = _unit(neighbours @ _unit(neighbours @ own))
    elif how.gathered == "name_shares":
        profiles = neighbours @ own / np.sqrt(np.maximum(neighbours.sum(axis=1, keepdims=True), 1))
    else:
        profiles = _unit(neighbours @ own)
    return how.feature(profiles @ plain.T)


def suitability(triples: Triples, words: Words, direction: int) -> Float[np.ndarray, " entities"]:
    """How well each entity's words suit an answer in this direction, if it is not yet one."""
    text = words.text.toarray()
    answering = _adjacency(triples, len(text), direction)[0].sum(axis=0) > 0
    linked = set(triples[:, ::2].ravel().tolist())
    usual, found = (answering.sum() + 1) / (len(linked) + 1), np.zeros(len(text))
    for entity in np.flatnonzero(~answering):
        for term in np.flatnonzero(text[entity]):
            others = [each for each in linked - {entity} if text[each, term]]
            ratio = (answering[others].sum() / usual + UNSEEN) / (len(others) + UNSEEN)
            found[entity] += text[entity, term] * np.log(ratio) / max(text[entity].sum(), 1)
    return found


def cosines(
    triples: Triples, evidence: SentenceVectors, direction: int, source: int
) -> Float[np.ndarray, "features entities"]:
    """For each feature of sentence vectors, the cosine between the source and every candidate."""
    own = np.array([v - evidence.centre if v.any() else v for v in evidence.vectors.astype(float)])
    own, p = _unit(own), evidence.parameters
    around = _unit(_adjacency(triples, len(own), direction)[1] @ own)

    def place(entity: int, way: int) -> np.ndarray:
        given = np.append(own[entity], around[entity])
        hidden = np.maximum(given @ p["inner"] * p["gates"][way] + p["shifts"][way], 0)
        return (given @ p["linear"] * p["scales"][way] + hidden @ p["outer"]) * given.any()

    def table(name: str, way: int) -> np.ndarray:
        places = _unit(np.array([place(entity, way) for entity in range(len(own))]))
        return {"places": places, "own": own, "neighbours": around}[name]

    return np.array(
        [
            table(f.candidate, opposite_of(direction)) @ table(f.source, direction)[source]
            for f in FEATURES
        ]
    )


def _adjacency(triples: Triples, size: int, direction: int) -> tuple[np.ndarray, np.ndarray]:
    """Each entity's stored answers in a direction, and its neighbours in any."""
    answers, neighbours = np.zeros((2, size, size))
    for way, source, target in both_ways(triples).tolist():
        answers[source, target] += way == direction
        neighbours[source, target] = source != target
    return answers, neighbours


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-15)
