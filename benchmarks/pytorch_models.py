"""Import each model of a zoo, and write the table of docs/reference/pytorch-models.md."""

import argparse
import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch_geometric

import uamp
from _zoo import FEATURES, ZOO, example, graph_arguments
from uamp.reporting.tables import markdown, write_text

PAGE = """# PyTorch models, as uamp reads them

`python benchmarks/pytorch_models.py` wrote this page, with PyTorch {torch} and PyTorch Geometric {pyg}.
Of {count} models, {exact} are [exact](../tasks/pytorch.md), and {following} of those follow any graph.
Each model has random weights, and is imported on a directed
graph of 24 nodes with repeated edges, loops and an isolated node. The activation is ReLU unless it is named.

The error is the largest difference from the module's outputs, over the largest output. It is taken on five
other graphs, or for a bound model on five other sets of features. An exact model computes in float64, so its
error in float32 is the module's own rounding.

{table}
"""


def imported_example(name: str, dtype: torch.dtype) -> tuple[torch.nn.Module, Any]:
    """Features of the edges are an input too."""
    net, x, arguments = example(*ZOO[name], dtype)
    inputs = {"x": x, "attributes": arguments[1]} if "attributes" in ZOO[name][1] else x
    return net, uamp.from_torch(net, x, *arguments, inputs=inputs)


def random_graph(nodes: int, seed: int, *, weighted: bool) -> uamp.Graph:
    """Directed, with loops, repeated edges and a hub. The last node is isolated."""
    rng = np.random.default_rng([seed, nodes])
    edges = rng.integers(nodes - 1, size=(3 * nodes, 2))
    edges[:nodes, seed % 2] = 0
    edges = rng.permutation(np.vstack([edges, edges[-2:], edges[:2, [1, 1]]]))
    return uamp.Graph.from_edges(edges, nodes, rng.uniform(0.2, 2, len(edges)) if weighted else None)


def arguments_on(graph: uamp.Graph, takes: str, dtype: torch.dtype = torch.float64) -> tuple[Any, list]:
    """Random features for uamp, and all arguments for the module."""
    x, edges, weights = torch.randn(graph.num_nodes, FEATURES, dtype=dtype), graph.edges.T, graph.weights
    given = graph_arguments(torch.tensor(edges), torch.tensor(weights, dtype=dtype), graph.num_nodes)
    features = {"x": x, "attributes": given["attributes"]} if "attributes" in takes else x
    return features, [x, *(given[name] for name in takes.split())]


def imported(name: str, dtype: torch.dtype) -> tuple[str, float, str, str]:
    """Its kind, its error, the operation in the way of an opaque model, and why it is bound."""
    (net, model), errors = imported_example(name, dtype), []
    for seed in range(5):
        if model.why_bound:
            graph, (_, x, arguments) = model.graph, example(*ZOO[name], dtype)
            arguments = [features := (seed + 1) * x.roll(seed, 0), *arguments]
        else:
            graph = random_graph(10 + 20 * seed, seed, weighted=model.is_weighted)
            features, arguments = arguments_on(graph, ZOO[name][1], dtype)
        ours, theirs = torch.tensor(model(graph, features)), net(*arguments).detach()
        ours = ours.log_softmax(1) if "by hand" in name else ours
        errors.append((ours - theirs).abs().max() / theirs.abs().max())
    obstacle = getattr(model, "obstacle", "").removeprefix("it uses ").rpartition(" in ")[0]
    return "opaque" if obstacle else "exact", np.max(errors), obstacle, model.why_bound or ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parents[1] / "docs/reference/pytorch-models.md"
    )
    logging.getLogger("uamp").setLevel(logging.ERROR)
    rows = []
    for name in ZOO:
        (kind, double, *reasons), (_, single, *_) = (
            imported(name, dtype) for dtype in (torch.float64, torch.float32)
        )
        errors = (f"{error:.0e}" if error else "0" for error in (double, single))
        rows.append([name, kind, *errors, *reasons])
    table = pd.DataFrame(
        rows,
        columns=[
            "model",
            "kind",
            "error, float64",
            "error, float32",
            "operation in the way",
            "bound because",
        ],
    )
    table = table.loc[:, (table != "").any()]
    versions = {"torch": torch.__version__.partition("+")[0], "pyg": torch_geometric.__version__}
    counts = {"count": len(table), "exact": (table["kind"] == "exact").sum()}
    counts["following"] = ((table["kind"] == "exact") & (table["bound because"] == "")).sum()
    write_text(PAGE.format(table=markdown(table), **versions, **counts), parser.parse_args().out)


if __name__ == "__main__":
    main()
