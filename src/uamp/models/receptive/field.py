"""A model and its noisy input, cut down to what reaches some output nodes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from scipy import sparse

from uamp._util.checks import finite_rows
from uamp.graphs.graph import Graph
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import evaluate
from uamp.models.form.groups import Groups
from uamp.models.form.operations import INPUT, Aggregate, LinearMap, Operation, OverGroups
from uamp.models.form.shapes import check_prepared
from uamp.models.form.walk import Rules, forward
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model
from uamp.models.receptive.restriction import SharedRows, restricted
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.kinds import GivenNoise

Targets = Int[np.ndarray, " targets"]
"""Rows of a field's output."""


@dataclass(frozen=True, eq=False)
class ReceptiveField:
    """The logits of `nodes` are `evaluate(form, inputs + noise)`. A value has only the rows that matter."""

    nodes: Int[np.ndarray, " nodes"]
    form: Form
    inputs: Float[np.ndarray, "sources width"]
    noise: NoiseDistribution
    sources: Int[np.ndarray, " sources"]
    """The node of each row of `inputs`."""

    @property
    def operators(self) -> list[sparse.csr_array]:
        return [op.operator for op in self.form.hops]

    @property
    def groupings(self) -> list[Groups]:
        return [groups for op in self.form.all_of(OverGroups) for groups in op.grouping]

    @property
    def widths(self) -> list[int]:
        """The number of channels at the input, and after each operation that changes it."""
        of = {INPUT: self.inputs.shape[1]}
        for op, inputs in self.form.inputs_of.items():
            of[op] = op.width or of[inputs[-1]]
        return [width for op, width in of.items() if op is INPUT or op.width or isinstance(op, OverGroups)]

    @property
    def most_channels(self) -> int:
        """A bound on the channels of all values that are needed at once."""
        return max(self.widths) * self.form.breadth

    @property
    def is_noisy(self) -> bool:
        return not self.noise.is_zero

    @property
    def most_rows(self) -> int:
        """The entries of groups count as rows, because their derivatives have a row for each."""
        grouped = (max(len(groups), len(groups.members)) for groups in self.groupings)
        return max([len(self.inputs), *(operator.shape[0] for operator in self.operators), *grouped])

    @cached_property
    def path_counts(self) -> Float[np.ndarray, " nodes"]:
        """The number of paths that end at each output row. It depends on no more rows than that."""
        return forward(self.form, _PathCounts(), np.ones(len(self.inputs)))

    @cached_property
    def reached(self) -> Bool[np.ndarray, " nodes"]:
        """Whether a path leads from a noisy entry to each output row."""
        noisy = self.noise.cov.reshape(len(self.noise.cov), -1).any(axis=1) * np.ones(len(self.inputs))
        return forward(self.form, _PathCounts(own=0), noisy) > 0

    def only(self, targets: Targets) -> "ReceptiveField":
        if len(targets) == len(self.nodes) and (np.diff(targets) == 1).all():
            return self
        return self.cut_to(targets)

    def cut_to(self, targets: Targets) -> "ReceptiveField":
        """As `only`, for a form that may have rows which no output reads."""
        form, needed, _ = restricted(self.form, SharedRows(targets))
        rows = needed.rows
        return ReceptiveField(
            self.nodes[targets], form, self.inputs[rows], self.noise.only(rows), self.sources[rows]
        )

    def logits(self) -> Float[np.ndarray, "nodes classes"]:
        """The output without noise."""
        return evaluate(self.form, self.inputs)


AnyField = TypeVar("AnyField", bound=Any)


def centred(field: AnyField) -> AnyField:
    """The same noisy input, with the noise's mean moved into `inputs`."""
    if field.noise.mean is None:
        return field
    return replace(field, inputs=field.inputs + field.noise.mean, noise=replace(field.noise, mean=None))


def receptive_field(
    model: Model, graph: Graph, features: GivenFeatures, noise: GivenNoise, nodes: ArrayLike | None
) -> ReceptiveField:
    """Check a user's arguments against each other, and restrict them to the nodes that matter."""
    model = ready_model(model, graph, features)
    noise = model.stack_on(graph).noise(noise)
    given, outputs = model.shaped_features(graph, features), model.output_rows(graph, nodes)
    check_prepared(whole := model.form_on(graph))
    form, needed, _ = restricted(whole, SharedRows(outputs))
    sources, first = needed.rows, next(iter(form))
    inputs = finite_rows(given, sources, "features")
    input_noise = noise.on(graph, sources, inputs)
    if isinstance(first, LinearMap):
        # A first weight goes into the noise, so that many input features never form a covariance block.
        form, inputs = form.replaced({first: INPUT}), inputs @ first.weight
        input_noise = input_noise.weighted(first.weight)
    return ReceptiveField(outputs, form, inputs, input_noise, sources)


@dataclass
class _PathCounts(Rules):
    analysis = "receptive fields"
    own: float = 1
    """What each row that a hop makes adds itself."""

    linear_map = bias = scale = entrywise = normalise = Rules.unchanged

    def aggregate(self, op: Aggregate, paths: Float[np.ndarray, " columns"]) -> Float[np.ndarray, " rows"]:
        hop = op.operator
        return self.own + sparse.csr_array((paths[hop.indices], hop.indices, hop.indptr), hop.shape).sum(
            axis=1
        )

    def sum(self, op: Operation, *paths: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        return np.sum(paths, axis=0)

    concatenate = product = sum

    def maximum(self, op: OverGroups, *paths: Float[np.ndarray, " members"]) -> Float[np.ndarray, " rows"]:
        read = [groups.pattern @ each for groups, each in zip(op.grouping, paths, strict=True)]
        return self.own + np.sum(read, axis=0)

    attention = maximum
