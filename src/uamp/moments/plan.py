"""How the engine will walk a field: the pairs at each level, the order of the steps, and the memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from scipy import sparse

from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Activate, Aggregate, Mix, Step
from uamp.moments.factored_pairs import count_factors
from uamp.moments.lanes import LANES
from uamp.moments.patterns import FEWER_NODES, Layout, Pattern, plan_patterns
from uamp.runtime import check_memory, runtime

HOP_COST = 6  # Of adding one entry of a block, which waits for memory, in multiply-adds of a weight.


@dataclass(frozen=True, eq=False)
class Plan:
    steps: list[Step]
    patterns: list[Pattern]
    """Of the input, and after each hop."""

    @classmethod
    def of(cls, field: ReceptiveField, *, whole: bool, layout: Layout, limit: float | None = None) -> Self:
        """It refuses work above `limit` bytes, or else above the budget."""
        coupled = field.noise.coupling is not None
        patterns = plan_patterns(field.operators, coupled=coupled, whole=whole, layout=layout, limit=limit)
        rows = [len(field.inputs), *(operator.shape[0] for operator in field.operators)]
        pairs = [n**2 if pattern is None else pattern.nnz for n, pattern in zip(rows, patterns, strict=True)]
        plan = cls(list(_cheapest_order(field.steps, pairs)), patterns)
        check_memory(plan._peak_bytes(field, pairs, whole), "the covariance", FEWER_NODES, limit)
        return plan

    def _peak_bytes(self, field: ReceptiveField, pairs: Sequence[int], whole: bool) -> float:
        """Both layouts store half of the symmetric matrix, and a step holds its input beside its output.

        A sparse hop may also hold a panel of its intermediate product, which is about as large as its input.
        """
        level, width, factors = 0, field.inputs.shape[1], count_factors(field.noise)

        def held() -> float:
            if self.patterns[level] is None:
                # On a device, the planes are whole, and a step has a temporary copy.
                return pairs[level] * width**2 * (0.5 if runtime().device == "cpu" else 2)
            nodes = self.patterns[level].shape[0]  # type: ignore[union-attr]
            return (pairs[level] + nodes) / 2 * (factors or width**2)

        peak = held()
        for step in self.steps:
            before = held()
            if isinstance(step, Aggregate):
                level += 1
                if self.patterns[level] is None:
                    before, factors = (step.operator.shape[1] * width) ** 2 / 2, None
                elif self.patterns[level - 1] is not None:
                    before *= 2
            elif isinstance(step, Mix):
                before *= step.weight.shape[1] != width
                width = step.weight.shape[1]
            elif isinstance(step, Activate) and factors:
                factors = None
            else:
                continue
            peak = max(peak, before + held())
        factors = None
        peak = max(peak, held() + whole * (len(field.nodes) * width) ** 2)
        indices = 3 * sum(pattern.nnz for pattern in self.patterns if pattern is not None)
        return 8 * (peak + indices + len(field.inputs) * (8 * max(field.widths) + 2 * LANES))


def _cheapest_order(steps: Sequence[Step], pairs: Sequence[int]) -> Iterator[Step]:
    """A layer's weight commutes with its hops. It is cheapest where there are few pairs, and they where
    there are few channels."""
    level = 0
    for linear, group in groupby(steps, lambda step: isinstance(step, Aggregate | Mix)):
        run = list(group)
        hops = [step for step in run if isinstance(step, Aggregate)]
        if linear and hops and len(run) > len(hops):
            (mix,) = (step for step in run if isinstance(step, Mix))
            place = _cheapest_place(mix, [hop.operator for hop in hops], pairs[level : level + len(hops) + 1])
            run = [*hops[:place], mix, *hops[place:]]
        level += len(hops)
        yield from run


def _cheapest_place(mix: Mix, operators: Sequence[sparse.csr_array], pairs: Sequence[int]) -> int:
    inputs, outputs = mix.weight.shape
    terms = [
        before + after + 2 * min(before, after) * operator.nnz / operator.shape[0]
        for operator, before, after in zip(operators, pairs, pairs[1:], strict=False)
    ]

    def cost(place: int) -> float:
        hops = sum(terms[:place]) * inputs**2 + sum(terms[place:]) * outputs**2
        return HOP_COST * hops + pairs[place] * inputs * outputs * (inputs + outputs)

    return min(range(len(pairs)), key=cost)
