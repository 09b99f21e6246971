"""Parse a downloaded graph-classification dataset."""

from pathlib import Path

from _job import run
from uamp._util.seeds import derive_seed
from uamp.datasets.public_graph_sets import read_graph_set
from uamp.io.artifacts import checked_bytes, make_record
from uamp.io.stored_data import save_graphs


def main(
    name: str, file: Path, checksum: str, out: Path, most: int | None = None, seed: int | None = None
) -> None:
    checked_bytes(file, checksum)
    data = read_graph_set(name, file, most=most, seed=derive_seed(seed or 0, "sample", name))
    save_graphs(data, out, make_record({"checksum": checksum, "most": most, "seed": seed}))


if __name__ == "__main__":
    run(main)
