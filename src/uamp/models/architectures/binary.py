"""A classifier with one logit, as one with two."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.bound import BoundModel, GraphModel
from uamp.models.architectures.layers import Layer, Network
from uamp.models.architectures.opaque import OpaqueModel
from uamp.models.form.operations import LinearMap
from uamp.models.model import Model, ready_model

TWO_LOGITS = np.array([[-0.5, 0.5]])
"""Class 1 then leads by the one logit, so the threshold is 0."""


def as_classifier(model: Model, graph: Graph, features: ArrayLike) -> Model:
    """A model with a logit for each label."""
    model = ready_model(model, graph, features)
    if model.regression:
        raise UampError(
            "a regression model has no labels to certify or attack: uamp.propagate gives its error bars"
        )
    if model.num_classes > 1:
        return model
    if isinstance(model, OpaqueModel):
        return model.mapped(TWO_LOGITS)
    if isinstance(model, Network):
        return replace(model, layers=(*model.layers, Layer(TWO_LOGITS, np.zeros(2), None, hops=0)))
    shape = model.output_shape[0] if isinstance(model, GraphModel) else graph.num_nodes, 2
    form = model.form_on(graph).then(LinearMap(TWO_LOGITS))
    return BoundModel(graph, model.num_features, shape, form, unchecked_import=model.unchecked_import)
