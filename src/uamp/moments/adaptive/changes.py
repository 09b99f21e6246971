"""The change of the outputs for a batch of noise, in single precision where that is enough.

It carries each value's change from its noiseless value, so linear operations keep their digits however
small the noise is, and the two draws of an antithetic pair share all work up to the first activation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self, TypeVar

import numpy as np
from jaxtyping import Float

from uamp._kernels.simd import SIMD_WIDTH, aligned_empty
from uamp._kernels.sparse import Rows, multiply_any
from uamp._kernels.threads import in_order, thread_count
from uamp._util.arithmetic import ratio
from uamp._util.runtime import runtime
from uamp.models.form.evaluation import Recording, Tangent
from uamp.models.form.operations import Aggregate, Concatenate, Entrywise, LinearMap, Scale, Sum
from uamp.models.form.walk import Rules, forward
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.adaptive.late_maps import Weight
from uamp.moments.adaptive.noise_factors import Changes, FactoredNoise
from uamp.moments.adaptive.row_scaling import NARROW, RowScaling
from uamp.moments.sampling.batch_forward import Slopes

Streams = list[Changes]
"""The change for a draw. After an activation of a pair, also for its negative and in the linear part."""

BATCH_ENTRIES, MOST_BATCH = 2**17, 48  # Of the widest value, which should stay in the cache.
SLAB_ROWS, SIDE_BY_SIDE = 512, 20  # The rows and channels at which BLAS is fastest with a small weight.
PILOT_PAIRS = 8  # Slopes from n pairs leave about `1 + 1 / n` times the residual of the best ones.
ROUNDING = 0.05  # The share of the tolerance that single precision may cost.

Result = TypeVar("Result")


def bytes_per_row(field: ReceptiveField, batch: int = 1, threads: int = 1) -> float:
    """For each thread's noise and streams, the activations' constants, the sums and the noise's root."""
    cov, own = field.noise.cov, len(field.noise.cov) > 1
    of_a_thread = 8 * field.most_channels + 2 * cov.shape[1] * bool(own or field.noise.law)
    of_a_draw = threads * of_a_thread + 6 * sum(field.widths[1:])
    return 8 * (batch * of_a_draw + 6 * field.widths[-1] ** 2 + 4 * cov[0].size * own)


def _batch_and_threads(field: ReceptiveField, noise_width: int) -> tuple[int, int]:
    """The batch fixes the random numbers, so it must not depend on the threads."""
    widest, budget = max(*field.widths, noise_width), runtime().usual_bytes / field.most_rows
    step = SIMD_WIDTH if widest <= NARROW else 1
    batch = step * int(np.clip(BATCH_ENTRIES // (step * field.most_rows * widest), 1, MOST_BATCH // step))
    while batch > 1 and bytes_per_row(field, batch, threads=2) > budget:
        batch //= 2
    return batch, 1 + sum(
        bytes_per_row(field, batch, more) <= budget for more in range(2, thread_count() + 1)
    )


class ChangeSampler:
    def __init__(self, field: ReceptiveField, dtype: type) -> None:
        self.dtype, self.noise = dtype, FactoredNoise.of(field.noise, dtype)
        self.form = self.noise.leading(field.form, backwards=False)
        self.batch, self._threads = _batch_and_threads(field, self.noise.factor.width)
        recording = Recording()
        self.noiseless = forward(field.form, recording, field.inputs)
        self._pre_activations = recording.pre_activations
        self._constants: dict[Any, Any] = {op: Rows.of(op.operator, dtype) for op in self.form.hops}
        self._constants |= {op: self._side_by_side(op.weight) for op in self.form.all_of(LinearMap)}
        self._constants |= {op: RowScaling(op.factor, self.batch, dtype) for op in self.form.all_of(Scale)}
        for op, x in recording.pre_activations.items():
            # Through the same loop as the draws, so that no change in gives exactly no change out.
            before, after = x.astype(dtype), x.astype(dtype, "C")
            op.activation.apply_in_place(after.reshape(-1))
            self._constants[op] = self._tiled(before), self._tiled(after)

    @classmethod
    def within(cls, tolerance: float, field: ReceptiveField) -> Self:
        """In single precision, unless one draw in both precisions shows that it is not enough."""
        with np.errstate(all="ignore"):
            single = cls(field, np.float32)
            noise = single.noise.factor.draw(np.random.default_rng(0), single.batch)
            precise = forward(single.form, Tangent(single._precise_change), noise[:, 0].astype(float))
            gap = np.linalg.norm(single.plain(noise)[0][:, 0] - precise)
            # The linear part's squares have to stay in range too.
            size = np.linalg.norm(precise)
        return single if gap < ROUNDING * tolerance * size and 1e-10 < size < 1e10 else cls(field, np.float64)

    def _precise_change(
        self, op: Entrywise, change: Float[np.ndarray, "rows width"]
    ) -> Float[np.ndarray, "rows width"]:
        x = self._pre_activations[op]
        both = np.array([x + change, x])
        op.activation.apply_in_place(both.reshape(-1))
        return both[0] - both[1]

    def batches(
        self, work: Callable[[Changes], Result], rng: np.random.Generator, draws: int
    ) -> Iterator[Result]:
        """`work` on whole batches of noise. Each has its own random stream, so threads change nothing."""
        count = -(-draws // self.batch)
        streams = (rng.spawn(1)[0] for _ in range(count))
        return in_order(
            lambda own: work(self.noise.factor.draw(own, self.batch)), streams, min(self._threads, count)
        )

    def plain(self, noise: Changes) -> Streams:
        return forward(self.form, _Changes(self._constants, None), [noise])

    def paired(self, slopes: Slopes) -> Callable[[Changes], Streams]:
        """The function from noise to all three streams."""
        scalings = {op: RowScaling(slope, self.batch, self.dtype) for op, slope in slopes.items()}
        rules = _Changes(self._constants, lambda op, x, y: [scalings[op](x[2])])
        return lambda noise: _three(forward(self.form, rules, [noise]))

    def fitted_slopes(self, rng: np.random.Generator) -> Slopes:
        """Least squares for each unit, on a few extra pairs. Under Gaussian noise they tend to E f'."""
        secants = self.batches(self._secants, rng, PILOT_PAIRS)
        sums = reduce(lambda total, more: {op: total[op] + more[op] for op in total}, secants)
        return {op: ratio(*each) for op, each in sums.items()}

    def _secants(self, noise: Changes) -> dict[Entrywise, Float[np.ndarray, "2 rows width"]]:
        """The sums of `dy dx` and `dx dx` at each activation, where d is the difference within a pair."""
        found = {}

        def note(op: Entrywise, x: Streams, y: Streams) -> Streams:
            dx, dy = x[0] - x[1], y[0] - y[1]
            found[op] = np.array([_summed(np.multiply(dy, dx, out=dy)), _summed(np.square(dx, out=dx))])
            return []

        forward(self.form, _Changes(self._constants, note), [noise])
        return found

    def _tiled(self, x: Float[np.ndarray, "rows width"]) -> Changes:
        """NumPy is slow to broadcast over a few channels."""
        return np.repeat(x.astype(self.dtype, copy=False)[:, None], self.batch, axis=1)

    def _side_by_side(self, weight: Weight) -> tuple[Weight, int]:
        """The weight for several draws at once, because BLAS is slow at a few channels."""
        copies = np.gcd(self.batch, 1 << int(np.log2(max(1, SIDE_BY_SIDE // max(weight.shape)))))
        return np.kron(np.eye(copies), weight).astype(self.dtype), weight.shape[1]


def _product(
    x: Float[np.ndarray, "rows inputs"], weight: Weight, out: Float[np.ndarray, "rows outputs"]
) -> None:
    """A small weight goes in slabs of rows, for which BLAS does not first copy its operands."""
    slabs = len(x) // SLAB_ROWS if weight.size <= NARROW**2 else 0
    end = slabs * SLAB_ROWS
    np.matmul(
        x[:end].reshape(slabs, SLAB_ROWS, len(weight)),
        weight,
        out=out[:end].reshape(slabs, SLAB_ROWS, out.shape[1]),
    )
    np.matmul(x[end:], weight, out=out[end:])


def _summed(x: Changes) -> Float[np.ndarray, "rows width"]:
    return x[:, 0] if x.shape[1] == 1 else np.ones(x.shape[1], x.dtype) @ x


def _three(x: Streams) -> Streams:
    return [x[0], -x[0], x[0]] if len(x) == 1 else x


def _aligned(values: tuple[Streams, ...]) -> Iterator[tuple[Changes, ...]]:
    """Each stream of all values. In the pilot there is no linear part, so the shortest counts."""
    return zip(*(map(_three, values) if max(map(len, values)) > 1 else values), strict=False)


@dataclass(frozen=True)
class _Changes(Rules):
    analysis = "sampling"
    constants: dict[Any, Any]
    linear_part: Callable[[Entrywise, Streams, Streams], Streams] | None
    """From an activation's input and output to its third stream. With None, the draws are not paired."""

    def aggregate(self, op: Aggregate, streams: Streams) -> Streams:
        outs = [aligned_empty(op.operator.shape[0], *x.shape[1:], dtype=x.dtype) for x in streams]
        for x, out in zip(streams, outs, strict=True):
            multiply_any(self.constants[op], x.reshape(len(x), -1), out.reshape(len(out), -1))
        return outs

    def linear_map(self, op: LinearMap, streams: Streams) -> Streams:
        weight, width = self.constants[op]
        outs = [aligned_empty(*x.shape[:2], width, dtype=x.dtype) for x in streams]
        for x, out in zip(streams, outs, strict=True):
            _product(x.reshape(-1, len(weight)), weight, out.reshape(-1, weight.shape[1]))
        return outs

    def scale(self, op: Scale, streams: Streams) -> Streams:
        return [self.constants[op](x) for x in streams]

    def sum(self, op: Sum, *terms: Streams) -> Streams:
        return [reduce(np.add, stream) for stream in _aligned(terms)]

    def concatenate(self, op: Concatenate, *parts: Streams) -> Streams:
        return [np.concatenate(stream, axis=2) for stream in _aligned(parts)]

    def entrywise(self, op: Entrywise, x: Streams) -> Streams:
        before, after = self.constants[op]
        x = _three(x) if self.linear_part else x
        y = [np.add(change, before, out=aligned_empty(*before.shape, dtype=before.dtype)) for change in x[:2]]
        for each in y:
            op.activation.apply_in_place(each.reshape(-1))
            each -= after
        return y + self.linear_part(op, x, y) if self.linear_part else y
