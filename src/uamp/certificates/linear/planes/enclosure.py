"""Where the rows of a value can go under attack: into a box, and in L2 also into an ellipsoid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from uamp._util.gaussian import clipped_root
from uamp.certificates.linear.back_substitution import Relaxations, back_substitute
from uamp.certificates.linear.bound_cache import GridCache, next_on_grid
from uamp.certificates.linear.concretization import ConcreteBound, Disturbance
from uamp.models.receptive.chunking import subgraph_chunks
from uamp.models.receptive.field import ReceptiveField, Targets
from uamp.models.receptive.subgraphs import PerTarget, PerUnit, SpecVectors, SubgraphRows, Subgraphs
from uamp.specification.threat_model import ThreatModel

CHANNELS_AT_ONCE = 16
FARTHEST = 1e40  # Beyond it, products could overflow. So a row that may go there counts as unbounded.
ROUNDED_UP = 1 + 1e-13  # A variance from a Gram matrix is a sum with both signs.

Relaxed = Callable[[Subgraphs, PerTarget], Relaxations]
"""The lines and planes of the subgraphs' operations, which hold up to each target's eps."""
Blocks = Float[np.ndarray, "rows specs blocks channels"]
PerBlock = Float[np.ndarray, "rows specs blocks"]


class Box(NamedTuple):
    """Each entry falls by at most `below`, and rises by at most `above`."""

    below: np.ndarray
    above: np.ndarray

    def only(self, rows: Int[np.ndarray, " rows"]) -> "Box":
        return Box(self.below[rows], self.above[rows])

    def along(self, vectors: Blocks) -> "Box":
        """The same for each block's inner product with each vector."""
        below, above = (side.reshape(len(side), *vectors.shape[2:]) for side in self)
        size, sign = (
            np.einsum("rsbc,rbc->rsb", *pair)
            for pair in ((np.abs(vectors), (above + below) / 2), (vectors, (above - below) / 2))
        )
        return Box(ROUNDED_UP * size - sign, ROUNDED_UP * size + sign)

    def within(self, other: "Box") -> "Box":
        return Box(*np.minimum(self, other))

    @property
    def length(self) -> Float[np.ndarray, " rows"]:
        return np.linalg.norm(np.maximum(*self), axis=1)


class Enclosure(NamedTuple):
    """A row's change lies in `box`. It is also a point of an ellipsoid plus one of the smaller box `rest`."""

    box: Box
    rest: Box
    gram: Float[np.ndarray, "rows blocks channels channels"]
    """The ellipsoid of a block reaches `sqrt(c' gram c)` along c. There may be none, with 0 channels."""
    axis: Float[np.ndarray, "rows blocks"]
    """Its longest half axis."""

    def only(self, rows: Int[np.ndarray, " rows"]) -> "Enclosure":
        return Enclosure(self.box.only(rows), self.rest.only(rows), self.gram[rows], self.axis[rows])

    def times_gram(self, vectors: Blocks) -> Blocks:
        return (vectors.swapaxes(1, 2) @ self.gram).swapaxes(1, 2) if self.gram.size else 0 * vectors

    def along(self, vectors: Blocks) -> tuple[Box, PerBlock]:
        """As `Box.along`, and how far the ellipsoid alone reaches."""
        reach = clipped_root(np.vecdot(vectors, self.times_gram(vectors)))
        return self.box.along(vectors).within(
            Box(*(reach + side for side in self.rest.along(vectors)))
        ), reach


@dataclass(frozen=True, eq=False)
class Probe:
    """Enclosures of the output of `field`. As for the hidden units, they are built on a grid of eps."""

    field: ReceptiveField
    width: int
    blocks: int
    """So many runs of channels have an ellipsoid each. With 0 there is only the box."""
    disturbance: Disturbance
    relaxed: Relaxed

    @classmethod
    def of(cls, field: ReceptiveField, shape: tuple[int, ...], blocks: int, *problem: Any) -> Self:
        return cls(replace(field, nodes=np.arange(shape[0])), shape[1], blocks, *problem)

    def read(
        self, rows: Targets, eps: Float[np.ndarray, " rows"]
    ) -> tuple[Enclosure, Bool[np.ndarray, " rows"]]:
        """And which rows are unbounded. Their enclosures are single points, and must not be relied on."""
        any_eps = self.disturbance.threat.is_proportional and self.field.form.is_linear
        stored = self._cache.read(
            np.zeros_like(eps) if any_eps else next_on_grid(eps, fine=True), SubgraphRows.of(rows)
        )
        gaps, slopes, gram = stored[:5], stored[5:10], stored[10:]
        reach = ConcreteBound(gaps, 0 * slopes, slopes, gaps, gaps).at(eps[:, None], 0)
        unbounded = ~np.all(reach < FARTHEST, axis=(0, 2), keepdims=True).ravel()
        reach[:, unbounded] = 0
        squares = np.where(unbounded | ~reach[4].any(axis=1), 0, eps)[:, None] ** 2
        shape = len(gram), len(rows), max(1, self.blocks), len(gram)
        gram = np.moveaxis((squares * gram).reshape(shape), 0, 2)
        axis = reach[4, :, :: self.width // shape[2]]
        return Enclosure(Box(*reach[:2]), Box(*reach[2:4]), gram, axis), unbounded

    @cached_property
    def _cache(self) -> GridCache:
        return GridCache(len(self.field.nodes), self._build)

    def _build(self, points: PerTarget, rows: Targets) -> Float[np.ndarray, "parts targets width"]:
        """Five gaps and their slopes in eps: the box's two sides, the rest's, and the axis. Then the Gram."""
        out = np.zeros((10 + (self.blocks and self.width // self.blocks), len(rows), self.width))
        step = min(self.width, CHANNELS_AT_ONCE)
        values = max(2 * step, self.blocks and self.width // 2) * self.disturbance.threat.widest
        for chunk in subgraph_chunks(self.field, rows, values):
            subgraphs, part = Subgraphs.of(self.field.form, rows[chunk]), out[:, chunk]
            relaxations, middles = self.relaxed(subgraphs, points[chunk]), []
            for first in range(0, self.width, step):
                units = np.kron([[1.0], [-1.0]], np.eye(min(step, self.width - first), self.width, first))
                bound = back_substitute(subgraphs, np.tile(units, (len(chunk), 1, 1)), relaxations, {})
                concrete, own = (
                    self.disturbance.concretize(bound, points[chunk]),
                    part[..., first : first + step],
                )
                own[0:2] = own[2:4] = np.split(concrete.gap, 2, axis=1)
                own[5:7] = own[7:9] = np.split(concrete.dual_norm, 2, axis=1)
                if self.blocks:
                    threat, sources = self.disturbance.threat, subgraphs.sources
                    assert isinstance(threat, ThreatModel)
                    falling, rising = np.split(threat.pull(bound.direction, sources), 2, axis=1)
                    own[2:4] = np.split(bound.gap, 2, axis=1)
                    own[7:9] = threat.size((falling + rising) / 2, sources)
                    middles.append((falling - rising) / 2)
            if self.blocks:
                part[9], part[10:] = self._ellipsoids(np.hstack(middles), subgraphs.sources)
            out[:, chunk] = part
        return out

    def _ellipsoids(self, middle: SpecVectors, sources: SubgraphRows) -> tuple[PerUnit, np.ndarray]:
        """The longest axis for each channel's block, and the Gram matrices of the blocks, side by side."""
        blocks = middle.reshape(len(middle), self.blocks, -1, middle.shape[2])
        gram = np.add.reduceat(blocks @ blocks.mT, sources.starts[:-1])
        channels = np.arange(gram.shape[2])
        gram[..., channels, channels] *= 1 + len(channels) * (ROUNDED_UP - 1)
        axis = clipped_root(np.linalg.eigvalsh(gram)[..., -1])
        return axis.repeat(len(channels), axis=1), np.moveaxis(gram, 2, 0).reshape(
            len(channels), len(gram), -1
        )
