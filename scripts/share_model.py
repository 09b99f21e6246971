"""Give a synthetic dataset the model that all three share."""

from pathlib import Path

from _job import run
from uamp.io.models.files import read_model, write_model


def main(model: Path, name: str, out: Path) -> None:
    network, record = read_model(model)
    record["model"]["dataset"] = name
    write_model(network, out, record)


if __name__ == "__main__":
    run(main)
