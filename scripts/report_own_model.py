"""Run `uamp report` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import report
from uamp.cli.parser import parse


def main(arguments: str, delta: float, out: Path) -> None:
    report.run(parse(["report", *json.loads(arguments), f"--delta={delta}", f"--out={out}"]))


if __name__ == "__main__":
    run(main)
