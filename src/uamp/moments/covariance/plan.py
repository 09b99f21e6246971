"""How a field's covariance will be propagated: the chain of operations, the pairs of rows, and the memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

from uamp._kernels.simd import SIMD_WIDTH
from uamp._util.runtime import check_memory, runtime
from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, LinearMap, Operation
from uamp.models.form.walk import Rules, forward
from uamp.models.receptive.field import ReceptiveField
from uamp.moments.covariance.patterns import FEWER_NODES, Layout, Pattern, plan_patterns
from uamp.moments.covariance.sparse.factored import count_factors
from uamp.moments.covariance.stacking import StackedLinearMap, stacked

HOP_COST = (
    6  # A hop waits for memory, so adding one entry takes as long as so many multiply-adds of a weight.
)


@dataclass(frozen=True, eq=False)
class Plan:
    chain: Form
    patterns: list[Pattern]
    """Of the input, and after each hop."""

    @classmethod
    def of(
        cls,
        field: ReceptiveField,
        *,
        whole: bool,
        layout: Layout,
        limit: float | None = None,
        output: Pattern = None,
    ) -> Self:
        """It refuses work above `limit` bytes, or else above the budget."""
        chain, coupled = stacked(field.form, *field.inputs.shape), field.noise.coupling is not None
        operators = [op.operator for op in chain.hops]
        patterns = plan_patterns(
            operators, coupled=coupled, whole=whole, layout=layout, limit=limit, output=output
        )
        rows = [len(field.inputs), *(operator.shape[0] for operator in operators)]
        pairs = [n**2 if pattern is None else pattern.nnz for n, pattern in zip(rows, patterns, strict=True)]
        plan = cls(Form.chain(_cheapest_order(chain, pairs)), patterns)
        check_memory(plan._peak_bytes(field, pairs, whole), "the covariance", FEWER_NODES, limit)
        return plan

    def _peak_bytes(self, field: ReceptiveField, pairs: Sequence[int], whole: bool) -> float:
        memory = _Memory(self.patterns, pairs)
        start = memory.made(_Size(0, field.inputs.shape[1], count_factors(field.noise)), beside=0)
        last = forward(self.chain, memory, start)
        memory.made(last._replace(factors=None), beside=whole * (len(field.nodes) * last.width) ** 2)
        indices = 3 * sum(pattern.nnz for pattern in self.patterns if pattern is not None)
        return 8 * (memory.peak + indices + field.most_rows * (8 * field.most_channels + 2 * SIMD_WIDTH))


class _Size(NamedTuple):
    hops: int
    width: int
    factors: int | None
    """The number of basis blocks, while the covariance is factored."""


@dataclass
class _Memory(Rules):
    """The most numbers that are held at once. An operation holds its input beside its output."""

    analysis = "the moments"
    patterns: Sequence[Pattern]
    pairs: Sequence[int]
    peak: float = 0

    bias = Rules.unchanged

    def aggregate(self, op: Aggregate, cov: _Size) -> _Size:
        after = cov._replace(hops=cov.hops + 1)
        if self.patterns[after.hops] is None:
            return self.made(after._replace(factors=None), beside=(op.operator.shape[1] * cov.width) ** 2 / 2)
        # A sparse hop may also hold a part of `S C`, which is about as large as C.
        return self.made(after, beside=self._entries(cov) * (1 if self.patterns[cov.hops] is None else 2))

    def linear_map(self, op: LinearMap, cov: _Size) -> _Size:
        outputs = op.weight.shape[1]
        return self.made(cov._replace(width=outputs), beside=self._entries(cov) * (outputs != cov.width))

    def stacked_linear_map(self, op: StackedLinearMap, cov: _Size) -> _Size:
        after = _Size(cov.hops, op.weights.shape[2], None)
        return self.made(after, beside=2 * self._entries(cov) + 2 * self._entries(after))

    def entrywise(self, op: Operation, cov: _Size) -> _Size:
        return self.made(cov._replace(factors=None), beside=self._entries(cov)) if cov.factors else cov

    stacked_activations = scale = entrywise

    def made(self, cov: _Size, beside: float) -> _Size:
        self.peak = max(self.peak, self._entries(cov) + beside)
        return cov

    def _entries(self, cov: _Size) -> float:
        """Both layouts store half of the symmetric matrix. A device stores all, and a temporary copy."""
        pattern, pairs = self.patterns[cov.hops], self.pairs[cov.hops]
        if pattern is None:
            return pairs * cov.width**2 * (0.5 if runtime().device == "cpu" else 2)
        return (pairs + pattern.shape[0]) / 2 * (cov.factors or cov.width**2)


def _cheapest_order(chain: Form, pairs: Sequence[int]) -> Iterator[Operation]:
    """A weight commutes with hops. It costs least where pairs are few, and a hop where channels are few."""
    done = 0
    for _, group in groupby(chain, lambda op: isinstance(op, Aggregate | LinearMap)):
        run: list[Operation] = list(group)
        hops = [op for op in run if isinstance(op, Aggregate)]
        maps = [op for op in run if isinstance(op, LinearMap)]
        if len(maps) == 1:
            place = _cheapest_place(maps[0], hops, pairs[done : done + len(hops) + 1])
            run = [*hops[:place], *maps, *hops[place:]]
        done += len(hops)
        yield from run


def _cheapest_place(op: LinearMap, hops: Sequence[Aggregate], pairs: Sequence[int]) -> int:
    inputs, outputs = op.weight.shape
    terms = [
        before + after + 2 * min(before, after) * hop.operator.nnz / hop.operator.shape[0]
        for hop, before, after in zip(hops, pairs, pairs[1:], strict=False)
    ]

    def cost(place: int) -> float:
        of_hops = sum(terms[:place]) * inputs**2 + sum(terms[place:]) * outputs**2
        return HOP_COST * of_hops + pairs[place] * inputs * outputs * (inputs + outputs)

    return min(range(len(pairs)), key=cost)
