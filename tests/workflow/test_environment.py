"""What a job inherits, and what a run survives."""

import json

import pytest

from workflows import copy_of_checkout, snakemake

TARGET = "results/toy/raw.npz"
PROBE = """
import json
from pathlib import Path
import jax, from_a_module
from _job import run
from uamp._util.runtime import runtime

def main(seed: int, out: Path):
    found = {"module": from_a_module.NAME, "platforms": jax.config.jax_platforms}
    out.write_text(json.dumps(found | {"budget": runtime().memory_gb}))

run(main)
"""
# Snakemake's own code keeps its names. The workflow's files see a release that has renamed them.
RENAMED = """
import sys
from snakemake.workflow import Workflow

def get(self, name):
    private = name in ("scheduler", "remote_exec", "storage_settings", "deployment_settings")
    if private and sys._getframe(1).f_code.co_filename.endswith(".smk"):
        raise AttributeError(name)
    return object.__getattribute__(self, name)

Workflow.__getattribute__ = get
"""


@pytest.fixture
def probed(tmp_path, monkeypatch):
    """A checkout whose first job reports on its surroundings, and needs a package from PYTHONPATH."""
    checkout = copy_of_checkout(tmp_path / "probed")
    (checkout / "scripts/generate_toy.py").write_text(PROBE)
    (tmp_path / "my modules").mkdir()
    (tmp_path / "my modules/from_a_module.py").write_text("NAME = 'found'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "my modules"))
    return checkout


@pytest.mark.slow
def test_a_job_keeps_the_users_pythonpath_and_starts_only_the_cpu(probed, tmp_path):
    snakemake(tmp_path, TARGET, checkout=probed)
    assert json.loads((tmp_path / TARGET).read_text()) == {
        "module": "found",
        "platforms": "cpu",
        "budget": None,
    }


@pytest.mark.slurm
@pytest.mark.parametrize(("configured", "budget"), [("null", 0.6), ("0.25", 0.25)])
def test_on_a_cluster_a_jobs_memory_bounds_its_budget(probed, tmp_path, configured, budget):
    flags = "--executor slurm --jobs 1 --slurm-status-command squeue --set-resources generate_toy:mem_mb=1400"
    flags += " --slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1"
    snakemake(
        tmp_path, TARGET, *flags.split(), checkout=probed, config=[f"compute={{memory_gb: {configured}}}"]
    )
    assert json.loads((tmp_path / TARGET).read_text())["budget"] == pytest.approx(budget)


def test_a_run_goes_on_when_snakemake_renames_its_private_attributes(tmp_path):
    checkout = copy_of_checkout(tmp_path / "later")
    (checkout / "Snakefile").write_text(RENAMED + (checkout / "Snakefile").read_text())
    output = snakemake(tmp_path, TARGET, checkout=checkout)
    assert output.count("This version of Snakemake does not let the workflow") == 2
    assert (tmp_path / TARGET).exists()
