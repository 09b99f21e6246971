"""Run `uamp explain` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import explain
from uamp.cli.parser import parse


def main(arguments: str, out: Path) -> None:
    explain.run(parse(["explain", *json.loads(arguments), f"--out={out}"]))


if __name__ == "__main__":
    run(main)
