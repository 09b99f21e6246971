"""The certificates `theorem1` and `node-lipschitz`, which differ only in their Lipschitz constants."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, final

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from uamp._util.checks import nonnegative_number
from uamp.certificates.certificate import Guarantee
from uamp.certificates.lipschitz.global_constant import lipschitz_constant
from uamp.certificates.lipschitz.node_constants import node_constants
from uamp.certificates.lipschitz.theorem1 import Constants, certified_radius, failure_bound, margin_constant
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model
from uamp.models.receptive.field import ReceptiveField, receptive_field
from uamp.moments.margins import MarginMoments
from uamp.moments.propagation import MomentMethod, moment_method
from uamp.noise.kinds import GivenNoise
from uamp.specification.claim import Margins


@dataclass(frozen=True, kw_only=True)
class MomentCertificate(ABC):
    name: ClassVar[str]
    guarantee: ClassVar[Guarantee] = "estimate"
    norm: ClassVar[float] = 2
    moments: str | MomentMethod = "auto"

    def __post_init__(self) -> None:
        moment_method(self.moments)

    @abstractmethod
    def lipschitz(self, model: Model, graph: Graph, field: ReceptiveField, margins: Margins) -> Constants: ...

    def radii(
        self,
        model: Model,
        graph: Graph,
        features: np.ndarray,
        field: ReceptiveField,
        margins: Margins,
        delta: float,
    ) -> Float[np.ndarray, " nodes"]:
        return certified_radius(
            self.noisy(field, margins), self.lipschitz(model, graph, field, margins), delta
        )

    def noisy(self, field: ReceptiveField, margins: Margins) -> MarginMoments:
        return MarginMoments.of(moment_method(self.moments).moments(field, whole=False), margins)


@final
@dataclass(frozen=True, kw_only=True)
class Theorem1(MomentCertificate):
    """The paper's Theorem 1: radii from the logits' moments and one Lipschitz constant for the whole network.

    The theorem is a proof for exact moments. These are approximate or sampled, so it gives an estimate.
    The radius is 0 for a tie or a negative variance of a margin, and infinite if the constant is 0.

    Args:
        moments: any `method` of `propagate`.
    """

    name: ClassVar[str] = "theorem1"

    def lipschitz(self, model: Model, graph: Graph, field: ReceptiveField, margins: Margins) -> Constants:
        return margin_constant(lipschitz_constant(model, graph))


@final
@dataclass(frozen=True, kw_only=True)
class NodeLipschitz(MomentCertificate):
    """As `Theorem1`, with a smaller constant for each node and class. It gives an estimate too."""

    name: ClassVar[str] = "node-lipschitz"

    def lipschitz(self, model: Model, graph: Graph, field: ReceptiveField, margins: Margins) -> Constants:
        return node_constants(model.form_on(graph), field, margins)


def failure_probability(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    *,
    perturbation: float = 0.0,
    moments: str | MomentMethod = "auto",
    nodes: ArrayLike | None = None,
) -> Float[np.ndarray, " nodes"]:
    """For each node, a bound on the probability that its label changes, by the paper's Theorem 1.

    Like the radius of `Theorem1`, it is an estimate where the moments are approximate.

    Args:
        perturbation: the bound covers the noise together with any change to the features up to this L2 norm.
        moments: any `method` of `propagate`.
    """
    size = nonnegative_number(perturbation, "perturbation")
    model = as_classifier(model, graph, features)
    method, field = Theorem1(moments=moments), receptive_field(model, graph, features, noise, nodes)
    margins = Margins(field.logits())
    return failure_bound(method.noisy(field, margins), method.lipschitz(model, graph, field, margins), size)
