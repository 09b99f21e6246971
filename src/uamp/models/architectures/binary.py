"""A classifier with one logit, as one with two."""

import numpy as np

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.inputs import GivenFeatures
from uamp.models.model import Model, ready_model

TWO_LOGITS = np.array([[-0.5, 0.5]])
"""Class 1 then leads by the one logit, so the threshold is 0."""


def as_classifier(model: Model, graph: Graph, features: GivenFeatures) -> Model:
    """A model with a logit for each label."""
    model = ready_model(model, graph, features)
    if model.regression:
        raise UampError(
            "a regression model has no labels to certify or attack: uamp.propagate gives its error bars"
        )
    return model if model.num_classes > 1 else model.mapped(TWO_LOGITS)
