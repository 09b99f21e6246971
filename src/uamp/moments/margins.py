"""The mean and variance of each margin under noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool

from uamp.moments.result import Moments
from uamp.specification.claim import Margins, PerMargin, Thresholds


@dataclass(frozen=True, eq=False)
class MarginMoments:
    mean: PerMargin
    variance: PerMargin
    tied: Bool[np.ndarray, " targets"]
    """Without noise, the label shares the top logit with another class."""
    negative_variance: Bool[np.ndarray, " targets"]
    """A truncated method or the control variate gave some margin a negative variance."""

    @classmethod
    def of(cls, moments: Moments, margins: Margins | Thresholds) -> Self:
        own = variance = moments.variance
        if isinstance(margins, Margins):
            top, other, cov = margins.label[:, None], margins.other_classes, moments.node_cov
            node = np.arange(len(top))[:, None]
            own = cov[node, top, top] + cov[node, other, other]
            variance = own - 2 * cov[node, top, other]
        return cls(
            mean=margins.at(moments.mean[:, None])[:, 0],
            variance=variance.clip(min=0),
            tied=(margins.values == 0).any(axis=1),
            # A variance of zero may come out just below it by rounding.
            negative_variance=(variance < -1e-12 * np.abs(own)).any(axis=1),
        )
