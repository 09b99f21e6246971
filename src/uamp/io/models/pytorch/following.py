"""Whether a module follows its graph: run it on generated graphs, and see what stays the same."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.io.models.pytorch.arguments import as_graph, graph_among, is_index, same_view, tensors_in
from uamp.io.models.pytorch.module_call import ModuleCall, attribute_dicts
from uamp.io.models.pytorch.recording import Recording
from uamp.models.architectures.opaque import Features
from uamp.models.architectures.probes import Probes
from uamp.models.program.program import Program

LARGE_NODES, LARGE_ENTRIES = 5_003, 2**18


def used_tensors(recording: Recording) -> list[Tensor]:
    """Those that reach the outputs, and that are neither an input nor the graph."""
    steps = Program.of(recording.output, recording.checks).steps
    return [recording.leaves[step] for step in steps if step in recording.leaves]


def reads_graph(recording: Recording) -> bool:
    steps = Program.of(recording.output, recording.checks).steps[:-1]
    return any(each.name in ("graph", "unknown") and recording.steps[each].source for each in steps)


def stored_graph(call: ModuleCall, recording: Recording) -> dict[str, Tensor]:
    """A graph among the module's own tensors that it uses."""
    used = used_tensors(recording)
    own = [each for _, each in tensors_in(call.module) if not isinstance(each, torch.nn.Parameter)]
    return graph_among(
        [x for x in own if any(same_view(x, each) for each in used)], call.stack.graph.num_nodes
    )


def check_no_stale_cache(call: ModuleCall, recording: Recording, inputs: Features) -> None:
    """What a layer has cached must not come from other features, or from an older graph."""
    graph, stored = call.stack.graph, stored_graph(call, recording)
    if _has_stale_value(call, recording, inputs) or (
        call.graph_tensors
        and stored
        and not reads_graph(recording)
        and (_links(as_graph(stored, graph.num_nodes)) != _links(graph)).nnz
    ):
        raise UampError(
            "the module uses what it has cached from earlier features or an older graph: "
            "load its weights into a new module, or build it with cached=False"
        )


def _has_stale_value(call: ModuleCall, recording: Recording, inputs: Features) -> bool:
    """A cache is an attribute that a run fills again after it was emptied. That must change nothing."""
    rows = {2, call.stack.graph.num_nodes, len(call.stack.graph.edges)}
    used = [
        x for x in used_tensors(recording) if rows & {*x.shape[:1]} and not isinstance(x, torch.nn.Parameter)
    ]
    suspects = [
        (place, key, value)
        for place in attribute_dicts(call.module)
        for key, value in place.items()
        if not isinstance(value, dict | torch.nn.Module)
        and any(x is y for _, x in tensors_in(value) for y in used)
    ]
    before = suspects and Probes.of(call.outputs, inputs, torch.finfo(torch.float32).eps, others=1)
    for place, key, value in suspects:
        try:
            place[key] = None
            if (
                before
                and before.difference(lambda x: np.atleast_2d(call.outputs(x)))
                and (id(place), key) in call.stored
            ):
                return True
        except UampError:
            pass  # The module needs that value, so it is no cache.
        finally:
            place[key] = value
    return False


def reason_to_stay(call: ModuleCall, recording: Recording) -> str | None:
    """What binds the module to its graph, as far as its arguments show it."""
    graph, used = call.stack.graph, used_tensors(recording)
    others = [(path, x) for path, x in call.arguments.tensors if any(same_view(x, each) for each in used)]
    if any(each.kind == "row" for each in call.stack.inputs.values()) or call.arguments.is_typed:
        return "it has several types of nodes or edges"
    if not call.graph_tensors:
        return "it is given no edge_index or adjacency matrix"
    if any(getattr(part, "cached", None) is True for part in call.module.modules()):
        return "a layer has cached=True, and so keeps its graph"
    for path, x in others:
        name = f"its argument {'.'.join(str(key) for key in path[1:] if not str(key).startswith('_'))}"
        if is_index(x) and x.ndim:
            return f"{name} numbers the nodes, edges or graphs of this graph"
        if {graph.num_nodes, len(graph.edges)} & {*x.shape[:1]}:
            return f"{name} has a row for each node or edge, and is not among `inputs=`"
    if not reads_graph(recording) and stored_graph(call, recording):
        return "it keeps its own copy of the graph"
    return "its edges' weights are normalised already" if _is_normalised(graph) else None


def other_graphs(call: ModuleCall) -> Iterator[Graph]:
    """With and without loops, repeated edges, a hub and isolated nodes. One is larger than its own."""
    rng, own = np.random.default_rng(0), call.stack.graph
    large = min(131 if "dense" in call.graph_tensors else LARGE_NODES, LARGE_ENTRIES // call.stack.shape[1])
    largest = max(own.num_nodes + 7, large, 41), max(len(own.edges) + 11, 2 * large, 1009), 5
    for nodes, count, loops in ((11, 31, 4), (19, 43, 0), (37, 97, 9), largest):
        edges = rng.integers(nodes - 2 - loops // 2, size=(count, 2))
        edges[: min(count // 3, 301), 1] = 3
        looped = np.arange(loops).repeat(2).reshape(-1, 2) // 2
        edges = np.vstack([edges := edges[edges[:, 0] != edges[:, 1]], edges[:5], edges[-3:, ::-1], looped])
        if nodes == largest[0]:
            edges[-1] = (
                nodes - 1,
                nodes - 2,
            )  # A stored vector with an entry for each node does not reach these.
        weights = rng.uniform(0.5, 1.5, len(edges)) if call.is_weighted else None
        yield Graph.from_edges(rng.permutation(edges), nodes, weights)


def degenerate_graphs(call: ModuleCall) -> list[Graph]:
    """A module need not take these. Where it does, its program must agree or refuse."""
    ring = np.array([[0, 1], [1, 2], [2, 0], [1, 0]])
    weightless = [Graph.from_edges(ring, 4, [0, 1, 0.5, 2])] * call.is_weighted
    return [Graph.from_edges([], 5), Graph.from_edges([[0, 0]], 1), *weightless]


def inputs_on(call: ModuleCall, like: Features, own: ModuleCall) -> Features:
    """Random rows of the given inputs, for `call` on another graph."""
    rng, parts = np.random.default_rng(0), own.stack.split(like)
    rows = {name: place.stop - place.start for name, (place, _) in call.stack.places.items()}
    return call.stack.filled(
        {name: x[rng.integers(len(x), size=rows[name])] for name, x in parts.items()}, 0.0
    )


def _links(graph: Graph) -> sparse.csr_array:
    """Which nodes are neighbours, in either direction."""
    adjacency = replace(graph, weights=np.ones(len(graph.edges))).adjacency()
    return (adjacency + adjacency.T) > 0


def _is_normalised(graph: Graph) -> bool:
    """By rows, by columns or symmetrically. In each case, the matrix is similar to a stochastic one."""
    if np.isin(abs(graph.weights), (0, 1)).all():
        return False
    matrix = abs(graph.listed_adjacency())
    if any(np.allclose(sums[sums > 0], 1, atol=1e-3) for sums in (matrix.sum(0), matrix.sum(1))):
        return True
    vector = np.ones(graph.num_nodes)
    for _ in range(300):  # The power method, shifted so that it cannot oscillate.
        vector = (vector + matrix @ vector) / 2
        vector /= (growth := vector.max())
    return bool(abs(growth - 1) < 2e-3)
