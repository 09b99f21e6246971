"""A module with all its other arguments fixed, as a function from its stacked inputs to its logits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.overrides import TorchFunctionMode

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.models.pytorch.arguments import Arguments, as_graph, as_tensors
from uamp.io.models.pytorch.recording import Recording, record
from uamp.models.architectures.opaque import Features, Outputs, Pullback
from uamp.models.inputs import Stack

HEADS = {
    "log_softmax": partial(special.log_softmax, axis=-1),
    "softmax": partial(special.softmax, axis=-1),
    "sigmoid": special.expit,
}
"""Last steps that can be left out. uamp then works on the logits before them."""


@dataclass(frozen=True, eq=False)
class ModuleCall:
    module: torch.nn.Module
    arguments: Arguments
    output: Any
    """Its key or position, if the module returns several."""
    stack: Stack
    graph_tensors: Mapping[str, Tensor]
    skipped: int | None = None
    """The position of the last step among the calls of `HEADS`, if it is left out."""
    heads: list[str] = field(default_factory=list)
    """Those that the latest recording called."""
    stored: set[tuple[int, str]] = field(default_factory=set)
    """Where runs have stored something: the `id` of a dict of attributes, and the key."""

    @classmethod
    def of(cls, module: torch.nn.Module, arguments: Arguments, output: Any) -> Self:
        graph = as_graph(arguments.graph_tensors, arguments.num_nodes)
        return cls(module, arguments, output, Stack(arguments.shapes(graph), graph), arguments.graph_tensors)

    @property
    def is_weighted(self) -> bool:
        return self.graph_tensors.keys() != {"index"}

    def on(self, graph: Graph) -> Self:
        tensors = as_tensors(graph, self.graph_tensors)
        return replace(self, stack=Stack(self.stack.inputs, graph), graph_tensors=tensors)

    def tensors(self, inputs: Features) -> dict[str, Tensor]:
        """Copies, which the module may overwrite."""
        parts, like = self.stack.split(inputs), self.arguments.inputs
        return {name: torch.tensor(parts[name], dtype=x.dtype, device=x.device) for name, x in like.items()}

    def outputs(self, inputs: Features) -> np.ndarray:
        with torch.inference_mode(False), torch.no_grad():
            return as_numpy(self.run(self.tensors(inputs)))

    @torch.inference_mode(False)
    def with_pullback(self, inputs: Features) -> tuple[Outputs, Pullback]:
        with torch.enable_grad():
            given = {name: each.requires_grad_() for name, each in self.tensors(inputs).items()}
            logits = self.run({name: each.clone() for name, each in given.items()})

        @torch.inference_mode(False)
        def pullback(coefficients: Outputs) -> Features:
            weights = torch.tensor(coefficients).to(logits).reshape(logits.shape)
            parts = torch.autograd.grad(logits, [*given.values()], weights, True, materialize_grads=True)
            return self.stack.filled(dict(zip(given, map(as_numpy, parts), strict=True)), 0.0)

        return as_numpy(logits).reshape(len(torch.atleast_1d(logits)), -1), pullback

    def recording(self, inputs: Features) -> Recording:
        tensors = self.tensors(inputs)
        args, kwargs = self._arguments_with(tensors)
        self.heads.clear()
        return record(lambda: self._run(args, kwargs, self.heads), tensors, self.graph_tensors)

    def run(self, inputs: Mapping[str, Tensor]) -> Tensor:
        outputs = self._run(*self._arguments_with(inputs))
        return outputs[0] if outputs.ndim == 3 and len(outputs) == 1 else outputs  # A batch of one graph.

    def _arguments_with(self, inputs: Mapping[str, Tensor]) -> tuple[tuple, dict[str, Any]]:
        pairs = (self.arguments.inputs, inputs), (self.arguments.graph_tensors, self.graph_tensors)
        return self.arguments.with_tensors([(old[name], new[name]) for old, new in pairs for name in new])

    def _run(self, args: tuple, kwargs: dict[str, Any], heads: list[str] | None = None) -> Tensor:
        _check_evaluation_mode(self.module)
        watched = heads is not None or self.skipped is not None
        watch = _Heads([] if heads is None else heads, self.skipped) if watched else nullcontext()
        try:
            with _without_memory(self.module, self.stored), watch:
                outputs = self.module(*args, **kwargs)
        except UampError:
            raise
        except Exception as error:
            kinds = " and ".join(sorted({str(each.dtype) for each in self.arguments.inputs.values()}))
            raise UampError(
                f"{type(self.module).__name__}.forward failed on features in {kinds}: {error!s:.300}. "
                "Give it your usual arguments. It must take any real numbers, in a dense matrix"
            ) from error
        return self._chosen(outputs)

    def _chosen(self, outputs: Any) -> Tensor:
        if isinstance(outputs, Mapping | tuple | list):
            keys = [*outputs] if isinstance(outputs, Mapping) else [*range(len(outputs))]
            key = keys[0] if len(keys) == 1 and self.output is None else self.output
            if key not in keys:
                raise UampError(
                    f"the module returns a {type(outputs).__name__}: choose from {keys} with `output=`"
                )
            outputs = outputs[key]
        if not isinstance(outputs, Tensor) or not outputs.is_floating_point():
            kind = outputs.dtype if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
            raise UampError(
                f"the module returns {kind}: let it return the logits or values, as a float tensor"
            )
        return outputs


def _check_evaluation_mode(module: torch.nn.Module) -> None:
    if isinstance(module, torch.fx.GraphModule) and "eval" in vars(module):
        return  # It was exported, and always says that it trains.
    if training := [name for name, part in module.named_modules() if getattr(part, "training", False)]:
        raise UampError(
            f"the module{f'.{training[0]}' if training[0] else ''} is in training mode, where dropout "
            "and batch norm make it another function: call net.eval() first"
        )


def attribute_dicts(module: torch.nn.Module) -> list[dict]:
    """Wherever a module may store a value."""
    owned = (each for part in module.modules() for each in (vars(part), *vars(part).values()))
    return [each for each in owned if type(each) is dict]


@contextmanager
def _without_memory(module: torch.nn.Module, stored: set[tuple[int, str]]) -> Iterator[None]:
    """Whatever a run stores in the module is forgotten, so that no cache holds uamp's graphs or features."""
    places = attribute_dicts(module)
    before = [dict(each) for each in places]
    try:
        yield
        if any(each.get("_cached_x") is not None for each in places):
            raise UampError(
                "a layer stores the features, so noise cannot reach it: build it with cached=False"
            )
    finally:
        for place, content in zip(places, before, strict=True):
            stored.update((id(place), key) for key, value in place.items() if content.get(key) is not value)
            place.clear()
            place.update(content)


class _Heads(TorchFunctionMode):
    def __init__(self, names: list[str], skipped: int | None) -> None:
        self._names, self._skipped = names, skipped

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "").partition(".")[0].removesuffix("_")
        if (name := name.removeprefix("special_").replace("expit", "sigmoid")) in HEADS:
            self._names.append(name)
            if len(self._names) - 1 == self._skipped:
                return args[0] if args else kwargs["input"]
        return func(*args, **kwargs)


def as_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float64, copy=True).numpy()
