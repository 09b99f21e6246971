"""From a module to an exact model that has been checked, or else to an opaque one."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from uamp._util.checks import as_array, refuse_entries
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.models.pytorch import following
from uamp.io.models.pytorch.alignment import aligned
from uamp.io.models.pytorch.arguments import Arguments, as_graph, is_index, overlap
from uamp.io.models.pytorch.module_call import HEADS, ModuleCall
from uamp.io.models.pytorch.recording import RESHAPES, Recording, Source
from uamp.models.architectures.imported import ExactModel, ImportedModel
from uamp.models.architectures.opaque import AVAILABLE, Features, Function, OpaqueModel, Outputs
from uamp.models.architectures.probes import Probes, Task, other_features
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import evaluate
from uamp.models.form.operations import INPUT, LinearMap
from uamp.models.inputs import Matrix, RowKind, Stack
from uamp.models.program.traced import Untraceable

PICKS = {"clone", "index", "index_select", "select", "slice", *RESHAPES}


@torch.inference_mode(False)
def converted(
    module: Any, args: tuple, kwargs: dict[str, Any], inputs: Any, output: Any, task: Task
) -> ImportedModel:
    arguments = Arguments.of(module, args, kwargs, inputs, output)
    if any(map(torch.nn.parameter.is_lazy, module.parameters())):
        module(*arguments.args, **arguments.kwargs)
    call = ModuleCall.of(module, arguments, output)
    given = _stacked(call)
    # Which tensors are the graph depends on which the module reads.
    first = replace(call, graph_tensors={}).recording(given)
    call = ModuleCall.of(module, replace(arguments, used=following.used_tensors(first)), output)
    graph, recording = call.stack.graph, call.recording(given)
    _check_no_frozen_input(call, first, _on_other_features(call, given))
    following.check_no_stale_cache(call, recording, given)
    if not call.graph_tensors:
        graph = as_graph(following.stored_graph(call, recording), graph.num_nodes)
        call = replace(call, stack=Stack(call.stack.inputs, graph))
    probes, head = Probes.of(call.outputs, given, _epsilon(call, given)), None
    probes.check_is_a_function(call.outputs)
    if found := _without_head(call, recording, probes, task):
        call, probes, head = found
        recording = call.recording(given)
    kinds = _row_kinds(call)
    rows, width = probes.matrix_shape(kinds)
    probes.check_task((rows, width), head, task)
    common: dict[str, Any] = task.fields(width, head) | {"is_weighted": call.is_weighted}
    shapes = graph, call.stack.inputs, Matrix(kinds.get(rows, "row"), width, rows)
    try:
        model: ImportedModel = ExactModel(*shapes, _checked_form(call, recording, probes), **common)
    except Untraceable as obstacle:
        model = OpaqueModel(
            *shapes, partial(_function_on, call, width), str(obstacle), probes.epsilon, **common
        )
        notice(f"this model is opaque, so it has no proofs: {obstacle}. {AVAILABLE}")
    try:
        if reason := following.reason_to_stay(call, recording):
            raise Untraceable(reason)
        return _following(model, call, recording, probes)
    except Untraceable as reason:
        return replace(model, why_bound=str(reason))


def _stacked(call: ModuleCall) -> Features:
    """In the module's own precision, and without a copy if there is one input."""
    parts = {name: x.detach().cpu().to_dense().numpy() for name, x in call.arguments.inputs.items()}
    for name, part in parts.items():
        refuse_entries(part, ~np.isfinite(part), "features" if len(parts) == 1 else name, "finite")
    return call.stack.filled(parts, 0.0)


@torch.no_grad()
def _epsilon(call: ModuleCall, inputs: Features) -> float:
    """The relative rounding error of its inputs or its outputs, whichever is larger."""
    tensors = [*call.arguments.inputs.values(), call.run(call.tensors(inputs))]
    return max(torch.finfo(each.dtype).eps for each in tensors)


def _on_other_features(call: ModuleCall, given: Features) -> Recording:
    return call.recording(next(other_features(given)))


def _check_no_frozen_input(call: ModuleCall, first: Recording, later: Recording) -> None:
    for tensor in following.used_tensors(later):
        if first.made_from_inputs(tensor):
            raise UampError(
                "the module has cached a value from earlier features, which noise would not reach"
            )
        for name, x in call.arguments.inputs.items():
            alike = tensor.shape == x.shape and not isinstance(tensor, torch.nn.Parameter)
            if overlap(tensor, x) or (
                alike and np.array_equal(as_array(tensor.float()), as_array(x.float()))
            ):
                raise UampError(
                    f"the module also reads a copy or a view of the input {name!r}, from another argument or "
                    "from its own attributes. Noise would not reach that: let forward take it from the input"
                )


def _without_head(
    call: ModuleCall, recording: Recording, probes: Probes, task: Task
) -> tuple[ModuleCall, Probes, str] | None:
    """Leave out a last softmax over the classes, or a sigmoid. After it, the module may only pick rows."""
    step = recording.output
    while step.name in PICKS and all(recording.steps[each].source < Source.INPUTS for each in step.reads[1:]):
        step = step.operands["x"]
    head, tolerance = step.name.strip("_"), 100 * probes.epsilon
    if not task.can_leave_out(head):
        return None
    for position in reversed([k for k, name in enumerate(call.heads) if name == head]):
        bare = replace(call, skipped=position)
        logits = Probes.of(bare.outputs, probes.given, probes.epsilon)
        if (head == "sigmoid" or logits.outputs[0].ndim == 2) and all(
            np.allclose(HEADS[head](before), after, tolerance, tolerance, equal_nan=True)
            for before, after in zip(logits.outputs, probes.outputs, strict=True)
        ):
            return bare, logits, head
    return None


def _row_kinds(call: ModuleCall) -> dict[int, RowKind]:
    """What so many rows would be. A vector that numbers each node's graph gives the number of graphs."""
    graph = call.stack.graph
    batches = [x for _, x in call.arguments.tensors if is_index(x) and x.shape == (graph.num_nodes,)]
    graphs: dict[int, RowKind] = dict.fromkeys([1, *(int(each.max()) + 1 for each in batches)], "graph")
    return graphs | {len(graph.edges): "edge", graph.num_nodes: "node"}


def _checked_form(call: ModuleCall, recording: Recording, probes: Probes) -> Form:
    form, _ = aligned([recording, _on_other_features(call, probes.given)], Source.INPUTS).form_on(call.stack)
    if difference := probes.difference(partial(_evaluated, form)):
        raise Untraceable(
            f"its traced operations differ from it by {difference}. It may compute outside PyTorch. "
            "If it only loses digits, import net.double() on float64 inputs"
        )
    return form


def _function_on(call: ModuleCall, width: int, graph: Graph) -> Function:
    own = call if graph is call.stack.graph else call.on(graph)
    return Function(lambda x: own.outputs(x).reshape(-1, width), own.with_pullback)


def _evaluated(form: Form, inputs: Features) -> Outputs:
    """A first weight takes a block of rows at a time, so that the features are never whole in float64."""
    if not isinstance(first := next(iter(form)), LinearMap):
        return evaluate(form, inputs)
    narrowed = np.concatenate([block @ first.weight for block in np.array_split(inputs, 16)])
    return evaluate(form.replaced({first: INPUT}), narrowed)


def _following(model: ImportedModel, call: ModuleCall, recording: Recording, probes: Probes) -> ImportedModel:
    """The model for any graph, checked on generated ones. It raises the reason if there is none."""
    calls = [call.on(graph) for graph in following.other_graphs(call)]
    inputs = partial(following.inputs_on, like=probes.given, own=call)
    try:
        rows = [len(np.atleast_1d(each.outputs(inputs(each)))) for each in calls]
    except UampError as error:
        raise Untraceable(
            "it fails on a graph of another size, as a module with an embedding for each node does "
            f"({error.__cause__!s:.120})"
        ) from None
    for kind in (model.output.kind, "edge", "row"):
        output = model.output._replace(kind=kind)
        if [output.shape_on(each.stack.graph)[0] for each in (call, *calls)] == [model.output.rows, *rows]:
            break
    else:
        raise Untraceable("the number of its output's rows depends on the graph")
    model = replace(model, output=output, why_bound=None)
    if not isinstance(model, ExactModel):
        return model
    program = aligned([each.recording(inputs(each)) for each in calls], Source.GRAPH)
    odd = [call.on(graph) for graph in following.degenerate_graphs(call)]
    for each in (call, *calls, *odd):
        difference = None
        with suppress(UampError, Untraceable) if each in odd else nullcontext():
            form, _ = program.form_on(each.stack)
            own = probes if each is call else Probes.of(each.outputs, inputs(each), probes.epsilon, others=1)
            if each not in odd or (own.outputs[0].size and np.isfinite(own.outputs).all()):
                difference = replace(own, epsilon=recording.epsilon).difference(partial(_evaluated, form))
        if difference:
            raise Untraceable(f"on another graph, its traced operations differ from it by {difference}")
    return replace(model, program=program)
