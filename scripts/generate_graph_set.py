"""Draw one synthetic graph-classification dataset."""

from pathlib import Path
from typing import Any

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.synthetic import random_graphs
from uamp.io.artifacts import make_record
from uamp.io.stored_data import save_graphs


def main(
    name: str,
    graphs: int,
    nodes: int,
    features: int,
    blocks: int,
    within: float,
    between: float,
    seed: int,
    out: Path,
) -> None:
    settings: dict[str, Any] = {"graphs": graphs, "nodes": nodes, "features": features}
    settings |= {"blocks": blocks, "within": within, "between": between}
    data = random_graphs(**settings, seed=derive_seed(seed, "graphs", name))
    save_graphs(data, out, make_record(settings | {"seed": seed}))


if __name__ == "__main__":
    run(main)
