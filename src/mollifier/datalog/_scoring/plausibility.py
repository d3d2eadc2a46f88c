"""Which entities are likely to lack a fact in some direction, judged by the edges that they have.

Scores compare one query's candidates, so they cannot say that it needs no answer at all.
"""

import numpy as np
from jaxtyping import Bool, Float, Float32, Int32
from scipy.special import logit

from mollifier.datalog._graph.index import Graph

_LIKELY_ENOUGH = 0.02


def plausible_sources(graph: Graph, direction: int) -> Int32[np.ndarray, " sources"]:
    """The entities worth asking about: those with some kind of edge that goes with this one.

    A relation that only rules give may hold of any entity.
    """
    if not len(graph.facts_of(direction // 2)):
        return np.flatnonzero(graph.degrees).astype(np.int32)
    together, alone = _company(graph, _answer_counts(graph, direction) > 0)
    return np.flatnonzero(graph.fan_outs @ (together > _LIKELY_ENOUGH * alone)).astype(np.int32)


def doubts(graph: Graph, direction: int) -> Float32[np.ndarray, " entities"]:
    """What to add to the log odds that each entity lacks an answer. It is never above 0."""
    answers = _answer_counts(graph, direction)
    found = (answers == 1) * _second_answer(answers)
    if answers.any():
        found += (answers == 0) * _first_answer(graph, answers > 0)
    return np.minimum(found, 0).astype(np.float32)


def _first_answer(
    graph: Graph, is_source: Bool[np.ndarray, " entities"]
) -> Float[np.ndarray, " entities"]:
    """The log odds, midway between those of an entity's least and most favourable kinds of edge.

    A kind that no source has decides alone: nothing that has borders is a city of anywhere.
    """
    together, alone = _company(graph, is_source)
    log_odds = logit((together + 0.5) / (alone + 1))
    midway = (_least(graph, log_odds) - _least(graph, -log_odds)) / 2
    return np.minimum(midway, _least(graph, np.where(together, 0, log_odds)))


def _second_answer(answers: np.ndarray) -> float:
    """The log of Good and Turing's odds on another answer for a source that has one."""
    return np.log((2 * np.count_nonzero(answers > 1) + 1) / (np.count_nonzero(answers == 1) + 1))


def _answer_counts(graph: Graph, direction: int) -> np.ndarray:
    return np.bincount(graph.pairs(direction)[0], minlength=len(graph.entities))


def _company(graph: Graph, is_source: Bool[np.ndarray, " entities"]) -> tuple[np.ndarray, ...]:
    """For each direction, how many of the sources have edges in it, and how many entities do."""
    fans = graph.fan_outs
    theirs = fans.indices[np.repeat(is_source, np.diff(fans.indptr))]
    return tuple(np.bincount(each, minlength=fans.shape[1]) for each in (theirs, fans.indices))


def _least(graph: Graph, values: Float[np.ndarray, " directions"]) -> np.ndarray:
    """The least value among each entity's directions, or 0 if it has none."""
    fans, linked, least = graph.fan_outs, graph.degrees > 0, np.zeros(len(graph.entities))
    least[linked] = np.minimum.reduceat(values[fans.indices], fans.indptr[:-1][linked])
    return least
