"""`uamp.read_data`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uamp._util.checks import listed_names
from uamp._util.lookup import exact_form
from uamp.errors import UampError
from uamp.graphs.dataset import UNLABELLED, Dataset
from uamp.graphs.graph import Graph
from uamp.io.user_files.edges import read_edges
from uamp.io.user_files.features import read_features
from uamp.io.user_files.files import File, existing
from uamp.io.user_files.labels import read_labels
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.matrix import Matrix
from uamp.io.user_files.node_references import first_number
from uamp.io.user_files.tables.table import word
from uamp.models.architectures.imported import ImportedModel
from uamp.models.model import Model, check_model


def read_data(
    edges: File | None,
    features: File,
    labels: File | None = None,
    *,
    undirected: bool = False,
    model: Model | None = None,
    classes: Sequence[str] | None = None,
    **layout: Any,
) -> Dataset:
    """A `Dataset` with a graph, its features and its labels, from tables, arrays or graph files.

    The rows of the features are the nodes.

    Args:
        edges: None takes the graph of `model`, if that is bound to one.
        undirected: take each listed pair once in each direction.
        model: the model that the data is for. Columns and labels are matched to its features and classes.
        classes: the names of the model's outputs, in their order.
        layout: `id_column`, `label_column`, `edge_columns`, `drop_columns` and `keep_columns`, by heading or
            by position from 1; `header`, `no_header` and `by_position`, such as `"features"`; `sheet`;
            `first_node`, 0 or 1; `decimal`; and `missing`, which reads missing features as NaN, for
            `uamp.impute`.
    """
    stated = Layout(**layout)
    if edges is None and not isinstance(model, ImportedModel):
        raise UampError("give `edges=`: only a model from uamp.from_torch brings its own graph")
    edge_file, feature_file = (
        None if edges is None else existing(edges, "edges"),
        existing(features, "features"),
    )
    label_file = feature_file if stated.label_column is not None else None
    label_file = label_file if labels is None else existing(labels, "labels")
    if model is not None:
        check_model(model)
    class_names = _class_names(model, classes)
    one_file = label_file is not None and label_file.samefile(feature_file)
    one_file &= stated.sheets_for("labels") in ([], stated.sheets_for("features"))
    found = read_features(feature_file, stated, model, with_labels=one_file)
    graph = _nodes(found.matrix, stated.first_node)
    if edge_file:
        graph = read_edges(edge_file, graph, stated, undirected=undirected)
    if isinstance(model, ImportedModel):
        if not edge_file and graph.num_nodes != model.graph.num_nodes:
            raise UampError(
                f"{feature_file} has {graph.num_nodes:,} nodes, and the model {model.graph.num_nodes:,}"
            )
        graph = graph if edge_file else replace(model.graph, names=graph.names)
        model.check_takes(graph)
    if label_file and model and (model.regression or model.row_kind != "node"):
        raise UampError("this model does not classify nodes, so leave out their labels")
    known = np.full(graph.num_nodes, UNLABELLED)
    if label_file:
        known, class_names = read_labels(found.labels or label_file, graph, class_names, stated)
    found.check_columns(known)
    _check_last_row(found.matrix, graph)
    matrix = found.matrix
    return Dataset(graph, matrix.values, known, feature_names=matrix.columns, class_names=class_names)


def _check_last_row(matrix: Matrix, graph: Graph) -> None:
    last, name = graph.num_nodes - 1, word(str(matrix.rows.names[-1])) if matrix.rows else ""
    if name in ("total", "totals", "sum") and last not in graph.edges:
        raise matrix.fault(last, "this looks like a row of totals: delete it, or move it up if it is a node")


def _nodes(matrix: Matrix, first_node: int | None) -> Graph:
    count, names = len(matrix.values), matrix.rows.as_names() if matrix.rows else None
    if first_node is not None:
        if names is not None and first_number(names) is None:
            raise UampError(f"{matrix.path} has ids of its own, so leave out `first_node=`")
        names = np.arange(1, count + 1).astype(str).astype(object) if first_node else None
    return replace(Graph.from_edges([], count), names=names)


def _class_names(model: Model | None, classes: Sequence[str] | None) -> Sequence[str] | None:
    if classes is None:
        return (model.class_names or [*map(str, range(model.num_labels))]) if model else None
    names = listed_names(classes)
    if len(set(map(exact_form, names)) - {""}) != len(names):
        raise UampError("`classes=` must name each class once")
    if model and len(names) != model.num_labels:
        raise UampError(f"`classes=` has {len(names)} names, but the model has {model.num_labels}")
    return names
