"""An exact import as tensors and JSON: its program, or the form on its one graph."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from uamp._util.checks import as_array, finite_array
from uamp.activations import activation_of
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.artifacts import Record
from uamp.models.architectures.imported import ExactModel
from uamp.models.form.dag import Form
from uamp.models.form.groups import Groups
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Attention,
    Bias,
    Concatenate,
    Entrywise,
    LinearMap,
    Maximum,
    Normalise,
    Operation,
    Product,
    Scale,
    Sum,
)
from uamp.models.form.shapes import checked_form
from uamp.models.inputs import Matrix, Stack
from uamp.models.program.program import Program, Step, replaced
from uamp.models.program.traced import core

IMPORT_VERSION = 3
CSR_PARTS = ("data", "indices", "indptr")


def stored_import(model: ExactModel) -> tuple[dict[str, np.ndarray], Record]:
    tensors, described = _stored_program(model.program) if model.program else _stored_form(model.form)
    return tensors | {"edges": model.graph.edges, "edge_weights": model.graph.weights}, {
        "format_version": IMPORT_VERSION,
        "nodes": model.graph.num_nodes,
        "has_known_edges": model.graph.has_known_edges,
        "inputs": model.inputs,
        "output": model.output,
        "why_bound": model.why_bound,
        "is_weighted": model.is_weighted,
        **described,
    }


def parse_import(tensors: Mapping[str, np.ndarray], record: Record) -> ExactModel:
    if record["format_version"] == 2:
        nodes, features = record["input_shape"]
        graph = Graph.from_edges(tensors["edges"], nodes, tensors["edge_weights"])
        model = ExactModel.of(
            _operations(tensors, record), replace(graph, has_known_edges=len(graph.edges) > 0), features
        )
        return replace(model, why_bound="its file holds the operators of one graph")
    graph = Graph.from_edges(tensors["edges"], record["nodes"], tensors["edge_weights"])
    graph = replace(graph, has_known_edges=record["has_known_edges"])
    stack = Stack({name: Matrix(*each) for name, each in record["inputs"].items()}, graph)
    program = None if record["why_bound"] else _program(tensors, record)
    form, _ = program.form_on(stack) if program else checked_form(_operations(tensors, record), stack.shape)
    options = {name: record[name] for name in ("why_bound", "is_weighted")}
    return ExactModel(graph, stack.inputs, Matrix(*record["output"]), form, program, **options)


def _stored_program(program: Program) -> tuple[dict[str, np.ndarray], Record]:
    tensors: dict[str, np.ndarray] = {}
    numbers = {step: number for number, step in enumerate(program.steps)}

    def stored(operand: Any) -> Any:
        if isinstance(operand, Step):
            return f"@{numbers[operand]}"
        if not isinstance(operand, np.ndarray | sparse.sparray):
            return operand
        name = f"constants.{len(tensors)}"
        tensors[name] = np.ravel(array := core(as_array(operand)))
        return f"@{name} {json.dumps([array.shape, operand.shape])}"

    return tensors, {"steps": [[step.name, replaced(step.operands, stored)] for step in program.steps]}


def _program(tensors: Mapping[str, np.ndarray], record: Record) -> Program:
    steps: list[Step] = []

    def parsed(operand: Any) -> Any:
        if not (isinstance(operand, str) and operand.startswith("@")):
            return operand
        name, _, shapes = operand[1:].partition(" ")
        if not shapes:
            return steps[int(name)]
        stored, shape = json.loads(shapes)
        return np.broadcast_to(tensors[name].reshape(stored), shape)

    for name, operands in record["steps"]:
        steps.append(Step(name, operands if name == "input" else replaced(operands, parsed)))
    return Program(steps)


def _stored_form(form: Form) -> tuple[dict[str, np.ndarray], Record]:
    tensors: dict[str, np.ndarray] = {}
    described = []
    numbers = {op: number for number, op in enumerate([INPUT, *form])}
    for op, inputs in form.inputs_of.items():
        arrays, settings = _parts(op)
        tensors |= {f"operations.{numbers[op]}.{name}": array for name, array in arrays.items()}
        described.append({"kind": op.rule, "inputs": [numbers[each] for each in inputs], **settings})
    return tensors, {"operations": described}


def _operations(tensors: Mapping[str, np.ndarray], record: Record) -> dict[Operation, list[Operation]]:
    values, inputs_of = [INPUT], {}
    for number, described in enumerate(record["operations"], 1):
        op = _operation(described, lambda name, number=number: tensors[f"operations.{number}.{name}"])  # type: ignore[misc]
        inputs_of[op] = [values[each] for each in described["inputs"]]
        values.append(op)
    return inputs_of


def _parts(op: Operation) -> tuple[dict[str, np.ndarray], Record]:
    match op:
        case Aggregate(operator):
            return {name: getattr(operator, name) for name in CSR_PARTS}, {"shape": operator.shape}
        case LinearMap() | Bias() | Scale():
            return vars(op), {}
        case Sum() | Concatenate() | Product() | Normalise():
            return {}, vars(op)
        case Maximum() | Attention():
            arrays = {f"members.{k}": groups.members for k, groups in enumerate(op.grouping)}
            settings = {"rows": [groups.num_rows for groups in op.grouping], "heads": getattr(op, "heads", 1)}
            return arrays | {"starts": op.grouping[0].starts}, settings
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
        case Scale.rule:
            return Scale(finite_array(tensor("factor"), "a factor"))
        case Sum.rule:
            return Sum()
        case Concatenate.rule:
            return Concatenate(tuple(described["widths"]))
        case Entrywise.rule:
            return Entrywise(activation_of(described["activation"], **described["settings"]))
        case Product.rule:
            return Product()
        case Normalise.rule:
            return Normalise(*(float(described[name]) for name in ("epsilon", "offset", "floor")))
        case Maximum.rule:
            return Maximum(_groups(described, tensor, 0))
        case Attention.rule:
            return Attention(_groups(described, tensor, 0), _groups(described, tensor, 1), described["heads"])
    raise KeyError(described["kind"])


def _groups(described: Record, tensor: Callable[[str], np.ndarray], number: int) -> Groups:
    return Groups.of(tensor("starts"), tensor(f"members.{number}"), described["rows"][number])
