"""From a module to an exact model that has been checked, or else to an opaque one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from uamp._util.checks import finite_array
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.models.pytorch.graph_arguments import graph_of, row_counts
from uamp.io.models.pytorch.module_call import ModuleCall, as_numpy
from uamp.io.models.pytorch.traced import Traced
from uamp.io.models.pytorch.tracer import trace
from uamp.models.architectures.bound import BoundModel, GraphModel
from uamp.models.architectures.opaque import AVAILABLE, Features, OpaqueModel, Outputs
from uamp.models.architectures.probes import (
    as_rows,
    check_is_a_function,
    check_is_a_logit,
    notice_wrong_gradient,
    other_features,
)
from uamp.models.form.dag import Form
from uamp.models.form.simplify import simplified
from uamp.models.form.terms import Term


@torch.inference_mode(False)  # In that mode, PyTorch shows neither its basic operations nor gradients.
def converted(
    module: Any, first: Any, args: tuple, kwargs: dict[str, Any], *, regression: bool
) -> GraphModel:
    call = ModuleCall.of(module, first, args, kwargs)
    features = finite_array(call.features, "features")
    check_is_a_function(call.outputs, features, call.epsilon)
    call = call if regression else call.without_head()
    if not regression:
        check_is_a_logit(call.outputs, features, row_counts(call))
    graph, traced = graph_of(call), trace(call, call.tensor(features))
    if isinstance(traced, Traced) and len(traced.shape) <= 2 and (traced.axis == 0 or len(traced.shape) < 2):
        model: GraphModel = _exact(call, traced.term, graph, features)
    else:
        obstacle = traced if isinstance(traced, str) else "its output does not have the rows first"
        model = _opaque(call, obstacle, graph, features)
        notice(f"this model is opaque, so it has no proofs: {obstacle}. {AVAILABLE}")
    if (rows := model.output_shape[0]) not in row_counts(call) | {1}:
        notice(
            f"the module gives {rows:,} rows, which are neither the nodes nor the graphs of a batch. "
            "Results count them from 0, as they do graphs. To choose nodes, return all and use `nodes=`"
        )
    return replace(model, regression=regression)


def _exact(call: ModuleCall, output: Term, graph: Graph, features: Features) -> BoundModel:
    last = output.value  # It may add a step.
    form = simplified(Form(output.steps).up_to(last))
    model = BoundModel.of(form.inputs_of, graph, features.shape[1])
    tolerance = max(1000 * call.epsilon, 1e-8)
    for index, x in enumerate([features, *other_features(features)]):
        rounded = as_numpy(call.tensor(x))
        expected = call.outputs(rounded).reshape(model.output_shape)
        error, size = np.abs(model(graph, rounded) - expected).max(), np.abs(expected).max()
        if not error <= tolerance * size:
            raise UampError(
                f"the traced model differs from the module by {error:.2g}, where its outputs reach "
                f"{size:.2g}, on {'other features than' if index else 'the very features of'} the trace. "
                "The module may keep a state, or compute outside PyTorch. If it only loses digits, import "
                "net.double() on float64 inputs. uamp.from_function takes any function as an opaque model"
            )
    return model


def _opaque(call: ModuleCall, obstacle: str, graph: Graph, features: Features) -> OpaqueModel:
    shape = as_rows(call.outputs(features).shape, row_counts(call))

    def function(x: Features) -> Outputs:
        return call.outputs(x).reshape(shape)

    pullback = partial(call.with_pullback, shape=shape)
    model = OpaqueModel(graph, features.shape[1], shape, function, pullback, obstacle, call.epsilon)
    try:
        notice_wrong_gradient(model, features)
    except RuntimeError:  # The output has no gradient.
        return replace(model, with_pullback=None)
    return model
