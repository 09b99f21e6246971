"""`uamp.Expansion`."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import get_args

import numpy as np
from jaxtyping import Float

from uamp._util.checks import check_choice
from uamp._util.progress import progress
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.models.receptive.field import centred
from uamp.models.receptive.opaque_field import Field, OpaqueField, RandomGraphField
from uamp.moments.covariance.patterns import Layout
from uamp.moments.covariance.plan import Plan
from uamp.moments.expansions.chunking import ChunkedExpansion, NodeMoments
from uamp.moments.expansions.rules import Update, propagated
from uamp.moments.expansions.updates import (
    first_order,
    gaussian_closure,
    layer_truncated,
    network_truncated,
    ptpe_update,
)
from uamp.moments.result import Moments
from uamp.noise.edges import ONLY_SAMPLED

ENTRIES_AT_ONCE = 2**18


UPDATES: dict[str, Update] = {
    "t1": first_order,
    "t2-tr": network_truncated,
    "1d-t1": first_order,
    "1d-t2-tr": layer_truncated,
    "1d-t2-gc": gaussian_closure,
    "ptpe": ptpe_update,
}


@dataclass(frozen=True)
class Expansion:
    """A moment method that needs no samples, because it expands each activation around its input's mean.

    Args:
        name: `ptpe`, `t1`, `t2-tr`, `1d-t1`, `1d-t2-tr` or `1d-t2-gc`.
        layout: `auto`, `sparse` or `dense`. It changes the speed and the memory, never the result.
    """

    name: str = "ptpe"
    _: KW_ONLY
    layout: Layout = "auto"

    def __post_init__(self) -> None:
        check_choice(self.name, UPDATES, "expansion")
        check_choice(self.layout, get_args(Layout), "layout")

    def moments(self, field: Field, *, whole: bool) -> Moments:
        if isinstance(field, RandomGraphField):
            raise UampError(ONLY_SAMPLED)
        if (law := field.noise.law) and law.approximation:
            raise UampError(f"{self.name} would miss any correlation in {law.name}: use auto or sampling")
        moments = self._expanded(centred(field), whole=whole)
        if law is None:
            return moments
        shape = f"{self.name} sees only the mean and covariance of {law.name}, as if it were Gaussian"
        return replace(moments, approximation=shape)

    def _expanded(self, field: Field, *, whole: bool) -> Moments:
        update = UPDATES[self.name]
        if isinstance(field, OpaqueField):
            if update is not first_order:
                raise field.model.refusal(self.name)
            return jacobian_moments(field, self.name, whole=whole)
        with progress("propagating", len(field.nodes), "nodes") as advance:
            if whole:
                state = propagated(field, Plan.of(field, whole=True, layout=self.layout), update, advance)
            mean, blocks, shifts = (
                NodeMoments.of(state) if whole else ChunkedExpansion(update, self.layout, advance)(field)
            )
        if self.name == "t2-tr":
            mean = mean + shifts.sum(axis=1)
        cov = None
        if whole:
            vectors = shifts.swapaxes(0, 1).reshape(shifts.shape[1], mean.size)
            cov = -vectors.T @ vectors
            state.cov.add_to(cov)
        node_cov = _node_covariances(blocks, shifts)
        return Moments(method=self.name, nodes=field.nodes, mean=mean, node_cov=node_cov, cov=cov)


def _node_covariances(
    blocks: Float[np.ndarray, "nodes width width"], shifts: Float[np.ndarray, "nodes vectors width"]
) -> Float[np.ndarray, "nodes width width"]:
    """`blocks - u u'`, made symmetric. It overwrites `blocks`, which many classes make the largest array."""
    cov = np.require(blocks, requirements=["C", "W", "O"])
    step = max(1, ENTRIES_AT_ONCE // cov[0].size)
    for start in range(0, len(cov), step):
        part, vectors = cov[start : start + step], shifts[start : start + step]
        if vectors.size:
            part -= vectors.mT @ vectors
        part[:] = (part + part.mT) / 2
    return cov


def jacobian_moments(field: OpaqueField, name: str, *, whole: bool) -> Moments:
    logits, pullback = field.model.differentiated(field.inputs)
    count, classes = len(field.nodes), logits.shape[1]
    groups = [field.nodes] if whole else field.nodes[:, None]
    check_memory(16.0 * len(groups[0]) * classes * field.inputs.size, "the Jacobian", "ask for fewer nodes")
    blocks = []
    with progress("propagating", count, "nodes") as advance:
        for nodes in groups:
            entries = (nodes[:, None] * classes + np.arange(classes)).ravel()
            rows = np.array(
                [pullback(np.eye(1, logits.size, entry).reshape(logits.shape)) for entry in entries]
            )
            cov = rows.reshape(len(rows), -1) @ field.noise.times_cov(rows).reshape(len(rows), -1).T
            cov = (cov + cov.T) / 2
            blocks.append(np.einsum("icid->icd", cov.reshape(len(nodes), classes, len(nodes), classes)))
            advance(len(nodes))
    mean, node_cov = logits[field.nodes], np.concatenate(blocks)
    return Moments(method=name, nodes=field.nodes, mean=mean, node_cov=node_cov, cov=cov if whole else None)
