"""The learned map from an entity's vector, and its neighbours', to its place in a relation.

A fact is likely if its two ends have nearly the same place. The functions take NumPy's arrays,
to answer, or PyTorch's tensors, to learn.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float32

Array = Any
Parameters = Mapping[str, Array]

SHARPNESS = 20.0  # A cosine times this is a logit.
_WIDTH = 256  # The most numbers in a place.
_HIDDEN = 384  # The most units in the hidden layer.


def initial(
    vectors: Float32[np.ndarray, "entities size"], directions: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """A map under which places are the vectors' leading principal components."""
    size = vectors.shape[1]
    width, hidden = min(_WIDTH, size), min(_HIDDEN, 4 * size)
    components = np.linalg.eigh(vectors.T @ vectors)[1][:, -width:]
    parameters = {
        "linear": np.vstack([components, 0.3 * components]),
        "inner": rng.normal(size=(2 * size, hidden)) * 0.1,
        "outer": np.zeros((hidden, width)),
        "scales": np.ones((directions, width)),
        "gates": np.ones((directions, hidden)),
        "shifts": np.zeros((directions, hidden)),
    }
    return {name: each.astype(np.float32) for name, each in parameters.items()}


def shared(parameters: Parameters, inputs: Array) -> tuple[Array, Array]:
    """The part of the map that no relation changes. An input is a vector and the neighbours'."""
    return inputs @ parameters["linear"], inputs @ parameters["inner"]


def places(parameters: Parameters, linear: Array, inner: Array, direction: int) -> Array:
    """Vectors of length 1 for entities as sources in a direction, from what `shared` gave."""
    hidden = (inner * parameters["gates"][direction] + parameters["shifts"][direction]).clip(0)
    return unit(linear * parameters["scales"][direction] + hidden @ parameters["outer"])


def unit(rows: Array) -> Array:
    """Rows of length 1, or of 0 if they were."""
    return rows * ((rows * rows).sum(1)[:, None] + 1e-12) ** -0.5
