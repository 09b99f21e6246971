"""Brendan McKay's graph6 format: a line for each graph, with six bits to a character."""

from pathlib import Path

import numpy as np

from uamp._util.checks import check_file
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.user_files.files import check_entries, decoded, read_bytes

ZERO, LONG = 63, 63  # The character for six zero bits; the digit that announces a longer number.
OTHER_FORMATS = {
    ":": "sparse6",
    ";": "sparse6",
    ">>sparse6": "sparse6",
    "&": "digraph6",
    ">>digraph6": "digraph6",
}


def read_graph6(path: str | Path) -> list[Graph]:
    """A `Graph` for each line of a graph6 file. Blank lines, and lines that start with #, are skipped."""
    path = Path(path)
    check_file(path, "graph6")
    graphs, entries = [], 0
    for number, line in enumerate(decoded(path, read_bytes(path)).split("\n"), 1):
        text = line.strip().removeprefix(">>graph6<<").strip()
        if text and not text.startswith("#"):
            try:
                size, digits = _size_and_rest(text)
            except UampError as error:
                raise UampError(f"{path}, line {number}: {error}") from None
            check_entries(path, entries := entries + 4 * int(np.bitwise_count(digits).sum()))
            graphs.append(_graph(size, digits))
    if not graphs:
        raise UampError(f"{path} holds no graph")
    return graphs


def _size_and_rest(text: str) -> tuple[int, np.ndarray]:
    digits = np.frombuffer(text.encode(), np.uint8) - np.uint8(ZERO)
    if digits.max() >= 64:
        raise UampError(_foreign(text))
    marks = 0 if digits[0] != LONG else 2 if text.startswith("~~") else 1
    end = (1, 4, 8)[marks]
    size = sum(int(digit) << 6 * place for place, digit in enumerate(digits[marks:end][::-1]))
    bits = size * (size - 1) // 2
    if len(digits) != (length := end - (-bits // 6)):
        raise UampError(f"a graph6 string for {size:,} nodes has {length:,} characters, not {len(digits):,}")
    if not size:
        raise UampError("this graph has no nodes")
    if digits[-1] % (1 << -bits % 6):
        raise UampError(f"this is not graph6: bits are set past the last pair of its {size} nodes")
    return size, digits[end:]


def _foreign(text: str) -> str:
    for start, name in OTHER_FORMATS.items():
        if text.startswith(start):
            return f"this is {name}, and only graph6 can be read"
    letter = next(letter for letter in text if not "?" <= letter <= "~")
    return f"graph6 has no character {letter!r}: give one graph on each line, and start any other line with #"


def _graph(size: int, digits: np.ndarray) -> Graph:
    """Decode the bits, which stand for the node pairs (0, 1), (0, 2), (1, 2), (0, 3), ..."""
    pairs = np.flatnonzero(np.unpackbits(digits[:, None], axis=1)[:, 2:])
    first_pairs = np.arange(size).cumsum()  # Where the pairs of node 1, node 2, ... start.
    later = np.searchsorted(first_pairs, pairs, side="right")
    edges = np.column_stack([pairs - first_pairs[later - 1], later])
    return Graph(np.concatenate([edges, edges[:, ::-1]]), np.ones(2 * len(edges)), size)
