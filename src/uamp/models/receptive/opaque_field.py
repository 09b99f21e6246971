"""An opaque model and its noisy input. Nothing says which rows an output depends on, so it keeps all."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Self

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from uamp._util.progress import progress
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.imported import ImportedModel
from uamp.models.architectures.opaque import Features, Function, OpaqueModel, Outputs
from uamp.models.inputs import Matrix
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import ReceptiveField, Targets, receptive_field
from uamp.noise.edges import EdgeNoise
from uamp.noise.field import NoiseField
from uamp.noise.kinds import IndependentNoise, Noise, check_noise, whole_field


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
        with progress("sampling", draws, "draws") as advance:
            noisy = self.noise.noisy(self.inputs, rng, draws)
            for features, function in zip(noisy, self.functions(rng), strict=False):
                logits = function(features)[self.nodes]
                if not np.isfinite(logits).all():
                    raise UampError("the model's outputs are not finite under this noise")
                yield logits
                advance(1)


@dataclass(frozen=True, eq=False)
class RandomGraphField(OpaqueField):
    """A model on random edges, which can only be run too."""

    network: Model
    graphs: Callable[[np.random.Generator], Iterator[Graph]]

    def functions(self, rng: np.random.Generator) -> Iterator[Callable[[Features], Outputs]]:
        return (partial(self.network, graph) for graph in self.graphs(rng))


Field = ReceptiveField | OpaqueField


def any_field(
    model: Model, graph: Graph, features: ArrayLike, noise: Noise, nodes: ArrayLike | None
) -> Field:
    """For the analyses that take opaque models too."""
    model = ready_model(model, graph, features)
    if isinstance(noise, EdgeNoise):
        return on_random_graphs(model, graph, features, noise, nodes)
    if not isinstance(model, OpaqueModel):
        return receptive_field(model, graph, features, noise, nodes)
    check_noise(noise)
    inputs = model.check_features(graph, features)
    return OpaqueField(model.output_rows(graph, nodes), model, inputs, whole_field(noise, graph, inputs))


def on_random_graphs(
    model: Model, graph: Graph, features: ArrayLike, noise: EdgeNoise, nodes: ArrayLike | None
) -> RandomGraphField:
    if isinstance(model, ImportedModel) and model.why_bound:
        raise UampError(
            f"this model cannot follow EdgeNoise. It is bound to its graph, because {model.why_bound}"
        )
    inputs, output = model.check_features(graph, features), Matrix(model.row_kind, model.num_classes)
    function = Function(partial(model, graph), None)
    run = OpaqueModel(
        graph, model.stack_on(graph).inputs, output, lambda _: function, "its edges are random", 0.0
    )
    on_features = whole_field(noise.features or IndependentNoise(0), graph, inputs)
    graphs = partial(noise.graphs, graph)
    return RandomGraphField(graph.select(nodes), run, inputs, on_features, model, graphs)
