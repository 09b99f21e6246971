"""Workbooks, Parquet and NetworkX's formats, each read by the library that owns it."""

import io
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from uamp.errors import UampError
from uamp.io.user_files.files import check_unpacked, format_of, parsing, read_bytes

NETWORKS = {".graphml": "graphml", ".gml": "gml", ".gexf": "gexf", ".net": "pajek", ".adjlist": "adjlist"}
ADJACENCY_LIST = "The name of an adjacency list must end in .adjlist"


def read_network(path: Path) -> Any:
    import networkx as nx

    # An adjacency list does not say whether it is directed, so its edges are taken as listed.
    options = {"create_using": nx.MultiDiGraph} if format_of(path) == ".adjlist" else {}
    with parsing(path):
        return getattr(nx, f"read_{NETWORKS[format_of(path)]}")(io.BytesIO(read_bytes(path)), **options)


def plain_edge_list(text: str) -> str:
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


def _node_attributes(path: Path) -> str:
    network = read_network(path)
    attributes = [about for _, about in network.nodes(data=True)]
    return pd.DataFrame(attributes, pd.Index([*map(str, network)], name="node"), dtype=object).to_csv()


def _workbook(path: Path) -> str:
    with parsing(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    if len(filled := [name for name, sheet in sheets.items() if sheet.size]) > 1:
        raise UampError(f"{path} has the sheets {', '.join(filled)}: save each as a file of its own")
    return "".join(sheets[name].to_csv(header=False, index=False) for name in filled)


def _parquet(path: Path) -> str:
    with parsing(path):
        frame = pd.read_parquet(path)
    return frame.to_csv(index=not frame.index.equals(pd.RangeIndex(len(frame))))


AS_CSV: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys(NETWORKS, _node_attributes),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], _workbook),
    ".parquet": _parquet,
}
