import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import uamp
from reports import Page
from uamp.cli.main import main
from workflows import snakemake

torch = pytest.importorskip("torch")

EDGES = np.array([[2, 0], [0, 1], [3, 2], [1, 2], [3, 1]])
X = np.random.default_rng(0).normal(size=(4, 3))


class Links(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(3, 2).double()

    def forward(self, x, edge_index):
        return self.head(x[edge_index[0]] - 2 * x[edge_index[1]])


def run(line):
    main(line.split())


def test_results_about_edges_say_so(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    model = uamp.from_torch(Links().eval(), torch.tensor(X), torch.tensor(EDGES.T))
    problem, noise = (model, model.graph, X), uamp.IndependentNoise(0.1)
    results = uamp.propagate(*problem, noise), uamp.certify(*problem, noise), uamp.attack(*problem)
    for result in (*results, uamp.smooth(*problem, sigma=0.1, draws=100)):
        assert result.row_kind == result.to_frame().columns[0] == "edge"
        assert "of 5 edges" in repr(result)
    assert "of edge 4's" in repr(uamp.explain(*problem, noise, 4))

    uamp.save_model(model, "links.safetensors")
    pd.DataFrame(X, columns=list("uvw")).assign(node=list("abcd")).to_csv("x.csv", index=False)
    given = "--model links.safetensors --features x.csv --nodes 4,0"
    run(f"propagate {given} --noise-std 0.1 --table table.csv")
    assert "of 2 edges" in capsys.readouterr().out
    assert np.load("moments.npz")["row_kind"] == "edge"
    run(f"certify {given} --noise-std 0.1")
    run(f"attack {given}")
    for name in ("table", "radii", "attack"):
        table = pd.read_csv(f"{name}.csv")[["edge", "source", "target"]]
        assert table.to_numpy().tolist() == [[4, "d", "b"], [0, "c", "a"]]


class Grid(torch.nn.Module):
    """Linear, with a closed form: `x + sum over incoming edges of (2 x_source + lines @ LINE)`."""

    def forward(self, x, edge_index, lines):
        messages = 2 * x[edge_index[0]] + lines @ torch.tensor(LINE)
        return x.index_add(0, edge_index[1], messages)


LINE = np.array([[1.0, -1, 0], [0.5, 3, 2]])
NODES = "node,p,q,r\na,1,0,2\nb,0,3,1\nc,2,2,0\n"
LISTED = "source,target\nc,a\na,b\nb,c\n"
GRID = "--model grid.safetensors --edges edges.csv --features x=x.csv --features lines=lines.csv"
PAIRS, VALUES = np.array([[2, 0], [0, 1], [1, 2]]), np.array([[1.0, 2], [3, 5], [7, 0.5]])


def grid_outputs(pairs, values):
    x = np.array([[1.0, 0, 2], [0, 3, 1], [2, 2, 0]])
    return x + np.eye(3)[pairs[:, 1]].T @ (2 * x[pairs[:, 0]] + values @ LINE)


@pytest.fixture(scope="module")
def grid():
    x, lines = torch.tensor(X), torch.rand(len(EDGES), 2, dtype=torch.float64)
    return uamp.from_torch(Grid().eval(), x, torch.tensor(EDGES.T), lines, inputs={"x": x, "lines": lines})


@pytest.fixture
def files(grid, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uamp.save_model(grid, "grid.safetensors")

    def write(**texts):
        for name, text in ({"x": NODES, "edges": LISTED, "lines": "r,s\n1,2\n3,5\n7,0.5\n"} | texts).items():
            (tmp_path / f"{name}.csv").write_text(text)

    write()
    return write


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize(
    "lines",
    [
        "r,s\n1,2\n3,5\n7,0.5\n",
        "u,v\n1,2\n3,5\n7,0.5\n",
        "r,target,source,s\n7,c,b,0.5\n1,a,c,2\n3,b,a,5\n",
        "line,bus0,bus1,r,s\nL3,b,c,7,0.5\nL1,c,a,1,2\nL2,a,b,3,5\n",
        "b,c,7,0.5\nc,a,1,2\na,b,3,5\n",
    ],
)
def test_edge_features_and_their_noise_go_to_their_edges_on_another_graph(files, lines, undirected):
    files(lines=lines, std="source,target,std\na,b,0.3\nb,c,0\nc,a,0.1\n")
    run(f"propagate {GRID} --regression --noise-std lines=std.csv" + " --undirected" * undirected)
    pairs, copies = np.vstack([PAIRS, PAIRS[:, ::-1]][: 1 + undirected]), (1 + undirected, 1)
    stored = np.load("moments.npz")
    np.testing.assert_allclose(stored["mean"], grid_outputs(pairs, np.tile(VALUES, copies)))
    variance = np.eye(3)[pairs[:, 1]].T @ np.tile([[0.01], [0.09], [0]], copies)
    np.testing.assert_allclose(stored["node_cov"], variance[..., None] * (LINE.T @ LINE), atol=1e-12)


def test_one_file_may_hold_repeated_edges_with_their_features_and_a_path_may_hold_an_equals_sign(files):
    files(**{"k=1": "source,target,r,s\na,b,1,2\nc,a,3,5\na,b,7,0.5\n", "x=2": NODES})
    given = "--edges k=1.csv --features x=x=2.csv --features lines=k=1.csv --noise-relative x=0"
    run(f"propagate --model grid.safetensors --regression {given} --noise-std lines=0")
    np.testing.assert_allclose(np.load("moments.npz")["mean"], grid_outputs(PAIRS[[1, 0, 1]], VALUES))
    uamp.save_model(uamp.GCN.from_weights([(np.eye(3), None)]), "one.safetensors")
    run("attack --model one.safetensors --edges edges.csv --features x=2.csv")
    assert pd.read_csv("attack.csv")["node"].tolist() == list("abc")


def test_each_edge_may_have_its_own_probability(files):
    files(drop="source,target,p\nb,c,0\nc,a,0\na,b,1\n")
    run(f"propagate {GRID} --regression --noise-edges drop.csv --method sampling --draws 20")
    np.testing.assert_allclose(np.load("moments.npz")["mean"], grid_outputs(PAIRS[::2], VALUES[::2]))


def test_the_saved_perturbation_of_both_inputs_flips_the_module(files):
    run(f"attack {GRID} --nodes c --perturbation change.npz")
    change, x = np.load("change.npz"), pd.read_csv("x.csv", index_col=0).to_numpy()
    moved = Grid()(*map(torch.tensor, (x + change["x"], change["edge_index"], VALUES + change["lines"])))
    assert moved[2].argmax() != grid_outputs(PAIRS, VALUES)[2].argmax()
    assert change["lines"].any()


@pytest.mark.parametrize(
    ("texts", "flags", "message"),
    [
        ({}, "--noise-std line=0.1", "cannot have 'line', because the model's inputs are x, lines"),
        ({}, "--noise-std 0.1", "say which is meant, as in --noise-std NAME=0.1"),
        ({}, "--noise-std x=0.1 --noise-relative x=0.1", "x takes one of --noise-std and --noise-relative"),
        ({}, "--noise-edges absent.csv", "takes a file, one number"),
        ({"p": "p\n0.1\n2\n0\n"}, "--noise-edges p.csv", "line 3: a probability must lie from 0 to 1"),
        ({"lines": "r,s\n1,2\n3,5\n"}, "", "has 2 rows, but edges.csv has 3 edges"),
        ({"lines": "r,s\n" + "1,2\n" * 6}, "--undirected", "has 6 rows, but edges.csv has 3 edges"),
        ({"lines": "r\n1.5\n3\n5\n"}, "", "has 1 columns of features"),
        ({"lines": "id,r,s\n2,1,2\n0,3,5\n1,7,1\n"}, "", "has ids, which do not say which edges"),
        ({"lines": "from,to,r,s\nc,a,1,2\nb,a,3,5\n"}, "", "line 3: the edge from 'b' to 'a' is not in"),
        ({"lines": "from,to,r,s\nc,a,1,2\na,b,3,5\n"}, "", "no row for the edge from 'b' to 'c'"),
        ({"lines": "from,to,r,s\nc,a,1,2\nc,a,3,5\n"}, "--undirected", "line 3: .* one row too many"),
    ],
)
def test_what_does_not_fit_is_named(files, texts, flags, message):
    files(**texts)
    with pytest.raises(SystemExit, match=message):
        run(f"attack {GRID} {flags}")


def test_a_missing_input_is_named_and_no_output_replaces_a_named_input(files):
    with pytest.raises(SystemExit, match="input lines is missing: give --features lines=FILE"):
        run("attack --model grid.safetensors --edges edges.csv --features x=x.csv")
    with pytest.raises(SystemExit, match="would overwrite the file of --features"):
        run(f"attack {GRID} --out lines.csv")


def test_an_explanation_is_split_by_input(grid):
    features = {"x": X, "lines": np.ones((5, 2))}
    noise = {"x": uamp.IndependentNoise(0.1), "lines": uamp.IndependentNoise([0.2, 0.3])}
    found = uamp.explain(replace(grid, regression=True), grid.graph, features, noise, 2, output=1)
    # Node 2 hears itself, and the nodes 3 and 1 over the edges 2 and 3.
    nodes, line = 0.01 * np.array([0, 4, 1, 4]), np.array([0.04, 0.09 * 9])
    total = nodes.sum() + 2 * line.sum()
    assert found.variance == pytest.approx(total)
    np.testing.assert_allclose(found.by_node["x"], nodes / total)
    np.testing.assert_allclose(found.by_node["lines"], np.array([0, 0, 1, 1, 0]) * line.sum() / total)
    np.testing.assert_allclose(found.by_feature["x"], [0, nodes.sum() / total, 0])
    np.testing.assert_allclose(found.by_feature["lines"], 2 * line / total)
    assert found.to_frame().iloc[:2, :2].to_numpy().tolist() == [["lines", "feature"], ["lines", "edge"]]


def test_the_report_names_each_features_input_and_the_edges_that_matter(files, tmp_path):
    run(f"report {GRID} --noise-std lines=0.1")
    page = Page(tmp_path / "report.html")
    assert "noise on lines, with a standard deviation of 0.1 in each entry; none on x" in page.text("main")
    (node,) = (node for node in page.nodes if node["name"] == "c")
    lead = np.diff(LINE[:, np.argsort(grid_outputs(PAIRS, VALUES)[2], kind="stable")[1:]])[:, 0] ** 2
    assert dict(node["features"]) == pytest.approx(
        {"lines: r": lead[0] / sum(lead), "lines: s": lead[1] / sum(lead)}, rel=0.01
    )
    assert node["around"]["names"] == ["c", "b → c", "b"]
    assert (node["around"]["shares"][1], node["around"]["ends"]) == (1, {"1": [2, 0]})
    assert 0 < node["radius"] < node["attack"]


def test_smoothing_over_edges_runs_an_imported_model_on_another_graph(files):
    files(drop="p\n0.5\n0.6\n0.7\n")
    run(f"smooth {GRID} --noise-edges drop.csv --directed --draws 200")
    table = pd.read_csv("smoothed.csv").set_index("node")
    # Node b leads with class 1 alone. With its one edge it ties, and the first class of the tie wins.
    assert table.loc["b", ["label", "method"]].tolist() == [1, "edge-smoothing"]
    assert table.loc["b", "deletions"] >= 1


def test_a_heterogeneous_model_takes_a_file_for_each_type_of_node(tmp_path, monkeypatch):
    geometric = pytest.importorskip("torch_geometric.nn")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    x, edges = {"user": torch.randn(4, 3), "item": torch.randn(6, 2)}, torch.tensor([[0, 5, 2], [1, 1, 3]])
    edges = {("item", "to", "user"): edges, ("user", "back", "item"): edges.flip(0)}
    net = geometric.to_hetero(geometric.GraphSAGE((-1, -1), 2, num_layers=1), (list(x), list(edges))).eval()
    expected = net(x, edges)["user"].detach()
    uamp.save_model(uamp.from_torch(net, x, edges, output="user"), "m.safetensors")
    np.save("users.npy", x["user"])
    pd.DataFrame(x["item"].numpy(), columns=["price", "size"]).assign(year=7).to_csv("items.csv")
    given = (
        "--features user=users.npy --features item=items.csv --drop-columns item:year --noise-std item=0.5"
    )
    run(f"propagate --model m.safetensors {given}")
    np.testing.assert_allclose(np.load("moments.npz")["mean"], expected, atol=1e-5)
    run(f"report --model m.safetensors {given}")
    (node,) = (node for node in Page(tmp_path / "report.html").nodes if node["name"] == "1")
    assert {name for name, _ in node["features"]} == {"item: price", "item: size"}
    assert {*node["around"]["names"]} == {"1", "item 0", "item 5"}


@pytest.mark.slow
def test_the_workflow_takes_named_inputs(files, tmp_path):
    files(drop="p\n0\n1\n0\n")
    entry = {"model": "grid.safetensors", "edges": "edges.csv", "regression": True, "noise_edges": "drop.csv"}
    entry |= {
        "features": {"x": "x.csv", "lines": "lines.csv"},
        "noise_std": {"x": 1e-9},
        "noise_relative": {"lines": 0},
    }
    (tmp_path / "own.json").write_text(json.dumps({"own_models": {"grid": entry}}))
    snakemake(tmp_path, target := "results/own_models/grid/moments.npz", "--configfile", "own.json")
    np.testing.assert_allclose(np.load(target)["mean"], grid_outputs(PAIRS[::2], VALUES[::2]), atol=1e-8)
