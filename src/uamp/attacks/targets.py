"""The model as the attack sees it: each target's logits and their gradient, from that target's own rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from uamp._kernels.sparse import Rows
from uamp.models.architectures.opaque import Features
from uamp.models.architectures.probes import other_features
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Gradient, evaluate
from uamp.models.form.jacobians import Linearising, differentiated, with_jacobians
from uamp.models.form.operations import INPUT, Aggregate, Bias, Entrywise, Operation
from uamp.models.form.walk import backward, forward
from uamp.models.receptive.field import Targets
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.models.receptive.subgraphs import PerSpec, SpecVectors, SubgraphOperator, SubgraphRows, Subgraphs

Logits = Float[np.ndarray, "targets #specs classes"]

PROBES = 3  # Gradients at so many points show which rows reach an opaque model's output.


@dataclass(frozen=True, eq=False)
class ExactTargets:
    subgraphs: Subgraphs

    @property
    def sources(self) -> SubgraphRows:
        return self.subgraphs.sources

    @property
    def sizes(self) -> Int[np.ndarray, "values targets"]:
        """The number of rows at the input and at each operation that is not linear."""
        return np.array([rows.sizes for rows in (self.sources, *self.subgraphs.units.values())])

    @property
    def can_freeze(self) -> bool:
        return all(isinstance(op, Aggregate) for op in self.subgraphs.form.readers_of(INPUT))

    def with_only(self, moved: Bool[np.ndarray, " rows"], inputs: Float[np.ndarray, "rows width"]) -> Self:
        """The same function of fewer rows. What the first hops gather from the others is a constant."""
        form = self.subgraphs.form
        places = np.flatnonzero(moved)
        hops: dict[Operation, tuple[Operation, ...]] = {}
        for hop in [hop for hop in form.hops if INPUT in form.inputs_of[hop]]:
            starts, columns, values = hop.operator.matrix
            whole = sparse.csr_array((values, columns, starts), (len(starts) - 1, len(moved)))
            constant = Bias(whole @ (inputs * ~moved[:, None]))
            own = Aggregate(SubgraphOperator(Rows.of(whole[:, places]), len(places)))
            hops |= {own: (INPUT,), constant: (own,)}
            form = form.replaced({hop: constant})
        steps = hops | {op: read for op, read in form.inputs_of.items() if op not in hops}
        sources = SubgraphRows(self.sources.rows[places], np.searchsorted(places, self.sources.starts))
        return type(self)(replace(self.subgraphs, form=Form(steps), sources=sources))

    def logits(self, inputs: SpecVectors) -> Logits:
        return evaluate(self.subgraphs.form, inputs)

    def with_gradient(
        self, inputs: SpecVectors, specification: Logits, leak: float
    ) -> tuple[Logits, SpecVectors]:
        logits, pullback = differentiated(self.subgraphs.form, inputs, leak)
        return logits, pullback(specification)

    def sensitivity(self, inputs: SpecVectors, sizes: SpecVectors, specification: Logits) -> PerSpec:
        """The sum, over the inputs and the units, of each one's size times the size of its gradient."""
        form, recording, of_units = self.subgraphs.form, Linearising(), []
        forward(form, recording, inputs)

        def noted(op: Entrywise, gradient: SpecVectors) -> SpecVectors:
            f, z = op.activation, recording.pre_activations.pop(op)
            size = f.lipschitz * np.abs(z) + np.abs(f.function(z))
            of_units.append(self.subgraphs.units[op].dot(np.abs(gradient), size))
            return gradient * f.slope(z)

        gradient = backward(with_jacobians(form, recording.factors), Gradient(noted), specification)
        return self.sources.dot(np.abs(gradient), sizes) + sum(of_units)


@dataclass(frozen=True, eq=False)
class OpaqueTarget:
    """One target, with a pass over the field's graph for each row of the specification."""

    field: OpaqueField
    node: int

    @cached_property
    def sources(self) -> SubgraphRows:
        """A row that no probe reveals is left alone, which can only weaken the attack."""
        rng, features = np.random.default_rng(0), self.field.inputs
        touched = np.zeros(len(features), bool)
        for point in [features, *islice(other_features(features), PROBES - 1)]:
            _, (gradient,) = self._pulled(point, rng.normal(size=(1, self.field.model.num_classes)))
            touched |= gradient.any(axis=1)
        rows = np.flatnonzero(touched) if touched.any() else np.arange(len(features))
        return SubgraphRows(rows, np.array([0, len(rows)]))

    def logits(self, inputs: SpecVectors) -> Logits:
        return _finite(np.array([[self.field.model.function(x)[self.node] for x in self._whole(inputs)]]))

    def with_gradient(
        self, inputs: SpecVectors, specification: Logits, leak: float
    ) -> tuple[Logits, SpecVectors]:
        each = np.split(specification[0], inputs.shape[1])
        logits, gradients = zip(*map(self._pulled, self._whole(inputs), each), strict=True)
        own = [gradient[self.sources.rows] for some in gradients for gradient in some]
        return _finite(np.array([logits])), _finite(np.stack(own, axis=1))

    def sensitivity(self, inputs: SpecVectors, sizes: SpecVectors, specification: Logits) -> PerSpec:
        """Over the inputs alone."""
        return self.sources.dot(np.abs(self.with_gradient(inputs, specification, 0)[1]), sizes)

    def _whole(self, inputs: SpecVectors) -> Iterator[Features]:
        for rows in inputs.swapaxes(0, 1):
            features = self.field.inputs.copy()
            features[self.sources.rows] = rows
            yield features

    def _pulled(self, features: Features, specification: np.ndarray) -> tuple[np.ndarray, list[Features]]:
        logits, pullback = self.field.model.differentiated(features)
        only_node = np.eye(len(logits), 1, -self.node)
        return logits[self.node], [pullback(only_node * row) for row in specification]


TargetNetwork = ExactTargets | OpaqueTarget


def targets_of(field: Field, targets: Targets) -> TargetNetwork:
    if isinstance(field, OpaqueField):
        return OpaqueTarget(field, field.nodes[targets].item())
    return ExactTargets(Subgraphs.of(field.form, targets))


def _finite(values: np.ndarray) -> np.ndarray:
    """A huge move can make a model overflow. Logits that are all zero then count as no flip."""
    return np.where(np.isfinite(values).all(axis=-1, keepdims=True), values, 0)
