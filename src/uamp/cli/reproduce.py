"""`uamp reproduce`."""

import json
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from uamp.errors import UampError

PACKAGE = Path(__file__).resolve().parents[1]


def run(options: Namespace) -> None:
    # A wheel carries a copy of the workflow, and an editable install lies in the checkout.
    root = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parents[1]
    settings = ["--configfile", "config.yaml"] if Path("config.yaml").is_file() else []
    # Snakemake's list options take all the words after them, so end ours with a flag of one value.
    command = [*settings, "--snakefile", str(root / "Snakefile"), "--cores", options.cores]
    words = with_nested_settings(options.for_snakemake)
    if not _cache_is_writable():  # Snakemake would not start.
        os.environ["XDG_CACHE_HOME"] = str(Path(".snakemake/cache").absolute())
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *command, *words])


def _cache_is_writable() -> bool:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "snakemake")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


def with_nested_settings(words: Iterable[str]) -> Iterator[str]:
    """Rewrite `--config training.epochs=5`, on which Snakemake crashes, as `training={epochs: 5}`."""
    flag = None
    for word in words:
        if word.startswith("--config="):
            yield f"--config={_nested(word.partition('=')[2])}"
            flag = None
        elif word.startswith("-"):
            yield (flag := word)
        else:
            yield _nested(word) if flag in ("--config", "-C") else word


def _nested(setting: str) -> str:
    match = re.fullmatch(r"([A-Za-z_][\w-]*\w)((?:\.[\w-]+)*)=(.*)", setting, re.DOTALL)
    if not match:
        raise UampError(
            f"--config takes settings such as training.epochs=5, not {setting!r}: name targets first"
        )
    section, keys, value = match.groups()
    if not keys:
        return setting
    with suppress(yaml.YAMLError):  # As Snakemake does, what is not YAML stays text.
        value = yaml.load(value, yaml.BaseLoader)
    for key in reversed(keys[1:].split(".")):
        value = {key: value}
    return f"{section}={json.dumps(value, ensure_ascii=False)}"
