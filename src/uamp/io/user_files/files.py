"""Read a file's bytes or text, with limits on its size."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from bs4 import UnicodeDammit

from uamp._util.checks import MAX_FILE_BYTES, check_file
from uamp.errors import UampError, notice

File = str | PathLike

MAX_ENTRIES = 200_000_000
COMPRESSED: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
CONVERSIONS = {
    (".json", ".jsonl"): "JSON, which has many layouts: save a table, as with pandas.read_json(path).to_csv. "
    "For lists of each node's active features, save sklearn's MultiLabelBinarizer().fit_transform as .npy",
    (".pkl", ".pickle", ".gpickle"): "a pickle, which could run code: load it yourself, and use numpy.savez",
    (".h5", ".hdf5", ".h5ad"): "HDF5: read its arrays with h5py, and save them with numpy.savez",
    (".rds", ".rda", ".rdata"): "R's own format: save the table with write.csv",
    (".dot", ".gv"): "Graphviz's DOT: convert it to .gml with gv2gml",
    (".zip", ".tar", ".tgz"): "an archive: unpack it, and give the file inside",
}


def existing(file: File, role: str) -> Path:
    if not isinstance(file, str | PathLike):
        raise UampError(f"{role} must be the path of a file, not a {type(file).__name__}")
    check_file(path := Path(file), role)
    for suffixes, advice in CONVERSIONS.items():
        if format_of(path) in suffixes:
            raise UampError(f"{path} is {advice}")
    return path


def format_of(path: Path) -> str:
    """The file's suffix, ignoring a compression suffix such as .gz."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def check_entries(path: Path, entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise UampError(f"{path} holds {entries:,} entries, and the limit is {MAX_ENTRIES:,}")


def check_unpacked(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UampError(f"{path} unpacks to more than the limit of {MAX_FILE_BYTES / 1e9:g} GB")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Turn whatever another library's file reader raises into a `UampError`."""
    try:
        yield
    except (UampError, MemoryError, PermissionError):
        raise
    except ImportError as error:
        raise UampError(f"{path} needs another package, or saving as CSV: {error}") from None
    except Exception as error:
        raise UampError(f"{path} is damaged, or is not a {path.suffix} file: {error}") from None


def read_bytes(path: Path) -> bytes:
    data = io.BytesIO()
    with parsing(path), COMPRESSED.get(path.suffix.lower(), open)(path, "rb") as file:
        while data.write(file.read(2**20)):  # One read up to the limit would allocate all of it.
            check_unpacked(path, data.tell())
    return data.getvalue()


def decoded(path: Path, data: bytes) -> str:
    """Decode the bytes, detecting their encoding, and turn all line endings into newlines."""
    read = UnicodeDammit(data or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = read.unicode_markup or ""
    if "\0" in text:
        raise UampError(f"{path} has NUL characters, so it is not text, and uamp knows no such suffix")
    if read.original_encoding not in (None, "utf-8") and not read.detector.sniffed_encoding:
        notice(f"{path}: took the letters for {read.original_encoding}; if names look wrong, save as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
