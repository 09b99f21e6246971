"""Find the graph among a module's arguments. The model's operators come from the trace, not from here."""

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from uamp.errors import notice
from uamp.graphs.graph import Graph
from uamp.io.models.pytorch.module_call import ModuleCall
from uamp.io.models.pytorch.tracer import as_scipy


def graph_of(call: ModuleCall) -> Graph:
    """The first `edge_index` or adjacency among the arguments, or else among the module's own tensors."""
    nodes = len(call.features)
    own = [
        each
        for part in call.module.modules()
        for each in (*vars(part).values(), *part.buffers(recurse=False))
    ]
    for tensors in (_arguments(call), [each for each in own if isinstance(each, Tensor)]):
        for tensor in tensors:
            if _is_index(tensor) and tensor.shape[:-1] == (2,) and (tensor < nodes).all():
                weights = (
                    each for each in tensors if each.is_floating_point() and each.shape == tensor.shape[1:]
                )
                return Graph.from_edge_index(tensor, nodes, next(weights, None))
        for tensor in tensors:
            if tensor.shape == (nodes, nodes):
                return Graph.from_scipy(as_scipy(tensor).T)  # Row i of `adj @ x` gathers from column j.
    notice("found no edge_index or adjacency among the module's arguments, so model.graph has no edges")
    return Graph.from_edges([], nodes)


def row_counts(call: ModuleCall) -> set[int]:
    """The number of nodes, and that of the graphs if an argument numbers each node's graph."""
    nodes = len(call.features)
    return {nodes} | {
        int(each.max()) + 1 for each in _arguments(call) if _is_index(each) and each.shape == (nodes,)
    }


def _arguments(call: ModuleCall) -> list[Tensor]:
    stored = [getattr(call.first, name, None) for name in ("edge_index", "edge_weight", "adj_t", "batch")]
    return [each for each in tree_leaves((call.args, call.kwargs, stored)) if isinstance(each, Tensor)]


def _is_index(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.dtype in (torch.int32, torch.int64)
