"""Inductive learning: a model is fitted on one graph, and tested on nodes that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool

from uamp.graphs.dataset import Dataset
from uamp.models.architectures.layers import Network

Mask = Bool[np.ndarray, " nodes"]


class Part(NamedTuple):
    """Some nodes of a graph."""

    data: Dataset
    nodes: Mask

    @classmethod
    def whole(cls, data: Dataset) -> Self:
        return cls(data, np.ones(data.graph.num_nodes, bool))


@dataclass(frozen=True, eq=False)
class InductiveTask:
    fitted: Part
    sample: Part
    """Theorem 6's S: those of the fitted nodes that the split chose."""
    tests: Sequence[Part]
    graphs: Sequence[Dataset]
    """Every graph with all its edges."""

    @classmethod
    def of(
        cls, data: Dataset, training: Mask, unseen: Sequence[Dataset] = (), *, edgeless: bool = False
    ) -> Self:
        """Fit on all of `data` and test on the `unseen` graphs.

        Without any, fit on the edges between `training` nodes, or on none if `edgeless`, and test the
        other nodes in the whole graph.
        """
        if unseen:
            return cls(Part.whole(data), Part(data, training), [*map(Part.whole, unseen)], [data, *unseen])
        linked = np.zeros_like(training) if edgeless else training
        fitted = Part(replace(data, graph=data.graph.edges_within(linked)), training)
        return cls(fitted, fitted, [Part(data, ~training)], [data])

    def accuracies(self, model: Network) -> dict[str, float]:
        return {
            "test_accuracy": _accuracy(model, self.tests),
            "train_accuracy": _accuracy(model, [self.fitted]),
        }


def _accuracy(model: Network, parts: Sequence[Part]) -> float:
    correct = [
        (model(data.graph, data.features).argmax(axis=1) == data.labels)[nodes] for data, nodes in parts
    ]
    return float(np.concatenate(correct).mean())
