"""Early stopping, on a share of the training labels."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from jaxtyping import Int

from uamp.errors import UampError

Candidate = TypeVar("Candidate")


def hold_out(
    nodes: Int[np.ndarray, " training"], labels: Int[np.ndarray, " nodes"], share: float, *, seed: int
) -> tuple[Int[np.ndarray, " kept"], Int[np.ndarray, " validation"]]:
    """Split the nodes at random. Each class keeps at least one to train on."""
    shuffled = np.random.default_rng(seed).permutation(nodes)
    spare = np.delete(shuffled, np.unique(labels[shuffled], return_index=True)[1])
    validation = np.sort(spare[: round(share * len(nodes))])
    if not len(validation):
        raise UampError(
            f"`validation_share={share:g}` of {len(nodes)} labelled nodes leaves none to validate on, "
            "when each class keeps one to train on"
        )
    return np.setdiff1d(nodes, validation), validation


def best_until_stalled(
    candidates: Iterable[Candidate], loss: Callable[[Candidate], float], patience: int
) -> Candidate:
    """The one with the least loss. It stops reading after `patience` in a row that are no better."""
    remaining = iter(candidates)
    best = next(remaining)
    least, waited = loss(best), 0
    for candidate in remaining:
        if (value := loss(candidate)) < least:
            best, least, waited = candidate, value, 0
        elif (waited := waited + 1) == patience:
            break
    return best
