"""The inputs of cases/files: each gives its right result, or a message that names the flag for it."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uamp
from uamp.cli import inputs as cli_data
from uamp.cli.main import main

CASES = Path(__file__).parents[2] / "cases/files"
PAIRS = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (4, 5)]
EDGES = sorted([*PAIRS, *(pair[::-1] for pair in PAIRS)])
FEATURES = [
    [0.35, 0.82, 0.33],
    [-1.3, 0.91, 0.45],
    [-0.54, 0.58, 0.36],
    [0.29, 0.03, 0.55],
    [-0.74, -0.16, -0.48],
    [0.6, 0.04, -0.29],
]
BITS = [[1, 1, 1], [0, 1, 1], [0, 1, 1], [1, 1, 1], [0, 0, 0], [1, 1, 0]]
LABELS = [0, 1, 1, 0, 0, 1]
TWO_FILES = "--edges edges.csv --features features.csv"
ONE_TABLE = "--edges edges.csv --features nodes.csv --labels nodes.csv"
LINQS = "--edges g.cites --features g.content --no-header edges"
NEO4J = "--edges rels.csv --features nodes.csv --labels nodes.csv"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a copy of the folder. It gives the data that was read, and the notices."""
    monkeypatch.chdir(tmp_path)
    seen = []
    monkeypatch.setattr(
        cli_data.summary,
        "show_data",
        lambda _, labels, inputs: seen.append(replace(inputs["x"], labels=labels)),
    )

    def command(folder, line):
        shutil.copytree(CASES / folder, tmp_path, dirs_exist_ok=True)
        main(shlex.split(line))
        return seen[-1], capsys.readouterr().err

    return command


@pytest.fixture
def train(run):
    return lambda folder, flags: run(folder, f"train {flags} --undirected --epochs 1 --test-share 0")


@pytest.fixture
def propagate(run):
    """With a model of two features."""
    uamp.save_model(uamp.GCN.from_weights([(np.eye(2), None)]), "two.safetensors")
    given = f"propagate {TWO_FILES} --model two.safetensors --noise-std 0 --out moments.npz"
    return lambda folder, flags="": run(folder, f"{given} {flags}")


def edges_of(data):
    return sorted(map(tuple, data.graph.edges.tolist()))


@pytest.mark.parametrize(
    ("folder", "flags", "features", "classes"),
    [
        ("mask-column-as-feature", ONE_TABLE, FEATURES, "01"),
        ("gephi-label-column", f"{ONE_TABLE} --label-column group", FEATURES, "xy"),
        ("neo4j-id-header", f"{NEO4J} --id-column treeId:ID", FEATURES, "AB"),
        ("graphml", "--edges graph.graphml --features features.csv --labels labels.csv", FEATURES, "01"),
        (
            "gzipped-csv",
            "--edges edge.csv.gz --features node-feat.csv.gz --labels node-label.csv.gz --no-header edges",
            FEATURES,
            "01",
        ),
        ("linqs-numeric-label", f"{LINQS} --labels labels.csv --id-column 1 --drop-columns 5", BITS, "01"),
        ("linqs-numeric-label", f"{LINQS} --id-column 1 --label-column 5", BITS, "01"),
        (
            "linqs-content",
            f"{LINQS} --id-column 1 --label-column -1 --classes red,blue",
            BITS,
            ["red", "blue"],
        ),
    ],
)
def test_a_published_layout_gives_the_graph(train, folder, flags, features, classes):
    data, _ = train(folder, flags)
    assert (edges_of(data), data.features.tolist(), data.labels.tolist()) == (EDGES, features, LABELS)
    assert list(data.class_names) == list(classes)


@pytest.mark.parametrize(
    ("folder", "flags", "message"),
    [
        ("linqs-numeric-label", f"{LINQS} --labels labels.csv", "--drop-columns 5.*--id-column 1"),
        ("linqs-content", f"{LINQS} --labels g.content", "--id-column 1 and --label-column -1"),
        ("linqs-content", f"{LINQS} --labels g.cites", "--id-column.*--label-column"),
        ("gephi-label-column", ONE_TABLE, "a class of its own, such as 'ash'.*--label-column"),
        ("neo4j-id-header", NEO4J, "no node '10'. --id-column"),
        ("json-features", "--edges edges.csv --features features.json --labels labels.csv", "is JSON.*npy"),
        ("long-features", f"{TWO_FILES} --labels labels.csv", "a long table.*pivot"),
    ],
)
def test_a_stop_names_the_way_on(train, folder, flags, message):
    with pytest.raises(SystemExit, match=message):
        train(folder, flags)


def test_the_labels_column_is_no_feature(train):
    data, _ = train("label-as-feature", ONE_TABLE)
    assert (data.feature_names, data.labels.tolist()) == (["a", "b"], [0, 1, 1, 0])


def test_tuples_name_a_grids_nodes(train):
    data, _ = train("tuple-node-names", "--edges grid.edgelist --features nodes.csv --labels nodes.csv")
    steps = np.diff(np.array(np.divmod(data.graph.edges, 3)), axis=2)
    assert (data.graph.num_nodes, np.abs(steps).sum(axis=0).ravel().tolist()) == (6, [1] * 14)


def test_classes_that_differ_in_case_are_merged_aloud_or_kept_apart(train, caplog):
    data, _ = train("classes-by-case", f"{TWO_FILES} --labels labels.csv --classes AA,Aa,aa --first-node 0")
    assert data.labels.tolist() == [0, 1, 2, 1, 0]
    assert "one class" not in caplog.text
    assert uamp.read_data("edges.csv", "features.csv", "labels.csv", first_node=0).class_names == ["AA"]
    assert "'AA', 'Aa', 'aa' for one class. If not, list all classes in `classes=`" in caplog.text


@pytest.mark.parametrize(
    ("flags", "nodes", "notice"),
    [
        ("list.csv", [0, 3, 4], "chose node 0; if that line is a header, give --header nodes"),
        ("list.csv --header nodes", [3, 4], ""),
        ("mask.csv", [4, 2], "column 'test' marks"),
        ("subset.csv --nodes-column 1", [0, 1, 2], ""),
        ("subset.csv --nodes-column degree", [1, 2, 3], ""),
    ],
)
def test_what_pandas_writes_chooses_its_nodes(propagate, flags, nodes, notice):
    _, notices = propagate("pandas-nodes", f"--first-node 0 --nodes {flags}")
    assert np.load("moments.npz")["nodes"].tolist() == nodes
    assert notice in notices


@pytest.mark.parametrize(
    ("folder", "flag", "edges"),
    [
        ("pandas-edges", "--no-header edges", [(0, 1), (1, 2), (2, 3), (3, 4)]),
        ("pandas-edges", "--header edges --first-node 0", [(1, 2), (2, 3), (3, 4)]),
        ("one-based", "--first-node 0", [(1, 2), (2, 3), (3, 4)]),
        ("one-based", "--first-node 1", [(0, 1), (1, 2), (2, 3)]),
    ],
)
def test_edges_with_two_readings_need_a_flag(propagate, folder, flag, edges):
    with pytest.raises(SystemExit, match=" ".join(flag.split()[:2])):
        propagate(folder)
    assert edges_of(propagate(folder, flag)[0]) == edges


def test_a_point_before_three_digits_needs_a_flag(propagate):
    with pytest.raises(SystemExit, match=r"column 'income' has '1\.200'.*--decimal"):
        propagate("thousands-point")
    for mark, incomes in {",": [1200, 34500, 950, 800], ".": [1.2, 34.5, 950, 800]}.items():
        data, notices = propagate("thousands-point", f"--decimal {mark}")
        assert (data.features[:, 0].tolist(), "income" in notices) == (incomes, False)


def test_names_that_look_like_comments_keep_their_rows(tmp_path, caplog):
    folder = CASES / "names-like-comments"
    graph = uamp.read_data(folder / "edges.csv", folder / "features.csv").graph
    assert ["".join(edge) for edge in graph.names_of(graph.edges)] == ["x#", "#y", "%x", "yx"]
    (edges := tmp_path / "edges.csv").write_text("x,y\n# 5,x\n")
    assert uamp.read_data(edges, folder / "quoted-names.csv").graph.names.tolist() == [
        "x",
        "# 5",
        "% fat",
        "y",
    ]
    assert "skipped line 2, '# 5,x', as a comment. If it is a row" in caplog.text


@pytest.mark.parametrize(
    ("folder", "flags"),
    [
        ("matrix-market", "--edges graph.mtx --features features.csv --model model.safetensors"),
        ("gnn-benchmark-npz", "--edges g.npz --features g.npz --labels g.npz --model model.safetensors"),
    ],
)
def test_a_model_gives_the_expected_logits(run, folder, flags):
    run(folder, f"propagate {flags} --noise-std 0")
    expected = pd.read_csv("expected_logits.csv").to_numpy()[:, -2:]
    np.testing.assert_allclose(np.load("moments.npz")["mean"], expected, atol=1e-5)


def test_a_saved_data_object_is_named_with_a_conversion_that_works(train):
    torch = pytest.importorskip("torch")
    geometric = pytest.importorskip("torch_geometric")
    with pytest.raises(SystemExit, match=r"a saved Data object.*savez\('data.npz', \*\*data.to_dict\(\)\)"):
        train("pyg-data-pt", "--edges data.pt --features data.pt --labels data.pt")
    saved = geometric.data.Data(torch.tensor(FEATURES), torch.tensor(EDGES).T, y=torch.tensor(LABELS))
    np.savez("data.npz", **saved.to_dict())
    data = uamp.read_data("data.npz", "data.npz", "data.npz")
    assert (edges_of(data), data.labels.tolist()) == (EDGES, LABELS)
