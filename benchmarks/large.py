"""A generated graph of ogbn-arxiv's size with a trained GCN: times in plain draws, and the peak memory."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from _citations import CLASSES, NODES, Case
from _large_moments import class_rows, error_bar_rows, growth_rows
from _large_proofs import deep_rows, hub_rows, proof_rows
from _large_report import explanation_rows, report_rows


def graph_rows(case: Case, given: argparse.Namespace) -> Iterable[dict[str, Any]]:
    model, graph, features = case.problem
    yield {
        "nodes": graph.num_nodes,
        "undirected_edges": len(graph.edges) // 2,
        "largest_degree": np.bincount(graph.edges[:, 0]).max(),
        "accuracy": np.mean(model(graph, features).argmax(axis=1) == case.data.labels),
        "seconds_a_plain_draw": case.plain_draw,
    }


ROWS: dict[str, Callable[[Case, argparse.Namespace], Iterable[dict[str, Any]]]] = {
    "graph": graph_rows,
    "error-bars": error_bar_rows,
    "growth": growth_rows,
    "classes": class_rows,
    "proofs": proof_rows,
    "hub": hub_rows,
    "deep": deep_rows,
    "explain": explanation_rows,
    "report": report_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--cache", type=Path, default=Path("results/large"), help="for the trained models")
    parser.add_argument("--nodes", type=int, default=NODES, help="of the graph")
    parser.add_argument("--classes", type=int, default=CLASSES)
    parser.add_argument("--tolerance", type=float, default=0.02, help="of the error bars")
    parser.add_argument("--count", type=int, default=100, help="of the random nodes to prove and attack")
    parser.add_argument("--deep-count", type=int, default=6, help="the same for the deep residual model")
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=["attack", "linear", "noiseless"],
        default=["attack", "linear"],
        help="for those nodes; `noiseless` is `linear` without noise",
    )
    parser.add_argument("--seconds", type=float, default=60, help="of the report")
    given = parser.parse_args()
    case = Case(given.cache, given.nodes, given.classes)
    for name in given.rows:
        for row in ROWS[name](case, given):
            cells = (f"{key}={value:{'.3g' * isinstance(value, float)}}" for key, value in row.items())
            print(f"{name}:", *cells, flush=True)


if __name__ == "__main__":
    main()
