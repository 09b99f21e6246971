"""The commands under a small budget, with odd outputs, and in read-only places."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uamp
from exports import EXPORTS
from uamp.cli.main import main

PLAIN = "--edges edges.csv --features features.csv --model model.safetensors --noise-std 0.3"
NODES, CLASSES = 600, 60
COVARIANCE_BYTES = 8 * NODES * CLASSES**2


@pytest.fixture
def many_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("uamp.reporting.flips.DRAWS", 64)
    rng = np.random.default_rng(0)
    edges = np.array([(i, (i + step) % NODES) for i in range(NODES) for step in (-1, 1)])
    features = rng.normal(size=(NODES, 3))
    model = uamp.GCN.from_weights([(rng.normal(size=shape), None) for shape in [(3, 4), (4, CLASSES)]])
    np.save("edges.npy", edges)
    np.save("features.npy", features)
    np.save("labels.npy", np.where(np.arange(NODES) < 5, np.arange(NODES), -1))
    uamp.save_model(model, "model.safetensors")
    return model, uamp.Graph.from_edges(edges, NODES), features, uamp.IndependentNoise(0.01)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_certify_never_holds_all_covariances_under_a_budget_and_writes_the_same_table(many_classes, capsys):
    line = "certify --edges edges.npy --features features.npy --labels labels.npy --model model.safetensors"
    words = [*line.split(), "--noise-std", "0.01", "--method", "node-lipschitz", "--moments", "ptpe"]
    main([*words, "--out", "whole.csv"])
    summary = capsys.readouterr().out
    assert peak_bytes(lambda: main([*words, "--memory-gb", "0.006"])) < COVARIANCE_BYTES
    divided, whole = pd.read_csv("radii.csv"), pd.read_csv("whole.csv")
    undrawn = [name for name in whole if not name.startswith("flip")]
    pd.testing.assert_frame_equal(divided[undrawn], whole[undrawn], rtol=1e-9)
    assert ((divided["flip_low"] <= whole["flip_high"]) & (whole["flip_low"] <= divided["flip_high"])).all()
    assert capsys.readouterr().out.count("moments:") == summary.count("moments:") == 1


def test_an_expansion_under_a_budget_holds_its_result_only_once(many_classes):
    with uamp.using(memory_gb=0.003):
        uamp.propagate(*many_classes, method="ptpe")
        assert peak_bytes(lambda: uamp.propagate(*many_classes, method="ptpe")) < 1.6 * COVARIANCE_BYTES


@pytest.mark.parametrize("flags", ["--out loop.csv", "--out loop.csv/inside.csv", "--labels loop.csv"])
def test_a_loop_of_links_is_refused_in_one_line(tmp_path, monkeypatch, flags):
    monkeypatch.chdir(shutil.copytree(EXPORTS / "plain", tmp_path / "case"))
    Path("loop.csv").symlink_to("loop.csv")
    with pytest.raises(SystemExit, match=r"error: .*loop\.csv"):
        main(f"certify {PLAIN} {flags}".split())


@pytest.fixture
def read_only(tmp_path):
    """A function that runs `uamp` in a writable folder, with the package and the home mounted read-only."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a private mount namespace for read-only folders")
    home, work = tmp_path / "home", shutil.copytree(EXPORTS / "plain", tmp_path / "work")
    home.mkdir()
    script = 'mount --bind -o ro "$HOME" "$HOME" && mount --bind -o ro "$0" "$0" && exec "$@"'
    environment = {name: text for name, text in os.environ.items() if not name.startswith(("XDG_", "NUMBA_"))}

    def run(line):
        command = [*private, "sh", "-c", script, Path(uamp.__file__).parent, sys.executable, "-m", "uamp"]
        result = subprocess.run(
            [*command, *line.split()],
            cwd=work,
            env=environment | {"HOME": home},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stderr

    return run


@pytest.mark.slow
def test_a_read_only_install_with_a_read_only_home_certifies_and_runs_the_workflow(read_only, tmp_path):
    assert read_only(f"certify {PLAIN} --plot radii.png").count("set NUMBA_CACHE_DIR") == 1
    assert pd.read_csv(tmp_path / "work/radii.csv")["radius"].max() > 0
    read_only("reproduce results/toy/noise.npz --cores 1")
    assert (tmp_path / "work/results/toy/noise.npz").exists()
