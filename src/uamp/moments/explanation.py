"""`uamp.explain`: where the variance of the nodes' margins comes from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.arithmetic import ratio
from uamp._util.checks import check_count, check_no_overflow
from uamp._util.frames import RowKind, Rows, frame
from uamp._util.progress import progress
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.form.evaluation import LinearGradient
from uamp.models.form.walk import backward
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model, ready_model
from uamp.models.receptive.chunking import chunk_bytes
from uamp.models.receptive.field import ReceptiveField, centred
from uamp.models.receptive.opaque_field import Field, OpaqueField, any_field
from uamp.models.receptive.restriction import SharedRows, restricted
from uamp.moments.sampling.mean_slopes import mean_linear_form, slope_bytes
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
Entries = Float[np.ndarray, "_rows _features"]
PerNode = int | Int[np.ndarray, " nodes"]
OnRows = tuple[Int[np.ndarray, " rows"], Float[np.ndarray, "rows features"]]


class Parts(NamedTuple):
    """One target's variance in each entry of the rows of the stacked inputs that reach it."""

    rows: Int[np.ndarray, " rows"]
    variance: Entries
    removable: Entries
    """What the variance would lose without the noise on that entry."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Explanation(Rows):
    """The variance of some nodes' margins, split by the input feature and by the node that it comes from.

    Each split sums to 1, or is all 0 if no noise reaches a margin. Under correlated noise, a share is
    negative where that noise cancels other noise. With several inputs, each split is a dict by input,
    and its arrays sum to 1 together. It is the noise's variance, and leaves out the model's own error.
    """

    node: PerNode
    """The node that is explained. Unless `node=` named one, this and the next two are arrays."""
    label: PerNode | None
    """Its noiseless prediction, or None for a regression model."""
    output: PerNode
    """The margin is the label's lead over this class. For a regression model, this output is explained."""
    variance: float
    """The variance that is split, summed over the explained nodes."""
    by_feature: Shares | dict[str, Shares]
    """Each feature's share, summed over the nodes."""
    by_node: Shares | dict[str, Shares]
    """Each node's share, summed over its features. For edge features, each edge's."""
    approximation: str | None
    """What stood in for the model or the noise, or None if the split is exact."""
    row_kind: RowKind = "node"
    """What `node` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""
    _stack: Stack
    _total: Parts
    _each: Float[np.ndarray, "4 targets"]
    """Its variance, and the row, the feature and the gain of its best measurement."""

    @property
    def by_input(self) -> dict[str, float]:
        """Each named input's share."""
        parts = feature_parts(self._stack, self._total.rows, self._total.variance)
        return {name: float(self._share(own).sum()) for name, own in parts.items()}

    @property
    def by_entry(self) -> Entries | dict[str, Entries]:
        """(nodes, features), the share of each measurement."""
        return self._like_the_features(self._share(self._total.variance))

    @property
    def removable(self) -> Entries | dict[str, Entries]:
        """(nodes, features), the variance that would go if that measurement alone were exact."""
        return self._like_the_features(self._total.removable)

    def measurements(self) -> "DataFrame":
        """Which measurement to improve, the best first.

        `source` is its node or edge. Making it exact would remove the variance `removable`, which is the
        part `share` of the whole.
        """
        rows, features = np.nonzero(self._total.removable)
        removable = self._total.removable[rows, features]
        table = self._places(self._total.rows[rows], features)
        table |= {"removable": removable, "share": self._share(removable)}
        return frame(table).sort_values("removable", ascending=False, kind="stable", ignore_index=True)

    def per_node(self) -> "DataFrame":
        """A row for each explained node: its variance, and its own best measurement, as in `measurements`.

        `source` and `feature` are -1 where no measurement would remove any variance.
        """
        variance, row, feature, removable = self._each
        table = {self.row_kind: np.atleast_1d(self.node), "output": self.output, "variance": variance}
        table |= self._places(row.astype(int), feature.astype(int))
        return frame(table | {"removable": removable, "share": ratio(removable, variance)})

    def to_frame(self) -> "DataFrame":
        """The shares that are not 0, the largest first: `by` is feature or node, and `number` says which.

        With several inputs, `input` names one, and `by` may be another kind of row, such as edge.
        """
        from pandas import concat

        tables = []
        for name, matrix in self._stack.inputs.items():
            for by, split in (("feature", self.by_feature), (matrix.kind, self.by_node)):
                named, shares = (name, split[name]) if isinstance(split, dict) else (None, split)
                number = np.flatnonzero(shares)
                tables.append(frame({"input": named, "by": by, "number": number, "share": shares[number]}))
        return concat(tables).sort_values("share", ascending=False, ignore_index=True)

    def _share(self, variance: np.ndarray) -> np.ndarray:
        return ratio(variance, np.array(self.variance))

    def _like_the_features(self, values: Entries) -> Entries | dict[str, Entries]:
        whole = np.zeros(self._stack.shape)
        whole[self._total.rows] = values
        return _unless_alone(self._stack.split(whole))

    def _places(self, rows: Int[np.ndarray, " entries"], features: np.ndarray) -> dict[str, Any]:
        names, starts = zip(
            *((name, own.start) for name, (own, _) in self._stack.places.items()), strict=True
        )
        which = np.searchsorted(starts, rows.clip(min=0), side="right") - 1
        named = np.take(names, which) if len(names) > 1 else None
        return {"input": named, "source": rows - np.take(starts, which), "feature": features}

    def _printed(self) -> "DataFrame":
        return self.measurements() if np.ndim(self.node) else self.to_frame()

    def _heading(self) -> str:
        if np.ndim(self.node):
            whose = (
                f"{np.size(self.node):,} {self.row_kind}s' {'outputs' if self.label is None else 'margins'}"
            )
        else:
            what = (
                f"output {self.output}" if self.label is None else f"lead of {self.label} over {self.output}"
            )
            whose = f"{self.row_kind} {self.node}'s {what}"
        how = self.approximation or "exact"
        return f"Variance {self.variance:.4g} of {whose} ({how}), without the model's own error"


def explain(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    node: int | str | None = None,
    *,
    nodes: ArrayLike | None = None,
    output: int | None = None,
) -> Explanation:
    """Split the variance of a node's margin, or the sum of several nodes', by input feature and by neighbour.

    An entry's part is its covariance with the margin, times the margin's slope in it. That is exact for a
    linear model. Any other is linearised first, and `approximation` says how.

    Args:
        node: a node's number or name. Where the outputs are not for nodes, a row's number.
        nodes: several, in place of `node`. Without either, all are explained.
        output: the class that the label is compared with, or None for the runner-up. For a regression
            model, the output to explain, or None for the first.
    """
    if node is not None and (np.ndim(node) or isinstance(node, bool)):
        raise UampError(f"node must be one node's number or name, not {node!r:.40}: `nodes=` takes several")
    if node is not None and nodes is not None:
        raise UampError("give `node=` or `nodes=`, and not both")
    field = explainable_field(model, graph, features, noise, nodes if node is None else [node])
    label, compared, specification = _margins(field, model, output)
    total, each = _summed(field, variance_parts(field, specification))
    stack, variance = ready_model(model, graph, features).stack_on(graph), total.variance.sum()
    by_feature = feature_parts(stack, total.rows, total.variance)
    by_row = np.bincount(total.rows, total.variance.sum(axis=1), stack.shape[0])
    as_asked: Any = np.asarray if node is None else np.ndarray.item
    return Explanation(
        node=as_asked(field.nodes),
        row_kind=model.row_kind,
        label=None if label is None else as_asked(label),
        output=as_asked(compared),
        variance=float(variance),
        by_feature=_unless_alone({name: ratio(own, variance) for name, own in by_feature.items()}),
        by_node=_unless_alone(
            {name: ratio(by_row[own], variance) for name, (own, _) in stack.places.items()}
        ),
        approximation=approximation(field),
        _stack=stack,
        _total=total,
        _each=each,
    )


def _margins(field: Field, model: Model, output: int | None) -> tuple[Any, np.ndarray, Specification]:
    """Each target's label, the output that is explained or compared with it, and their combination."""
    logits = field.logits()
    unit = np.eye(logits.shape[1])
    if output is not None:
        check_count(output, "output", minimum=0)
        if output >= len(unit):
            raise UampError(f"`output=` must be one of 0 to {len(unit) - 1}, not {output}")
    compared = np.full(len(logits), output or 0)
    if model.regression or model.multilabel:
        return None, compared, unit[compared]
    margins = Margins(logits)
    if output is None:
        compared = margins.runner_up
    elif (own := margins.label == output).any():
        raise UampError(
            f"`output=` must be one of the other classes, and {output} is the label of "
            f"{model.row_kind} {field.nodes[own][0]}"
        )
    return margins.label, compared, unit[margins.label] - unit[compared]


def _summed(field: Field, parts: Iterator[Parts]) -> tuple[Parts, Float[np.ndarray, "4 targets"]]:
    total = Parts(field.sources, *np.zeros((2, len(field.sources), field.noise.cov.shape[1])))
    order, each = np.argsort(field.sources), []
    with progress("explaining", len(field.nodes), "nodes") as advance:
        for rows, variance, removable in parts:
            own = order[np.searchsorted(field.sources, rows, sorter=order)]
            total.variance[own] += variance
            total.removable[own] += removable
            best = -1, -1, 0.0
            if gain := removable.max(initial=0):
                row, feature = np.unravel_index(removable.argmax(), removable.shape)
                best = rows[row], int(feature), gain
            each.append((variance.sum(), *best))
            advance(1)
    return total, np.transpose(each)


def _unless_alone(by_input: dict[str, np.ndarray]) -> np.ndarray | dict[str, np.ndarray]:
    return by_input if len(by_input) > 1 else next(iter(by_input.values()))


def feature_parts(
    stack: Stack, rows: Int[np.ndarray, " rows"], parts: Float[np.ndarray, "rows channels"]
) -> dict[str, Shares]:
    """For each input, the sums over its rows."""
    return {
        name: parts[(own.start <= rows) & (rows < own.stop), channels].sum(axis=0)
        for name, (own, channels) in stack.places.items()
    }


def explainable_field(
    model: Model, graph: Graph, features: GivenFeatures, noise: GivenNoise, nodes: ArrayLike | None
) -> Field:
    model = ready_model(model, graph, features)
    if isinstance(noise, EdgeNoise):
        raise UampError("an explanation splits noise on the features, and cannot follow EdgeNoise")
    model = model if model.regression or model.multilabel else as_classifier(model, graph, features)
    return any_field(model, graph, features, noise, nodes, cut=False)  # One pass costs less than the check.


def approximation(field: Field) -> str | None:
    reasons = [f"the noise's covariance is estimated from {COVARIANCE_DRAWS:,} draws" * _is_only_drawn(field)]
    if isinstance(field, OpaqueField):
        reasons.append("the model is replaced by its tangent at the mean of the noisy features")
    elif not field.form.is_linear:
        step = "step that is not linear" if field.form.beyond_activations else "activation"
        reasons.append(
            f"each {step} is replaced by its mean slope over {_slope_draws(field)} draws of the noise"
        )
    return "; ".join(filter(None, reasons)) or None


def variance_parts(field: Field, specification: Specification) -> Iterator[Parts]:
    field = centred(field)
    gradients = _opaque_gradients if isinstance(field, OpaqueField) else _mean_gradients
    products = _drawn_products if _is_only_drawn(field) else _products
    found = gradients(field, specification)  # type: ignore[arg-type]
    for rows, gradient, product, variance in products(replace(field.noise, weight=None), found):
        parts = gradient * product
        check_no_overflow("the explanation", parts)
        # An entry's covariance with the others goes with it whole, where its part has only half.
        yield Parts(field.sources[rows], parts, 2 * parts - gradient**2 * variance)


def _is_only_drawn(field: Field) -> bool:
    return bool(field.noise.law and field.noise.law.approximation)


def _products(noise: NoiseDistribution, gradients: Iterator[OnRows]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each gradient, with its product with the noise's covariance, and that covariance's diagonal."""
    for rows, gradient in gradients:
        own = noise.only(rows)
        yield rows, gradient, own.times_cov(gradient[None])[0], own.entry_std() ** 2


def _drawn_products(
    noise: NoiseDistribution, gradients: Iterator[OnRows]
) -> Iterator[tuple[np.ndarray, ...]]:
    """The variances alone would miss any correlation."""
    batch = int(np.clip(chunk_bytes() / (32 * noise.cov.size), 1, 128))
    while found := [(rows, each, np.zeros(each.shape)) for rows, each in _fitting(gradients)]:
        variance = np.zeros((noise.num_nodes, noise.cov.shape[1]))
        for drawn in noise.batches(np.random.default_rng(0), COVARIANCE_DRAWS, batch):
            variance += np.square(drawn).sum(axis=1) / COVARIANCE_DRAWS
            for rows, gradient, product in found:
                own = drawn[rows]
                product += np.einsum("ibf,if->b", own, gradient) @ own / COVARIANCE_DRAWS
        yield from ((rows, gradient, product, variance[rows]) for rows, gradient, product in found)


def _fitting(gradients: Iterator[OnRows]) -> Iterator[OnRows]:
    """The next of them, as many as fit in memory."""
    room = chunk_bytes() / 4
    while room > 0 and (found := next(gradients, None)):
        room -= found[1].nbytes
        yield found


def _opaque_gradients(field: OpaqueField, specification: Specification) -> Iterator[OnRows]:
    outputs, pullback = field.model.differentiated(field.inputs)
    for node, combination in zip(field.nodes, specification, strict=True):
        gradient = pullback(np.eye(len(outputs), 1, -node) * combination)
        rows = np.flatnonzero(gradient.any(axis=1))
        yield rows, gradient[rows].astype(float)


def _mean_gradients(field: ReceptiveField, specification: Specification) -> Iterator[OnRows]:
    check_memory(slope_bytes(field), "an explanation", "leave out the hubs with `nodes=`")
    linear, weight = (
        mean_linear_form(field, _slope_draws(field), np.random.default_rng(0)),
        field.noise.weight,
    )
    for target, combination in enumerate(specification):
        form, sources, _ = restricted(linear, SharedRows(np.array([target])))
        gradient = backward(form, LinearGradient(), combination[None])
        yield sources.rows, gradient if weight is None else gradient @ weight.T


def _slope_draws(field: ReceptiveField) -> int:
    """The more units share a margin, the more the errors of their slopes cancel."""
    return int(np.clip(SLOPE_ENTRIES / (field.most_rows * field.most_channels), *SLOPE_DRAWS))
