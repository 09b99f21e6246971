"""Generate the graph and features that the synthetic datasets share."""

from pathlib import Path
from typing import Any

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.synthetic import planted_partition
from uamp.io.artifacts import make_record
from uamp.io.stored_data import save_dataset
from uamp.paper.models.graphs import paper_partition
from uamp.paper.models.setup import PAPER, parse_seed


def main(
    group_size: int,
    degree_within: float,
    degree_between: float,
    features: int,
    mean: float,
    graph: str,
    seed: str,
    out: Path,
) -> None:
    settings: dict[str, Any] = {
        "group_size": group_size,
        "degree_within": degree_within,
        "degree_between": degree_between,
        "features": features,
        "mean": mean,
    }
    if seed == PAPER:
        dataset = paper_partition(**settings, index=int(graph) if graph.isdigit() else 0)
    else:
        dataset = planted_partition(**settings, seed=derive_seed(int(seed), "graph", graph))
    save_dataset(dataset, out, make_record(settings | {"seed": parse_seed(seed)}))


if __name__ == "__main__":
    run(main)
