"""`uamp.read_data`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from uamp._util.checks import listed_names
from uamp._util.frames import RowKind
from uamp._util.lookup import exact_form
from uamp.errors import UampError
from uamp.graphs.dataset import UNLABELLED, Dataset
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import Arrays, holds_arrays
from uamp.io.user_files.edge_values import EdgeRows
from uamp.io.user_files.edges import as_directed, as_undirected, read_edges
from uamp.io.user_files.features import Wanted, matched_columns, read_features
from uamp.io.user_files.files import File, existing
from uamp.io.user_files.labels import read_labels
from uamp.io.user_files.layout import Layout, layout_for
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
        edges: None takes the graph of `model`, if that was imported.
        undirected: take each listed pair once in each direction.
        model: the model that the data is for. Columns and labels are matched to its features and classes.
        classes: the names of the model's outputs, in their order.
        layout: `id_column`, `label_column`, `edge_columns`, `drop_columns` and `keep_columns`, by heading or
            by position from 1; `header`, `no_header` and `by_position`, such as `"features"`; `sheet`;
            `first_node`, 0 or 1; `decimal`; and `missing`, which reads missing features as NaN, for
            `uamp.impute`.
    """
    if model is not None:
        check_model(model)
    name, *others = inputs_of(model)
    if others:
        raise UampError("read_data reads one matrix of features, and this model has several inputs")
    found = read_inputs(edges, {name: features}, labels, undirected, model, classes, layout)
    return replace(found.inputs[name], graph=found.graph, labels=found.labels)


class Inputs(NamedTuple):
    graph: Graph
    labels: Int[np.ndarray, " nodes"]
    class_names: Sequence[str] | None
    inputs: dict[str, Dataset]
    """Each has a graph with a node for each of its rows."""
    edges: EdgeRows
    layout: Layout


def inputs_of(model: Model | None) -> dict[str, RowKind]:
    if isinstance(model, ImportedModel):
        return {name: each.kind for name, each in model.inputs.items()}
    return {"x": "node"}


def read_inputs(
    edges: File | None,
    features: Mapping[str, File],
    labels: File | None,
    undirected: bool,
    model: Model | None,
    classes: Sequence[str] | None,
    layout: Mapping[str, Any],
    probabilities: File | None = None,
) -> Inputs:
    """As `read_data`, with a file for each input. The first input of node features names the nodes.

    `probabilities` is the file that the caller will read them from, which may be that of the edges.
    """
    kinds, imported = inputs_of(model), model if isinstance(model, ImportedModel) else None
    main = next((name for name, kind in kinds.items() if kind == "node"), None)
    stated = layout_for(layout, main, kinds, main=True)
    if edges is None and not imported:
        raise UampError("give `edges=`: only a model from uamp.from_torch brings its own graph")
    edge_file = None if edges is None else existing(edges, "edges")
    files = {name: existing(features[name], "features") for name in kinds}
    label_file = files[main] if main and stated.label_column is not None else None
    label_file = label_file if labels is None else existing(labels, "labels")
    class_names, found = _class_names(model, classes), None
    own = imported.graph if imported and (imported.why_bound or not edge_file) else None
    if main:
        one_file = label_file is not None and label_file.samefile(files[main])
        one_file &= stated.sheets_for("labels") in ([], stated.sheets_for("features"))
        found = read_features(files[main], stated, _wanted(model, main, own, files), with_labels=one_file)
        nodes = _nodes(found.matrix, stated.first_node)
        if own and not edge_file and nodes.num_nodes != own.num_nodes:
            raise UampError(f"{files[main]} has {nodes.num_nodes:,} nodes, and the model {own.num_nodes:,}")
    elif not (nodes := own):  # type: ignore[assignment]
        raise UampError("this model takes no node features, so nothing lists the nodes of `edges=`")
    if edge_file:
        with_values = [files[name] for name in kinds if kinds[name] == "edge"]
        with_values += [existing(probabilities, "noise")] if probabilities else []
        listed, ordered = read_edges(
            edge_file, nodes, stated, has_values=any(map(edge_file.samefile, with_values))
        )
        graph = (as_undirected if undirected else as_directed)(listed, edge_file)
        rows = EdgeRows(graph, listed.edges if ordered else None, str(edge_file), undirected)
    else:
        assert own
        graph = replace(own, names=nodes.names)
        rows = EdgeRows(graph, graph.edges, "the model's graph", undirected=False)
    if imported:
        imported.check_takes(graph)
    if label_file and model and (model.regression or model.multilabel or model.row_kind != "node"):
        raise UampError("this model does not give each node one class, so leave out the labels")
    known = np.full(graph.num_nodes, UNLABELLED)
    if label_file:
        known, class_names = read_labels((found and found.labels) or label_file, graph, class_names, stated)
    inputs = {}
    for name, path in files.items():
        if found and name == main:
            found.check_columns(known)
            _check_last_row(found.matrix, graph)
            matrix, of_rows = found.matrix, graph
        else:
            assert imported
            own_layout = layout_for(layout, name, kinds, main=False)
            wanted = _wanted(model, name, graph, files)
            matrix, of_rows = _further_input(path, kinds[name], wanted, imported, rows, own_layout)  # type: ignore[arg-type]
        unknown = np.full(of_rows.num_nodes, UNLABELLED)
        inputs[name] = Dataset(
            of_rows, matrix.values, unknown, feature_names=matrix.columns, class_names=class_names
        )
    return Inputs(graph, known, class_names, inputs, rows, stated)


def _wanted(model: Model | None, name: str, graph: Graph | None, files: Mapping[str, Path]) -> Wanted | None:
    if not isinstance(model, ImportedModel):
        return Wanted(model.num_features, model.feature_names) if model else None
    shape, path = model.inputs[name], files[name]
    keys = [name.lower(), *["edge_attr"] * (shape.kind == "edge")]
    # The usual keys would give all inputs in one file the same array.
    usual = shape.kind == "node" and not (
        holds_arrays(path)
        and len(files) > 1
        and (keys[0] in Arrays(path).loaders or sum(map(path.samefile, files.values())) > 1)
    )
    names = model.feature_names if len(files) == 1 else None
    return Wanted(shape.width, names, shape.shape_on(graph)[0] if graph else None, () if usual else keys)


def _further_input(
    path: Path, kind: RowKind, wanted: Wanted, model: ImportedModel, edges: EdgeRows, layout: Layout
) -> tuple[Matrix, Graph]:
    """One that does not name the nodes, and a graph with a node for each of its rows."""
    graph = edges.graph
    if kind == "edge":
        matrix, ends = edges.read(path, "features", wanted.width, layout, wanted.keys)
        matrix = edges.aligned(matched_columns(matrix, wanted, layout), ends, "features", layout)
        return matrix, _nodes(matrix, None)
    matrix = read_features(path, layout, wanted, with_labels=False).matrix
    if kind == "node" and not model.why_bound:
        return replace(matrix, values=matrix.in_node_order(graph)), graph
    if len(matrix.values) != wanted.rows:
        raise UampError(f"{path} has {len(matrix.values):,} rows, but the model takes {wanted.rows:,}")
    # A bound model may have another type of node that is just as many, so the ids cannot set the order.
    if kind == "node" and matrix.rows:
        nodes = graph.lookup().positions(matrix.rows.names)
        if nodes.min() >= 0 and (np.diff(nodes) != 1).any():
            raise UampError(f"{path} has the nodes' ids in another order: list them as the model ran on them")
    return matrix, _nodes(matrix, None)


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
