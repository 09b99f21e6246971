"""Give a user's dataset the noise of its entry."""

import json
from pathlib import Path

from _job import run
from uamp import read_noise
from uamp.io.artifacts import make_record
from uamp.io.stored_data import load_dataset, save_noise


def main(dataset: Path, std: str, relative: int, layout: str, out: Path) -> None:
    noise = read_noise(std, load_dataset(dataset), relative=bool(relative), **json.loads(layout))
    save_noise(noise, out, make_record({"std": std, "relative": bool(relative)}))


if __name__ == "__main__":
    run(main)
