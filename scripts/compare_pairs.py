"""Measure FCD and the distance of an SGC's outputs over some pairs of nodes, and their largest ratio."""

from pathlib import Path

from _job import run
from uamp.artifacts import derive_seed, make_record, save_arrays
from uamp.data.dataset import load_dataset, load_noise
from uamp.generalization.continuity import pair_distances
from uamp.models.files import read_model
from uamp.paper.steepest_pair import steepest_ratios


def main(graphs: list[Path], noise: Path, model: Path, pairs: int, draws: int, out: Path) -> None:
    sgc, about = read_model(model)
    own_seed = derive_seed(about["seed"], "pairs", about["model"]["dataset"])
    problem = sgc, [*map(load_dataset, graphs)], load_noise(noise)
    distances = pair_distances(*problem, pairs=pairs, draws=draws, seed=own_seed)
    distances["steepest"] = steepest_ratios(*problem, draws=draws, seed=derive_seed(own_seed, "steepest"))
    settings = {"pairs": pairs, "draws": draws, "seed": about["seed"]}
    save_arrays(out, make_record(settings, model=about["model"]), distances)


if __name__ == "__main__":
    run(main)
