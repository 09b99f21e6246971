"""Draws of a model's outputs, for the moments, the intervals and everything that counts labels."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH
from uamp._kernels.threads import in_order, one_blas_thread, thread_count
from uamp._util.arithmetic import ratio
from uamp._util.progress import progress
from uamp._util.runtime import check_memory, runtime
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import evaluate, mapped
from uamp.models.form.operations import Entrywise
from uamp.models.receptive.field import ReceptiveField, centred
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.moments.sampling.noise_factors import NARROW, Batch, FactoredNoise, RowScaling
from uamp.moments.sampling.passes import SLAB_ENTRIES, Operand, Pass, Streams, Work, with_late_maps

Slopes = dict[Entrywise, Float[np.ndarray, "rows width"]]
Labels = Int[np.ndarray, "nodes batch"]
Drawing = Callable[[np.random.Generator], Streams]
Advance = Callable[[float], object]

BATCH_ENTRIES = 2**17  # Of the widest value, which should stay in the cache.
SMALL_BATCH, LEAST_BATCHES = 48, 16  # A batch is larger only where there are enough of them for the threads.
ROUNDING = 0.05  # The share of the tolerance that single precision may cost.
USUAL_REPEATS, MOST_REPEATS = 2, 8  # Groups of nodes may take so many times the work of all at once...
SLIGHT_COST = 1e8  # ...and this much more for each draw, in multiply-adds.


def samplers(
    field: Field, draws: int, parts: list[slice] | None = None, *, ties: bool = False, double: bool = False
) -> Iterator[tuple[slice, "Runs"]]:
    """For each group of the field's nodes, their rows and their sampler.

    With `ties`, the draws keep the model's exact ties. With `double`, they are in double precision.
    """
    parts = parts or groups(field)
    with progress("sampling", draws * len(parts), "draws") as advance:
        for rows in parts:
            part = field.only(np.arange(rows.start, rows.stop))
            if isinstance(part, OpaqueField) or (ties and (part.noise.can_tie or not part.is_noisy)):
                yield rows, Runs(part, draws, advance)
            else:
                yield rows, Sampler(centred(part), 0 if double else (2 * draws) ** -0.5, draws, advance)


def groups(field: Field, node_bytes: float = 1, *, together: bool = False) -> list[slice]:
    """Consecutive groups of the nodes, each small enough to sample, and to keep `node_bytes` for each.

    In a small world, each group would draw most of the graph again. The nodes then stay together, or are
    refused if even that does not fit.
    """
    count, budget = len(field.nodes), runtime().usual_bytes
    if isinstance(field, OpaqueField):
        return [slice(0, count)]
    step, whole = count if together else max(1, int(budget / node_bytes)), Memory.of(field).least
    found: list[slice] = []
    parts = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    repeats = MOST_REPEATS if whole > runtime().most_bytes else USUAL_REPEATS
    left, spare = parts[::-1], len(parts) * (repeats * field_work(field).cost + SLIGHT_COST)
    while whole > budget and not together and spare > 0:
        if not left:
            return found
        rows = left.pop()
        part, middle = field.only(np.arange(rows.start, rows.stop)), (rows.start + rows.stop) // 2
        if (needed := Memory.of(part).least) > budget and middle > rows.start:
            left += [slice(middle, rows.stop), slice(rows.start, middle)]
            continue
        check_memory(needed, f"sampling at node {part.nodes[0]}", "leave it out")
        found.append(rows)
        spare -= field_work(part).cost
    check_memory(whole, "sampling", "allow that much, or ask for far fewer nodes")
    return parts


class Memory(NamedTuple):
    """In bytes."""

    offsets: float
    root: float
    draw: float
    """In double precision."""

    @classmethod
    def of(cls, field: ReceptiveField) -> Self:
        work, noise = field_work(field), field.noise
        units, own = sum(rows * width for rows, width in work.units.values()), len(noise.cov) > 1
        drawn = noise.num_nodes * noise.cov.shape[1] * bool(noise.weight is not None and (own or noise.law))
        held = work.held + 4 * min(SLAB_ENTRIES, units)
        if noise.can_tie:  # The model's own forward pass holds every value whole.
            held = max(held, 3 * field.most_rows * field.most_channels)
        return cls(6 * units, 24 * noise.cov.size * own, 8 * (drawn + held))

    @property
    def least(self) -> float:
        return sum(self)

    def room(self, batch: int) -> float:
        """For so many batches at once."""
        return (runtime().usual_bytes - self.root - batch * self.offsets) / (batch * self.draw)


def field_work(field: ReceptiveField) -> Work:
    return Work(field.form, field.inputs.shape)


def draw_cost(field: ReceptiveField, noise: FactoredNoise) -> float:
    """In multiply-adds."""
    form, factor = with_late_maps(field.form, noise.weight, narrowing_too=False), noise.factor
    return factor.nodes * factor.cost + Work(form, (factor.nodes, factor.width)).cost


def output_width(field: Field) -> int:
    return field.model.num_classes if isinstance(field, OpaqueField) else field.widths[-1]


class Runs:
    """Draws through the model's own forward pass, which rounds as the model does."""

    field: Any
    noiseless: Any = 0.0
    """What `changes` are measured from."""

    def __init__(self, field: Field, draws: int, advance: Advance = bool) -> None:
        self.field, self._advance, self.batch, self._room = field, advance, 1, 1.0
        if isinstance(field, OpaqueField):
            return
        # The batch fixes the random numbers, so it must not depend on the threads.
        memory, widest = Memory.of(field), max(field.widths)
        step = 1 if widest > NARROW else SIMD_WIDTH if field.most_rows * widest < 4 * BATCH_ENTRIES else 4
        fitting = min(BATCH_ENTRIES // (field.most_rows * widest), 64 * BATCH_ENTRIES // int(memory.draw))
        self.batch = min(draws, step * max(1, min(fitting, max(draws // LEAST_BATCHES, SMALL_BATCH)) // step))
        while memory.room(self.batch) < 2 and self.batch > 1:
            self.batch //= 2
        self._room = memory.room(self.batch)

    def outputs(self, draws: int, rng: np.random.Generator) -> Iterator[Batch]:
        field = self.field
        if isinstance(field, OpaqueField):
            return self._singly([y[:, None]] for y in field.noisy_logits(draws, rng))
        noisy = partial(field.noise.noisy_batches, field.inputs, draws=self.batch, batch=self.batch)
        return self._singly(self._batches(lambda rng: [evaluate(field.form, next(noisy(rng)))], draws, rng))

    def labels(self, draws: int, rng: np.random.Generator) -> Iterator[Labels]:
        return (y.argmax(axis=2) for y in self.outputs(draws, rng))

    def changes(self, draws: int, rng: np.random.Generator) -> Iterator[Streams]:
        return ([y - self.noiseless] for y in self.outputs(draws, rng))

    def _batches(
        self, work: Drawing, draws: int, rng: np.random.Generator, streams: int = 1
    ) -> Iterator[Streams]:
        """Each batch has its own random numbers, so threads change nothing."""
        starts = range(0, draws, self.batch)
        threads = max(1, min(thread_count(), len(starts), int(self._room / streams)))
        made = in_order(work, (rng.spawn(1)[0] for _ in starts), threads)
        return ([x[:, : draws - start] for x in each] for start, each in zip(starts, made, strict=True))

    def _counted(self, batches: Iterable[Streams]) -> Iterator[Streams]:
        self._advance(0)
        for streams in batches:
            yield streams
            self._advance(streams[0].shape[1])

    def _singly(self, batches: Iterable[Streams]) -> Iterator[np.ndarray]:
        return (x for (x,) in self._counted(batches))


class Sampler(Runs):
    """Fast draws, in single precision where that is enough for `tolerance`.

    The pass has no biases and no features. Each operation that is not linear adds their share to its
    inputs, as an offset, and so does the output. So linear operations keep the noise's digits, a draw and its
    negative share all work up to the first activation, and units that are off give exactly what they give in
    the model.
    """

    field: ReceptiveField

    def __init__(
        self,
        field: ReceptiveField,
        tolerance: float,
        draws: int = 0,
        advance: Callable[[float], object] = bool,
    ) -> None:
        super().__init__(field, draws, advance)
        self._on_device = runtime().device != "cpu" and not (field.noise.law or field.form.beyond_activations)
        self.has_room_for_slopes = self._room >= 4 / self.batch or field.form.is_linear
        self._model = Pass(field.form, np.float64, 1, max(field.widths))
        with one_blas_thread(), np.errstate(all="ignore"):
            self.noiseless = self._precise(field.inputs[:, None].copy())
            self._prepare(np.float32 if tolerance else np.float64)
            if tolerance and not self._rounds_within(ROUNDING * tolerance):
                self._prepare(np.float64)
        self._room *= 8 / np.dtype(self.dtype).itemsize

    def _prepare(self, dtype: type) -> None:
        field, self.dtype, self.noise = self.field, dtype, FactoredNoise.of(self.field.noise, dtype)
        self._pass, factor = self._pass_of(field.form), self.noise.factor
        self._offsets: dict[Any, Batch] = {
            op: np.empty((rows, 1, width), dtype) for op, (rows, width) in field_work(field).units.items()
        }

        def note(op: Any, rows: slice, x: Streams) -> Streams:
            self._offsets[op][rows] = x[0]
            return [np.zeros_like(x[0])]

        [self._last_offset] = self._model(field.inputs[:, None].copy(), note)
        for op, x in self._offsets.items():
            x = x[:1] if (x == x[:1]).all() else x
            # NumPy is slow to broadcast over a few channels.
            self._offsets[op] = x.repeat(self.batch if x.shape[2] <= NARROW else 1, axis=1)
        # Through the same loops as the draws, so that no noise gives exactly no change.
        [self._at_rest] = self._pass(
            np.zeros((factor.nodes, self.batch, factor.width), dtype), self._activate
        )

    def _pass_of(self, form: Form) -> Pass:
        late = with_late_maps(form, self.noise.weight, narrowing_too=False)
        return Pass(late, self.dtype, self.batch, max(*self.field.widths, self.noise.factor.width))

    def _rounds_within(self, share: float) -> bool:
        """Whether one draw in both precisions agrees: closely on the whole, and roughly at each node."""
        noise = self.noise.factor.draw(np.random.default_rng(0), self.batch)
        precise = (self._precise(self._noisy(noise[:, :1])) - self.noiseless)[:, 0]
        rounded = (self._pass(noise, self._activate)[0] - self._at_rest)[:, 0]
        gaps, sizes = np.linalg.norm([rounded - precise, precise], axis=2)
        gap, size = np.linalg.norm([gaps, sizes], axis=1)
        # The linear part's squares have to stay in range too.
        return bool(gap < share * size and (gaps <= sizes / 2).all() and 1e-10 < size < 1e10)

    def _noisy(self, noise: Batch) -> Batch:
        return self.field.inputs[:, None] + (
            noise if self.noise.weight is None else mapped(noise, self.noise.weight)
        )

    def _precise(self, inputs: Batch) -> Batch:
        return self._model(inputs, lambda op, _, x: _applied(op, x))[0]

    def _activate(self, op: Operand, rows: slice, streams: Streams) -> Streams:
        offset = self._offsets[op]
        return _applied(op, [np.add(x, offset[rows] if len(offset) > 1 else offset, out=x) for x in streams])

    def _draw(self, rng: np.random.Generator) -> Batch:
        return self._pass(self.noise.factor.draw(rng, self.batch), self._activate)[0]

    def outputs(self, draws: int, rng: np.random.Generator) -> Iterator[Batch]:
        return self._singly(self._batches(lambda rng: [self._draw(rng) + self._last_offset], draws, rng))

    def labels(self, draws: int, rng: np.random.Generator) -> Iterator[Labels]:
        if self._on_device:
            return self._singly(_device().on_the_device(self.field, None, draws, rng, labels=True))

        def work(rng: np.random.Generator) -> Streams:
            seed = rng.bit_generator.state
            labels, tied = _labels(self._draw(rng), self._last_offset)
            # Rounding may have made the tie, as in a saturated sigmoid.
            if tied and self.dtype is np.float32:
                rng.bit_generator.state = seed
                labels, _ = _labels(
                    self._precise(self._noisy(self.noise.factor.draw(rng, self.batch))), 0 * self._last_offset
                )
            return [labels]

        return self._singly(self._batches(work, draws, rng))

    def changes(
        self,
        draws: int,
        rng: np.random.Generator,
        slopes: Slopes | None = None,
        *,
        paired: bool = False,
        linear: Form | None = None,
    ) -> Iterator[Streams]:
        """For each draw; if `paired`, for its negative; and in the linear part, by `slopes` or its form."""
        beside = linear and self._pass_of(linear)
        scalings = {op: RowScaling(slope, self.batch, self.dtype) for op, slope in (slopes or {}).items()}
        drawn = 1 + paired

        def activate(op: Entrywise, rows: slice, x: Streams) -> Streams:
            linear = [scalings[op](z, np.arange(rows.start, rows.stop)) for z in x[drawn:]]
            return self._activate(op, rows, x[:drawn]) + linear

        def split(x: Batch) -> Streams:
            return [x, *([-x] if paired else []), *([] if slopes is None else [x.copy()])]

        def work(rng: np.random.Generator) -> Streams:
            noise = self.noise.factor.draw(rng, self.batch)
            own = beside(noise.copy(), activate) if beside else []
            streams = self._pass(noise, activate, split)
            return [np.subtract(y, self._at_rest, out=y) for y in streams[:drawn]] + (own or streams[drawn:])

        if self._on_device and not paired:
            made = _device().on_the_device(self.field, slopes, draws, rng)
            return self._counted([y - self.noiseless, *z] for y, *z in made)
        return self._counted(self._batches(work, draws, rng, drawn + bool(slopes or linear)))

    def fitted_slopes(self, pairs: int, rng: np.random.Generator) -> Slopes:
        """Least squares for each unit, on extra pairs. Under Gaussian noise they tend to E f'."""
        shapes = field_work(self.field).units

        def secants(rng: np.random.Generator) -> Streams:
            """The sums of `dy dx` and `dx dx` at each activation, where d is the difference within a pair."""
            sums: dict[Any, np.ndarray] = {
                op: np.empty((2, *shape), self.dtype) for op, shape in shapes.items()
            }

            def note(op: Entrywise, rows: slice, x: Streams) -> Streams:
                dx, y = x[0] - x[1], self._activate(op, rows, x)
                for out, terms in zip(sums[op][:, rows], ((y[0] - y[1]) * dx, dx * dx), strict=True):
                    out[:] = np.ones(self.batch, self.dtype) @ terms if self.batch > 1 else terms[:, 0]
                return y

            self._pass(self.noise.factor.draw(rng, self.batch), note, lambda x: [x, -x])
            return [x[:, None] for x in sums.values()]

        sums = reduce(lambda a, b: list(map(np.add, a, b)), self._batches(secants, pairs, rng, 4))
        return {op: ratio(*x[:, 0]) for op, x in zip(self._offsets, sums, strict=True)}


def _applied(op: Operand, streams: Streams) -> Streams:
    if isinstance(op, Entrywise):
        for x in streams:
            op.activation.apply_in_place(x.reshape(-1))
    return streams


def _device() -> Any:
    from uamp.moments.sampling import device

    return device


@compiled
def _labels(changes: Batch, offset: Float[np.ndarray, "nodes 1 classes"]) -> tuple[Labels, bool]:
    """A tie goes to the first class, as in `argmax`. It also says whether there may have been one."""
    nodes, batch, classes = changes.shape
    labels, tied = np.empty((nodes, batch), np.int64), False
    for node in range(nodes):
        for draw in range(batch):
            winner, best, second = 0, changes[node, draw, 0] + offset[node, 0, 0], -np.inf
            for c in range(1, classes):
                logit = changes[node, draw, c] + offset[node, 0, c]
                winner, second = (c if logit > best else winner), max(second, min(logit, best))
                best = max(logit, best)
            labels[node, draw] = winner
            tied |= second == best
    return labels, tied
