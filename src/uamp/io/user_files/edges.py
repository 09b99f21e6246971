"""Read a graph's edges from a table, arrays or a graph file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from uamp._util.checks import finite_array
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import Arrays, holds_arrays
from uamp.io.user_files.files import format_of
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.node_references import NodeReferences, first_number
from uamp.io.user_files.other_formats import ADJACENCY_LIST, NETWORKS, read_network
from uamp.io.user_files.tables.header import headed
from uamp.io.user_files.tables.table import Table, quoted, word
from uamp.io.user_files.tables.text import read_table

SOURCE_WORDS = "source src from sourceid sourcenode fromnodeid fromnode node1 u startid".split()  # noqa: SIM905
TARGET_WORDS = "target dst to targetid targetnode tonodeid tonode node2 v endid dest destination".split()  # noqa: SIM905
WEIGHT_WORDS = ("weight", "weights", "edgeweight", "w")
WEIGHT_KEYS = ("edge_weight", "edge_weights", "weights", "weight")
ADJACENCY_KEYS = ("adjacency", "adj", "adj_matrix", "network")

Edges = Int[np.ndarray, "edges 2"]
Weights = Float[np.ndarray, " edges"] | None


def read_edges(path: Path, nodes: Graph, layout: Layout, *, undirected: bool) -> Graph:
    """The graph `nodes`, with the edges from the file."""
    if format_of(path) in NETWORKS:
        listed = Graph.from_networkx(read_network(path))
        weights: Weights = listed.weights
        edges = _listed(NodeReferences(path, listed.names_of(listed.edges)), nodes, layout)
    elif holds_arrays(path):
        edges, weights = _from_arrays(Arrays(path), nodes, layout)
    else:
        edges, weights = _from_table(read_table(path, layout), nodes)
    graph = replace(nodes, edges=edges, weights=np.ones(len(edges)) if weights is None else weights)
    if undirected:
        return _both_ways(graph, path)
    codes = _codes(graph, edges)
    if one_way := np.isin(_codes(graph, edges[:, ::-1]), codes, invert=True, kind="sort").sum():
        notice(
            f"{path} gives {one_way:,} of its {len(edges):,} edges in one direction only, and messages flow "
            "from source to target. If the graph is undirected, add `undirected=True`"
        )
    return graph


def _codes(graph: Graph, edges: Edges) -> Int[np.ndarray, " edges"]:
    return edges[:, 0] * graph.num_nodes + edges[:, 1]


def _both_ways(graph: Graph, path: Path) -> Graph:
    """Each pair once in each direction, however often it is listed."""
    edges, weights = np.vstack([graph.edges, graph.edges[:, ::-1]]), np.tile(graph.weights, 2)
    _, first, group = np.unique(_codes(graph, edges), return_index=True, return_inverse=True)
    if len(differing := np.flatnonzero(weights != weights[first][group])):
        edge = differing[0]
        raise UampError(
            f"{path} gives the edge between {' and '.join(map(quoted, graph.names_of(edges[edge])))} the "
            f"weights {weights[first[group[edge]]]:g} and {weights[edge]:g}, but `undirected=True` needs one"
        )
    return replace(graph, edges=edges[first], weights=weights[first])


def _listed(ends: NodeReferences, nodes: Graph, layout: Layout) -> Edges:
    edges = ends.nodes(nodes)
    from_0 = nodes.names is None or first_number(nodes.names) == 0
    if layout.first_node is None and from_0 and edges.size and edges.min() > 0:
        notice(
            f"{ends.path}: no edge names node 0; took the nodes to count from 0. If not, give `first_node=1`"
        )
    return edges


def _from_table(table: Table, nodes: Graph) -> tuple[Edges, Weights]:
    table = headed(table, "edges", [*SOURCE_WORDS, *TARGET_WORDS, *WEIGHT_WORDS], nodes)
    if not table.header and len(table.cells) == 2 and table.width > 3:
        return _listed(NodeReferences(table.path, table.cells.T), nodes, table.layout), None  # An edge_index.
    weight = table.column(WEIGHT_WORDS)
    pandas_index = table.width > 2 and table.header and word(table.header[0]) in ("", "unnamed0")
    others = [column for column in range(bool(pandas_index), table.width) if column != weight]
    named = [table.column(SOURCE_WORDS), table.column(TARGET_WORDS)]
    others = [column for column in others if column not in named]
    # Without a header, rows of different lengths suggest an adjacency list.
    ragged = not table.header and (table.cells == "").any()
    if len(others) < named.count(None) or (named == [None, None] and len(others) > 3) or ragged:
        raise UampError(
            f"{table.path} needs two columns, source and target, and perhaps weight, in every row; name them "
            "in a header if there are more. Save an adjacency matrix or an edge_index as .npy. "
            + ADJACENCY_LIST
        )
    ends = [others.pop(0) if column is None else column for column in named]
    if table.header and None in named:
        notice(f"{table.path}: took the edges from column {' to '.join(map(table.name, ends))}")
    if not table.header and others:
        weight = others.pop()
        notice(f"{table.path}: took the third column for the edges' weights")
    if not len(table.cells):
        notice(f"{table.path} has a header, but no edges")
    table.ignore(others, "not named source, target or weight")
    weights = None if weight is None else table.numbers([weight])[:, 0]
    return _listed(NodeReferences.of(table, ends), nodes, table.layout), weights


def _from_arrays(arrays: Arrays, nodes: Graph, layout: Layout) -> tuple[Edges, Weights]:
    path, key = arrays.path, arrays.key(("edge_index", "edges", *ADJACENCY_KEYS))
    array, count = arrays.load(key), nodes.num_nodes
    form = "an adjacency matrix" if sparse.issparse(array) else _form(path, key, array, count)
    if form == "an adjacency matrix":
        if array.shape != (count, count):
            raise UampError(f"{path} holds a matrix of shape {array.shape}, but there are {count:,} nodes")
        if nodes.names is not None and _are_shuffled_numbers(nodes.names):
            notice(f"{path}: took its rows for those of the features, whose ids count in another order")
        dense = not sparse.issparse(array)
        graph = Graph.from_scipy(
            sparse.coo_array(finite_array(array, f"the adjacency in {path}")) if dense else array
        )
        return graph.edges, graph.weights
    rows = array.T if form == "an edge_index" else array.reshape(-1, max(array.shape[-1], 2))
    weights = rows[:, 2] if rows.shape[1] == 3 else arrays.optional(WEIGHT_KEYS)
    if weights is not None and weights.shape[1:] == (1,):
        weights = weights[:, 0]
    if weights is None and arrays.optional(["edge_attr"]) is not None:
        notice(f"{path}: ignored edge_attr; if the model takes it as weights, save it as edge_weight")
    if weights is not None and weights.shape != (len(rows),):
        raise UampError(f"{path} has {len(rows):,} edges, but weights of the shape {weights.shape}")
    checked = None if weights is None else finite_array(weights, f"the edge weights in {path}")
    if form == "an edge_index" and rows.dtype.kind in "iuf" and not layout.first_node:
        return NodeReferences(path, rows).nodes(replace(nodes, names=None)), checked
    return _listed(NodeReferences(path, rows[:, :2]), nodes, layout), checked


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
