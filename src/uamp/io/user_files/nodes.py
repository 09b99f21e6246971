"""Read which nodes the user chose, from the command line or from a file."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from uamp._util.lookup import UNKNOWN, loose_form
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import Arrays, holds_arrays
from uamp.io.user_files.files import existing
from uamp.io.user_files.layout import UNSTATED, Layout
from uamp.io.user_files.node_references import NodeReferences
from uamp.io.user_files.tables.header import headed
from uamp.io.user_files.tables.lines import SPACES
from uamp.io.user_files.tables.table import LABEL_WORDS, NODE_WORDS, Table, word
from uamp.io.user_files.tables.text import read_table

_MARKS = {"true": True, "false": False, 1: True, 0: False}
# Headings for a list of nodes next to a row index. An unnamed list is 0 in pandas, and x in R.
_OF_A_LIST = re.compile(r"0|x|.*(node|vert|name|ind[ei]|test|train).*|.*id[sx]?|val")


def choose_nodes(words: Sequence[str], graph: Graph, layout: Layout = UNSTATED) -> Int[np.ndarray, " chosen"]:
    """The distinct nodes in `words`: names or numbers, perhaps comma-separated, or one file of them."""
    lookup = graph.lookup()
    # Path.exists raises for a long list.
    if len(words) == 1 and words[0] not in lookup and os.path.exists(words[0]):  # noqa: PTH110
        nodes = _read_nodes(existing(words[0], "nodes"), graph, layout)
    else:
        names = [name for text in words for name in ([text] if text in lookup else text.split(",")) if name]
        if unknown := [name for name in names if name not in lookup]:
            numbers = f": the nodes are 0 to {graph.num_nodes - 1}" if graph.names is None else ""
            raise UampError(f"`nodes=` has {unknown[0]!r}, which is neither a node nor a file{numbers}")
        nodes = lookup.positions(np.array(names, object))
    if not len(nodes):
        raise UampError("`nodes=` chooses no node")
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])]


def _read_nodes(path: Path, graph: Graph, layout: Layout) -> Int[np.ndarray, " listed"]:
    if holds_arrays(path):
        array = Arrays(path).dense(("nodes", "mask", "test_mask"))
        if array.size != max(array.shape, default=1):
            raise UampError(f"{path} must hold one list or mask of nodes, not the shape {array.shape}")
        listed = NodeReferences(path, array.ravel())
    else:
        listed = _listed(read_table(path, layout), graph)
    mask = _as_mask(listed.names)
    if mask is None or (len(mask) <= 2 and listed.names.dtype != bool and listed.names[0] in graph.lookup()):
        return listed.nodes(graph)
    if len(mask) != graph.num_nodes:
        raise UampError(f"{path} is a mask of {len(mask):,} entries, but there are {graph.num_nodes:,} nodes")
    return np.flatnonzero(mask)


def _as_mask(cells: np.ndarray) -> Bool[np.ndarray, " rows"] | None:
    marks = [_MARKS.get(loose_form(cell)) for cell in cells]
    return None if None in marks or not marks else np.array(marks)


def _listed(table: Table, graph: Graph) -> NodeReferences:
    lookup, first = graph.lookup(), table.cells[0].tolist()
    named = first[0] in lookup or not first[0] or any(word(cell) in NODE_WORDS for cell in first)
    table = table.unsplit() if table.separator == SPACES and not named else table
    if len(table.cells) == 1 and word(first[0]) not in NODE_WORDS:
        return NodeReferences(table.path, table.cells[0], table.lines.repeat(table.width))
    table = headed(table, "nodes", NODE_WORDS, graph)
    stated = table.stated("nodes_column")
    if (column := stated[0] if stated else table.column(NODE_WORDS)) is not None:
        return _marked(table, column)
    if table.width == 1:
        return NodeReferences.of(table, 0)
    if not table.header or table.header[0]:
        raise table.fault(0, f"{table.width} columns need a header that names one 'node', or `nodes_column=`")
    # The column next to a row index holds the nodes, a mask, or data about the nodes that the index names.
    indexed = UNKNOWN not in lookup.positions(table.cells[:, 0])
    if table.width == 2 and _as_mask(table.cells[:, 1]) is not None and len(table.cells) > 2:
        return _marked(table, 0) if indexed else NodeReferences.of(table, 1)
    column = int(table.width == 2 and (not indexed or bool(_OF_A_LIST.fullmatch(word(table.header[1])))))
    if indexed:
        notice(f"{table.path}: took column {table.name(column)} for the nodes; `nodes_column=` names another")
    return NodeReferences.of(table, column)


def _marked(table: Table, column: int) -> NodeReferences:
    """The nodes in `column`. If the only other column is a mask, just those that it marks."""
    others = [other for other, name in enumerate(table.header) if other != column and name]
    mask = _as_mask(table.cells[:, others[0]]) if len(others) == 1 else None
    if mask is None or word(table.header[others[0]]) in LABEL_WORDS:
        table.ignore(others, "every listed node is chosen")
        return NodeReferences.of(table, column)
    notice(f"{table.path}: chose the nodes that column {table.name(others[0])} marks")
    return NodeReferences(table.path, table.cells[mask, column], table.lines[mask])
