"""Theorem 1 with each node's own constant for each rival, in place of one for the whole network."""

import math
from dataclasses import dataclass
from typing import ClassVar, final

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import cdist

from uamp.certificates.contest import Contest, PerRival
from uamp.certificates.copies import chunks
from uamp.certificates.theorem1 import MomentCertificate
from uamp.graph import Graph
from uamp.models.network import Network
from uamp.models.receptive import ReceptiveField
from uamp.models.steps import Layer


@final
@dataclass(frozen=True, kw_only=True)
class NodeLipschitz(MomentCertificate):
    """The constants are sound, but the moments by the method `moments` are not exact: an estimate."""

    name: ClassVar[str] = "node-lipschitz"

    def steepness(self, model: Network, graph: Graph, field: ReceptiveField, contest: Contest) -> PerRival:
        *hidden, last = model.layers
        between_classes = _between_classes(last)[contest.label[:, None], contest.rivals]
        return _row_norms(field)[:, None] * math.prod(layer.lipschitz for layer in hidden) * between_classes


def _row_norms(field: ReceptiveField) -> Float[np.ndarray, " nodes"]:
    """The L2 norm of each node's row of `|S|^hops`."""
    *earlier, last = map(abs, field.operators)
    norms = []
    for chunk in chunks(field.steps, np.arange(len(field.nodes)), values_per_row=1):
        rows = last[chunk]
        for operator in reversed(earlier):
            rows = rows @ operator
        norms.append(np.sqrt(rows.power(2).sum(axis=1)))
    return np.concatenate(norms)


def _between_classes(last: Layer) -> Float[np.ndarray, "classes classes"]:
    """The most that the difference of two logits changes for each unit of the last layer's input."""
    columns = last.weight.T
    apart = cdist(columns, columns)
    if last.activation is None:
        return apart
    # The two activations' slopes differ, and the worst are extreme ones of the same or of opposite sign.
    return last.activation.lipschitz * np.maximum(apart, cdist(columns, -columns))
