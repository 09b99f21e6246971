"""Run `uamp range` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import range as ranges
from uamp.cli.parser import parse


def main(arguments: str, delta: float, out: Path) -> None:
    ranges.run(parse(["range", *json.loads(arguments), f"--delta={delta}", f"--out={out}"]))


if __name__ == "__main__":
    run(main)
