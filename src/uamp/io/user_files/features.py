"""Read the node features, and stop at columns that may be ids, labels or a split instead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from uamp._util.lookup import Lookup
from uamp.errors import UampError, notice
from uamp.io.user_files.arrays import holds_arrays
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.matrix import Matrix, numeric_table, stored_matrix
from uamp.io.user_files.node_references import NodeReferences
from uamp.io.user_files.tables.columns import doubts, label_column, split_columns
from uamp.io.user_files.tables.table import Table, shown
from uamp.io.user_files.tables.typed import typed_table

_FLAGS = {"ids": "id_column", "labels": "label_column", "a split": "drop_columns"}


class Wanted(NamedTuple):
    """What a model takes for one input."""

    width: int
    names: Sequence[str] | None = None
    rows: int | None = None
    """None where any number will do."""
    keys: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Features:
    matrix: Matrix
    labels: NodeReferences | None = None
    """The labels, if the features table holds them too."""
    names: Sequence[str] = ()
    """Each column's name as a flag takes it, or "" if the user or the model asks for it by name."""
    doubts: dict[str, str] = field(default_factory=dict)
    """What each doubtful column may hold instead of a feature: ids, labels or a split."""

    def check_columns(self, labels: Int[np.ndarray, " nodes"]) -> None:
        """Stop at a copy of the labels, and at the doubtful columns."""
        names = self.names or [str(column + 1) for column in range(self.matrix.values.shape[1])]
        copies = [names[column] for column in _copies_of(labels, self.matrix.values) if names[column]]
        problems = [
            f"column {name} equals the labels: leave it out with `drop_columns={name}`" for name in copies
        ]
        problems += [
            f"column {name} may hold {kind}: if so, give `{_FLAGS[kind]}={name}`"
            for name, kind in self.doubts.items()
            if kind != "labels" or labels.max() < 0
        ]
        if problems:
            raise UampError(f"{self.matrix.path}: {'; '.join(problems[:5])}. `keep_columns=` keeps a feature")


def read_features(path: Path, layout: Layout, model: Wanted | None, *, with_labels: bool) -> Features:
    """`with_labels` says that this file holds the labels too, in a column or as a separate array."""
    if not holds_arrays(path):
        counts = [model.rows] if model and model.rows else []
        return _from_table(numeric_table(path, "features", layout, counts), model, with_labels)
    matrix = stored_matrix(path, "features", model.keys if model else (), missing=layout.missing)
    with_labels &= layout.label_column is not None
    if not (with_labels or layout.id_column is not None or layout.drop_columns or layout.keep_columns):
        return Features(matched_columns(matrix, model, layout))
    table = typed_table(path, pd.DataFrame(matrix.values), layout, has_header=False)
    found = _from_table(table, model, with_labels)
    return replace(found, matrix=replace(found.matrix, rows=found.matrix.rows or matrix.rows))


def _from_table(table: Table, model: Wanted | None, with_labels: bool) -> Features:
    label = label_column(table) if with_labels else None
    if with_labels and label is None:
        raise UampError(
            f"{table.path} needs a column 'label', or `label_column=` to name another. "
            "In Cora's original layout, give `id_column=1` and `label_column=-1`"
        )
    width, wanted = (model.width, model.names) if model else (None, None)
    ids, columns = split_columns(table, label, width, wanted)
    matrix = Matrix.of(table, ids, columns, missing=table.layout.missing)
    if table.layout.missing and ids is None and (gaps := np.diff(table.lines) > 1).any():
        raise table.fault(
            int(gaps.argmax()), "the next line has no values: if it is a node, write NA in its cells"
        )
    matched, kept = matched_columns(matrix, model, table.layout), table.stated("keep_columns")
    names = ["" if column in kept else table.name(column) for column in columns]
    doubted = doubts(table, columns, matrix.values, ids)
    if model and matrix.with_columns(wanted):
        # The model has chosen its columns, but one that it leaves over may still name the nodes.
        spare = [index for index in doubted if table.heading(columns[index]) not in Lookup(wanted or ())]
        doubted = {index: "ids" for index in spare if doubted[index] == "ids" and ids is None}
    elif model:
        doubted = {}
    return Features(
        matched,
        None if label is None else NodeReferences.of(table, label),
        [""] * matched.values.shape[1] if matrix.with_columns(wanted) else names,
        {names[index]: kind for index, kind in doubted.items()},
    )


def matched_columns(matrix: Matrix, model: Wanted | None, layout: Layout) -> Matrix:
    if model is None:
        return matrix
    if matched := matrix.with_columns(model.names):
        return matched
    if (found := matrix.values.shape[1]) != model.width:
        names = f" ({shown(matrix.columns)})" if matrix.columns else ""
        raise UampError(
            f"{matrix.path} has {found:,} columns of features{names}, but the model takes "
            f"{model.width:,}. Choose them with `id_column=`, `drop_columns=` or `keep_columns=`"
        )
    matrix.check_other_names(model.names, "features", layout)
    if matrix.columns and not model.names and _numbered_out_of_order(matrix.columns):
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
    if len(classes) < 2 or len(known) - len(classes) < np.log2(2 * values.shape[1]):
        return []
    of_class = values[known[first]]
    distinct = np.flatnonzero((np.diff(np.sort(of_class, axis=0), axis=0) > 0).all(axis=0))
    return [
        column for column in distinct.tolist() if (values[known, column] == of_class[group, column]).all()
    ]
