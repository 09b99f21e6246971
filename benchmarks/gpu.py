"""The work that can run on a GPU, there and on the same machine's CPU, for a GCN on random graphs."""

import argparse
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import uamp
from _common import timings

FEATURES, HIDDEN, CLASSES = 32, 16, 7
BUDGET_GB = 32  # So that the CPU can use all its cores.
NOISE = uamp.IndependentNoise(0.3)
CASES = [
    *((work, 3_000, 15_000) for work in ("sampling", "smoothing", "training")),
    *((work, 50_000, 1_000_000) for work in ("sampling", "smoothing", "training")),
    ("dense ptpe", 1_000, 100_000),
]


def prepared(work: str, nodes: int, edges: int) -> Callable[[], np.ndarray]:
    rng = np.random.default_rng(0)
    pairs = (nodes * rng.random((edges // 2, 2)) ** 2).astype(int)  # The first nodes are hubs.
    graph = uamp.Graph.from_edges(np.vstack([pairs, pairs[:, ::-1]]), nodes)
    features = rng.normal(size=(nodes, FEATURES))
    shapes = (FEATURES, HIDDEN), (HIDDEN, CLASSES)
    model = uamp.GCN.from_weights([(rng.normal(size=shape), None) for shape in shapes])
    problem, labels = (model, graph, features), model(graph, features).argmax(axis=1)
    sampling, dense = uamp.Sampling(draws=2_000), uamp.Expansion("ptpe", layout="dense")
    return {
        "sampling": lambda: uamp.propagate(*problem, NOISE, method=sampling).variance ** 0.5,
        "smoothing": lambda: uamp.smooth(*problem, sigma=0.3, draws=2_000).radius,
        "dense ptpe": lambda: uamp.propagate(*problem, NOISE, method=dense).variance ** 0.5,
        "training": lambda: uamp.train(graph, features, labels)(graph, features),
    }[work]


def row(device: str, work: str, nodes: int, edges: int) -> str:
    from uamp._util.devices import chosen_device

    run = prepared(work, nodes, edges)
    with uamp.using(device=device, memory_gb=BUDGET_GB):
        (_, first), (found, again) = timings(run, 1), timings(run, 1)
        peak = (chosen_device().memory_stats() or {}).get("peak_bytes_in_use", np.nan)
    with uamp.using(device="cpu", memory_gb=BUDGET_GB):
        run()
        expected, on_cpu = timings(run, 1)
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    return (
        f"| {work} | {nodes:,} | {edges:,} | {on_cpu:.2f} | {first:.2f} | {again:.2f} | {peak / 1e9:.2f} "
        f"| {difference:.1e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", choices=["gpu", "jax-cpu"])
    device = parser.parse_args().device
    print(
        "| work | nodes | edges | CPU, s | GPU's first call, s | its second, s | its peak, GB | difference |"
    )
    # A process for each row, because JAX cannot forget its peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for case in CASES:
            print(pool.submit(row, device, *case).result(), flush=True)


if __name__ == "__main__":
    main()
