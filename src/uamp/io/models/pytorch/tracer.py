"""Run a module once, and record the ATen operations that depend on the features.

Whatever depends on the graph and the weights alone is a constant by then, so no layer needs code of its own.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from uamp.io.models.pytorch.activation_rules import ACTIVATION_RULES
from uamp.io.models.pytorch.arithmetic_rules import ARITHMETIC
from uamp.io.models.pytorch.scatter_rules import SCATTER_RULES
from uamp.io.models.pytorch.shape_rules import SHAPE_RULES
from uamp.io.models.pytorch.traced import Call, Traced, Untraceable
from uamp.models.form.operations import INPUT
from uamp.models.form.terms import Term

RULES = ARITHMETIC | ACTIVATION_RULES | SHAPE_RULES | SCATTER_RULES
UNINITIALISED = {"empty", "empty_like", "new_empty"}
IGNORE_VALUES = UNINITIALISED | {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}
LEAVE_PYTORCH = {"numpy", "tolist", "__array__", "__dlpack__"}
KINDS = {
    "native_layer_norm": "LayerNorm",
    "native_group_norm": "GroupNorm",
    "_softmax": "a softmax, as in attention",
    "_local_scalar_dense": "Python code that reads a value",
    **dict.fromkeys(["max", "amax", "min", "amin", "maximum", "minimum"], "a maximum or minimum"),
}


def trace(run: Callable[[Tensor], Tensor], features: Tensor) -> Traced | str:
    """The output, or else the first operation that no form can hold."""
    tracer = _Tracer(features)
    with torch.no_grad(), _Exits(tracer), tracer:
        output = run(features)
    try:
        traced = tracer.obstacle or tracer.lookup(output)
    except Untraceable as error:
        return f"its output comes from {error}"
    return traced or "its output does not come from the features by PyTorch's operations"


class _Tracer(TorchDispatchMode):
    def __init__(self, features: Tensor) -> None:
        super().__init__()
        self.obstacle: str | None = None
        # By the memory and by the view of it, so that aliases follow an operation in place. The tensors
        # stay alive, or later ones would get their addresses.
        self._known: dict[int, dict[tuple, tuple[Tensor, Traced]]] = {}
        self._record(features, Traced(Term({}, INPUT, *features.shape), tuple(features.shape), 0))

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if self.obstacle or name in IGNORE_VALUES or not any(map(self.depends, tree_leaves((args, kwargs)))):
            result = func(*args, **kwargs)
            return result.zero_() if name in UNINITIALISED else result
        try:
            # Before the operation runs, because it may overwrite them.
            operands = tree_map_only(
                Tensor, lambda tensor: self.lookup(tensor) or _constant(tensor), _named(func, args, kwargs)
            )
        except Untraceable as error:
            self.give_up(name, error)
        result = func(*args, **kwargs)
        try:
            if not self.obstacle:
                self._apply_rule(func, operands, tree_leaves(result), lambda x: func(x, *args[1:], **kwargs))
        except Untraceable as error:
            self.give_up(name, error)
        return result

    def depends(self, tensor: Any) -> bool:
        return _address(tensor) in self._known

    def lookup(self, tensor: Tensor) -> Traced | None:
        """None for a constant."""
        if not self.depends(tensor):
            return None
        if found := self._known[_address(tensor)].get(_view(tensor)):
            return found[1]
        raise Untraceable("a tensor that was changed in place through another view of it")

    def give_up(self, name: str, error: Exception) -> None:
        frames = (frame.frame.f_locals.get("self") for frame in inspect.stack(0))
        modules = dict.fromkeys(type(each).__name__ for each in frames if isinstance(each, torch.nn.Module))
        kind = str(error) or KINDS.get(name)
        where = f" in {' > '.join(reversed(modules))}" * bool(modules)
        self.obstacle = self.obstacle or f"it uses {name.strip('_')}{f' ({kind})' if kind else ''}{where}"

    def _apply_rule(self, func: Any, operands: dict[str, Any], results: list, again: Callable) -> None:
        rule = RULES.get(func.overloadpacket.__name__.removesuffix("_")) if func.namespace == "aten" else None
        if rule is None or "out" in operands or not _is_plain(results[0]) or results[0].dtype.itemsize < 4:
            raise Untraceable
        if not results[0].numel() and len(results) == 1:
            return  # Such as the messages of a relation without edges.
        device = results[0].device
        call = Call(
            [tuple(result.shape) for result in results],
            lambda numbers: [
                each.cpu().numpy() for each in tree_leaves(again(torch.tensor(numbers, device=device)))
            ],
        )
        try:
            inspect.signature(rule).bind(call, **operands)
        except TypeError:
            raise Untraceable("in a variant that uamp does not know") from None
        traced = rule(call, **operands)
        for tensor, each in zip(results, traced if isinstance(traced, list) else [traced], strict=False):
            if not isinstance(each, Traced) or each.shape != tensor.shape:
                raise Untraceable
            if func._schema.is_mutable and torch.Tag.inplace_view not in func.tags:
                self._known[_address(tensor)] = {}
            self._record(tensor, each)

    def _record(self, tensor: Tensor, traced: Traced) -> None:
        if tensor.numel():
            self._known.setdefault(_address(tensor), {})[_view(tensor)] = tensor, traced


class _Exits(TorchFunctionMode):
    """Values that leave for NumPy or Python pass no ATen operation, and would come back as constants."""

    def __init__(self, tracer: _Tracer) -> None:
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if getattr(func, "__name__", "") in LEAVE_PYTORCH and self._tracer.depends(args[0]):
            self._tracer.give_up(func.__name__, Untraceable("which takes values out of PyTorch"))
        return func(*args, **kwargs or {})


def as_scipy(matrix: Tensor) -> sparse.csr_array:
    entries = matrix.detach().to_sparse_coo().coalesce().cpu()
    return sparse.csr_array(
        (entries.values().double().numpy(), entries.indices().numpy()), tuple(matrix.shape)
    )


def _named(func: Any, args: tuple, kwargs: dict) -> dict[str, Any]:
    """All arguments by name, with `x` for the first."""
    declared = func._schema.arguments
    named = {each.name: each.default_value for each in declared} | kwargs
    named.update(zip((each.name for each in declared), args, strict=False))
    return {"x": named.pop(declared[0].name)} | named


def _constant(tensor: Tensor) -> np.ndarray | sparse.csr_array:
    """A copy, in float64. An axis that was broadcast stays so, and takes no memory."""
    if tensor.layout != torch.strided:
        if tensor.ndim != 2:
            raise Untraceable
        return as_scipy(tensor)
    core = tensor.detach()[tuple(slice(None if stride else 1) for stride in tensor.stride())].cpu()
    return np.broadcast_to((core.double() if core.is_floating_point() else core).numpy().copy(), tensor.shape)


def _is_plain(value: Any) -> bool:
    return (
        type(value) in (Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and value.is_floating_point()
    )


def _address(tensor: Any) -> int:
    """0 for anything that cannot be traced."""
    return tensor.untyped_storage().data_ptr() if _is_plain(tensor) and tensor.numel() else 0


def _view(tensor: Tensor) -> tuple:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
