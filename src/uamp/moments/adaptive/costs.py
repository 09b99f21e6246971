"""Rough costs, in multiply-adds of a large product in BLAS. They are counted and never timed, so that the
choice of a method does not depend on the machine's load."""

from dataclasses import dataclass

from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, Concatenate, LinearMap, Operation
from uamp.models.form.shapes import Shape
from uamp.models.form.walk import Rules, forward
from uamp.moments.adaptive.late_maps import Weight
from uamp.moments.adaptive.noise_factors import Factor

HOP_COST = 3  # Of a multiply-add in a sparse product.
ENTRY_COST = 10  # Of one pass over an entry.


def product_cost(weight: Weight) -> float:
    """For one row."""
    return weight.size + ENTRY_COST * sum(weight.shape)


def draw_cost(form: Form, factor: Factor) -> float:
    """One plain draw, with the sums of its outputs."""
    rules = _DrawCosts(factor.nodes * factor.cost)
    rows, classes = forward(form, rules, (factor.nodes, factor.width))
    return rules.cost + rows * classes * (classes + 5) * ENTRY_COST


@dataclass
class _DrawCosts(Rules):
    analysis = "the moments"
    cost: float

    def aggregate(self, op: Aggregate, x: Shape) -> Shape:
        self.cost += (HOP_COST * op.operator.nnz + ENTRY_COST * op.operator.shape[0]) * x[1]
        return op.operator.shape[0], x[1]

    def linear_map(self, op: LinearMap, x: Shape) -> Shape:
        self.cost += x[0] * product_cost(op.weight)
        return x[0], op.weight.shape[1]

    def entrywise(self, op: Operation, x: Shape, *others: Shape) -> Shape:
        self.cost += 3 * ENTRY_COST * x[0] * x[1]
        return x

    sum = scale = entrywise

    def concatenate(self, op: Concatenate, x: Shape, *others: Shape) -> Shape:
        return self.entrywise(op, (x[0], sum(op.widths)))
