"""Bringing the contents of an earlier format up to today's, with the same scores."""

import numpy as np

from mollifier._runtime.storage import Saved

# What release 1 held in its code, and later releases hold in the file.
_FORMAT_1_CONSTANTS = {
    "rules": {"damping": 0.35, "widest_step": 4096},
    "similar": {"knee": 0.02, "most_members": 5000, "nearest_members": 64, "most_holders": None},
}


def migrated(saved: Saved) -> Saved:
    for format_, upgraded in ((1, _from_format_1), (2, _from_format_2)):
        saved = upgraded(saved) if saved.format == format_ else saved
    return saved


def _from_format_2(saved: Saved) -> Saved:
    """Format 2 kept no tables, so its numbers are learned from its values when asked for.

    Its probabilities were made of other features, so they too are fitted when first needed.
    """
    saved.details["summary"] |= {"calibration": [], "missing": None}
    saved.details["about"] |= {"when": [], "terms": {}}
    return saved._replace(details=saved.details | {"cells": None, "links": None}, format=3)


def _from_format_1(saved: Saved) -> Saved:
    """Format 1 had a sixth prior, which was a weighted sum of the first four, and a calibration."""
    details, tensors, *_ = saved
    evidence = {n: own | _FORMAT_1_CONSTANTS.get(n, {}) for n, own in details["evidence"].items()}
    if "priors" in evidence:
        fitted, weights = tensors.pop("priors/fitted"), tensors["weights"]
        rows = np.minimum(np.arange(max(len(fitted) + 1, len(weights))), len(weights) - 1)
        weights = weights[rows]
        weights[: len(fitted), :4] += weights[: len(fitted), 5:6] * fitted
        tensors["weights"] = np.delete(weights, 5, axis=1)
    details |= {"evidence": evidence, "targets": []}
    details["about"] = {"negatives": [], "texts": {}, "values": {}}
    return Saved(details, tensors, 2)
