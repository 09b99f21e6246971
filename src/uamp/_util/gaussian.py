"""The normal density, and roots of covariances. No covariance is inverted, so they may be singular."""

import numpy as np
from jaxtyping import Float

Matrices = Float[np.ndarray, "*batch size size"]


def normal_pdf(z: Float[np.ndarray, "*entries"]) -> Float[np.ndarray, "*entries"]:
    # The density is zero in float64 beyond 40, and the clip keeps the square finite.
    return np.exp(-0.5 * z.clip(-40, 40) ** 2) / np.sqrt(2 * np.pi)


def clipped_root(values: Float[np.ndarray, "*entries"]) -> Float[np.ndarray, "*entries"]:
    return np.sqrt(values.clip(min=0))


def symmetric_root(cov: Matrices) -> Matrices:
    """The symmetric square root. Unlike a Cholesky factor, it exists for singular matrices."""
    values, vectors = np.linalg.eigh(cov)
    return (vectors * clipped_root(values)[..., None, :]) @ vectors.mT


def bures_from_roots(f: Matrices, g: Matrices) -> Float[np.ndarray, "*batch"]:
    """W2 between N(0, A) and N(0, B), with `A = F F'` and `B = G G'`: `sqrt(tr A + tr B - 2 ||F' G||_*)`."""
    traces = np.sum(f**2, axis=(-2, -1)) + np.sum(g**2, axis=(-2, -1))
    return clipped_root(traces - 2 * np.linalg.matrix_norm(f.mT @ g, ord="nuc"))
