"""An opaque model and its noisy input. Nothing says which rows an output depends on, so it keeps all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from uamp._util.progress import progress
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.opaque import Features, OpaqueModel, Outputs
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import ReceptiveField, receptive_field
from uamp.noise.field import NoiseField
from uamp.noise.kinds import Noise, check_noise, whole_field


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

    def logits(self) -> Outputs:
        return self.model.function(self.inputs)[self.nodes]

    def noisy_logits(self, draws: int, rng: np.random.Generator) -> Iterator[Outputs]:
        """One draw at a time, because the function takes one matrix of features."""
        with progress("sampling", draws, "draws") as advance:
            for noise in self.noise.draws(rng, draws):
                noise += self.inputs
                logits = self.model.function(noise)[self.nodes]
                if not np.isfinite(logits).all():
                    raise UampError("the model's outputs are not finite under this noise")
                yield logits
                advance(1)


Field = ReceptiveField | OpaqueField


def any_field(
    model: Model, graph: Graph, features: ArrayLike, noise: Noise, nodes: ArrayLike | None
) -> Field:
    """For the analyses that take opaque models too."""
    model = ready_model(model, graph, features)
    if not isinstance(model, OpaqueModel):
        return receptive_field(model, graph, features, noise, nodes)
    check_noise(noise)
    inputs = model.check_features(graph, features)
    return OpaqueField(model.output_rows(graph, nodes), model, inputs, whole_field(noise, graph, inputs))
