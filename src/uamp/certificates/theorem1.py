"""The paper's Theorem 1: Cantelli's inequality on each margin, and one global Lipschitz constant."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp.certificates.certificate import Certificate, check_classifier
from uamp.certificates.lipschitz import lipschitz_constant
from uamp.checks import nonnegative_number
from uamp.graph import Graph
from uamp.models.gcn import GCN
from uamp.models.receptive import receptive_field
from uamp.moments.propagation import MomentMethod, moment_method
from uamp.moments.result import Moments
from uamp.noise import Noise


@dataclass(frozen=True, eq=False)
class Margins:
    """The lead of each node's label over each rival class, under noise."""

    nodes: Int[np.ndarray, " nodes"]
    label: Int[np.ndarray, " nodes"]
    mean: Float[np.ndarray, "nodes rivals"]
    variance: Float[np.ndarray, "nodes rivals"]
    tied: Bool[np.ndarray, " nodes"]
    """Without noise, the label shares the top logit with a rival."""
    negative_variance: Bool[np.ndarray, " nodes"]
    """A truncated method or the control variate gave some margin a negative variance."""
    steepness: float
    """The most that a margin changes for each unit of perturbation: `sqrt(2) C` (Eq. 49)."""

    @classmethod
    def of(cls, moments: Moments, logits: Float[np.ndarray, "nodes classes"], lipschitz: float) -> Self:
        count, classes = logits.shape
        label = logits.argmax(axis=1)
        node, top = np.arange(count)[:, None], label[:, None]
        rival = (top + np.arange(1, classes)) % classes
        cov = moments.node_cov
        own = cov[node, top, top] + cov[node, rival, rival]
        variance = own - 2 * cov[node, top, rival]
        return cls(
            moments.nodes,
            label,
            mean=moments.mean[node, top] - moments.mean[node, rival],
            variance=variance.clip(min=0),
            tied=(logits[node, rival] == logits[node, top]).any(axis=1),
            # A variance of zero may come out just below it by rounding.
            negative_variance=(variance < -1e-12 * np.abs(own)).any(axis=1),
            steepness=np.sqrt(2) * lipschitz,
        )

    def radius(self, delta: float, *, published: bool = False) -> Float[np.ndarray, " nodes"]:
        """Eq. 14. The rivals share delta equally; the `published` tables give each of them all of it."""
        share = delta if published else delta / self.mean.shape[1]
        slack = (self.mean - np.sqrt(self.variance * (1 - share) / share)).min(axis=1)
        certified = (slack > 0) & ~self.tied & ~self.negative_variance
        # A network that ignores its input has steepness 0, and its labels an infinite radius.
        with np.errstate(divide="ignore"):
            return np.divide(slack, self.steepness, out=np.zeros_like(slack), where=certified)

    def failure_probability(self, perturbation: float) -> Float[np.ndarray, " nodes"]:
        """Eq. 51, summed over the rivals."""
        lead = self.mean - self.steepness * perturbation
        each = np.divide(self.variance, self.variance + lead**2, out=np.ones_like(lead), where=lead > 0)
        return np.where(self.tied | self.negative_variance, 1.0, each.sum(axis=1).clip(max=1))


@dataclass(frozen=True, kw_only=True)
class Theorem1:
    """Radii from the logits' moments by the method `moments`.

    The theorem is a proof for exact moments. These are approximate or sampled, so it gives an estimate.
    """

    moments: str | MomentMethod = "ptpe"

    def __post_init__(self) -> None:
        moment_method(self.moments)

    def margins(
        self, model: GCN, graph: Graph, features: ArrayLike, noise: Noise, nodes: ArrayLike | None
    ) -> Margins:
        field = receptive_field(model, graph, features, noise, nodes)
        check_classifier(field)
        moments = moment_method(self.moments).moments(field, whole=False)
        return Margins.of(moments, field.logits(), lipschitz_constant(model, graph))

    def certify(
        self,
        model: GCN,
        graph: Graph,
        features: ArrayLike,
        noise: Noise,
        delta: float,
        nodes: ArrayLike | None,
    ) -> Certificate:
        margins = self.margins(model, graph, features, noise, nodes)
        return Certificate(
            method="theorem1",
            guarantee="estimate",
            delta=delta,
            nodes=margins.nodes,
            label=margins.label,
            radius=margins.radius(delta),
        )


def failure_probability(
    model: GCN,
    graph: Graph,
    features: ArrayLike,
    noise: Noise,
    *,
    perturbation: float = 0.0,
    moments: str | MomentMethod = "ptpe",
    nodes: ArrayLike | None = None,
) -> Float[np.ndarray, " nodes"]:
    """Theorem 1 read the other way: a bound on the probability that each node's label changes.

    It covers the noise together with any change to the features of L2 norm up to `perturbation`.
    Like the radius, it is an estimate where the moments are approximate.
    """
    size = nonnegative_number(perturbation, "perturbation")
    return Theorem1(moments=moments).margins(model, graph, features, noise, nodes).failure_probability(size)
