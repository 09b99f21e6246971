"""Measure FCD over some pairs of nodes. It is the same for all SGCs of one depth."""

from pathlib import Path

from _job import run
from uamp._util.seeds import derive_seed
from uamp.io.artifacts import Record, make_record, save_arrays
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise
from uamp.paper.metrics.pair_distances import pair_distances


def main(graphs: list[Path], noise: Path, model: Path, pairs: int, draws: int, out: Path) -> None:
    sgc, about = read_model(model)
    problem = sgc, [*map(load_dataset, graphs)], load_noise(noise)
    drawn: Record = {
        "pairs": pairs,
        "draws": draws,
        "seed": derive_seed(about["seed"], "pairs", about["model"]["dataset"]),
    }
    distances = pair_distances(*problem, **drawn, names=["published", "corrected"])
    save_arrays(out, make_record(drawn | {"seed": about["seed"]}, drawn=drawn), distances)


if __name__ == "__main__":
    run(main)
