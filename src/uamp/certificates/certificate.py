"""What every certificate returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, refuse_entries
from uamp._util.frames import RowKind, Rows, frame
from uamp.errors import UampError
from uamp.graphs.dataset import UNLABELLED, checked_labels

if TYPE_CHECKING:
    from pandas import DataFrame

    from uamp.models.receptive.fingerprint import Fingerprint

ABSTAIN = -1

Guarantee = Literal["proof", "estimate", "statistical"]


def share_beyond(
    radii: Float[np.ndarray, " nodes"], sizes: ArrayLike, *, counted: bool = False
) -> Float[np.ndarray, "..."]:
    """The share of the radii that cover a change of each size. A count of entries covers its own size."""
    ends = np.floor(sizes).clip(min=1) - 0.5 if counted else sizes
    return (len(radii) - np.searchsorted(np.sort(radii), ends, side="right")) / len(radii)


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
    """The norm of a change to the whole feature matrix. It is infinite where the claim holds at any size."""
    norm: float = 2
    """The norm that the radius bounds: 0, 1, 2 or infinity. With 0, it counts entries, inclusively."""
    proved_by: Shaped[np.ndarray, " nodes"] | None = None
    """Only from `quadratic`: its own name, or `linear` where that gave the radius."""
    row_kind: RowKind = "node"
    """What `nodes` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""
    num_rows: int
    """How many rows the model's output has, chosen or not."""
    num_labels: int
    fingerprint: "Fingerprint | None" = None

    def certified_share(self, radius: ArrayLike = 0) -> Float[np.ndarray, "..."]:
        """The share of the nodes that are certified at `radius`, which is a number or an array of them."""
        return self._share(self.radius, radius)

    def certified_accuracy(self, labels: ArrayLike, radius: ArrayLike = 0) -> Float[np.ndarray, "..."]:
        """The share of the labelled nodes that are both right and certified at `radius`.

        Args:
            labels: the true class of every node of the graph, or -1 to leave a node out. A multi-label
                model's have a 0 or 1 for each output, and a node is right if all that are known are.
            radius: a number, or an array of them for a curve.
        """
        if self.label is None:
            raise UampError("a regression has no labels to be right about: use certified_share")
        each = self.label.shape[1:]
        truth = checked_labels(labels, (self.num_rows, *each), 2 if each else self.num_labels)[self.nodes]
        known, same = (np.reshape(x, (len(truth), -1)) for x in (truth != UNLABELLED, truth == self.label))
        if not known.any():
            raise UampError(f"none of the certificate's {self.row_kind}s has a label")
        return self._share(np.where((same | ~known).all(axis=1), self.radius, 0)[known.any(axis=1)], radius)

    def _share(self, radii: Float[np.ndarray, " nodes"], radius: ArrayLike) -> Float[np.ndarray, "..."]:
        sizes = finite_array(radius, "radius")
        refuse_entries(sizes, sizes < 0, "radius", "zero or larger")
        return share_beyond(radii, sizes, counted=self.norm == 0)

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
