"""Draw in rounds until the estimated error is within the tolerance."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from uamp._util.progress import progress
from uamp.moments.adaptive.changes import Streams
from uamp.moments.adaptive.estimate import Estimate
from uamp.moments.result import Accuracy

MEAN_ALLOWANCE = np.sqrt(2)  # Plain draws of a Gaussian miss the mean by so much more than the deviation.
MOST_GROWTH = 4  # In one round. An early estimate of the error can be far too high.
OVERSHOOT = 1.03  # It spares a last round of a few draws.
MOST_DRAWS = 16  # Times what a Gaussian needs. Rare events could otherwise keep it going for ever.
LEAST_DRAWS = 32
LEAST_NODE_DRAWS = 2**14  # An error is estimated from all nodes' draws, so few nodes need more of them.


class Stopping(NamedTuple):
    tolerance: float

    @property
    def gaussian_draws(self) -> float:
        """So many plain draws give a Gaussian's standard deviation to the tolerance."""
        return 1 / (2 * self.tolerance**2)

    @property
    def least_plain(self) -> int:
        return max(LEAST_DRAWS, int(self.gaussian_draws / 2))

    def least_pairs(self, nodes: int) -> int:
        return max(LEAST_DRAWS, min(LEAST_NODE_DRAWS // nodes, self.least_plain // 2))

    def excess(self, accuracy: Accuracy) -> float:
        """Above 1, the tolerance is missed."""
        return max(accuracy.std, accuracy.mean / MEAN_ALLOWANCE) / self.tolerance

    def refine(self, estimate: Estimate, more: Callable[[int], Iterable[Streams]], least: int) -> Accuracy:
        """`more(count)` gives at least so many new draws or pairs."""
        wanted, most = least, 2 * MOST_DRAWS * self.least_plain
        while True:
            with progress("sampling", wanted - estimate.count, "draws") as advance:
                for streams in more(wanted - estimate.count):
                    estimate.add(streams)
                    advance(streams[0].shape[1])
            excess = self.excess(accuracy := estimate.accuracy())
            if excess <= 1 or estimate.count >= most:
                return accuracy
            wanted = min(most, int(estimate.count * min(OVERSHOOT * excess**2, MOST_GROWTH)) + 1)
