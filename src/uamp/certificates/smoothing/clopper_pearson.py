"""The confidence bound behind smoothing. Importing it does not load the samplers."""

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
