"""What every certificate returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from uamp._util.frames import RowKind, Rows, frame

if TYPE_CHECKING:
    from pandas import DataFrame

    from uamp.models.receptive.fingerprint import Fingerprint

ABSTAIN = -1

Guarantee = Literal["proof", "estimate", "statistical"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Certificate(Rows):
    """For each node on its own: a label, and the norm of feature changes below which it stands.

    For a regression, the limits on the model's outputs stand. That leaves out the model's own error.
    Row k belongs to node `nodes[k]`. The radius is 0 where nothing is certified.
    """

    method: str
    """The method's name."""
    guarantee: Guarantee
    """`proof`, `statistical` or `estimate`."""
    delta: float
    """The probability that one node's claim fails."""
    confidence: float | None = None
    """Only from `sampled`: the probability over its draws that `delta` holds, for one node."""
    nodes: Int[np.ndarray, " nodes"]
    """The nodes' row numbers in the graph."""
    label: Int[np.ndarray, "nodes *outputs"] | None
    """The noiseless prediction; for smoothing the majority vote, or -1 where it abstains.

    A multi-label model has one for each output, and a regression has none.
    """
    holds: Bool[np.ndarray, " nodes"] | None = None
    """Only for a regression: whether its outputs keep to the limits without noise or change."""
    radius: Float[np.ndarray, " nodes"]
    """The norm of a change to the whole feature matrix. It is infinite where nothing can change the label."""
    norm: float = 2
    """The norm that the radius bounds: 0, 1, 2 or infinity. With 0, it counts entries, inclusively."""
    proved_by: Shaped[np.ndarray, " nodes"] | None = None
    """Only from `quadratic`: its own name, or `linear` where that gave the radius."""
    row_kind: RowKind = "node"
    """What `nodes` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""
    fingerprint: "Fingerprint | None" = None

    def to_frame(self) -> "DataFrame":
        """A row for each node, with `node`, `label`, `radius` and any other array that the method gives."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return frame({self.row_kind: arrays.pop("nodes")} | arrays)

    def _heading(self) -> str:
        sure = "" if self.confidence is None else f" at the confidence {self.confidence:g}"
        return (
            f"Certificate by {self.method} ({self.guarantee}), delta {self.delta:g}{sure}, "
            f"L{self.norm:g} norm: "
            f"{np.sum(self.radius > 0):,} of {len(self.nodes):,} {self.row_kind}s have a positive radius"
        )
