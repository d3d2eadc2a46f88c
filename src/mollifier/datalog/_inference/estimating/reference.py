"""Propagation over the whole graph, a level at a time. The tests hold the local search to it."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from mollifier.datalog._inference.estimating.formula import Formula
from mollifier.datalog._inference.estimating.paths import Paths
from mollifier.datalog._inference.estimating.propagation import LEVELS, settles


def propagate(paths: Paths, formulas: Mapping[str, Formula]) -> dict[str, np.ndarray]:
    """For each attribute, every entity's scaled value, and its variance."""
    scaled = {name: paths.columns.scaled(name) for name in formulas}
    known = {name: np.array([column, 0 * column]) for name, column in scaled.items()}
    for level in range(1, LEVELS + 1):
        before = {name: table.copy() for name, table in known.items()}
        lookup = partial(_look_up, before)
        for name, formula in formulas.items():
            lacking = np.flatnonzero(np.isnan(before[name][0]))
            found = [paths.find(rule.path, lacking, lookup) for rule in formula.rules]
            _, (values, variances, _) = formula.apply(found, len(lacking))
            settled = settles(formula, variances, level)
            known[name][:, lacking[settled]] = values[settled], variances[settled]
    return known


def _look_up(
    known: Mapping[str, np.ndarray], name: str, entities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return known[name][0, entities], known[name][1, entities]
