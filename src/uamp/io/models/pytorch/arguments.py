"""Find the inputs and the graph among a module's arguments, and put other tensors in their places."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from uamp._util.checks import finite_array
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.models.pytorch.recording import snapshot
from uamp.models.inputs import Matrix


@dataclass(frozen=True, eq=False)
class Arguments:
    args: tuple
    kwargs: dict[str, Any]
    inputs: dict[str, Tensor]
    node_type: str | None
    """Of a heterogeneous graph: the one that the outputs are for."""
    used: Sequence[Tensor] | None = None
    """The tensors that reach the outputs, once a run has shown them."""

    @classmethod
    def of(cls, module: Any, args: tuple, kwargs: dict[str, Any], inputs: Any, output: Any) -> Self:
        if inputs is None and isinstance(args[0], np.ndarray | list):
            weight = next(module.parameters(), torch.zeros(()))
            given, tensor = args[0], torch.tensor(finite_array(args[0], "features")).to(weight)
            args = tuple(tensor if each is given else each for each in args)
        chosen = _first_features(args, kwargs) if inputs is None else inputs
        named = dict(chosen) if isinstance(chosen, Mapping) else {"x": chosen}
        own = cls(args, kwargs, named, next((name for name in (output, "x", *named) if name in named), None))
        if not named:
            raise UampError("`inputs=` must name at least one tensor")
        for name in named:
            own._check_input(name)
        return own

    @cached_property
    def tensors(self) -> list[tuple[tuple, Tensor]]:
        """All but the inputs, each with the keys that lead to it."""
        found = tensors_in([self.args, self.kwargs])
        return [
            (path, each) for path, each in found if not any(same_view(each, x) for x in self.inputs.values())
        ]

    @cached_property
    def num_nodes(self) -> int:
        """The rows of the node features. Features may also be the edges' features alone."""
        indices = [each for _, each in self.tensors if is_edge_index(each)]
        floats = [each for _, each in self.tensors if each.is_floating_point() and each.ndim == 2]
        candidates = [
            len(each) for each in (self.inputs[str(self.node_type)], *self.inputs.values(), *floats)
        ]
        edges = indices[0].shape[1] if len(indices) == 1 else None
        fitting = (rows for rows in candidates if rows != edges and (not edges or rows > indices[0].max()))
        return next(fitting, candidates[0]) if candidates[0] == edges else candidates[0]

    @cached_property
    def graph_tensors(self) -> dict[str, Tensor]:
        """The first `edge_index` that is used, with its weights, or else the first adjacency matrix."""
        own = [each for path, each in self.tensors if self._joins_own_nodes(path)]
        used = [x for x in own if any(same_view(x, each) for each in self.used or ())]
        unused = graph_among(own, self.num_nodes)
        return graph_among(used, self.num_nodes) or {key: x for key, x in unused.items() if key != "weights"}

    def shapes(self, graph: Graph) -> dict[str, Matrix]:
        """Where there are as many edges as nodes, only the first input is taken for the nodes'."""
        shapes = {}
        for name, (rows, width) in ((name, each.shape) for name, each in self.inputs.items()):
            of_edges = "index" in self.graph_tensors and rows == len(graph.edges) and not self.is_typed
            of_nodes = rows == graph.num_nodes and (name == self.node_type or not (of_edges or self.is_typed))
            shapes[name] = Matrix("node" if of_nodes else "edge" if of_edges else "row", width, rows)
        return shapes

    def with_tensors(self, new: list[tuple[Tensor, Tensor]]) -> tuple[tuple, dict[str, Any]]:
        """The arguments with the second of each pair wherever the first was. The user's stay unchanged."""

        def changed(argument: Any) -> Any:
            held = [each for _, each in tensors_in(argument)]
            memo = {id(each): next((b for a, b in new if same_view(each, a)), each) for each in held}
            return argument if all(memo[id(each)] is each for each in held) else copy.deepcopy(argument, memo)

        return tuple(map(changed, self.args)), {name: changed(each) for name, each in self.kwargs.items()}

    @property
    def is_typed(self) -> bool:
        return any(_relation(path) for path, _ in self.tensors)

    def _joins_own_nodes(self, path: tuple) -> bool:
        return (relation := _relation(path)) is None or relation[0] == relation[2] == self.node_type

    def _check_input(self, name: str) -> None:
        x = self.inputs[name]
        if not isinstance(name, str) or not isinstance(x, Tensor):
            raise UampError(f"`inputs=` must be a tensor, or a dict of them by name, and {name!r} is not")
        if x.ndim != 2 or x.dtype not in (torch.float32, torch.float64) or not x.numel():
            raise UampError(
                f"the input {name!r} must be a matrix in float32 or float64, not {x.dtype} of the shape "
                f"{tuple(x.shape)}. If the features do not come first, name them with `inputs=`"
            )
        if not any(same_view(each, x) for _, each in tensors_in([self.args, self.kwargs])):
            raise UampError(f"the input {name!r} is not among the module's arguments: pass that very tensor")
        if twins := [other for other, each in self.inputs.items() if other != name and overlap(each, x)]:
            raise UampError(f"the inputs {name!r} and {twins[0]!r} share memory: name the whole tensor once")


def _first_features(args: tuple, kwargs: dict[str, Any]) -> Any:
    first = args[0]
    if isinstance(first, Tensor):
        others = (
            each for _, each in tensors_in([args, kwargs]) if each.is_floating_point() and each.ndim == 2
        )
        if first.shape == (len(first),) * 2 and any(len(x) == len(first) != x.shape[1] for x in others):
            raise UampError(
                "the first argument may be an adjacency matrix: say which is the features with `inputs=`"
            )
        return first
    if isinstance(first, Mapping):
        return first
    for name in ("x", "x_dict"):
        if getattr(first, name, None) is not None:
            return getattr(first, name)
    raise UampError(
        f"the first argument, a {type(first).__name__}, is no tensor and has no `x`: "
        "say which tensor is the features with `inputs=`"
    )


def tensors_in(value: Any, path: tuple = (), seen: set[int] | None = None) -> Iterator[tuple[tuple, Tensor]]:
    """In lists, dicts and attributes, at any depth."""
    seen = set() if seen is None else seen
    if isinstance(value, Tensor):
        yield path, value
    elif id(value) not in seen and not isinstance(value, type | ModuleType) and len(path) < 12:
        seen.add(id(value))
        parts = [*enumerate(value)] if isinstance(value, list | tuple) else []
        parts += value.items() if isinstance(value, dict) else getattr(value, "__dict__", {}).items()
        for key, part in parts:
            yield from tensors_in(part, (*path, key), seen)


def graph_among(tensors: list[Tensor], nodes: int) -> dict[str, Tensor]:
    for index in tensors:
        if is_edge_index(index) and (index < nodes).all():
            weights = [each for each in tensors if each.is_floating_point() and each.shape == index.shape[1:]]
            return {"index": index} | dict(zip(["weights"], weights, strict=False))
    for matrix in tensors:
        if matrix.shape == (nodes, nodes):
            return {"dense" if matrix.layout == torch.strided else "sparse": matrix}
    return {}


def as_graph(tensors: Mapping[str, Tensor], nodes: int) -> Graph:
    if "index" in tensors:
        return Graph.from_edge_index(tensors["index"], nodes, tensors.get("weights"))
    for matrix in tensors.values():  # Row i of `adj @ x` gathers from column j.
        return Graph.from_scipy(snapshot(matrix.detach().to_sparse_coo()).T)
    return replace(Graph.from_edges([], nodes), has_known_edges=False)


def as_tensors(graph: Graph, like: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`graph`, in the way that the module takes one."""
    tensors = {"index": torch.tensor(graph.edges.T).contiguous(), "weights": torch.tensor(graph.weights)}
    for name in like.keys() & {"dense", "sparse"}:
        shape = (graph.num_nodes,) * 2
        matrix = torch.sparse_coo_tensor(
            tensors["index"].flip(0), tensors["weights"], shape, check_invariants=False
        )
        tensors[name] = (
            matrix.to_dense() if name == "dense" else matrix.coalesce().to_sparse(layout=like[name].layout)
        )
    return {name: tensors[name].to(each.device, each.dtype) for name, each in like.items()}


def is_edge_index(tensor: Tensor) -> bool:
    return is_index(tensor) and tensor.shape[:-1] == (2,)


def is_index(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.dtype in (torch.int32, torch.int64)


def same_view(a: Tensor, b: Tensor) -> bool:
    strided = a.layout == b.layout == torch.strided
    return a is b or (strided and a.numel() > 0 and all(f(a) == f(b) for f in _VIEW))


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether an entry of one may be an entry of the other. Columns of one table are told apart."""
    if not (a.layout == b.layout == torch.strided and a.numel() and b.numel() and a.device == b.device):
        return a is b
    return np.shares_memory(_addresses(a), _addresses(b))


_VIEW = (lambda x: x.shape, lambda x: x.dtype, lambda x: x.device, Tensor.stride, Tensor.data_ptr)


def _addresses(tensor: Tensor) -> np.ndarray:
    """An array that is never read, so that its memory may be on any device."""
    size = tensor.element_size()
    layout = {"shape": tuple(tensor.shape), "strides": tuple(size * each for each in tensor.stride())}
    interface = {"data": (tensor.data_ptr() or 1, True), "typestr": f"|V{size}", "version": 3} | layout
    return np.asarray(type("Addresses", (), {"__array_interface__": interface}))


def _relation(path: tuple) -> tuple | None:
    return next((key for key in path if isinstance(key, tuple) and len(key) == 3), None)
