"""Draw in rounds until the estimated error is within the tolerance."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from uamp._util.progress import progress
from uamp.moments.adaptive.changes import Streams
from uamp.moments.adaptive.estimate import Estimate
from uamp.moments.result import Accuracy, Moments

MEAN_ALLOWANCE = np.sqrt(2)  # Plain draws of a Gaussian miss the mean by so much more than the deviation.
MOST_GROWTH = 4  # In one round. An early estimate of the error can be far too high.
OVERSHOOT = 1.03  # It spares a last round of a few draws.
MOST_DRAWS = 16  # Times what a Gaussian needs. Rare events could otherwise keep it going for ever.
LEAST_DRAWS = 32
LEAST_NUMBERS = 2**14  # An error is estimated from all outputs' draws, so few independent ones need more.
OWN_ALLOWANCE = 2.5  # A single output may miss the tolerance by this factor.


class Stopping(NamedTuple):
    tolerance: float
    least: int = LEAST_DRAWS
    """Draws or pairs."""

    @property
    def gaussian_draws(self) -> float:
        """So many plain draws give a Gaussian's standard deviation to the tolerance."""
        return 1 / (2 * self.tolerance**2)

    @property
    def least_plain(self) -> int:
        return max(self.least, int(self.gaussian_draws / 2))

    @property
    def most(self) -> int:
        return MOST_DRAWS * max(2 * LEAST_DRAWS, int(self.gaussian_draws))

    def least_pairs(self, dimension: float) -> int:
        return max(self.least, int(min(LEAST_NUMBERS / dimension, self.gaussian_draws / 4)))

    def is_open(self, moments: Moments) -> Bool[np.ndarray, " nodes"]:
        """The nodes with an output whose own error is too large, and those that no draw has moved."""
        error = moments.relative_error
        assert error is not None
        return (error > OWN_ALLOWANCE * self.tolerance) | ~moments.variance.any(axis=1)

    def excess(self, accuracy: Accuracy) -> float:
        """Above 1, the tolerance is missed."""
        return max(accuracy.std, accuracy.mean / MEAN_ALLOWANCE) / self.tolerance

    def refine(self, estimate: Estimate, more: Callable[[int], Iterable[Streams]], least: int) -> None:
        """`more(count)` gives at least so many new draws or pairs."""
        wanted = least
        while True:
            with progress("sampling", wanted - estimate.count, "draws") as advance:
                for streams in more(wanted - estimate.count):
                    estimate.add(streams)
                    advance(streams[0].shape[1])
            excess = self.excess(estimate.errors()[0])
            needed = int(estimate.count * min(OVERSHOOT * excess**2, MOST_GROWTH)) + 1 if excess > 1 else 0
            wanted = min(self.most, max(needed, self.least_pairs(estimate.dimension)))
            if wanted <= estimate.count:
                return
