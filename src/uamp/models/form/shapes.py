"""Check that a form's operations fit together, and prepare it for the walk."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from uamp.errors import UampError
from uamp.models.form.dag import Form
from uamp.models.form.groups import Groups
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Attention,
    Bias,
    Concatenate,
    LinearMap,
    Maximum,
    Normalise,
    Operation,
    Product,
    Scale,
    Sum,
)
from uamp.models.form.walk import Rules, rule_for

Shape = tuple[int, int]
"""Rows and channels."""


def checked_form(inputs_of: Mapping[Operation, Sequence[Operation]], features: Shape) -> tuple[Form, Shape]:
    """The form whose output is the last operation, and the output's shape."""
    shapes, rules = {INPUT: features}, _Shapes()
    readers = Counter(value for inputs in inputs_of.values() for value in inputs)
    steps: dict[Operation, tuple[Operation, ...]] = {}

    def unshared(value: Operation) -> Operation:
        if readers[value] == 1:
            return value
        copy = Aggregate(sparse.eye_array(shapes[value][0], format="csr"))
        steps[copy] = (value,)
        return copy

    for op, inputs in inputs_of.items():
        _require(all(value in shapes for value in inputs), op, "a value that comes after it")
        _require(len(inputs) > 1 if op.joins else len(inputs) == 1, op, f"{len(inputs)} inputs")
        shapes[op] = rule_for(op, rules)(op, *(shapes[value] for value in inputs))
        steps[op] = tuple(inputs if isinstance(op, Aggregate) else map(unshared, inputs))
    output = Form(steps).output
    form = Form(steps).up_to(output)
    form = form.replaced({op: Aggregate(_canonical(op.operator)) for op in form.hops})
    if not form.hops:
        # The covariance's patterns are planned from the hops, so a plain MLP gets one that does nothing.
        form = form.then(Aggregate(sparse.eye_array(shapes[output][0], format="csr")))
    return form, shapes[output]


def check_prepared(form: Form) -> None:
    """The analyses rely on what `checked_form` does, so they refuse a form that lacks it."""
    hops = form.hops
    readers = Counter(value for inputs in form.inputs_of.values() for value in inputs)
    sharing = {op for op, inputs in form.inputs_of.items() if any(readers[value] > 1 for value in inputs)}
    if not hops or not sharing.issubset(hops) or not all(op.operator.has_canonical_format for op in hops):
        raise UampError("this model's `form_on` must pass its operations through `checked_form`")


def _canonical(operator: sparse.csr_array) -> sparse.csr_array:
    """A copy that SciPy has no reason to sort in place, which would change other matrices with its data."""
    copy = operator.astype(float)
    copy.sum_duplicates()
    copy.eliminate_zeros()
    return copy


class _Shapes(Rules):
    analysis = "a model"

    entrywise = Rules.unchanged

    def aggregate(self, op: Aggregate, x: Shape) -> Shape:
        _require(isinstance(op.operator, sparse.csr_array), op, "an operator that is not a csr_array")
        _require(op.operator.shape[1] == x[0], op, f"{x[0]} rows")
        return op.operator.shape[0], x[1]

    def linear_map(self, op: LinearMap, x: Shape) -> Shape:
        _require(len(op.weight) == x[1], op, f"{x[1]} channels")
        return x[0], op.weight.shape[1]

    def bias(self, op: Bias, x: Shape) -> Shape:
        _require(op.constant.shape in (x, x[1:]), op, f"the shape {x}")
        return x

    def scale(self, op: Scale, x: Shape) -> Shape:
        _require(op.factor.shape == x, op, f"the shape {x}")
        return x

    def sum(self, op: Sum, *terms: Shape) -> Shape:
        _require(len(set(terms)) == 1, op, f"the shapes {terms}")
        return terms[0]

    def concatenate(self, op: Concatenate, *parts: Shape) -> Shape:
        rows, widths = zip(*parts, strict=True)
        _require(len(set(rows)) == 1 and widths == op.widths, op, f"the shapes {parts}")
        return rows[0], sum(widths)

    def product(self, op: Product, *factors: Shape) -> Shape:
        _require(len(factors) == 2 and len(set(factors)) == 1, op, f"the shapes {factors}")
        return factors[0]

    def normalise(self, op: Normalise, x: Shape) -> Shape:
        _require(all(0 <= each < np.inf for each in vars(op).values()), op, f"the settings {vars(op)}")
        return x

    def maximum(self, op: Maximum, x: Shape) -> Shape:
        _require(_fit(op.groups, x), op, f"these groups of {x[0]} rows")
        return len(op.groups), x[1]

    def attention(self, op: Attention, *inputs: Shape) -> Shape:
        _require(len(inputs) == 2, op, f"{len(inputs)} inputs")
        scores, values = inputs
        paired = np.array_equal(op.scores.starts, op.values.starts)
        _require(paired and all(map(_fit, op.grouping, inputs)), op, f"these groups of the shapes {inputs}")
        _require(scores[1] == op.heads and not values[1] % op.heads, op, f"the shapes {inputs}")
        return len(op.values), values[1]


def _fit(groups: Groups, x: Shape) -> bool:
    """The compiled loops trust their indices."""
    starts, members = groups.starts, groups.members
    return bool(
        starts.ndim == members.ndim == 1 < len(starts)
        and (starts[0], starts[-1], groups.num_rows) == (0, len(members), x[0])
        and ((starts >= 0).all() and (groups.sizes >= 0).all())
        and ((members >= 0) & (members < x[0])).all()
    )


def _require(fits: bool, op: Operation, given: str) -> None:
    if not fits:
        raise UampError(f"the model's operation {type(op).__name__} cannot take {given}")
