"""The tensors in a safetensors file, or in one from `torch.save`."""

import math
import re
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
import safetensors

from uamp.errors import UampError

TORCH_SUFFIXES = (".pt", ".pth")
SAFE_TORCH = (2, 10)  # Before it, a crafted file could get past `weights_only`.


def read_tensors(path: Path) -> Any:
    """One tensor, or a dict of them."""
    if path.suffix.lower() in TORCH_SUFFIXES:
        return _unpickle_tensors(path)
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return {key: _tensor(file, key, path) for key in file.keys()}  # noqa: SIM118  It is no dict.
    except safetensors.SafetensorError:
        raise UampError(
            f"{path} is damaged, or not a safetensors file: copy or save it again. "
            f"A file from torch.save must end in {', '.join(TORCH_SUFFIXES)}"
        ) from None


def _tensor(file: Any, key: str, path: Path) -> Any:
    if (kind := file.get_slice(key).get_dtype()).startswith(("F4", "F6_", "F8_")):
        raise UampError(f"{path} has {key} as {kind}, which NumPy lacks: save it as float32")
    return file.get_tensor(key)


class _Skipped:
    """A placeholder for a pickled object next to the tensors, so that the object is never built."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def _skipped_scalar(*_: object) -> float:
    return math.nan


def _unpickle_tensors(path: Path) -> object:
    try:
        import torch
    except ImportError:
        raise UampError(f"reading {path} needs PyTorch: install uamp's extra 'torch'") from None
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < SAFE_TORCH:
        raise UampError(
            f"PyTorch {torch.__version__} could run code from {path}: upgrade it to 2.10 or later, "
            "or save the arrays with numpy.savez"
        )
    stand_ins: list[Any] = [
        (_Skipped, name) for name in ("numpy.dtype", "numpy.ndarray", "argparse.Namespace")
    ]
    for module in ("numpy.core.multiarray", "numpy._core.multiarray"):
        stand_ins += [(_skipped_scalar, f"{module}.scalar"), (_Skipped, f"{module}._reconstruct")]
    try:
        with torch.serialization.safe_globals(stand_ins), torch.sparse.check_sparse_tensor_invariants():
            return torch.load(path, map_location="cpu", weights_only=True)
    except OSError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        if isinstance(error, RuntimeError) and re.search("indices|index", str(error)):
            raise UampError(f"{path} has a sparse tensor with wrong indices: {error}") from None
        refused = re.search(r"GLOBAL ([\w.]+)", str(error))
    if refused and refused[1].startswith("torch_geometric.data."):
        raise UampError(
            f"{path} is a saved Data object of PyTorch Geometric, which would run code when loaded: "
            "convert it with numpy.savez('data.npz', **data.to_dict())"
        )
    raise UampError(
        f"{path} {f'holds a {refused[1]}, which' if refused else 'is damaged, or holds objects that'} would "
        "run code when loaded: save the tensors alone, or a dict of them"
    )
