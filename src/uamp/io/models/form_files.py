"""A bound model's operations and graph, as tensors and a JSON description (format version 2)."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import sparse

from uamp._util.checks import finite_array
from uamp.activations import activation_of
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.artifacts import Record
from uamp.models.architectures.bound import BoundModel
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Bias,
    Concatenate,
    Entrywise,
    LinearMap,
    Operation,
    Sum,
)

FORM_VERSION = 2
CSR_PARTS = ("data", "indices", "indptr")


def stored_form(model: BoundModel) -> tuple[dict[str, np.ndarray], Record]:
    tensors, described = {"edges": model.graph.edges, "edge_weights": model.graph.weights}, []
    numbers = {op: number for number, op in enumerate([INPUT, *model.form])}
    for op, inputs in model.form.inputs_of.items():
        arrays, settings = _parts(op)
        tensors |= {f"operations.{numbers[op]}.{name}": array for name, array in arrays.items()}
        described.append({"kind": op.rule, "inputs": [numbers[each] for each in inputs], **settings})
    shape = [model.graph.num_nodes, model.num_features]
    return tensors, {"format_version": FORM_VERSION, "input_shape": shape, "operations": described}


def parse_form(tensors: Mapping[str, np.ndarray], record: Record) -> BoundModel:
    values, inputs_of = [INPUT], {}
    for number, described in enumerate(record["operations"], 1):
        op = _operation(described, lambda name, number=number: tensors[f"operations.{number}.{name}"])  # type: ignore[misc]
        inputs_of[op] = [values[each] for each in described["inputs"]]
        values.append(op)
    nodes, features = record["input_shape"]
    return BoundModel.of(
        inputs_of, Graph.from_edges(tensors["edges"], nodes, tensors["edge_weights"]), features
    )


def _parts(op: Operation) -> tuple[dict[str, np.ndarray], Record]:
    match op:
        case Aggregate(operator):
            return {name: getattr(operator, name) for name in CSR_PARTS}, {"shape": operator.shape}
        case LinearMap() | Bias():
            return vars(op), {}
        case Sum() | Concatenate():
            return {}, vars(op)
        case Entrywise(activation):
            return {}, {"activation": activation.name, "settings": activation.settings}
    raise UampError(f"a model file cannot hold the operation {type(op).__name__}")


def _operation(described: Record, tensor: Callable[[str], np.ndarray]) -> Operation:
    match described["kind"]:
        case Aggregate.rule:
            parts = finite_array(tensor("data"), "an operator"), tensor("indices"), tensor("indptr")
            operator = sparse.csr_array(parts, tuple(described["shape"]))
            operator.check_format(full_check=True)  # The compiled loops trust its indices.
            return Aggregate(operator)
        case LinearMap.rule:
            return LinearMap(finite_array(tensor("weight"), "a weight"))
        case Bias.rule:
            return Bias(finite_array(tensor("constant"), "a bias"))
        case Sum.rule:
            return Sum()
        case Concatenate.rule:
            return Concatenate(tuple(described["widths"]))
        case Entrywise.rule:
            return Entrywise(activation_of(described["activation"], **described["settings"]))
    raise KeyError(described["kind"])
