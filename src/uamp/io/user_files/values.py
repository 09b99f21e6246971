"""Files that say something about a model's outputs, or about pairs of nodes."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import holds_arrays
from uamp.io.user_files.edges import read_edges
from uamp.io.user_files.files import File, existing
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.matrix import Matrix, numeric_table, stored_matrix
from uamp.io.user_files.tables.columns import split_columns
from uamp.io.user_files.tables.table import LABEL_WORDS, shown, word
from uamp.models.model import Model


def read_values(file: File, rows: Graph, model: Model, layout: Layout) -> Float[np.ndarray, "rows outputs"]:
    """A number for each output, such as its truth or a limit. An empty cell or an unlisted row is NaN."""
    path, width, names = existing(file, "values"), model.num_classes, model.class_names
    if holds_arrays(path):
        matrix = stored_matrix(path, "values", missing=True)
    else:
        table = numeric_table(path, "values", layout, [rows.num_nodes])
        table = replace(table, layout=Layout(decimal=layout.decimal))
        kept = [heading for heading in table.header if word(heading) in LABEL_WORDS]
        matrix = Matrix.of(table, *split_columns(table, None, width, kept, known_nodes=True), missing=True)
    if matched := matrix.with_columns(names):
        matrix = matched
    elif (found := matrix.values.shape[1]) != width:
        listed = f" ({shown(matrix.columns)})" if matrix.columns else ""
        raise UampError(f"{path} has {found:,} columns of values{listed}, but the model gives {width:,}")
    elif width > 1:
        matrix.check_other_names(names, "values", layout)
    if matrix.rows is None or matrix.rows.only_count(rows):
        return matrix.in_node_order(rows)
    values = np.full((rows.num_nodes, width), np.nan)
    values[matrix.rows.distinct_nodes(rows)] = matrix.values
    return values


def read_pairs(file: File, graph: Graph, layout: Layout) -> tuple[Int[np.ndarray, "pairs 2"], np.ndarray]:
    """Listed as edges are, with their weights."""
    stated = {True: {"header": "edges"}, False: {"no_header": "edges"}}.get(layout.has_header("pairs"), {})  # type: ignore[arg-type]
    own = Layout(first_node=layout.first_node, sheet=layout.sheets_for("pairs"), **stated)  # type: ignore[arg-type]
    try:
        listed, _ = read_edges(existing(file, "pairs"), graph, own)
    except UampError as error:
        raise UampError(str(error).replace("header=edges", "header=pairs")) from None
    return listed.edges, listed.weights
