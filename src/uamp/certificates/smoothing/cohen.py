"""Randomized smoothing (Cohen, Rosenfeld and Kolter, 2019), for all nodes in one pass."""

from numpy.typing import ArrayLike
from scipy import special

from uamp._util.checks import nonnegative_number
from uamp.certificates.certificate import Certificate
from uamp.certificates.smoothing.votes import majority
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model
from uamp.models.receptive.fingerprint import Fingerprint
from uamp.models.receptive.opaque_field import any_field
from uamp.noise.kinds import IndependentNoise


def smooth(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    *,
    sigma: float,
    delta: float = 0.05,
    selection_draws: int = 100,
    draws: int = 9_900,
    seed: int = 0,
    nodes: ArrayLike | None = None,
) -> Certificate:
    """Certify the model's majority vote under N(0, sigma^2 I) noise, which is not the model itself.

    `selection_draws` samples choose each node's label, and `draws` fresh ones bound its probability p
    from below with confidence 1 - delta. The radius is `sigma * Phi^-1(p)`. Where p is not above one
    half, the certificate abstains: label -1, radius 0. With the default draws and delta, no radius is above
    3.43 sigma. The noise and the radius cover all of a model's inputs.
    """
    if nonnegative_number(sigma, "sigma") == 0:
        raise UampError("sigma must be positive: smoothing without noise certifies nothing")
    model = as_classifier(model, graph, features)
    model.check_provable()
    noise = dict.fromkeys(model.stack_on(graph).inputs, IndependentNoise(sigma))
    field = any_field(model, graph, features, noise, nodes, cut=False)
    label, probability = majority(field, delta, selection_draws, draws, seed)
    return Certificate(
        method="cohen",
        guarantee="statistical",
        delta=delta,
        nodes=field.nodes,
        row_kind=model.row_kind,
        num_rows=model.num_rows(graph),
        num_labels=model.num_labels,
        fingerprint=Fingerprint.of(model, graph, features, field.nodes, field),
        label=label,
        radius=float(sigma) * special.ndtri(probability.clip(min=0.5)),
    )
