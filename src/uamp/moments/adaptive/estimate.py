"""The moments from the draws so far, with their estimated error.

For an antithetic pair with the outputs y+ and y-, let `e = (y+ + y-) / 2` and `o = (y+ - y-) / 2`. These two
are uncorrelated and o has the mean zero, so `Cov y = Cov e + E o o'`. The linear part z is close to o, and
its covariance is known, so only `o o' - z z'` is averaged. A plain draw has `e = y` and `o = z = 0`.
"""

import numpy as np
from jaxtyping import Float

from uamp._kernels.jit import compiled, inlined
from uamp._kernels.simd import SIMD_WIDTH, horizontal_sum, load, splat
from uamp._util.arithmetic import ratio
from uamp._util.checks import check_no_overflow
from uamp.moments.adaptive.changes import Streams
from uamp.moments.adaptive.noise_factors import Changes
from uamp.moments.result import Accuracy, pooled_accuracy

NodeCov = Float[np.ndarray, "nodes classes classes"]
PerOutput = Float[np.ndarray, "nodes classes"]


class Estimate:
    def __init__(self, shape: tuple[int, ...], linear_cov: NodeCov | None = None) -> None:
        nodes, classes = shape
        self.count, self._linear_cov, self._unit = 0, linear_cov, 0.0
        self._even = np.zeros((nodes, classes, classes))
        self._odd = np.zeros((0 if linear_cov is None else nodes, classes, classes))
        self._sums = np.zeros((nodes, classes, 3))
        """Of e, t t and t e, where `t = e e + o o - z z` is a draw's term in the variance."""
        self._sizes: list[Float[np.ndarray, " batch"]] = []
        """Each draw's squared distance from the noiseless outputs."""

    def add(self, streams: Streams) -> None:
        # Fourth powers are summed, which would leave the range of float64 long before the variances do.
        self._unit = self._unit or float(np.abs(streams[0]).max())
        plus, minus, linear = streams if len(streams) == 3 else streams * 3
        _accumulate(plus, minus, linear, 1 / (self._unit or 1), self._even, self._odd, self._sums)
        self.count += plus.shape[1]
        if len(streams) == 3:
            self._sizes.append(np.einsum("ibc,ibc->b", plus, plus).astype(float) / (self._unit or 1) ** 2)

    @property
    def dimension(self) -> float:
        """So many independent Gaussians of one size would make the pairs' lengths vary as they do.

        It is small if few nodes carry the variance, and also if many nodes carry the same noise.
        """
        if not self._sizes:
            return np.inf
        sizes = np.concatenate(self._sizes)
        return float(ratio(2 * sizes.mean() ** 2, sizes.var(), np.inf))

    @property
    def mean(self) -> Float[np.ndarray, "nodes classes"]:
        return self._sums[..., 0] * (self._unit / self.count)

    def node_cov(self) -> NodeCov:
        count, total = self.count, self._sums[..., 0]
        cov = (
            (self._even - total[:, :, None] * total[:, None] / count)
            * (self._unit / (count - 1))
            * self._unit
        )
        if self._linear_cov is None:
            # Rounding can take the variance of a constant output below zero.
            np.einsum("icc->ic", cov)[:] = _diagonal(cov).clip(min=0)
            return cov
        cov += self._odd * (self._unit / count) * self._unit + self._linear_cov
        return _without_negative_variances(cov)

    def errors(self) -> tuple[Accuracy, PerOutput, PerOutput]:
        """All outputs' together, and the standard errors of each standard deviation and of each mean."""
        count, unit = self.count, self._unit or 1
        e, tt, te = np.moveaxis(self._sums, 2, 0) / count
        ee, odd, linear = _diagonal(self._even) / count, np.zeros(1), np.zeros(1)
        if self._linear_cov is not None:
            odd, linear = _diagonal(self._odd) / count, _diagonal(self._linear_cov) / unit / unit
        t, even = ee + odd, (ee - e**2).clip(min=0)
        variance = (even + odd + linear).clip(min=0)
        # Around the mean, a draw's term is `t - 2 mean e`, up to a constant.
        squared_error = (tt - t**2 - 4 * e * (te - t * e) + 4 * e**2 * even).clip(min=0) / (count - 1)
        check_no_overflow("the moments by auto", variance, squared_error)
        # The root halves a small relative error. Of a variance near zero, it is the root of the error.
        of_std = ratio(squared_error, 4 * variance + np.sqrt(squared_error))
        errors = np.sqrt(of_std), np.sqrt(even / (count - 1))
        return pooled_accuracy(variance, *errors), errors[0] * unit, errors[1] * unit


def _diagonal(cov: NodeCov) -> Float[np.ndarray, "nodes classes"]:
    return np.diagonal(cov, axis1=1, axis2=2)


def _without_negative_variances(cov: NodeCov) -> NodeCov:
    """A control can leave a block indefinite. The nearest one that is not lies closer to the truth too."""
    wrong = np.flatnonzero(_indefinite(cov))
    std = np.sqrt(np.abs(_diagonal(cov[wrong])))
    scale = std[:, :, None] * std[:, None]
    values, vectors = np.linalg.eigh(ratio(cov[wrong], scale))
    repaired = (vectors * values.clip(min=0)[:, None]) @ vectors.mT
    cov[wrong] = scale * (repaired + repaired.mT) / 2
    return cov


@compiled
def _indefinite(cov: NodeCov) -> np.ndarray:
    """Whether Gaussian elimination meets a negative pivot. It is far quicker than the eigenvalues."""
    wrong, classes = np.zeros(len(cov), np.bool_), cov.shape[1]
    for node in range(len(cov)):
        block = cov[node].copy()
        for k in range(classes):
            for c in range(k + 1, classes):
                if block[c, k] != 0:
                    factor = block[c, k] / block[k, k]
                    for d in range(k + 1, c + 1):
                        block[c, d] -= factor * block[d, k]
            wrong[node] |= not block[k, k] >= 0
    return wrong


@compiled
def _accumulate(
    plus: Changes,
    minus: Changes,
    linear: Changes,
    scale: float,
    even: NodeCov,
    odd: NodeCov,
    sums: Float[np.ndarray, "nodes classes 3"],
) -> None:
    """Without rows in `odd`, only `plus` counts."""
    (nodes, batch, classes), paired = plus.shape, len(odd) > 0
    size = -(-batch // SIMD_WIDTH) * SIMD_WIDTH
    e, o, z = np.zeros((classes, size)), np.zeros((classes, size)), np.zeros((classes, size))
    for node in range(nodes):
        for draw in range(batch):
            for c in range(classes):
                a = scale * plus[node, draw, c]
                if paired:
                    b = scale * minus[node, draw, c]
                    e[c, draw], o[c, draw], z[c, draw] = (
                        (a + b) / 2,
                        (a - b) / 2,
                        scale * linear[node, draw, c],
                    )
                else:
                    e[c, draw] = a
        for c in range(classes):
            of_e = of_tt = of_te = splat(0)
            for k in range(0, size, SIMD_WIDTH):
                e_c, o_c, z_c = load(e, c, k), load(o, c, k), load(z, c, k)
                t = e_c * e_c + (o_c - z_c) * (o_c + z_c)
                of_e, of_tt, of_te = of_e + e_c, of_tt + t * t, of_te + t * e_c
            for index, total in enumerate((of_e, of_tt, of_te)):
                sums[node, c, index] += horizontal_sum(total)
            for d in range(c + 1):
                even[node, c, d] = even[node, d, c] = even[node, c, d] + _inner(e, c, d)
                if paired:
                    odd[node, c, d] = odd[node, d, c] = odd[node, c, d] + _inner(o, c, d) - _inner(z, c, d)


@inlined
def _inner(rows: Float[np.ndarray, "classes draws"], c: int, d: int) -> float:
    total = splat(0)
    for k in range(0, rows.shape[1], SIMD_WIDTH):
        total += load(rows, c, k) * load(rows, d, k)
    return horizontal_sum(total)
