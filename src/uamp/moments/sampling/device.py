"""Noise in batches on a JAX device. Only the outputs or their labels come back to the host."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from uamp._util.devices import on_device
from uamp._util.runtime import runtime
from uamp.models.form import operations
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Tangent, evaluate
from uamp.models.form.operations import INPUT, Aggregate, Operation
from uamp.models.form.walk import forward
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.sampling.sampler import Slopes
from uamp.noise.distribution import NoiseRoot

Outputs = Float[Array, "nodes batch classes"]

BATCH_BYTES = 2**28  # Of the widest layer, on its nodes or edges. A GPU needs large batches to be kept busy.

# So that the graph and the weights are arguments of the compiled code, and not constants in it.
for _kind in (operations.Aggregate, operations.LinearMap, operations.Bias, operations.Scale, operations.Sum):
    jax.tree_util.register_dataclass(_kind)
jax.tree_util.register_dataclass(operations.Concatenate, data_fields=[], meta_fields=["widths"])
jax.tree_util.register_dataclass(operations.Entrywise, data_fields=[], meta_fields=["activation"])
jax.tree_util.register_dataclass(NoiseRoot)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PaddedRows:
    """A sparse matrix whose rows are padded to a power of two, and grouped by that length.

    JAX's own product adds into each row in no fixed order on a GPU. That would break the tie of two equal
    channels, and give other votes in each run.
    """

    columns: list[Int[np.ndarray, "rows length"]]
    values: list[Float[np.ndarray, "rows length"]]
    places: Int[np.ndarray, " rows"]

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        counts, columns, values = np.diff(matrix.indptr), [], []
        lengths = 2 ** np.ceil(np.log2(counts.clip(min=1))).astype(int)
        indices, data = np.append(matrix.indices, np.int32(0)), np.append(matrix.data, 0)
        for length in np.unique(lengths):
            rows, steps = np.flatnonzero(lengths == length)[:, None], np.arange(length)
            entries = np.where(steps < counts[rows], matrix.indptr[rows] + steps, -1)
            columns.append(indices[entries])
            values.append(data[entries])
        return cls(columns, values, np.argsort(np.argsort(lengths, kind="stable")))

    @property
    def entries(self) -> int:
        return sum(each.size for each in self.columns)

    def __matmul__(self, x: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
        groups = zip(self.columns, self.values, strict=True)
        return jnp.concat([(values[..., None] * x[own]).sum(axis=1) for own, values in groups])[self.places]


def on_the_device(
    field: ReceptiveField,
    slopes: Slopes | None,
    draws: int,
    rng: np.random.Generator,
    *,
    labels: bool = False,
) -> Iterator[list[np.ndarray]]:
    """The outputs or their labels. With `slopes`, the change in the linear part follows them."""
    batches = (
        [np.asarray(y.argmax(axis=2) if labels else y) for y in made]
        for made in _batches(field, slopes, draws, rng)
    )
    # The device's settings hold only while a batch is made, and not in the caller's loop.
    while batch := on_device(double=True)(next)(batches, None):
        yield batch


def _batches(
    field: ReceptiveField, slopes: Slopes | None, draws: int, rng: np.random.Generator
) -> Iterator[list[Outputs]]:
    size = min(BATCH_BYTES, runtime().usual_bytes / 8)
    hops = {op: PaddedRows.of(op.operator) for op in field.form.hops}
    on_nodes = field.most_rows * max(field.most_channels, field.noise.cov.shape[1])
    on_edges = max((hop.entries for hop in hops.values()), default=0) * max(field.widths)
    batch = int(np.clip(size // (8 * max(on_nodes, on_edges)), 1, draws))
    form = field.form.replaced({op: Aggregate(hop) for op, hop in hops.items()})
    number = {op: position for position, op in enumerate([INPUT, *form])}
    wiring = tuple(tuple(number[value] for value in inputs) for inputs in form.inputs_of.values())
    in_order = None if slopes is None else [slopes[op] for op in form.activations]
    arguments = jax.device_put((list(form), in_order, field.inputs, field.noise.root(batch)))
    key = jax.random.key(rng.integers(2**63))
    for start in range(0, draws, batch):
        yield [
            y[:, : draws - start] for y in _outputs(*arguments, jax.random.fold_in(key, start), batch, wiring)
        ]


@partial(jax.jit, static_argnums=(5, 6))
def _outputs(
    steps: list[Operation],
    slopes: list[Array] | None,
    inputs: Array,
    root: NoiseRoot,
    key: Array,
    batch: int,
    wiring: tuple[tuple[int, ...], ...],
) -> list[Outputs]:
    """`wiring` numbers each operation's inputs, with 0 for the features."""
    values = [INPUT, *steps]
    form = Form({op: tuple(values[k] for k in read) for op, read in zip(steps, wiring, strict=True)})
    noise = root(jax.random.normal(key, (root.channels, len(inputs), batch))).transpose(1, 2, 0)
    y = evaluate(form, inputs[:, None] + noise)
    if slopes is None:
        return [y]
    slope_of = dict(zip(form.activations, slopes, strict=True))
    return [y, forward(form, Tangent(lambda op, change: change * slope_of[op][:, None]), noise)]
