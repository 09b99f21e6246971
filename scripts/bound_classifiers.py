"""Evaluate the lecture's bounds on one dataset's models."""

from pathlib import Path

import pandas as pd

from _job import run
from uamp._util.seeds import derive_seed
from uamp.io.models.classifier_files import load_trained
from uamp.io.stored_data import load_graphs
from uamp.paper.lecture.bounds import bounds_row
from uamp.reporting.tables import write_csv


def main(graphs: Path, models: list[Path], margin: float, delta: float, out: Path) -> None:
    data, rows = load_graphs(graphs), []
    for model, training, record in map(load_trained, models):
        seed = derive_seed(record["seed"], "perturbations", record["model"])
        rows.append(
            record["model"] | bounds_row(model, data, training, margin=margin, delta=delta, seed=seed)
        )
    write_csv(pd.DataFrame(rows), out)


if __name__ == "__main__":
    run(main)
