"""Each node's exact covariance in the linear part of a model, `J Sigma J'`, by backward passes.

A gradient is held for each pair of an output node and a row that it depends on. That takes `classes x width`
numbers a pair, where a covariance block takes `width²`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._kernels.jit import compiled
from uamp._kernels.simd import SIMD_WIDTH, aligned_empty, horizontal_sum, load, splat, store
from uamp._kernels.sparse import Rows, multiply_any
from uamp._kernels.threads import in_order, thread_count
from uamp._util.progress import progress
from uamp._util.runtime import runtime
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import mapped
from uamp.models.form.operations import Aggregate, Concatenate, Entrywise, LinearMap, Operation, Scale
from uamp.models.form.symbolic import picked_rows
from uamp.models.form.walk import Rules, backward
from uamp.models.receptive.chunking import consecutive_groups
from uamp.models.receptive.field import Targets
from uamp.moments.sampling.noise_factors import FactoredNoise, Gradients, Indices, RowScaling
from uamp.moments.sampling.passes import ENTRY_COST, HOP_COST, product_cost, with_late_maps
from uamp.moments.sampling.sampler import Sampler, Slopes

CHUNK_BYTES = 2**23  # An upper bound on a chunk's largest array. Most are far smaller, and stay in the cache.
USUAL_BYTES = 2**21  # Of that array, where the bound is far too high.
ARRAYS_ALIVE = 3
PROBED_NODES = 16
WALK_COST = 200  # Of listing one term of a hop, in multiply-adds of BLAS.


class _Pairs(NamedTuple):
    starts: Int[np.ndarray, " targets+1"]
    rows: Indices
    gradients: Gradients


class LinearPart:
    def __init__(self, sampler: Sampler, linear: Form | None = None) -> None:
        """Beyond activations, it needs the model's `linear` form, and then no slopes."""
        field, noise, dtype = sampler.field, sampler.noise, sampler.dtype
        self._noise = FactoredNoise.of(replace(field.noise, law=None), dtype) if field.noise.law else noise
        self._form = with_late_maps(linear or field.form, self._noise.weight, narrowing_too=True)
        self._classes = field.widths[-1]
        self._constants: dict[Any, Any] = {
            op: Rows.of(op.operator, dtype) for op in self._form.hops if not _is_identity(op.operator)
        }
        self._constants |= {op: op.weight.T.astype(dtype, "C") for op in self._form.all_of(LinearMap)}
        self._dtype, widest = dtype, max(*field.widths, self._noise.factor.width)
        rows = np.full(len(field.nodes), np.inf) if field.noise.coupling is not None else field.path_counts
        self._bytes = rows.clip(max=field.most_rows) * (
            self._classes * widest * np.dtype(dtype).itemsize + 16
        )
        self._usual = min(CHUNK_BYTES, runtime().usual_bytes / 100)
        if linear:
            # Scores and values reach the same rows, and the paths count them again and again.
            probed, rules, _ = self._probe
            looseness = self._bytes[probed].sum() / (
                self._classes * max(1, rules.most) * np.dtype(dtype).itemsize
            )
            room = runtime().usual_bytes / (4 * ARRAYS_ALIVE * self._form.breadth)
            self._usual = max(self._usual, min(USUAL_BYTES * looseness, room))
        self._chunks_at_once = int(
            runtime().usual_bytes
            / 2
            / (ARRAYS_ALIVE * self._form.breadth * max(self._bytes.max(), self._usual))
        )
        self.fits = self._chunks_at_once > 0 and sampler.has_room_for_slopes

    @cached_property
    def _probe(self) -> tuple[Targets, "_Costs", _Pairs]:
        """A pass that only lists the pairs of a few nodes."""
        count = len(self._bytes)
        # Evenly through the nodes in the order of their reach, since a few hubs can hold much of the work.
        probed = np.argsort(self._bytes)[(np.arange(PROBED_NODES) * 2 + 1) * count // (2 * PROBED_NODES)]
        rules = _Costs(self._constants, {})
        return probed, rules, backward(self._form, rules, self._start(probed, 0))

    def cost(self) -> float:
        """In multiply-adds of BLAS."""
        (_, rules, pairs), factor, count = self._probe, self._noise.factor, len(self._bytes)
        at_input = len(pairs.rows) * (factor.product_cost + (ENTRY_COST + self._classes) * factor.width)
        of_a_node = (rules.listing + self._classes * (rules.cost + at_input)) / PROBED_NODES
        return count * (of_a_node + self._classes * factor.target_cost)

    def node_cov(self, slopes: Slopes) -> Float[np.ndarray, "nodes classes classes"]:
        factors = [*slopes.items(), *((op, op.factor) for op in self._form.all_of(Scale))]
        rules = _Backward(
            self._constants, {op: RowScaling(x, self._classes, self._dtype) for op, x in factors}
        )
        cov = np.zeros((len(self._bytes), self._classes, self._classes))

        def fill(targets: Targets) -> None:
            pairs = backward(self._form, rules, self._start(targets, self._classes))
            _add_grams(*self._noise.factor.transposed_times(*pairs), cov[targets[0] : targets[-1] + 1])

        chunks = consecutive_groups(self._bytes, max(self._usual, min(CHUNK_BYTES, self._bytes.max())))
        threads = max(1, min(thread_count(), self._chunks_at_once, len(chunks)))
        with progress("propagating", len(cov), "nodes") as advance:
            for chunk, _ in zip(chunks, in_order(fill, chunks, threads), strict=True):
                advance(len(chunk))
        return cov

    def _start(self, targets: Targets, classes: int) -> _Pairs:
        identity: np.ndarray = np.eye(classes, self._classes, dtype=self._dtype)
        return _Pairs(np.arange(len(targets) + 1), targets, np.tile(identity, (len(targets), 1, 1)))


def _is_identity(operator: sparse.csr_array) -> bool:
    rows = picked_rows(operator)
    return rows is not None and np.array_equal(rows, np.arange(operator.shape[1]))


@dataclass
class _Backward(Rules):
    analysis = "the moments"
    constants: dict[Any, Any]
    slopes: dict[Operation, RowScaling]

    sum = Rules.to_each

    def aggregate(self, op: Aggregate, x: _Pairs) -> _Pairs:
        if op not in self.constants:
            return x
        return self._gathered(x, self.constants[op], np.arange(len(x.rows)), op.operator.shape[1])

    def linear_map(self, op: LinearMap, x: _Pairs) -> _Pairs:
        return x._replace(gradients=mapped(x.gradients, self.constants[op]))

    def concatenate(self, op: Concatenate, x: _Pairs) -> list[_Pairs]:
        return [x._replace(gradients=x.gradients[..., channels].copy()) for channels in op.channels]

    def entrywise(self, op: Entrywise, x: _Pairs) -> _Pairs:
        return x._replace(gradients=self.slopes[op](x.gradients, x.rows))

    scale = entrywise

    def merge(self, received: dict[Any, _Pairs]) -> _Pairs:
        """One more hop, which takes the pairs from all readers and leaves each in its row."""
        parts = list(received.values())
        rows = np.concatenate([part.rows for part in parts])
        targets = np.concatenate([np.repeat(np.arange(len(x.starts) - 1), np.diff(x.starts)) for x in parts])
        order = np.argsort(targets, kind="stable")
        gradients = np.concatenate([part.gradients for part in parts])
        size = rows.max(initial=0) + 1
        stay = Rows(
            np.arange(size + 1, dtype=np.uint64),
            np.arange(size, dtype=np.uint32),
            np.ones(size, gradients.dtype),
        )
        joined = _Pairs(np.sum([part.starts for part in parts], axis=0), rows, gradients)
        return self._gathered(joined, stay, order, size)

    def _gathered(self, x: _Pairs, operator: Rows, places: Indices, columns: int) -> _Pairs:
        starts, rows, *terms = _transposed_hop(x.starts, x.rows[places], places, operator, columns)
        _, classes, width = x.gradients.shape
        out = aligned_empty(len(rows), classes, width, dtype=x.gradients.dtype)
        flat = x.gradients.reshape(len(x.rows), classes * width)
        multiply_any(Rows(*terms), flat, out.reshape(len(rows), classes * width))
        self.after_hop(len(terms[1]), out)
        return _Pairs(starts, rows, out)

    def after_hop(self, terms: int, gradients: Gradients) -> None:
        pass


@dataclass
class _Costs(_Backward):
    """On gradients of no classes, it adds up the cost of one class, and that of listing the pairs."""

    cost: float = field(default=0, init=False)
    listing: float = field(default=0, init=False)
    most: int = field(default=0, init=False)
    """The numbers of one class in the largest array."""

    def linear_map(self, op: LinearMap, x: _Pairs) -> _Pairs:
        self.cost += len(x.rows) * product_cost(op.weight)
        self.most = max(self.most, len(x.rows) * len(op.weight))
        return x._replace(gradients=np.empty((len(x.rows), 0, len(op.weight)), x.gradients.dtype))

    def entrywise(self, op: Entrywise, x: _Pairs) -> _Pairs:
        self.cost += len(x.rows) * x.gradients.shape[2] * ENTRY_COST
        return x

    scale = entrywise

    def after_hop(self, terms: int, gradients: Gradients) -> None:
        self.cost += (HOP_COST * terms + ENTRY_COST * len(gradients)) * gradients.shape[2]
        self.most = max(self.most, len(gradients) * gradients.shape[2])
        self.listing += WALK_COST * terms


@compiled
def _transposed_hop(
    starts: Indices, read: Indices, places: Indices, operator: Rows, columns: int
) -> tuple[np.ndarray, ...]:
    """The pairs before a hop, and the sparse matrix that makes their gradients from those after it.

    Pair p after the hop belongs to the operator's row `read[p]`, and its gradient lies at `places[p]`.
    """
    terms = np.int64((operator.starts[read + 1] - operator.starts[read]).sum()).item()
    new_starts, rows = np.zeros_like(starts), np.empty(min(terms, (len(starts) - 1) * columns), np.int64)
    ends, sources = np.zeros(len(rows) + 2, np.uint64), np.empty(terms, np.uint32)
    values, slot, found = np.empty(terms, operator.values.dtype), np.full(columns, -1), 0
    for target in range(len(starts) - 1):
        first = found
        for pair in range(starts[target], starts[target + 1]):
            for entry in range(operator.starts[read[pair]], operator.starts[read[pair] + 1]):
                column = operator.columns[entry]
                if slot[column] < first:
                    slot[column], rows[found] = found, column
                    found += 1
                ends[np.uint64(slot[column] + 2)] += np.uint64(1)
        for pair in range(first, found):
            ends[pair + 2] += ends[pair + 1]
        # `ends[new + 1]` now holds where the terms of a new pair start, and moves on to where they end.
        for pair in range(starts[target], starts[target + 1]):
            for entry in range(operator.starts[read[pair]], operator.starts[read[pair] + 1]):
                new = np.uint64(slot[operator.columns[entry]] + 1)
                sources[ends[new]], values[ends[new]] = places[pair], operator.values[entry]
                ends[new] += np.uint64(1)
        new_starts[target + 1] = found
    return new_starts, rows[:found], ends[: found + 1], sources, values


@compiled
def _add_grams(
    starts: Indices, gradients: Gradients, out: Float[np.ndarray, "targets classes classes"]
) -> None:
    """For each target, the inner products of its classes' gradients. They are copied into rows first."""
    _, classes, width = gradients.shape
    step, flat = max(1, 512 // width), gradients.reshape(1, -1)
    panel = np.empty((classes, step * width + SIMD_WIDTH), gradients.dtype)
    for target in range(len(out)):
        for first in range(starts[target], starts[target + 1], step):
            count = min(step, starts[target + 1] - first)
            for c in range(classes):
                for pair in range(count):
                    source = ((first + pair) * classes + c) * width
                    # A whole vector is copied, and the next pair overwrites what was too much.
                    if source + width + SIMD_WIDTH <= gradients.size:
                        for k in range(0, width, SIMD_WIDTH):
                            store(panel, c, pair * width + k, load(flat, 0, source + k))
                    else:
                        for k in range(width):
                            panel[c, pair * width + k] = flat[0, source + k]
                store(panel, c, count * width, splat(panel.dtype.type(0)))
                for d in range(c + 1):
                    total = splat(panel.dtype.type(0))
                    for k in range(0, count * width, SIMD_WIDTH):
                        total += load(panel, c, k) * load(panel, d, k)
                    out[target, c, d] += horizontal_sum(total)
                    out[target, d, c] = out[target, c, d]
