"""Noise in batches on a JAX device. Only sums of the outputs come back to the host."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int

from uamp._util.devices import on_device
from uamp._util.progress import progress
from uamp._util.runtime import runtime
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Tangent, evaluate
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Bias,
    Concatenate,
    Entrywise,
    LinearMap,
    Operation,
    Sum,
)
from uamp.models.form.walk import forward
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.sampling.batch_forward import Slopes
from uamp.moments.sampling.running_moments import RunningMoments, Sums, squared_norm
from uamp.noise.field import NoiseRoot

Outputs = Float[Array, "nodes batch classes"]

BATCH_BYTES = 2**28  # Of the widest layer. A GPU needs large batches to be kept busy.

# So that the graph and the weights are arguments of the compiled code, and not constants in it.
for _kind in (Aggregate, LinearMap, Bias, Sum):
    jax.tree_util.register_dataclass(_kind)
jax.tree_util.register_dataclass(Concatenate, data_fields=[], meta_fields=["widths"])
jax.tree_util.register_dataclass(Entrywise, data_fields=[], meta_fields=["activation"])
jax.tree_util.register_dataclass(NoiseRoot)


@on_device(double=True)
def moments_on_device(
    field: ReceptiveField,
    slopes: Slopes | None,
    draws: int,
    rng: np.random.Generator,
    whole: bool,
) -> RunningMoments:
    """With `slopes`, the network that they linearise is the control."""
    running = None
    for y, z in _batches(field, slopes, draws, rng):
        running = running or RunningMoments(np.asarray((y - z).mean(axis=1)), whole=whole)
        r, s, sums = _sums(y - running.centre[:, None], z)
        running.add_sums(Sums(np.full(1, y.shape[1]), *map(np.asarray, sums)))
        if running.whole_sum is not None:
            running.whole_sum += np.asarray(jnp.einsum("ibc,jbd->icjd", r, s)).reshape(
                running.whole_sum.shape
            )
    assert running
    return running


@on_device(double=True)
def votes_on_device(
    field: ReceptiveField, draws: int, rng: np.random.Generator
) -> Int[np.ndarray, "nodes classes"]:
    winners = (y.argmax(axis=2) for y, _ in _batches(field, None, draws, rng))
    return np.asarray(sum(jax.nn.one_hot(top, field.widths[-1], dtype=int).sum(axis=1) for top in winners))


def outputs_on_device(
    field: ReceptiveField, draws: int, rng: np.random.Generator
) -> Iterator[Float[np.ndarray, "nodes batch classes"]]:
    batches = _batches(field, None, draws, rng)
    # The device's settings hold only while a batch is made, and not in the caller's loop.
    while batch := on_device(double=True)(next)(batches, None):
        yield np.asarray(batch[0])


def _batches(
    field: ReceptiveField, slopes: Slopes | None, draws: int, rng: np.random.Generator
) -> Iterator[tuple[Outputs, Outputs]]:
    size = min(BATCH_BYTES, runtime().usual_bytes / 8)
    rows, channels = field.most_rows, max(field.most_channels, field.noise.cov.shape[1])
    batch = int(np.clip(size // (8 * rows * channels), 1, draws))
    hops = {op: Aggregate(BCSR.from_scipy_sparse(op.operator)) for op in field.form.all_of(Aggregate)}
    form = field.form.replaced(hops)
    number = {op: position for position, op in enumerate([INPUT, *form])}
    wiring = tuple(tuple(number[value] for value in inputs) for inputs in form.inputs_of.values())
    in_order = None if slopes is None else [slopes[op] for op in form.all_of(Entrywise)]
    arguments = jax.device_put((list(form), in_order, field.inputs, field.noise.root(batch)))
    key = jax.random.key(rng.integers(2**63))
    with progress("sampling", draws, "draws") as advance:
        for start in range(0, draws, batch):
            count = min(batch, draws - start)
            y, z = _outputs(*arguments, jax.random.fold_in(key, start), batch, wiring)
            yield y[:, :count], z[:, :count]
            advance(count)


@partial(jax.jit, static_argnums=(5, 6))
def _outputs(
    operations: list[Operation],
    slopes: list[Array] | None,
    inputs: Array,
    root: NoiseRoot,
    key: Array,
    batch: int,
    wiring: tuple[tuple[int, ...], ...],
) -> tuple[Outputs, Outputs]:
    """`wiring` numbers each operation's inputs, with 0 for the features."""
    values = [INPUT, *operations]
    form = Form({op: tuple(values[k] for k in read) for op, read in zip(operations, wiring, strict=True)})
    noise = root(jax.random.normal(key, (root.channels, len(inputs), batch))).transpose(1, 2, 0)
    y = evaluate(form, inputs[:, None] + noise)
    if slopes is None:
        return y, jnp.zeros_like(y)
    slope_of = dict(zip(form.all_of(Entrywise), slopes, strict=True))
    return y, forward(form, Tangent(lambda op, change: change * slope_of[op][:, None]), noise)


@jax.jit
def _sums(y: Outputs, z: Outputs) -> tuple[Outputs, Outputs, tuple[Array, ...]]:
    """As `RunningMoments.add` takes them."""
    r, s = y - z, (y + z) / 2
    products = [jnp.sum(a * b, axis=2) for a, b in ((r, r), (r, s), (s, s))]
    of_all = [product.sum(axis=0) for product in products]
    terms = jnp.stack([products[0].sum(), squared_norm(*products).sum(), squared_norm(*of_all).sum()])
    return r, s, (r.sum(axis=1), s.sum(axis=1), r.mT @ s, terms)
