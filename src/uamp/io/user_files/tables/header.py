"""Whether a table's first row is a header."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from uamp._util.lookup import Lookup
from uamp.errors import notice
from uamp.graphs.graph import Graph
from uamp.io.user_files.tables.lines import SPACES
from uamp.io.user_files.tables.numbers import SPELLED_NUMBER, is_number, is_text, to_floats
from uamp.io.user_files.tables.table import TOP_ROWS, Table, is_numbering, quoted, word

_CORNERS = ("", "#", "%")  # The headings that a row index may have.


def headed(
    table: Table, role: str, words: Collection[str], graph: Graph | None = None, counts: Collection[int] = ()
) -> Table:
    """Split off the header, if any, or stop if the first row has two readings.

    `words` are the usual headings. Pass `graph` if cells name nodes, and `counts` if only so many rows fit.
    """
    stated, nodes = table.has_header or table.layout.has_header(role), graph.lookup() if graph else Lookup([])
    row = None if stated is False or table.has_header else _row_with_headings(table, words, nodes)
    if row is None and not (table.has_header or graph or table.cells[0, -1]) and _is_scale(table.cells[1:]):
        table = table.from_row(1)  # A title that has a separator in it.
    if row is None and stated is None:
        stated = _over_nodes(table, role, words, nodes) if graph else _over_numbers(table)
        fits = [len(table.cells) - 1 in counts, len(table.cells) in counts]
        if stated is None and fits[0] == fits[1]:
            raise table.fault(
                0,
                f"{quoted(', '.join(table.cells[0, :9]))} could be the header or data: "
                f"give `header={role}` or `no_header={role}`",
            )
        if stated and not graph and _is_scale(table.cells[1:], surely=True):
            raise table.fault(1, f"if this is the header, delete the title; if not, give `header={role}`")
        if (stated := fits[0] if stated is None else stated) and graph and table.cells[0, 0]:
            notice(f"{table.path}: took line {table.lines[0]} for the header, as it does not fit as a row")
    if row is None and not stated:
        return table
    table = table.headed_by(row or 0)
    return replace(table, header=["", *table.header[1:]]) if table.header[0] in _CORNERS else table


def _row_with_headings(table: Table, words: Collection[str], nodes: Lookup) -> int | None:
    """The first row with one of `words`, unless data precedes it. A node or class may have such a name."""
    for index, row in enumerate(table.cells[:TOP_ROWS].tolist()):
        is_data = row[0] in nodes or (index > 0 and any(cell in nodes or is_number(cell) for cell in row[:2]))
        usual = any(word(cell) in words and cell not in nodes for cell in row)
        recurs = table.width == 1 and (table.cells == row[0]).sum() > 1
        if usual and not recurs and (not is_data or word(row[0]) in words):
            return index
        if is_data or 2 * sum(map(is_number, row)) > sum(map(bool, row)):
            break
    return None


def _over_nodes(table: Table, role: str, words: Collection[str], nodes: Lookup) -> bool | None:
    """Whether row 0 heads a table that refers to nodes, or None if it may."""
    first, *below = table.cells[:TOP_ROWS].tolist()
    extra_rows = len(table.cells) - len(nodes.names)
    if table.width == 1 and role == "labels":  # There is one for each node, so their number decides.
        unique = is_text(first[0]) and (table.cells == first[0]).sum() == 1
        if unique and extra_rows == 0 and (np.diff(table.lines) > 1).any():
            return None  # The empty row may be a node without a label.
        return extra_rows == 1 and (unique or first == ["0"])
    indexed = first[0] in _CORNERS and first[0] not in nodes and table.width > 1 + (role == "edges")
    if _lead(first, below, nodes) > 0 or (indexed and below and _counts(first)):
        return True
    if below and is_numbering(first):  # As pandas heads columns that have no names.
        if "0" not in nodes and below[0][0] in nodes and (extra_rows or is_text(below[0][0])):
            return True
        if role == "nodes":
            if extra_rows not in (0, 1):
                notice(f"{table.path}: chose node 0; if that line is a header, give `header=nodes`")
            return extra_rows == 1
        whole = _is_symmetric(table.cells) if role == "edges" else extra_rows == 0
        return False if whole or table.separator == SPACES else None
    # A heading may be a node's name too: a usual one, or one that only this row spells in another case.
    names = {*map(str, nodes.names)} if is_text(first[0]) else set()
    ends = 2 if role == "edges" else 1
    respelled = [all(cell in nodes and cell not in names for cell in row[:ends]) for row in (first, *below)]
    odd = bool(names and below) and respelled[0] and not any(respelled[1:]) and all(map(is_text, first))
    recurs = role == "labels" and first[-1] in table.cells[1:, -1]
    return None if (odd and not recurs) or all(word(cell) in words for cell in first) else False


def _is_symmetric(cells: np.ndarray) -> bool:
    source, target = cells[:, 0], cells[:, min(1, cells.shape[1] - 1)]
    return np.array_equal(np.sort(source + " " + target), np.sort(target + " " + source))


def _over_numbers(table: Table) -> bool | None:
    """Whether row 0 heads a table of numbers, or None if it may."""
    first, *below = table.cells[:TOP_ROWS].tolist()
    if _lead(first, below, Lookup([])) > 0:
        return True
    if not below or not (_counts(first) or _is_scale(table.cells)):
        return False
    pairs = list(zip(first, below[0], strict=True))
    if table.layout.missing and not first[0] and is_number(below[0][0]) and not is_numbering(first[1:]):
        return None
    if first[0] in _CORNERS or any(is_text(cell) and is_number(under) for cell, under in pairs):
        return True
    over_fractions = not any(under.isdecimal() for cell, under in pairs if is_number(cell))
    return (is_numbering(first) and (len(first) > 3 or (len(first) > 1 and over_fractions))) or None


def _counts(row: list[str]) -> bool:
    """Whether a row's numbers count up by one: from 0, or from anywhere after an empty corner."""
    numbers, corner = [cell for cell in row if is_number(cell)], row[0] in _CORNERS
    start = int(numbers[0]) if corner and numbers and numbers[0].isdecimal() and len(numbers[0]) < 9 else 0
    return (corner or bool(numbers)) and numbers == [*map(str, range(start, start + len(numbers)))]


def _is_scale(cells: np.ndarray, *, surely: bool = False) -> bool:
    """Whether row 0 rises or falls like years or wavelengths, and is unlike the rows below."""
    if len(cells) < 2 + surely:
        return False
    top = cells[:TOP_ROWS, [is_number(cell) for cell in cells[0]]]
    top = np.where(top == "", "0", top)
    read = (to_floats(top, mark) for mark in ".," if top.size)
    if (values := next((values for values in read if values is not None), None)) is None:
        return False
    steps, whole, width = np.diff(values), (values % 1 == 0), values.shape[1]
    ordered: np.ndarray = np.logical_or((steps > 0).all(axis=1), (steps < 0).all(axis=1))
    years = np.asarray((whole & (values >= 1800) & (values <= 2100)).all(axis=1))
    far = width > 1 and values[0].min() > max(99, 5 * abs(values[1:]).max())
    even = whole.all(axis=1) & (steps == steps[:, :1]).all(axis=1) & ordered
    unlike = (
        (width > 2 and even[0] and not even[1:].any())
        or (width > 7 and not ordered[1:].any())
        or (width > 1 and np.strings.isdecimal(top[0]).all() and len(top) > 3 and not whole[1:].any())
    )
    return bool(ordered[0] and (far or (years[0] and not years[1:].any()) or (unlike and not surely)))


def _lead(first: list[str], below: list[list[str]], nodes: Lookup) -> int:
    """How many more cells look like headings, text above numbers or nodes, than like data."""
    lead = 0
    for cell, *column in zip(first, *below, strict=True):
        if cell in nodes or is_number(cell) or (not column and _is_figure(cell)):
            lead -= 1
        elif is_text(cell):
            over_data = not column or any(other in nodes or _is_figure(other) for other in column[:2])
            lead += 1 if over_data else -(cell in column and len(nodes.names) > 0)
    return lead


def _is_figure(cell: str) -> bool:
    return is_number(cell) or bool(SPELLED_NUMBER.fullmatch(cell))
