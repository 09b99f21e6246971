"""The paper's Theorem 1: Cantelli's inequality on each margin, and one global Lipschitz constant."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, final

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from uamp.certificates.certificate import Certificate, check_classifier
from uamp.certificates.contest import Contest
from uamp.certificates.lipschitz import lipschitz_constant
from uamp.certificates.margins import Margins, global_steepness
from uamp.checks import nonnegative_number
from uamp.graph import Graph
from uamp.models.network import Network
from uamp.models.receptive import ReceptiveField, receptive_field
from uamp.moments.propagation import MomentMethod, moment_method
from uamp.noise import Noise


@dataclass(frozen=True, kw_only=True)
class MomentCertificate(ABC):
    """Radii from the logits' moments, and from a bound on how steep each margin is."""

    name: ClassVar[str]
    moments: str | MomentMethod = "ptpe"

    def __post_init__(self) -> None:
        moment_method(self.moments)

    @abstractmethod
    def steepness(
        self, model: Network, graph: Graph, field: ReceptiveField, contest: Contest
    ) -> Float[np.ndarray, "#nodes #rivals"]: ...

    def margins(
        self, model: Network, graph: Graph, features: ArrayLike, noise: Noise, nodes: ArrayLike | None
    ) -> Margins:
        field = receptive_field(model, graph, features, noise, nodes)
        check_classifier(field)
        moments = moment_method(self.moments).moments(field, whole=False)
        contest = Contest(field.logits())
        return Margins.of(moments, contest, self.steepness(model, graph, field, contest))

    def certify(
        self,
        model: Network,
        graph: Graph,
        features: ArrayLike,
        noise: Noise,
        delta: float,
        nodes: ArrayLike | None,
    ) -> Certificate:
        margins = self.margins(model, graph, features, noise, nodes)
        return Certificate(
            method=self.name,
            guarantee="estimate",
            delta=delta,
            nodes=margins.nodes,
            label=margins.label,
            radius=margins.radius(delta),
        )


@final
@dataclass(frozen=True, kw_only=True)
class Theorem1(MomentCertificate):
    """Radii from the logits' moments by the method `moments`.

    The theorem is a proof for exact moments. These are approximate or sampled, so it gives an estimate.
    """

    name: ClassVar[str] = "theorem1"

    def steepness(
        self, model: Network, graph: Graph, field: ReceptiveField, contest: Contest
    ) -> Float[np.ndarray, "1 1"]:
        return global_steepness(lipschitz_constant(model, graph))


def failure_probability(
    model: Network,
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
