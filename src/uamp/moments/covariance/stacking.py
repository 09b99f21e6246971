"""Turn a form with branches into a chain, so that one covariance holds the terms between the branches.

The chain's state has the rows of all values that are still needed, one value below the other, with zeros
to fill the narrower ones. A sum, a copy or a hop is then one sparse operator on the state. A weight or an
activation applies to one value's rows, and the other rows pass unchanged.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise
from typing import final

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp.activations.base import Activation, Derivatives, Entries
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Signal, mapped
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Bias,
    Concatenate,
    Entrywise,
    LinearMap,
    Operation,
    Scale,
)
from uamp.models.form.walk import Rules, forward

Region = tuple[slice, slice]
"""The rows and channels of one value in the state."""


@final
@dataclass(frozen=True, eq=False)
class StackedLinearMap(Operation):
    """The rows from `starts[k]` to `starts[k + 1]` take `weights[k]`."""

    rule = "stacked_linear_map"
    weights: Float[np.ndarray, "values inputs outputs"]
    starts: Int[np.ndarray, " values+1"]

    def __call__(self, x: Signal) -> Signal:
        return np.concatenate(list(map(mapped, np.split(x, self.starts[1:-1]), self.weights)))

    def pairs_between_values(self, pairs: sparse.csr_array) -> Iterator[tuple[np.ndarray, ...]]:
        """For each two values, a mask of the pairs i <= j between them, and their two weights."""
        first, second = (np.digitize(rows, self.starts[1:]) for rows in pairs.tocoo().coords)
        for a, b in combinations_with_replacement(range(len(self.weights)), 2):
            yield (first == a) & (second == b), self.weights[a], self.weights[b]


@final
@dataclass(frozen=True, eq=False)
class StackedActivations(Operation):
    """Each activation in its region, and the identity elsewhere. It expands like a single activation."""

    rule = "stacked_activations"
    regions: dict[Entrywise, Region]

    def taylor(self, x: Entries) -> Derivatives:
        return self._joined(x, lambda f, region: f.taylor(x[region]))

    def expected(self, mean: Entries, variance: Entries) -> Derivatives:
        return self._joined(mean, lambda f, region: f.expected(mean[region], variance[region]))

    def _joined(self, x: Entries, expand: Callable[[Activation, Region], Derivatives]) -> Derivatives:
        whole = np.array([x, np.ones_like(x), np.zeros_like(x)])
        for op, region in self.regions.items():
            whole[:, *region] = expand(op.activation, region)
        return Derivatives(*whole)


def stacked(form: Form, rows: int, width: int) -> Form:
    """A chain with the same output, for an input of this shape."""
    if form.is_chain:
        return form
    ordered, start = _by_depth(form), _Value(sparse.eye_array(rows, format="csr"), width)
    rules = _Stacking(ordered, start)
    forward(ordered, rules, start)
    rules.flush()
    return Form.chain(rules.chain)


def _by_depth(form: Form) -> Form:
    """Activations of one depth become neighbours. Taken one by one, they would lose a cross term."""
    depth = {INPUT: 0}
    for op, inputs in form.inputs_of.items():
        depth[op] = max(depth[value] for value in inputs) + (not op.is_linear)
    order = sorted(form, key=lambda op: (depth[op], op.is_linear))
    return Form({op: form.inputs_of[op] for op in order})


@dataclass(eq=False)
class _Value:
    """`pending(rows @ state)`. Operations wait like this, so that the chain takes many in one step."""

    rows: sparse.csr_array
    width: int
    pending: Operation | None = None


class _Stacking(Rules):
    analysis = "the moments"

    def __init__(self, form: Form, start: _Value) -> None:
        self.chain: list[Operation] = []
        self._form, self._live, self._width, self._rows_changed = form, [start], start.width, False

    def aggregate(self, op: Aggregate, x: _Value) -> _Value:
        # The product of two real hops would be far denser than both.
        if x.pending or not (_selects(op.operator) or _selects(x.rows)):
            self.flush()
        (source,) = self._form.inputs_of[op]
        return self._put(_Value(op.operator @ x.rows, x.width), [x] * (self._form.last_reader[source] is op))

    def linear_map(self, op: LinearMap, x: _Value) -> _Value:
        self._queue(op, x).width = op.weight.shape[1]
        return x

    def bias(self, op: Operation, x: _Value) -> _Value:
        return self._queue(op, x)

    scale = bias

    def sum(self, op: Operation, *terms: _Value) -> _Value:
        if any(term.pending for term in terms):
            self.flush()
        return self._put(_Value(sum(term.rows for term in terms), terms[0].width), terms)

    def concatenate(self, op: Concatenate, *parts: _Value) -> _Value:
        embeddings = (LinearMap(np.eye(sum(op.widths))[channels]) for channels in op.channels)
        return self.sum(op, *map(self.linear_map, embeddings, parts))

    def entrywise(self, op: Entrywise, x: _Value) -> _Value:
        if any(value.pending and value.pending.is_linear for value in self._live):
            self.flush()  # Now, and not between two activations of one depth.
        return self._queue(op, x)

    def flush(self) -> None:
        """Add all that waits to the chain. Each value then has rows of its own in the state."""
        if self._rows_changed:
            stack = sparse.vstack([value.rows for value in self._live], format="csr")
            self.chain.append(Aggregate(stack.sorted_indices()))
        starts = np.cumsum([0, *(value.rows.shape[0] for value in self._live)])
        width, outputs = self._width, max(value.width for value in self._live)
        weights, constant = np.zeros((len(self._live), width, outputs)), np.zeros((starts[-1], outputs))
        factor, kinds = np.ones_like(constant), {type(value.pending) for value in self._live}
        regions: dict[Entrywise, Region] = {}
        for value, weight, (first, end) in zip(self._live, weights, pairwise(starts), strict=True):
            op, region = value.pending, (slice(first, end), slice(value.width))
            matrix = op.weight if isinstance(op, LinearMap) else np.eye(value.width)
            weight[: len(matrix), : value.width] = matrix
            constant[region] = op.constant if isinstance(op, Bias) else 0
            factor[region] = op.factor if isinstance(op, Scale) else 1
            regions |= {op: region} if isinstance(op, Entrywise) else {}
            value.rows, value.pending = sparse.eye_array(end - first, starts[-1], k=first, format="csr"), None
        if LinearMap in kinds:
            self.chain.append(
                StackedLinearMap(weights, starts) if len(weights) > 1 else LinearMap(weights[0])
            )
        if Bias in kinds:
            self.chain.append(Bias(constant))
        if Scale in kinds:
            self.chain.append(Scale(factor))
        if regions:
            self.chain.append(StackedActivations(regions))
        self._width, self._rows_changed = outputs, False

    def _queue(self, op: Operation, x: _Value) -> _Value:
        if x.pending:
            self.flush()
        x.pending = op
        return x

    def _put(self, new: _Value, used_up: Sequence[_Value]) -> _Value:
        self._live, self._rows_changed = [*(value for value in self._live if value not in used_up), new], True
        return new


def _selects(matrix: sparse.csr_array) -> bool:
    """Each row of a product with it is a multiple of one row."""
    return np.diff(matrix.indptr).max() <= 1
