"""What tells whether a result is about a given model, graph and features."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from uamp.graphs.graph import Graph
from uamp.models.form.evaluation import evaluate
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.opaque_field import Field, OpaqueField, any_field
from uamp.noise.kinds import IndependentNoise


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Some rows' outputs, at the features and at a fixed step from them.

    Unlike a hash, it lets a saved copy of the model pass, and the same edges in another order.
    """

    outputs: Float[np.ndarray, "2 rows outputs"]
    precision: float

    @classmethod
    def of(
        cls,
        model: Model,
        graph: Graph,
        features: GivenFeatures,
        rows: Int[np.ndarray, " rows"],
        field: Field | None = None,
    ) -> Self:
        """Pass the rows' field if there is one. An opaque one is of no use: it may be cut out, or random."""
        if not isinstance(field, ReceptiveField):
            field = any_field(model, graph, features, IndependentNoise(0), rows)
        weight = field.noise.weight
        step = np.cos(np.arange(field.inputs.shape[1] if weight is None else len(weight)))
        moved = field.inputs + np.outer(np.cos(field.sources), step if weight is None else step @ weight)
        with np.errstate(all="ignore"):
            if isinstance(field, OpaqueField):
                outputs = [field.model.function(x)[rows] for x in (field.inputs, moved)]
                return cls(np.nan_to_num(outputs, posinf=0, neginf=0), max(1e-10, 100 * field.model.epsilon))
            return cls(np.nan_to_num([evaluate(field.form, x) for x in (field.inputs, moved)]), 1e-10)

    def matches(self, other: "Fingerprint | None") -> bool:
        if other is None or other.outputs.shape != self.outputs.shape:
            return False
        largest = partial(np.max, axis=(1, 2))
        gap = largest(np.abs(self.outputs - other.outputs))
        return bool((gap <= max(self.precision, other.precision) * largest(np.abs(self.outputs))).all())
