"""`auto` against the fastest plain sampling, at equal error in the outputs' standard deviations."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import sparse

import uamp
from _common import measured, workflow_files
from _plain import Architecture, fastest
from _wide import tensors, trained
from uamp._util.gaussian import clipped_root
from uamp.io.artifacts import make_record
from uamp.io.stored_data import load_dataset, load_noise
from uamp.moments.automatic import Stopping
from uamp.moments.result import load_moments, save_moments
from uamp.noise.kinds import whole_distribution

WIDE = [
    ("gcn", 2, False),
    ("gcn", 3, False),
    ("sage", 3, False),
    ("residual", 3, False),
    ("gcn", 2, True),
    ("gcn", 3, True),
]
GRAPHS = [
    "cornell",
    "texas",
    "wisconsin",
    "cora",
    "citeseer",
    "chameleon",
    "squirrel",
    "inif",
    "indf",
    "dndf",
]
LEVEL = 0.05
WIDE_SEEDS, PAPER_SEEDS = 2, 8  # An error is the root mean square over seeds. One hub can carry much of it.
BASELINE_SECONDS = {WIDE_SEEDS: 3.0, PAPER_SEEDS: 0.5}
REFERENCE_GAIN = 4  # A wide model's reference has so many times less error than the call that it judges.
STOPPING = Stopping(uamp.Automatic().tolerance)


class Case(NamedTuple):
    problem: tuple[Any, uamp.Graph, np.ndarray, Any]
    architecture: Architecture
    reference: uamp.Moments
    seeds: int


def fair_rows(mirror: str, out: Path, pattern: str) -> Iterator[dict[str, Any]]:
    cases: dict[str, partial[Case]] = {
        f"{kind} of width 256, {depth} convolutions{', relative noise' * relative}": partial(
            _wide_case, kind, depth, relative, out
        )
        for kind, depth, relative in WIDE
    }
    cases |= {
        f"{name}, {layers} layers": partial(_paper_case, name, layers)
        for name, layers in product(GRAPHS, (2, 3))
    }
    chosen = {name: case for name, case in cases.items() if re.search(pattern, name)}
    files = [
        "cora/raw.npz",
        *(file for case in chosen.values() if case.func is _paper_case for file in _paper_files(*case.args)),
    ]
    if missing := [file for file in dict.fromkeys(files) if not Path("results", file).exists()]:
        workflow_files(missing, mirror)
    for name, case in chosen.items():
        print(name, file=sys.stderr, flush=True)
        yield {"case": name, **_compared(case())}


def _compared(case: Case) -> dict[str, Any]:
    model, graph, features, noise = case.problem
    true_std = clipped_root(case.reference.variance)

    def error(std: Float[np.ndarray, "nodes classes"]) -> float:
        return float(np.linalg.norm(std - true_std) / np.linalg.norm(true_std))

    def call(seed: int, **options: Any) -> uamp.Moments:
        # A copy of the graph has no operator yet, so normalising is timed along with the planning.
        own = replace(graph) if isinstance(model, uamp.GCN) else graph
        return uamp.propagate(model, own, features, noise, method=uamp.Automatic(seed=seed), **options)

    call(0, nodes=[0] if case.seeds == WIDE_SEEDS else None)  # Loads the kernels.
    runs = [measured(partial(call, seed), pause=seed == 0) for seed in range(case.seeds)]
    seconds = np.median([run.seconds for run in runs])
    ours = _rms([error(clipped_root(run.result.variance)) for run in runs])

    baseline, of_a_draw = fastest(case.architecture, features, whole_distribution(noise, graph, features))
    timed = baseline.batch * max(2, round(BASELINE_SECONDS[case.seeds] / of_a_draw / baseline.batch))
    elapsed, std = measured(partial(baseline.run, timed)).result
    of_a_draw, matching = min(of_a_draw, elapsed / timed), Stopping(ours).gaussian_draws
    return {
        "method": runs[0].result.method,
        "draws": runs[0].result.draws,
        "seconds": seconds,
        "process_gb": max(run.peak_gb for run in runs),
        "error": ours,
        "estimated_error": _rms([run.result.accuracy.std for run in runs]),
        "baseline": f"{baseline.library}, batches of {baseline.batch}",
        "baseline_ms_a_draw": 1e3 * of_a_draw,
        "timed_draws": timed,
        # Near 1 if the baseline computes the same model, and its error is a Gaussian's.
        "baseline_error_over_expected": error(std) * np.sqrt(2 * timed),
        "matching_draws": round(matching),
        "speed_up": matching * of_a_draw / seconds,
        "speed_up_over_1250": STOPPING.gaussian_draws * of_a_draw / seconds,
    }


def _rms(values: list[float]) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _paper_files(name: str, layers: int) -> list[str]:
    model = f"gcn-{layers}-relu"
    files = "dataset.npz", "noise.npz", f"{model}/model.safetensors", f"{model}/moments/sampling-cv.npz"
    return [f"{name}/{file}" for file in files]


def _paper_case(name: str, layers: int) -> Case:
    dataset, noise, weights, reference = (Path("results", file) for file in _paper_files(name, layers))
    model, data = uamp.load_model(weights), load_dataset(dataset)
    plain = Architecture(
        "gcn", model.operator(data.graph), [(each.weight, each.bias) for each in model.layers]
    )
    return Case(
        (model, data.graph, data.features, load_noise(noise)), plain, load_moments(reference), PAPER_SEEDS
    )


def _wide_case(kind: str, depth: int, relative: bool, out: Path) -> Case:
    data = load_dataset(Path("results/cora/raw.npz"))
    net = trained(kind, depth, data, out / "models")
    plain = _architecture(kind, net, data.graph)
    model = uamp.GCN.from_weights(plain.layers) if kind == "gcn" else uamp.from_torch(net, *tensors(data))
    noise = uamp.IndependentNoise(LEVEL * np.abs(data.features) if relative else LEVEL)
    problem = model, getattr(model, "graph", data.graph), data.features, noise
    path = out / "references" / f"{kind}-{depth}{'-relative' * relative}.npz"
    if not path.exists():
        # No other method reaches such an error in hours. The baseline's own error checks it, more coarsely.
        usual = uamp.propagate(*problem, method="auto").accuracy
        assert usual
        precise = uamp.Automatic(
            tolerance=STOPPING.excess(usual) * STOPPING.tolerance / REFERENCE_GAIN, seed=1000
        )
        save_moments(uamp.propagate(*problem, method=precise), path, make_record(vars(precise)))
    return Case(problem, plain, load_moments(path), WIDE_SEEDS)


def _architecture(kind: str, net: Any, graph: uamp.Graph) -> Architecture:
    def layer(bias: Any, *linears: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.hstack([each.weight.detach().numpy().T for each in linears]), bias.detach().numpy()

    if kind == "sage":
        links = graph.listed_adjacency()
        mean = sparse.csr_array(links / links.sum(axis=1).clip(min=1)[:, None])
        return Architecture(
            kind, mean, [layer(conv.lin_l.bias, conv.lin_l, conv.lin_r) for conv in net.convs]
        )
    layers = [layer(conv.bias, conv.lin) for conv in net.convs]
    if kind == "residual":
        layers = [layer(net.first.bias, net.first), *layers, layer(net.last.bias, net.last)]
    return Architecture(kind, graph.normalised_adjacency(), layers)
