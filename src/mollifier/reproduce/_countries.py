"""The measure of the Countries tasks (§4.4.1.2)."""

import numpy as np
from jaxtyping import Bool, Float

from mollifier import datalog
from mollifier._runtime.datasets import fetch
from mollifier._runtime.files import read_text
from mollifier.datalog._language.syntax import Atom, Variable

METRIC = "average precision"


def average_precision(model: datalog.Model, split: str) -> float:
    """Pooled over the regions and the countries of a `split`, which is "dev" or "test"."""
    countries, regions = (
        read_text(fetch(f"countries/{n}.txt")).split() for n in (split, "regions")
    )
    true = set(datalog.read(fetch("countries/countries.nl")))
    queries = [str(Atom("locatedIn", (country, Variable("X")))) for country in countries]
    scores = model.scores(queries)[:, [model.entities.index(region) for region in regions]]
    labels = [(country, "locatedIn", region) in true for country in countries for region in regions]
    return pooled_precision(scores.ravel(), np.array(labels))


def pooled_precision(
    scores: Float[np.ndarray, " pairs"], true: Bool[np.ndarray, " pairs"]
) -> float:
    """The mean, over true pairs, of the share that is true among those that score as well."""
    as_good = scores >= scores[true, None]
    return float(np.mean((as_good & true).sum(1) / as_good.sum(1)))
