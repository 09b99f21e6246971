"""Intervals between order statistics of drawn outputs, which assume nothing about their shape."""

import math
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float
from scipy import special

from uamp.models.receptive.opaque_field import Field
from uamp.moments.sampling.noise_factors import Batch
from uamp.moments.sampling.sampler import groups, output_width, samplers

Ends = Float[np.ndarray, "2 nodes outputs"]

CONFIDENCE = 0.99
LEAST_DRAWS, DRAWS_OUTSIDE = 2_000, 200


def drawn_interval(field: Field, level: float) -> Ends:
    """Each interval holds at least the share `level` of its output, with the confidence CONFIDENCE."""
    draws, rng = max(LEAST_DRAWS, math.ceil(DRAWS_OUTSIDE / (1 - level))), np.random.default_rng(0)
    # Wilks: between the k-th draws from both ends lies less only if Binomial(draws, 1 - level) < 2 k.
    rank = max(1, int(special.bdtrik(1 - CONFIDENCE, draws, 1 - level) + 1) // 2)
    parts = groups(field, node_bytes=8 * 12 * rank * output_width(field))
    drawing = samplers(field, draws, parts, ties=True, double=True)
    return np.concatenate([_ends(sampler.outputs(draws, rng), rank) for _, sampler in drawing], axis=1)


def _ends(batches: Iterable[Batch], rank: int) -> Ends:
    kept: list[np.ndarray] = []
    for outputs in batches:
        kept.append(outputs.mT)
        if sum(each.shape[2] for each in kept) >= 4 * rank:
            kept = [_outermost(kept, rank)]
    return np.moveaxis(_outermost(kept, rank)[..., [rank - 1, rank]], 2, 0)


def _outermost(batches: list[np.ndarray], rank: int) -> Float[np.ndarray, "nodes outputs 2*rank"]:
    ordered = np.sort(np.concatenate(batches, axis=2))
    return np.concatenate([ordered[..., :rank], ordered[..., -rank:]], axis=2)
