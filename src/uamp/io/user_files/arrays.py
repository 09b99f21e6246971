"""Files of named arrays. Sizes are checked before anything is loaded, and no code is run."""

import io
import math
import re
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
from scipy import sparse

from uamp._util.checks import as_array, from_torch_sparse
from uamp.errors import UampError
from uamp.io.tensor_files import read_tensors
from uamp.io.user_files.files import check_entries, check_unpacked, format_of, parsing, read_bytes

NAME_KEYS = ("names", "node_names")
WEIGHT_KEYS = ("edge_weight", "edge_weights", "weights", "weight")
LABEL_KEYS = ("labels", "y", "label", "node_label")

Loaders = dict[str, Callable[[], Any]]


class Arrays:
    """A file's arrays by lower-case key. A file of one unnamed array has it under the empty key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with parsing(path):
            self.loaders = {key.lower(): load for key, load in FORMATS[format_of(path)](path).items()}

    def key(self, keys: Sequence[str]) -> str:
        """The first of `keys` that the file has, or its only one."""
        found = [key for key in keys if key in self.loaders] or list(self.loaders.keys() - NAME_KEYS)
        if not found or (found[0] not in keys and len(found) > 1):
            held = f"the arrays {', '.join(self.loaders)}" if self.loaders else "no arrays"
            raise UampError(f"{self.path} holds {held}, and none is named {' or '.join(keys)}")
        return found[0]

    def load(self, key: str) -> np.ndarray | sparse.coo_array:
        with parsing(self.path):
            array = from_torch_sparse(self.loaders[key]())
            if hasattr(array, "check_format"):
                array.check_format(full_check=True)
            return sparse.coo_array(array) if sparse.issparse(array) else as_array(array)

    def dense(self, keys: Sequence[str]) -> np.ndarray:
        array = self.load(self.key(keys))
        check_entries(self.path, math.prod(array.shape))
        return as_array(array)

    def optional(self, keys: Sequence[str]) -> np.ndarray | None:
        return None if self.loaders.keys().isdisjoint(keys) else self.dense(keys)


def holds_arrays(path: Path) -> bool:
    return format_of(path) in FORMATS


def _numpy(path: Path) -> Loaders:
    if not zipfile.is_zipfile(path):
        return {"": partial(_load_npy, path, None)}
    with zipfile.ZipFile(path) as archive:
        members: Loaders = {
            name.removesuffix(".npy"): partial(_load_npy, path, name) for name in archive.namelist()
        }
    if {"format", "shape", "data"} <= members.keys():
        for load in members.values():
            load()  # Loading checks the size limits.
        return {"": partial(sparse.load_npz, path)}
    # As Nettack and gnn-benchmark store a matrix: adj_data, adj_indices, adj_indptr and adj_shape.
    for prefix in [found[1] for name in members if (found := re.fullmatch("(.+[_.])indptr", name))]:
        parts = [members.pop(prefix + part) for part in ("data", "indices", "indptr", "shape")]
        members[prefix[:-1]] = partial(_csr, *parts)
    return members


def _csr(*parts: Callable[[], np.ndarray]) -> sparse.csr_array:
    data, indices, indptr, shape = (load() for load in parts)
    return sparse.csr_array((data, indices, indptr), shape=tuple(shape))


def _load_npy(path: Path, member: str | None) -> np.ndarray:
    file: IO[bytes]
    with zipfile.Path(path, member).open("rb") if member else path.open("rb") as file:
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        check_entries(path, math.prod(shape))
        check_unpacked(path, math.prod(shape) * dtype.itemsize)
        if dtype.hasobject:
            raise UampError(f"{path} holds pickled objects, which could run code: save numbers or str")
        file.seek(0)
        array = npy.read_array(file)
    return np.strings.decode(array, "utf-8") if dtype.kind == "S" else array


def _matrix_market(path: Path) -> Loaders:
    data = read_bytes(path)
    check_entries(path, scipy.io.mminfo(io.BytesIO(data))[2])
    return {"": partial(scipy.io.mmread, io.BytesIO(data))}


def _matlab(path: Path) -> Loaders:
    def load(name: str, shape: Sequence[int], kind: str) -> Any:
        check_entries(path, math.prod(shape) * (kind not in ("sparse", "logical")))
        array = scipy.io.loadmat(path, variable_names=[name], spmatrix=False)[name]
        if kind == "cell":  # Each cell is an array of its own.
            array = np.array([cell.item() if cell.size else "" for cell in array.flat]).reshape(array.shape)
        # MATLAB pads the rows of a matrix of characters, and has no arrays with one axis.
        array = np.strings.rstrip(array) if array.dtype.kind == "U" else array
        listing = name.lower() in (*NAME_KEYS, *WEIGHT_KEYS, *LABEL_KEYS) and 1 in array.shape
        return as_array(array).ravel() if listing else array

    return {variable[0]: partial(load, *variable) for variable in scipy.io.whosmat(path)}


def _tensors(path: Path) -> Loaders:
    saved = read_tensors(path)
    named = saved if isinstance(saved, dict) else {"": saved}
    return {str(key): partial(named.get, key) for key in named}


FORMATS: dict[str, Callable[[Path], Loaders]] = {
    **dict.fromkeys([".npy", ".npz"], _numpy),
    **dict.fromkeys([".pt", ".pth", ".safetensors"], _tensors),
    ".mtx": _matrix_market,
    ".mat": _matlab,
}
