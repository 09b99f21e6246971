"""`uamp.read_noise`."""

import os
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from uamp.errors import UampError
from uamp.graphs.dataset import Dataset
from uamp.io.user_files.arrays import holds_arrays
from uamp.io.user_files.edge_values import EdgeRows
from uamp.io.user_files.files import File, existing
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.matrix import Matrix, numeric_table, stored_matrix
from uamp.io.user_files.node_references import NodeReferences
from uamp.io.user_files.tables.columns import split_columns
from uamp.io.user_files.tables.numbers import is_text
from uamp.io.user_files.tables.table import quoted
from uamp.noise.kinds import IndependentNoise, relative_noise


def read_noise(
    std: ArrayLike | File, data: Dataset, *, relative: bool = False, **layout: Any
) -> IndependentNoise:
    """Independent noise from one standard deviation, or from a file with one for each entry, feature or node.

    With `relative`, each is a share of its entry's magnitude. `layout` takes the keywords of `read_data`.
    """
    noise = IndependentNoise(deviations(std, data, Layout(**layout), None))
    return relative_noise(data.features, noise.std) if relative else noise


def deviations(std: ArrayLike | File, data: Dataset, layout: Layout, edges: EdgeRows | None) -> ArrayLike:
    """A number, or what a file holds. With `edges`, the rows of the features are those."""
    if isinstance(std, str):
        with suppress(ValueError):
            return float(std)
        if not os.path.exists(std):  # noqa: PTH110  Path.exists raises for a long text.
            raise UampError(f"{std!r} is neither a number, such as 0.05, nor a file")
    return _noise_in(std, data, layout, edges) if isinstance(std, str | PathLike) else std


def _noise_in(file: File, data: Dataset, layout: Layout, edges: EdgeRows | None) -> Float[np.ndarray, "..."]:
    nodes, features = data.features.shape
    path, ends = existing(file, "noise"), None
    if edges:
        matrix, ends = edges.read(path, "noise", features, layout.for_noise())
    elif holds_arrays(path):
        matrix = stored_matrix(path, "noise")
    else:
        table = numeric_table(path, "noise", layout, (1, nodes, features))
        table = replace(table, layout=Layout(decimal=layout.decimal))
        matrix = Matrix.of(table, *split_columns(table, None, features, data.feature_names, known_nodes=True))
    if (matrix.values < 0).any():
        row = int((matrix.values < 0).any(axis=1).argmax())
        raise matrix.fault(row, f"a standard deviation or a width is negative: {matrix.values[row].min():g}")
    matrix = _matched_to_features(_with_features_across(matrix, data), data, layout)
    rows, columns = matrix.values.shape
    if edges and (ends is not None or (rows != 1 and (rows, columns) != (features, 1))):
        if columns not in (1, features):
            raise UampError(f"{path} has {columns:,} values for each edge, but noise needs 1 or {features:,}")
        return edges.aligned(matrix, ends, "noise", layout).values
    if edges and edges.listed is not None and len(edges.listed) == rows > 1:
        raise UampError(
            f"{path} has {rows} values, which could be the edges' or the features': "
            "write the features' in one row, or give the edges' the columns source and target"
        )
    matrix = _without_index(matrix, data)
    rows, columns = matrix.values.shape
    if matrix.rows is None and (rows, columns) == (features, 1) != (1, 1):
        if nodes == features:
            raise UampError(
                f"{path} has {rows} values, which could be the nodes' or the features': "
                "write the features' in one row, or give the nodes' a column 'node'"
            )
        return matrix.values[:, 0]
    if columns not in (1, features) or (matrix.rows is None and rows not in (1, nodes)):
        raise UampError(
            f"{path} has {rows:,} rows of {columns:,} values, but noise needs one for each entry "
            f"({nodes:,} x {features:,}), for each feature or for each node"
        )
    if matrix.rows is None and rows == 1:
        return matrix.values[0] * np.ones(features)
    return matrix.in_node_order(data.graph)


def _matched_to_features(matrix: Matrix, data: Dataset, layout: Layout) -> Matrix:
    if matched := matrix.with_columns(data.feature_names):
        return matched
    columns, features = matrix.values.shape[1], data.features.shape[1]
    if columns == features > 1:
        matrix.check_other_names(data.feature_names, "noise", layout)
    name = matrix.columns[0] if matrix.columns else ""
    if columns == 1 < features and is_text(name) and name in (data.feature_names or ()):
        raise UampError(f"{matrix.path} has noise for the feature {quoted(name)} only: list all")
    return matrix


def _without_index(matrix: Matrix, data: Dataset) -> Matrix:
    (rows, columns), (nodes, features) = matrix.values.shape, data.features.shape
    if matrix.rows:
        # A single row may be meant for all nodes.
        for_all = rows == 1 < nodes and (
            columns == features or matrix.rows.names[0] not in data.graph.lookup()
        )
        return replace(matrix, rows=None) if for_all else matrix
    if columns == 2 and np.array_equal(matrix.values[:, 0], np.arange(nodes)):
        index = NodeReferences(matrix.path, np.arange(nodes).astype(str), matrix.lines)
        return replace(matrix, values=matrix.values[:, 1:], rows=index)
    return matrix


def _with_features_across(matrix: Matrix, data: Dataset) -> Matrix:
    """Transpose a one-column table whose rows are named after the features."""
    if matrix.rows is None or matrix.values.shape[1] != 1:
        return matrix
    turned = Matrix(matrix.path, matrix.values.T, columns=matrix.rows.names.tolist())
    of_nodes = len(matrix.values) == data.graph.num_nodes and matrix.rows.names[0] in data.graph.lookup()
    return matrix if of_nodes else turned.with_columns(data.feature_names) or matrix
