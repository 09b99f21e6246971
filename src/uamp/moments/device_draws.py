"""Noise in batches on a JAX device. Only sums of the outputs come back to the host."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float, Int

from uamp.devices import on_device
from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Activate, Aggregate, Mix, Shift, Step, run
from uamp.moments.tally import Sums, Tally, squared_norm
from uamp.noise_field import NoiseRoot
from uamp.progress import progress
from uamp.runtime import runtime

Outputs = Float[Array, "nodes batch classes"]

BATCH_BYTES = 2**28  # Of the widest layer. A GPU needs large batches to be kept busy.

# So that the graph and the weights are arguments of the compiled code, and not constants in it.
for _step, _field in ((Aggregate, "operator"), (Mix, "weight"), (Shift, "bias")):
    jax.tree_util.register_dataclass(_step, data_fields=[_field], meta_fields=[])
jax.tree_util.register_dataclass(Activate, data_fields=[], meta_fields=["activation"])
jax.tree_util.register_dataclass(NoiseRoot)


@on_device(double=True)
def tally_on_device(
    field: ReceptiveField,
    slopes: Sequence[Float[np.ndarray, "rows width"]] | None,
    draws: int,
    rng: np.random.Generator,
    whole: bool,
) -> Tally:
    """With `slopes`, the network that they linearise is the control."""
    tally = None
    for y, z in _batches(field, slopes, draws, rng):
        tally = tally or Tally(np.asarray((y - z).mean(axis=1)), whole=whole)
        r, s, sums = _sums(y - tally.centre[:, None], z)
        tally.add_sums(Sums(np.full(1, y.shape[1]), *map(np.asarray, sums)))
        if tally.whole_sum is not None:
            tally.whole_sum += np.asarray(jnp.einsum("ibc,jbd->icjd", r, s)).reshape(tally.whole_sum.shape)
    assert tally
    return tally


@on_device(double=True)
def votes_on_device(
    field: ReceptiveField, draws: int, rng: np.random.Generator
) -> Int[np.ndarray, "nodes classes"]:
    winners = (y.argmax(axis=2) for y, _ in _batches(field, None, draws, rng))
    return np.asarray(sum(jax.nn.one_hot(top, field.widths[-1], dtype=int).sum(axis=1) for top in winners))


def _batches(
    field: ReceptiveField, slopes: Sequence[np.ndarray] | None, draws: int, rng: np.random.Generator
) -> Iterator[tuple[Outputs, Outputs]]:
    size = min(BATCH_BYTES, runtime().usual_bytes / 8)
    rows, channels = len(field.inputs), max(*field.widths, field.noise.cov.shape[1])
    batch = int(np.clip(size // (8 * rows * channels), 1, draws))
    steps = [
        replace(step, operator=BCSR.from_scipy_sparse(step.operator)) if isinstance(step, Aggregate) else step
        for step in field.steps
    ]
    arguments = jax.device_put((steps, slopes, field.inputs, field.noise.root(batch)))
    key = jax.random.key(rng.integers(2**63))
    with progress("sampling", draws, "draws") as advance:
        for start in range(0, draws, batch):
            count = min(batch, draws - start)
            y, z = _outputs(*arguments, jax.random.fold_in(key, start), batch)
            yield y[:, :count], z[:, :count]
            advance(count)


@partial(jax.jit, static_argnums=5)
def _outputs(
    steps: list[Step], slopes: list[Array] | None, inputs: Array, root: NoiseRoot, key: Array, batch: int
) -> tuple[Outputs, Outputs]:
    noise = root(jax.random.normal(key, (root.channels, len(inputs), batch))).transpose(1, 2, 0)
    y = run(steps, inputs[:, None] + noise)
    if slopes is None:
        return y, jnp.zeros_like(y)
    remaining = iter(slopes)
    for step in steps:
        if not isinstance(step, Shift):
            noise = noise * next(remaining)[:, None] if isinstance(step, Activate) else step(noise)
    return y, noise


@jax.jit
def _sums(y: Outputs, z: Outputs) -> tuple[Outputs, Outputs, tuple[Array, ...]]:
    """As `Tally.add` takes them."""
    r, s = y - z, (y + z) / 2
    products = [jnp.sum(a * b, axis=2) for a, b in ((r, r), (r, s), (s, s))]
    of_all = [product.sum(axis=0) for product in products]
    terms = jnp.stack([products[0].sum(), squared_norm(*products).sum(), squared_norm(*of_all).sum()])
    return r, s, (r.sum(axis=1), s.sum(axis=1), r.mT @ s, terms)
