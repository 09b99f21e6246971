"""What the analyses ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array
from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import evaluate

UNCHECKED = (
    "its file was made from a state dict without a check, so it may be another model than yours. "
    "Import the module with uamp.from_torch, and save that"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """It maps node features to logits. Call it for the logits."""

    feature_names: Sequence[str] | None = None
    class_names: Sequence[str] | None = None
    """Where uamp trained the model on files that had them."""
    unchecked_import: bool = False
    """Its file says that it is a guess from a state dict."""
    regression: bool = False
    """Its outputs are values to report, and not the logits of classes."""

    @property
    @abstractmethod
    def num_features(self) -> int: ...

    @property
    @abstractmethod
    def num_classes(self) -> int:
        """The number of outputs in each row."""

    @property
    def num_labels(self) -> int:
        """A classifier with one logit has two labels."""
        return self.num_classes if self.regression else max(2, self.num_classes)

    @abstractmethod
    def form_on(self, graph: Graph) -> Form:
        """The operations that it performs on this graph."""

    def ready_for(self, graph: Graph, features: ArrayLike) -> "Model":
        """Itself, unless it has to see the features to know its shapes."""
        return self

    def is_pooled(self, graph: Graph) -> bool:
        """The rows of its output are not the nodes. They are usually whole graphs."""
        return False

    def output_rows(self, graph: Graph, chosen: ArrayLike | None) -> Int[np.ndarray, " rows"]:
        """The rows that the keyword `nodes=` chooses."""
        return graph.select(chosen)

    def row_names(self, graph: Graph, rows: Int[np.ndarray, " rows"]) -> Shaped[np.ndarray, " rows"]:
        return rows if self.is_pooled(graph) else graph.names_of(rows)

    def check_provable(self) -> None:
        if self.unchecked_import:
            raise UampError(f"this model gets no certificate or bound: {UNCHECKED}")

    def check_features(self, graph: Graph, features: ArrayLike) -> Float[np.ndarray, "nodes features"]:
        return finite_array(self.shaped_features(graph, features), "features")

    def shaped_features(self, graph: Graph, features: ArrayLike) -> Shaped[np.ndarray, "nodes features"]:
        """An array is neither copied nor read."""
        check_graph(graph)
        array = (
            np.asarray(features)
            if type(features) in (np.ndarray, np.memmap)
            else finite_array(features, "features")
        )
        nodes, inputs = graph.num_nodes, self.num_features
        if array.shape != (nodes, inputs):
            raise UampError(
                f"features have shape {array.shape}, but the graph has {nodes} nodes "
                f"and the model takes {inputs} features"
            )
        return array

    def __call__(self, graph: Graph, features: ArrayLike) -> Float[np.ndarray, "nodes classes"]:
        checked = self.check_features(graph, features)
        return evaluate(self.form_on(graph), checked)


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise UampError(
            f"model must be a uamp model such as uamp.GCN, not a {type(model).__name__}: "
            "uamp.from_torch converts a PyTorch module, and uamp.from_function any function"
        )


def ready_model(model: Model, graph: Graph, features: ArrayLike) -> Model:
    check_model(model)
    check_graph(graph)
    return model.ready_for(graph, features)
