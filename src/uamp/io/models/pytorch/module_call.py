"""A module with all its arguments but the features fixed, as a function from features to logits."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from uamp._util.checks import finite_array
from uamp.errors import UampError
from uamp.models.architectures.opaque import Features, Outputs, Pullback
from uamp.models.architectures.probes import other_features

# Last steps that change no label. uamp works on the logits before them.
HEADS: dict[str, Callable[[Tensor], Tensor]] = {
    "log_softmax": lambda logits: logits.log_softmax(-1),
    "softmax": lambda logits: logits.softmax(-1),
    "sigmoid": torch.sigmoid,
}


@dataclass(frozen=True, eq=False)
class ModuleCall:
    module: torch.nn.Module
    first: Any
    """The features, or a `Data` object that has them in `x`."""
    args: tuple
    kwargs: dict[str, Any]
    features: Tensor
    head: int | None = None
    """The position of the last step among the calls of `HEADS`, if it is left out."""

    @classmethod
    def of(cls, module: Any, first: Any, args: tuple, kwargs: dict[str, Any]) -> Self:
        features = getattr(first, "x", first) if hasattr(first, "edge_index") else first
        if not isinstance(features, Tensor):
            weight = next(module.parameters(), torch.zeros(()))
            features = torch.tensor(finite_array(features, "features")).to(weight)
        if features.ndim != 2 or features.dtype not in (torch.float32, torch.float64) or not features.numel():
            raise UampError(
                "the features must come first, as a (nodes, features) matrix in float32 or float64, "
                f"not as {features.dtype} of the shape {tuple(features.shape)}"
            )
        for other in tree_leaves((args, kwargs)):
            if other is not first and _shares_memory(other, features):
                raise UampError("another argument is a view of the features: let forward take it from them")
        return cls(module, first, args, kwargs, features.detach().to_dense())

    @cached_property
    @torch.no_grad()
    def epsilon(self) -> float:
        """The relative rounding error of its inputs or its outputs, whichever is larger."""
        return max(torch.finfo(each.dtype).eps for each in (self.features, self(self.features.clone())))

    def __call__(self, features: Tensor) -> Tensor:
        if self.head is None:
            return self._run(features)
        with _HeadCalls(skipped=self.head) as calls:
            logits = self._run(features)
        if len(calls.names) != self.head or not calls.ended_in(logits):
            raise UampError("the module's last step depends on the features: let it return the logits")
        return logits

    def tensor(self, features: np.ndarray) -> Tensor:
        """A copy, which the module may overwrite."""
        return torch.tensor(features, dtype=self.features.dtype, device=self.features.device)

    def outputs(self, features: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return as_numpy(self(self.tensor(features)))

    def with_pullback(self, features: np.ndarray, shape: tuple[int, int]) -> tuple[Outputs, Pullback]:
        with torch.enable_grad():
            leaf = self.tensor(features).requires_grad_()
            logits = self(leaf.clone()).reshape(shape)

        def pullback(coefficients: Outputs) -> Features:
            return as_numpy(
                torch.autograd.grad(logits, leaf, torch.tensor(coefficients).to(logits), retain_graph=True)[0]
            )

        return as_numpy(logits), pullback

    @torch.no_grad()
    def without_head(self) -> Self:
        """Leave out a call of `HEADS` whose very result the module returns, if it is over the classes."""
        with _HeadCalls() as calls:
            outputs = self._run(self.features.clone())
        if not calls.ended_in(outputs) or (calls.names[-1] != "sigmoid" and outputs.ndim < 2):
            return self
        bare, head = replace(self, head=len(calls.names)), HEADS[calls.names[-1]]
        agree = partial(torch.allclose, rtol=100 * self.epsilon, atol=100 * self.epsilon, equal_nan=True)
        probes = map(self.tensor, other_features(as_numpy(self.features)))
        return bare if all(agree(head(bare(x.clone())), self(x)) for x in probes) else self

    def _run(self, features: Tensor) -> Tensor:
        if training := [name for name, part in self.module.named_modules() if part.training]:
            raise UampError(
                f"the module{f'.{training[0]}' if training[0] else ''} is in training mode, where dropout "
                "and batch norm make it another function: call net.eval() first"
            )
        first = features
        if hasattr(self.first, "edge_index"):
            first = copy.copy(self.first)
            first.x = features
        args, kwargs = tree_map(lambda each: first if each is self.first else each, (self.args, self.kwargs))
        try:
            outputs = self.module(first, *args, **kwargs)
        except Exception as error:
            raise UampError(
                f"{type(self.module).__name__}.forward failed on features in {features.dtype}: {error}. "
                "Give it the arguments that you call it with. It must take any real numbers as features"
            ) from error
        if any(getattr(part, "_cached_x", None) is not None for part in self.module.modules()):
            raise UampError(
                "a layer has stored the features, so noise cannot reach it: build it with cached=False"
            )
        if not isinstance(outputs, Tensor):
            raise UampError(
                f"the module returns a {type(outputs).__name__}: wrap it in one that returns only the logits"
            )
        return outputs[0] if outputs.ndim == 3 and len(outputs) == 1 else outputs  # A batch of one graph.


class _HeadCalls(TorchFunctionMode):
    def __init__(self, skipped: int | None = None) -> None:
        self.names: list[str] = []
        self._skipped = skipped

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").removesuffix("_")
        if (name := name.removeprefix("special_").replace("expit", "sigmoid")) in HEADS:
            self.names.append(name)
            skip = len(self.names) == self._skipped
            result = (args[0] if args else kwargs["input"]) if skip else func(*args, **kwargs)
            self._last = result, result._version
            return result
        return func(*args, **kwargs)

    def ended_in(self, outputs: Tensor) -> bool:
        """Whether `outputs` is the last call's result, whole and unchanged, though perhaps reshaped."""
        if not self.names:
            return False
        result, version = self._last
        return _shares_memory(outputs, result) and (outputs.numel(), result._version) == (
            result.numel(),
            version,
        )


def _shares_memory(first: Any, second: Tensor) -> bool:
    plain = all(type(each) is Tensor and each.layout == torch.strided for each in (first, second))
    return plain and first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()


def as_numpy(tensor: Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().numpy(), float)
