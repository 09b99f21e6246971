"""Running sums for the moments of samples y, less those of control samples z."""

from collections import defaultdict
from typing import Any

import numpy as np
from jaxtyping import Float

from uamp.moments.result import StandardError

Batch = Float[np.ndarray, "nodes batch classes"]

_PANEL_ROWS = 512  # The whole matrix is updated in row panels, so that no temporary has its size.


class Tally:
    """Estimates `E y - E z` and `Cov y - Cov z`; with `whole`, the latter for all pairs of nodes.

    With `r = y - z` and `s = (y + z) / 2`, a draw's term `y y' - z z'` equals `r s' + s r'`, which needs
    one product and does not cancel when z is close to y.
    """

    def __init__(self, *, whole: bool) -> None:
        self._whole = whole
        self._draws = 0
        self._sums: dict[str, Any] = defaultdict(float)

    def add(self, y: Batch, z: Batch | float) -> None:
        r, s = y - z, (y + z) / 2
        if self._draws == 0:
            # Any constant may be subtracted. One near the mean keeps the squares from cancelling.
            self._r_centre, self._s_centre = r.mean(axis=1, keepdims=True), s.mean(axis=1, keepdims=True)
            self._cov = np.zeros((self._r_centre.size, self._r_centre.size)) if self._whole else None
        r -= self._r_centre
        s -= self._s_centre
        self._draws += r.shape[1]
        rr, rs, ss = (np.einsum("nbc,nbc->nb", a, b) for a, b in ((r, r), (r, s), (s, s)))
        sums = self._sums
        sums["r"] += np.einsum("nbc->nc", r)[:, None]
        sums["s"] += np.einsum("nbc->nc", s)[:, None]
        sums["rs"] += r.mT @ s
        sums["squared mean terms"] += rr.sum()
        sums["squared node terms"] += _squared_terms(rr, rs, ss)
        sums["squared whole terms"] += _squared_terms(rr.sum(axis=0), rs.sum(axis=0), ss.sum(axis=0))
        self._add_whole(r, s)

    def finish(
        self,
    ) -> tuple[
        Float[np.ndarray, "nodes classes"],
        Float[np.ndarray, "nodes classes classes"],
        Float[np.ndarray, "nodes*classes nodes*classes"] | None,
        StandardError,
    ]:
        """The differences of the mean, the nodes' blocks and the whole matrix, with their error."""
        draws, sums = self._draws, self._sums
        r_mean = sums["r"] / draws
        products = sums["rs"] - r_mean.mT @ sums["s"]
        node_cov = (products + products.mT) / (draws - 1)
        if self._cov is not None:
            self._add_whole(-r_mean, sums["s"])
            self._cov /= draws - 1
        error = StandardError(
            self._standard_error(sums["squared mean terms"], r_mean),
            self._standard_error(sums["squared node terms"], node_cov),
            self._standard_error(sums["squared whole terms"], node_cov if self._cov is None else self._cov),
        )
        return (self._r_centre + r_mean)[:, 0], node_cov, self._cov, error

    def _add_whole(self, r: Batch, s: Batch) -> None:
        if self._cov is None:
            return
        size = len(self._cov)
        left = np.concatenate([r, s], axis=1).mT.reshape(size, -1)
        right = np.concatenate([s, r], axis=1).mT.reshape(size, -1)
        for start in range(0, size, _PANEL_ROWS):
            self._cov[start : start + _PANEL_ROWS] += left[start : start + _PANEL_ROWS] @ right.T

    def _standard_error(self, squared_terms: float, average: np.ndarray) -> float:
        """The norm of the standard errors of an average of terms, from the sum of their squared norms."""
        spread = squared_terms / self._draws - float(np.vdot(average, average))
        return float(np.sqrt(max(spread, 0) / (self._draws - 1)))


def _squared_terms(rr: np.ndarray, rs: np.ndarray, ss: np.ndarray) -> float:
    """The summed squared Frobenius norms of terms `r s' + s r'`, from their inner products."""
    return float(2 * (np.vdot(rr, ss) + np.vdot(rs, rs)))
