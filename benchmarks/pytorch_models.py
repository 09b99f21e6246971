"""Import each model of a zoo, and write docs/reference/pytorch-models.md."""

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
from uamp.reporting.tables import write_text

FOLLOWING = "Exact, and following any graph"
PAGE = """# PyTorch models, as uamp reads them

`python benchmarks/pytorch_models.py` wrote this page, with PyTorch {torch} and PyTorch Geometric {pyg}.
Of {count} models, {exact} are [exact](../tasks/pytorch.md), and {following} of those follow any graph.
Each model has random weights, and is imported on a directed
graph of 24 nodes with repeated edges, loops and an isolated node. The activation is ReLU unless it is named.

The error is the largest difference from the module's outputs, over the largest output. It is taken on five
other graphs, or for a bound model on five other sets of features. It is at most {double:.0e} in float64. In
float32 it is at most {single:.0e}, which is the module's own rounding.

{groups}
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


def imported(name: str, dtype: torch.dtype) -> tuple[str, float]:
    """How it is read, in words, and its error."""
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
    if obstacle := getattr(model, "obstacle", ""):
        return f"Opaque, because {obstacle}", np.max(errors)
    return f"Exact and bound, because {model.why_bound}" if model.why_bound else FOLLOWING, np.max(errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parents[1] / "docs/reference/pytorch-models.md"
    )
    logging.getLogger("uamp").setLevel(logging.ERROR)
    table = pd.DataFrame(
        [(name, *imported(name, torch.float64), imported(name, torch.float32)[1]) for name in ZOO],
        columns=["model", "reading", "double", "single"],
    )
    groups = table.groupby("reading", sort=False)["model"].agg("; ".join)
    page = PAGE.format(
        torch=torch.__version__.partition("+")[0],
        pyg=torch_geometric.__version__,
        count=len(table),
        exact=table["reading"].str.startswith("Exact").sum(),
        following=(table["reading"] == FOLLOWING).sum(),
        groups="\n".join(f"- **{reading}.** {models}." for reading, models in groups.items()),
        **table[["double", "single"]].max(),
    )
    write_text(page, parser.parse_args().out)


if __name__ == "__main__":
    main()
