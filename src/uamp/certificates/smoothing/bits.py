"""Randomized smoothing for bits (Bojchevski, Klicpera and Günnemann, 2020), on features or on edges."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy  # It loads `stats`, which is slow, on first use.
from jaxtyping import Float
from numpy.typing import ArrayLike

from uamp._util.arithmetic import ratio
from uamp.certificates.certificate import Certificate
from uamp.certificates.smoothing.votes import majority
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model
from uamp.models.receptive.fingerprint import Fingerprint
from uamp.models.receptive.opaque_field import any_field
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise
from uamp.noise.other_kinds import FlipNoise

MOST_FLIPS = 200


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class BitCertificate(Certificate):
    """`radius` counts flips of either kind, in any mix."""

    additions: Float[np.ndarray, " nodes"]
    deletions: Float[np.ndarray, " nodes"]
    """The radii against an attacker who only turns zeros into ones, or only ones into zeros."""


def smooth_bits(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    noise: GivenNoise,
    *,
    delta: float = 0.05,
    selection_draws: int = 100,
    draws: int = 9_900,
    seed: int = 0,
    nodes: ArrayLike | None = None,
) -> BitCertificate:
    """Certify the model's majority vote under `noise` against flipped bits. The vote is not the model itself.

    With `FlipNoise` the bits are the features of the inputs that have it. With `EdgeNoise` they are the
    pairs of different nodes, in order if it is `directed`. If each edge has its own probability, the least
    one counts, and an edge that the attacker adds goes missing with that. The other arguments are those of
    `smooth`.

    The result is a `Certificate` whose `radius` counts flips of either kind, in any mix, up to 200. It also
    has `additions` and `deletions`: the radii against an attacker who only adds ones or edges, or only
    deletes them.
    """
    model = as_classifier(model, graph, features)
    model.check_provable()
    add, delete = _probabilities(model.stack_on(graph), noise)
    if isinstance(noise, EdgeNoise):
        _check_edges_are_bits(graph, noise)
    field = any_field(model, graph, features, noise, nodes, cut=False)
    label, probability = majority(field, delta, selection_draws, draws, seed)
    needed = partial(needed_probability, add=add, delete=delete)
    return BitCertificate(
        method="edge-smoothing" if isinstance(noise, EdgeNoise) else "bit-smoothing",
        guarantee="statistical",
        delta=delta,
        nodes=field.nodes,
        row_kind=model.row_kind,
        num_rows=model.num_rows(graph),
        num_labels=model.num_labels,
        fingerprint=Fingerprint.of(model, graph, features, field.nodes, field),
        label=label,
        radius=_largest(probability, lambda r: max(needed(k, r - k) for k in range(r + 1))),
        additions=_largest(probability, lambda r: needed(r, 0)),
        deletions=_largest(probability, lambda r: needed(0, r)),
        norm=0,
    )


def needed_probability(additions: int, deletions: int, *, add: float, delete: float) -> float:
    """A label that is likelier than this keeps the majority after so many flips, whatever the model.

    Only the flipped bits tell the two inputs apart, through how many of each kind a draw shows as flipped.
    By Neyman and Pearson, the worst model gives the label where the attacked input is least likely.
    """
    ones, zeros = np.arange(additions + 1)[:, None], np.arange(deletions + 1)
    before = (
        scipy.stats.binom.pmf(ones, additions, add) * scipy.stats.binom.pmf(zeros, deletions, delete)
    ).ravel()
    after = (
        scipy.stats.binom.pmf(ones, additions, 1 - delete) * scipy.stats.binom.pmf(zeros, deletions, 1 - add)
    ).ravel()
    order = np.argsort(ratio(after, before, otherwise=np.inf), kind="stable")
    before, after = before[order], after[order]
    taken = ratio(0.5 - (after.cumsum() - after), after, otherwise=1).clip(0, 1)
    return float(before @ taken)


def _largest(
    probability: Float[np.ndarray, " nodes"], needed: Callable[[int], float]
) -> Float[np.ndarray, " nodes"]:
    radius, safe = np.zeros(len(probability)), probability > 0.5
    for flips in range(1, MOST_FLIPS + 1):
        safe &= probability > needed(flips) + 1e-12
        if not safe.any():
            break
        radius += safe
    return radius


def _check_edges_are_bits(graph: Graph, noise: EdgeNoise) -> None:
    if (graph.listed_adjacency().data != 1).any() or (graph.weights != 1).any():
        raise UampError("smoothing takes each edge for a bit, so it needs them without weights or repeats")
    if not noise.directed and not graph.is_symmetric:
        raise UampError("some edges go only one way, so smoothing needs EdgeNoise with `directed=True`")


def _probabilities(stack: Stack, noise: object) -> tuple[float, float]:
    """Of adding and of deleting."""
    if isinstance(noise, EdgeNoise) and noise.features is None:
        drop = noise.drop_on(stack.graph)[np.not_equal(*stack.graph.edges.T)]
        drop = drop if drop.size else noise.drop.max(initial=0, keepdims=True)
        # An edge with a higher probability is then a noisier copy of one with the least.
        if np.ptp(drop) and drop.max() + noise.add > 1:
            raise UampError("smoothing needs each edge's probability and `add=` to sum to at most 1")
        return noise.add, float(drop.min())
    parts = stack.named(noise, "the noise").values() if isinstance(noise, Mapping) else [noise]
    pairs = {
        (float(each.add), float(each.delete))
        if isinstance(each, FlipNoise) and not (each.add.ndim or each.delete.ndim)
        else None
        for each in parts
    }
    if len(pairs) != 1 or (pair := pairs.pop()) is None:
        raise UampError(
            "smoothing for bits takes either FlipNoise or EdgeNoise, with the same probabilities for all bits"
        )
    if not any(pair):
        raise UampError("smoothing without noise certifies nothing")
    return pair
