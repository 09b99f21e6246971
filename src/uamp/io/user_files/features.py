"""Read the node features, and warn about columns that may be ids, labels or a split instead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from uamp.errors import UampError, notice
from uamp.io.user_files.arrays import holds_arrays
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.matrix import Matrix, numeric_table, stored_matrix
from uamp.io.user_files.node_references import NodeReferences
from uamp.io.user_files.tables.columns import doubts, label_column, split_columns
from uamp.io.user_files.tables.table import Table, quoted, shown, word
from uamp.models.model import Model

_FLAGS = {"ids": "id_column", "labels": "label_column", "a split": "drop_columns"}


@dataclass(frozen=True, eq=False)
class Features:
    matrix: Matrix
    labels: NodeReferences | None = None
    """The labels, if the features table holds them too."""
    names: Sequence[str] = ()
    """Each column's name as a flag takes it, or "" for a column in `keep_columns`."""
    doubts: dict[int, str] = field(default_factory=dict)
    """What each doubtful column may hold instead of a feature: ids, labels or a split."""

    def check_for_labels(self, labels: Int[np.ndarray, " nodes"]) -> None:
        """Warn about doubtful columns. Refuse a copy of the labels if there is further cause for doubt."""
        names = self.names or [str(column + 1) for column in range(self.matrix.values.shape[1])]
        copies = [column for column in _copies_of(labels, self.matrix.values) if names[column]]
        ids = [column for column, kind in self.doubts.items() if kind == "ids"]
        for column in copies[:1]:
            copy = f"{self.matrix.path}: column {names[column]} holds the labels"
            advice = f"leave it out with `drop_columns={names[column]}`, or keep it with `keep_columns=`"
            if ids:
                advice += f". Column {names[ids[0]]} may hold ids: give `id_column={names[ids[0]]}`"
            if ids or self.doubts.get(column) == "labels":
                raise UampError(f"{copy}: {advice}")
            notice(f"{copy}, and was taken for a feature: {advice}")
        for column, kind in list(self.doubts.items())[:5]:
            flag = "drop_columns" if kind == "labels" and labels.max() >= 0 else _FLAGS[kind]
            notice(
                f"{self.matrix.path}: took column {names[column]} for a feature. If it holds {kind}, give "
                f"`{flag}={names[column]}`; `keep_columns=` silences this"
            )


def read_features(path: Path, layout: Layout, model: Model | None, *, with_labels: bool) -> Features:
    """`with_labels` says that this file holds the labels too, in a column or as a separate array."""
    if not holds_arrays(path):
        return _from_table(numeric_table(path, "features", layout), model, with_labels)
    matrix = stored_matrix(path, "features", missing=layout.missing)
    with_labels &= layout.label_column is not None
    if not (with_labels or layout.id_column is not None or layout.drop_columns or layout.keep_columns):
        return Features(_matched(matrix, model))
    (rows, columns), cells = matrix.values.shape, matrix.values.astype(np.dtypes.StringDType())
    cells = np.where(np.strings.endswith(cells, ".0"), np.strings.replace(cells, ".0", ""), cells)
    table = Table(path, cells, np.arange(rows) + 1, range(1, columns + 1), ",", replace(layout, decimal="."))
    found = _from_table(table, model, with_labels)
    return replace(found, matrix=replace(found.matrix, rows=found.matrix.rows or matrix.rows))


def _from_table(table: Table, model: Model | None, with_labels: bool) -> Features:
    label = label_column(table) if with_labels else None
    if with_labels and label is None:
        raise UampError(
            f"{table.path} needs a column 'label', or `label_column=` to name another. "
            "In Cora's original layout, give `id_column=1` and `label_column=-1`"
        )
    width, wanted = (model.num_features, model.feature_names) if model else (None, None)
    ids, columns = split_columns(table, label, width, wanted)
    matrix = Matrix.of(table, ids, columns)
    if table.layout.missing and ids is None and (gaps := np.diff(table.lines) > 1).any():
        raise table.fault(
            int(gaps.argmax()), "the next line has no values: if it is a node, write NA in its cells"
        )
    if matrix.rows and word(last := str(matrix.rows.names[-1])) in ("total", "totals", "sum"):
        notice(f"{table.path}: took the last row, {quoted(last)}, for a node")
    matched, kept = _matched(matrix, model), table.stated("keep_columns")
    names = ["" if column in kept else table.name(column) for column in columns]
    return Features(
        matched,
        None if label is None else NodeReferences.of(table, label),
        names if matched is matrix else [*map(quoted, matched.columns or ())],
        {} if model else doubts(table, columns, matrix.values, has_ids=ids is not None),
    )


def _matched(matrix: Matrix, model: Model | None) -> Matrix:
    if model is None:
        return matrix
    if matched := matrix.with_columns(model.feature_names):
        return matched
    if (found := matrix.values.shape[1]) != model.num_features:
        names = f" ({shown(matrix.columns)})" if matrix.columns else ""
        raise UampError(
            f"{matrix.path} has {found:,} columns of features{names}, but the model takes "
            f"{model.num_features:,}. Choose them with `id_column=`, `drop_columns=` or `keep_columns=`"
        )
    matrix.check_other_names(model.feature_names, "the model's")
    if matrix.columns and not model.feature_names and _numbered_out_of_order(matrix.columns):
        notice(
            f"{matrix.path}: the columns are taken from left to right, although their names count otherwise"
        )
    return matrix


def _numbered_out_of_order(names: Sequence[str]) -> bool:
    parts = [re.fullmatch(r"(\D*)(\d{1,9})", name) for name in names]
    numbers = [int(part[2]) for part in parts if part and parts[0] and part[1] == parts[0][1]]
    return len(numbers) == len(names) and numbers != sorted(numbers)


def _copies_of(labels: Int[np.ndarray, " nodes"], values: Float[np.ndarray, "nodes columns"]) -> list[int]:
    """The columns with one value for each class, if there are too many labels for that to be chance."""
    known = np.flatnonzero(labels >= 0)
    classes, first, group = np.unique(labels[known], return_index=True, return_inverse=True)
    if len(classes) < 2 or len(known) - len(classes) < np.log2(values.shape[1]):
        return []
    of_class = values[known[first]]
    distinct = np.flatnonzero((np.diff(np.sort(of_class, axis=0), axis=0) > 0).all(axis=0))
    return [
        column for column in distinct.tolist() if (values[known, column] == of_class[group, column]).all()
    ]
