"""What the speed benchmarks share: one of the workflow's models, and a clock."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import uamp
from uamp.data.dataset import Dataset, load_dataset, load_noise
from uamp.models.network import Network
from uamp.noise import Noise

ROOT = Path(__file__).resolve().parents[1]

Result = TypeVar("Result")


def model_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--dataset", default="cora")
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--mirror", default="null", help="the workflow's setting of that name")
    return parser


def workflow_model(options: argparse.Namespace, activation: str) -> tuple[Network, Dataset, Noise]:
    """The workflow trains it if it is not there yet."""
    names = ["dataset.npz", "noise.npz", f"gcn-{options.layers}-{activation}/model.safetensors"]
    paths = [Path("results", options.dataset, name) for name in names]
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile"), "--cores", "2"]
    subprocess.run([*snakemake, *paths, "--quiet", "--config", f"mirror={options.mirror}"], check=True)
    return uamp.load_model(paths[2]), load_dataset(paths[0]), load_noise(paths[1])


def timings(work: Callable[[], Result], repeats: int) -> tuple[Result, float]:
    """The result, and the median number of seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)
