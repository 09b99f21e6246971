"""A typical user's model through the commands: Cora's raw features, two convolutions, width 16 and 64."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from _common import options, workflow_files
from uamp.io.stored_data import load_dataset

DATA = ["--edges", "edges.csv", "--features", "features.csv", "--labels", "labels.csv"]
NOISES = [["--noise-std", "0.1"], ["--noise-relative", "0.1"]]


def command(*words: str) -> str:
    """Its time from start to exit, and its peak memory."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "uamp", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"uamp {' '.join(words)} failed")
    return f"{words[0]} {time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def agreement(path: str, reference: str) -> str:
    ours, sampled = np.load(path), np.load(reference)
    errors = [np.linalg.norm(ours[key] - sampled[key]) for key in ("mean", "node_cov")]
    scales = np.sqrt(np.einsum("icc->", sampled["node_cov"])), np.linalg.norm(sampled["node_cov"])
    return ", ".join(
        f"{name} {error / scale:.2%} (sampling's own error {own / scale:.2%})"
        for name, error, scale, own in zip(
            ("means", "covariances"), errors, scales, sampled["standard_error"], strict=False
        )
    )


def main(raw: Path) -> None:
    data = load_dataset(raw)
    pd.DataFrame(data.graph.edges, columns=["source", "target"]).to_csv("edges.csv", index=False)
    pd.DataFrame(data.features).to_csv("features.csv", index=False)
    pd.DataFrame({"label": data.labels}).to_csv("labels.csv", index=False)
    for width in ("16", "64"):
        print(f"width {width}: {command('train', *DATA, '--hidden', width, '--out', 'model.safetensors')}")
        for noise in NOISES:
            given = [*DATA, "--model", "model.safetensors", *noise]
            times = (
                command("propagate", *given, "--method", "ptpe", "--out", "moments.npz"),
                command("certify", *given, "--moments", "ptpe", "--out", "radii.csv"),
            )
            print(f"  {' '.join(noise)}: {'; '.join(times)}")
            command("propagate", *given, "--method", "sampling", "--out", "sampled.npz")
            print(f"    against 10,000 samples: {agreement('moments.npz', 'sampled.npz')}")


if __name__ == "__main__":
    (cora,) = workflow_files(["cora/raw.npz"], options(__doc__).parse_args().mirror)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(cora)
