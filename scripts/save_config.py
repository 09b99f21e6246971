"""Write the resolved settings."""

import json
from pathlib import Path

from _job import run
from uamp.io.artifacts import replacing


def main(settings: str, out: Path) -> None:
    with replacing(out) as temporary:
        temporary.write_text(json.dumps(json.loads(settings), indent=2) + "\n")


if __name__ == "__main__":
    run(main)
