"""Run `uamp propagate` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import propagate
from uamp.cli.parser import parse


def main(arguments: str, out: Path, table: Path, plot: Path) -> None:
    outputs = [f"--out={out}", f"--table={table}", f"--plot={plot}"]
    propagate.run(parse(["propagate", *json.loads(arguments), *outputs]))


if __name__ == "__main__":
    run(main)
