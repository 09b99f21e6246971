"""`uamp.explain`: where the variance of a node's margin comes from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.arithmetic import ratio
from uamp._util.checks import check_count, check_no_overflow
from uamp._util.frames import RowKind, Rows, frame
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.form.evaluation import Gradient, Recording
from uamp.models.form.operations import Entrywise
from uamp.models.form.walk import backward, forward
from uamp.models.model import Model, ready_model
from uamp.models.receptive.chunking import chunk_bytes, subgraph_chunks
from uamp.models.receptive.field import ReceptiveField, centred
from uamp.models.receptive.opaque_field import Field, OpaqueField, any_field
from uamp.models.receptive.subgraphs import Subgraphs
from uamp.noise.edges import EdgeNoise
from uamp.noise.field import NoiseField
from uamp.noise.kinds import Noise
from uamp.specification.claim import Margins

if TYPE_CHECKING:
    from pandas import DataFrame

SLOPE_DRAWS, COVARIANCE_DRAWS = 128, 2048

Specification = Float[np.ndarray, "targets classes"]
"""For each target, the combination of its outputs to explain."""
OnRows = tuple[Int[np.ndarray, " rows"], Float[np.ndarray, "rows features"]]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Explanation(Rows):
    """The variance of one node's margin, split by the input feature and by the node that it comes from.

    Each split sums to 1, or is all 0 if no noise reaches the margin. Under correlated noise, a share is
    negative where that noise cancels other noise.
    """

    node: int
    """The node that is explained."""
    label: int | None
    """Its noiseless prediction, or None for a regression model."""
    output: int
    """The margin is the label's lead over this class. For a regression model, this output is explained."""
    variance: float
    """The variance that is split."""
    by_feature: Float[np.ndarray, " features"]
    """Each feature's share, summed over the nodes."""
    by_node: Float[np.ndarray, " nodes"]
    """Each node's share, summed over its features."""
    approximation: str | None
    """What stood in for the model or the noise, or None if the split is exact."""
    row_kind: RowKind = "node"
    """What `node` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""

    def to_frame(self) -> "DataFrame":
        """The shares that are not 0, the largest first: `by` is feature or node, and `number` says which."""
        by = np.repeat(["feature", "node"], [len(self.by_feature), len(self.by_node)])
        number = np.r_[: len(self.by_feature), : len(self.by_node)]
        table = frame({"by": by, "number": number, "share": np.r_[self.by_feature, self.by_node]})
        return table[table["share"] != 0].sort_values("share", ascending=False, ignore_index=True)

    def _heading(self) -> str:
        what = f"output {self.output}" if self.label is None else f"lead of {self.label} over {self.output}"
        whose, how = f"{self.row_kind} {self.node}", self.approximation or "exact"
        return f"Variance {self.variance:.4g} of {whose}'s {what} ({how})"


def explain(
    model: Model,
    graph: Graph,
    features: ArrayLike,
    noise: Noise,
    node: int | str,
    *,
    output: int | None = None,
) -> Explanation:
    """Split the variance of a node's margin by input feature and by neighbour.

    An entry's part is its covariance with the margin, times the margin's slope in it. That is exact for a
    linear model. Any other is linearised first, and `approximation` says how.

    Args:
        node: a node's number or name. For a pooled model, a graph's number.
        output: the class that the label is compared with, or None for the runner-up. For a regression
            model, the output to explain, or None for the first.
    """
    if np.ndim(node) or isinstance(node, bool):
        raise UampError(f"node must be one node's number or name, not {node!r:.40}")
    field = explainable_field(model, graph, features, noise, [node])
    logits, regression = field.logits(), model.regression
    label = None if regression else int(logits.argmax())
    if output is None:
        output = 0 if regression else int(Margins(logits).runner_up[0])
    check_count(output, "output", minimum=0)
    if output == label or output >= logits.shape[1]:
        others = [k for k in range(logits.shape[1]) if k != label]
        raise UampError(f"`output=` must be one of {others!s:.60} for this node, not {output}")
    unit = np.eye(logits.shape[1])
    specification = unit[output] if label is None else unit[label] - unit[output]
    ((rows, parts),) = variance_parts(field, specification[None])
    by_node = np.bincount(rows, parts.sum(axis=1), graph.num_nodes)
    return Explanation(
        node=int(field.nodes[0]),
        row_kind=model.row_kind,
        label=label,
        output=output,
        variance=float(parts.sum()),
        by_feature=ratio(parts.sum(axis=0), parts.sum()),
        by_node=ratio(by_node, parts.sum()),
        approximation=approximation(field),
    )


def explainable_field(
    model: Model, graph: Graph, features: ArrayLike, noise: Noise, nodes: ArrayLike
) -> Field:
    model = ready_model(model, graph, features)
    if isinstance(noise, EdgeNoise):
        raise UampError("an explanation splits noise on the features, and cannot follow EdgeNoise")
    model = model if model.regression else as_classifier(model, graph, features)
    return any_field(model, graph, features, noise, nodes)


def approximation(field: Field) -> str | None:
    reasons = [f"the noise's covariance is estimated from {COVARIANCE_DRAWS:,} draws" * _is_only_drawn(field)]
    if isinstance(field, OpaqueField):
        reasons.append("the model is replaced by its tangent at the mean of the noisy features")
    elif not field.form.is_linear:
        reasons.append(f"each activation is replaced by its mean slope over {SLOPE_DRAWS} draws of the noise")
    return "; ".join(filter(None, reasons)) or None


def variance_parts(field: Field, specification: Specification) -> Iterator[OnRows]:
    """For each target, the nodes that reach it, and the part of its variance in each of their entries."""
    field = centred(field)
    gradients = _opaque_gradients if isinstance(field, OpaqueField) else _mean_gradients
    unweighted = replace(field.noise, weight=None)
    found = gradients(field, specification)  # type: ignore[arg-type]
    for rows, gradient, product in (_drawn_products if _is_only_drawn(field) else _products)(
        unweighted, found
    ):
        parts = gradient * product
        check_no_overflow("the explanation", parts)
        yield field.sources[rows], parts


def _is_only_drawn(field: Field) -> bool:
    return bool(field.noise.law and field.noise.law.approximation)


def _products(noise: NoiseField, gradients: Iterator[OnRows]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each gradient, with its product with the noise's covariance."""
    return ((rows, each, noise.only(rows).times_cov(each[None])[0]) for rows, each in gradients)


def _drawn_products(noise: NoiseField, gradients: Iterator[OnRows]) -> Iterator[tuple[np.ndarray, ...]]:
    """The variances alone would miss any correlation."""
    found = [(rows, each, np.zeros(each.shape)) for rows, each in gradients]
    batch = int(np.clip(chunk_bytes() / (32 * noise.cov.size), 1, 128))
    for drawn in noise.batches(np.random.default_rng(0), COVARIANCE_DRAWS, batch):
        for rows, gradient, product in found:
            own = drawn[rows]
            product += np.einsum("ibf,if->b", own, gradient) @ own / COVARIANCE_DRAWS
    return iter(found)


def _opaque_gradients(field: OpaqueField, specification: Specification) -> Iterator[OnRows]:
    outputs, pullback = field.model.differentiated(field.inputs)
    for node, combination in zip(field.nodes, specification, strict=True):
        gradient = pullback(np.eye(len(outputs), 1, -node) * combination)
        rows = np.flatnonzero(gradient.any(axis=1))
        yield rows, gradient[rows].astype(float)


def _mean_gradients(field: ReceptiveField, specification: Specification) -> Iterator[OnRows]:
    slopes, weight = _mean_slopes(field), field.noise.weight
    for chunk in subgraph_chunks(field, np.arange(len(field.nodes)), field.most_channels):
        subgraphs = Subgraphs.of(field.form, chunk)
        own = {op: rows.gather(slopes[op]) for op, rows in subgraphs.units.items()}
        rules = Gradient(lambda op, gradient, own=own: gradient * own[op])  # type: ignore[misc]
        gradients, ends = (
            backward(subgraphs.form, rules, specification[chunk]),
            subgraphs.sources.starts[1:-1],
        )
        for rows, gradient in zip(
            np.split(subgraphs.sources.rows, ends), np.split(gradients, ends), strict=True
        ):
            yield rows, gradient if weight is None else gradient @ weight.T


def _mean_slopes(field: ReceptiveField) -> dict[Entrywise, Float[np.ndarray, "rows channels"]]:
    """The slope at the mean would overlook every unit that only the noise turns on."""
    slopes = dict.fromkeys(field.form.activations, np.zeros(()))
    per_draw = 8 * field.most_rows * field.most_channels * (2 + len(slopes))
    batch = int(np.clip(chunk_bytes() / per_draw, 1, SLOPE_DRAWS))
    for change in field.noise.batches(np.random.default_rng(0), SLOPE_DRAWS, batch) if slopes else []:
        forward(field.form, recording := Recording(), field.inputs[:, None] + change)
        for op, inputs in recording.pre_activations.items():
            slopes[op] = slopes[op] + op.activation.slope(inputs).sum(axis=1) / SLOPE_DRAWS
    return slopes
