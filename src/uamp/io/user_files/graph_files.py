"""The nodes and edges in a graph file, each with their attributes."""

import io
import re
import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from uamp.errors import UampError
from uamp.io.user_files.files import check_entries, decoded, format_of, parsing, read_bytes
from uamp.io.user_files.tables.numbers import is_number
from uamp.io.user_files.tables.table import WEIGHT_WORDS, word

NETWORKS = (".graphml", ".gml", ".gexf", ".net", ".adjlist")


def node_frame(path: Path) -> pd.DataFrame:
    network = _network(path)
    attributes = [network.graph.get("node_default", {}) | about for _, about in network.nodes(data=True)]
    return pd.DataFrame(attributes, pd.Index([*map(str, network)], name="node"), dtype=object)


def edge_frame(path: Path) -> pd.DataFrame:
    """An undirected edge gets a row for each direction, and an edge without a weight gets 1."""
    network = _network(path)
    edges, defaults = list(network.edges(data=True)), network.graph.get("edge_default", {})
    edges += [(v, u, about) for u, v, about in edges if u != v and not network.is_directed()]
    rows = [defaults | about | {"source": str(u), "target": str(v)} for u, v, about in edges]
    frame = pd.DataFrame(rows or {"source": [], "target": []}, dtype=object)
    frame = frame[["source", "target", *frame.columns.drop(["source", "target"])]]
    if format_of(path) == ".gml" and not any(word(name) in WEIGHT_WORDS for name in frame):
        frame = frame.rename(columns={"value": "weight"})
    weights = [name for name in frame if word(name) in WEIGHT_WORDS]
    return frame.assign(**{name: frame[name].where(frame[name].notna(), 1) for name in weights})


def _network(path: Path) -> Any:
    import networkx as nx

    data, suffix = read_bytes(path), format_of(path)
    with parsing(path):
        if suffix == ".graphml":
            reader = nx.GraphMLReader()
            data = data.replace(b"<graphml>", f'<graphml xmlns="{reader.NS_GRAPHML}">'.encode())
            network = next(reader(string=data))
            keys, defaults = reader.find_graphml_keys(reader.xml)
            shared = {
                keys[key]["name"]: x for key, x in defaults.items() if keys[key]["for"] in (None, "all")
            }
            for kind in ("node_default", "edge_default"):
                network.graph[kind] |= shared
            return network
        if suffix == ".gexf":  # Older versions of NetworkX know only one name for the later formats.
            data = re.sub(rb"(www\.)?gexf\.net/1\.[23](draft)?", b"www.gexf.net/1.2draft", data)
            return nx.read_gexf(io.BytesIO(data))
        lines = decoded(path, data).split("\n")
        if suffix == ".gml":
            network = nx.parse_gml(lines, label=None)
            labels = nx.get_node_attributes(network, "label")
            return nx.parse_gml(lines) if len({*labels.values()}) == len(network) else network
        if suffix == ".net":
            return _pajek(path, [line.strip() for line in lines if line.strip()[:1] not in ("", "%")])
        # An adjacency list does not say whether it is directed, so its edges are taken as listed.
        return nx.parse_adjlist(filter(str.strip, lines), create_using=nx.MultiDiGraph)


def _pajek(path: Path, lines: list[str]) -> Any:
    """NetworkX reads only the vertices: it misreads lists of edges, and every section after the first."""
    import networkx as nx

    sections = [part.split("\n") for part in ("\n" + "\n".join(lines)).split("\n*")[1:]]
    (heading, *listed), *sections = [part for part in sections if not part[0].lower().startswith("network")]
    check_entries(path, 100 * (count := int(heading.lower().removeprefix("vertices").split()[0])))
    named = {line.split()[0]: line for line in listed if len(line.split()) > 1}
    vertices = [named.get(str(number), f"{number} {number}") for number in range(1, count + 1)]
    network = nx.parse_pajek([f"*vertices {count}", *vertices])
    if len(network) < count:
        raise UampError(f"{path} gives two vertices the same name")
    names = {number: name for name, number in network.nodes(data="id")}
    for heading, *rows in sections:
        kind = heading.split()[0].lower()
        for number, cells in enumerate(map(shlex.split, rows), 1):
            if kind in ("arcs", "edges"):
                edges = [(*cells[:2], float(cells[2]) if cells[2:] and is_number(cells[2]) else 1)]
            elif kind in ("arcslist", "edgeslist"):
                edges = [(cells[0], other, 1) for other in cells[1:]]
            elif kind == "matrix" and len(cells) == len(rows) == count:
                edges = [(str(number), str(v), float(x)) for v, x in enumerate(cells, 1) if float(x)]
            else:
                raise UampError(f"{path}: uamp cannot read the section *{heading}")
            edges += [(v, u, weight) for u, v, weight in edges if u != v and kind.startswith("edges")]
            network.add_weighted_edges_from((names.get(u, u), names.get(v, v), x) for u, v, x in edges)
    return network
