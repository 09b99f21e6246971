"""A matrix of numbers whose rows and columns may have names: features, noise or values of the outputs."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import finite_array, listed_names
from uamp._util.lookup import UNKNOWN, Lookup
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import NAME_KEYS, Arrays
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.node_references import NodeReferences
from uamp.io.user_files.tables.header import headed
from uamp.io.user_files.tables.table import NODE_WORDS, Table, fault_at, is_numbering, quoted, shown
from uamp.io.user_files.tables.text import read_table

KEYS = {
    "features": ("features", "x", "attr", "attr_matrix", "attributes", "node_feat"),
    "noise": ("std", "noise"),
    "values": ("values", "y", "truth"),
}


@dataclass(frozen=True, eq=False)
class Matrix:
    path: Path
    values: Float[np.ndarray, "rows columns"]
    rows: NodeReferences | None = None
    columns: Sequence[str] | None = None
    lines: Int[np.ndarray, " rows"] | None = None

    @classmethod
    def of(cls, table: Table, ids: int | None, columns: Sequence[int], *, missing: bool = False) -> Self:
        if table.width == len(columns) == 2 and re.fullmatch(r"0\d+", table.cells[0, 1]):
            raise table.fault(0, "this looks like one number with a decimal comma: write it with a point")
        rows = None if ids is None else NodeReferences.of(table, ids)
        names = [table.header[column] for column in columns] if table.header else None
        return cls(table.path, table.numbers(columns, missing=missing), rows, names, table.lines)

    def fault(self, row: int, text: str) -> UampError:
        return fault_at(self.path, self.lines, row, text)

    def in_node_order(self, graph: Graph) -> Float[np.ndarray, "nodes columns"]:
        if self.rows is None or self.rows.only_count(graph):
            if len(self.values) != graph.num_nodes:
                raise UampError(
                    f"{self.path} has {len(self.values):,} rows, but there are {graph.num_nodes:,} nodes"
                )
            return self.values
        nodes = self.rows.distinct_nodes(graph)
        if len(absent := np.setdiff1d(np.arange(graph.num_nodes), nodes)):
            raise UampError(f"{self.path} has no row for node {quoted(graph.names_of(absent)[0])}")
        return self.values[np.argsort(nodes)]

    def with_columns(self, wanted: Sequence[str] | None) -> Self | None:
        """The matrix with the `wanted` columns in that order, or None if it lacks any."""
        if wanted is None or self.columns is None:
            return None
        if list(wanted) == list(self.columns):
            return self
        found = Lookup(self.columns).positions(np.array(wanted, object))
        if UNKNOWN in found or len(set(found)) < len(found):
            return None
        return replace(self, values=self.values[:, found], columns=wanted)

    def check_other_names(self, wanted: Sequence[str] | None, role: str, layout: Layout) -> None:
        """Refuse to take columns by position if their names are not `wanted`, or like std_age for age."""
        if not wanted or not self.columns or role in listed_names(layout.by_position):
            return
        lookup = Lookup(self.columns)
        absent = [name for name in wanted if name not in lookup]
        rests = {
            column.replace(name, "", 1) if name in column else None
            for name, column in zip(wanted, self.columns, strict=True)
        }
        affixed = len(rests) == 1 and None not in rests
        if len(absent) < len(wanted) or not (affixed or is_numbering(wanted) or is_numbering(self.columns)):
            raise UampError(
                f"{self.path} has the columns {shown(self.columns)}, but not {shown(absent or wanted)}: "
                f"rename them, or give `by_position={role}` to take them from left to right"
            )


def numeric_table(path: Path, role: str, layout: Layout, counts: Collection[int]) -> Table:
    """`counts` are the numbers of rows that would fit, if they are known."""
    table = headed(read_table(path, role, layout), role, NODE_WORDS, counts=counts)
    if not len(table.cells):
        raise UampError(f"{path} has a header, but no rows")
    return table


def stored_matrix(path: Path, role: str, keys: Sequence[str] = (), *, missing: bool = False) -> Matrix:
    """`keys` take the place of the role's usual ones."""
    arrays = Arrays(path)
    values = finite_array(
        arrays.dense(keys or KEYS[role]), f"the values in {path}", allow_nan=role != "noise"
    )
    if not missing and np.isnan(values).any():
        raise UampError(
            f"the values in {path} must be finite, but entry {np.argwhere(np.isnan(values))[0].tolist()} "
            "is NaN. `missing=True` accepts missing features, to be imputed"
        )
    if values.ndim > 2 or values.size == 0:
        raise UampError(f"{path} must hold a matrix with a row for each node, not the shape {values.shape}")
    values = values.reshape(-1, 1) if values.ndim < 2 else values
    names = None if keys else arrays.optional(NAME_KEYS)
    if names is not None and names.shape != values.shape[:1]:
        raise UampError(f"{path} has {len(values):,} rows, but names of the shape {names.shape}")
    return Matrix(path, values, None if names is None else NodeReferences(path, names))
