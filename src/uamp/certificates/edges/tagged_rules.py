"""ATen's operations on values that depend on the edges. Whatever they do not know, they refuse."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from uamp.certificates.edges.tagged import (
    Adjacency,
    Count,
    Varying,
    WhereInfinite,
    along,
    bare,
    degrees_of,
    has_powers,
    is_tagged,
    require,
    same_rows,
    sums_at,
    with_powers_applied,
)
from uamp.graphs.changes import FIXED, EdgeChanges
from uamp.models.program.activation_rules import ACTIVATION_RULES
from uamp.models.program.arithmetic_rules import plus, scaled
from uamp.models.program.array_rules import COMPARISONS, REARRANGING
from uamp.models.program.program import Step, leaves, replaced, step_result
from uamp.models.program.scatter_rules import one_for_each_row
from uamp.models.program.traced import Traced, core, resized, selection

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


def tagged_result(step: Step, operands: dict[str, Any], changes: EdgeChanges) -> Any:
    name, x = step.name, operands["x"]
    if any(isinstance(each, Adjacency) for each in leaves(operands)):
        return _of_adjacency(step, operands, changes)
    if name in ("size", "entries"):
        dim, shape = operands.get("dim", 0) % len(x.value.shape), x.value.shape
        require(name != "entries" or len(shape) == 1)
        return Count(x.change) if dim == x.axis and x.has_edges else shape[dim]
    if name == "full" or (name == "expand" and not isinstance(x, Varying)):
        return _filled(step, operands)
    if name == "bincount":
        require(operands["minlength"] == changes.graph.num_nodes)
        weights = operands["weights"] or replace(x, value=np.ones(x.value.shape))
        return _scattered(np.zeros(operands["minlength"]), 0, x, weights, changes)
    if name == "scatter_add":
        index, source = operands["index"], operands["src"]
        require((index.value.shape, index.axis) == (source.value.shape, source.axis))
        return _scattered(x, operands["dim"], index, source, changes)
    if name == "index_add" and operands["alpha"] == 1:
        return _scattered(x, operands["dim"], operands["index"], operands["source"], changes)
    if name == "index" or (name == "index_select" and isinstance(operands["index"], Varying)):
        return _indexed(step, operands)
    if name in REARRANGING:
        return _rearranged(step, operands)
    if any(map(has_powers, leaves(operands))) and (result := _of_degrees(step, operands)):
        return result
    return _row_by_row(step, replaced(operands, with_powers_applied))


def _scattered(x: Any, dim: int, index: Varying, source: Varying, changes: EdgeChanges) -> Any:
    """The sums at the nodes. Each edge must go to one of its own ends."""
    nodes, change, axis = np.arange(changes.graph.num_nodes), index.change, source.axis
    receiver, fixed = one_for_each_row(index.value, index.axis), np.full(len(nodes), FIXED)
    require(not index.powers and same_rows([index, source]) and axis == dim % len(x.shape))
    require(x.shape == resized(source.value.shape, axis, len(nodes)) and (receiver >= 0).all())
    require((changes.pairs[change[change != FIXED]] == receiver[change != FIXED, None]).any(axis=1).all())
    if isinstance(source.value, Traced):
        return plus(x, Traced.of(sums_at(source, receiver, len(nodes)), x.shape, axis))
    require(not source.powers and x.size == len(nodes) and x.dtype != bool)  # Booleans add up to their OR.
    power = degrees_of(
        np.append(receiver, nodes), np.append(change, fixed), np.append(source.value, x), changes
    )
    return Varying(np.ones(x.shape), axis, fixed, (power,))


def _of_adjacency(step: Step, operands: dict[str, Any], changes: EdgeChanges) -> Any:
    """Each step is done on the list of entries."""
    name, x, nodes = step.name, operands["x"], changes.graph.num_nodes
    (matrix,) = (each for each in leaves(operands) if isinstance(each, Adjacency))
    entries, (rows, columns), leading = matrix.entries, matrix.ends, matrix.shape[:-2]
    other: Any = x if operands.get("other") is matrix else operands.get("other", operands.get("mat2"))

    def row_sums(source: Varying, shape: tuple[int, ...], axis: int) -> Any:
        return _scattered(np.zeros(shape), axis, Varying(rows, 0, entries.change), source, changes)

    if name in COPIES - {"matrix"} and operands.get("dtype", "float") == "float":
        return matrix
    if name == "size":
        return matrix.shape[operands["dim"]]
    if name in ("view", "_unsafe_view", "unsqueeze", "squeeze", "expand"):
        shape = REARRANGING[name](**operands | {"x": np.empty(matrix.shape, [])}).shape
        require(shape == (*[1] * (len(shape) - 2), nodes, nodes))
        return replace(matrix, shape=shape)
    if name == "sum" and [each % len(matrix.shape) for each in operands["dim"]] == [len(leading) + 1]:
        shape = *leading, nodes, *[1] * operands["keepdim"]
        return replace(row_sums(entries, (nodes,), 0), value=np.ones(shape), axis=len(leading))
    if name == "add" and operands["alpha"] == 1 and not entries.powers and other.shape == (nodes, nodes):
        new = sparse.coo_array(other)
        listed = Varying(
            np.append(entries.value, new.data), 0, np.append(entries.change, np.full(new.nnz, FIXED))
        )
        return Adjacency(listed, np.hstack([matrix.ends, new.coords]), matrix.shape)
    if name in ("mul", "div") and isinstance(other, Varying):
        require((name == "mul" or x is matrix) and not other.has_edges and other.value.size == nodes)
        require(other.value.ndim <= len(matrix.shape))
        ends = {-2: rows, -1: columns}[other.axis - other.value.ndim]
        powers = tuple(each._replace(nodes=each.nodes[ends]) for each in other.powers)
        factor = Varying(other.value.ravel()[ends], 0, entries.change, powers)
        return replace(matrix, entries=_of_degrees(step, {"x": entries, "other": factor}))
    require(name in ("mm", "bmm", "addmm", "_sparse_addmm", "_sparse_mm_reduce_impl"))
    require(matrix is operands.get("mat1", x) and other.axis == len(leading) and other.shape[:-2] == leading)
    messages = other.with_rows(sparse.diags_array(entries.value) @ selection(columns, nodes))
    total = row_sums(replace(entries, value=messages, axis=other.axis), other.shape, other.axis)
    if name != "_sparse_mm_reduce_impl":
        total = scaled(total, operands.get("alpha", 1))
        return plus(total, scaled(x, operands["beta"])) if operands.get("beta") else total
    counts = degrees_of(rows, entries.change, np.ones(len(rows)), changes)._replace(exponent=-1, floor=1)
    return [Varying(total, 0, np.full(nodes, FIXED), {"sum": (), "mean": (counts,)}[operands["reduce"]])]


def _filled(step: Step, operands: dict[str, Any]) -> Varying:
    """The same value for each edge."""
    shape = operands["x" if step.name == "full" else "size"]
    ((axis, count),) = [(k, each) for k, each in enumerate(shape) if isinstance(each, Count)]
    require(sum(map(is_tagged, leaves(operands))) == 1)
    value = step_result(step, bare(operands))
    require(core(value).shape[axis] == 1)
    return Varying(value, axis, count.change)


def _indexed(step: Step, operands: dict[str, Any]) -> Any:
    """A mask keeps some of the edges. Numbers fetch a row for each edge."""
    x = operands["x"]
    indices = operands["indices"] if step.name == "index" else [operands["index"]]
    ((dim, index),) = [(dim, each) for dim, each in enumerate(indices) if each is not None]
    if not isinstance(index, Varying):
        return _rearranged(step, operands)
    require(index.value.ndim == 1 and not index.powers)
    value = step_result(step, bare(operands))
    dim = operands.get("dim", dim) % len(value.shape)
    if index.value.dtype == bool:
        require(same_rows([x, index]))
        change = index.change[index.value]
    else:
        require(not isinstance(x, Varying) or not x.has_edges)
        change = index.change
    require(getattr(x, "axis", dim) == dim)
    powers = x.powers if isinstance(x, Varying) else ()
    return Varying(value, dim, change, tuple(each._replace(nodes=each.nodes[index.value]) for each in powers))


def _rearranged(step: Step, operands: dict[str, Any]) -> Any:
    """Running the step on the rows' numbers shows whether each row stays whole and in its place."""
    operands = replaced(operands, with_powers_applied) if step.name in ("cat", "stack") else operands
    parts = leaves(operands["x"])
    first, *_ = (each for each in parts if isinstance(each, Varying))
    others = [
        each
        for name, given in operands.items()
        if name not in ("x", "size", "other")
        for each in leaves(given)
    ]
    require(not any(map(is_tagged, others)))
    value = step_result(step, bare(operands))
    if step.name == "cat" and operands["dim"] % len(first.value.shape) == first.axis:
        require(all(getattr(each, "axis", first.axis) == first.axis for each in parts))
        changes = [
            each.change if isinstance(each, Varying) else np.full(each.shape[first.axis], FIXED)
            for each in parts
        ]
        return Varying(value, first.axis, np.concatenate(changes))
    require(same_rows(parts))
    numbered = replaced(operands, lambda each: each.positions if isinstance(each, Varying) else bare(each))
    moved = REARRANGING[step.name](**numbered)

    def tagged(value: Any, positions: np.ndarray) -> Varying:
        rows = np.arange(len(first.change))
        (axis,) = [
            axis
            for axis, size in enumerate(positions.shape)
            if size == len(rows) and (core(positions) == core(along(rows, axis, positions.shape))).all()
        ]
        sizes = enumerate(operands.get("size", []))
        require(all(k == axis for k, each in sizes if isinstance(each, Count)))
        require(getattr(value, "axis", axis) == axis)
        return replace(first, value=value, axis=axis)

    return [*map(tagged, value, moved)] if isinstance(value, list) else tagged(value, moved)


def _row_by_row(step: Step, operands: dict[str, Any], *, keeps_powers: bool = False) -> Any:
    """An entrywise step, or one on the channels. What is not tagged must be the same for all edges."""
    tagged = [each for each in leaves(operands) if is_tagged(each)]
    if not tagged:
        return step_result(step, operands)
    require(same_rows(tagged) and (keeps_powers or not any(each.powers for each in tagged)))
    first, value = tagged[0], step_result(step, bare(operands))
    if step.name in ON_CHANNELS:
        require(first is operands.get("mat1", operands["x"]) and len(tagged) == 1 and first.axis == 0)
        require(sum(isinstance(each, Traced) for each in leaves(operands)) == 0)
        dims = operands.get("dim") or [0 if step.name in ("sum", "mean") else 1]
        require(all(dim % len(first.value.shape) for dim in dims))
        return replaced(value, lambda each: replace(first, value=each))
    require(step.name in ENTRYWISE)
    (back,) = {each.axis - len(each.value.shape) for each in tagged}
    if first.has_edges:
        shapes = [each.shape for each in leaves(operands) if isinstance(each, np.ndarray | Traced)]
        require(all(len(shape) < -back or shape[back] == 1 for shape in shapes))
    axis = 0 if step.name == "matrix" else len(value.shape) + back
    require(value.shape[axis] == len(first.change) and getattr(value, "axis", axis) == axis)
    return Varying(value, axis, first.change, sum((each.powers for each in tagged), ()))


def _of_degrees(step: Step, operands: dict[str, Any]) -> Any:
    """The steps that keep a value a product of powers of degrees. None for any other."""
    name, x = step.name, operands["x"]

    def raised(base: Varying, exponent: float) -> Varying:
        require(not isinstance(base.value, Traced) and not any(each.masked for each in base.powers))
        require(bool((base.value > 0).all()) and all(each.is_finite for each in base.powers))
        return replace(
            base, powers=tuple(each._replace(exponent=each.exponent * exponent) for each in base.powers)
        )

    def product(**changed: Any) -> Any:
        return _row_by_row(step, operands | changed, keeps_powers=True)

    if name in ("mul", "neg") or (name in COPIES and operands.get("dtype", "float") == "float"):
        return product()
    if name == "div" and operands.get("rounding_mode") is None:
        return product(other=raised(operands["other"], -1)) if has_powers(operands["other"]) else product()
    if name in EXPONENTS or name == "pow":
        return product(x=raised(x, float(EXPONENTS.get(name) or operands["exponent"])))
    if not has_powers(x) or isinstance(x.value, Traced):
        return None
    (power,) = x.powers
    if name == "isinf" or (name == "eq" and operands["other"] == np.inf):
        require(bool((x.value > 0).all()))
        return WhereInfinite(x)
    if name in ("masked_fill", "index_put"):
        (mask,) = operands.get("indices") or [operands["mask"]]
        require(mask.of is x and not np.any(operands.get("value", operands.get("values"))))
        require(not operands.get("accumulate"))
        return replace(x, powers=(power._replace(masked=power.exponent < 0),))
    require(bool((x.value == 1).all()) and power.exponent == 1)
    if name in ("clamp", "clamp_min") and operands.get("max") is None:
        return replace(x, powers=(power._replace(floor=max(power.floor, float(operands["min"]))),))
    if name == "add" and not power.floor:
        added = np.zeros((power.degrees.shape[0], 1)) + float(operands["other"] * operands.get("alpha", 1))
        require(bool((added >= 0).all()))
        shift = sparse.csr_array(added) @ sparse.eye_array(1, power.degrees.shape[1])
        return replace(x, powers=(power._replace(degrees=sparse.csr_array(power.degrees + shift)),))
    return None
