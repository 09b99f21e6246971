"""`uamp.certify`."""

from numpy.typing import ArrayLike

from uamp._util.checks import check_choice, check_delta
from uamp.certificates.certificate import Certificate
from uamp.certificates.linear.method import Linear
from uamp.certificates.lipschitz.methods import MomentCertificate, NodeLipschitz, Theorem1
from uamp.certificates.quadratic.method import Quadratic
from uamp.certificates.sampled import Sampled
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier, without_threshold
from uamp.models.architectures.imported import ImportedModel
from uamp.models.architectures.opaque import OpaqueModel
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import receptive_field
from uamp.models.receptive.fingerprint import Fingerprint
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, IndependentNoise
from uamp.specification.claim import claim_for

Method = Linear | Quadratic | Sampled | NodeLipschitz | Theorem1

METHODS: dict[str, Method] = {
    "linear": Linear(),
    "quadratic": Quadratic(),
    "sampled": Sampled(),
    "node-lipschitz": NodeLipschitz(),
    "theorem1": Theorem1(),
}


def certify(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    *,
    method: str | Method = "linear",
    delta: float = 0.05,
    nodes: ArrayLike | None = None,
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
) -> Certificate:
    """A `Certificate`: how large a change to the features each node's label survives, on top of the noise.

    For a multi-label model, all of a node's labels survive it. For a regression, the limits hold.

    Args:
        features: (nodes, features), the mean of the input, or a dict with a matrix for each named input.
        method: `linear` is a proof, and `quadratic` a tighter and slower one. `sampled` is a statistical
            claim for any noise. `node-lipschitz` and `theorem1` are estimates. For other settings, pass a
            `Linear`, `Quadratic`, `Sampled`, `NodeLipschitz` or `Theorem1`.
        delta: the probability over the noise that the claim fails, for one node.
        nodes: node numbers, names or a boolean mask, to work on their receptive fields only.
        below, above: for a regression, the limits that an output must not pass. Each is a number, or has one
            for each output, for each node of the graph, or for both. An infinite one is no limit.
    """
    check_delta(delta)
    if not isinstance(method, Method):
        check_choice(method, METHODS, "certificate")
        method = METHODS[method]
    prepared = as_classifier if isinstance(method, MomentCertificate) else without_threshold
    model = prepared(model, graph, features)
    model.check_provable()
    features = model.shaped_features(graph, features)
    drawn = isinstance(method, Sampled)
    field = receptive_field(model, graph, features, IndependentNoise(0) if drawn else noise, nodes)
    claim = claim_for(model, graph, field.nodes, field.logits(), below=below, above=above)
    problem: tuple = model, graph, features, field, claim, delta, *[noise] * drawn
    radius, proved_by = (
        method.prove(*problem) if isinstance(method, Quadratic) else (method.radii(*problem), None)
    )
    return Certificate(
        method=method.name,
        guarantee=method.guarantee,
        delta=delta,
        confidence=method.confidence if isinstance(method, Sampled) else None,
        nodes=field.nodes,
        row_kind=model.row_kind,
        num_rows=model.num_rows(graph),
        num_labels=model.num_labels,
        fingerprint=Fingerprint.of(model, graph, features, field.nodes, field),
        label=claim.label,
        holds=claim.holds if model.regression else None,
        radius=radius,
        proved_by=proved_by,
        norm=float(method.norm),
    )


def strongest_method(
    model: Model, graph: Graph, features: GivenFeatures, noise: GivenNoise, nodes: ArrayLike | None = None
) -> str | None:
    """`linear` if it can prove this model under this noise, or else `sampled`. None leaves only smoothing."""
    model = ready_model(model, graph, features)
    if isinstance(model, OpaqueModel) or model.unchecked_import:
        return None
    if isinstance(noise, EdgeNoise):
        bound = isinstance(model, ImportedModel) and model.why_bound
        lacks_rows = model.row_kind == "edge" or (noise.add and model.stack_on(graph).has_edges)
        return None if bound or lacks_rows else Sampled.name
    field = receptive_field(model, graph, features, noise, nodes)
    if field.form.beyond_activations and field.is_noisy:
        return Sampled.name
    try:
        if field.noise.law:
            field.noise.law.tail_bound()
    except UampError:
        return Sampled.name
    return Linear.name
