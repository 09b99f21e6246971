"""Find the state dict in what a user saved or passed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from uamp.errors import UampError


def state_dict_in(saved: Any) -> Mapping[str, Any]:
    """The state dict itself, or the model's in a training checkpoint."""
    if not isinstance(saved, Mapping):
        raise UampError(
            f"a model comes from a path or from model.state_dict(), not from a {type(saved).__name__}"
        )
    if tensors := _tensors_in(saved):
        return tensors
    found = [key for key, value in saved.items() if _tensors_in(value)]
    if len(found) > 1 and len(usual := [key for key in found if "state_dict" in str(key)]) == 1:
        found = usual
    if len(found) != 1:
        raise UampError(
            f"expected one state dict of named tensors, but found {found or 'none'}: save the model's alone"
        )
    return _tensors_in(saved[found[0]])


def _tensors_in(value: object) -> dict[str, Any]:
    """The tensors of `value`, or {} if it is no state dict. Scalars, such as an epoch, are dropped."""
    if not isinstance(value, Mapping):
        return {}
    tensors = {key: item for key, item in value.items() if not np.isscalar(item)}
    named = all(isinstance(key, str) and hasattr(tensor, "dtype") for key, tensor in tensors.items())
    return tensors if named and any("weight" in key for key in tensors) else {}
