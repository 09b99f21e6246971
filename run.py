"""Run a command in the project's locked environment, which is built in .venv on first use.

python3 run.py snakemake --cores 2 demo
python3 run.py pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / "bin" / "python"


def install() -> None:
    lock = ROOT / "requirements.lock"
    # The path is part of the fingerprint because an environment does not survive a move.
    fingerprint = hashlib.sha256(lock.read_bytes() + bytes(ROOT)).hexdigest()
    stamp = ENVIRONMENT / "installed"
    if stamp.exists() and stamp.read_text() == fingerprint:
        return
    print(f"Installing the locked packages into {ENVIRONMENT} (a few minutes, once)", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=True, clear=stamp.exists())
    for arguments in (["--requirement", str(lock)], ["--no-deps", "--editable", str(ROOT)]):
        if subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *arguments]).returncode:
            sys.exit("The installation failed; pip's message is above.")
    stamp.write_text(fingerprint)


def main(command: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("uamp needs Python 3.11 or newer.")
    if not command:
        sys.exit(__doc__)
    install()
    os.environ["PATH"] = f"{PYTHON.parent}{os.pathsep}{os.environ['PATH']}"
    try:
        os.execvp(command[0], command)
    except FileNotFoundError:
        sys.exit(f"No such command: {command[0]}")


if __name__ == "__main__":
    main(sys.argv[1:])
