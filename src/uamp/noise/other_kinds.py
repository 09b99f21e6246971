"""Noise on the features that is not Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, refuse_entries
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.kinds import Noise, Values, nonnegative_array, of_rows
from uamp.noise.laws import Flips, Laplace, Law, Uniform

ESTIMATING_DRAWS = 256


class UniformNoise(Noise):
    """Each entry is uniformly off by up to `half_width`, which takes the shapes of `IndependentNoise`."""

    in_words = "independent uniform noise"

    def __init__(self, half_width: ArrayLike) -> None:
        self.half_width = nonnegative_array(half_width, "half_width")

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        half_width = of_rows(self.half_width, "half_width", graph, nodes, values)
        return NoiseDistribution(len(nodes), half_width**2 / 3, law=Uniform(half_width))


class LaplaceNoise(Noise):
    """Independent noise with heavier tails than a Gaussian. `std` is as in `IndependentNoise`."""

    in_words = "independent Laplace noise"

    def __init__(self, std: ArrayLike) -> None:
        self.std = nonnegative_array(std, "noise std")

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        std = of_rows(self.std, "noise std", graph, nodes, values)
        return NoiseDistribution(len(nodes), std**2, law=Laplace(std))


class FlipNoise(Noise):
    """Each bit flips with `probability`, which moves the mean too.

    If `delete` is given, a 1 flips with that probability instead. Both take the shapes of `std` in
    `IndependentNoise`.
    """

    in_words = "independent flips of the bits"

    def __init__(self, probability: ArrayLike, *, delete: ArrayLike | None = None) -> None:
        self.add = probabilities(probability, "probability")
        self.delete = self.add if delete is None else probabilities(delete, "delete")

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        add, delete = (of_rows(each, "probability", graph, nodes, values) for each in (self.add, self.delete))
        if (wrong := (values != 0) & (values != 1) & (add + delete > 0)).any():
            row, column = np.unravel_index(wrong.argmax(), wrong.shape)
            raise UampError(
                f"FlipNoise needs features that are 0 or 1, but node {graph.names_of(nodes[row])} "
                f"has {values[row, column]:g} in column {column}"
            )
        mean = np.where(values == 1, -delete, add)
        return NoiseDistribution(
            len(nodes), np.abs(mean) - mean**2, law=Flips(mean), mean=mean, values=values
        )


class SampledNoise(Noise):
    """Any noise that you can draw. `draw(rng)` gives one change of the whole (nodes, features) matrix."""

    def __init__(self, draw: Callable[[np.random.Generator], ArrayLike]) -> None:
        if not callable(draw):
            raise UampError(f"draw must be a function of a NumPy generator, not a {type(draw).__name__}")
        self.draw = draw

    def on(self, graph: Graph, nodes: Int[np.ndarray, " nodes"], values: Values) -> NoiseDistribution:
        law = _Sampled(self.draw, graph.num_nodes, nodes, np.zeros(values.shape))
        rng, (total, squares) = np.random.default_rng(0), np.zeros((2, *values.shape))
        for _ in range(ESTIMATING_DRAWS):
            change = law.draw(rng, values.shape)
            total += change
            squares += change**2
        mean = total / ESTIMATING_DRAWS
        variance = (squares - total * mean).clip(min=0) / (ESTIMATING_DRAWS - 1)
        return NoiseDistribution(len(nodes), variance, law=replace(law, mean=mean), mean=mean, values=values)


@dataclass(frozen=True, eq=False)
class _Sampled(Law):
    name = "SampledNoise"
    approximation = (
        f"the noise's means and variances are estimated from {ESTIMATING_DRAWS} draws, "
        "and its entries are taken as uncorrelated"
    )
    function: Callable[[np.random.Generator], ArrayLike]
    num_nodes: int
    nodes: Int[np.ndarray, " nodes"]
    mean: Values

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Values:
        return self.change(rng, shape) - self.mean

    def change(self, rng: np.random.Generator, shape: tuple[int, int]) -> Values:
        change, expected = finite_array(self.function(rng), "the result of draw"), (self.num_nodes, shape[1])
        if change.shape != expected:
            raise UampError(f"draw must give the features' shape {expected}, not {change.shape}")
        return change[self.nodes]

    def only(self, rows: Int[np.ndarray, " rows"]) -> Law:
        return replace(self, nodes=self.nodes[rows], mean=self.mean[rows])


def probabilities(values: ArrayLike, name: str) -> np.ndarray:
    array = finite_array(values, name)
    refuse_entries(array, (array < 0) | (array > 1), name, "between 0 and 1")
    return array
