"""Measure the distance of an SGC's outputs over the pairs of `compare_inputs`, and the largest ratio."""

from pathlib import Path

from _job import run
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import load_arrays, load_record, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise
from uamp.paper.metrics.pair_distances import pair_distances
from uamp.paper.metrics.steepest_pair import steepest_ratios


def main(graphs: list[Path], noise: Path, model: Path, inputs: Path, out: Path) -> None:
    (sgc, about), record = read_model(model), load_record(inputs)
    problem, drawn = (sgc, [*map(load_dataset, graphs)], load_noise(noise)), record["drawn"]
    distances = load_arrays(inputs) | pair_distances(*problem, **drawn, names=["output"])
    distances["steepest"] = steepest_ratios(
        *problem, draws=drawn["draws"], seed=derive_seed(drawn["seed"], "steepest")
    )
    save_arrays(out, make_record(record["settings"], model=about["model"]), distances)


if __name__ == "__main__":
    run(main)
