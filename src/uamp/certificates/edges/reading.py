"""Derive from a model how it depends on the edges: a form whose operators are `Hop`s.

A program is run once, on the graph with all edges that may exist. A value with a row for each edge is tagged
with the change that makes that row come or go. Only steps that treat such rows one by one may read it, and a
sum into the nodes. So on any of the changed graphs, the program computes those rows of the same values.
Any other step that depends on the graph is refused.
"""

from typing import Any

import numpy as np
from scipy import sparse

from uamp.certificates.edges.bounds import Intervals
from uamp.certificates.edges.hops import Hop
from uamp.certificates.edges.tagged import (
    Adjacency,
    NegativeDegree,
    Varying,
    bare,
    degrees_of,
    is_tagged,
    require,
    settled,
    with_powers_applied,
)
from uamp.certificates.edges.tagged_rules import tagged_result
from uamp.graphs.changes import FIXED, EdgeChanges
from uamp.models.architectures.imported import ExactModel
from uamp.models.architectures.layers import Network, layered_form
from uamp.models.architectures.opaque import OpaqueModel
from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT, Aggregate
from uamp.models.form.simplify import simplified
from uamp.models.form.symbolic import SymbolicMatrix
from uamp.models.inputs import Stack
from uamp.models.model import Model
from uamp.models.program.pending import Pending
from uamp.models.program.program import Program, Step, leaves, replaced, step_result, traced_input
from uamp.models.program.traced import Untraceable, selection

BEYOND = "goes beyond sums and means over neighbours, and powers of degrees"


def varying_form(model: Model, changes: EdgeChanges) -> Form:
    """A value that has a row for each edge has one for each of the full graph's."""
    if isinstance(model, Network):
        return _network_form(model, changes)
    if isinstance(model, OpaqueModel):
        raise Untraceable(f"it is opaque: {model.obstacle}")
    if not isinstance(model, ExactModel) or model.program is None:
        raise Untraceable("it does not say how its operations follow the edges")
    form = simplified(_program_form(model.program, Stack(model.inputs, changes.full), changes))
    fixed = [op for op in form.hops if not isinstance(op.operator, Hop)]
    return form.replaced({op: Aggregate(Hop.fixed(op.operator)) for op in fixed})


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
        power = degrees_of(target, change, weights, changes)._replace(exponent=-0.5)
        hops = [Hop.scaling(power), hops[0].normalised(power)]
    chain = layered_form(model.layers, [None] * model.hops)
    return Form.chain(each for op in chain for each in (map(Aggregate, hops) if op.mixes_rows else [op]))


def _program_form(program: Program, stack: Stack, changes: EdgeChanges) -> Form:
    whole = SymbolicMatrix({}, INPUT, *stack.shape)
    values: dict[Step, Any] = {}
    for step in program.steps:
        operands = replaced(step.operands, lambda each: values[each] if isinstance(each, Step) else each)
        if step.name == "input":
            x, name = traced_input(whole, stack, operands["x"]), operands["x"]
            values[step] = settled(Varying(x, 0, changes.of_edge)) if stack.inputs[name].kind == "edge" else x
        elif step.name == "graph":
            values[step] = settled(_part_of(changes, operands["x"]))
        else:
            values[step] = _result(step, operands, changes)
    output = values[program.steps[-1]]
    if isinstance(output, Varying) and not np.array_equal(output.change, changes.of_edge):
        raise Untraceable("its outputs are for another list of edges than the graph's")
    last = bare(with_powers_applied(output)).matrix.value  # It may add a step.
    form = Form(whole.steps).up_to(last)
    if unknown := [op for op in form if not hasattr(Intervals, op.rule)]:
        raise Untraceable(f"its operation {type(unknown[0]).__name__} {BEYOND}")
    return form


def _part_of(changes: EdgeChanges, name: str) -> Varying | Adjacency:
    graph, change = changes.full, changes.of_edge
    if name in ("index", "weights"):
        return Varying(graph.edges.T, 1, change) if name == "index" else Varying(graph.weights, 0, change)
    pairs, first, pair = np.unique(graph.edges, axis=0, return_index=True, return_inverse=True)
    entries = Varying(np.bincount(pair.ravel(), graph.weights).astype(float), 0, change[first])
    return Adjacency(entries, pairs.T[::-1], (graph.num_nodes,) * 2)


def _result(step: Step, operands: dict[str, Any], changes: EdgeChanges) -> Any:
    if step.name in ("part", "count"):  # Of a list of results.
        return step_result(step, operands)
    try:
        tagged = any(map(is_tagged, leaves(operands)))
        result = replaced(
            tagged_result(step, operands, changes) if tagged else step_result(step, operands), settled
        )
        require(not any(isinstance(each, Pending) for each in leaves(bare(result))))
        return result
    except (Untraceable, LookupError, TypeError, ValueError, AttributeError) as error:
        # The others are what a variant of an operation raises that its rule does not know.
        where = f" in {step.place}" * bool(step.place)
        raise Untraceable(
            str(error)
            if isinstance(error, NegativeDegree)
            else f"its step {step.name.strip('_')}{where} {BEYOND}"
        ) from error
