"""Run `uamp risk` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import risk
from uamp.cli.parser import parse


def main(arguments: str, out: Path) -> None:
    risk.run(parse(["risk", *json.loads(arguments), f"--out={out}"]))


if __name__ == "__main__":
    run(main)
