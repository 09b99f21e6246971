"""A model that is given directly by its operations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, final

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.form.dag import Form
from uamp.models.form.operations import Operation
from uamp.models.form.shapes import checked_form
from uamp.models.model import Model


@final
@dataclass(frozen=True, eq=False)
class BoundModel(Model):
    """Its operators are fixed, so it belongs to one graph. Build one with `of`."""

    form: Form
    graph: Graph
    widths: tuple[int, int]
    """Of the features and of the logits."""

    @classmethod
    def of(cls, inputs_of: Mapping[Operation, Sequence[Operation]], graph: Graph, num_features: int) -> Self:
        """`inputs_of` gives each operation the values that it reads. The last operation makes the logits."""
        form, (rows, classes) = checked_form(inputs_of, (graph.num_nodes, num_features))
        if rows != graph.num_nodes:
            raise UampError(f"the model gives {rows} rows, and the graph has {graph.num_nodes} nodes")
        return cls(form, graph, (num_features, classes))

    @property
    def num_features(self) -> int:
        return self.widths[0]

    @property
    def num_classes(self) -> int:
        return self.widths[1]

    def form_on(self, graph: Graph) -> Form:
        if graph is not self.graph:
            raise UampError("this model is bound to another graph: pass `model.graph`")
        return self.form
