"""The text format of the TUDataset collection, from a folder or a zip file."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import check_file
from uamp.errors import UampError, notice
from uamp.graphs.graph_dataset import GraphDataset, one_hot, simple_adjacency
from uamp.io.user_files.files import check_entries, check_unpacked, decoded
from uamp.io.user_files.tables.numbers import is_text
from uamp.io.user_files.tables.table import Table
from uamp.io.user_files.tables.text import parse_table, read_table


@dataclass(frozen=True)
class _Files:
    path: Path
    names: list[str]
    archive: zipfile.ZipFile | None

    def find(self, part: str) -> str | None:
        """The file named `*_{part}.txt`, if any. The `._` files that macOS adds are skipped."""
        stems = {name: PurePosixPath(name).name.lower() for name in self.names}
        found = [
            name for name, stem in stems.items() if stem.endswith(f"_{part.lower()}.txt") and stem[:2] != "._"
        ]
        if len(found) > 1:
            raise UampError(f"{self.path} holds more than one dataset: both {found[0]} and {found[1]}")
        return found[0] if found else None

    def table(self, part: str) -> Table:
        if not (name := self.find(part)):
            raise UampError(f"{self.path} is not a TU dataset: it has no file NAME_{part}.txt")
        path = self.path / name
        if self.archive is None:
            table = read_table(path)
        else:
            check_unpacked(path, self.archive.getinfo(name).file_size)
            table = parse_table(path, decoded(path, self.archive.read(name)))
        return table.headed_by(0) if all(map(is_text, table.cells[0])) else table


def read_tu(path: str | Path, *, attributes: bool = False) -> GraphDataset:
    """A `GraphDataset` from a folder or zip file in the format of the TU datasets.

    The classes are numbered from 0 in rising order. The features are the node labels, or without those the
    degrees, one-hot. `attributes` appends the nodes' attributes.
    """
    with _opened(Path(path)) as files:
        classes = _whole(files.table("graph_labels"), 1)[:, 0]
        owners = _owners(files.table("graph_indicator"), len(classes))
        order = owners.argsort(kind="stable")
        edges = order.argsort()[_edges(files.table("A"), owners)]
        adjacency = simple_adjacency(edges, len(owners))
        kinds = np.diff(adjacency.indptr)
        if files.find("node_labels"):
            listed = _whole(_for_each_node(files.table("node_labels"), len(owners)), 1)[order, 0]
            kinds = listed - min(listed.min(), 0)
        codebook, codes = one_hot(kinds)
        if attributes:
            table = _for_each_node(files.table("node_attributes"), len(owners))
            check_entries(table.path, len(codes) * (len(codebook) + table.width))
            codebook, codes = np.hstack([codebook[codes], _numbers(table)[order]]), np.arange(len(codes))
        elif files.find("node_attributes"):
            notice(f"{path}: the nodes' attributes are not used without `attributes=True`")
    labels = np.unique(classes, return_inverse=True)[1]
    return GraphDataset(adjacency, np.bincount(owners), codebook, codes, labels)


@contextmanager
def _opened(path: Path) -> Iterator[_Files]:
    if path.is_dir():
        names = [str(file.relative_to(path)) for depth in ("*", "*/*") for file in sorted(path.glob(depth))]
        yield _Files(path, names, None)
        return
    check_file(path, "TU")
    try:
        with zipfile.ZipFile(path) as archive:
            yield _Files(path, archive.namelist(), archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise UampError(f"{path} is neither the folder of a TU dataset nor a whole, open zip file") from None


def _numbers(table: Table) -> Float[np.ndarray, "rows columns"]:
    return table.numbers(range(table.width))


def _whole(table: Table, columns: int) -> Int[np.ndarray, "rows columns"]:
    if table.width != columns or not len(table.cells):
        raise UampError(f"{table.path} must have {('one number', 'two numbers')[columns - 1]} in each line")
    values = _numbers(table)
    _refuse(table, (values != values.round()) | (abs(values) >= 2**53), "expected a whole number")
    return values.astype(np.int64)


def _refuse(table: Table, wrong: np.ndarray, text: str) -> None:
    if wrong.any():
        raise table.fault(int(wrong.reshape(len(wrong), -1).any(axis=1).argmax()), text)


def _for_each_node(table: Table, nodes: int) -> Table:
    if len(table.cells) != nodes:
        raise UampError(f"{table.path} has {len(table.cells):,} rows, and there are {nodes:,} nodes")
    return table


def _owners(table: Table, graphs: int) -> Int[np.ndarray, " nodes"]:
    owners = _whole(table, 1)[:, 0] - 1
    _refuse(table, (owners < 0) | (owners >= graphs), f"the graphs that have a label are 1 to {graphs:,}")
    if not (sizes := np.bincount(owners, minlength=graphs)).all():
        raise UampError(f"{table.path} gives graph {sizes.argmin() + 1:,} no node, though it has a label")
    return owners


def _edges(table: Table, owners: Int[np.ndarray, " nodes"]) -> Int[np.ndarray, "edges 2"]:
    edges, nodes = _whole(table, 2) - 1, len(owners)
    _refuse(table, (edges < 0) | (edges >= nodes), f"the nodes are 1 to {nodes:,}")
    source, target = edges.T
    _refuse(table, owners[source] != owners[target], "this edge joins two graphs")
    if not (returned := np.isin(target * nodes + source, source * nodes + target)).all():
        line = table.lines[returned.argmin()]
        notice(f"{table.path}: took every edge both ways, though that of line {line} is listed one way only")
    return edges
