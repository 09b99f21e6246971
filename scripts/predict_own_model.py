"""Run `uamp predict` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import predict
from uamp.cli.parser import parse


def main(arguments: str, calibration: Path, out: Path) -> None:
    predict.run(parse(["predict", *json.loads(arguments), f"--calibration={calibration}", f"--out={out}"]))


if __name__ == "__main__":
    run(main)
