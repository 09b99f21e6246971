"""`uamp.propagate`."""

from dataclasses import replace
from typing import Literal

from numpy.typing import ArrayLike

from uamp._util.checks import check_choice
from uamp.graphs.graph import Graph
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model
from uamp.models.receptive.fingerprint import Fingerprint
from uamp.models.receptive.opaque_field import any_field
from uamp.moments.automatic import Automatic
from uamp.moments.expansions.method import UPDATES, Expansion
from uamp.moments.result import Moments, Origin
from uamp.moments.sampling.method import Sampling
from uamp.noise.kinds import GivenNoise

MomentMethod = Automatic | Expansion | Sampling

METHODS: dict[str, MomentMethod] = {
    "auto": Automatic(),
    **{name: Expansion(name) for name in UPDATES},
    "sampling": Sampling(),
    "sampling-cv": Sampling(control_variate=True),
}


def moment_method(method: str | MomentMethod) -> MomentMethod:
    if isinstance(method, MomentMethod):
        return method
    check_choice(method, METHODS, "moment method")
    return METHODS[method]


def propagate(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    *,
    method: str | MomentMethod = "auto",
    nodes: ArrayLike | None = None,
    covariance: Literal["node", "full"] = "node",
) -> Moments:
    """The mean and covariance of `model(graph, features + noise)`, as `Moments`.

    Args:
        features: (nodes, features), the mean of the input.
        method: `auto` takes the cheapest way to standard deviations within 2%. The expansions are `ptpe`,
            `t1`, `t2-tr`, `1d-t1`, `1d-t2-tr` and `1d-t2-gc`. The samplers are `sampling` and `sampling-cv`.
            For other settings, pass an `Automatic`, `Expansion` or `Sampling`.
        nodes: node numbers, names or a boolean mask, to work on their receptive fields only.
        covariance: `full` also gives the covariances between nodes, as `Moments.cov`.
    """
    chosen = moment_method(method)
    check_choice(covariance, ("node", "full"), "covariance")
    field = any_field(model, graph, features, noise, nodes)
    moments = chosen.moments(field, whole=covariance == "full")
    origin = Origin(Fingerprint.of(model, graph, features, field.nodes, field), noise, field)
    return replace(moments, row_kind=model.row_kind, origin=origin)
