"""`uamp.Expansion`."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import get_args

import numpy as np
from jaxtyping import Float, Int

from uamp._util.checks import check_choice
from uamp._util.progress import progress
from uamp._util.runtime import check_memory
from uamp.errors import UampError
from uamp.models.form.jacobians import differentiated
from uamp.models.receptive.field import ReceptiveField, centred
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
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.edges import ONLY_SAMPLED

ENTRIES_AT_ONCE = 2**18

Jacobians = Iterator[tuple[Float[np.ndarray, "outputs rows width"], NoiseDistribution]]
"""For each group of nodes, with the noise on those rows."""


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
        if update is first_order and field.form.beyond_activations:
            return jacobian_moments(field, self.name, whole=whole)
        field.form.require_only_activations(self.name, "use auto, sampling or t1")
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


def jacobian_moments(field: Field, name: str, *, whole: bool) -> Moments:
    """`J Sigma J'`, by a backward pass for each output."""
    mean = field.logits()
    (count, classes), blocks = mean.shape, []
    groups = np.arange(count).reshape(1 if whole else count, -1)
    jacobians = _opaque_jacobians if isinstance(field, OpaqueField) else _jacobians
    with progress("propagating", count, "nodes") as advance:
        for rows, noise in jacobians(field, groups, classes):  # type: ignore[arg-type]
            cov = rows.reshape(len(rows), -1) @ noise.times_cov(rows).reshape(len(rows), -1).T
            cov, size = (cov + cov.T) / 2, groups.shape[1]
            blocks.append(np.einsum("icid->icd", cov.reshape(size, classes, size, classes)))
            advance(size)
    node_cov = np.concatenate(blocks)
    return Moments(method=name, nodes=field.nodes, mean=mean, node_cov=node_cov, cov=cov if whole else None)


def _opaque_jacobians(field: OpaqueField, groups: Int[np.ndarray, "groups size"], classes: int) -> Jacobians:
    logits, pullback = field.model.differentiated(field.inputs)
    _check_jacobian(groups.shape[1] * classes, field)
    for nodes in field.nodes[groups]:
        entries = (nodes[:, None] * classes + np.arange(classes)).ravel()
        rows = [pullback(np.eye(1, logits.size, entry).reshape(logits.shape)) for entry in entries]
        yield np.array(rows), field.noise


def _jacobians(field: ReceptiveField, groups: Int[np.ndarray, "groups size"], classes: int) -> Jacobians:
    for part in map(field.only, groups):
        _check_jacobian(size := len(part.nodes) * classes, part)
        _, pullback = differentiated(part.form, part.inputs)
        yield (
            np.array([pullback(np.eye(1, size, entry).reshape(-1, classes)) for entry in range(size)]),
            part.noise,
        )


def _check_jacobian(outputs: int, field: Field) -> None:
    check_memory(16.0 * outputs * field.inputs.size, "the Jacobian", "ask for fewer nodes")
