"""Derive from a model how it depends on the edges: a form whose operators are `Hop`s.

A program is run once, on the graph with all edges that may exist. A value with a row for each edge is tagged
with the change that makes that row come or go. Only steps that treat such rows one by one may read it, and a
sum into the nodes. So on any of the changed graphs, the program computes those rows of the same values.
Any other step that depends on the graph is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.certificates.edges.hops import Hop, Power
from uamp.graphs.changes import FIXED, EdgeChanges
from uamp.models.architectures.imported import ExactModel
from uamp.models.architectures.layers import Network, layered_form
from uamp.models.architectures.opaque import OpaqueModel
from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT, Aggregate, Operation
from uamp.models.form.simplify import simplified
from uamp.models.form.symbolic import SymbolicMatrix
from uamp.models.inputs import Stack
from uamp.models.model import Model
from uamp.models.program.activation_rules import ACTIVATION_RULES
from uamp.models.program.arithmetic_rules import plus
from uamp.models.program.array_rules import COMPARISONS, REARRANGING
from uamp.models.program.program import Step, leaves, replaced, step_result, traced_input
from uamp.models.program.scatter_rules import one_for_each_row
from uamp.models.program.traced import Traced, Untraceable, core, resized, selection

COPIES = {"clone", "alias", "detach", "lift_fresh", "matrix", "_to_copy"}
ENTRYWISE = {
    *COPIES,
    *ACTIVATION_RULES,
    *COMPARISONS,
    *("add", "sub", "rsub", "mul", "div", "neg", "pow", "reciprocal", "sqrt", "rsqrt", "exp", "log", "log1p"),
    *("where", "masked_fill", "isinf", "isnan", "bitwise_not", "logical_not", "bitwise_and", "bitwise_or"),
}
ON_CHANNELS = {"mm", "addmm", "sum", "mean", "native_batch_norm", "_native_batch_norm_legit_no_training"}
EXPONENTS = {"reciprocal": -1, "sqrt": 0.5, "rsqrt": -0.5}


@dataclass(frozen=True, eq=False)
class Varying:
    """`value` times some powers of degrees. Along `axis`, a row exists only while its edges do."""

    value: Any
    """An array, or a `Traced`."""
    axis: int
    change: Int[np.ndarray, " rows"]
    powers: tuple[Power, ...] = ()

    @property
    def has_edges(self) -> bool:
        return bool((self.change != FIXED).any())

    @property
    def positions(self) -> Int[np.ndarray, "..."]:
        """Each entry's row."""
        return _along(np.arange(len(self.change)), self.axis, self.value.shape)


@dataclass(frozen=True, eq=False)
class Count:
    """The number of rows that exist."""

    change: Int[np.ndarray, " rows"]


@dataclass(frozen=True, eq=False)
class WhereInfinite:
    of: Varying


def varying_form(model: Model, changes: EdgeChanges) -> Form:
    """It has a row for each of the full graph's edges where the model has one for each edge."""
    if isinstance(model, Network):
        return _network_form(model, changes)
    if isinstance(model, OpaqueModel):
        raise Untraceable(f"it is opaque: {model.obstacle}")
    if not isinstance(model, ExactModel) or model.program is None:
        raise Untraceable("it does not say how its operations follow the edges")
    return _Reader(changes, Stack(model.inputs, changes.full)).form_of(model.program.steps)


def _network_form(model: Network, changes: EdgeChanges) -> Form:
    graph, change = changes.full, changes.of_edge
    (source, target), weights, nodes = graph.edges.T, graph.weights, np.arange(graph.num_nodes)
    if model.normalize and model.self_loops:
        weights = np.append(weights * (source != target), graph.loop_weights())
        source, target = np.append(source, nodes), np.append(target, nodes)
        change = np.append(change, np.full(len(nodes), FIXED))
    messages = sparse.diags_array(weights) @ selection(source, len(nodes))
    hops = [Hop.of(messages, target, change, nodes)]
    if model.normalize:
        power = _degrees(target, change, weights, changes)._replace(exponent=-0.5)
        hops = [Hop.scaling(power), hops[0].normalised(power)]
    chain = layered_form(model.layers, [None] * model.hops)
    return Form.chain(each for op in chain for each in (map(Aggregate, hops) if op.mixes_rows else [op]))


def _degrees(nodes: np.ndarray, change: np.ndarray, weights: np.ndarray, changes: EdgeChanges) -> Power:
    if not (weights >= 0).all():
        raise Untraceable("negative weights count in its degrees")
    return Power.of(nodes, change, weights, (changes.graph.num_nodes, len(changes.pairs)))


@dataclass(frozen=True, eq=False)
class _Reader:
    changes: EdgeChanges
    stack: Stack

    def form_of(self, steps: list[Step]) -> Form:
        whole = SymbolicMatrix({}, INPUT, *self.stack.shape)
        values: dict[Step, Any] = {}
        for step in steps:
            operands = replaced(step.operands, lambda each: values[each] if isinstance(each, Step) else each)
            if step.name in ("input", "graph"):
                values[step] = self._given(step.name, operands["x"], whole)
            elif step.name == "part" or not any(_is_tagged(each) for each in leaves(operands)):
                values[step] = (
                    operands["x"][operands["index"]] if step.name == "part" else step_result(step, operands)
                )
            else:
                try:
                    values[step] = replaced(self._tagged_result(step, operands), _settled)
                except (Untraceable, LookupError, TypeError, ValueError, AttributeError) as error:
                    where = f" in {step.place}" * bool(step.place)
                    raise Untraceable(
                        f"it depends on the edges through {step.name.strip('_')}{where}, and not only "
                        "through sums over neighbours and powers of degrees"
                    ) from error
        output = values[steps[-1]]
        if isinstance(output, Varying):
            _require(np.array_equal(output.change, self.changes.of_edge))
            output = _applied(output).value
        last = output.matrix.value
        return simplified(Form(whole.steps).up_to(last))

    def _given(self, kind: str, name: str, whole: SymbolicMatrix) -> Any:
        graph, change = self.changes.full, self.changes.of_edge
        if kind == "input":
            x = traced_input(whole, self.stack, name)
            return _settled(Varying(x, 0, change)) if self.stack.inputs[name].kind == "edge" else x
        if name not in ("index", "weights"):
            raise Untraceable("it takes an adjacency matrix: import it with an edge_index")
        return _settled(
            Varying(graph.edges.T, 1, change) if name == "index" else Varying(graph.weights, 0, change)
        )

    def _tagged_result(self, step: Step, operands: dict[str, Any]) -> Any:
        name, x = step.name, operands["x"]
        if name in ("size", "count", "entries"):
            dim, shape = operands.get("dim", 0) % len(x.value.shape), x.value.shape
            _require(name != "entries" or len(shape) == 1)
            return Count(x.change) if dim == x.axis and x.has_edges else shape[dim]
        if name == "full" or (name == "expand" and not isinstance(x, Varying)):
            return _filled(step, operands)
        if name in ("scatter_add", "index_add", "bincount"):
            return self._scattered(**_as_scatter(name, self.stack.graph.num_nodes, **operands))
        if name == "index" or (name == "index_select" and isinstance(operands["index"], Varying)):
            return _indexed(step, operands)
        if name in REARRANGING:
            return _rearranged(step, operands)
        if any(_has_powers(each) for each in leaves(operands)) and (result := _of_degrees(step, operands)):
            return result
        return _row_by_row(step, replaced(operands, _applied))

    def _scattered(self, x: Any, dim: int, index: Varying, source: Any) -> Any:
        """The sums at the nodes. Each edge must go to one of its own ends."""
        nodes, change = np.arange(self.stack.graph.num_nodes), index.change
        receiver = one_for_each_row(index.value, index.axis)
        _require(not index.powers and x.shape[dim] == len(nodes) and _same_rows([index, source]))
        _require(
            source.axis == dim % len(x.shape)
            and x.shape == resized(source.value.shape, source.axis, len(nodes))
        )
        ends = self.changes.pairs[change[change != FIXED]]
        _require((ends == receiver[change != FIXED, None]).any(axis=1).all() and (receiver >= 0).all())
        if not isinstance(source.value, Traced):
            _require(not source.powers and x.size == len(nodes))
            parts = zip((receiver, change, source.value), (nodes, np.full(len(nodes), FIXED), x), strict=True)
            power = _degrees(*(np.append(*each) for each in parts), self.changes)  # type: ignore[call-arg]
            return Varying(np.ones(x.shape), source.axis, np.full(len(nodes), FIXED), (power,))
        summed = _summed(source, receiver, len(nodes))
        return plus(x, Traced.of(summed, x.shape, source.axis))


def _summed(source: Varying, receiver: np.ndarray, count: int) -> SymbolicMatrix:
    """A power of the sender's degree is applied before the messages leave, and the receiver's after."""
    nodes, matrix = np.arange(count), source.value.matrix
    after = [each for each in source.powers if np.array_equal(each.nodes, receiver)]
    before = [each for each in source.powers if not np.array_equal(each.nodes, receiver)]
    gather = None if matrix.operator is None else sparse.coo_array(matrix.operator)
    if (
        gather is not None
        and gather.shape[1] == count
        and all((p.nodes[gather.row] == gather.col).all() for p in before)
    ):
        matrix, messages = SymbolicMatrix(matrix.steps, matrix.base, count, matrix.width), matrix.operator
        before = [each._replace(nodes=nodes) for each in before]
    else:
        messages = selection(np.arange(matrix.rows), matrix.rows)
    hop = Hop.of(messages, receiver, source.change, nodes)
    return _scaled(_then(_scaled(matrix, before), hop), [each._replace(nodes=nodes) for each in after])


def _scaled(matrix: SymbolicMatrix, powers: list[Power] | tuple[Power, ...]) -> SymbolicMatrix:
    for power in powers:
        _require(power.is_finite)
        last = matrix.value
        hop = last.operator if isinstance(last, Aggregate) else None
        if isinstance(hop, Hop) and not hop.exponent and np.array_equal(hop.node, power.nodes):
            # As one operation, a mean is bounded far better than as a sum and a division.
            (summands,) = matrix.steps[last]
            matrix = _then(SymbolicMatrix(matrix.steps, summands, 0, matrix.width), hop.normalised(power))
        else:
            matrix = _then(matrix, Hop.scaling(power))
    return matrix


def _then(matrix: SymbolicMatrix, hop: Hop) -> SymbolicMatrix:
    op: Operation = Aggregate(hop)
    matrix.steps[op] = (matrix.value,)
    return SymbolicMatrix(matrix.steps, op, len(hop.node), matrix.width)


def _as_scatter(name: str, nodes: int, x: Any, **operands: Any) -> dict[str, Any]:
    if name == "bincount":
        _require(operands["minlength"] == nodes)
        ones = replace(x, value=np.ones(x.value.shape))
        return {"x": np.zeros(nodes), "dim": 0, "index": x, "source": operands["weights"] or ones}
    index, source = operands["index"], operands.get("src") or operands["source"]
    _require(
        operands.get("alpha", 1) == 1 and (name == "index_add" or index.value.shape == source.value.shape)
    )
    _require(name == "index_add" or index.axis == source.axis)
    return {"x": x, "dim": operands["dim"], "index": index, "source": source}


def _filled(step: Step, operands: dict[str, Any]) -> Varying:
    """The same value for each edge."""
    shape = operands["x" if step.name == "full" else "size"]
    ((axis, count),) = [(k, each) for k, each in enumerate(shape) if isinstance(each, Count)]
    _require(sum(map(_is_tagged, leaves(operands))) == 1)
    value = step_result(step, _bare(operands))
    _require(core(value).shape[axis] == 1)
    return Varying(value, axis, count.change)


def _indexed(step: Step, operands: dict[str, Any]) -> Any:
    """A mask keeps some of the edges. Numbers fetch a row for each edge."""
    x = operands["x"]
    indices = operands["indices"] if step.name == "index" else [operands["index"]]
    ((dim, index),) = [(dim, each) for dim, each in enumerate(indices) if each is not None]
    if not isinstance(index, Varying):
        return _rearranged(step, operands)
    _require(index.value.ndim == 1 and not index.powers)
    value = step_result(step, _bare(operands))
    dim = operands.get("dim", dim) % len(value.shape)
    if index.value.dtype == bool:
        _require(_same_rows([x, index]))
        change = index.change[index.value]
    else:
        _require(not isinstance(x, Varying) or not x.has_edges)
        change = index.change
    _require(getattr(x, "axis", dim) == dim)
    powers = x.powers if isinstance(x, Varying) else ()
    return Varying(value, dim, change, tuple(each._replace(nodes=each.nodes[index.value]) for each in powers))


def _rearranged(step: Step, operands: dict[str, Any]) -> Any:
    """Running the step on the rows' numbers shows whether each row stays whole and in its place."""
    operands = replaced(operands, _applied) if step.name in ("cat", "stack") else operands
    parts = leaves(operands["x"])
    first, *_ = (each for each in parts if isinstance(each, Varying))
    others = [
        each
        for name, given in operands.items()
        if name not in ("x", "size", "other")
        for each in leaves(given)
    ]
    _require(not any(map(_is_tagged, others)))
    value = step_result(step, _bare(operands))
    if step.name == "cat" and operands["dim"] % len(first.value.shape) == first.axis:
        _require(all(getattr(each, "axis", first.axis) == first.axis for each in parts))
        changes = [
            each.change if isinstance(each, Varying) else np.full(each.shape[first.axis], FIXED)
            for each in parts
        ]
        return Varying(value, first.axis, np.concatenate(changes))
    _require(_same_rows(parts))
    numbered = replaced(operands, lambda each: each.positions if isinstance(each, Varying) else _bare(each))
    moved = REARRANGING[step.name](**numbered)

    def tagged(value: Any, positions: np.ndarray) -> Varying:
        rows = np.arange(len(first.change))
        (axis,) = [
            axis
            for axis, size in enumerate(positions.shape)
            if size == len(rows) and (core(positions) == core(_along(rows, axis, positions.shape))).all()
        ]
        sizes = enumerate(operands.get("size", []))
        _require(all(k == axis for k, each in sizes if isinstance(each, Count)))
        _require(getattr(value, "axis", axis) == axis)
        return replace(first, value=value, axis=axis)

    return [*map(tagged, value, moved)] if isinstance(value, list) else tagged(value, moved)


def _row_by_row(step: Step, operands: dict[str, Any], *, keeps_powers: bool = False) -> Any:
    """An entrywise step, or one on the channels. What is not tagged must be the same for all edges."""
    tagged = [each for each in leaves(operands) if _is_tagged(each)]
    if not tagged:
        return step_result(step, operands)
    _require(_same_rows(tagged) and (keeps_powers or not any(each.powers for each in tagged)))
    first, value = tagged[0], step_result(step, _bare(operands))
    if step.name in ON_CHANNELS:
        _require(first is operands.get("mat1", operands["x"]) and len(tagged) == 1 and first.axis == 0)
        _require(sum(isinstance(each, Traced) for each in leaves(operands)) == 0)
        dims = operands.get("dim") or [0 if step.name in ("sum", "mean") else 1]
        _require(all(dim % len(first.value.shape) for dim in dims))
        return replaced(value, lambda each: replace(first, value=each))
    _require(step.name in ENTRYWISE)
    (back,) = {each.axis - len(each.value.shape) for each in tagged}
    if first.has_edges:
        shapes = [each.shape for each in leaves(operands) if isinstance(each, np.ndarray | Traced)]
        _require(all(len(shape) < -back or shape[back] == 1 for shape in shapes))
    axis = 0 if step.name == "matrix" else len(value.shape) + back
    _require(value.shape[axis] == len(first.change) and getattr(value, "axis", axis) == axis)
    return Varying(value, axis, first.change, sum((each.powers for each in tagged), ()))


def _of_degrees(step: Step, operands: dict[str, Any]) -> Any:
    """The steps that keep a value a product of powers of degrees. None for any other."""
    name, x = step.name, operands["x"]

    def raised(base: Varying, exponent: float) -> Varying:
        _require(not isinstance(base.value, Traced) and not any(each.masked for each in base.powers))
        _require(bool((base.value > 0).all()) and all(each.is_finite for each in base.powers))
        return replace(
            base, powers=tuple(each._replace(exponent=each.exponent * exponent) for each in base.powers)
        )

    def product(**changed: Any) -> Any:
        return _row_by_row(step, operands | changed, keeps_powers=True)

    if name in ("mul", "neg") or (name in COPIES and operands.get("dtype", "float") == "float"):
        return product()
    if name == "div" and operands.get("rounding_mode") is None:
        return product(other=raised(operands["other"], -1)) if _has_powers(operands["other"]) else product()
    if name in EXPONENTS or name == "pow":
        return product(x=raised(x, float(EXPONENTS.get(name) or operands["exponent"])))
    if not _has_powers(x) or isinstance(x.value, Traced):
        return None
    (power,) = x.powers
    if name == "isinf" or (name == "eq" and operands["other"] == np.inf):
        _require(bool((x.value > 0).all()))
        return WhereInfinite(x)
    if name in ("masked_fill", "index_put"):
        (mask,) = operands.get("indices") or [operands["mask"]]
        _require(mask.of is x and not np.any(operands.get("value", operands.get("values"))))
        _require(not operands.get("accumulate"))
        return replace(x, powers=(power._replace(masked=power.exponent < 0),))
    _require(bool((x.value == 1).all()) and power.exponent == 1)
    if name in ("clamp", "clamp_min") and operands.get("max") is None:
        return replace(x, powers=(power._replace(floor=max(power.floor, float(operands["min"]))),))
    if name == "add" and not power.floor:
        added = np.zeros((power.degrees.shape[0], 1)) + float(operands["other"] * operands.get("alpha", 1))
        _require(bool((added >= 0).all()))
        shift = sparse.csr_array(added) @ sparse.eye_array(1, power.degrees.shape[1])
        return replace(x, powers=(power._replace(degrees=sparse.csr_array(power.degrees + shift)),))
    return None


def _applied(x: Any) -> Any:
    """Features with their powers as operations."""
    if not (isinstance(x, Varying) and x.powers):
        return x
    _require(isinstance(x.value, Traced))
    return replace(x, value=x.value.with_matrix(_scaled(x.value.matrix, x.powers)), powers=())


def _settled(x: Any) -> Any:
    """Without its tag, if its rows always exist and its factors are operations."""
    if not isinstance(x, Varying) or x.has_edges or (x.powers and not isinstance(x.value, Traced)):
        return x
    return _applied(x).value


def _bare(operands: Any) -> Any:
    """As they are on the full graph, but for their powers."""
    bare: dict[type, Callable[[Any], Any]] = {Varying: lambda x: x.value, Count: lambda x: len(x.change)}
    return replaced(operands, lambda each: bare.get(type(each), lambda x: x)(each))


def _along(rows: np.ndarray, axis: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(rows.reshape(resized((1,) * len(shape), axis, len(rows))), shape)


def _is_tagged(x: Any) -> bool:
    return isinstance(x, Varying | Count | WhereInfinite)


def _has_powers(x: Any) -> bool:
    return isinstance(x, Varying) and bool(x.powers)


def _same_rows(values: list[Any]) -> bool:
    return all(isinstance(each, Varying) and np.array_equal(each.change, values[0].change) for each in values)


def _require(holds: Any) -> None:
    if not holds:
        raise Untraceable
