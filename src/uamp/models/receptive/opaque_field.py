"""An opaque model and its noisy input. Nothing says which rows an output depends on, so it keeps all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat, starmap
from typing import Self

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.imported import ImportedModel
from uamp.models.architectures.opaque import Features, Function, OpaqueModel, Outputs
from uamp.models.form.evaluation import evaluate
from uamp.models.inputs import GivenFeatures, Matrix
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import ReceptiveField, Targets, receptive_field
from uamp.noise.edges import EdgeNoise
from uamp.noise.field import NoiseField
from uamp.noise.kinds import GivenNoise, IndependentNoise, whole_field


@dataclass(frozen=True, eq=False)
class OpaqueField:
    nodes: Int[np.ndarray, " nodes"]
    model: OpaqueModel
    inputs: Features
    noise: NoiseField

    @property
    def sources(self) -> Int[np.ndarray, " sources"]:
        return np.arange(len(self.inputs))

    @property
    def most_channels(self) -> int:
        return self.inputs.shape[1]

    @property
    def is_noisy(self) -> bool:
        return bool(self.noise.cov.any() or self.noise.law or isinstance(self, RandomGraphField))

    def only(self, targets: Targets) -> Self:
        return replace(self, nodes=self.nodes[targets])

    def logits(self) -> Outputs:
        return self.model.function(self.inputs)[self.nodes]

    def functions(self, rng: np.random.Generator) -> Iterator[Callable[[Features], Outputs]]:
        """The model for each draw."""
        return repeat(self.model.function)

    def noisy_logits(self, draws: int, rng: np.random.Generator) -> Iterator[Outputs]:
        """One draw at a time, because the function takes one matrix of features."""
        noisy = self.noise.noisy(self.inputs, rng, draws)
        for features, function in zip(noisy, self.functions(rng), strict=False):
            logits = function(features)[self.nodes]
            if not np.isfinite(logits).all():
                raise UampError("the model's outputs are not finite under this noise")
            yield logits


@dataclass(frozen=True, eq=False)
class RandomGraphField(OpaqueField):
    """A model on random edges, which can only be run too."""

    network: Model
    edges: EdgeNoise

    def functions(self, rng: np.random.Generator) -> Iterator[Callable[[Features], Outputs]]:
        return starmap(self._on, self.edges.graphs(self.model.graph, rng))

    def _on(self, graph: Graph, kept: np.ndarray) -> Callable[[Features], Outputs]:
        model, stack = self.network.ready_for(graph, self.inputs), self.model.stack_on(self.model.graph)
        function = (
            model.function if isinstance(model, OpaqueModel) else partial(evaluate, model.form_on(graph))
        )
        return lambda features: function(features[stack.rows_with(kept)] if stack.has_edges else features)


Field = ReceptiveField | OpaqueField


def any_field(
    model: Model, graph: Graph, features: GivenFeatures, noise: GivenNoise, nodes: ArrayLike | None
) -> Field:
    """For the analyses that take opaque models too."""
    model = ready_model(model, graph, features)
    noise = model.stack_on(graph).noise(noise)
    if isinstance(noise, EdgeNoise):
        return on_random_graphs(model, graph, features, noise, nodes)
    if not isinstance(model, OpaqueModel):
        return receptive_field(model, graph, features, noise, nodes)
    inputs = model.check_features(graph, features)
    return OpaqueField(model.output_rows(graph, nodes), model, inputs, whole_field(noise, graph, inputs))


def on_random_graphs(
    model: Model, graph: Graph, features: GivenFeatures, noise: EdgeNoise, nodes: ArrayLike | None
) -> RandomGraphField:
    if isinstance(model, ImportedModel) and model.why_bound:
        raise UampError(
            f"this model cannot follow EdgeNoise. It is bound to its graph, because {model.why_bound}"
        )
    stack, inputs = model.stack_on(graph), model.check_features(graph, features)
    if model.row_kind == "edge":
        raise UampError("this model has an output for each edge, which EdgeNoise would take away")
    if noise.add and stack.has_edges:
        raise UampError("an added edge would have no features, so this model takes EdgeNoise without `add=`")
    noise.drop_on(graph)
    function, output = (
        Function(partial(model, graph), None),
        Matrix(model.row_kind, model.num_classes, model.num_rows(graph)),
    )
    run = OpaqueModel(graph, stack.inputs, output, lambda _: function, "its edges are random", 0.0)
    on_features = whole_field(stack.noise(noise.features or IndependentNoise(0)), graph, inputs)
    return RandomGraphField(model.output_rows(graph, nodes), run, inputs, on_features, model, noise)
