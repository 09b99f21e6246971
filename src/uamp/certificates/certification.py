"""`uamp.certify`."""

from numpy.typing import ArrayLike

from uamp.certificates.certificate import Certificate
from uamp.certificates.linear import Linear
from uamp.certificates.node_lipschitz import NodeLipschitz
from uamp.certificates.theorem1 import Theorem1
from uamp.checks import check_choice, check_delta
from uamp.graph import Graph
from uamp.models.network import Network
from uamp.noise import Noise

Method = Linear | NodeLipschitz | Theorem1

METHODS: dict[str, Method] = {"linear": Linear(), "node-lipschitz": NodeLipschitz(), "theorem1": Theorem1()}


def certify(
    model: Network,
    graph: Graph,
    features: ArrayLike,
    noise: Noise,
    *,
    method: str | Method = "linear",
    delta: float = 0.05,
    nodes: ArrayLike | None = None,
) -> Certificate:
    """How large a change to the features each node's noiseless label survives, on top of the noise.

    Args:
        features: (nodes, features), the mean of the input.
        method: `linear`, which is a proof, or `node-lipschitz` or `theorem1`, which are estimates. `Linear`,
            `NodeLipschitz` and `Theorem1` hold their settings.
        delta: the probability over the noise that the claim fails, for one node.
        nodes: node numbers or a boolean mask, to work on their receptive fields only.
    """
    check_delta(delta)
    if not isinstance(method, Method):
        check_choice(method, METHODS, "certificate")
        method = METHODS[method]
    certificate = method.certify(model, graph, features, noise, delta, nodes)
    return model.marked(certificate)
