"""Run `uamp certify` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import certify
from uamp.cli.parser import parse


def main(arguments: str, delta: float, out: Path, plot: Path) -> None:
    outputs = [f"--delta={delta}", f"--out={out}", f"--plot={plot}"]
    certify.run(parse(["certify", *json.loads(arguments), *outputs]))


if __name__ == "__main__":
    run(main)
