"""Imports in the format versions 2 and 3. PyTorch made the files and their logits, and is not needed here."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import uamp
from reports import Page
from uamp.cli.main import main
from workflows import snakemake

FOLDER = Path(__file__).parents[2] / "formats/2"
FEATURES = np.load(FOLDER / "features.npy")


def flags(name):
    return [
        "--model",
        str(FOLDER / f"{name}.safetensors"),
        "--features",
        str(FOLDER / "features.npy"),
        "--noise-std",
        "0.01",
    ]


@pytest.mark.parametrize("name", ["nodes", "graphs", "values"])
def test_a_stored_model_gives_pytorchs_outputs_and_survives_another_save(name, tmp_path):
    uamp.save_model(uamp.load_model(FOLDER / f"{name}.safetensors"), tmp_path / "again.safetensors")
    for path in (FOLDER / f"{name}.safetensors", tmp_path / "again.safetensors"):
        model = uamp.load_model(path)
        np.testing.assert_allclose(model(model.graph, FEATURES), np.load(FOLDER / f"{name}.npy"), rtol=1e-10)
        assert model.regression == (name == "values")


@pytest.mark.parametrize("name", ["weighted", "normalised", "named", "bound"])
def test_version_3_gives_pytorchs_outputs_on_a_graph_that_the_import_never_saw(name, tmp_path):
    stored, path = np.load(FOLDER.parent / "3/expected.npz"), FOLDER.parent / f"3/{name}.safetensors"
    graph = uamp.Graph.from_edges(stored["edges"], 13, stored["weights"] if name == "weighted" else None)
    uamp.save_model(uamp.load_model(path), tmp_path / "again.safetensors")
    for model in map(uamp.load_model, (path, tmp_path / "again.safetensors")):
        assert (model.graph.num_nodes == 13) == bool(model.why_bound) == (name == "bound")
        np.testing.assert_allclose(model(graph, {key: stored[key] for key in model.inputs}), stored[name])


def test_the_commands_take_it_without_pytorch_and_without_edges(tmp_path):
    program = "import sys; sys.modules['torch'] = None; from uamp.cli.main import main; main(sys.argv[1:])"
    subprocess.run([sys.executable, "-c", program, "certify", *flags("nodes")], cwd=tmp_path, check=True)
    table = pd.read_csv(tmp_path / "radii.csv")
    assert table["label"].tolist() == np.load(FOLDER / "nodes.npy").argmax(axis=1).tolist()
    assert table["radius"].median() > 0


def test_the_commands_give_a_pooled_model_a_row_for_each_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["certify", *flags("graphs"), "--nodes", "2,0"])
    labels = np.load(FOLDER / "graphs.npy").argmax(axis=1)
    assert pd.read_csv("radii.csv")[["graph", "label"]].to_numpy().tolist() == [
        [2, labels[2]],
        [0, labels[0]],
    ]


def test_edges_must_be_the_models_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges = uamp.load_model(FOLDER / "nodes.safetensors").graph.edges
    np.save("same.npy", edges[::-1])
    main(["propagate", *flags("nodes"), "--edges", "same.npy"])
    Path("moments.npz").unlink()
    np.save("fewer.npy", edges[1:])
    with pytest.raises(SystemExit, match=r"bound to another graph.*leave out --edges"):
        main(["propagate", *flags("nodes"), "--edges", "fewer.npy"])
    uamp.save_model(uamp.GCN.from_weights([(np.ones((7, 2)), None)]), "plain.safetensors")
    with pytest.raises(SystemExit, match="give --edges"):
        main(["propagate", *flags("nodes"), "--model", "plain.safetensors"])


@pytest.mark.parametrize("fault", ["index", "input", "kind"])
def test_a_damaged_file_is_refused(fault, tmp_path):
    with safetensors.safe_open(FOLDER / "nodes.safetensors", "numpy") as file:
        record = json.loads(file.metadata()["record"])
    tensors = safetensors.numpy.load_file(FOLDER / "nodes.safetensors")
    if fault == "index":
        tensors[next(name for name in tensors if name.endswith("indices"))][0] = 10**6
    record["operations"][0] |= {"input": {"inputs": [5]}, "kind": {"kind": "pool"}}.get(fault, {})
    safetensors.numpy.save_file(tensors, tmp_path / "bad.safetensors", {"record": json.dumps(record)})
    with pytest.raises(ValueError, match="damaged"):
        uamp.load_model(tmp_path / "bad.safetensors")


@pytest.mark.slow
def test_the_workflow_takes_stored_models(tmp_path):
    common = {"features": str(FOLDER / "features.npy"), "noise_std": 0.01}
    entries = {name: {"model": str(FOLDER / f"{name}.safetensors"), **common} for name in ("nodes", "values")}
    entries["values"]["regression"] = True
    (tmp_path / "own.json").write_text(json.dumps({"own_models": entries}))
    snakemake(tmp_path, "own_models", "--configfile", "own.json")
    results, model = tmp_path / "results/own_models", uamp.load_model(FOLDER / "nodes.safetensors")
    expected = uamp.certify(model, model.graph, FEATURES, uamp.IndependentNoise(0.01)).radius
    np.testing.assert_allclose(pd.read_csv(results / "nodes/radii.csv")["radius"], expected, rtol=1e-8)
    np.testing.assert_allclose(Page(results / "nodes/report.html").column("radius"), expected, rtol=0.01)
    assert "standard deviation" in Page(results / "values/report.html").text("#summary")
    np.testing.assert_allclose(
        pd.read_csv(results / "values/nodes.csv")["value"], np.load(FOLDER / "values.npy").ravel()
    )
