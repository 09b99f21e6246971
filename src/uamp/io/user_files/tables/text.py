"""From a file to a table, through pandas' parser."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from uamp.errors import UampError
from uamp.io.user_files.files import check_entries, decoded, format_of, read_bytes
from uamp.io.user_files.graph_files import NETWORKS, edge_frame, node_frame
from uamp.io.user_files.layout import UNSTATED, Layout
from uamp.io.user_files.tables.lines import SPACES, Shape, rows_only, shape_of
from uamp.io.user_files.tables.table import Table
from uamp.io.user_files.tables.typed import WORKBOOKS, read_parquet, read_workbook, typed_table

BLOCK_CELLS = 2**20  # Python's own strings take many times an array's memory, so few are held at once.
ADJACENCY_LIST = "The name of an adjacency list must end in .adjlist"

_AS_TYPED = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
_UNCLOSED = "a quotation mark is not closed"


def read_table(path: Path, role: str = "", layout: Layout = UNSTATED) -> Table:
    """Every row that holds data, and the header if there is one."""
    if (suffix := format_of(path)) in NETWORKS:
        return typed_table(path, (edge_frame if role == "edges" else node_frame)(path), layout)
    if suffix in WORKBOOKS:
        return read_workbook(path, role, layout)
    if suffix == ".parquet":
        return read_parquet(path, layout)
    return parse_table(path, decoded(path, read_bytes(path)), layout)


def parse_table(path: Path, text: str, layout: Layout = UNSTATED) -> Table:
    """Parse `text` as a table. `path` is used only in messages."""
    if re.match("%+MatrixMarket", text):
        raise UampError(f"{path} is in the Matrix Market format, so its name must end in .mtx")
    shape = shape_of(text := _plain_edge_list(text))
    check_entries(path, shape.width * text.count("\n"))
    blocks = _blocks(path, rows_only(path, text, shape).encode(), shape)
    try:
        cells, lines = map(np.concatenate, zip(*blocks, strict=True))
    except pd.errors.ParserError as error:
        line = re.search(r"inside string starting at row (\d+)", str(error))
        raise UampError(f"{path}, line {line[1]}: {_UNCLOSED}" if line else f"{path}: {error}") from None
    return Table(path, cells, lines, range(1, cells.shape[1] + 1), shape.separator, layout).filled()


def _plain_edge_list(text: str) -> str:
    """Turn `write_edgelist` output into a table. NetworkX's reader fails on tuples and NumPy numbers."""
    if re.match(r"\([^()\n]*\) \(", text):
        text = re.sub(r"(?m)^(\(.*?\)) (\(.*?\))(?: |$)", r"\1\t\2\t", text)
    if not (first := re.match(r"[^\n{]+([ \t,;])\{(\}|'\w+': )", text)):
        return text
    weighted = "'weight': " in text

    def weight(attributes: re.Match[str]) -> str:
        found = re.search(r"'weight': (?:np\.\w+\()?([^,})]+)", attributes[0])
        return f"{first[1]}{found[1] if found else 1}" if weighted else ""

    return re.sub(first[1] + r"\{.*\}", weight, text)


def _blocks(path: Path, data: bytes, shape: Shape) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the cells and the line numbers of the non-empty rows, a block at a time."""
    separator, width, _ = shape
    # pandas may silently cut a row that is longer than the header, so give it a header as long as any row.
    spaced, mark = separator == SPACES, separator.encode()
    lengths = (len(row.split()) if spaced else row.count(mark) + 1 for row in io.BytesIO(data))
    longest, line = max(width, max(lengths, default=1)), 1
    check_entries(path, longest * data.count(b"\n"))
    source = io.BytesIO(mark.join(b"%d" % column for column in range(longest)) + b"\n" + data)
    rows = max(1, BLOCK_CELLS // longest)
    for frame in pd.read_csv(source, sep=r"\s+" if spaced else separator, chunksize=rows, **_AS_TYPED):
        cells = frame.to_numpy().astype(np.dtypes.StringDType())
        breaks = np.strings.count(cells, "\n").sum(axis=1)
        lines = line + np.arange(len(cells)) + np.cumsum(breaks) - breaks
        line += len(cells) + int(breaks.sum())
        for row in np.flatnonzero(breaks > 1):
            # A quoted cell may hold line breaks, but whole rows inside it mean an unclosed quotation mark.
            if np.strings.count(cells[row], separator).max() >= (breaks[row] - 1) * (width - 1):
                raise UampError(f"{path}, line {lines[row]}: {_UNCLOSED}")
        filled = (cells := np.strings.strip(cells)) != ""
        for row in np.flatnonzero(filled[:, width:].any(axis=1)):
            count = np.flatnonzero(filled[row])[-1] + 1
            problem = f"{count} cells, where the other rows have {width}" + f". {ADJACENCY_LIST}" * spaced
            raise UampError(f"{path}, line {lines[row]}: {problem}")
        yield cells[filled.any(axis=1), :width], lines[filled.any(axis=1)]
