"""The lead that a new label needs, to hold in the arithmetic that the user runs the model in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int, Shaped

from uamp.attacks.targets import TargetNetwork
from uamp.models.receptive.opaque_field import Field
from uamp.models.receptive.subgraphs import PerSpec, SpecVectors


@dataclass(frozen=True, eq=False)
class Rounding:
    field: Field
    features: Shaped[np.ndarray, "nodes features"]
    epsilon: float

    def at(self, network: TargetNetwork, point: SpecVectors, label: Int[np.ndarray, " targets"]) -> PerSpec:
        """To first order, how far rounding moves the label's logit and its strongest rival's together.

        Each value is taken to be off by its last place, in the worst direction. Real errors mostly cancel,
        which leaves room for those of long sums.
        """
        logits = network.logits(point)
        classes = np.eye(logits.shape[2])
        own = np.broadcast_to(classes[label, None], logits.shape)
        rival = classes[np.where(own, -np.inf, logits).argmax(axis=2)]
        sizes = np.abs(point) + self._terms[network.sources.rows, None]
        total = (np.abs(logits) * (own + rival)).sum(axis=2)
        for logit in (own.copy(), rival):
            total += network.sensitivity(point, sizes, logit)
        return self.epsilon * total

    @cached_property
    def _terms(self) -> Float[np.ndarray, "sources width"]:
        """Large features may cancel in the first product, but their rounding errors do not."""
        sizes, weight = np.abs(self.features[self.field.sources].astype(float)), self.field.noise.weight
        return sizes if weight is None else sizes @ np.abs(weight)
