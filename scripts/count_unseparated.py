"""Count the pairs of one graph6 file that each test and each random model leaves together."""

from pathlib import Path

import pandas as pd

from _job import run
from uamp.expressiveness.separation import separation_rows
from uamp.io.artifacts import checked_bytes
from uamp.io.graph_sets.graph6 import read_graph6
from uamp.reporting.tables import write_csv


def main(
    name: str,
    file: Path,
    checksum: str,
    ks: list[int],
    rounds: list[int],
    width: int,
    draws: int,
    seed: int,
    out: Path,
) -> None:
    checked_bytes(file, checksum)
    rows = separation_rows(read_graph6(file), ks=ks, rounds=rounds, width=width, draws=draws, seed=seed)
    write_csv(pd.DataFrame({"dataset": name} | row for row in rows), out)


if __name__ == "__main__":
    run(main)
