"""Which columns of a table of nodes hold the ids, the labels and the numbers."""

import re
from collections.abc import Sequence

import numpy as np

from uamp.errors import UampError
from uamp.io.user_files.tables.numbers import SPELLED_NUMBER, is_number, is_text, to_floats
from uamp.io.user_files.tables.table import LABEL_WORDS, NODE_WORDS, TOP_ROWS, Table, word

_SPLIT = "(train|training|val|valid|validation|test)"
_MASK = re.compile(rf"{_SPLIT}mask|(mask|is){_SPLIT}")
SPLIT_HEADING = re.compile(rf"(?i)(is.?)?{_SPLIT}|split|fold|.*mask")
_LABEL_HEADING = re.compile("(?i)category|y|target|.*(label|class)")
_ID_HEADING = re.compile(r"(?i:.*[\W_]id|.*\Wid\(.*)|.*[a-z]I[dD]")


def label_column(table: Table) -> int | None:
    """The words after 'class' may also head a feature, so they give way to the first three."""
    weaker = [column for column in table.columns(LABEL_WORDS) if not _is_measured(table, column)]
    found = table.stated("label_column") or table.columns(LABEL_WORDS[:3]) or weaker
    if len(found) > 1:
        names = " and ".join(map(table.name, found))
        raise UampError(f"{table.path}: the columns {names} could hold the labels: give `label_column=`")
    return found[0] if found else table.column(LABEL_WORDS)


def split_columns(
    table: Table,
    label: int | None,
    width: int | None,
    names: Sequence[str] | None,
    *,
    known_nodes: bool = False,
    skipped: Sequence[int] = (),
) -> tuple[int | None, list[int]]:
    """The id column, if any, and the numeric columns, whose expected count and names may be given.

    With `known_nodes`, the ids will be checked against those of another file.
    """
    dropped, wanted = {*table.stated("drop_columns"), label, *skipped}, set(names or ())
    kept = {*table.stated("keep_columns"), *(c for c, name in enumerate(table.header) if name in wanted)}
    free = [column for column in range(table.width) if column not in dropped | kept]
    worded = [column for column in free if _holds_words(table, column)]
    ids = table.stated("id_column")[:1] + _id_columns(table, free, worded)
    headings = {column: word(table.heading(column)) for column in free}
    masks = [column for column in free if _MASK.fullmatch(headings[column])]
    left_out = {
        "the nodes have other ids": ids[1:],
        "labels, by the name": [column for column in free if headings[column] in LABEL_WORDS[:3]],
        "empty": [column for column in free if not any(table.cells[:, column])],
        "not numbers": worded,
    }
    columns = sorted({*free, *kept - dropped}.difference(ids, *left_out.values()))
    if len(columns) != width:
        left_out["a mask, by the name"] = [column for column in masks if column in columns]
        columns = [column for column in columns if column not in masks]
    told = {*ids[:1], *(column for column in ids if headings.get(column, "")[:7] in ("", "unnamed"))}
    for reason, ignored in left_out.items():
        other = "; `keep_columns=` keeps one" * (reason not in ("empty", "not numbers"))
        table.ignore([column for column in ignored if column not in told], reason + other)
        told.update(ignored)
    if not columns:
        raise UampError(f"{table.path} has no column of numbers; line {table.lines[0]} is the first row")
    first = columns[0]
    if not (ids or skipped) and len(columns) - 1 == width and first not in kept and _distinct(table, first):
        counts = (np.diff(table.numbers([first])[:, 0]) == 1).all()
        if not (known_nodes or counts or _ID_HEADING.fullmatch(table.heading(first))):
            name = table.name(first)
            raise UampError(
                f"{table.path} has one column more than the model takes. If column {name} holds the ids, "
                f"give `id_column={name}`, and otherwise leave a column out with `drop_columns=`"
            )
        return first, columns[1:]
    return ids[0] if ids else None, columns


def doubts(table: Table, columns: Sequence[int], values: np.ndarray, ids: int | None) -> dict[int, str]:
    """For whole-number features whose heading or values suggest it: "ids", "labels" or "a split"."""
    found, kept, rows = {}, table.stated("keep_columns"), len(values)
    unnamed = ids is None or (bool(table.header) and not table.heading(ids))
    coordinates = {"x", "y"} if table.columns(["x"]) else set()
    for index in np.flatnonzero((np.nan_to_num(values, nan=0.5) % 1 == 0).all(axis=0)).tolist():
        if (column := columns[index]) in kept:
            continue
        heading, numbers = table.heading(column), values[:, index]
        leading = index == 0 and (np.ptp(numbers) < 1.1 * rows or (rows > TOP_ROWS and not table.header))
        like_ids = unnamed and rows > 3 and len(columns) > 1 and (leading or (np.diff(numbers) == 1).all())
        if (like_ids or _ID_HEADING.fullmatch(heading)) and _distinct(table, column):
            found[index] = "ids"
        elif SPLIT_HEADING.fullmatch(heading):
            found[index] = "a split"
        elif _LABEL_HEADING.fullmatch(heading) and word(heading) not in coordinates:
            found[index] = "labels"
    return found


def _id_columns(table: Table, free: list[int], worded: list[int]) -> list[int]:
    """Possible id columns, best first: by heading, then a row index, then text that is first or unique."""
    named = [
        column for column in table.columns(NODE_WORDS) if column in free and not _is_measured(table, column)
    ]
    named.sort(key=lambda column: NODE_WORDS.index(word(table.header[column])))
    unnamed = [c for c in free if re.fullmatch(r"unnamed\d+" + "|" * (c == 0), word(table.heading(c)))]
    texts = (c for c in worded if c == 0 or len(set(table.cells[:, c])) == len(table.cells))
    return named + (unnamed if table.header else []) or [*texts][:1]


def _holds_words(table: Table, column: int) -> bool:
    """Whether a column is text. One number makes it numeric, and its other cells errors. The first
    column may hold node names, so there the majority decides."""
    cells = table.cells[:, column]
    if column == 0 and to_floats(cells, ".") is None:
        return 2 * sum(not SPELLED_NUMBER.fullmatch(cell) and is_text(cell) for cell in cells) > len(cells)
    return not any(SPELLED_NUMBER.fullmatch(cell) or is_number(cell) for cell in cells) and any(
        map(is_text, cells)
    )


def _is_measured(table: Table, column: int) -> bool:
    """Whether a column has fractions, which make it a feature even under a heading such as 'index'."""
    cells = table.cells[:, column]
    return any(re.search(r"[.,]\d*[1-9]\d*$", cell) for cell in cells) and all(map(is_number, cells))


def _distinct(table: Table, column: int) -> bool:
    """Whether a column holds distinct whole numbers, as ids do."""
    values = to_floats(table.cells[:, column], ".")
    return values is not None and len(np.unique(values)) == len(values) > 2 and bool((values % 1 == 0).all())
