"""Draws of a field's noise. A batch of them fits the cache, and a run of batches goes to one thread."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from uamp._kernels.normals import fill_normal
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, padded
from uamp._kernels.threads import in_order, thread_count
from uamp._util.progress import progress
from uamp._util.runtime import runtime
from uamp.models.receptive.chunking import field_chunks
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.sampling.batch_forward import Batch

Result = TypeVar("Result")
Batches = Iterator[tuple[Batch, int]]
"""Draws for `BatchForward`, padded to a multiple of SIMD_WIDTH, and the number that count.

A Gaussian's are the noise alone. Those of another law are the noisy inputs, which keeps their exact values.
"""

BATCH_ENTRIES = 2**16  # Of the widest layer: small enough to stay in the cache.
BATCHES_IN_A_RUN = 16


class Draws:
    def __init__(self, field: ReceptiveField) -> None:
        self._field, self._sources = field, len(field.inputs)
        self._batch = SIMD_WIDTH * max(1, BATCH_ENTRIES // (SIMD_WIDTH * field.most_rows * max(field.widths)))
        self._root = None if field.noise.law else field.noise.root(self._batch)

    def batches(self, draws: int, rng: np.random.Generator) -> Batches:
        """Each batch takes the memory of the one before."""
        if self._root is None:
            for drawn in self._field.noise.noisy_batches(self._field.inputs, rng, draws, self._batch):
                count = drawn.shape[1]
                yield (
                    np.pad(drawn, ((0, 0), (0, padded(count) - count), (0, 0))).transpose(2, 0, 1).copy(),
                    count,
                )
            return
        normal = np.empty(0)
        for start in range(0, draws, self._batch):
            count = min(self._batch, draws - start)
            shape = self._root.channels, self._sources, padded(count)
            normal = normal if normal.shape == shape else aligned_empty(*shape)
            yield np.ascontiguousarray(self._root(fill_normal(rng, normal))), count

    def in_runs(
        self,
        work: Callable[[Batches], Result],
        draws: int,
        rng: np.random.Generator,
        *,
        parallel: bool = True,
    ) -> Iterator[Result]:
        """Each run has its own stream of random numbers, so that the threads change none."""
        size = BATCHES_IN_A_RUN * self._batch
        counts = [min(size, draws - start) for start in range(0, draws, size)]
        affordable = runtime().usual_bytes // (self._field.most_rows * bytes_per_row(self._field))
        threads = max(1, int(min(thread_count(), affordable, len(counts)))) if parallel else 1
        runs = map(self.batches, counts, rng.spawn(len(counts)))
        with progress("sampling", draws, "draws") as advance:
            for count, result in zip(counts, in_order(work, runs, threads), strict=True):
                yield result
                advance(count)


def sampled_groups(field: ReceptiveField) -> Iterator[ReceptiveField]:
    """The fields of consecutive groups of its nodes, each small enough to sample."""
    return map(field.only, field_chunks(field, bytes_per_row(field), "sampling", runtime().usual_bytes))


def bytes_per_row(field: ReceptiveField) -> float:
    """For the noise, an operation's input and output, the logits and their sums, and the noise's root."""
    return 8 * (
        7 * SIMD_WIDTH * field.most_channels
        + 3 * field.widths[-1] ** 2
        + 3 * min(field.widths[0] ** 2, SIMD_WIDTH * field.noise.cov.shape[1])
    )
