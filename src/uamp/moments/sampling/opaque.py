"""Sampling an opaque model."""

from itertools import islice

import numpy as np

from uamp._kernels.simd import SIMD_WIDTH
from uamp.models.receptive.opaque_field import OpaqueField
from uamp.moments.sampling.draws import Batches
from uamp.moments.sampling.running_moments import RunningMoments


def opaque_batches(field: OpaqueField, draws: int, rng: np.random.Generator) -> Batches:
    """The logits, laid out and padded like those of `BatchForward`."""
    logits = field.noisy_logits(draws, rng)
    while some := list(islice(logits, SIMD_WIDTH)):
        yield np.resize(some, (SIMD_WIDTH, *some[0].shape)).T.copy(), len(some)


def opaque_moments(field: OpaqueField, draws: int, rng: np.random.Generator, whole: bool) -> RunningMoments:
    running = None
    for logits, count in opaque_batches(field, draws, rng):
        running = running or RunningMoments(logits.mean(axis=2).T.copy(), whole=whole)
        running.add(count, logits)
    assert running
    return running
