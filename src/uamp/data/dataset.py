"""A graph with features and labels, its noise and its split, and the files that hold them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp.artifacts import Record, load_arrays, save_arrays
from uamp.errors import UampError
from uamp.graph import Graph
from uamp.noise import CorrelatedNoise, GraphCoupledNoise, IndependentNoise, Noise

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Dataset:
    graph: Graph
    features: Float[np.ndarray, "nodes features"]
    labels: Int[np.ndarray, " nodes"]
    """Positions in `class_names`, or -1 for a node without a label."""
    _: KW_ONLY
    feature_names: Sequence[str] | None = None
    class_names: Sequence[str] | None = None

    @property
    def num_classes(self) -> int:
        return int(self.labels.max()) + 1


def check_fully_labelled(data: Dataset, source: Path) -> None:
    """The paper's experiments test on every node that they do not train on."""
    if len(missing := np.flatnonzero(data.labels == UNLABELLED)):
        raise UampError(
            f"the workflow needs a label for every node, and {source} lacks {len(missing):,}, such as "
            f"that of {str(data.graph.names_of(missing)[0])!r}. uamp train and uamp certify work with fewer"
        )
    if data.num_classes < 2:
        raise UampError(f"{source} must have at least two classes")


def random_split(num_nodes: int, training_share: float, *, seed: int) -> Bool[np.ndarray, " nodes"]:
    """The training nodes: each node is one with probability `training_share`."""
    return checked_split(np.random.default_rng(seed).random(num_nodes) < training_share, training_share)


def checked_split(training: Bool[np.ndarray, " nodes"], training_share: float) -> Bool[np.ndarray, " nodes"]:
    if training.all() or not training.any():
        raise UampError(f"a training share of {training_share:g} leaves no training node or no test node")
    return training


def sample_nodes(
    among: Bool[np.ndarray, " nodes"], count: int | None, *, seed: int
) -> Int[np.ndarray, " chosen"]:
    """At most `count` of the marked nodes, in order. None takes all."""
    return np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(among))[:count])


def relative_noise(features: Float[np.ndarray, "nodes features"], level: ArrayLike) -> IndependentNoise:
    """The paper's noise on real data: each entry's standard deviation is `level` times its magnitude."""
    return IndependentNoise(np.abs(features) * level)


def save_dataset(dataset: Dataset, path: Path, record: Record) -> None:
    graph = dataset.graph
    arrays = {
        "edges": graph.edges,
        "weights": graph.weights,
        "features": dataset.features,
        "labels": dataset.labels,
        "names": None if graph.names is None else graph.names.astype(str),
        "feature_names": dataset.feature_names,
        "class_names": dataset.class_names,
    }
    save_arrays(path, record, arrays, compress=True)


def load_dataset(path: Path) -> Dataset:
    arrays = load_arrays(path)
    graph = Graph.from_edges(arrays["edges"], len(arrays["features"]), arrays["weights"])
    if "names" in arrays:
        graph = replace(graph, names=arrays["names"].astype(object))
    named = {key: arrays[key].tolist() for key in ("feature_names", "class_names") if key in arrays}
    return Dataset(graph, arrays["features"], arrays["labels"], **named)


def save_noise(noise: Noise, path: Path, record: Record) -> None:
    save_arrays(path, record, vars(noise))


def load_noise(path: Path) -> Noise:
    arrays = load_arrays(path)
    if "std" in arrays:
        return IndependentNoise(**arrays)
    return GraphCoupledNoise(**arrays) if "coupling" in arrays else CorrelatedNoise(**arrays)
