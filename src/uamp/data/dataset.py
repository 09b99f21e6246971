"""A graph with features and labels, its noise and its split, and the files that hold them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp.artifacts import Record, load_arrays, save_arrays
from uamp.checks import UampError
from uamp.graph import Graph
from uamp.noise import CorrelatedNoise, GraphCoupledNoise, IndependentNoise, Noise


@dataclass(frozen=True, eq=False)
class Dataset:
    graph: Graph
    features: Float[np.ndarray, "nodes features"]
    labels: Int[np.ndarray, " nodes"]

    @property
    def num_classes(self) -> int:
        return int(self.labels.max()) + 1


def random_split(num_nodes: int, training_share: float, *, seed: int) -> Bool[np.ndarray, " nodes"]:
    """The training nodes: each node is one with probability `training_share`."""
    training = np.random.default_rng(seed).random(num_nodes) < training_share
    if training.all() or not training.any():
        raise UampError(f"a training share of {training_share:g} leaves no training node or no test node")
    return training


def sample_nodes(
    among: Bool[np.ndarray, " nodes"], count: int | None, *, seed: int
) -> Int[np.ndarray, " chosen"]:
    """At most `count` of the marked nodes, in order. None takes all."""
    return np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(among))[:count])


def relative_noise(features: Float[np.ndarray, "nodes features"], level: float) -> IndependentNoise:
    """The paper's noise on real data: each entry's standard deviation is `level` times its magnitude."""
    return IndependentNoise(level * np.abs(features))


def save_dataset(dataset: Dataset, path: Path, record: Record) -> None:
    graph = dataset.graph
    arrays = {
        "edges": graph.edges,
        "weights": graph.weights,
        "features": dataset.features,
        "labels": dataset.labels,
    }
    save_arrays(path, record, arrays, compress=True)


def load_dataset(path: Path) -> Dataset:
    arrays = load_arrays(path)
    graph = Graph.from_edges(arrays["edges"], len(arrays["features"]), arrays["weights"])
    return Dataset(graph, arrays["features"], arrays["labels"])


def save_noise(noise: Noise, path: Path, record: Record) -> None:
    save_arrays(path, record, vars(noise))


def load_noise(path: Path) -> Noise:
    arrays = load_arrays(path)
    if "std" in arrays:
        return IndependentNoise(**arrays)
    return GraphCoupledNoise(**arrays) if "coupling" in arrays else CorrelatedNoise(**arrays)
