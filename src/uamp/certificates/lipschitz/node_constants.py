"""A Lipschitz constant for each node's margin over each other class."""

from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.spatial.distance import cdist

from uamp.models.form.dag import Form
from uamp.models.form.operations import Aggregate, Bias, Entrywise, LinearMap, Operation, Scale
from uamp.models.form.walk import Rules, backward
from uamp.models.receptive.chunking import subgraph_chunks
from uamp.models.receptive.field import ReceptiveField
from uamp.models.receptive.restriction import SharedRows, restricted
from uamp.specification.claim import Margins, PerMargin


def node_constants(form: Form, field: ReceptiveField, margins: Margins) -> PerMargin:
    """`form` is the model's on the whole graph. Its last weight counts by class, and the others by norm."""
    own, _, _ = restricted(form, SharedRows(field.nodes))
    last, activation = _last_layer(own)
    weight = last.weight if last else np.eye(margins.outputs.shape[1])
    rules, nodes = _RowWeights(own, exempt={last, activation}), np.arange(len(field.nodes))
    outputs = sparse.eye_array(len(nodes), format="csr")
    weights = (
        backward(own, rules, outputs[chunk]) for chunk in subgraph_chunks(field, nodes, values_per_row=1)
    )
    norms = np.concatenate([np.sqrt(rows.power(2).sum(axis=1)) for rows in weights])
    return (
        norms[:, None] * _between_classes(weight, activation)[margins.label[:, None], margins.other_classes]
    )


class _RowWeights(Rules):
    """Backwards: weights w, such that a node's output moves by at most `sum(w[j] * |change of row j|)`."""

    analysis = "node-lipschitz"

    bias = Rules.unchanged
    sum = concatenate = Rules.to_each

    def __init__(self, form: Form, exempt: set[Operation | None]) -> None:
        self._magnitudes = {op: abs(op.operator) for op in form.hops}
        self._constants: dict[Operation | None, Any] = {
            op: np.linalg.norm(op.weight, 2) for op in form.all_of(LinearMap)
        }
        self._constants |= {op: op.activation.lipschitz for op in form.activations} | dict.fromkeys(exempt, 1)

    def aggregate(self, op: Aggregate, weights: sparse.csr_array) -> sparse.csr_array:
        return weights @ self._magnitudes[op]

    def linear_map(self, op: Operation, weights: sparse.csr_array) -> sparse.csr_array:
        return weights * self._constants[op]

    entrywise = linear_map

    def scale(self, op: Scale, weights: sparse.csr_array) -> sparse.csr_array:
        return weights @ sparse.diags_array(np.abs(op.factor).max(axis=1))


def _last_layer(form: Form) -> tuple[LinearMap | None, Entrywise | None]:
    """The weight that only hops, biases and a final activation follow, and that activation."""
    op = form.output
    activation = op if isinstance(op, Entrywise) else None
    while op is activation or isinstance(op, Aggregate | Bias):
        (op,) = form.inputs_of[op]
    return op if isinstance(op, LinearMap) else None, activation


def _between_classes(
    weight: Float[np.ndarray, "width classes"], final: Entrywise | None
) -> Float[np.ndarray, "classes classes"]:
    """The most that the difference of two logits changes for each unit of the last layer's input."""
    columns = weight.T
    apart = cdist(columns, columns)
    if final is None:
        return apart
    # The two activations' slopes differ, and the worst are extreme ones of the same or of opposite sign.
    return final.activation.lipschitz * np.maximum(apart, cdist(columns, -columns))
