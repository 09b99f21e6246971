"""Noisy inputs in batches, and the network prepared for running on them."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Aggregate, Step
from uamp.moments.kernels import CompiledOperator

BATCH_ENTRIES = 2**18  # Of the widest layer: small enough to stay in the cache.


def compiled_steps(field: ReceptiveField) -> list[Step]:
    return [
        Aggregate(CompiledOperator(step.operator)) if isinstance(step, Aggregate) else step
        for step in field.steps
    ]


def noise_batches(
    field: ReceptiveField, draws: int, rng: np.random.Generator, *, min_batch: int = 16
) -> Iterator[Float[np.ndarray, "sources batch width"]]:
    batch = max(min_batch, BATCH_ENTRIES // (len(field.inputs) * max(field.widths)))
    return field.noise.batches(rng, draws, batch)
