"""Models that came with a graph. They follow other graphs where they can."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self, final

import numpy as np
from scipy import special

from uamp.errors import UampError
from uamp.graphs.graph import Graph, check_graph
from uamp.models.form.dag import Form
from uamp.models.form.operations import Bias, LinearMap, Operation
from uamp.models.form.shapes import checked_form
from uamp.models.inputs import GivenFeatures, Matrix, RowKind, Stack
from uamp.models.model import Model
from uamp.models.program.program import Program
from uamp.models.program.traced import Untraceable


@dataclass(frozen=True, eq=False, repr=False)
class ImportedModel(Model):
    graph: Graph
    """The one that it was imported on."""
    inputs: Mapping[str, Matrix]
    output: Matrix
    _: KW_ONLY
    why_bound: str | None = "it was built for one graph"
    """Why it refuses other graphs, or None if it follows them."""
    is_weighted: bool = True
    """It is given the edges' weights."""

    @property
    def num_features(self) -> int:
        return max(each.width for each in self.inputs.values())

    @property
    def num_classes(self) -> int:
        return self.output.width

    @property
    def row_kind(self) -> RowKind:
        return self.output.kind

    def num_rows(self, graph: Graph) -> int:
        return self.output.shape_on(graph)[0]

    def stack_on(self, graph: Graph) -> Stack:
        self.check_takes(graph)
        return Stack(self.inputs, graph)

    def ready_for(self, graph: Graph, features: GivenFeatures) -> Self:
        return self.on(graph)

    def on(self, graph: Graph) -> Self:
        """The same model, with this graph as its own."""
        self.check_takes(graph)
        return self if self.why_bound or graph is self.graph else self._moved_to(graph)

    def check_takes(self, graph: Graph) -> None:
        check_graph(graph)
        if graph is self.graph:
            return
        if self.row_kind == "edge" and not len(graph.edges):
            raise UampError("this model has an output for each edge, and the graph has none")
        in_order = any(each.kind == "edge" for each in (self.output, *self.inputs.values()))
        if self.why_bound and (difference := _difference(graph, self.graph, in_order)):
            raise UampError(
                f"this model is bound to another graph, because {self.why_bound}. The given one "
                f"{difference}. Pass model.graph, which a command does if you leave out `edges=`, or import "
                "the model again"
            )
        if not (self.why_bound or self.is_weighted or (graph.weights == 1).all()):
            raise UampError(
                "this graph's edges have weights, and the model was imported without any: leave them out"
            )

    @abstractmethod
    def _moved_to(self, graph: Graph) -> Self: ...

    def describe(self) -> str:
        shapes = [f"{name} ({each.kind}s x {each.width:,})" for name, each in self.inputs.items()]
        reach = f"bound to its graph, because {self.why_bound}" if self.why_bound else "follows any graph"
        return (
            f"imported on {self.graph.num_nodes:,} nodes, from {' and '.join(shapes)} to "
            f"{self.row_kind}s x {self.num_classes}{self._labels_in_words()}\n{reach}"
        )

    def _labels_in_words(self) -> str:
        if not (self.has_threshold and (self.multilabel or any(self.threshold))):
            return ""
        sigmoid = self.head == "sigmoid"
        own = special.expit(self.threshold) if sigmoid else self.threshold
        where = "where its sigmoid is " * sigmoid
        return (
            f", {'each ' * self.multilabel}with the label 1 {where}above {', '.join(f'{t:g}' for t in own)}"
        )


@final
@dataclass(frozen=True, eq=False, repr=False)
class ExactModel(ImportedModel):
    """A model that is given by its operations."""

    form: Form
    program: Program | None = None
    """It builds the form on another graph."""

    @classmethod
    def of(cls, inputs_of: Mapping[Operation, Sequence[Operation]], graph: Graph, num_features: int) -> Self:
        """`inputs_of` gives each operation the values that it reads. The last operation makes the logits."""
        form, (rows, width) = checked_form(inputs_of, (graph.num_nodes, num_features))
        kinds: dict[int, RowKind] = {len(graph.edges): "edge", graph.num_nodes: "node"}
        return cls(
            graph, {"x": Matrix("node", num_features)}, Matrix(kinds.get(rows, "graph"), width, rows), form
        )

    def form_on(self, graph: Graph) -> Form:
        return self.on(graph).form

    def mapped(self, weight: np.ndarray, bias: np.ndarray) -> Self:
        output = self.output._replace(width=weight.shape[1])
        program = self.program and self.program.mapped(weight, bias)
        form = self.form.then(LinearMap(weight)).then(Bias(bias))
        return replace(self, output=output, form=form, program=program)

    def _moved_to(self, graph: Graph) -> Self:
        assert self.program
        if self.program not in graph.operators:
            try:
                graph.operators[self.program], _ = self.program.form_on(Stack(self.inputs, graph))
            except Untraceable as error:
                raise UampError(
                    f"the model cannot follow this graph, where {error}: import it on this one"
                ) from None
        return replace(self, graph=graph, form=graph.operators[self.program])

    def describe(self) -> str:
        names = {op.activation.name for op in self.form.activations}
        activations = ", ".join(sorted(names | {op.rule for op in self.form.beyond_activations}))
        count = len(self.form.inputs_of)
        return f"{super().describe()}\nexact: {count} operations, with {activations or 'no activation'}"


def _difference(graph: Graph, own: Graph, in_order: bool) -> str | None:
    """The weights may have been rounded to float32. The order of the edges counts only if rows follow it."""
    if graph.num_nodes != own.num_nodes:
        return f"has {graph.num_nodes:,} nodes, not {own.num_nodes:,}"
    if len(graph.edges) != len(own.edges):
        return f"has {len(graph.edges):,} edges, not {len(own.edges):,}"
    ours, theirs = (np.lexsort((each.weights, *each.edges.T)) for each in (own, graph))
    moved = (graph.edges[theirs] != own.edges[ours]).any(axis=1)
    if (moved | ~np.isclose(graph.weights[theirs], own.weights[ours], rtol=1e-6, atol=0)).any():
        return "has other edges or weights"
    return "lists its edges in another order" if in_order and (graph.edges != own.edges).any() else None
