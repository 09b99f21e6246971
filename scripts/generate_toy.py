"""Generate the demo's documents."""

from pathlib import Path

from _job import run
from uamp.artifacts import derive_seed, make_record
from uamp.data.dataset import save_dataset
from uamp.data.synthetic import toy_documents


def main(seed: int, out: Path) -> None:
    save_dataset(toy_documents(seed=derive_seed(seed, "graph", "toy")), out, make_record({"seed": seed}))


if __name__ == "__main__":
    run(main)
