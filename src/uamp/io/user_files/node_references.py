"""The names or numbers by which a file refers to nodes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from jaxtyping import Int, Shaped

from uamp._util.lookup import UNKNOWN, Lookup, exact_form
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.user_files.tables.numbers import is_number
from uamp.io.user_files.tables.table import Table, fault_at, quoted

_LONG_FORMAT = (
    "If the rows are node, feature and value, a long table, make it wide with pandas: "
    "table.pivot(index=..., columns=..., values=...).fillna(0). For other ids, give `id_column=`"
)


@dataclass(frozen=True, eq=False)
class NodeReferences:
    path: Path
    names: Shaped[np.ndarray, "rows *columns"]
    lines: Int[np.ndarray, " rows"] | None = None

    @classmethod
    def of(cls, table: Table, columns: int | list[int]) -> Self:
        return cls(table.path, table.cells[:, columns], table.lines)

    def fault(self, row: int, text: str) -> UampError:
        return fault_at(self.path, self.lines, row, text)

    def as_names(self) -> Shaped[np.ndarray, " rows"]:
        """The node names that this file defines. Empty and repeated names are refused."""
        seen: set[str] = set()
        for row, name in enumerate(map(exact_form, self.names)):
            if not name:
                raise self.fault(row, "no node is named")
            if name in seen:
                raise self.fault(row, f"node {quoted(name)} has a second row. {_LONG_FORMAT}")
            seen.add(name)
        return self.names.astype(str).astype(object) if self.lines is None else self.names.astype(object)

    def only_count(self, graph: Graph) -> bool:
        """Whether the names are a row index from pandas or R: they count up, and are not all nodes."""
        counting = first_number(self.names) is not None and len(self.names) == graph.num_nodes
        return counting and UNKNOWN in graph.lookup().positions(self.names)

    def nodes(self, graph: Graph) -> Int[np.ndarray, "rows *columns"]:
        lookup = graph.lookup()
        # Numbers in an array are rows, as in an edge_index, unless the nodes' names are numbers themselves.
        if (
            self.names.dtype.kind in "iuf"
            and graph.names is not None
            and not all(map(is_number, graph.names))
        ):
            lookup = Lookup(range(graph.num_nodes))
        found = lookup.positions(self.names)
        if (found == UNKNOWN).any():
            index = np.unravel_index(found.argmin(), found.shape)
            raise self.fault(int(index[0]), _why_unknown(str(self.names[index]), int(index[0]), lookup))
        numbered = self.names.dtype.kind in "iuf" and self.names.size
        if (
            numbered
            and self.names.min() >= 0
            and self.names.max() < graph.num_nodes
            and (found != self.names).any()
        ):
            notice(f"{self.path}: took the numbers for the nodes' ids, and not for their rows")
        return found

    def distinct_nodes(self, graph: Graph) -> Int[np.ndarray, " rows"]:
        found = self.nodes(graph)
        repeats = np.setdiff1d(np.arange(len(found)), np.unique(found, return_index=True)[1])
        if len(repeats):
            raise self.fault(repeats[0], f"node {quoted(self.names[repeats[0]])} has a second row")
        return found


def first_number(names: Shaped[np.ndarray, " rows"]) -> int | None:
    """0 or 1 if the names are consecutive numbers from that start, or else None."""
    starts = (n for n in (0, 1) if all(str(name) == str(number) for number, name in enumerate(names, n)))
    return next(starts, None)


def _why_unknown(name: str, row: int, lookup: Lookup) -> str:
    if not name:
        return "a node's cell is empty"
    if not isinstance(lookup.names, range):
        advice = ". `id_column=` takes their ids from another column, and `first_node=` numbers the rows anew"
        return f"the features have no node {quoted(name)}" + advice * (row == 0 or is_number(name))
    return (
        f"there is no node {quoted(name)}. The nodes are the features' rows, 0 to {len(lookup.names) - 1}. "
        "For numbers from 1, give `first_node=1`. If the features have a column of ids, name it with "
        "`id_column=`, and one of classes with `label_column=`"
    )
