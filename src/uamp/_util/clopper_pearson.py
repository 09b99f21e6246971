"""Confidence bounds for a probability that was counted in draws."""

import numpy as np
from jaxtyping import Float, Int
from scipy import special


def clopper_pearson_lower(
    successes: Int[np.ndarray, " nodes"], trials: int, delta: float
) -> Float[np.ndarray, " nodes"]:
    """The exact one-sided lower confidence bound of a binomial probability."""
    return np.where(
        successes > 0, special.betaincinv(successes.clip(min=1), trials - successes + 1, delta), 0
    )


def clopper_pearson(
    successes: Int[np.ndarray, " nodes"], trials: int, tail: float
) -> tuple[Float[np.ndarray, " nodes"], Float[np.ndarray, " nodes"]]:
    """Both ends. Each errs with at most the probability `tail`."""
    failures = clopper_pearson_lower(trials - successes, trials, tail)
    return clopper_pearson_lower(successes, trials, tail), 1 - failures
