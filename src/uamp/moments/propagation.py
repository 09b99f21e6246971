"""`uamp.propagate`."""

from typing import Literal

from numpy.typing import ArrayLike

from uamp.checks import check_choice
from uamp.graph import Graph
from uamp.models.network import Network
from uamp.models.receptive import receptive_field
from uamp.moments.expansions import RULES, Expansion
from uamp.moments.result import Moments
from uamp.moments.sampling import Sampling
from uamp.noise import Noise

MomentMethod = Expansion | Sampling

METHODS: dict[str, MomentMethod] = {
    **{name: Expansion(name) for name in RULES},
    "sampling": Sampling(),
    "sampling-cv": Sampling(control_variate=True),
}


def moment_method(method: str | MomentMethod) -> MomentMethod:
    if isinstance(method, MomentMethod):
        return method
    check_choice(method, METHODS, "moment method")
    return METHODS[method]


def propagate(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    noise: Noise,
    *,
    method: str | MomentMethod = "ptpe",
    nodes: ArrayLike | None = None,
    covariance: Literal["node", "full"] = "node",
) -> Moments:
    """The mean and covariance of `model(graph, features + noise)`.

    Args:
        features: (nodes, features), the mean of the input.
        method: `t1`, `t2-tr`, `1d-t1`, `1d-t2-tr`, `1d-t2-gc`, `ptpe`, `sampling` or `sampling-cv`;
            or an `Expansion` or `Sampling` with settings of its own.
        nodes: node numbers or a boolean mask, to work on their receptive fields only.
        covariance: `full` also gives the covariances between nodes, as `Moments.cov`.
    """
    chosen = moment_method(method)
    check_choice(covariance, ("node", "full"), "covariance")
    field = receptive_field(model, graph, features, noise, nodes)
    return model.marked(chosen.moments(field, whole=covariance == "full"))
