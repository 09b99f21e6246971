"""What the analyses ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, Shaped
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, select_nodes
from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import evaluate
from uamp.models.inputs import GivenFeatures, Matrix, RowKind, Stack

UNCHECKED = (
    "its file was made from a state dict without a check, so it may be another model than yours. "
    "Import the module with uamp.from_torch, and save that"
)
UNRECORDED = "unrecorded"  # Files of format 2 do not say whether the module had a head.


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Model(ABC):
    """A function of a graph and its features. Call it as `model(graph, features)` for its outputs."""

    feature_names: Sequence[str] | None = None
    class_names: Sequence[str] | None = None
    """Where uamp trained the model on files that had them."""
    unchecked_import: bool = False
    """Its file says that it is a guess from a state dict."""
    regression: bool = False
    """Its outputs are values to report, and not the logits of classes."""
    multilabel: bool = False
    """Each of its several outputs has a label of its own."""
    threshold: Sequence[float] = (0.0,)
    """Above it, a single output or one of a multi-label model has the label 1. One for all, or one for each.

    It is on the scale of this model's outputs, so it is a logit if a sigmoid was left out.
    """
    head: str | None = None
    """Its module's last step, which was left out: `sigmoid`, `softmax`, `log_softmax` or `UNRECORDED`."""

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

    @property
    def has_threshold(self) -> bool:
        """Its labels come from `threshold`, and not from the largest output."""
        return not self.regression and (self.multilabel or self.num_classes == 1)

    @abstractmethod
    def form_on(self, graph: Graph) -> Form:
        """The operations that it performs on this graph."""

    def ready_for(self, graph: Graph, features: GivenFeatures) -> "Model":
        """Itself, unless it has to see the features to know its shapes."""
        return self

    def mapped(self, weight: Float[np.ndarray, "outputs new"], bias: Float[np.ndarray, " new"]) -> "Model":
        """With one more linear layer on its outputs."""
        raise UampError(f"a {type(self).__name__} needs a logit for each class")

    def describe(self) -> str:
        """In a few lines: its inputs, its outputs and its kind. Printing the model shows this."""
        return f"from {self.num_features:,} features to {self.num_classes} outputs"

    def __repr__(self) -> str:
        return self.describe()

    @property
    def row_kind(self) -> RowKind:
        """What the rows of its output are."""
        return "node"

    def num_rows(self, graph: Graph) -> int:
        return graph.num_nodes

    def output_rows(self, graph: Graph, chosen: ArrayLike | None) -> Int[np.ndarray, " rows"]:
        """The rows that the keyword `nodes=` chooses."""
        return graph.select(chosen) if self.row_kind == "node" else select_nodes(chosen, self.num_rows(graph))

    def row_names(self, graph: Graph, rows: Int[np.ndarray, " rows"]) -> Shaped[np.ndarray, " rows"]:
        return graph.names_of(rows) if self.row_kind == "node" else rows

    def stack_on(self, graph: Graph) -> Stack:
        """Where its inputs lie in the one matrix that its form reads."""
        check_graph(graph)
        return Stack({"x": Matrix("node", self.num_features)}, graph)

    def check_provable(self) -> None:
        if self.unchecked_import:
            raise UampError(f"this model gets no certificate or bound: {UNCHECKED}")
        if self.regression and self.head:
            raise UampError(
                "this model was saved as a classifier, so a last sigmoid or softmax may have been left out: "
                "import the module again, with uamp.from_torch(..., regression=True)"
            )

    def check_features(self, graph: Graph, features: GivenFeatures) -> Float[np.ndarray, "nodes features"]:
        return finite_array(self.shaped_features(graph, features), "features")

    def shaped_features(self, graph: Graph, features: GivenFeatures) -> Shaped[np.ndarray, "nodes features"]:
        """As one matrix. An array is neither copied nor read."""
        return self.stack_on(graph).matrix(features)

    def __call__(self, graph: Graph, features: GivenFeatures) -> Float[np.ndarray, "nodes classes"]:
        checked = self.check_features(graph, features)
        return evaluate(self.form_on(graph), checked)


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise UampError(
            f"model must be a uamp model such as uamp.GCN, not a {type(model).__name__}: "
            "uamp.from_torch converts a PyTorch module, and uamp.from_function any function"
        )


def ready_model(model: Model, graph: Graph, features: GivenFeatures) -> Model:
    check_model(model)
    check_graph(graph)
    return model.ready_for(graph, features)
