"""Read the nodes' class labels."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np
from jaxtyping import Int

from uamp._util.lookup import UNKNOWN, Lookup, exact_form, loose_form
from uamp.errors import UampError, notice
from uamp.graphs.dataset import UNLABELLED
from uamp.graphs.graph import Graph
from uamp.io.user_files.arrays import LABEL_KEYS, Arrays, holds_arrays
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.node_references import NodeReferences
from uamp.io.user_files.tables.columns import label_column
from uamp.io.user_files.tables.header import headed
from uamp.io.user_files.tables.lines import SPACES
from uamp.io.user_files.tables.numbers import MISSING, is_number, is_text
from uamp.io.user_files.tables.table import LABEL_WORDS, NODE_WORDS, TOP_ROWS, Table, quoted, shown, word
from uamp.io.user_files.tables.text import read_table


def read_labels(
    source: Path | NodeReferences, graph: Graph, classes: Sequence[str] | None, layout: Layout
) -> tuple[Int[np.ndarray, " nodes"], Sequence[str]]:
    """Each node's class or UNLABELLED, and the classes: the given ones, or else the file's, sorted.

    `source` is a file, or a column of the features' table.
    """
    if isinstance(source, NodeReferences):
        given, nodes = source, None
    elif holds_arrays(source):
        given, nodes = _from_array(source), None
    else:
        given, nodes = _from_table(read_table(source, "labels", layout), graph)
    path = given.path
    if nodes is None and len(given.names) != graph.num_nodes:
        raise UampError(
            f"{path} has {len(given.names):,} labels for {graph.num_nodes:,} nodes: "
            "write -1 for a node without one, or add a column 'node'"
        )
    spellings = list(dict.fromkeys(map(str, given.names)))
    if classes is None:
        classes = _classes_among(spellings)
        if layout.label_column is None and len(classes) > max(3, 0.9 * graph.num_nodes):
            raise UampError(  # The column may hold node names, as Gephi's 'Label' does.
                f"{path}: nearly every node has a class of its own, such as {quoted(classes[0])}: "
                "name the column of classes with `label_column=`, or list them in `classes=`"
            )
        _check_for_slips(given, classes)
    found = Lookup(classes).positions(given.names)
    for row in np.flatnonzero(found == UNKNOWN).tolist():
        if not _marks_missing(str(given.names[row])):
            raise given.fault(
                row,
                f"the label {quoted(given.names[row])} is not among the classes {shown(classes, 10)}. "
                "A class is a whole number or a name, `classes=` names a model's outputs in their order, "
                "and `label_column=` takes another column",
            )
    if len(marked := given.names[found == UNKNOWN]):
        notice(f"{path}: took {len(marked):,} nodes for unlabelled, marked as in {quoted(marked[0])}")
    _report_spellings(path, spellings, Lookup(classes))
    labels = np.full(graph.num_nodes, UNLABELLED)
    labels[slice(None) if nodes is None else nodes.distinct_nodes(graph)] = found
    if (labels == UNLABELLED).all():
        raise UampError(f"{path} has no labels")
    return labels, classes


def _check_for_slips(given: NodeReferences, classes: Sequence[str]) -> None:
    """Stop at a class that is another but for its last sign, and at one stray word among numbers."""
    words, lookup = [name for name in classes if not is_number(name) or name.isalpha()], Lookup(classes)
    stray = len(words) == 1 < len(classes) - 1 and (given.names == words[0]).sum() == 1
    for name in words:
        if stray or (name[-1] in ".,;:!" and (name[0] == "#" or name[:-1] in lookup)):
            problem = f"{quoted(name)} looks like a slip: mend it, or list all classes in `classes=`"
            raise given.fault(int((given.names == name).argmax()), problem)


def _report_spellings(path: Path, spellings: list[str], classes: Lookup) -> None:
    alike: dict[int, set[str]] = {}
    for label in filter(is_text, spellings):
        alike.setdefault(classes.position(label), set()).add(exact_form(label))
    for labels in [sorted(labels) for labels in alike.values() if len(labels) > 1][:3]:
        notice(f"{path}: took {shown(labels)} for one class. If not, list all classes in `classes=`")


def _marks_missing(label: str) -> bool:
    return label.casefold() in MISSING or loose_form(label) == -1


def _classes_among(spellings: list[str]) -> list[str]:
    first = {loose_form(label): label for label in reversed(spellings)}
    # If the only labels are 1 and -1, then -1 is a class and does not mark a missing label.
    kept = first if first.keys() == {-1, 1} else {k: v for k, v in first.items() if not _marks_missing(v)}
    numbers = sorted(form for form in kept if isinstance(form, Decimal) and form == int(form))
    words = sorted(form for form in kept if isinstance(form, str))
    return [*(str(int(number)) for number in numbers), *(kept[form] for form in words)]


def _from_array(path: Path) -> NodeReferences:
    array = Arrays(path).dense(LABEL_KEYS)
    array = array.T if array.ndim == 2 and len(array) == 1 and path.suffix == ".mat" else array
    if (
        array.ndim == 2
        and array.shape[1] > 1
        and np.isin(array, (0, 1)).all()
        and array.sum(axis=1).max(initial=0) == 1
    ):
        array = np.where(array.any(axis=1), array.argmax(axis=1), UNLABELLED)  # One-hot.
    if array.shape[1:] not in [(), (1,)]:
        raise UampError(f"{path} must hold one label for each node, not the shape {array.shape}")
    return NodeReferences(path, array.ravel().astype(int) if array.dtype == bool else array.ravel())


def _from_table(table: Table, graph: Graph) -> tuple[NodeReferences, NodeReferences | None]:
    """The labels, and their nodes."""
    words, first = (*LABEL_WORDS, *NODE_WORDS), [*map(word, table.cells[0])]
    if table.separator == SPACES and not _names_nodes(table.cells[-TOP_ROWS:, 0], graph.lookup()):
        table = table if {*first} & {*NODE_WORDS} or table.layout.label_column else table.unsplit()
    # With a row for each node, a lone 'y' further down is a class.
    whole = table.cells.shape == (graph.num_nodes, 1) and first[0] not in words
    table = headed(table, "labels", () if whole else words, graph)
    label, ids = label_column(table), str(table.layout.id_column)
    node = table.header.index(ids) if ids in table.header and is_text(ids) else table.column(NODE_WORDS)
    others = [column for column in range(table.width) if column not in (label, node)]
    index = others.pop(0) if others[:1] == [0] and table.header and not word(table.header[0]) else None
    if label is None:
        if len(others) != 1 + (node is None and len(others) == 2):
            raise UampError(f"{table.path} needs a column 'label', or `label_column=` to name another")
        label = others.pop()
    if node is None:
        node = _unnamed_node_column(table, [column for column in others if column < label], index, graph)
    return NodeReferences.of(table, label), None if node is None else NodeReferences.of(table, node)


def _unnamed_node_column(
    table: Table, before_label: list[int], index: int | None, graph: Graph
) -> int | None:
    """The node column: the first before the labels if it names nodes, else a row index that does."""
    lookup = graph.lookup()
    if before_label:
        cells = table.cells[:TOP_ROWS, before_label[0]]
        alone = table.width == 2
        if alone or _names_nodes(cells, lookup) or any(is_text(cell) and cell in lookup for cell in cells):
            if not alone:
                notice(f"{table.path}: took column {table.name(before_label[0])} for the nodes")
            return before_label[0]
    return None if index is None or NodeReferences.of(table, index).only_count(graph) else index


def _names_nodes(cells: np.ndarray, lookup: Lookup) -> bool:
    return 2 * len(set(lookup.positions(cells)) - {UNKNOWN}) > len(cells)
