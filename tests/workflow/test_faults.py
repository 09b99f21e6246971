"""Each test causes a fault in a real run."""

import shutil
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from workflows import (
    QUICK,
    SMALL_TABLES,
    assert_same_artifacts,
    assert_tables_within,
    command,
    copy_of_checkout,
    small,
    snakemake,
)

MODEL = "results/toy/gcn-2-relu"


def start(folder):
    words = command(*SMALL_TABLES, config=small("toy"))
    return psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def job_of(run, script):
    """Wait until the run has a process for that script."""
    while run.poll() is None:
        for child in run.children(recursive=True):
            with suppress(psutil.Error):
                if any(word.endswith(f"/{script}.py") for word in child.cmdline()[1:2]):
                    return child
        time.sleep(0.02)
    pytest.fail(f"the run ended before {script}")


def kill(run):
    run.suspend()
    for process in [*run.children(recursive=True), run]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    run.wait()


@pytest.mark.thorough
def test_a_run_that_is_killed_again_and_again_ends_with_the_same_tables(demo, tmp_path):
    for script in ("split_nodes", "train_gcn", "propagate_moments"):
        run = start(tmp_path)
        job_of(run, script)
        kill(run)
        if script == "train_gcn":
            # The worst that a killed job could leave: half a file under its final name.
            half = (demo / MODEL / "model.safetensors").read_bytes()[:500]
            (tmp_path / MODEL / "model.safetensors").write_bytes(half)
            assert "--unlock" in snakemake(tmp_path, *SMALL_TABLES, config=small("toy"), succeeds=False)
        snakemake(tmp_path, "demo", "--unlock", config=small("toy"))
    trained = (tmp_path / MODEL / "model.safetensors").stat().st_mtime_ns

    # A single job's death, as at a time limit, leaves no lock.
    run = start(tmp_path)
    job_of(run, "certify_theorem1").kill()
    assert run.wait() != 0
    assert [(tmp_path / table).exists() for table in SMALL_TABLES] == [True, True, False]
    snakemake(tmp_path, *SMALL_TABLES, config=small("toy"))

    assert (tmp_path / MODEL / "model.safetensors").stat().st_mtime_ns == trained
    assert_same_artifacts(tmp_path, demo)
    assert_tables_within(tmp_path, demo)


@pytest.mark.slow
def test_when_a_job_fails_the_independent_ones_finish_and_its_log_says_why(tmp_path):
    targets = ["results/toy/split.npz", "results/toy/repeat-1/noise.npz", "results/inif/split.npz"]
    config = ["real_data={training_share: 1e-9}"]
    output = snakemake(
        tmp_path, *targets, "--cores", "1", "--prioritize", targets[0], config=config, succeeds=False
    )
    assert [(tmp_path / target).exists() for target in targets] == [False, True, True]
    (message,) = (tmp_path / "results/logs/split_nodes/toy.log").read_text().splitlines()
    assert "leaves no training node" in message
    assert message in output


@pytest.mark.parametrize(
    ("damaged", "target"),
    [
        (f"{MODEL}/moments/ptpe.npz", "results/demo/tables/moments.csv"),
        pytest.param(
            f"{MODEL}/model.safetensors", "results/demo/tables/accuracy.csv", marks=pytest.mark.thorough
        ),
        pytest.param(
            "results/demo/tables/seeds/radii.csv",
            "results/demo/comparison/radii.csv",
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_a_truncated_artifact_is_named_and_deleting_it_is_the_way_out(demo, tmp_path, damaged, target):
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    path = tmp_path / damaged
    path.write_bytes(path.read_bytes()[:-3])
    output = snakemake(tmp_path, target, config=QUICK, succeeds=False)
    assert f"{damaged} is damaged or not a uamp artifact: delete it and run again" in output
    assert "Traceback" not in output
    path.unlink()
    snakemake(tmp_path, target, config=QUICK)


PROBE = """
import os, pathlib, sys
import numba, scipy.linalg, threadpoolctl
import uamp.models.training.node_classifier, uamp.moments.sampling.device
import uamp.moments.covariance.dense.device
import jax

assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
assert jax.live_arrays() == []
(jax.numpy.ones((300, 300)) @ jax.numpy.ones((300, 300))).block_until_ready()
names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
blas = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
counts = blas, numba.config.NUMBA_NUM_THREADS, sum("XLAEigen" in name for name in names)
pathlib.Path(sys.argv[-1]).write_text(str(counts))
"""


@pytest.mark.slow
def test_a_job_keeps_to_its_thread_and_reserves_no_device_memory(tmp_path):
    checkout = copy_of_checkout(tmp_path / "probed")
    (checkout / "scripts/generate_toy.py").write_text(PROBE)
    snakemake(tmp_path, "results/toy/raw.npz", checkout=checkout)
    assert (tmp_path / "results/toy/raw.npz").read_text() == "(1, 1, 1)"
