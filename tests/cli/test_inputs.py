import numpy as np
import pandas as pd
import pytest

import uamp
from uamp.cli.main import main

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
