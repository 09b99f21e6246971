"""Stored results: written whole or not at all, each with a record of how it was made."""

import errno
import glob
import hashlib
import json
import os
import secrets
import stat
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from uamp._util.runtime import runtime
from uamp.errors import UampError

FORMAT_VERSION = 1
REMAKE = "delete it and run again"
ABANDONED_SECONDS = 3600

Record = dict[str, Any]


def make_record(settings: Mapping[str, Any], **findings: Any) -> Record:
    """The metadata stored with an artifact. Its seed is None if nothing random was drawn."""
    return {
        "format_version": FORMAT_VERSION,
        "settings": dict(settings),
        "seed": settings.get("seed"),
        "device": "gpu" if runtime().device == "gpu" else "cpu",
        **findings,
    }


def parse_record(text: str, path: Path, newest: int = FORMAT_VERSION) -> Record:
    try:
        record = json.loads(text)
        version = record["format_version"]
    except (KeyError, RecursionError, TypeError, ValueError):
        raise damaged(path) from None
    if version not in range(1, newest + 1):
        raise UampError(
            f"{path} has format version {version}, and this uamp reads up to version {newest}: "
            f"upgrade uamp, or {REMAKE}"
        )
    return record


def damaged(path: Path) -> UampError:
    return UampError(f"{path} is damaged or not a uamp artifact: {REMAKE}")


def checked_bytes(download: Path, sha256: str) -> bytes:
    content = download.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise UampError(f"{download} does not have its pinned SHA-256 checksum: {REMAKE}")
    return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` only if the block succeeds.

    As with `open`, symlinks are followed, a file keeps its mode, and a read-only one is refused.
    If several write at once, the last wins.
    """
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(6)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = _mode_of(target)
        temporary.touch(0o666 if mode is None else mode | stat.S_IWUSR, exist_ok=False)
        yield temporary
        if mode is not None:
            with suppress(PermissionError):  # Some shared drives have no modes.
                temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()
    _clear_abandoned(target)


def _mode_of(target: Path) -> int | None:
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if is_read_only(target):
        raise OSError(errno.EACCES, "it is read-only")
    return stat.S_IMODE(mode)


def is_read_only(file: Path) -> bool:
    """A rename would replace such a file all the same. The mode counts for root too."""
    return not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK))


def _clear_abandoned(target: Path) -> None:
    """Delete killed writers' temporary files. Only age tells them from those in use on another host."""
    for partial in target.parent.glob(f".{glob.escape(target.name)}.*.partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                partial.unlink()


def save_arrays(path: Path, record: Record, arrays: Mapping[str, Any], *, compress: bool = False) -> None:
    """Write an .npz file of the arrays that are not None, with the record as JSON under `record`."""
    present: dict[str, Any] = {name: np.asarray(x) for name, x in arrays.items() if x is not None}
    # NumPy would pickle object arrays, and before 2.2 it saves `allow_pickle=False` as one more array.
    if objects := [name for name, array in present.items() if array.dtype.hasobject]:
        raise UampError(f"{path} cannot hold the Python objects in {', '.join(objects)}")
    save = np.savez_compressed if compress else np.savez
    with replacing(path) as temporary, temporary.open("wb") as file:
        save(file, record=json.dumps(record, allow_nan=False), **present)


def load_arrays(path: Path) -> dict[str, Any]:
    load_record(path)
    with _opened(path) as archive:
        return {name: archive[name][()] for name in archive.files if name != "record"}


def load_record(path: Path) -> Record:
    with _opened(path) as archive:
        text = str(archive["record"])
    return parse_record(text, path)


@contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            yield archive
    except (BadZipFile, EOFError, KeyError, ValueError, zlib.error):
        raise damaged(path) from None
