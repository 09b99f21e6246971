"""Concretize a bound through the first hop, without storing its direction on the hop's many input rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp._kernels.sparse import Rows
from uamp._util.checks import check_no_overflow
from uamp.certificates.linear.back_substitution import LinearBound
from uamp.certificates.linear.concretization import ConcreteBound, Disturbance
from uamp.models.form.operations import INPUT, Aggregate
from uamp.models.receptive.subgraphs import SpecVectors, Subgraphs

LEAST_WIDTH = 32  # Narrower directions are quicker to store.


@dataclass(frozen=True, eq=False)
class FirstHop:
    rest: Subgraphs
    """Its input is the hop's output."""
    transposed: Rows
    weights: Float[np.ndarray, "sources attack+noise"]

    @classmethod
    def of(cls, subgraphs: Subgraphs, disturbance: Disturbance) -> Self | None:
        """None unless one hop alone reads the input, and the lengths of the direction's rows suffice."""
        form, sources, weights = subgraphs.form, subgraphs.sources, disturbance.row_weights
        if weights is None or disturbance.cov.shape[1] < LEAST_WIDTH or not form.inputs_of:
            return None
        hop, *others = form.readers_of(INPUT)
        if others or not isinstance(hop, Aggregate):
            return None
        own = np.broadcast_to(sources.gather(weights), (len(sources.rows), 2)).copy()
        return cls(replace(subgraphs, form=form.replaced({hop: INPUT})), hop.operator.by_columns(), own)

    def concretize(self, bound: LinearBound) -> ConcreteBound:
        """For a bound on `rest`."""
        direction = np.ascontiguousarray(bound.direction)
        dual_norm, std = np.sqrt(_squares(self.transposed, direction, self.rest.sources.starts, self.weights))
        check_no_overflow("the bounds", std + dual_norm)
        return ConcreteBound(bound.gap, std, dual_norm, *bound.excess)


@compiled
def _squares(
    transposed: Rows,
    direction: SpecVectors,
    starts: Int[np.ndarray, " targets+1"],
    weights: Float[np.ndarray, "sources attack+noise"],
) -> Float[np.ndarray, "attack+noise targets specs"]:
    firsts, rows, values = transposed
    _, specs, width = direction.shape
    out, row = np.zeros((2, len(starts) - 1, specs)), np.empty(width)
    lengths = np.empty(len(direction))
    for spec in range(specs):
        for k in range(len(direction)):
            lengths[k] = np.dot(direction[k, spec], direction[k, spec])
        for target in range(len(starts) - 1):
            for source in range(starts[target], starts[target + 1]):
                first, last = firsts[source], firsts[source + 1]
                if last - first == 1:  # Most sources feed one row.
                    square = values[first] ** 2 * lengths[rows[first]]
                else:
                    row[:] = 0
                    for entry in range(first, last):
                        value, own = values[entry], direction[rows[entry], spec]
                        for channel in range(width):
                            row[channel] += value * own[channel]
                    square = np.dot(row, row)
                out[0, target, spec] += weights[source, 0] * square
                out[1, target, spec] += weights[source, 1] * square
    return out
