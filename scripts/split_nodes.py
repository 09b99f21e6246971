"""Draw a dataset's training nodes."""

from pathlib import Path

from _job import run
from uamp.artifacts import derive_seed, make_record, save_arrays
from uamp.data.dataset import load_dataset, random_split


def main(dataset: Path, family: str, training_share: float, seed: int, out: Path) -> None:
    num_nodes = load_dataset(dataset).graph.num_nodes
    training = random_split(num_nodes, training_share, seed=derive_seed(seed, "split", family))
    save_arrays(out, make_record({"training_share": training_share, "seed": seed}), {"training": training})


if __name__ == "__main__":
    run(main)
