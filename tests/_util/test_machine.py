import psutil
import pytest

import uamp
from uamp._util import runtime as machine
from uamp._util.runtime import runtime

UNLIMITED = 2**63 - 4096  # What version 1 of cgroups writes for no limit.


@pytest.fixture
def limit(tmp_path, monkeypatch):
    """A function that lays out cgroups as the kernel shows them, and gives the memory that uamp would use."""
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "UAMP_MEMORY_GB"):
        monkeypatch.delenv(name, raising=False)

    def measure(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        machine.memory_limit.cache_clear()
        return runtime().most_bytes

    yield measure
    machine.memory_limit.cache_clear()


@pytest.mark.parametrize(
    "files",
    [
        {"own": "0::/", "memory.max": 10**8},
        {"own": "0::/job/step/task", "job/memory.max": 10**8, "job/step/task/memory.max": "max"},
        {"own": "4:memory:/docker/abc\n1:cpu,cpuacct:/\n0::/", "memory/memory.limit_in_bytes": 10**8},
        {
            "own": "4:memory:/slurm/job:1",
            "memory/slurm/job:1/memory.limit_in_bytes": 10**8,
            "memory/memory.limit_in_bytes": UNLIMITED,
        },
    ],
    ids=["container", "job", "container-v1", "job-v1"],
)
def test_the_tightest_cgroup_is_the_limit(limit, files):
    assert limit(files) == 10**8
    assert runtime().usual_bytes == 10**8 / 2


@pytest.mark.parametrize("files", [{}, {"own": "0::/a", "a/memory.max": "max", "b/memory.max": 1}])
def test_without_a_limit_it_is_the_machines_memory(limit, files, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # All of the node.
    assert limit(files) == psutil.virtual_memory().total


@pytest.mark.parametrize("job", [{"MEM_PER_NODE": "60"}, {"MEM_PER_CPU": "20", "CPUS_ON_NODE": "3"}])
def test_work_beyond_a_slurm_jobs_memory_is_refused_whatever_the_budget(limit, monkeypatch, job):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert limit({}) == 60 * 2**20
    with uamp.using(memory_gb=8), pytest.raises(ValueError, match=r"this container or job has 0\.063 GB"):
        uamp.train(uamp.Graph.from_edges([], 2), [[0], [1]], [0, 1], hidden=10**6)
