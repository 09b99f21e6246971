"""`auto` against plain sampling at equal error, all methods against 10,000 samples, and large graphs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from _baselines import gemm_rate
from _common import options
from _methods import error_figure, method_rows
from _scale import scale_rows
from uamp.reporting.canvas import save_picture
from uamp.reporting.tables import write_csv

FIRST_CALL = """
import time
start = time.perf_counter()
import numpy as np, uamp
graph = uamp.Graph.from_edges([[i, i // 2] for i in range(500)], 500)
model = uamp.GCN.from_weights([(np.eye(4), None)] * 3)
uamp.propagate(model, graph, np.ones((500, 4)), uamp.IndependentNoise(1), method={method!r})
print(f"{{time.perf_counter() - start:.1f}}", end="")
"""


def first_calls(method: str) -> str:
    """Imports and a tiny graph, before and after Numba has stored its kernels."""
    with tempfile.TemporaryDirectory() as cache:
        command, environment = (
            [sys.executable, "-c", FIRST_CALL.format(method=method)],
            {"NUMBA_CACHE_DIR": cache},
        )
        cold, warm = (
            subprocess.check_output(command, env=os.environ | environment, text=True) for _ in range(2)
        )
    return f"{method}: a first call takes {cold} s with compilation, and {warm} s from the cache"


def report(rows: Iterable[dict[str, Any]], path: Path) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    write_csv(table, path)
    print(table.to_string(index=False, float_format="{:.3g}".format), flush=True)
    return table


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", choices=["fair", "proofs", "methods", "scale"])
    parser.add_argument("--cases", default="", help="a pattern for the names of the fair comparison's cases")
    parser.add_argument("--out", type=Path, default=Path("results/speed"))
    given = parser.parse_args()
    if given.only in (None, "fair"):
        from _fair import fair_rows  # It needs PyTorch, as the proofs do.

        report(fair_rows(given.mirror, given.out, given.cases), given.out / "fair.csv")
    if given.only in (None, "proofs"):
        from _proofs import proof_rows

        report(proof_rows(given.mirror, given.out), given.out / "proofs.csv")
    if given.only in (None, "methods"):
        print(f"GEMM: {gemm_rate():.0f} billion multiply-adds a second")
        print(first_calls("ptpe"), first_calls("sampling"), sep="\n", flush=True)
        table = report(method_rows(given.mirror), given.out / "methods.csv")
        save_picture(error_figure(table), given.out / "error-against-time.png")
    if given.only in (None, "scale"):
        report(scale_rows(), given.out / "scale.csv")


if __name__ == "__main__":
    main()
