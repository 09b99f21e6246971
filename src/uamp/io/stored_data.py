"""The workflow's artifacts for datasets and their noise."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from uamp.errors import UampError
from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph
from uamp.graphs.graph_dataset import GraphDataset
from uamp.io.artifacts import Record, load_arrays, save_arrays
from uamp.noise.kinds import CorrelatedNoise, GraphCoupledNoise, IndependentNoise, Noise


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
    if not isinstance(noise, IndependentNoise | CorrelatedNoise | GraphCoupledNoise):
        raise UampError(f"only Gaussian noise can be stored, and not {type(noise).__name__}")
    save_arrays(path, record, vars(noise))


def load_noise(path: Path) -> Noise:
    arrays = load_arrays(path)
    if "std" in arrays:
        return IndependentNoise(**arrays)
    return GraphCoupledNoise(**arrays) if "coupling" in arrays else CorrelatedNoise(**arrays)


def save_graphs(data: GraphDataset, path: Path, record: Record) -> None:
    arrays = {name: getattr(data, name) for name in ("sizes", "codebook", "codes", "labels")}
    neighbours = {"starts": data.adjacency.indptr, "neighbours": data.adjacency.indices}
    save_arrays(path, record, arrays | neighbours, compress=True)


def load_graphs(path: Path) -> GraphDataset:
    arrays = load_arrays(path)
    starts, neighbours, nodes = arrays.pop("starts"), arrays.pop("neighbours"), len(arrays["codes"])
    ones = np.ones(len(neighbours), np.float32)
    return GraphDataset(sparse.csr_array((ones, neighbours, starts), shape=(nodes, nodes)), **arrays)
