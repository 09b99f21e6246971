"""Check where the results will go before the work starts."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from uamp.errors import UampError
from uamp.io.artifacts import is_read_only

PICTURES, TABLES = (".png", ".pdf", ".svg"), (".csv",)
INPUTS = (
    "edges",
    "labels",
    "model",
    "noise_edges",
    "below",
    "above",
    "truth",
    "calibration",
    "candidates",
    "protected",
)
LISTED_INPUTS = ("features", "noise_std", "noise_relative", "within", "within_relative", "nodes", "files")


def check_outputs(options: Namespace, **suffixes: Sequence[str]) -> None:
    """Check the output paths. Each keyword is an output option, with its allowed suffixes."""
    given = vars(options)
    if options.out is None and "default_out" in options:
        options.out = _unused(Path(options.default_out), numbered=given.get("example", False))
    sources = [(name, given.get(name)) for name in INPUTS]
    sources += [(name, path) for name in LISTED_INPUTS for path in given.get(name) or []]
    # A file may stand in NAME=FILE, or in FILE,ADD.
    texts = [(name, text) for name, text in sources if isinstance(text, str)]
    sources += [
        (name, part) for name, text in texts for part in (text.partition("=")[2], text.rpartition(",")[0])
    ]
    taken = {_target(path): name for name, path in sources if path}
    for name, allowed in suffixes.items():
        if path := given[name]:
            _check_output(path, name, allowed, taken)
            taken[_target(path)] = name


def _unused(default: Path, *, numbered: bool) -> Path:
    """Only the example takes another name: a script would go on to read an older run's results."""
    if not os.path.lexists(default):
        return default
    if not numbered:
        raise UampError(f"{default} exists: give `out={default}` to replace it, or name another file")
    others = (default.with_stem(f"{default.stem}-{number}") for number in count(2))
    return next(path for path in others if not os.path.lexists(path))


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
    if path.is_file() and is_read_only(path):
        raise UampError(f"`{name}={path}` is read-only")


def _target(path: Path | str) -> Path:
    """Resolve symlinks. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(path))
