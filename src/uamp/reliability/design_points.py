"""The search for the ways in which one target can fail.

A way's design point is its likeliest failing noise. It is held as a vector a, and lies at `C a` for the
noise's covariance C. Its distance from no noise, in standard deviations, is `sqrt(a' C a)`.
"""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp._util.arithmetic import ratio
from uamp._util.gaussian import clipped_root
from uamp.reliability.limit_state import LimitState, Vectors

FARTHEST = 8.0  # Standard deviations. A plane so far away is crossed with the probability 6e-16.
STEPS, SETTLED, SAME = 10, 0.1, 0.75  # The last two are distances.
SCOUTS, SCOUT_SCALES, MILD_SCALE = 192, (1.5, 5.0), 2.0
STARTS, ROUNDS = 6, 3
HALVINGS, JUMP = 16, 0.2  # A margin jumps if it loses this share of its size over the last half.

Distances = Float[np.ndarray, " count"]


class Ways(NamedTuple):
    duals: Vectors
    points: Vectors

    @classmethod
    def along(cls, state: LimitState, directions: Vectors) -> Self:
        """At the distance 1, or at 0 where the noise has no part in a direction."""
        points = state.times_cov(directions)
        lengths = clipped_root(np.vecdot(directions, points))[:, None]
        return cls(ratio(directions, lengths), ratio(points, lengths))

    @property
    def distances(self) -> Distances:
        return clipped_root(np.vecdot(self.duals, self.points))

    def only(self, kept: np.ndarray) -> "Ways":
        return Ways(self.duals[kept], self.points[kept])

    def scaled(self, factors: Distances) -> "Ways":
        return Ways(self.duals * factors[:, None], self.points * factors[:, None])

    def joined(self, other: "Ways") -> "Ways":
        return Ways(*map(np.vstack, zip(self, other, strict=True)))

    def distinct(self) -> "Ways":
        products, kept = self.duals @ self.points.T, np.zeros(len(self.duals), bool)
        gaps = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
        for way in products.diagonal().argsort():
            kept[way] = (gaps[way, kept] > SAME**2).all()
        return self.only(kept)

    def account_for(self, noise: Vectors) -> Bool[np.ndarray, " count"]:
        """Whether each lies about as far out as some design point, in that point's direction."""
        return (noise @ self.duals.T > 0.8 * self.distances**2).any(axis=1)


class Search(NamedTuple):
    ways: Ways
    looks_remote: bool
    """No design point is near, and no mildly magnified noise has failed."""


def search(state: LimitState, rng: np.random.Generator) -> Search | None:
    """From no noise for each condition, then from magnified draws that fail in a way not yet known.

    None where gradients cannot show the ways, because the margin jumps or has no slope.
    """
    conditions = np.arange(state.claim.values.shape[1])
    ways = _descended(state, np.zeros((len(conditions), state.size)), conditions)
    scales = np.geomspace(*SCOUT_SCALES, SCOUTS)
    scouts = state.draw(rng, SCOUTS) * scales[:, None]
    failed = state.margins(scouts).min(axis=1) < 0
    untried = failed.copy()
    for _ in range(ROUNDS):
        if not len(chosen := np.flatnonzero(untried & ~ways.account_for(scouts))[:STARTS]):
            break
        untried[chosen] = False
        if (crossings := _crossings(state, scouts[chosen])) is None:
            return None
        known, ways = len(ways.duals), ways.joined(_descended(state, *crossings)).distinct()
        if len(ways.duals) <= known:
            break
    if failed.any() and not len(ways.duals):
        return None
    return Search(ways, (ways.distances > FARTHEST - 0.5).all() and not failed[scales <= MILD_SCALE].any())


def _crossings(state: LimitState, failing: Vectors) -> tuple[Vectors, Int[np.ndarray, " count"]] | None:
    """Where a margin reaches 0 on the line to each, and whose. Beyond there, it may have no slope."""
    outside, start = np.ones(len(failing)), state.claim.values[0]
    inner, outer = np.tile(start, (len(failing), 1)), state.margins(failing)
    for step in 0.5 ** np.arange(1, HALVINGS + 1):
        margins = state.margins(failing * (outside - step)[:, None])
        fails = margins.min(axis=1) < 0
        outside[fails] -= step
        outer[fails], inner[~fails] = margins[fails], margins[~fails]
    conditions = outer.argmin(axis=1)
    if ((inner - outer)[np.arange(len(failing)), conditions] > JUMP * start[conditions]).any():
        return None
    return failing * outside[:, None], conditions


def _descended(state: LimitState, starts: Vectors, conditions: Int[np.ndarray, " count"]) -> Ways:
    """Hasofer and Lind's iteration, which moves to the nearest zero of the margin's tangent.

    Its steps shrink, or it would hop between the two sides of a ReLU's kink.
    """
    ways, moving = Ways(np.zeros(starts.shape), starts.copy()), np.arange(len(starts))
    for step in range(STEPS):
        margins, gradients = state.tangents(ways.points[moving], conditions[moving])
        downhill = Ways.along(state, -gradients)
        slopes = -np.vecdot(gradients, downhill.points)
        distances = ratio(margins - np.vecdot(gradients, ways.points[moving]), slopes).clip(1, FARTHEST)
        # Without a slope, a point stays if it fails, and is dropped if it does not.
        flat = slopes == 0
        ways.duals[moving[flat & (margins >= 0)]] = 0
        moving, goal = moving[~flat], downhill.scaled(distances).only(~flat)
        change = Ways(goal.duals - ways.duals[moving], goal.points - ways.points[moving])
        ways.duals[moving] += change.duals * (share := 1 / max(1, 0.5 + step / 2))
        ways.points[moving] += change.points * share
        if step:
            moving = moving[(share * change.distances > SETTLED) & (distances[~flat] < FARTHEST)]
        if not len(moving):
            break
    return ways.only(ways.distances > 0).distinct()
