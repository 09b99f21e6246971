"""The probability that noise changes a label, if the logits were Gaussian with their propagated moments."""

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from uamp._util.arithmetic import radius_of
from uamp._util.gaussian import symmetric_root
from uamp.moments.margins import MarginMoments
from uamp.moments.result import Moments
from uamp.specification.margins import Margins

DRAWS = 2**14
_CLOSE = 1e-3  # Where the two bounds differ by a smaller share, no draws are needed.


def flip_probability(moments: Moments, noiseless: Margins) -> Float[np.ndarray, " nodes"]:
    """It lies between the largest of the other classes' chances and their sum. Draws say where."""
    margins = MarginMoments.of(moments, noiseless)
    # An exact tie without noise stays as it is.
    settled = (margins.mean == 0) & (margins.variance == 0)
    each = np.where(settled, 0, special.ndtr(-radius_of(margins.mean, np.sqrt(margins.variance))))
    lowest, highest = each.max(axis=1), each.sum(axis=1).clip(max=1)
    # Draws cannot resolve a smaller probability.
    open_ = np.flatnonzero((highest > (1 + _CLOSE) * lowest) & (highest > 10 / DRAWS))
    probability = highest.copy()
    drawn = _drawn(moments.mean[open_], moments.node_cov[open_], noiseless.label[open_])
    probability[open_] = drawn.clip(lowest[open_], highest[open_])
    return np.where(margins.negative_variance, np.nan, probability)


def _drawn(
    mean: Float[np.ndarray, "nodes classes"],
    cov: Float[np.ndarray, "nodes classes classes"],
    label: Int[np.ndarray, " nodes"],
) -> Float[np.ndarray, " nodes"]:
    """All nodes share the draws, so that none's value depends on which others were asked for."""
    half = np.random.default_rng(0).standard_normal((mean.shape[1], DRAWS // 2))
    normal = np.hstack([half, -half])
    flipped = np.empty(len(mean))
    for node, root in enumerate(symmetric_root(cov)):
        logits = root @ normal + mean[node, :, None]
        flipped[node] = np.mean(logits.max(axis=0) > logits[label[node]])
    return flipped
