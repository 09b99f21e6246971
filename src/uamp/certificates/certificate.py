"""What every certificate returns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float, Int, Shaped

ABSTAIN = -1

Guarantee = Literal["proof", "estimate", "statistical"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Certificate:
    """For each node on its own: a label, and the norm of feature changes below which it stands.

    Row k belongs to node `nodes[k]`. The radius is 0 where nothing is certified.
    """

    method: str
    guarantee: Guarantee
    delta: float
    nodes: Int[np.ndarray, " nodes"]
    label: Int[np.ndarray, " nodes"]
    """The noiseless prediction; for smoothing the majority vote, or -1 where it abstains."""
    radius: Float[np.ndarray, " nodes"]
    norm: float = 2
    """The norm that the radius bounds: 0, 1, 2 or infinity. With 0, it counts entries, inclusively."""
    proved_by: Shaped[np.ndarray, " nodes"] | None = None
    """Only from `quadratic`: its own name, or `linear` where that gave the radius."""
    unchecked_import: bool = False
    """As the model's."""
