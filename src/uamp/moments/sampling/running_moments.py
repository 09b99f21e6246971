"""The running moments of samples y, minus those of control variates z."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from uamp._kernels.jit import compiled, inlined
from uamp._kernels.simd import SIMD_WIDTH, horizontal_sum, load, splat
from uamp.moments.result import StandardError
from uamp.moments.sampling.batch_forward import Batch

Entries = Float[np.ndarray, "nodes*classes batch"]

_PANEL_ROWS = 512  # The whole matrix is updated in row panels, so that no temporary has its size.
_DRAWS_AT_ONCE = 256  # An update touches the whole matrix, so this many draws are collected for each.


class Sums(NamedTuple):
    draws: Float[np.ndarray, "1"]
    r: Float[np.ndarray, "nodes classes"]
    s: Float[np.ndarray, "nodes classes"]
    rs: Float[np.ndarray, "nodes classes classes"]
    squared_terms: Float[np.ndarray, "3"]
    """The summed squared norms of the draws' terms in the mean, the node blocks and the whole matrix."""


class RunningMoments:
    """Estimates `E y - E z` and `Cov y - Cov z`; with `whole`, the latter for all pairs of nodes.

    With `r = y - z` and `s = (y + z) / 2`, a draw's term `y y' - z z'` equals `r s' + s r'`, which needs
    one product and does not cancel when z is close to y.
    """

    def __init__(self, centre: Float[np.ndarray, "nodes classes"], *, whole: bool) -> None:
        """`centre` is subtracted from y. Any value works, but one near the mean avoids cancellation."""
        self.centre, (nodes, classes) = centre, centre.shape
        shapes = (1,), centre.shape, centre.shape, (nodes, classes, classes), (3,)
        self.sums = Sums(*(np.zeros(shape) for shape in shapes))
        self.whole_sum = np.zeros((nodes * classes, nodes * classes)) if whole else None
        self._waiting: list[tuple[Entries, Entries]] = []
        self._spare: np.ndarray = np.empty(0)

    def add(self, count: int, y: Batch, z: Batch | None = None) -> None:
        """Add the first `count` draws of a batch. Without control samples, z is zero."""
        classes, nodes, batch = y.shape
        if self.whole_sum is not None or self._spare.shape[1:] != (nodes * classes, batch):
            self._spare = np.empty((2, nodes * classes, batch))
        r, s = self._spare
        _centre(y, y if z is None else z, z is not None, count, self.centre, r, s)
        self.sums.squared_terms[:] += _accumulate(r, s, self.sums.r, self.sums.s, self.sums.rs)
        self.sums.draws[:] += count
        if self.whole_sum is not None:
            self._waiting.append((r, s))
            if len(self._waiting) * batch >= _DRAWS_AT_ONCE:
                self._update_whole(self.whole_sum)

    def add_sums(self, sums: Sums) -> None:
        """Add draws that were summed elsewhere, around the same centre."""
        for total, part in zip(self.sums, sums, strict=True):
            total += part

    def finish(
        self,
    ) -> tuple[
        Float[np.ndarray, "nodes classes"],
        Float[np.ndarray, "nodes classes classes"],
        Float[np.ndarray, "nodes*classes nodes*classes"] | None,
        StandardError,
    ]:
        """The differences of the mean, the nodes' blocks and the whole matrix, with their error."""
        sums, draws, cov = self.sums, self.sums.draws.item(), self.whole_sum
        r_mean = sums.r / draws
        products = sums.rs - r_mean[:, :, None] * sums.s[:, None]
        node_cov = (products + products.mT) / (draws - 1)
        if cov is not None:
            self._waiting.append((-r_mean.reshape(-1, 1), sums.s.reshape(-1, 1)))
            self._update_whole(cov)
            _add_transpose(cov)
            cov /= draws - 1
        averages = r_mean, node_cov, node_cov if cov is None else cov
        error = StandardError(*map(partial(_standard_error, draws), sums.squared_terms, averages))
        return self.centre + r_mean, node_cov, cov, error

    def _update_whole(self, total: Float[np.ndarray, "nodes*classes nodes*classes"]) -> None:
        r, s = map(np.hstack, zip(*self._waiting, strict=True))
        self._waiting.clear()
        for start in range(0, len(r), _PANEL_ROWS):
            total[start : start + _PANEL_ROWS] += r[start : start + _PANEL_ROWS] @ s.T


def _standard_error(draws: float, squared_terms: float, average: np.ndarray) -> float:
    """The norm of the standard errors of an average of terms, from the sum of their squared norms."""
    spread = squared_terms / draws - float(np.vdot(average, average))
    return float(np.sqrt(max(spread, 0) / (draws - 1)))


def _add_transpose(matrix: Float[np.ndarray, "size size"]) -> None:
    for start in range(0, len(matrix), _PANEL_ROWS):
        panel = slice(start, start + _PANEL_ROWS)
        total = matrix[panel, start:] + matrix[start:, panel].T
        matrix[panel, start:], matrix[start:, panel] = total, total.T


@compiled
def _centre(
    y: Batch,
    z: Batch,
    controlled: bool,
    count: int,
    centre: Float[np.ndarray, "nodes classes"],
    r: Entries,
    s: Entries,
) -> None:
    """Fill r and s from the centred samples. Draws beyond `count` are zero, and so add to no sum."""
    classes, nodes, batch = y.shape
    for node in range(nodes):
        for c in range(classes):
            row, middle = node * classes + c, centre[node, c]
            for draw in range(count):
                a, b = y[c, node, draw] - middle, z[c, node, draw] if controlled else 0.0
                r[row, draw], s[row, draw] = a - b, (a + b) / 2
            for draw in range(count, batch):
                r[row, draw] = s[row, draw] = 0


@compiled
def _accumulate(
    r: Entries,
    s: Entries,
    r_sum: Float[np.ndarray, "nodes classes"],
    s_sum: Float[np.ndarray, "nodes classes"],
    rs_sum: Float[np.ndarray, "nodes classes classes"],
) -> tuple[float, float, float]:
    """Add to the sums, and return the summed squared terms of the mean, the blocks and the whole."""
    nodes, classes = r_sum.shape
    mean_terms = node_terms = whole_terms = splat(0)
    for first in range(0, r.shape[1], SIMD_WIDTH):
        whole_rr = whole_rs = whole_ss = splat(0)
        for node in range(nodes):
            rr = rs = ss = splat(0)
            for c in range(classes):
                r_c, s_c = load(r, node * classes + c, first), load(s, node * classes + c, first)
                rr, rs, ss = rr + r_c * r_c, rs + r_c * s_c, ss + s_c * s_c
                r_sum[node, c] += horizontal_sum(r_c)
                s_sum[node, c] += horizontal_sum(s_c)
                for d in range(classes):
                    rs_sum[node, c, d] += horizontal_sum(r_c * load(s, node * classes + d, first))
            node_terms += _squared_norm(rr, rs, ss)
            whole_rr, whole_rs, whole_ss = whole_rr + rr, whole_rs + rs, whole_ss + ss
        mean_terms += whole_rr
        whole_terms += _squared_norm(whole_rr, whole_rs, whole_ss)
    return horizontal_sum(mean_terms), horizontal_sum(node_terms), horizontal_sum(whole_terms)


def squared_norm(rr: Any, rs: Any, ss: Any) -> Any:
    """The squared Frobenius norm of `r s' + s r'`, from the inner products of r and s."""
    half = rr * ss + rs * rs
    return half + half


_squared_norm = inlined(squared_norm)
