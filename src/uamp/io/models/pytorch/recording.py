"""Run a module once, and record its basic (ATen) operations, with no operation in place and no view."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from uamp.models.program.array_rules import COMPARISONS
from uamp.models.program.program import Step, leaves, replaced

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
FILLS = {"empty": 0, "zeros": 0, "ones": 1, "full": None}
NO_EFFECT = {
    "layout",
    "device",
    "pin_memory",
    "memory_format",
    "non_blocking",
    "implicit",
    "sparse_grad",
    "out",
}
RESHAPES = {"view", "_unsafe_view", "squeeze", "unsqueeze", "alias", "detach", "lift_fresh"}
EXITS = {"numpy", "tolist", "__array__", "__dlpack__", "data_ptr", "untyped_storage", "__reduce_ex__"}


class Source(IntEnum):
    """The most that a value depends on."""

    WEIGHTS, GRAPH, INPUTS = range(3)


@dataclass(eq=False)
class Recorded:
    step: Step
    source: Source
    shape: tuple[int, ...] = ()
    value: Any = None
    """As it was read, unless it depends on the inputs."""


@dataclass(eq=False)
class Recording:
    steps: dict[Step, Recorded] = field(default_factory=dict)
    checks: list[Step] = field(default_factory=list)
    """Values that Python code has read, and may have branched on."""
    leaves: dict[Step, Tensor] = field(default_factory=dict)
    """The tensors that no recorded operation made."""
    epsilon: float = 0.0
    """Of its least precise operation. Even a module in float64 may count degrees in float32."""
    memories: dict[StorageWeakRef, "_Memory"] = field(default_factory=dict)
    output: Step = field(init=False)

    def made_from_inputs(self, tensor: Tensor) -> bool:
        memory = tensor.layout == torch.strided and self.memories.get(
            StorageWeakRef(tensor.untyped_storage())
        )
        return bool(memory and memory.source == Source.INPUTS)


def record(run: Callable[[], Tensor], inputs: Mapping[str, Tensor], graph: Mapping[str, Tensor]) -> Recording:
    """`run` calls the module with these tensors."""
    recorder = _Recorder()
    for kind, source, tensors in (("input", Source.INPUTS, inputs), ("graph", Source.GRAPH, graph)):
        for name, tensor in tensors.items():
            recorder.track(tensor, recorder.add(kind, {"x": name}, source))
    with torch.no_grad(), _Exits(recorder), recorder:
        output = run()
    recorder.recording.output = recorder.read(output, Source.INPUTS)
    return recorder.recording


@dataclass(eq=False)
class _Memory:
    views: dict[tuple, "_View"] = field(default_factory=dict)
    writes: list[Step] = field(default_factory=list)
    source: Source = Source.WEIGHTS


@dataclass(eq=False)
class _View:
    """A tensor's value. After a write to its memory, it is taken anew from its parent."""

    step: Step
    memory: _Memory
    parent: "_View | None"
    making: Step
    writes: int


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.recording = Recording()
        # Weak, so that a trace takes no more memory than the module's own pass.
        self._views: WeakIdKeyDictionary = WeakIdKeyDictionary()

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if torch.is_inference_mode_enabled() and func.has_kernel_for_dispatch_key(COMPOSITE):
            with self:  # In inference mode, these arrive whole.
                if (result := func.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        name, given = _named(func, args, kwargs)
        fill = FILLS.get(name.removeprefix("new_").removesuffix("_like"), False)
        read = {} if fill is not False else {key: each for key, each in given.items() if key not in NO_EFFECT}
        source = max(map(self.source_of, leaves(read)), default=Source.WEIGHTS)
        # Before the operation runs, because it may overwrite them.
        operands = replaced(read, lambda each: self.read(each, source) if isinstance(each, Tensor) else each)
        result = func(*args, **kwargs)
        if fill is not False:
            result = result.zero_() if "empty" in name else result
            name, operands = "full", {"x": [*result.shape], "fill_value": given.get("fill_value", fill)}
        step = self.add(*_with_types(name, operands, given, result), source)
        self._check_sizes(func, given, result, step)
        self._keep(func, given, result, step)
        return result

    def _check_sizes(self, func: Any, given: dict[str, Any], result: Any, step: Step) -> None:
        """Python may read these without a trace: how many parts or entries an operation has found."""
        if isinstance(result, list):
            self.check(self.add("count", {"x": step}), len(result))
        if torch.Tag.dynamic_output_shape in func.tags:
            masks = [
                each for each in given.get("indices", []) if each is not None and each.dtype == torch.bool
            ]
            source = max(map(self.source_of, masks if step.name == "index" else leaves(given)), default=0)
            if source == Source.INPUTS:
                why = f"it uses {step.name} (whose size depends on the features)"
                self.check(self.add("unknown", {"why": why}, Source.INPUTS))
            elif source and isinstance(result, Tensor):
                self.check(self.add("entries", {"x": step}), result.numel())

    def check(self, step: Step, value: Any = None) -> None:
        self.recording.steps[step].value = value
        self.recording.checks.append(step)

    def add(self, name: str, operands: dict[str, Any], source: Source | None = None) -> Step:
        step = Step(name, operands, _place())
        sources = (self.recording.steps[each].source for each in step.reads)
        self.recording.steps[step] = Recorded(
            step, max(sources, default=Source.WEIGHTS) if source is None else source
        )
        return step

    def track(self, tensor: Tensor, step: Step, base: Tensor | None = None) -> _View:
        memory = self._memory_of(tensor)
        parent = self._view_of(base) if base is not None and self._memory_of(base) is memory else None
        view = self._views[tensor] = _View(step, memory, parent, step, len(memory.writes))
        memory.views.setdefault(_geometry(tensor), view)
        memory.source = max(memory.source, self.recording.steps[step].source)
        self.recording.steps[step].shape = tuple(tensor.shape)
        if tensor.dtype in (torch.float32, torch.float64):
            self.recording.epsilon = max(self.recording.epsilon, torch.finfo(tensor.dtype).eps)
        return view

    def source_of(self, tensor: Any) -> Source:
        return self._memory_of(tensor).source if isinstance(tensor, Tensor) else Source.WEIGHTS

    def read(self, tensor: Tensor, reader: Source) -> Step:
        step = self._current(self._view_of(tensor))
        known = self.recording.steps[step]
        if known.value is None and known.source < max(reader, Source.GRAPH):
            known.value = snapshot(tensor)
        return step

    def _keep(self, func: Any, given: dict[str, Any], result: Any, step: Step) -> None:
        if isinstance(result, bool | int | float):
            self.check(step, result)
        several = isinstance(result, tuple | list)
        changed = [
            tensor
            for key, each in zip(given, func._schema.arguments, strict=True)
            if each.alias_info and each.alias_info.is_write and torch.Tag.inplace_view not in func.tags
            for tensor in leaves(given[key])
        ]
        results = result if several else [result]
        for index, tensor in enumerate(results):
            if isinstance(tensor, Tensor):
                own = self.add("part", {"x": step, "index": index}) if several else step
                if any(tensor is each for each in changed):
                    self._write(self._view_of(tensor), own)
                else:
                    self.track(tensor, own, given.get("x") if isinstance(given.get("x"), Tensor) else None)
        for tensor in changed:
            if isinstance(tensor, Tensor) and not any(tensor is each for each in results):
                self._write(self._view_of(tensor), self._unknown(step, f"it uses {step.name}"))

    def _write(self, view: _View, value: Step) -> None:
        """The change goes up to the tensor that owns the memory."""
        making, old = view.making, view.parent and self._current(view.parent)
        if view.parent is None:
            view.memory.writes.append(value)
            view.memory.source = max(view.memory.source, self.recording.steps[value].source)
        elif making.name in ("slice", "select"):
            self._write(
                view.parent, self.add(f"{making.name}_scatter", making.operands | {"x": old, "src": value})
            )
        elif making.name in RESHAPES:
            self._write(view.parent, self.add("view_as", {"x": value, "other": old}))
        else:
            self._write(view.parent, self._unknown([old, value], f"it writes to the result of {making.name}"))
        view.step, view.writes = value, len(view.memory.writes)

    def _current(self, view: _View) -> Step:
        if view.writes < len(view.memory.writes):
            if view.parent is None:
                view.step = self._unknown([view.step, *view.memory.writes], "it writes to shared memory")
            else:
                view.step = self._again(view.making, self._current(view.parent))
            view.writes = len(view.memory.writes)
        return view.step

    def _again(self, making: Step, base: Step) -> Step:
        x = self._again(making.operands["x"], base) if making.name == "part" else base
        return self.add(making.name, making.operands | {"x": x})

    def _view_of(self, tensor: Tensor) -> _View:
        memory = self._memory_of(tensor)
        if view := self._views.get(tensor) or memory.views.get(_geometry(tensor)):
            return view
        if memory.source:
            why = "it reads memory in a way that passes no operation of PyTorch"
            return self.track(tensor, self.add("unknown", {"why": why}, memory.source))
        self.recording.leaves[step := self.add("constant", {})] = tensor
        return self.track(tensor, step)

    def _memory_of(self, tensor: Tensor) -> _Memory:
        if view := self._views.get(tensor):
            return view.memory
        if tensor.layout != torch.strided:
            return _Memory()
        with torch._C.DisableTorchFunction():
            return self.recording.memories.setdefault(StorageWeakRef(tensor.untyped_storage()), _Memory())

    def _unknown(self, reads: Any, why: str) -> Step:
        return self.add("unknown", {"x": reads, "why": why})


class _Exits(TorchFunctionMode):
    """Values that leave for NumPy or C pass no ATen operation, and would come back as constants."""

    def __init__(self, recorder: _Recorder) -> None:
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        name, recorder = getattr(func, "__name__", ""), self._recorder
        if name == "__deepcopy__":
            return args[0].clone()
        if name in EXITS and (source := recorder.source_of(args[0])):
            why = f"it uses {name.strip('_')} (which takes values out of PyTorch)"
            recorder.check(recorder.add("unknown", {"why": why}, source))
        return func(*args, **kwargs or {})


def snapshot(tensor: Tensor) -> Any:
    """A copy in NumPy or SciPy, with floats in float64. An axis that was broadcast takes no memory."""
    tensor = tensor.detach()
    if tensor.layout == torch.sparse_csr and tensor.values().ndim == 1:
        # As stored, because a mean over a row counts a repeated entry twice.
        parts = (tensor.values().double(), tensor.col_indices(), tensor.crow_indices())
        return sparse.csr_array(tuple(each.cpu().numpy().copy() for each in parts), tuple(tensor.shape))
    if tensor.layout != torch.strided and tensor.ndim == 2 and not tensor.dense_dim():
        entries = tensor.to_sparse_coo().coalesce().cpu()
        return sparse.csr_array(
            (entries.values().double().numpy(), entries.indices().numpy()), tuple(tensor.shape)
        )
    tensor = tensor.to_dense()
    core = tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]
    if core.numel() > 1 and core.is_floating_point() and (ends := core.aminmax()).min == ends.max:
        core = ends.min
    copy = torch.empty(
        core.shape, dtype=torch.float64 if core.is_floating_point() else core.dtype, device="cpu"
    )
    return np.broadcast_to(copy.copy_(core).numpy(), tensor.shape)


def _named(func: Any, args: tuple, kwargs: dict) -> tuple[str, dict[str, Any]]:
    """The operation's name without the mark for "in place", and all its arguments, with `x` for the first."""
    name, declared = func.overloadpacket.__name__, func._schema.arguments
    values = [*args, *(kwargs.get(each.name, each.default_value) for each in declared[len(args) :])]
    keys = ["x", *(each.name for each in declared[1:])]
    plain = [[*each] if isinstance(each, tuple) else each for each in values]
    name = name.removesuffix("_") if func.namespace == "aten" else f"{func.namespace}.{name}"
    return name, dict(zip(keys, plain, strict=False))


def _with_types(name: str, operands: dict[str, Any], given: dict[str, Any], result: Any) -> tuple[str, dict]:
    """A program computes in float64. Where a number's type decides more than its rounding, it is noted."""
    first = result[0] if isinstance(result, tuple | list) and result else result
    if not isinstance(first, Tensor):
        return name, operands
    if first.is_complex() or (first.is_floating_point() and first.itemsize < 4):
        return "unknown", {"why": f"it uses {name.strip('_')} in {first.dtype}", "x": [*operands.values()]}
    if "dtype" in given or name == "full":
        kind = "float" if first.is_floating_point() else "bool" if first.dtype == torch.bool else "int"
        return name, operands | {"dtype": kind}
    if name in COMPARISONS and torch.result_type(given["x"], given["other"]) == torch.float32:
        return name, operands | {"in_float32": True}
    return name, operands


def _geometry(tensor: Tensor) -> tuple:
    strided = tensor.layout == torch.strided
    return (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype) if strided else ()


def _place() -> str:
    frame, modules = sys._getframe(), []
    while frame := frame.f_back:  # type: ignore[assignment]
        if frame.f_code is torch.nn.Module._call_impl.__code__:
            modules.append(type(frame.f_locals["self"]).__name__)
    return " > ".join(dict.fromkeys(reversed(modules)))
