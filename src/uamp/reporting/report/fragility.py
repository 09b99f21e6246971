"""How much the noise endangers each row: its label, its limits, or else just its values."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from uamp._util.arithmetic import radius_of
from uamp._util.deadline import deadline, time_left
from uamp._util.gaussian import clipped_root
from uamp._util.progress import COMPILING
from uamp.moments.result import Moments
from uamp.reliability.risk import risk
from uamp.reporting.flips import FEWEST_DRAWS
from uamp.reporting.node_tables import label_table
from uamp.reporting.report.request import Request
from uamp.reporting.report.stages import PerRow, Positions, Stage, Stages, in_halves
from uamp.specification.claim import Margins

TINY = 1e-200  # In place of a standard deviation of zero.


@dataclass(frozen=True, eq=False, kw_only=True)
class Fragility:
    risk: PerRow
    """The probability of a flip or a passed limit, which is 0 if too small to resolve and NaN if not
    computed. Without labels or limits, the largest standard deviation."""
    interval: Float[np.ndarray, "2 rows"]
    """For the probability."""
    order: Positions
    """The most fragile first."""
    specification: Float[np.ndarray, "rows outputs"]
    """What is in most danger: the lead over the runner-up, or one output."""
    variance: PerRow
    """Of that."""
    margins: pd.DataFrame | None = None
    """A classifier's `node_table`."""

    @classmethod
    def of_labels(cls, request: Request, moments: Moments, spent: float) -> Self:
        """`spent` are the error bars' seconds, which show the pace of a draw."""
        margins, seconds = Margins(request.outputs[request.rows]), Stage.RISKS.share * time_left()
        hopeless = spent > COMPILING and 0 < (moments.draws or 0) * seconds / spent < FEWEST_DRAWS / 2
        with deadline(seconds):
            table = _label_table(request, moments, margins, counting=not hopeless)
        columns = ["flip_probability", "flip_low", "flip_high", "margin_mean", "margin_std", "margin"]
        chance, low, high, mean, std, noiseless = table[columns].to_numpy().T
        classes = np.arange(margins.outputs.shape[1])
        return cls(
            risk=chance,
            interval=np.array([low, high]),
            # A risk that was not counted is the highest. Many nodes never flip, and need more keys.
            order=np.lexsort([noiseless, radius_of(mean, std), np.nan_to_num(-chance, nan=-np.inf)]),
            specification=1.0 * (classes == margins.label[:, None]) - (classes == margins.runner_up[:, None]),
            variance=std**2,
            margins=table,
        )

    @classmethod
    def of_limits(cls, request: Request, moments: Moments, stages: Stages) -> Self:
        """The rows nearest to a limit, in standard deviations, get their risks first."""
        (below, above), std = request.limit_values, clipped_root(moments.variance)
        distance = np.minimum(moments.mean - below, above - moments.mean) / std.clip(min=TINY)
        nearest = np.argsort(distance.min(axis=1), kind="stable")
        chances = np.tile(np.where(request.has_claim, np.nan, 0), (3, 1))

        def estimate(batch: Positions) -> None:
            found = risk(*request.inputs, request.noise, nodes=request.rows[batch], **request.output_limits)
            chances[:, batch] = found.probability * found.resolved, found.low, found.high

        with stages.timed(Stage.RISKS):
            stages.in_batches(Stage.RISKS, nearest[request.has_claim[nearest]], estimate)
        order = nearest[np.argsort(-np.nan_to_num(chances[0, nearest]), kind="stable")]
        output = np.where(request.has_claim, distance.argmin(axis=1), std.argmax(axis=1))
        return cls._of_outputs(moments, output, chances, order)

    @classmethod
    def of_values(cls, moments: Moments) -> Self:
        std = clipped_root(moments.variance)
        figures = np.vstack([std.max(axis=1), np.full((2, len(std)), np.nan)])
        return cls._of_outputs(moments, std.argmax(axis=1), figures, np.argsort(-figures[0], kind="stable"))

    @classmethod
    def _of_outputs(
        cls, moments: Moments, output: Int[np.ndarray, " rows"], figures: np.ndarray, order: Positions
    ) -> Self:
        chosen = np.arange(moments.mean.shape[1]) == output[:, None]
        return cls(
            risk=figures[0],
            interval=figures[1:],
            order=order,
            specification=1.0 * chosen,
            variance=moments.variance[chosen],
        )


def _label_table(request: Request, moments: Moments, margins: Margins, *, counting: bool) -> pd.DataFrame:
    """A node whose draws do not fit in memory is treated as if there were no time for them."""
    tables = []

    def tabulate(batch: Positions, *, counting: bool) -> None:
        own = {name: x[batch] for name, x in vars(moments).items() if isinstance(x, np.ndarray)}
        table = label_table(
            *request.inputs,
            replace(moments, **own),
            margins[batch],
            None,
            request.delta,
            0,
            counting=counting,
        )
        tables.append(table)

    for position, _ in in_halves(np.arange(len(moments.nodes)), partial(tabulate, counting=counting)):
        tabulate(np.array([position]), counting=False)
    return pd.concat(tables, ignore_index=True)
