"""Regression under Student's t noise, which outliers barely move. A variance is its scale²."""

import numpy as np
from jaxtyping import Float

_FREEDOM = 4  # Degrees of it: the usual choice for robust regression.
_ROUNDS = 12

Vector = Float[np.ndarray, " rows"]


def weights(squares: np.ndarray) -> np.ndarray:
    """What rows count for, given their squared errors over their variances."""
    return (_FREEDOM + 1) / (_FREEDOM + squares)


def losses(errors: Vector, variances: Vector | float) -> Vector:
    """Negative log likelihoods, up to a constant."""
    return (np.log(variances) + (_FREEDOM + 1) * np.log1p(errors**2 / variances / _FREEDOM)) / 2


def regress(
    inputs: Float[np.ndarray, "rows inputs"],
    outputs: Vector,
    sizes: Float[np.ndarray, "rows sizes"],
    floor: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients for outputs ≈ inputs · β, with variance floor + sizes · θ and θ ≥ 0."""
    beta, errors, precisions, theta = np.zeros(0), outputs, np.ones(len(outputs)), None
    for _ in range(_ROUNDS):
        if inputs.shape[1]:
            weighted = inputs.T * precisions
            beta = np.linalg.lstsq(weighted @ inputs, weighted @ outputs)[0]
            errors = outputs - inputs @ beta
        if theta is None:
            theta = (np.abs(errors).mean() ** 2 + floor) / (sizes.sum(axis=0) + 1e-300)
            theta *= len(sizes) / sizes.shape[1] * sizes.any(axis=0)
        for _ in range(2):  # A multiplicative step keeps θ positive.
            variances = floor + sizes @ theta
            precisions = weights(errors**2 / variances) / variances
            theta *= (precisions * errors**2 / variances) @ sizes / (1 / variances @ sizes + 1e-300)
    assert theta is not None
    return beta, theta
