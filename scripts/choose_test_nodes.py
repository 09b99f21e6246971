"""Choose the test nodes that are certified and attacked."""

from pathlib import Path

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.splits import sample_nodes
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays


def main(split: Path, dataset: str, out: Path, sample: int | None = None) -> None:
    seed = load_record(split)["seed"]
    nodes = sample_nodes(
        ~load_arrays(split)["training"], sample, seed=derive_seed(seed, "test nodes", dataset)
    )
    save_arrays(out, make_record({"sample": sample, "seed": seed}), {"nodes": nodes})


if __name__ == "__main__":
    run(main)
