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
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Evaluation, Gradient, Signal, mapped
from uamp.models.form.operations import Entrywise
from uamp.models.form.walk import backward, forward
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model, ready_model
from uamp.models.receptive.chunking import chunk_bytes
from uamp.models.receptive.field import ReceptiveField, centred
from uamp.models.receptive.opaque_field import Field, OpaqueField, any_field
from uamp.models.receptive.restriction import SharedRows, restricted
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise
from uamp.specification.claim import Margins

if TYPE_CHECKING:
    from pandas import DataFrame

SLOPE_DRAWS, COVARIANCE_DRAWS = (16, 128), 2048
SLOPE_ENTRIES = 2**27  # Between those limits, the draws fill a layer with so many numbers in all.

Specification = Float[np.ndarray, "targets classes"]
"""For each target, the combination of its outputs to explain."""
Shares = Float[np.ndarray, " _parts"]
OnRows = tuple[Int[np.ndarray, " rows"], Float[np.ndarray, "rows features"]]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Explanation(Rows):
    """The variance of one node's margin, split by the input feature and by the node that it comes from.

    Each split sums to 1, or is all 0 if no noise reaches the margin. Under correlated noise, a share is
    negative where that noise cancels other noise. With several inputs, each split is a dict by input,
    and its arrays sum to 1 together.
    """

    node: int
    """The node that is explained."""
    label: int | None
    """Its noiseless prediction, or None for a regression model."""
    output: int
    """The margin is the label's lead over this class. For a regression model, this output is explained."""
    variance: float
    """The variance that is split."""
    by_feature: Shares | dict[str, Shares]
    """Each feature's share, summed over the nodes."""
    by_node: Shares | dict[str, Shares]
    """Each node's share, summed over its features. For edge features, each edge's."""
    approximation: str | None
    """What stood in for the model or the noise, or None if the split is exact."""
    row_kind: RowKind = "node"
    """What `node` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""
    _input_kinds: dict[str, RowKind]

    def to_frame(self) -> "DataFrame":
        """The shares that are not 0, the largest first: `by` is feature or node, and `number` says which.

        With several inputs, `input` names one, and `by` may be another kind of row, such as edge.
        """
        from pandas import concat

        tables = []
        for name, kind in self._input_kinds.items():
            for by, split in (("feature", self.by_feature), (kind, self.by_node)):
                named, shares = (name, split[name]) if isinstance(split, dict) else (None, split)
                number = np.flatnonzero(shares)
                tables.append(frame({"input": named, "by": by, "number": number, "share": shares[number]}))
        return concat(tables).sort_values("share", ascending=False, ignore_index=True)

    def _heading(self) -> str:
        what = f"output {self.output}" if self.label is None else f"lead of {self.label} over {self.output}"
        whose, how = f"{self.row_kind} {self.node}", self.approximation or "exact"
        return f"Variance {self.variance:.4g} of {whose}'s {what} ({how})"


def explain(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    node: int | str,
    *,
    output: int | None = None,
) -> Explanation:
    """Split the variance of a node's margin by input feature and by neighbour.

    An entry's part is its covariance with the margin, times the margin's slope in it. That is exact for a
    linear model. Any other is linearised first, and `approximation` says how.

    Args:
        node: a node's number or name. Where the outputs are not for nodes, a row's number.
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
    stack = ready_model(model, graph, features).stack_on(graph)
    by_feature = {name: ratio(own, parts.sum()) for name, own in feature_parts(stack, rows, parts).items()}
    by_row = ratio(np.bincount(rows, parts.sum(axis=1), stack.shape[0]), parts.sum())
    by_node, (first, *further) = {name: by_row[own] for name, (own, _) in stack.places.items()}, stack.inputs
    return Explanation(
        node=int(field.nodes[0]),
        row_kind=model.row_kind,
        label=label,
        output=output,
        variance=float(parts.sum()),
        by_feature=by_feature if further else by_feature[first],
        by_node=by_node if further else by_node[first],
        _input_kinds={name: each.kind for name, each in stack.inputs.items()},
        approximation=approximation(field),
    )


def feature_parts(
    stack: Stack, rows: Int[np.ndarray, " rows"], parts: Float[np.ndarray, "rows channels"]
) -> dict[str, Shares]:
    """For each input, the sums over its rows."""
    return {
        name: parts[(own.start <= rows) & (rows < own.stop), channels].sum(axis=0)
        for name, (own, channels) in stack.places.items()
    }


def explainable_field(
    model: Model, graph: Graph, features: GivenFeatures, noise: GivenNoise, nodes: ArrayLike
) -> Field:
    model = ready_model(model, graph, features)
    if isinstance(noise, EdgeNoise):
        raise UampError("an explanation splits noise on the features, and cannot follow EdgeNoise")
    model = model if model.regression else as_classifier(model, graph, features)
    return any_field(model, graph, features, noise, nodes, cut=False)  # One pass costs less than the check.


def approximation(field: Field) -> str | None:
    reasons = [f"the noise's covariance is estimated from {COVARIANCE_DRAWS:,} draws" * _is_only_drawn(field)]
    if isinstance(field, OpaqueField):
        reasons.append("the model is replaced by its tangent at the mean of the noisy features")
    elif not field.form.is_linear:
        reasons.append(
            f"each activation is replaced by its mean slope over {_slope_draws(field)} draws of the noise"
        )
    return "; ".join(filter(None, reasons)) or None


def variance_parts(field: Field, specification: Specification) -> Iterator[OnRows]:
    """For each target, the rows of the stacked inputs that reach it, and its variance in each entry."""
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


def _products(noise: NoiseDistribution, gradients: Iterator[OnRows]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each gradient, with its product with the noise's covariance."""
    return ((rows, each, noise.only(rows).times_cov(each[None])[0]) for rows, each in gradients)


def _drawn_products(
    noise: NoiseDistribution, gradients: Iterator[OnRows]
) -> Iterator[tuple[np.ndarray, ...]]:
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
    for target, combination in enumerate(specification):
        form, sources, units = restricted(field.form, SharedRows(np.array([target])))
        rules = Gradient(lambda op, gradient, units=units: gradient * slopes[op][units[op].rows])  # type: ignore[misc]
        gradient = backward(form, rules, combination[None])
        yield sources.rows, gradient if weight is None else gradient @ weight.T


def _mean_slopes(field: ReceptiveField) -> dict[Entrywise, Float[np.ndarray, "rows channels"]]:
    """The slope at the mean would overlook every unit that only the noise turns on."""
    rules, draws = _SlopeSums(field.form), _slope_draws(field)
    per_draw = 8 * field.most_rows * field.most_channels * (3 + len(rules.sums))
    check_memory(per_draw, "an explanation", "leave out the hubs with `nodes=`")
    batch, noise, weight = int(np.clip(chunk_bytes() / per_draw, 1, draws)), field.noise, field.noise.weight
    # Where the first weight widens, it is cheaper to draw before it.
    widens = weight is not None and len(weight) <= weight.shape[1]
    batches = (replace(noise, weight=None) if widens else noise).batches(
        np.random.default_rng(0), draws, batch
    )
    for change in batches if rules.sums else []:
        noisy = field.inputs[:, None] + (mapped(change, weight) if widens else change)
        forward(field.form, rules, noisy, until=field.form.activations[-1])
    return {op: total / draws for op, total in rules.sums.items()}


def _slope_draws(field: ReceptiveField) -> int:
    """The more units share a margin, the more the errors of their slopes cancel."""
    return int(np.clip(SLOPE_ENTRIES / (field.most_rows * field.most_channels), *SLOPE_DRAWS))


class _SlopeSums(Evaluation):
    def __init__(self, form: Form) -> None:
        self.sums = dict.fromkeys(form.activations, np.zeros(()))

    def entrywise(self, op: Entrywise, x: Signal) -> Signal:
        self.sums[op] = self.sums[op] + op.activation.slope(x).sum(axis=1)
        return super().entrywise(op, x)
