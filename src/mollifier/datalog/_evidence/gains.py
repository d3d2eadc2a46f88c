"""Judging by validation facts whether more work would pay."""

import numpy as np
from jaxtyping import Float


def hoped_for(gains: Float[np.ndarray, " queries"]) -> float:
    """The mean gain plus its standard error, so that few facts give the benefit of the doubt."""
    return float(gains.mean() + gains.std() / np.sqrt(len(gains)))
