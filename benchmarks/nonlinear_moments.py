"""Error bars through attention, LayerNorm and maxima on Cora, against plain draws through PyTorch."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import uamp
from _common import options, workflow_files
from _nonlinear import MODELS, Trained, trained
from uamp.reporting.tables import markdown

PLAIN_DRAWS = 1_250  # They give a Gaussian's standard deviation to 2%.


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """In seconds of processor time, which other programs do not disturb."""
    start = time.process_time()
    return work(), time.process_time() - start


@torch.no_grad()
def plain_std(case: Trained, std: float, draws: int) -> np.ndarray:
    outputs = [case.net(case.x + std * torch.randn_like(case.x), case.edges).numpy() for _ in range(draws)]
    return np.std(outputs, axis=0, ddof=1, dtype=float)


def compared(case: Trained, std: float, draws: int) -> dict[str, Any]:
    model = uamp.from_torch(case.net, case.x, case.edges)
    propagate = partial(uamp.propagate, model, model.graph, case.x, uamp.IndependentNoise(std))
    propagate(nodes=[0])  # It loads the compiled loops.
    moments, seconds = timed(propagate)
    plain, plain_seconds = timed(partial(plain_std, case, std, draws))
    plain_seconds *= PLAIN_DRAWS / draws
    gap = np.linalg.norm(np.sqrt(moments.variance) - plain) / np.linalg.norm(plain)
    return {
        "PyTorch, s": f"{plain_seconds:.0f}",
        "`auto`, s": f"{seconds:.1f}",
        "times sooner": f"{plain_seconds / seconds:.0f}",
        "way": f"`{moments.method}`, {moments.draws:,} draws",
        "stated error": f"{moments.accuracy.std:.1%}",
        "gap (expected)": f"{gap:.1%} ({np.hypot(moments.accuracy.std, (2 * draws) ** -0.5):.1%})",
    }


def main() -> None:
    parser = options(__doc__)
    parser.add_argument(
        "--cache", type=Path, default=Path("results/nonlinear"), help="for the trained models"
    )
    parser.add_argument("--dataset", type=Path, help="by default the workflow's cora/raw.npz")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--std", type=float, default=0.02)
    parser.add_argument("--draws", type=int, default=PLAIN_DRAWS, help="PyTorch's; fewer are timed pro rata")
    given = parser.parse_args()
    dataset = given.dataset or workflow_files(["cora/raw.npz"], given.mirror)[0]
    torch.set_num_threads(1)
    rows = [
        {"model": name} | compared(trained(name, dataset, given.cache), given.std, given.draws)
        for name in given.models
    ]
    print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
