import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import uamp
from uamp.cli.main import main
from uamp.datasets.public_graph_sets import read_graph_set
from uamp.datasets.synthetic import random_graphs

TU = {
    "A": "1, 2\n2, 1\n2, 3\n3, 2\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n1\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "node_labels": "0\n2\n0\n1\n1\n",
}
SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", " \n\n"),
    "comment": lambda text: "# My graphs\n" + text.rstrip(),
}


def write_tu(folder, change=lambda text: text, **parts):
    folder.mkdir(exist_ok=True)
    for part, text in (TU | parts).items():
        if text is not None:
            (folder / f"X_{part}.txt").write_bytes(change(text).encode())
    return folder


def write_graph6(path, graphs, header=False):
    path.write_bytes(b"".join(nx.to_graph6_bytes(graph, header=header) for graph in graphs))
    return path


@pytest.mark.parametrize("saved", SAVED)
def test_graph6_gives_the_graphs_that_networkx_wrote(tmp_path, saved):
    graphs = [nx.gnp_random_graph(size, 0.3, seed=size) for size in (1, 2, 4, 5, 9, 62, 63, 130)]
    path = write_graph6(tmp_path / "a.g6", graphs, header=saved == "windows")
    path.write_bytes(SAVED[saved](path.read_text()).encode())
    for ours, graph in zip(uamp.read_graph6(path), graphs, strict=True):
        np.testing.assert_array_equal(ours.adjacency().toarray(), nx.to_numpy_array(graph))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Bw\nDQ\n", "line 2: a graph6 string for 5 nodes has 3 characters, not 2"),
        (b"~~~~~~~~\n", "for 68,719,476,735 nodes"),
        (b"Bx\n", "bits are set past"),
        (b":Fa@x^\n", "this is sparse6"),
        (b"&DI?AO?\n", "this is digraph6"),
        (b"0,1\n1,2\n", "line 1: graph6 has no character '0'"),
        (b"PK\x03\x04\0\0", "has NUL characters"),
        (b"?\n", "no nodes"),
        (b"\n\n", "holds no graph"),
    ],
)
def test_a_malformed_graph6_file_is_refused_by_its_line(tmp_path, content, message):
    (tmp_path / "a.g6").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        main(["wl", str(tmp_path / "a.g6")])


def test_the_command_reports_what_is_told_apart_and_never_says_isomorphic(tmp_path, capsys):
    graphs = [nx.cycle_graph(6), nx.path_graph(3), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))]
    path = str(write_graph6(tmp_path / "a.g6", graphs))
    main(["wl", path, "--out", str(tmp_path / "classes.csv")])
    output = capsys.readouterr().out
    assert "told apart:  2 of 3 pairs" in output
    assert " 1, 3\n" in output
    assert "isomorphic" not in output
    assert pd.read_csv(tmp_path / "classes.csv")["class"].tolist() == [0, 1, 0]
    main(["wl", path, "-k", "3"])
    assert "3 of 3 pairs" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="error: --k is limited to 8"):
        main(["wl", path, "--k", "9"])


@pytest.mark.parametrize("change", [*SAVED.values(), lambda text: text.replace(", ", "\t")])
def test_a_tu_dataset_reads_alike_from_a_folder_and_a_zip(tmp_path, change):
    folder = write_tu(tmp_path / "X", change)
    for source in (folder, shutil.make_archive(tmp_path / "X", "zip", tmp_path, "X")):
        data = uamp.read_tu(source)
        assert (data.sizes.tolist(), data.labels.tolist()) == ([3, 2], [1, 0])
        assert data.features.tolist() == np.eye(3)[[0, 2, 0, 1, 1]].tolist()
        assert [graph.edges.tolist() for graph in data.graphs()] == [
            [[0, 1], [1, 0], [1, 2], [2, 1]],
            [[0, 1], [1, 0]],
        ]


def test_mixed_nodes_are_sorted_and_edges_made_simple_and_degrees_stand_in_for_labels(tmp_path, caplog):
    parts = {"A": "1,3\n1,3\n3,5\n3,3\n", "graph_indicator": "1\n2\n1\n2\n1\n", "node_labels": None}
    data = uamp.read_tu(write_tu(tmp_path, **parts, node_attributes="10\n20\n30\n40\n50\n"), attributes=True)
    assert data.features.tolist() == [
        [0, 1, 0, 10],
        [0, 0, 1, 30],
        [0, 1, 0, 50],
        [1, 0, 0, 20],
        [1, 0, 0, 40],
    ]
    assert data.adjacency.sum() == 4
    assert "listed one way only" in caplog.text


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"A": None}, "no file NAME_A.txt"),
        ({"A": "1, 2\n0, 1\n"}, "X_A.txt, line 2: the nodes are 1 to 5"),
        ({"A": "1, 2\n3, 4\n"}, "line 2: this edge joins two graphs"),
        ({"A": "1, 2\n2, 1\n2\n"}, "line 3: column 2 is empty"),
        ({"A": "1, 2, 1\n"}, "two numbers in each line"),
        ({"A": "1, 2.5\n"}, "whole number"),
        ({"graph_labels": "1\n"}, "line 4: the graphs that have a label are 1 to 1"),
        ({"graph_labels": "1\n1\n2\n"}, "gives graph 3 no node"),
        ({"node_labels": "1\n"}, "has 1 rows, and there are 5 nodes"),
        ({"node_labels": "1\n1\n1\n1\n99999999\n"}, "one-hot features up to 99,999,999"),
        ({"copy_A": "1, 2\n"}, "more than one dataset"),
    ],
)
def test_a_malformed_tu_dataset_is_refused(tmp_path, parts, message):
    with pytest.raises(ValueError, match=message):
        uamp.read_tu(write_tu(tmp_path, **parts))


def test_a_cut_zip_is_refused(tmp_path):
    archive = tmp_path / shutil.make_archive(tmp_path / "X", "zip", write_tu(tmp_path / "X"))
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(ValueError, match="whole, open zip file"):
        uamp.read_tu(archive)


@pytest.mark.parametrize(
    ("name", "counts", "classes"),
    [
        ("MUTAG", (3371, 3721, 4, 7), [63, 125]),
        ("PROTEINS", (43471, 81044, 25, 3), [663, 450]),
        ("IMDB-BINARY", (19773, 96531, 135, 136), [500, 500]),
        pytest.param("IMDB-MULTI", (19502, 98903, 88, 89), [500] * 3, marks=pytest.mark.slow),
        pytest.param("COLLAB", (372474, 12286079, 491, 492), [2600, 775, 1625], marks=pytest.mark.slow),
    ],
)
def test_the_public_datasets_have_their_known_counts(mirror, name, counts, classes):
    data = read_graph_set(name.lower(), next(mirror.rglob(f"{name}.zip")))
    assert (data.sizes.sum(), data.adjacency.sum(dtype=float) / 2, data.max_degree, data.width) == counts
    assert np.bincount(data.labels).tolist() == classes


def test_random_graphs_have_their_edge_probabilities_and_unit_features():
    data = random_graphs(graphs=40, nodes=30, features=4, blocks=2, within=0.6, between=0.1, seed=0)
    mean = np.mean([graph.adjacency().toarray() for graph in data.graphs()], axis=0)
    assert [mean[:15, :15].sum() / (15 * 14), mean[:15, 15:].mean()] == pytest.approx([0.6, 0.1], abs=0.03)
    np.testing.assert_allclose(np.linalg.norm(data.features, axis=1), 1)
