"""Which hidden units can afford back-substitution. Each choice follows from the model and one node's field.

Work is counted in the multiply-adds of a dense product, for the bounds at one eps.
"""

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from uamp.certificates.linear.intermediate_bounds import UNITS_AT_ONCE
from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, Entrywise, LinearMap, Operation
from uamp.models.form.walk import Rules, backward, forward
from uamp.models.receptive.field import ReceptiveField

SHARED_VALUES = 2**25  # The most in one array of a node that shares its hidden units' bounds with others.
SMALL_ROW_WORK = 1e9  # If no row of the graph costs more, all nodes share them.
LEFT_TO_NORMS = 0.1  # Of a layer's influence.
SHALLOW = 2  # Activations. With more, even that share costs much of the radius, so it is all or nothing.
MOST_WORK = 1e11  # For one node.
SPARSE, ENTRYWISE = 8, 30  # The work for one number.

PerRow = Float[np.ndarray, " rows"]
Pass = tuple[PerRow, int]
"""The work of a backward pass from each row of a value, and the value's width."""


class _Work(Rules):
    analysis = "the work of a proof"

    bias = scale = Rules.unchanged

    def __init__(self, form: Form, rows: int, width: int) -> None:
        self.whole = 0.0  # A pass over all rows, which no row's own pass exceeds.
        self.of_rows: dict[Entrywise, PerRow] = {}
        """The bounds on all units of a row."""
        forward(form, self, (np.zeros(rows), width))

    def _step(self, work: PerRow, added: PerRow | float, width: int) -> Pass:
        self.whole += np.broadcast_to(added, len(work)).sum()
        return np.minimum(work + added, self.whole), width

    def aggregate(self, op: Aggregate, x: Pass) -> Pass:
        hop, (work, width) = op.operator, x
        gathered = sparse.csr_array((work[hop.indices], hop.indices, hop.indptr), hop.shape).sum(axis=1)
        return self._step(gathered, float(SPARSE * width) * np.diff(hop.indptr), width)

    def linear_map(self, op: LinearMap, x: Pass) -> Pass:
        # A weight before all hops goes into the input.
        return self._step(x[0], op.weight.size if self.whole else 0, op.width)

    def sum(self, op: Operation, *terms: Pass) -> Pass:
        return self._step(np.sum([work for work, _ in terms], axis=0), 0, op.width or terms[0][1])

    concatenate = sum

    def entrywise(self, op: Entrywise, x: Pass) -> Pass:
        self.of_rows[op] = 2 * x[1] * x[0]
        return self._step(x[0], ENTRYWISE * x[1], x[1])


class _Influence(Rules):
    """How much each row matters to the output, by the edges' weights alone."""

    analysis = "the work of a proof"

    bias = scale = linear_map = Rules.unchanged
    sum = concatenate = Rules.to_each

    def __init__(self, form: Form) -> None:
        self.of_rows: dict[Entrywise, PerRow] = {}
        backward(form, self, np.ones(1))

    def aggregate(self, op: Aggregate, influence: PerRow) -> PerRow:
        return influence @ abs(op.operator)

    def entrywise(self, op: Entrywise, influence: PerRow) -> PerRow:
        return self.of_rows.setdefault(op, influence)


def is_large(
    field: ReceptiveField, widest: int, whole: Form, shape: tuple[int, ...]
) -> Bool[np.ndarray, " nodes"]:
    """The nodes to prove alone. `whole` is the model on the graph, and `shape` that of its input."""
    large = field.path_counts * widest * max(field.widths[-1], 2 * UNITS_AT_ONCE) > SHARED_VALUES
    if large.any() and whole.activations:
        large &= max(work.max() for work in _Work(whole, *shape).of_rows.values()) > SMALL_ROW_WORK
    return large


def substituted_rows(field: ReceptiveField, any_eps: bool) -> dict[Entrywise, Bool[np.ndarray, " rows"]]:
    """For one node: the rows that have the most influence for their work.

    With `any_eps`, the first activations have exact bounds anyway.
    """
    form = field.form
    works, influences = _Work(form, *field.inputs.shape).of_rows, _Influence(form).of_rows
    chosen = {op: np.zeros(len(work), bool) for op, work in works.items()}
    later = [op for op in works if not any_eps or len(form.up_to(op).activations) > 1]
    for op in later:
        if len(works) > SHALLOW:
            chosen[op][:] = sum(works[each].sum() for each in later) <= MOST_WORK
            continue
        order = np.argsort(-influences[op] / (works[op] + 1), kind="stable")
        left = influences[op][order[::-1]].cumsum()[::-1]
        chosen[op][order] = (left > LEFT_TO_NORMS * left[0]) & (
            works[op][order].cumsum() <= MOST_WORK / len(later)
        )
    return chosen


def follows_paths(form: Form, sources: int) -> bool:
    """Whether bounds from norms take a pass for each source. That pays only in a deep model."""
    work = SPARSE * sources * sum(hop.operator.nnz for hop in form.hops)
    return len(form.activations) > SHALLOW and 0 < work <= MOST_WORK
