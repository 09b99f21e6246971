"""Generate the demo's documents."""

from pathlib import Path

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.synthetic import toy_documents
from uamp.io.artifacts import make_record
from uamp.io.stored_data import save_dataset


def main(seed: int, out: Path) -> None:
    save_dataset(toy_documents(seed=derive_seed(seed, "graph", "toy")), out, make_record({"seed": seed}))


if __name__ == "__main__":
    run(main)
