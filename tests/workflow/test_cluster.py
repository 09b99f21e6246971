"""What the Slurm profile asks for, and what a real Slurm does with it."""

import os
import re
import subprocess
import time
from collections import Counter

import pandas as pd
import pytest
import yaml

from workflows import (
    ROOT,
    SMALL_TABLES,
    assert_same_artifacts,
    command,
    planned_jobs,
    small,
    snakemake,
    without_times,
)

PROFILE = (ROOT / "profiles/slurm/config.yaml").read_text()
AS_SHIPPED, WITHOUT_GPUS, WITH_GRES = (re.findall(r"&gpu (.*)", PROFILE)[index] for index in (2, 0, 1))
ON_STAND_IN = AS_SHIPPED.replace("device: gpu", "device: cpu")
GPU_RULES = {
    "train_gcn",
    "train_sgc",
    "sample_reference",
    "sample_moments",
    "propagate_dense",
    "smooth_cohen",
}
EXTENSIONS_GPU_RULES = {"bound_test_error", "smooth_tuned", "smooth_tuned_shard"}
IMPATIENT = """
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 1
seconds-between-status-checks: 1
"""


def profile(folder, gpu=AS_SHIPPED):
    """The project's, with its one line changed as the comments there say."""
    (folder / "profile").mkdir(exist_ok=True)
    (folder / "profile/config.yaml").write_text(PROFILE.replace(AS_SHIPPED, gpu) + IMPATIENT)
    return ["--profile", folder / "profile", "--latency-wait", "2"]


def requests(folder, *arguments, gpu=AS_SHIPPED, config=()):
    output = snakemake(folder, *arguments, "--dry-run", *profile(folder, gpu), config=config)
    return pd.DataFrame(
        job | dict(re.findall(r"(\w+)=([^,]+)", job.get("resources", ""))) for job in planned_jobs(output)
    )


def test_only_the_gpus_work_asks_for_one_and_requests_follow_the_dataset(tmp_path):
    config = ["datasets=[cornell,squirrel,cora]", "shards={cora: 2}", "models={layers: 3, activations: relu}"]
    jobs = requests(tmp_path, "all", "extensions", config=config)
    on_gpu = jobs.dropna(subset="gpu")
    sharded = {"sample_reference_shard", "sample_shard", "smooth_shard"}
    assert set(on_gpu["rule"]) == GPU_RULES | sharded | EXTENSIONS_GPU_RULES
    assert on_gpu.index.equals(jobs.query("slurm_partition == 'gpu' or device == 'gpu'").index)
    remote = jobs.query("rule not in ['download_file', 'all', 'extensions']").set_index("output")
    sizes = remote[["mem_mb", "runtime"]].astype(int)
    large, little = (
        sizes.loc[f"results/{name}/gcn-3-relu/moments/sampling-cv.npz"] for name in ("squirrel", "cornell")
    )
    assert (large > little).all()


def test_a_users_dataset_asks_for_more_as_its_files_grow_and_less_time_for_a_shard(tmp_path):
    for name, megabytes in (("few", 1), ("many", 100)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(megabytes * 10**6)
    files = {"little": "few", "large": "many", "split": "many"}
    own = {name: dict.fromkeys(["edges", "features", "labels"], file) for name, file in files.items()}
    settings = {"own_datasets": own, "datasets": list(own), "shards": {"split": 10, "large": 1}}
    (tmp_path / "own.yaml").write_text(yaml.dump(settings))
    targets = [f"results/{name}/gcn-2-relu/radii/cohen.npz" for name in own]
    jobs = requests(tmp_path, *targets, "--configfile", "own.yaml").query("rule.str.startswith('smooth')")
    sizes = jobs.set_index(jobs["output"].str.split("/").str[1])[["mem_mb", "runtime"]].astype(int)
    assert (sizes.loc["large"] > sizes.loc["little"]).all()
    assert (sizes.loc["split", "runtime"] < sizes.loc["large", "runtime"] / 5).all()


@pytest.mark.parametrize(
    ("gpu", "columns"), [(WITHOUT_GPUS, set()), (WITH_GRES, {"gres", "slurm_partition"})]
)
def test_one_line_of_the_profile_changes_the_gpu_request(tmp_path, gpu, columns):
    jobs = requests(tmp_path, "demo", gpu=gpu)
    assert set(jobs) & {"gpu", "gres", "slurm_partition"} == columns
    assert ("gpu" in set(jobs["device"])) == bool(columns)


@pytest.fixture
def submitted():
    """A function that gives Slurm's own record of the jobs since the test began."""
    assert "SLURM_CONF" in os.environ, "run: .ci/with-slurm python3 run.py pytest -m slurm"

    def all_jobs():
        call = ["squeue", "--states=all", "--noheader", "--format=%i|%k|%P|%T|%m|%l"]
        rows = [line.split("|") for line in subprocess.check_output(call, text=True).splitlines()]
        jobs = pd.DataFrame(rows, columns=["id", "comment", "partition", "state", "memory", "time"])
        rules = [re.sub("^rule_|_wildcards.*", "", comment) for comment in jobs["comment"]]
        return jobs.assign(rule=rules).astype({"id": int}).sort_values("id")

    earlier = set(all_jobs()["id"])
    return lambda: all_jobs().loc[lambda jobs: ~jobs["id"].isin(earlier)]


@pytest.mark.slurm
def test_a_run_through_slurm_uses_both_partitions_and_equals_a_local_run(tmp_path, submitted):
    local, cluster = tmp_path / "local", tmp_path / "cluster"
    for folder, flags in ((local, []), (cluster, profile(tmp_path, ON_STAND_IN))):
        folder.mkdir()
        snakemake(folder, *SMALL_TABLES, *flags, config=small("dndf"))
    jobs = submitted()
    assert set(jobs["state"]) == {"COMPLETED"}
    assert Counter(jobs.query("partition == 'gpu'")["rule"]) == Counter(GPU_RULES)
    on_cpu = jobs.query("partition == 'cpu'")["rule"]
    assert {name.split("_")[0] for name in on_cpu} == {"prepare", "share", "theorem1", "tabulate"}
    assert len(jobs) <= len(list(cluster.glob("results/benchmarks/**/*.tsv"))) - 4
    assert_same_artifacts(cluster, local)
    for table in SMALL_TABLES:
        pd.testing.assert_frame_equal(without_times(cluster / table), without_times(local / table))


@pytest.mark.slurm
def test_a_download_stays_on_the_submitting_host(tmp_path, submitted, mirror):
    target = "results/cornell/download/out1_graph_edges.txt"
    snakemake(tmp_path, target, *profile(tmp_path), config=[f"mirror={mirror}"])
    assert (tmp_path / target).exists()
    assert submitted().empty


@pytest.mark.slurm
@pytest.mark.thorough
def test_a_job_without_its_gpu_says_so_and_the_retry_asks_for_more(tmp_path, submitted):
    snakemake(tmp_path, "results/toy/split.npz")
    target = "results/toy/gcn-2-relu/model.safetensors"
    output = snakemake(tmp_path, target, *profile(tmp_path, WITH_GRES), "--retries", "1", succeeds=False)
    assert "JAX sees no GPU" in output
    jobs = submitted()
    assert jobs[["partition", "state"]].to_numpy().tolist() == [["gpu", "FAILED"]] * 2
    for amounts in (jobs["memory"].str.rstrip("M"), jobs["time"].str.removesuffix(":00")):
        first, second = amounts.astype(int)
        assert second == 2 * first


@pytest.mark.slurm
def test_a_file_from_a_job_that_outlived_snakemake_does_not_count_as_done(tmp_path, submitted):
    target = "results/toy/raw.npz"
    with subprocess.Popen(
        command(target, *profile(tmp_path)), cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as run:
        while run.poll() is None and "RUNNING" not in set(submitted()["state"]):
            time.sleep(0.1)
        time.sleep(0.5)
        run.kill()
    while set(submitted()["state"]) & {"RUNNING", "COMPLETING"}:
        time.sleep(0.5)
    assert (tmp_path / target).exists()
    snakemake(tmp_path, target, "--unlock")
    assert [job["rule"] for job in planned_jobs(snakemake(tmp_path, target, "--dry-run"))] == ["generate_toy"]
