"""What the speed benchmarks share: one of the workflow's models, and a clock."""

import argparse
import ctypes
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import uamp
from uamp.graphs.dataset import Dataset
from uamp.io.stored_data import load_dataset, load_noise
from uamp.models.architectures.layers import Network
from uamp.noise.kinds import Noise

ROOT = Path(__file__).resolve().parents[1]
PAUSE = 0.3  # After a product, the threads of BLAS spin for a while, and take a core from the next work.

Result = TypeVar("Result")


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--mirror", default="null", help="the workflow's setting of that name")
    return parser


def workflow_files(names: list[str], mirror: str) -> list[Path]:
    """The workflow makes those that are not under results/ yet."""
    paths = [Path("results", name) for name in names]
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile"), "--cores", "2"]
    subprocess.run([*snakemake, *paths, "--quiet", "all", "--config", f"mirror={mirror}"], check=True)
    return [path.resolve() for path in paths]


def workflow_model(name: str, layers: int, activation: str, mirror: str) -> tuple[Network, Dataset, Noise]:
    names = ["dataset.npz", "noise.npz", f"gcn-{layers}-{activation}/model.safetensors"]
    dataset, noise, model = workflow_files([f"{name}/{file}" for file in names], mirror)
    return uamp.load_model(model), load_dataset(dataset), load_noise(noise)


def timings(work: Callable[[], Result], repeats: int) -> tuple[Result, float]:
    """The result, and the median number of seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


class Run(NamedTuple):
    result: Any
    seconds: float
    peak_gb: float
    """Of the whole process."""
    added_gb: float


def measured(work: Callable[[], Any], *, trimmed: bool = False, pause: bool = True) -> Run:
    """Needs Linux. `trimmed` first returns freed memory to the system, or the work would reuse it unseen."""
    time.sleep(PAUSE * pause)
    if trimmed:
        ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Linux forgets the peak so far.
    before = _peak_gb()
    result, seconds = timings(work, 1)
    return Run(result, seconds, _peak_gb(), _peak_gb() - before)


def _peak_gb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
