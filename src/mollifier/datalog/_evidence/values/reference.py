"""The features of values, a candidate at a time. The tests hold the fast code to them."""

import math
from statistics import fmean

import numpy as np

from mollifier.datalog._evidence.values.comparisons import Comparison
from mollifier.datalog._evidence.values.evidence import Values
from mollifier.datalog._evidence.values.ratios import BINS, BINS_A_UNIT, Ratio
from mollifier.datalog._graph.directions import is_backward, relation_of
from mollifier.datalog._graph.index import Graph


def features(values: Values, graph: Graph, direction: int, source: int, target: int) -> list[float]:
    """For a candidate that is compared with the source, as all are in a small graph."""
    near, pair = (
        is_backward(direction),
        (target, source) if is_backward(direction) else (source, target),
    )
    logs: list[list[float]] = [[], [], [], []]
    for each in values.comparisons:
        if each.relation != relation_of(direction):
            continue
        difference = _end(values, graph, each, 0, pair[0]) - _end(values, graph, each, 1, pair[1])
        match each.ends[near] is not None, each.ends[1 - near] is not None, each.pooled:
            case True, True, _:
                logs[0].append(_log_ratio(each.ratio, difference))
            case True, False, True:
                logs[1].append(_log_ratio(each.ratio, difference))
            case False, True, pooled:
                logs[2 if pooled else 3].append(_log_ratio(each.ratio, difference))
    return [sum(own) / math.sqrt(max(1, sum(log != 0 for log in own))) for own in logs]


def _end(values: Values, graph: Graph, comparison: Comparison, end: int, entity: int) -> float:
    def value(name: str, holder: int) -> float:
        stored = graph.values[name].of.get(graph.entities[holder], math.nan)
        return float(values.scales[name].forward(np.array(stored)))

    if (name := comparison.ends[end]) is not None:
        return value(name, entity)
    if not comparison.pooled:
        return 0
    members = graph.targets(2 * comparison.relation + end, entity).tolist()
    known = [v for member in members if not math.isnan(v := value(comparison.attribute, member))]
    return fmean(known) if known else math.nan


def _log_ratio(ratio: Ratio, difference: float) -> float:
    if math.isnan(difference):
        return 0
    place = round(BINS_A_UNIT * math.asinh((difference - ratio.quantiles[2]) / ratio.width))
    return ratio.logs[min(max(BINS // 2 + place, 0), BINS - 1)]
