"""Files with a row for each edge: features, their noise, or the probabilities that edges are missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from uamp._util.checks import listed_names
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import Arrays, holds_arrays
from uamp.io.user_files.edges import SOURCE_WORDS, TARGET_WORDS, Edges, edge_codes, read_edges
from uamp.io.user_files.files import File, existing
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.matrix import Matrix, stored_matrix
from uamp.io.user_files.node_references import NodeReferences, first_number
from uamp.io.user_files.tables.columns import split_columns
from uamp.io.user_files.tables.header import headed
from uamp.io.user_files.tables.table import NODE_WORDS, WEIGHT_WORDS, Table, quoted
from uamp.io.user_files.tables.text import read_table

_NAME_THE_ENDS = "name each row's edge in the columns source and target"


@dataclass(frozen=True, eq=False)
class EdgeRows:
    """Puts a file's rows in the order of the graph's edges."""

    graph: Graph
    listed: Edges | None
    """The edges as their file or the model lists them, or None if the file shows no order."""
    origin: str
    undirected: bool

    def read(
        self, path: Path, role: str, width: int, layout: Layout, keys: Sequence[str] = ()
    ) -> tuple[Matrix, Edges | None]:
        """The file's numbers, and each row's edge if it says which."""
        if holds_arrays(path):
            matrix = stored_matrix(path, role, keys, missing=layout.missing and role == "features")
            if Arrays(path).loaders.keys().isdisjoint(["edge_index", "edges"]):
                return matrix, None
            plain = Layout(first_node=layout.first_node, edge_columns="source,target")
            return matrix, read_edges(path, self.graph, plain)[0].edges
        counts = [] if self.listed is None else [len(self.listed)]
        table = read_table(path, "edges" if role == "features" else role, layout)
        table = headed(table, role, [*NODE_WORDS, *SOURCE_WORDS, *TARGET_WORDS], counts=counts)
        if not len(table.cells):
            raise UampError(f"{path} has a header, but no rows")
        ends = self._ends(table, width if role == "features" else 1)
        weights = table.columns(WEIGHT_WORDS) if ends and table.width > width + 2 else []
        ids, columns = split_columns(table, None, width, None, skipped=ends)
        columns = [column for column in columns if column not in weights or len(columns) == width]
        matrix = Matrix.of(
            table, None if ends else ids, columns, missing=layout.missing and role == "features"
        )
        return matrix, NodeReferences.of(table, ends).nodes(self.graph) if ends else None

    def aligned(self, matrix: Matrix, ends: Edges | None, role: str, layout: Layout) -> Matrix:
        """Repeated edges take their rows in turn. If undirected, a row also serves for the way back."""
        ends = self._by_position(matrix, role, layout) if ends is None else ends
        if len(ends) != len(matrix.values):
            raise UampError(
                f"{matrix.path} has {len(matrix.values):,} rows, but {self.origin} has {len(ends):,} edges: "
                f"give one row for each, or {_NAME_THE_ENDS}"
            )
        given, wanted = edge_codes(self.graph, ends), edge_codes(self.graph, self.graph.edges)
        if self.undirected:
            codes, first, group = np.unique(given, return_index=True, return_inverse=True)
            same = np.isclose(matrix.values, matrix.values[first[group]], 0, 0, equal_nan=True).all(axis=1)
            strays = ~same | ~np.isin(given, wanted)
            back = edge_codes(self.graph, self.graph.edges[:, ::-1])
            found = pd.Index(codes).get_indexer(np.where(np.isin(wanted, codes), wanted, back))
            rows = np.where(found < 0, -1, first[found])
        else:
            rows = _in_turn(given).get_indexer(_in_turn(wanted))
            strays = ~np.isin(np.arange(len(given)), rows)
        if strays.any():
            row = int(strays.argmax())
            problem = "has one row too many" if given[row] in wanted else f"is not in {self.origin}"
            raise matrix.fault(row, f"{self._edge(ends[row])} {problem}")
        if (rows < 0).any():
            raise UampError(f"{matrix.path} has no row for {self._edge(self.graph.edges[rows.argmin()])}")
        lines = None if matrix.lines is None else matrix.lines[rows]
        return replace(matrix, values=matrix.values[rows], rows=None, lines=lines)

    def probabilities(self, file: File, layout: Layout) -> Float[np.ndarray, " edges"]:
        path, layout = existing(file, "noise"), layout.for_noise()
        matrix, ends = self.read(path, "noise", 1, layout, ["drop", "probability"])
        if (columns := matrix.values.shape[1]) != 1:
            raise UampError(f"{path} has {columns:,} columns of numbers, but an edge has one probability")
        if (wrong := (matrix.values < 0) | (matrix.values > 1)).any():
            row = int(wrong.argmax())
            raise matrix.fault(row, f"a probability must lie from 0 to 1, not be {matrix.values[row, 0]:g}")
        return self.aligned(matrix, ends, "noise", layout).values[:, 0]

    def _ends(self, table: Table, least_others: int) -> list[int]:
        """By their headings, or else two columns side by side whose rows are mostly edges."""
        named = [table.column(words) for words in (SOURCE_WORDS, TARGET_WORDS)]
        stated = listed_names(table.layout.edge_columns)[:2]
        if stated and {*stated} <= {*table.header}:
            return [table.header.index(name) for name in stated]
        # Features may be called u and v.
        if len(ends := [c for c in named if c is not None and len(table.heading(c)) > 1]) == 2:
            return ends
        lookup, edges = self.graph.lookup(), self.graph.edges
        codes = edge_codes(self.graph, np.vstack([edges, edges[:, ::-1]]))
        naming = [column for column, cell in enumerate(table.cells[0]) if cell in lookup]
        for pair in map(list, pairwise(naming[:4] if table.width >= least_others + 2 else [])):
            pairs = lookup.positions(table.cells[:, pair])
            if 2 * len(np.intersect1d(edge_codes(self.graph, pairs[pairs.min(axis=1) >= 0]), codes)) > len(
                pairs
            ):
                notice(f"{table.path}: took the edges from column {' to '.join(map(table.name, pair))}")
                return pair
        return []

    def _by_position(self, matrix: Matrix, role: str, layout: Layout) -> Edges:
        if self.listed is None:
            raise UampError(
                f"{self.origin} shows no order of the edges, so in {matrix.path}, {_NAME_THE_ENDS}"
            )
        if role not in listed_names(layout.by_position):
            if matrix.rows and first_number(matrix.rows.names) is None:
                raise UampError(
                    f"{matrix.path} has ids, which do not say which edges are meant: {_NAME_THE_ENDS}, "
                    f"or give `by_position={role}` if the rows are in the order of {self.origin}"
                )
            notice(f"{matrix.path}: took its rows to be in the order of the edges in {self.origin}")
        return self.listed

    def _edge(self, ends: np.ndarray) -> str:
        return f"the edge from {' to '.join(map(quoted, self.graph.names_of(ends)))}"


def _in_turn(codes: np.ndarray) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([codes, pd.Series(codes).groupby(codes).cumcount()])
