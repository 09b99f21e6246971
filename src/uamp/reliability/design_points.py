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
STRIDE, SETTLED, SAME = 4.0, 0.1, 0.75  # Distances.
STEPS, ARRIVED = 14, 0.1  # A descent must leave no more than this share of the margin.
SCOUTS, SCOUT_SCALES, MILD_SCALE = 192, (1.5, 5.0), 2.0
STARTS, ROUNDS = 6, 3
CLOSE, STUCK = 0.3, 0.7  # A draw or a descent that leaves less of a margin casts doubt on a remote risk.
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
    """No design point is near, and no descent or mildly magnified draw has come close to failing."""


def search(state: LimitState, rng: np.random.Generator) -> Search | None:
    """From no noise for each condition, then from magnified draws that fail in a way not yet known.

    None where gradients cannot show the ways, because the margin jumps, or leads to no failure.
    """
    start, scales = state.claim.values[0], np.geomspace(*SCOUT_SCALES, SCOUTS)
    ways, stuck = _descended(state, np.zeros((len(start), state.size)), np.arange(len(start)))
    scouts = state.draw(rng, SCOUTS) * scales[:, None]
    shares = state.margins(scouts) / start
    least = shares.min(axis=1)
    untried, close = least < 0, (least < CLOSE) & (scales <= MILD_SCALE)
    for _ in range(ROUNDS):
        if not len(chosen := np.flatnonzero(untried & ~ways.account_for(scouts))[:STARTS]):
            break
        untried[chosen] = False
        if (crossings := _crossings(state, scouts[chosen])) is None:
            return None
        known, ways = len(ways.duals), ways.joined(_descended(state, *crossings)[0]).distinct()
        if len(ways.duals) <= known:
            break
    # A small region of failure, as at a peak of the output, may show only in a near miss.
    if len(chosen := np.flatnonzero(close & ~ways.account_for(scouts / (1 - CLOSE)))):
        chosen = chosen[least[chosen].argsort()[:STARTS]]
        ways = ways.joined(_descended(state, scouts[chosen], shares[chosen].argmin(axis=1))[0]).distinct()
    remote = not (stuck or close.any() or (ways.distances <= FARTHEST - SAME).any())
    return Search(ways, remote) if len(ways.duals) else None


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


def _descended(
    state: LimitState, starts: Vectors, conditions: Int[np.ndarray, " count"]
) -> tuple[Ways, bool]:
    """Each step goes to the zero of the margin's tangent and, once that is near, partly back to no noise.

    Going all the way back is Hasofer and Lind's iteration, which hops between the sides of a kink.
    It also says whether some descent has got stuck: on a plateau, or with much of its margin gone.
    """
    ways, moving = Ways(*np.zeros((2, *starts.shape))), np.arange(len(starts))
    whole = state.claim.values[0, conditions]
    near, stuck = ARRIVED * whole, np.zeros(len(starts), bool)
    last, strides = np.full(len(starts), np.inf), np.full(len(starts), STRIDE)
    left = starts.any(axis=1).astype(float)  # The share of its start that a point still has.
    for step in range(STEPS):
        old = ways.only(moving)
        points = old.points + left[moving, None] * starts[moving]
        margins, gradients = state.tangents(points, conditions[moving])
        strides[moving[margins > np.maximum(last, near)[moving]]] /= 2
        last[moving], pull = margins, (margins < near[moving]) / (2 + step / 4)
        downhill = Ways.along(state, -gradients)
        stuck[moving] |= (margins < STUCK * whole[moving]) | (downhill.distances == 0)
        lengths = ratio(margins - pull * np.vecdot(gradients, points), -np.vecdot(gradients, downhill.points))
        moves = downhill.scaled(lengths.clip(-strides[moving], strides[moving]))
        new = Ways(*map(np.add, old.scaled(1 - pull), moves))
        new = new.scaled(FARTHEST / new.distances.clip(min=FARTHEST))
        ways.duals[moving], ways.points[moving] = new
        left[moving] *= 1 - pull
        changed = Ways(*map(np.subtract, new, old)).distances > SETTLED
        if not len(moving := moving[changed | (left[moving] > SETTLED)]):
            break
    kept = ((last < near) & (ways.distances > 0)) | (ways.distances > FARTHEST - SAME)
    has_limit = state.claim.rows(conditions[None])[0].any(axis=1)
    return ways.only(kept).distinct(), bool((stuck & has_limit & ~kept).any())
