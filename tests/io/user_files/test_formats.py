"""What each format's own library writes is read back."""

import bz2
import gzip
import lzma
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
from scipy import sparse

import uamp
from uamp.io.user_files import files

NODES = pd.DataFrame({"node": list("pqrs"), "a": [0.5, 1, 2, 3], "b": [4, 5, 6, 0.25], "label": list("mnnm")})
FEATURES, LABELS = NODES[["a", "b"]].to_numpy(), np.array([0, 1, 1, 0])
ADJACENCY = np.array([[0, 2, 0, 0], [0, 0, 0.5, 1], [3, 0, 0, 0], [0, 0, 0, 0]])


@pytest.fixture(autouse=True)
def among_plain_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NODES.to_csv("nodes.csv", index=False)
    np.save("edges.npy", ADJACENCY)


def assert_read(edges, features, labels, adjacency=ADJACENCY):
    data = uamp.read_data(edges, features, labels)
    assert np.array_equal(data.graph.listed_adjacency().toarray().T, adjacency)
    assert np.array_equal(data.features, FEATURES)
    assert np.array_equal(data.labels, LABELS)


def network(kind):
    graph = nx.relabel_nodes(
        nx.from_numpy_array(ADJACENCY, create_using=kind), dict(enumerate(NODES["node"]))
    )
    nx.set_node_attributes(graph, NODES.set_index("node").rename(columns={"label": "y"}).to_dict("index"))
    return graph


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph])
@pytest.mark.parametrize("name", ["g.graphml", "g.graphml.gz", "g.gml", "g.gexf", "g.net"])
def test_a_graph_file_gives_its_edges_and_attributes(name, kind):
    suffix, graph = name.split(".")[1], network(kind)
    table = "nodes.csv" if suffix in ("net", "gexf") else name
    getattr(nx, "write_" + suffix.replace("net", "pajek"))(
        kind(graph.edges(data=True)) if table != name else graph, name
    )
    assert_read(name, table, table, ADJACENCY if kind is nx.DiGraph else ADJACENCY + ADJACENCY.T)


def test_an_adjacency_list_is_taken_as_listed():
    nx.write_adjlist(network(nx.DiGraph), "g.adjlist")
    assert_read("g.adjlist", "nodes.csv", "nodes.csv", ADJACENCY > 0)
    nx.write_adjlist(network(nx.DiGraph), "g.txt")
    with pytest.raises(ValueError, match=r"adjacency list.*\.adjlist"):
        uamp.read_data("g.txt", "nodes.csv")


@pytest.mark.parametrize("form", [sparse.coo_array, np.array])
def test_matrix_market_and_matlab_hold_dense_or_sparse_matrices(form):
    for name, array in {"a": ADJACENCY, "x": FEATURES, "y": LABELS[:, None]}.items():
        scipy.io.mmwrite(f"{name}.mtx", form(array))
    assert_read("a.mtx", "x.mtx", "y.mtx")
    scipy.io.savemat("g.mat", {"Network": form(ADJACENCY), "Attributes": form(FEATURES), "Label": LABELS})
    assert_read("g.mat", "g.mat", "g.mat")


def test_a_matrix_beside_ids_in_another_order_gets_a_notice(caplog):
    NODES.assign(node=[2, 1, 4, 3]).to_csv("nodes.csv", index=False)
    uamp.read_data("edges.npy", "nodes.csv")
    assert "whose ids count in another order" in caplog.text


def test_tensors_are_read_like_arrays():
    tensors = {"adj": ADJACENCY, "x": np.ascontiguousarray(FEATURES), "y": LABELS}
    safetensors.numpy.save_file(tensors, "g.safetensors")
    assert_read("g.safetensors", "g.safetensors", "g.safetensors")
    torch = pytest.importorskip("torch")
    torch.save({key: torch.tensor(array) for key, array in tensors.items()}, "g.pt")
    torch.save(torch.tensor(FEATURES, requires_grad=True), "x.pt")
    assert_read("g.pt", "x.pt", "g.pt")


@pytest.mark.parametrize("name", ["n.csv.gz", "n.csv.bz2", "n.csv.xz", "n.xlsx", "n.parquet"])
def test_a_table_may_be_compressed_or_binary(name):
    if name.endswith("parquet"):
        pytest.importorskip("pyarrow")
    getattr(NODES.set_index("node"), "to_" + name.split(".")[1].replace("xlsx", "excel"))(name)
    assert_read("edges.npy", name, name)


def test_a_missing_reader_is_named(monkeypatch, tmp_path):
    for module in ("pyarrow", "pyarrow.parquet", "fastparquet"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "n.parquet").touch()
    with pytest.raises(ValueError, match=r"(?s)needs another package.*pyarrow"):
        uamp.read_data("edges.npy", "n.parquet")


def test_a_workbook_with_two_tables_is_refused():
    with pd.ExcelWriter("n.xlsx") as workbook:
        for sheet in ("2019", "2020"):
            NODES.to_excel(workbook, sheet_name=sheet)
    with pytest.raises(ValueError, match="has the sheets 2019, 2020"):
        uamp.read_data("edges.npy", "n.xlsx")


@pytest.mark.parametrize("suffix", ["csv.gz", "mtx", "mat", "graphml", "gml", "xlsx", "npz"])
def test_a_file_of_another_format_than_its_name_is_called_damaged(tmp_path, suffix):
    (tmp_path / f"e.{suffix}").write_text("source,target\np,q\n")
    with pytest.raises(ValueError, match=f"e.{suffix} is damaged"):
        uamp.read_data(f"e.{suffix}", "nodes.csv")


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_the_limit_holds_for_the_unpacked_size(tmp_path, monkeypatch, suffix, packer):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    (tmp_path / f"e.csv.{suffix}").write_bytes(packer.compress(b"p,q\n" * 251))
    with pytest.raises(ValueError, match="unpacks to more than the limit"):
        uamp.read_data(f"e.csv.{suffix}", "nodes.csv")


def test_sizes_in_a_header_and_indices_in_csr_parts_are_checked(tmp_path):
    (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n4 4 {10**12}\n")
    with pytest.raises(ValueError, match="the limit is 200,000,000"):
        uamp.read_data("a.mtx", "nodes.csv")
    np.savez("g.npz", adj_data=[1], adj_indices=[9], adj_indptr=[0, 1, 1, 1, 1], adj_shape=[4, 4])
    with pytest.raises(ValueError, match="is damaged"):
        uamp.read_data("g.npz", "nodes.csv")
