"""How far one method's moments are from a reference."""

import numpy as np
from jaxtyping import Float

from uamp._util.gaussian import bures_from_roots, clipped_root
from uamp.moments.result import Moments

MAX_FULL_W2_SIZE = 4096  # A limit on nodes x classes. W2 between whole matrices has a cubic cost.


def moment_errors(moments: Moments, reference: Moments) -> dict[str, float | int | str | None]:
    """The paper's three errors, counts of what is not a valid covariance, and the reference's own error.

    `cov_frobenius` is None unless both have the whole matrix. W2 uses it up to `MAX_FULL_W2_SIZE`,
    and otherwise only the variances, as the paper does on its large graphs.
    """
    mean_l2 = float(np.linalg.norm(moments.mean - reference.mean))
    spreads, cov_frobenius = (moments.variance.ravel(), reference.variance.ravel()), None
    if moments.cov is not None and reference.cov is not None:
        cov_frobenius = _frobenius_distance(moments.cov, reference.cov)
        if len(moments.cov) <= MAX_FULL_W2_SIZE:
            spreads = moments.cov, reference.cov
    bures, clipped = bures_distance(*spreads)
    standard_errors = reference.standard_error._asdict() if reference.standard_error else {}
    return {
        "mean_l2": mean_l2,
        "cov_frobenius": cov_frobenius,
        "node_cov_frobenius": float(np.linalg.norm(moments.node_cov - reference.node_cov)),
        "w2": float(np.hypot(mean_l2, bures)),
        "w2_covariance": "full" if spreads[0].ndim == 2 else "diagonal",
        "clipped_eigenvalues": clipped,
        "negative_variances": _count_negative(moments.variance),
        **{f"reference_se_{name}": error for name, error in standard_errors.items()},
    }


def bures_distance(
    first: Float[np.ndarray, "size *size"], second: Float[np.ndarray, "size *size"]
) -> tuple[float, int]:
    """W2 between centred Gaussians with these covariances, or these variances if they are vectors.

    Negative eigenvalues are clipped to zero, and those of `first` are counted.
    """
    if first.ndim == 1:
        return float(np.linalg.norm(clipped_root(first) - clipped_root(second))), _count_negative(first)
    (values, vectors), (other_values, other_vectors) = np.linalg.eigh(first), np.linalg.eigh(second)
    distance = bures_from_roots(vectors * clipped_root(values), other_vectors * clipped_root(other_values))
    return float(distance), _count_negative(values)


def _count_negative(values: np.ndarray) -> int:
    """Count the negative values, except zeros that rounding pushed below zero."""
    return int(np.sum(values < -1e-12 * np.abs(values).max()))


def _frobenius_distance(
    first: Float[np.ndarray, "size size"], second: Float[np.ndarray, "size size"]
) -> float:
    """`||first - second||_F`, row by row because a third matrix may not fit in memory."""
    return float(np.linalg.norm([np.linalg.norm(a - b) for a, b in zip(first, second, strict=True)]))
