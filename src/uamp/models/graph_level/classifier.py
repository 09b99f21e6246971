"""What the classifiers of whole graphs share. Each states its formula once, for NumPy and JAX alike."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import Float
from scipy import sparse

from uamp._util.checks import check_count, check_no_overflow
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.graphs.graph_dataset import GraphDataset, check_dataset

NODES_AT_ONCE = 2048  # Their states stay in the cache.
MOST_LAYERS = 100
VARIANCE_FLOOR = 1e-5

States = Float[Any, "nodes channels"]
Arrays = dict[str, Any]


class Batch(Protocol):
    """Some graphs, and the steps that differ between training and evaluation."""

    features: States

    def gathered(self, states: States) -> States:
        """The model's operator times `states`."""

    def largest(self, states: States) -> States:
        """The maximum over each node's neighbours, or 0 without any."""

    def pooled(self, states: States, *, mean: bool) -> Float[Any, "graphs channels"]: ...

    def standardised(self, states: States, name: str) -> States:
        """Batch norm, before its scale and shift."""

    def dropped(self, values: Any, rate: float) -> Any: ...


class GraphClassifier(eqx.Module):
    weights: Arrays
    statistics: Arrays
    """Each batch norm's running mean above its running variance."""

    # Equinox compares modules by their arrays, and then cannot hash them.
    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    @abstractmethod
    def widths(self) -> tuple[int, int]:
        """Of the features and of the logits."""

    @abstractmethod
    def logits(self, batch: Batch) -> Float[Any, "graphs classes"]: ...

    def operator(self, adjacency: sparse.csr_array) -> sparse.csr_array:
        """It must be symmetric: training takes it for its own transpose."""
        return adjacency

    def __call__(self, data: GraphDataset) -> Float[np.ndarray, "graphs classes"]:
        """The logits, in float64."""
        self.check_data(data)
        parts = (self.prepared(part) for part in data.in_parts(NODES_AT_ONCE))
        with np.errstate(over="ignore", invalid="ignore"):
            logits = np.concatenate([self.logits(_Evaluation(part, self.statistics)) for part in parts])
        check_no_overflow("the logits", logits)
        return logits

    def prepared(self, data: GraphDataset) -> GraphDataset:
        """With the operator in the adjacency's place."""
        return replace(data, adjacency=self.operator(data.adjacency))

    def check_data(self, data: GraphDataset, *, labelled: bool = False) -> None:
        check_dataset(data)
        features, classes = self.widths
        if data.width != features:
            raise UampError(f"the model takes {features} features, and the graphs have {data.width}")
        if labelled and data.labels.min() < 0:
            raise UampError("the graphs have no labels: give them to GraphDataset.from_graphs")
        if labelled and data.num_classes > classes:
            raise UampError(
                f"the model has {classes} outputs, and the graphs have the class {data.labels.max()}"
            )


Classifier = TypeVar("Classifier", bound=GraphClassifier)


class _Evaluation:
    def __init__(self, data: GraphDataset, statistics: Arrays) -> None:
        self.data, self.statistics, self.features = data, statistics, data.features

    def gathered(self, states: States) -> States:
        return self.data.adjacency @ states

    def largest(self, states: States) -> States:
        starts, neighbours = self.data.adjacency.indptr, self.data.adjacency.indices
        degrees, result = np.diff(starts), np.zeros_like(states)
        nodes = np.flatnonzero(degrees)
        result[nodes] = states[neighbours[starts[nodes]]]
        for place in range(1, degrees.max()):
            nodes = nodes[degrees[nodes] > place]
            result[nodes] = np.maximum(result[nodes], states[neighbours[starts[nodes] + place]])
        return result

    def pooled(self, states: States, *, mean: bool) -> Float[np.ndarray, "graphs channels"]:
        sizes, nodes = self.data.sizes, len(states)
        members = sparse.csr_array((np.ones(nodes), np.arange(nodes), np.append(0, sizes.cumsum())))
        return members @ states / (sizes[:, None] if mean else 1)

    def standardised(self, states: States, name: str) -> States:
        return standardise(states, *self.statistics[name])

    def dropped(self, values: Any, rate: float) -> Any:
        return values


def standardise(states: States, mean: Float[Any, " channels"], variance: Float[Any, " channels"]) -> States:
    return (states - mean) * (variance + VARIANCE_FLOOR) ** -0.5


def uniform(rng: np.random.Generator, fan_in: int, *shape: int) -> Float[np.ndarray, "..."]:
    """How PyTorch starts a linear layer's weights and biases."""
    return rng.uniform(-1, 1, shape) / np.sqrt(fan_in)


def check_sizes(features: int, classes: int, hidden: int, layers: int, fewest_layers: int, seed: int) -> None:
    for name, count in {"features": features, "classes": classes, "hidden": hidden}.items():
        check_count(count, name, minimum=1)
    check_count(layers, "layers", minimum=fewest_layers)
    check_count(seed, "seed", minimum=0)
    if layers > MOST_LAYERS:
        raise UampError(f"a model is limited to {MOST_LAYERS} layers")
    check_memory(16.0 * hidden * (features + layers * (hidden + classes)), "this model", "make it narrower")


def check_classifier(model: object) -> None:
    if not isinstance(model, GraphClassifier):
        raise UampError(f"model must be a uamp.GIN, GraphGCN or MPGNN, not a {type(model).__name__}")
