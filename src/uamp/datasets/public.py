"""Readers for the public node-classification datasets.

The paper's operator normalises `I + A` by row sums, where `A[u, v] = 1` for a link from u to v: a node
gathers from those that it links to, and a listed self-loop weighs 2. The readers reverse the links and
weigh the loops, so that the library's own normalisation gives that operator.
"""

import collections
import io
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Int
from scipy import sparse

from uamp._util.checks import check_choice
from uamp.errors import UampError
from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph
from uamp.io.artifacts import checked_bytes

Files = Mapping[str, bytes]


def read_dataset(name: str, checksums: Mapping[Path, str]) -> Dataset:
    """Parse a dataset's downloaded files, each only after its SHA-256 matches."""
    check_choice(name, READERS, "dataset")
    return READERS[name]({path.name: checked_bytes(path, sha256) for path, sha256 in checksums.items()})


def _read_webkb(files: Files) -> Dataset:
    links = np.loadtxt(io.BytesIO(files["out1_graph_edges.txt"]), dtype=int, skiprows=1)
    rows = files["out1_node_feature_label.txt"].decode().replace("\t", ",").splitlines()[1:]
    table = np.loadtxt(rows, dtype=int, delimiter=",")
    table = table[table[:, 0].argsort()]
    return Dataset(_gathering_graph(links, len(table)), table[:, 1:-1].astype(np.float32), table[:, -1])


def _read_wikipedia(files: Files) -> Dataset:
    (content,) = files.values()
    with np.load(io.BytesIO(content)) as archive:
        labels = archive["node_labels"]
        return Dataset(_gathering_graph(archive["edges"], len(labels)), archive["node_features"], labels)


def _read_planetoid(files: Files) -> Dataset:
    parts = {name.split(".", 2)[2]: content for name, content in files.items()}
    allx, ally, tx, ty, neighbours = (
        PlanetoidUnpickler(io.BytesIO(parts[part]), encoding="latin1").load()
        for part in ("allx", "ally", "tx", "ty", "graph")
    )
    rows = np.concatenate([np.arange(len(ally)), np.loadtxt(io.BytesIO(parts["test.index"]), dtype=int)])
    # Citeseer skips 15 test ids. As in PyTorch Geometric, they keep zero features and class 0.
    num_nodes = int(rows.max()) + 1
    features, labels = np.zeros((num_nodes, allx.shape[1]), np.float32), np.zeros(num_nodes, np.int64)
    features[rows] = np.vstack([allx.toarray(), tx.toarray()])
    labels[rows] = np.vstack([ally, ty]).argmax(axis=1)
    links = np.array([(u, v) for u, others in neighbours.items() for v in others if u != v])
    return Dataset(_gathering_graph(links, num_nodes), features, labels)


def _gathering_graph(links: Int[np.ndarray, "links 2"], num_nodes: int) -> Graph:
    distinct = np.unique(links, axis=0)
    weights = np.where(distinct[:, 0] == distinct[:, 1], 2.0, 1.0)
    return Graph.from_edges(distinct[:, ::-1], num_nodes, weights)


class PlanetoidUnpickler(pickle.Unpickler):
    """An unpickler that allows only the six globals that the Planetoid files use."""

    ALLOWED: ClassVar[dict[str, Any]] = {
        "__builtin__.list": list,
        "collections.defaultdict": collections.defaultdict,
        "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
        "numpy.dtype": np.dtype,
        "numpy.ndarray": np.ndarray,
        "scipy.sparse.csr.csr_matrix": sparse.csr_matrix,
    }

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self.ALLOWED:
            raise UampError(f"a Planetoid file may not refer to {module}.{name}")
        return self.ALLOWED[f"{module}.{name}"]


READERS: dict[str, Callable[[Files], Dataset]] = {
    "cornell": _read_webkb,
    "texas": _read_webkb,
    "wisconsin": _read_webkb,
    "cora": _read_planetoid,
    "citeseer": _read_planetoid,
    "chameleon": _read_wikipedia,
    "squirrel": _read_wikipedia,
}
