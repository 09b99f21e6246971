"""Whether a table's first row is a header."""

from collections.abc import Collection
from dataclasses import replace

from uamp._util.lookup import Lookup
from uamp.errors import notice
from uamp.graphs.graph import Graph
from uamp.io.user_files.tables.numbers import is_number, is_text
from uamp.io.user_files.tables.table import TOP_ROWS, Table, word

_CORNERS = ("", "#", "%")  # The headings that a row index may have.


def headed(table: Table, role: str, words: Collection[str], graph: Graph | None = None) -> Table:
    """Split off the header, if any. `words` are its usual headings; pass `graph` if cells name nodes."""
    stated, nodes = table.layout.has_header(role), graph.lookup() if graph else Lookup([])
    row = None if stated is False else _row_with_headings(table, words, nodes)
    if row is None and stated is None:
        extra_rows = len(table.cells) - graph.num_nodes if graph and role != "edges" else None
        stated, doubtful = _by_content(table, nodes, extra_rows)
        if doubtful or all(word(cell) in words for cell in table.cells[0]):
            taken, flag = ("the header", "no_header") if stated else ("data", "header")
            notice(
                f"{table.path}: took line {table.lines[0]} for {taken}; if it is not, give `{flag}={role}`"
            )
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


def _by_content(table: Table, nodes: Lookup, extra_rows: int | None) -> tuple[bool, bool]:
    """Whether row 0 is a header, and whether that is in doubt. `extra_rows` is rows minus nodes."""
    first, *below = table.cells[:TOP_ROWS].tolist()
    numbers = [cell for cell in first if is_number(cell)]
    start = int(numbers[0]) if numbers and numbers[0].isdecimal() and len(numbers[0]) < 9 else -1
    # pandas numbers the columns that have no names, and years count up too.
    counts = bool(below) and numbers == [*map(str, range(start, start + len(numbers)))]
    over_node = bool(below) and below[0][0] in nodes and bool(extra_rows or is_text(below[0][0]))
    if table.width == 1 and (
        (extra_rows == 1 and (is_text(first[0]) or first == ["0"]))
        or (first == ["0"] and over_node and "0" not in nodes)
    ):
        return True, True
    if _lead_of_headings(first, below, nodes) > 0 or (
        counts and first[0] in _CORNERS and first[0] not in nodes
    ):
        return True, bool(first[0]) and len(nodes.names) > 0
    if len(nodes.names) or not counts:
        return False, counts and first[0] == "0" and extra_rows != 0
    if len(numbers) > 1 and any(is_text(a) and is_number(b) for a, b in zip(first, below[0], strict=True)):
        return True, False
    usual = start == 0 or start > 1000
    unlike = len(numbers) > 3 or not all(cell.isdecimal() for cell in below[0] if is_number(cell))
    is_header = usual and unlike and len(numbers) > 1
    return is_header, (usual or (unlike and len(numbers) > 1)) and not (is_header and table.width > 8)


def _lead_of_headings(first: list[str], below: list[list[str]], nodes: Lookup) -> int:
    """How many more cells look like headings, text above numbers or nodes, than like data."""
    lead = 0
    for cell, *column in zip(first, *below, strict=True):
        if cell in nodes or is_number(cell):
            lead -= 1
        elif is_text(cell):
            over_data = not column or any(other in nodes or is_number(other) for other in column[:2])
            lead += 1 if over_data else -(cell in column and len(nodes.names) > 0)
    return lead
