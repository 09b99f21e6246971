"""Proved ends from the bounds of `linear`: each end is a margin whose fall is bounded."""

import numpy as np
from jaxtyping import Float

from uamp._util.progress import progress
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.linear.verifier import Verifier
from uamp.models.receptive.chunking import subgraph_chunks
from uamp.models.receptive.field import ReceptiveField
from uamp.specification.box import Box
from uamp.specification.claim import ROUNDING, OutputLimits

TRIES = 4


def proved_ends(field: ReceptiveField, box: Box, delta: float) -> Float[np.ndarray, "low+high nodes outputs"]:
    """A node's ends share delta equally."""
    value = field.logits()
    falls, positions = np.empty((2, *value.shape)), np.arange(len(value))
    hidden = IntermediateBounds(field, Disturbance.of(box, field.noise), delta / (2 * value.shape[1]))
    ones = np.ones((len(value), 1))
    with progress("bounding", len(value), "nodes") as advance:
        for chunk in subgraph_chunks(field, positions, box.widest):
            for side, output in np.ndindex(2, value.shape[1]):
                claim = OutputLimits(
                    value, columns=np.array([output]), signs=(1 - 2 * side) * ones, offsets=0 * ones
                )
                falls[side, chunk, output] = Verifier(field, hidden, claim).falls(chunk, box.budget, TRIES)
            advance(len(chunk))
    falls += ROUNDING * (falls + np.abs(value).max(axis=1, keepdims=True))
    return np.array([value - falls[0], value + falls[1]])
