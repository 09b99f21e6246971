"""Check the concentration inequality by simulation."""

from pathlib import Path

import pandas as pd

from _job import run
from uamp._util.seeds import derive_seed
from uamp.generalization.inductive.concentration import check_by_simulation
from uamp.reporting.tables import write_csv


def main(delta: float, trials: int, seed: int, out: Path) -> None:
    rows = check_by_simulation(delta=delta, trials=trials, seed=derive_seed(seed, "concentration"))
    write_csv(pd.DataFrame(rows).assign(seed=seed), out)


if __name__ == "__main__":
    run(main)
