"""Check where the results will go before the work starts."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from uamp.errors import UampError

PICTURES, TABLES = (".png", ".pdf", ".svg"), (".csv",)
INPUTS = ("edges", "features", "labels", "model", "noise_std", "noise_relative")


def check_outputs(options: Namespace, **suffixes: Sequence[str]) -> None:
    """Check the output paths. Each keyword is an output option, with its allowed suffixes."""
    given = vars(options)
    sources = [(name, given.get(name)) for name in INPUTS]
    sources += [(name, path) for name in ("nodes", "files") for path in given.get(name) or []]
    taken = {_target(path): name for name, path in sources if path}
    for name, allowed in suffixes.items():
        if path := given[name]:
            _check_output(path, name, allowed, taken)
            taken[_target(path)] = name


def _check_output(path: Path, name: str, suffixes: Sequence[str], taken: Mapping[Path, str]) -> None:
    if _target(path) in taken:
        raise UampError(f"`{name}={path}` would overwrite the file of `{taken[_target(path)]}=`")
    if path.suffix.lower() not in suffixes:
        raise UampError(f"`{name}={path}` must end in {' or '.join(suffixes)}")
    folder = next(parent for parent in _target(path).parents if os.path.lexists(parent))
    if (
        (os.path.lexists(_target(path)) and not path.is_file())
        or not folder.is_dir()
        or not os.access(folder, os.W_OK)
    ):
        raise UampError(f"`{name}={path}` is not a place where a file can be written")


def _target(path: Path | str) -> Path:
    """Resolve symlinks. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(path))
