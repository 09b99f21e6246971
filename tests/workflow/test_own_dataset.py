import json
import re
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import yaml

from uamp.io.stored_data import load_dataset, load_noise

MANUAL = (Path(__file__).parents[2] / "docs/reproduction/workflow.md").read_text()
EXAMPLE = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
FEATURES = np.random.default_rng(0).normal(size=(60, 7)) + np.arange(60)[:, None] // 30


@pytest.fixture
def reproduce(tmp_path):
    names = [f"member {i}" for i in range(60)]
    graph = nx.relabel_nodes(nx.planted_partition_graph(2, 30, 0.15, 0.02, seed=0), dict(enumerate(names)))
    nx.to_pandas_edgelist(graph.to_directed()).to_csv(tmp_path / "edges.csv", sep=";", index=False)
    pd.DataFrame(FEATURES, names).to_csv(tmp_path / "features.csv")
    pd.Series(np.repeat(["old", "new"], 30), names, name="label").to_csv(tmp_path / "labels.csv")

    def run(*words, entry=None, settings=None, succeeds=True):
        own = {"club": EXAMPLE["own_datasets"]["club"] | (entry or {})}
        (tmp_path / "config.yaml").write_text(yaml.dump(EXAMPLE | {"own_datasets": own} | (settings or {})))
        command = [sys.executable, "-m", "uamp", "reproduce", *words, "--cores", "2"]
        result = subprocess.run(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert (result.returncode == 0) == succeeds, result.stdout
        assert "Traceback" not in result.stdout
        return result.stdout

    return run


@pytest.mark.slow
def test_the_manuals_entry_goes_through_every_stage(reproduce, tmp_path):
    quick = {"generalization": {"pairs": 100, "draws": 30}, "transductive": {"draws": 200}}
    quick |= {"moments": {"methods": ["ptpe"]}, "certificates": {"moments": ["ptpe"]}}
    reproduce("all", "extensions", settings=quick | {"models": {"layers": [2], "activations": ["relu"]}})
    for name in ("accuracy", "moments", "radii", "bounds", "certificates", "transductive"):
        assert set(pd.read_csv(tmp_path / f"results/tables/{name}.csv")["dataset"]) == {"club"}
    assert pd.read_csv(tmp_path / "results/tables/accuracy.csv")["test_accuracy"].min() > 0.7
    assert len(list(tmp_path.glob("results/figures/club/*.png"))) == 3
    assert load_dataset(tmp_path / "results/club/dataset.npz").features.shape == (60, 5)
    assert load_noise(tmp_path / "results/club/noise.npz").std == 0.1


@pytest.mark.slow
def test_a_noise_file_keeps_the_features_and_is_matched_by_name_and_notices_show(reproduce, tmp_path):
    std = pd.Series(np.arange(60) / 100, [f"member {i}" for i in range(60)], name="std")
    std[::-1].to_csv(tmp_path / "my noise.csv")
    (tmp_path / "edges.csv").write_text("member 1,member 2\n")
    assert "one direction only" in reproduce("results/club/noise.npz", entry={"noise_std": "my noise.csv"})
    assert np.array_equal(load_dataset(tmp_path / "results/club/dataset.npz").features, FEATURES)
    assert load_noise(tmp_path / "results/club/noise.npz").std[:, 0].tolist() == std.tolist()


@pytest.mark.slow
def test_paths_may_hold_braces_and_start_at_home_and_an_edit_still_reruns(reproduce, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "edges.csv").rename(tmp_path / "edges {1}.csv")
    noise = tmp_path / "{dataset}.csv"
    pd.Series(0.25, [f"member {i}" for i in range(60)], name="std").to_csv(noise)
    entry = {"edges": "~/edges {1}.csv", "noise_std": noise.name}
    reproduce("results/club/noise.npz", entry=entry)
    assert np.all(load_noise(tmp_path / "results/club/noise.npz").std == 0.25)
    noise.write_text(noise.read_text().replace("0.25", "0.5"))
    assert "read_own_dataset" not in reproduce("results/club/noise.npz", entry=entry)
    assert np.all(load_noise(tmp_path / "results/club/noise.npz").std == 0.5)


def test_dotted_settings_reach_into_sections(reproduce, tmp_path):
    settings = ["training.epochs=5", "training.unlisted.hidden=3", "models.layers=[2, 4]", "mirror=~/a,b"]
    reproduce("results/tables/config.json", "--config", *settings)
    saved = json.loads((tmp_path / "results/tables/config.json").read_text())
    assert (saved["training"]["epochs"], saved["models"]["layers"]) == (5, [2, 4])
    assert saved["training"]["unlisted"] == {"hidden": 3, "epochs": 500}
    assert "name targets first" in reproduce("--config", "seed=1", "all", succeeds=False)


@pytest.mark.slow
def test_a_layout_reaches_the_reader(reproduce, tmp_path):
    layout = {"drop_columns": [-1, "0"], "header": "edges", "decimal": "."}
    layout |= {"edge_columns": ["source", "target"], "by_position": ["noise"], "sheet": "edges:Links"}
    reproduce("results/club/raw.npz", entry={"layout": layout})
    assert np.array_equal(load_dataset(tmp_path / "results/club/raw.npz").features, FEATURES[:, 1:-1])


@pytest.mark.slow
def test_a_node_without_a_label_is_named(reproduce, tmp_path):
    (tmp_path / "labels.csv").write_text("member 0,a\nmember 1,b\n")
    assert "lacks 58, such as that of 'member 2'" in reproduce("results/club/raw.npz", succeeds=False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"entry": {"edges": "lost.csv"}}, "own_datasets.club: there is no file"),
        ({"entry": {"directed": True}}, "unknown setting own_datasets.club.directed"),
        ({"entry": {"noise_relative": 0.1}}, "not both"),
        ({"settings": {"own_datasets": {"Cora": {}}}}, "the name 'Cora' is taken"),
    ],
)
def test_a_bad_entry_is_refused_before_any_job(reproduce, changes, message):
    assert message in reproduce(**changes, succeeds=False)


@pytest.mark.thorough
def test_shards_join_to_what_one_job_gives_also_on_the_gpus_code(reproduce, tmp_path):
    folder = "results/club/gcn-2-relu"
    names = ["moments/ptpe", "moments/sampling-cv", "radii/certificates", "radii/attack", "radii/cohen"]
    targets = [f"{folder}/{name}.npz" for name in [*names, "radii/cohen-tuned"]]
    reproduce(*targets)
    whole = [dict(np.load(tmp_path / target)) for target in targets]
    output = reproduce(*targets, settings={"shards": {"club": 2}, "compute": {"device": "jax-cpu"}})
    assert "train_gcn" not in output
    assert len(list((tmp_path / folder).glob("shards/*-of-2/*/*.npz"))) == 12
    ptpe, sampled, certified, attacked, smoothed, tuned = joined = [
        dict(np.load(tmp_path / t)) for t in targets
    ]
    assert all(json.loads(str(arrays["record"]))["shards"] == 2 for arrays in joined)
    for arrays, expected in ((ptpe, whole[0]), (certified, whole[2]), (attacked, whole[3])):
        for key in arrays.keys() - {"record", "method", "row_kind"}:
            np.testing.assert_allclose(arrays[key], expected[key], rtol=1e-7, atol=1e-12)
    errors = json.loads(str(ptpe["record"]))["errors"]
    assert errors["mean_l2"] == pytest.approx(np.linalg.norm(ptpe["mean"] - sampled["mean"]))
    np.testing.assert_allclose(smoothed["radius"], whole[4]["radius"], atol=0.1)
    assert np.array_equal(tuned["nodes"], certified["nodes"])
    assert tuned["radius"].mean() == pytest.approx(whole[5]["radius"].mean(), rel=0.1)
