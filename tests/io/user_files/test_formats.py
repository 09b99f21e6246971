"""What each format's own library writes is read back."""

import bz2
import gzip
import lzma
import sys
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.io
from scipy import sparse

import uamp
from uamp.errors import TooLarge
from uamp.io.user_files import files

NODES = pd.DataFrame({"node": list("pqrs"), "a": [0.5, 1, 2, 3], "b": [4, 5, 6, 0.25], "label": list("mnnm")})
FEATURES, LABELS = NODES[["a", "b"]].to_numpy(), np.array([0, 1, 1, 0])
ADJACENCY = np.array([[0, 2, 0, 0], [0, 0, 0.5, 1], [3, 0, 0, 0], [0, 0, 0, 0]])


@pytest.fixture(autouse=True)
def among_plain_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NODES.to_csv("nodes.csv", index=False)
    np.save("edges.npy", ADJACENCY)


def assert_read(edges, features, labels, adjacency=ADJACENCY, **layout):
    data = uamp.read_data(edges, features, labels, **layout)
    assert np.array_equal(data.graph.listed_adjacency().toarray().T, adjacency)
    assert np.array_equal(data.features, FEATURES)
    assert np.array_equal(data.labels, LABELS)
    return data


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


def test_a_workbooks_sheet_is_named_for_all_inputs_or_for_each():
    source, target = ADJACENCY.nonzero()
    ends = NODES["node"].to_numpy()
    with pd.ExcelWriter("n.xlsx") as workbook:
        pd.DataFrame(["About these tables"]).to_excel(workbook, sheet_name="Read me")
        NODES.to_excel(workbook, sheet_name="Sites", index=False)
        links = pd.DataFrame({"from": ends[source], "to": ends[target], "weight": ADJACENCY[source, target]})
        links.to_excel(workbook, sheet_name="Links", index=False, startrow=2, startcol=1)
    for unsettled in ({}, {"sheet": "Towns"}):
        with pytest.raises(ValueError, match=r"has the sheets 'Read me', 'Sites', 'Links'.*`sheet=`"):
            uamp.read_data("edges.npy", "n.xlsx", **unsettled)
    for sheet in ("sites", 2):
        assert_read("edges.npy", "n.xlsx", "n.xlsx", sheet=sheet)
    assert_read("n.xlsx", "n.xlsx", "n.xlsx", sheet="Sites,edges:Links")


@pytest.mark.parametrize("name", ["n.xlsx", "n.parquet", "n.graphml"])
def test_typed_numbers_keep_their_values_whatever_the_decimal_mark(name):
    table = pd.DataFrame({"f": [1.234, 12.345, 2, 3], "g": ["0,5", "1.200", "7", "8"]}, list("pqrs"))
    if name == "n.graphml":
        graph = nx.Graph()
        graph.add_nodes_from(table.to_dict("index").items())
        nx.write_graphml(graph, name)
    elif name == "n.xlsx":
        table.to_excel(name)
    else:
        pytest.importorskip("pyarrow")
        table.to_parquet(name)
    found = uamp.read_data("edges.npy", name, decimal=",").features
    assert found.tolist() == [[1.234, 0.5], [12.345, 1200], [2, 7], [3, 8]]


def test_a_workbooks_title_and_comments_are_skipped():
    rows = [["Export of March"], [], ["site", "a", "b", "label"], *NODES.to_numpy().tolist(), ["# end"]]
    pd.DataFrame(rows).to_excel("n.xlsx", header=False, index=False)
    assert_read("edges.npy", "n.xlsx", "n.xlsx")


def test_parquets_column_names_are_never_a_row():
    pytest.importorskip("pyarrow")
    pd.DataFrame(FEATURES, columns=["0.5", "1"]).to_parquet("x.parquet")
    pd.DataFrame(np.c_[np.argwhere(ADJACENCY), ADJACENCY[ADJACENCY > 0]]).to_parquet("e.parquet")
    pd.DataFrame(LABELS).to_parquet("y.parquet")
    assert_read("e.parquet", "x.parquet", "y.parquet")
    pd.DataFrame().to_parquet("x.parquet")
    with pytest.raises(ValueError, match="is empty"):
        uamp.read_data("e.parquet", "x.parquet")


VERTICES = '% Towns\n*Network towns\n*Vertices 4\n1 "p"\n2 "q"\n3 "r"\n4 "s"\n'
GRAPHML = (
    '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="k" {} attr.type="double">{}</key>'
    '<graph edgedefault="directed"><edge source="p" target="q"><data key="k">2</data></edge>'
    '<edge source="q" target="s"/></graph></graphml>'
)
GEXF = (
    '<gexf xmlns="http://gexf.net/1.3" version="1.3"><graph defaultedgetype="directed"><nodes><node id="p"/>'
    '<node id="q"/></nodes><edges><edge id="0" source="p" target="q" weight="2"/></edges></graph></gexf>'
)
GML = 'graph [ directed 1 node [ id 7 label "p" ] node [ id 8 label "q" ] edge [ source 7 target 8 {} 2 ] ]'


def weights_in(name, text, **layout):
    Path(name).write_text(text)
    graph = uamp.read_data(name, "nodes.csv", **layout).graph
    return dict(zip(map("".join, graph.names_of(graph.edges)), graph.weights, strict=True))


@pytest.mark.parametrize(
    ("name", "text", "weights"),
    [
        ("g.net", VERTICES + "*Edgeslist\n1 2 4\n", {"pq": 1, "qp": 1, "ps": 1, "sp": 1}),
        (
            "g.net",
            VERTICES + "*Arcs\n3 1 0.5\n*Edges\n2 4\n*Arcslist\n1 2",
            {"rp": 0.5, "qs": 1, "sq": 1, "pq": 1},
        ),
        ("g.net", VERTICES + "*Matrix\n0 0.5 0 0\n" + "0 0 0 0\n" * 3, {"pq": 0.5}),
        ("g.graphml", GRAPHML.format('for="edge" attr.name="Weight"', ""), {"pq": 2, "qs": 1}),
        (
            "g.graphml",
            GRAPHML.format('for="edge" attr.name="weight"', "<default>5</default>"),
            {"pq": 2, "qs": 5},
        ),
        (
            "g.graphml",
            GRAPHML.format('for="all" attr.name="weight"', "<default>5</default>"),
            {"pq": 2, "qs": 5},
        ),
        ("g.graphml", '<graphml><graph><edge source="p" target="p"/></graph></graphml>', {"pp": 1}),
        ("g.gexf", GEXF, {"pq": 2}),
        ("g.gml", GML.format("value"), {"pq": 2}),
    ],
)
def test_a_graph_file_gives_the_edges_that_its_format_defines(name, text, weights):
    assert weights_in(name, text) == weights


def test_another_number_on_a_graph_files_edges_needs_a_flag():
    with pytest.raises(ValueError, match="`edge_columns='source','target','length'`"):
        weights_in("g.gml", GML.format("length"))
    assert weights_in("g.gml", GML.format("length"), edge_columns="source,target,length") == {"pq": 2}


def test_nodes_without_labels_go_by_their_numbers():
    NODES.assign(node=[1, 2, 3, 4]).to_csv("nodes.csv", index=False)
    assert weights_in("g.net", "*Vertices 4\n*Arcs\n4 2\n") == {"42": 1}
    assert weights_in("g.gml", "graph [ node [ id 4 ] node [ id 2 ] edge [ source 4 target 2 ] ]") == {
        "42": 1,
        "24": 1,
    }


@pytest.mark.parametrize("names", [["p", "q", "rr", "sss"], np.array(["p", "q", "rr", "sss"], object)])
def test_matlabs_vectors_and_names_are_lists(names):
    arrays = {
        "x": FEATURES,
        "y": LABELS,
        "edges": np.argwhere(ADJACENCY),
        "weights": ADJACENCY[ADJACENCY > 0],
    }
    scipy.io.savemat("g.mat", arrays | {"names": names})
    assert assert_read("g.mat", "g.mat", "g.mat").graph.names.tolist() == list(names)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_tensor_is_checked_and_stays_sparse():
    torch = pytest.importorskip("torch")
    for layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        arrays = {"adj": ADJACENCY, "x": FEATURES, "y": LABELS}
        torch.save(
            {key: torch.tensor(x).reshape(4, -1).to_sparse(layout=layout) for key, x in arrays.items()},
            "g.pt",
        )
        assert_read("g.pt", "g.pt", "g.pt")
    outside = torch.sparse_coo_tensor([[0], [4]], [1.0], (4, 4), check_invariants=False)
    rows = torch.sparse_csr_tensor([0, 9, 1, 1, 1], [1], [1.0], (4, 4), check_invariants=False)
    for wrong in (outside, rows):
        torch.save(wrong, "a.pt")
        with pytest.raises(ValueError, match="a sparse tensor with wrong indices"):
            uamp.read_data("a.pt", "nodes.csv")
    with pytest.raises(ValueError, match="must be a rectangular array"):
        uamp.IndependentNoise(outside)
    huge = torch.sparse_coo_tensor([[0], [999_999]], [1.0], (10**6, 10**6), check_invariants=True)
    torch.save({"adj": huge, "x": torch.ones(10**6, 1)}, "g.pt")
    assert uamp.read_data("g.pt", "g.pt").graph.edges.tolist() == [[0, 999_999]]
    torch.save(huge, "x.pt")
    with pytest.raises(ValueError, match="the limit is 200,000,000"):
        uamp.read_data("g.pt", "x.pt")
    with pytest.raises(TooLarge):
        uamp.IndependentNoise(huge)


def test_a_pytorch_that_unpickles_unsafely_is_refused(monkeypatch):
    torch = pytest.importorskip("torch")
    torch.save(torch.tensor(FEATURES), "x.pt")
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(ValueError, match=r"PyTorch 2\.9\.1.* upgrade it to 2\.10"):
        uamp.read_data("edges.npy", "x.pt")


def test_reading_takes_memory_for_the_file_and_not_for_the_limit():
    tracemalloc.start()
    try:
        files.read_bytes(Path("nodes.csv"))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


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
