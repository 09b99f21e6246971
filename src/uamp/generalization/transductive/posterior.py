"""A network whose weights are random: the predictor of the PAC-Bayes bound."""

from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from jaxtyping import Float, Int

from uamp.generalization.transductive.monte_carlo import ErrorRates, error_rate
from uamp.graphs.dataset import Dataset
from uamp.models.architectures.layers import Layer, Network, layered_form
from uamp.models.form.evaluation import evaluate
from uamp.noise.kinds import Noise, whole_distribution


@dataclass(frozen=True, eq=False)
class GaussianNetwork:
    """Each weight and bias is that of `mean`, plus independent N(0, std^2) noise."""

    mean: Network
    std: float

    def kl_from(self, prior_mean: Network) -> float:
        """The divergence from the Gaussian of the same `std` around `prior_mean`."""
        shift = (_parameters(self.mean) - _parameters(prior_mean)) / self.std
        return float(shift @ shift / 2)

    def error_rates(
        self,
        data: Dataset,
        noise: Noise,
        nodes: Int[np.ndarray, " nodes"],
        draws: int,
        rng: np.random.Generator,
    ) -> ErrorRates:
        """The error rate on `nodes` in independent draws, each with fresh weights and feature noise."""
        operator = self.mean.operator(data.graph)
        operators = [*repeat(operator, self.mean.hops - 1), operator[nodes]]
        field = whole_distribution(noise, data.graph, data.features)
        inputs = field.noisy_batches(data.features, rng, draws, 1)
        logits = (evaluate(layered_form(self._draw(rng), operators), x) for x in inputs)
        return np.concatenate([error_rate(draw, data.labels[nodes]) for draw in logits])

    def _draw(self, rng: np.random.Generator) -> list[Layer]:
        return [
            replace(layer, weight=rng.normal(layer.weight, self.std), bias=rng.normal(layer.bias, self.std))
            for layer in self.mean.layers
        ]


def _parameters(model: Network) -> Float[np.ndarray, " parameters"]:
    return np.concatenate([array.ravel() for layer in model.layers for array in (layer.weight, layer.bias)])
