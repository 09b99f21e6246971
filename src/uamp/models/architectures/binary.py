"""A model with thresholds, as one without: the same labels then follow from its outputs alone."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model

TWO_LOGITS = np.array([[-0.5, 0.5]])
"""Class 1 then leads by the one logit."""


def two_logits(model: Model, outputs: Float[np.ndarray, "rows 1"]) -> Float[np.ndarray, "rows 2"]:
    return (outputs - model.threshold) @ TWO_LOGITS


def without_threshold(model: Model, graph: Graph, features: GivenFeatures) -> Model:
    """One logit becomes two, and a multi-label model's outputs have their thresholds taken off."""
    model = ready_model(model, graph, features)
    if not model.has_threshold:
        return model
    weight = np.eye(model.num_classes) if model.multilabel else TWO_LOGITS
    threshold = np.broadcast_to(model.threshold, len(weight))
    return replace(model.mapped(weight, -threshold @ weight), threshold=(0.0,))


def as_classifier(model: Model, graph: Graph, features: GivenFeatures) -> Model:
    """A model whose largest output is its label."""
    model = without_threshold(model, graph, features)
    if model.regression:
        raise UampError(
            "a regression model has no labels, which this needs. uamp.propagate gives its error bars, "
            "uamp.output_range its ranges, and a proof or the attack takes `below=` and `above=`"
        )
    if model.multilabel:
        raise UampError(
            "this needs one label for each row, and a multi-label model has one for each output. "
            "A proof, the attack and uamp.node_table take such a model"
        )
    return model
