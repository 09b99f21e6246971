"""From the errors of a uniform sample of nodes to those of the rest.

docs/methods/transductive.md has the proofs.
"""

from bisect import bisect_right

import numpy as np
from jaxtyping import Float
from scipy import stats


def tail_bound(errors: int, held_out: int, test: int, delta: float) -> float:
    """The exact bound on the test error without noise, given `errors` misclassified held-out nodes.

    It takes the largest total of errors for which so few held-out ones have a probability above delta.
    """

    def implausible(wrong: int) -> bool:
        return bool(_error_cdf(wrong, held_out, test)[errors] <= delta)

    return bisect_right(range(errors + 1, errors + test + 1), False, key=implausible) / test


def shortfall_bound(errors: float, held_out: int, test: int, delta: float) -> float:
    """The bound where each node has an error probability, and the held-out ones sum to at most `errors`.

    The proof of `tail_bound` does not cover this case, so the mean below the quantile replaces the quantile.
    """

    def shortfall(wrong: int) -> float:
        """The mean of the lowest share delta of the held-out error counts."""
        return float((1 - _error_cdf(wrong, held_out, test)[:-1] / delta).clip(min=0).sum())

    if errors >= held_out:
        return 1.0
    wrong = bisect_right(range(held_out + test), errors, key=shortfall) - 1
    below, above = shortfall(wrong), shortfall(wrong + 1)
    total = wrong + (errors - below) / (above - below)
    return min(1.0, (total - errors) / test)


def _error_cdf(wrong: int, held_out: int, test: int) -> Float[np.ndarray, " held_out+1"]:
    """The probability that at most 0, 1, ... of the `wrong` nodes are held out."""
    # SciPy's logarithm is far faster than its `pmf` and `cdf`.
    log_pmf = stats.hypergeom.logpmf(np.arange(held_out + 1), held_out + test, wrong, held_out)
    return np.exp(log_pmf).cumsum()
