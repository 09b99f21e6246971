"""Intervals between order statistics of drawn outputs, which assume nothing about their shape."""

import math

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp._util.runtime import runtime
from uamp.models.receptive.chunking import field_chunks
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.sampling.batch_forward import BatchForward
from uamp.moments.sampling.draws import Batches, Draws, bytes_per_row
from uamp.moments.sampling.opaque import opaque_batches

Ends = Float[np.ndarray, "2 nodes outputs"]

CONFIDENCE = 0.99
LEAST_DRAWS, DRAWS_OUTSIDE = 2_000, 200


def drawn_interval(field: Field, level: float) -> Ends:
    """Each interval holds at least the share `level` of its output, with the confidence CONFIDENCE."""
    draws, rng = max(LEAST_DRAWS, math.ceil(DRAWS_OUTSIDE / (1 - level))), np.random.default_rng(0)
    # Wilks: between the k-th draws from both ends lies less only if Binomial(draws, 1 - level) < 2 k.
    rank = max(1, int(special.bdtrik(1 - CONFIDENCE, draws, 1 - level) + 1) // 2)
    if isinstance(field, OpaqueField):
        return _ends(opaque_batches(field, draws, rng), rank)
    per_row, parts = bytes_per_row(field) + 8 * 8 * rank * field.widths[-1], []
    for group in map(field.only, field_chunks(field, per_row, "sampling", runtime().usual_bytes)):
        network = BatchForward(group)
        parts.append(_ends(((network(x), count) for x, count in Draws(group).batches(draws, rng)), rank))
    return np.concatenate(parts, axis=1)


def _ends(batches: Batches, rank: int) -> Ends:
    kept: list[np.ndarray] = []
    for outputs, count in batches:
        kept.append(outputs[..., :count].copy())
        if sum(each.shape[2] for each in kept) >= 4 * rank:
            kept = [_outermost(kept, rank)]
    return _outermost(kept, rank)[..., [rank - 1, rank]].T


def _outermost(batches: list[np.ndarray], rank: int) -> Float[np.ndarray, "outputs nodes 2*rank"]:
    ordered = np.sort(np.concatenate(batches, axis=2))
    return np.concatenate([ordered[..., :rank], ordered[..., -rank:]], axis=2)
