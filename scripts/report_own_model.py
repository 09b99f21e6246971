"""Run `uamp report` on an entry of `own_models`."""

import json
from pathlib import Path

from _job import run
from uamp.cli import report
from uamp.cli.parser import parse


def main(arguments: str, delta: float, calibration: list[Path], out: Path) -> None:
    flags = [f"--delta={delta}", f"--out={out}", *(f"--calibration={path}" for path in calibration)]
    report.run(parse(["report", *json.loads(arguments), *flags]))


if __name__ == "__main__":
    run(main)
