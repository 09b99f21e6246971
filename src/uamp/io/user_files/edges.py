"""Read a graph's edges from a table, arrays or a graph file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._util.checks import finite_array, listed_names
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import WEIGHT_KEYS, Arrays, holds_arrays
from uamp.io.user_files.files import format_of
from uamp.io.user_files.graph_files import NETWORKS
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.node_references import NodeReferences, first_number
from uamp.io.user_files.tables.header import headed
from uamp.io.user_files.tables.numbers import is_number, is_text
from uamp.io.user_files.tables.table import (
    NODE_WORDS,
    TOP_ROWS,
    WEIGHT_WORDS,
    Table,
    is_numbering,
    quoted,
    word,
)
from uamp.io.user_files.tables.text import ADJACENCY_LIST, read_table

SOURCE_WORDS = "source src from sourceid sourcenode fromnodeid fromnode node1 u startid".split()  # noqa: SIM905
TARGET_WORDS = "target dst to targetid targetnode tonodeid tonode node2 v endid dest destination".split()  # noqa: SIM905
ADJACENCY_KEYS = ("adjacency", "adj", "adj_matrix", "network")

Edges = Int[np.ndarray, "edges 2"]
Weights = Float[np.ndarray, " edges"] | None


def read_edges(path: Path, nodes: Graph, layout: Layout, *, has_values: bool = False) -> tuple[Graph, bool]:
    """The graph `nodes` with the edges from the file, and whether the file shows their order.

    With `has_values`, the file's other columns are read as well, and so are not weights.
    """
    if holds_arrays(path):
        edges, weights, ordered = _from_arrays(Arrays(path), nodes, layout)
    else:
        edges, weights = _from_table(read_table(path, "edges", layout), nodes, has_values)
        ordered = format_of(path) not in NETWORKS
    return replace(nodes, edges=edges, weights=np.ones(len(edges)) if weights is None else weights), ordered


def as_directed(graph: Graph, path: Path) -> Graph:
    codes = edge_codes(graph, graph.edges)
    if one_way := np.isin(edge_codes(graph, graph.edges[:, ::-1]), codes, invert=True, kind="sort").sum():
        notice(
            f"{path} gives {one_way:,} of its {len(codes):,} edges in one direction only, and messages flow "
            "from source to target. If the graph is undirected, add `undirected=True`"
        )
    return graph


def edge_codes(graph: Graph, edges: Edges) -> Int[np.ndarray, " edges"]:
    return edges[:, 0] * graph.num_nodes + edges[:, 1]


def as_undirected(graph: Graph, path: Path) -> Graph:
    """Each pair once in each direction, however often it is listed."""
    edges, weights = np.vstack([graph.edges, graph.edges[:, ::-1]]), np.tile(graph.weights, 2)
    _, first, group = np.unique(edge_codes(graph, edges), return_index=True, return_inverse=True)
    if len(differing := np.flatnonzero(weights != weights[first][group])):
        edge = differing[0]
        raise UampError(
            f"{path} gives the edge between {' and '.join(map(quoted, graph.names_of(edges[edge])))} the "
            f"weights {weights[first[group[edge]]]:g} and {weights[edge]:g}, but `undirected=True` needs one"
        )
    return replace(graph, edges=edges[first], weights=weights[first])


def _listed(ends: NodeReferences, nodes: Graph, layout: Layout) -> Edges:
    edges = ends.nodes(nodes)
    if layout.first_node is None and nodes.names is None and edges.size and edges.min() > 0:
        raise UampError(
            f"{ends.path} names neither node 0 nor node {nodes.num_nodes}, so its nodes could count from "
            "either 0 or 1: give `first_node=0` or `first_node=1`"
        )
    return edges


def _from_table(table: Table, nodes: Graph, has_values: bool) -> tuple[Edges, Weights]:
    table = headed(table, "edges", [*SOURCE_WORDS, *TARGET_WORDS, *WEIGHT_WORDS], nodes)
    columns = table.stated("edge_columns")
    if not (columns or table.header) and len(table.cells) == 2 and table.width > 3:
        return _listed(NodeReferences(table.path, table.cells.T), nodes, table.layout), None  # An edge_index.
    columns = columns or _columns(table, has_values)
    if not len(table.cells):
        notice(f"{table.path} has no edges")
    weights = table.numbers(columns[2:])[:, 0] if columns[2:] else None
    return _listed(NodeReferences.of(table, columns[:2]), nodes, table.layout), weights


def _columns(table: Table, has_values: bool) -> list[int]:
    """The source, the target and perhaps the weight."""
    weight = table.column(WEIGHT_WORDS)
    pandas_index = table.width > 2 and table.header and word(table.header[0]) in ("", "unnamed0")
    others = [column for column in range(bool(pandas_index), table.width) if column != weight]
    named = [table.column(SOURCE_WORDS), table.column(TARGET_WORDS)]
    others = [column for column in others if column not in named]
    # Without a header, rows of different lengths suggest an adjacency list.
    ragged = not table.header and (table.cells == "").any()
    if (
        len(others) < named.count(None)
        or (named == [None, None] and len(others) > 3 and not has_values)
        or ragged
    ):
        raise UampError(
            f"{table.path} needs two columns, source and target, and perhaps weight, in every row; name them "
            "with `edge_columns=` if there are more. Save an adjacency matrix or an edge_index as .npy. "
            + ADJACENCY_LIST
        )
    ends = [others.pop(0) if column is None else column for column in named]
    others = [] if has_values else others
    if others and weight is None and is_numbering(table.header[bool(pandas_index) :]):
        weight = others.pop()
        notice(f"{table.path}: took the third column for the edges' weights")
    if table.header and None in named:
        notice(f"{table.path}: took the edges from column {' to '.join(map(table.name, ends))}")
    for column in others:
        cells, is_id = table.cells[:, column], word(table.heading(column)) in (*NODE_WORDS, "edgeid", "key")
        numeric = not is_id and not any(map(is_text, cells[:TOP_ROWS])) and any(map(is_number, cells))
        if numeric and (weight is None or None in named):
            flag, name = f"edge_columns={','.join(map(table.name, ends))}", table.name(column)
            raise UampError(
                f"{table.path}: column {name} could hold weights. "
                f"If it does, give `{flag},{name}`, and otherwise `{flag}`"
            )
    table.ignore(others, "not named source, target or weight")
    return ends if weight is None else [*ends, weight]


def _from_arrays(arrays: Arrays, nodes: Graph, layout: Layout) -> tuple[Edges, Weights, bool]:
    path, key = arrays.path, arrays.key(("edge_index", "edges", *ADJACENCY_KEYS))
    array, count = arrays.load(key), nodes.num_nodes
    form = "an adjacency matrix" if sparse.issparse(array) else _form(path, key, array, count)
    if form == "an adjacency matrix":
        if layout.edge_columns:
            raise UampError(f"{path} holds an adjacency matrix, so leave out `edge_columns=`")
        if array.shape != (count, count):
            raise UampError(f"{path} holds a matrix of shape {array.shape}, but there are {count:,} nodes")
        if nodes.names is not None and _are_shuffled_numbers(nodes.names):
            notice(f"{path}: took its rows for those of the features, whose ids count in another order")
        dense = not sparse.issparse(array)
        graph = Graph.from_scipy(
            sparse.coo_array(finite_array(array, f"the adjacency in {path}")) if dense else array
        )
        return graph.edges, graph.weights, False
    rows = array.T if form == "an edge_index" else array.reshape(-1, max(array.shape[-1], 2))
    weights = _stored_weights(arrays, rows, listed_names(layout.edge_columns))
    if weights is not None and weights.shape != (len(rows),):
        raise UampError(f"{path} has {len(rows):,} edges, but weights of the shape {weights.shape}")
    checked = None if weights is None else finite_array(weights, f"the edge weights in {path}")
    if form == "an edge_index" and rows.dtype.kind in "iuf" and not layout.first_node:
        return NodeReferences(path, rows).nodes(replace(nodes, names=None)), checked, True
    return _listed(NodeReferences(path, rows[:, :2]), nodes, layout), checked, True


def _stored_weights(arrays: Arrays, rows: np.ndarray, stated: list[str]) -> np.ndarray | None:
    if stated[:2] not in ([], ["source", "target"]) or not {*stated[2:]} <= arrays.loaders.keys():
        raise UampError(
            f"for {arrays.path}, `edge_columns=` must be source,target and perhaps an array's key"
        )
    if rows.shape[1] == 3 and not stated:
        return rows[:, 2]
    weights = arrays.optional(stated[2:] if stated else WEIGHT_KEYS)
    attributes = arrays.optional(["edge_attr"]) if weights is None and not stated else None
    if attributes is not None and attributes.size == len(rows) > 0:
        raise UampError(
            f"{arrays.path}: edge_attr could hold weights. If it does, give "
            "`edge_columns=source,target,edge_attr`, and otherwise `edge_columns=source,target`"
        )
    return weights[:, 0] if weights is not None and weights.shape[1:] == (1,) else weights


def _are_shuffled_numbers(names: np.ndarray) -> bool:
    by_size = sorted(names, key=lambda name: (len(name), name))
    return first_number(names) is None and first_number(np.array(by_size, object)) is not None


def _form(path: Path, key: str, array: np.ndarray, count: int) -> str:
    key = "adjacency" if key in ADJACENCY_KEYS else key
    rows, columns = array.shape if array.ndim == 2 else (0, 2 * (array.shape == (0,)))
    fits = {
        "edge_index": ("an edge_index", rows == 2),
        "edges": (
            "a list of edges",
            columns == 2 or (columns == 3 and (rows != 2 or array.dtype.kind == "f")),
        ),
        "adjacency": ("an adjacency matrix", rows == columns == count),
    }
    possible = {name: form for name, (form, fit) in fits.items() if fit}
    if key in possible:
        return possible[key]
    if len(possible) == 1:
        return possible.popitem()[1]
    if possible:
        raise UampError(
            f"{path} has the shape {array.shape}, which could be {' or '.join(possible.values())}: "
            f"save it in an .npz file under the name {' or '.join(possible)}"
        )
    raise UampError(
        f"{path} has the shape {array.shape}, but edges need (m, 2), (2, m), (m, 3) with weights, "
        f"or ({count}, {count})"
    )
