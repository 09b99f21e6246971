"""Give a dataset noise in proportion to its features."""

from pathlib import Path

from _job import run
from uamp.io.artifacts import make_record
from uamp.io.stored_data import load_dataset, save_noise
from uamp.noise.kinds import relative_noise


def main(dataset: Path, level: float, out: Path) -> None:
    save_noise(relative_noise(load_dataset(dataset).features, level), out, make_record({"level": level}))


if __name__ == "__main__":
    run(main)
