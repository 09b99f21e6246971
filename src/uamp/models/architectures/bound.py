"""Models that belong to one graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, final

import numpy as np
from jaxtyping import Int, Shaped
from numpy.typing import ArrayLike

from uamp._util.checks import select_nodes
from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.form.dag import Form
from uamp.models.form.operations import Entrywise, Operation
from uamp.models.form.shapes import checked_form
from uamp.models.model import Model


@dataclass(frozen=True, eq=False)
class GraphModel(Model):
    """The graph is built into it, so it refuses any other."""

    graph: Graph
    input_width: int
    output_shape: tuple[int, int]

    @property
    def num_features(self) -> int:
        return self.input_width

    @property
    def num_classes(self) -> int:
        return self.output_shape[1]

    def is_pooled(self, graph: Graph) -> bool:
        return self.output_shape[0] != graph.num_nodes

    def output_rows(self, graph: Graph, chosen: ArrayLike | None) -> Int[np.ndarray, " rows"]:
        return select_nodes(chosen, self.output_shape[0]) if self.is_pooled(graph) else graph.select(chosen)

    def shaped_features(self, graph: Graph, features: ArrayLike) -> Shaped[np.ndarray, "nodes features"]:
        check_same_graph(graph, self.graph)
        return super().shaped_features(graph, features)


@final
@dataclass(frozen=True, eq=False)
class BoundModel(GraphModel):
    """A model that is given by its operations. Build one with `of`."""

    form: Form

    @classmethod
    def of(cls, inputs_of: Mapping[Operation, Sequence[Operation]], graph: Graph, num_features: int) -> Self:
        """`inputs_of` gives each operation the values that it reads. The last operation makes the logits."""
        form, output_shape = checked_form(inputs_of, (graph.num_nodes, num_features))
        return cls(graph, num_features, output_shape, form)

    def form_on(self, graph: Graph) -> Form:
        check_same_graph(graph, self.graph)
        return self.form

    def describe(self) -> str:
        activations = ", ".join(sorted({op.activation.name for op in self.form.all_of(Entrywise)}))
        rows, outputs = self.output_shape
        return (
            f"traced on {self.graph.num_nodes:,} nodes with {self.num_features:,} features, to {rows:,} x "
            f"{outputs} outputs\n{len(self.form.inputs_of)} operations, with {activations or 'no activation'}"
        )


def check_same_graph(graph: Graph, own: Graph) -> None:
    """The order of the edges is free, and their weights may have been rounded to float32."""
    check_graph(graph)
    if graph is own:
        return
    if graph.num_nodes != own.num_nodes:
        difference = f"has {graph.num_nodes:,} nodes, not {own.num_nodes:,}"
    else:
        given, expected = graph.listed_adjacency(), own.listed_adjacency()
        if not (count := (abs(given - expected) > 1e-6 * abs(expected)).nnz):
            return
        difference = f"differs in {count:,} edges or their weights"
    raise UampError(
        f"this model is bound to another graph, and the given one {difference}. Pass model.graph, which "
        "a command does if you leave out `edges=`, or import the model again with the new graph"
    )
