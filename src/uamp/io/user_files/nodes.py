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
from uamp.io.user_files.node_references import NodeReferences, first_number
from uamp.io.user_files.tables.columns import SPLIT_HEADING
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
        listed = _listed(read_table(path, "nodes", layout), graph)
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
    stated, column = table.stated("nodes_column"), table.column(NODE_WORDS)
    indexed = table.width > 1 and bool(table.header) and not table.header[0]
    listing = [
        c for c in range(table.width) if indexed and UNKNOWN not in lookup.positions(table.cells[:, c])
    ]
    chosen = stated[0] if stated else 1 if table.width == 2 else None
    if chosen is not None and _as_mask(table.cells[:, chosen]) is not None:
        column = 0 if column is None and 0 in listing and len(table.cells) > 2 else column
        if stated and column is not None and column != chosen:
            return _marked(table, column, chosen)
    if (column := stated[0] if stated else column) is not None:
        return _beside_masks(table, column, graph)
    if table.width == 1:
        return NodeReferences.of(table, 0)
    if not indexed:
        raise table.fault(0, f"{table.width} columns need a header that names one 'node', or `nodes_column=`")
    # The column next to a row index holds the nodes, a mask, or data about the nodes that the index names.
    counts = first_number(table.cells[:, 0]) is not None
    if table.width == 2 and (0 not in listing or (counts and _OF_A_LIST.fullmatch(word(table.header[1])))):
        return NodeReferences.of(table, 1)
    if len(listing) > 1:
        names = " or ".join(map(table.name, listing[:3]))
        raise UampError(f"{table.path}: column {names} could hold the nodes: give `nodes_column=`")
    return _beside_masks(table, 0, graph)


def _beside_masks(table: Table, column: int, graph: Graph) -> NodeReferences:
    """The nodes in `column`. If the only other column is a mask for every node, just those that it marks."""
    others = [other for other, name in enumerate(table.header) if other != column and name]
    masks = [
        other
        for other in others
        if (SPLIT_HEADING.fullmatch(table.header[other]) or len(others) == 1)
        and word(table.header[other]) not in LABEL_WORDS
        and _as_mask(table.cells[:, other]) is not None
    ]
    if masks and len(others) == 1 and len(table.cells) == graph.num_nodes:
        notice(f"{table.path}: chose the nodes that column {table.name(masks[0])} marks")
        return _marked(table, column, masks[0])
    if table.layout.nodes_column is None and not all(np.all(_as_mask(table.cells[:, m])) for m in masks):
        raise UampError(
            f"{table.path}: give `nodes_column={table.name(masks[-1])}` for the nodes that it marks, "
            f"or `nodes_column={table.name(column)}` for all that are listed"
        )
    table.ignore(others, "every listed node is chosen")
    return NodeReferences.of(table, column)


def _marked(table: Table, column: int, mask: int) -> NodeReferences:
    return NodeReferences.of(table.rows(np.array(_as_mask(table.cells[:, mask]))), column)
