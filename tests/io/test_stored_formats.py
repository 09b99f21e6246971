"""What an earlier release stored still opens, whole. The files under formats/ are never edited."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uamp
from uamp.io.artifacts import load_arrays
from uamp.io.models.classifier_files import load_trained
from uamp.io.stored_data import load_dataset, load_graphs, load_noise
from uamp.moments.result import load_moments
from uamp.paper.tables import brackets, rows
from uamp.reporting.tables import read_csv
from workflows import planned_jobs, snakemake

VERSION_1 = Path(__file__).parents[1] / "formats/1"
RESULTS = VERSION_1 / "results"
GCN, SGC = RESULTS / "club/gcn-2-relu", RESULTS / "club/sgc-2-linear"


def test_every_archive_opens_with_all_its_arrays():
    paths = list(RESULTS.rglob("*.npz"))
    assert len(paths) >= 20
    for path in paths:
        with np.load(path) as stored:
            np.testing.assert_equal(
                load_arrays(path), {name: stored[name] for name in stored if name != "record"}
            )


def test_the_model_data_and_noise_give_the_stored_moments():
    data, stored = load_dataset(RESULTS / "club/dataset.npz"), load_moments(GCN / "moments/ptpe.npz")
    model, noise = uamp.load_model(GCN / "model.safetensors"), load_noise(RESULTS / "club/noise.npz")
    moments = uamp.propagate(model, data.graph, data.features, noise, method="ptpe")
    np.testing.assert_allclose(moments.mean, stored.mean, rtol=1e-7)
    np.testing.assert_allclose(moments.node_cov, stored.node_cov, rtol=1e-7)
    raw = load_dataset(RESULTS / "club/raw.npz")
    assert (raw.graph.names[3], raw.feature_names) == ("member 3", ["age", "dues", "visits"])
    assert isinstance(uamp.load_model(SGC / "model.safetensors"), uamp.SGC)


def test_the_other_noises_keep_their_parameters():
    correlated, coupled = (load_noise(RESULTS / name / "noise.npz") for name in ("indf", "dndf"))
    np.testing.assert_allclose(correlated.cov, 0.25**2 * (0.5 + 0.5 * np.eye(3)))
    assert (type(coupled), coupled.coupling) == (uamp.GraphCoupledNoise, 1.5)


def test_the_commands_model_keeps_its_names():
    model = uamp.load_model(VERSION_1 / "trained.safetensors")
    data = uamp.read_data(
        *(VERSION_1 / f"{name}.csv" for name in ("edges", "features", "labels")), model=model
    )
    assert (list(model.feature_names), list(model.class_names)) == (["age", "dues", "visits"], ["new", "old"])
    assert (model(data.graph, data.features).argmax(axis=1) == data.labels).mean() > 0.8


def test_the_artifacts_give_the_stored_tables():
    ptpe, radii = {"ptpe": "ptpe"}, GCN / "radii"
    attacked = brackets.load_brackets(
        *([radii / f"{name}.npz"] for name in ("certificates", "cohen", "attack"))
    )
    rebuilt = {
        "accuracy": rows.accuracy_rows([SGC / "model.safetensors", GCN / "model.safetensors"]),
        "moments": rows.moment_rows([GCN / "moments/ptpe.npz"], ptpe),
        "radii": rows.radius_rows([radii / "theorem1-ptpe.npz"], [radii / "cohen.npz"], ptpe),
        "bounds": rows.bound_rows([SGC / "theorem6.npz"]),
        "transductive": rows.transductive_rows([GCN / "transductive.npz"]),
        "certificates": rows.certificate_rows(attacked),
    }
    for name, own in rebuilt.items():
        stored = read_csv(RESULTS / f"tables/{name}.csv").drop(columns=["table", "seeds"], errors="ignore")
        numbers = stored.dropna(axis="columns", how="all").select_dtypes("number")
        np.testing.assert_allclose(pd.DataFrame(own)[numbers.columns].astype(float), numbers, rtol=1e-5)


def test_a_graph_classifier_gives_its_stored_bound():
    model, training, _ = load_trained(RESULTS / "sbm-1/graph-mpgnn-3/weights.npz")
    data, stored = load_graphs(RESULTS / "sbm-1/graphs.npz"), read_csv(RESULTS / "theory/margin-bounds.csv")
    bound = uamp.margin_bound(
        model, data[training], max_degree=data.max_degree, feature_norm=data.feature_norm
    )
    assert bound.log_gap / np.log(10) == pytest.approx(stored["log10_gap"].iloc[-1], rel=1e-5)


def test_the_config_with_every_key_still_plans_each_target(tmp_path):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("results"))
    plan = snakemake(tmp_path, "all", "extensions", "theory", "--configfile", "config.yaml", "--dry-run")
    outputs = " ".join(job.get("output", "") for job in planned_jobs(plan))
    stored = [str(path.relative_to(VERSION_1)) for path in RESULTS.rglob("*.*")]
    assert [path for path in stored if path not in outputs and "ndf/" not in path] == []


def test_a_calibration_gives_the_sets_and_the_intervals_that_it_gave_when_it_was_stored():
    folder = VERSION_1.with_name("calibration-1")
    stored = np.load(folder / "expected.npz")
    problem = uamp.Graph.from_edges(stored["edges"], 30), stored["features"]
    sets, intervals = (
        uamp.load_calibration(folder / name, uamp.load_model(folder / "model.safetensors", regression=values))
        for name, values in (("sets.npz", False), ("intervals.npz", True))
    )
    np.testing.assert_array_equal(sets.predict(*problem).sets, stored["sets"])
    found = intervals.predict(*problem)
    assert (found.nodes.tolist(), found.guarantee) == ([3, 7], intervals.guarantee)
    # The widths are drawn.
    np.testing.assert_allclose([found.low, found.high], [stored["low"], stored["high"]], atol=0.03)
