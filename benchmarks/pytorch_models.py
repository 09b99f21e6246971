"""Import each model of a zoo, and write the table of docs/reference/pytorch-models.md."""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch_geometric

import uamp
from _zoo import ZOO, example
from uamp.models.architectures.opaque import OpaqueModel
from uamp.reporting.tables import markdown, write_text

PAGE = """# PyTorch models, as uamp reads them

`python benchmarks/pytorch_models.py` wrote this page, with PyTorch {torch} and PyTorch Geometric {pyg}.
Of {count} models, {exact} are [exact](../tasks/pytorch.md), and the others opaque.
Each has random weights, on a directed graph of 24 nodes with repeated edges, loops and an isolated node.
The activation is ReLU unless it is named.

The error is the largest difference from the module's outputs, over the largest output, on five fresh sets of
features. An exact model computes in float64, so its error in float32 is the module's own rounding. An opaque
model runs the module itself.

{table}
"""


def imported(name: str, dtype: torch.dtype) -> tuple[str, float, str]:
    """Its kind, its error, and for an opaque model the operation in the way."""
    net, x, arguments = example(*ZOO[name], dtype)
    model, errors = uamp.from_torch(net, x, *arguments), []
    for fresh in 2 * torch.randn(5, *x.shape, dtype=dtype):
        ours, theirs = torch.tensor(model(model.graph, fresh)), net(fresh, *arguments).detach()
        ours = ours.log_softmax(1) if "by hand" in name else ours
        errors.append((ours - theirs).abs().max() / theirs.abs().max())
    if isinstance(model, OpaqueModel):
        return "opaque", np.max(errors), model.obstacle.removeprefix("it uses ").rpartition(" in ")[0]
    return "exact", np.max(errors), ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out", type=Path, default=Path(__file__).parents[1] / "docs/reference/pytorch-models.md"
    )
    logging.getLogger("uamp").setLevel(logging.ERROR)
    rows = []
    for name in ZOO:
        (kind, double, obstacle), (_, single, _) = (
            imported(name, dtype) for dtype in (torch.float64, torch.float32)
        )
        errors = (f"{error:.0e}" if error else "0" for error in (double, single))
        rows.append([name, kind, *errors, obstacle])
    table = pd.DataFrame(
        rows, columns=["model", "kind", "error, float64", "error, float32", "operation in the way"]
    )
    versions = {"torch": torch.__version__.partition("+")[0], "pyg": torch_geometric.__version__}
    counts = {"count": len(table), "exact": (table["kind"] == "exact").sum()}
    write_text(PAGE.format(table=markdown(table), **versions, **counts), parser.parse_args().out)


if __name__ == "__main__":
    main()
