"""The public graph-classification datasets."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp.datasets.splits import sample_nodes
from uamp.graphs.graph_dataset import GraphDataset, one_hot, simple_adjacency
from uamp.io.graph_sets.tu import read_tu

SOCIAL = ("imdb-binary", "imdb-multi", "collab")  # Their nodes have no labels.


def read_graph_set(name: str, path: Path, *, most: int | None = None, seed: int = 0) -> GraphDataset:
    """Read a dataset, or a random sample of at most `most` of its graphs."""
    data = _read_collab(path) if name == "collab" else read_tu(path)
    return data[sample_nodes(np.ones(len(data), bool), most, seed=seed)]


def _read_collab(path: Path) -> GraphDataset:
    """Parse: the graph count, then per graph `nodes class`, and per node `tag degree neighbours`."""
    blocks, labels = [], []
    with zipfile.ZipFile(path) as archive, archive.open("COLLAB/COLLAB.txt") as file:
        lines = (np.fromstring(line, np.int64, sep=" ") for line in io.TextIOWrapper(file))
        for _ in range(next(lines)[0]):
            size, label = next(lines)
            blocks.append(_block(lines, size))
            labels.append(label)
    adjacency = sparse.block_diag(blocks, format="csr")
    sizes = np.array([block.shape[0] for block in blocks])
    return GraphDataset(adjacency, sizes, *one_hot(np.diff(adjacency.indptr)), np.array(labels))


def _block(lines: Iterator[Int[np.ndarray, " words"]], size: int) -> sparse.csr_array:
    neighbours = [next(lines)[2:] for _ in range(size)]
    nodes = np.repeat(np.arange(size), [len(others) for others in neighbours])
    return simple_adjacency(np.column_stack([nodes, np.concatenate(neighbours)]), size)
