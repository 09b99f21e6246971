"""The moments from the draws so far, with their estimated error.

The covariance is a known part plus sample covariances, of which that of the linear part z is subtracted:

    plain draws y            Cov y
    with the linear part     Cov y - Cov z + known
    antithetic pairs         Cov e - Cov z + Cov o + known

For a pair, `e = (y+ + y-) / 2` and `o = (y+ - y-) / 2`. These are uncorrelated, and z is close to o.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.linalg import blas

from uamp._kernels.jit import compiled, inlined
from uamp._kernels.simd import SIMD_WIDTH, horizontal_sum, load, padded, splat, store
from uamp._util.arithmetic import ratio
from uamp._util.checks import check_no_overflow
from uamp._util.runtime import check_memory, runtime
from uamp.moments.result import Accuracy, StandardError, pooled_accuracy
from uamp.moments.sampling.passes import Streams

NodeCov = Float[np.ndarray, "nodes classes classes"]
PerOutput = Float[np.ndarray, "nodes classes"]
WholeCov = Float[np.ndarray, "nodes*classes nodes*classes"]

SIGNS = 1.0, -1.0, 1.0  # Of the parts: y or e, then z, then o.
DRAWS_AT_ONCE, FOR_THE_WHOLE = 64, 256  # An update touches all sums, so draws are collected for it.
PANEL_ROWS = 512  # The whole matrix is mirrored in panels, so that no temporary has its size.


class Estimated(NamedTuple):
    mean: PerOutput
    node_cov: NodeCov
    cov: WholeCov | None
    standard_error: StandardError


class Estimate:
    def __init__(self, shape: tuple[int, int], known: NodeCov | None = None, *, whole: bool = False) -> None:
        """With `whole`, it also estimates the covariances between nodes, less their known part."""
        (nodes, classes), self.count, self._known, self._unit = shape, 0, known, 0.0
        check_memory(8.0 * whole * (nodes * classes) ** 2, "the full covariance", "ask for fewer nodes")
        self._whole = np.zeros((nodes * classes,) * 2) if whole else None
        self._products, self._centre = np.zeros((nodes, classes, classes)), np.zeros(shape)
        self._sums = np.zeros((nodes, 6, classes))
        """Of the three parts, r r, t t and t r. A draw's term is r in the mean and t in the variance."""
        self._squares = np.zeros(2)
        """The squared norms of the draws' terms in the nodes' blocks, and in the whole matrix."""
        self._sizes: list[Float[np.ndarray, " batch"]] = []
        """Each pair's squared distance from the noiseless outputs."""
        self._waiting, self._filled, self._summed = np.empty((0, 0, 0, 0)), 0, False

    def add(self, streams: Streams) -> None:
        """Changes of the outputs, as `Sampler.changes` gives them. No batch is larger than the first."""
        first = streams[0]
        nodes, batch, classes = first.shape
        if not self.count:
            most = DRAWS_AT_ONCE if self._whole is None else FOR_THE_WHOLE
            size = min(most, int(runtime().usual_bytes / 2 / (len(streams) * first[:, 0].nbytes)))
            size = size // SIMD_WIDTH * SIMD_WIDTH or size
            self._waiting = np.empty((len(streams), nodes, max(batch, size), classes), first.dtype)
        elif self._filled + batch > self._waiting.shape[2]:
            self._flush()
        for waiting, x in zip(self._waiting, streams, strict=True):
            waiting[:, self._filled : self._filled + batch] = x
        self._filled, self.count = self._filled + batch, self.count + batch

    def _flush(self) -> None:
        draws, parts = self._waiting[:, :, : self._filled], len(self._waiting)
        if not self._filled:
            return
        if not self._summed:
            # A centre near the mean keeps the digits, and the standard errors of the covariances need it.
            terms = draws[0] - draws[1] if parts == 2 else draws[0]
            first, self._summed = terms[:, 0].astype(float), True
            varies = (terms[:, -1] != first) & (parts < 3)
            self._centre = np.where(varies, terms.mean(axis=1, dtype=float), first * (parts < 3))
        # Fourth powers are summed, which would leave the range of float64 long before the variances do.
        self._unit = self._unit or float(max(draws.max(), -draws.min()))
        scale = 1 / (self._unit or 1)
        size = padded(self._filled)
        scratch, inner = np.zeros((3, draws.shape[3], size)), np.zeros((3, size))
        sums = self._products, self._sums, scratch, inner
        of_blocks = _accumulate(self._waiting, self._filled, self._centre, scale, *sums)
        self._squares += of_blocks, _squared_norm.py_func(*inner).sum()
        if parts == 3:
            self._sizes.append(np.einsum("ibc,ibc->b", draws[0], draws[0]).astype(float) * scale**2)
        if self._whole is not None:
            for sign, x in zip(SIGNS, [draws[0] - self._centre[:, None], *draws[1:]], strict=False):
                self._add_to_whole(sign, x.swapaxes(0, 1).reshape(self._filled, -1))
        self._filled = 0

    def _add_to_whole(self, factor: float, rows: Float[np.ndarray, "draws nodes*classes"]) -> None:
        """`factor rows' rows`, in the lower triangle."""
        assert self._whole is not None
        blas.dsyrk(factor, rows.astype(float).T, beta=1, c=self._whole.T, overwrite_c=True)

    @property
    def dimension(self) -> float:
        """So many independent Gaussians of one size would make the pairs' lengths vary as they do.

        It is small if few nodes carry the variance, and also if many nodes carry the same noise.
        """
        if not self._sizes:
            return np.inf
        sizes = np.concatenate(self._sizes)
        return float(ratio(2 * sizes.mean() ** 2, sizes.var(), np.inf))

    def _mean_term(self) -> PerOutput:
        return (self._sums[:, 0] - self._sums[:, 1] * (len(self._waiting) == 2)) / self.count

    def errors(self) -> tuple[Accuracy, PerOutput, PerOutput]:
        """All outputs' together, and the standard errors of each standard deviation and of each mean."""
        self._flush()
        count, unit, r = self.count, self._unit or 1, self._mean_term()
        t, (rr, tt, tr) = _diagonal(self._products) / count, self._sums[:, 3:].swapaxes(0, 1) / count
        spread = (rr - r**2).clip(min=0)
        known = 0 if self._known is None else _diagonal(self._known) / unit / unit
        variance = (t - r**2 + known).clip(min=0)
        # Around the mean, a draw's term is `t - 2 mean r`, up to a constant.
        squared_error = (tt - t**2 - 4 * r * (tr - t * r) + 4 * r**2 * spread).clip(min=0) / (count - 1)
        check_no_overflow("the moments by auto", variance, squared_error)
        # The root halves a small relative error. Of a variance near zero, it is the root of the error.
        of_std = ratio(squared_error, 4 * variance + np.sqrt(squared_error))
        errors = np.sqrt(of_std), np.sqrt(spread / (count - 1))
        return pooled_accuracy(variance, *errors), errors[0] * unit, errors[1] * unit

    def finish(self) -> Estimated:
        """It takes the place of the sums, which many classes make the largest array."""
        self._flush()
        count, unit, parts, r = self.count, self._unit or 1, len(self._waiting), self._mean_term()
        blocks, cov, rounding = self._products, self._whole, float(np.finfo(self._waiting.dtype).eps)
        del self._waiting
        _centre(blocks, self._sums, count)
        if cov is not None:
            for sign, total in zip(SIGNS, self._sums.swapaxes(0, 1)[:parts], strict=False):
                self._add_to_whole(-sign / count, unit * total.reshape(1, -1))
            for start in range(0, len(cov), PANEL_ROWS):
                panel = slice(start, start + PANEL_ROWS)
                cov[panel, start:] = np.tril(cov[start:, panel], -1).T + np.tril(cov[panel, start:])
            cov /= count - 1
        of_blocks = np.linalg.norm(blocks)
        sizes = np.linalg.norm(r), of_blocks, of_blocks if cov is None else np.linalg.norm(cov) / unit / unit
        spreads = np.array([self._sums[:, 3].sum(), *self._squares]) / count - np.square(sizes)
        errors = np.sqrt(spreads.clip(min=0) / (count - 1)) * unit * [1, unit, unit]
        blocks *= unit
        blocks *= unit
        if self._known is not None:
            blocks += self._known
        variances = np.einsum("icc->ic", blocks)
        if parts == 1:  # Rounding can take the variance of a constant output below zero.
            variances.clip(min=0, out=variances)
        if parts == 3:  # It also makes each singular block indefinite, and eigenvalues are costly.
            variances *= 1 + 32 * rounding
            _remove_negative_variances(blocks)
        return Estimated(self._centre + unit * r, blocks, cov, StandardError(*errors.tolist()))


def _diagonal(cov: NodeCov) -> Float[np.ndarray, "nodes classes"]:
    return np.diagonal(cov, axis1=1, axis2=2)


def _remove_negative_variances(cov: NodeCov) -> None:
    """A control can leave a block indefinite. The nearest one that is not lies closer to the truth too."""
    wrong = np.flatnonzero(_indefinite(cov))
    std = np.sqrt(np.abs(_diagonal(cov[wrong])))
    scale = std[:, :, None] * std[:, None]
    values, vectors = np.linalg.eigh(ratio(cov[wrong], scale))
    repaired = (vectors * values.clip(min=0)[:, None]) @ vectors.mT
    cov[wrong] = scale * (repaired + repaired.mT) / 2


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
def _centre(products: NodeCov, sums: Float[np.ndarray, "nodes 6 classes"], count: int) -> None:
    """From the sums of products, in the lower triangles, to the unbiased covariances."""
    for node in range(len(products)):
        for c in range(products.shape[1]):
            for d in range(c + 1):
                total = products[node, c, d]
                for part in range(3):
                    total -= SIGNS[part] * sums[node, part, c] * sums[node, part, d] / count
                products[node, c, d] = products[node, d, c] = total / (count - 1)


@compiled
def _accumulate(
    streams: Float[np.ndarray, "streams nodes draws classes"],
    count: int,
    centre: PerOutput,
    scale: float,
    products: NodeCov,
    sums: Float[np.ndarray, "nodes 6 classes"],
    scratch: Float[np.ndarray, "3 classes size"],
    inner: Float[np.ndarray, "3 size"],
) -> float:
    """Add the first `count` draws to the sums, and each draw's `e e`, `e z` and `z z` to `inner`.

    It returns the squared norms of the terms in the nodes' blocks, unless the draws are pairs.
    """
    (parts, nodes, _, classes), size, of_blocks = streams.shape, inner.shape[1], splat(0)
    e, z, o = scratch[0], scratch[1], scratch[2]
    for node in range(nodes):
        for c in range(classes):
            middle = centre[node, c]
            for draw in range(count):
                e[c, draw] = scale * (streams[0, node, draw, c] - middle)
            for draw in range(count * (parts > 1)):
                z[c, draw] = scale * streams[parts - 1, node, draw, c]
            for draw in range(count * (parts > 2)):
                a, b = e[c, draw], scale * streams[1, node, draw, c]
                e[c, draw], o[c, draw] = (a + b) / 2, (a - b) / 2
            of_e = of_z = of_o = rr = tt = tr = splat(0)
            for k in range(0, size, SIMD_WIDTH):
                e_c = r = load(e, c, k)
                t = e_c * e_c
                if parts > 1:
                    z_c, o_c = load(z, c, k), load(o, c, k)
                    r, t = (e_c - z_c if parts == 2 else e_c), t + (o_c - z_c) * (o_c + z_c)
                    of_z, of_o = of_z + z_c, of_o + o_c
                of_e, rr, tt, tr = of_e + e_c, rr + r * r, tt + t * t, tr + t * r
            for index, total in enumerate((of_e, of_z, of_o, rr, tt, tr)):
                sums[node, index, c] += horizontal_sum(total)
            for d in range(c + 1):
                total = splat(0)
                for k in range(0, size, SIMD_WIDTH):
                    total += load(e, c, k) * load(e, d, k)
                for k in range(0, size * (parts > 1), SIMD_WIDTH):
                    total += load(o, c, k) * load(o, d, k) - load(z, c, k) * load(z, d, k)
                products[node, c, d] += horizontal_sum(total)
        for k in range(0, size * (parts < 3), SIMD_WIDTH):
            ee = ez = zz = splat(0)
            for c in range(classes):
                e_c, z_c = load(e, c, k), load(z, c, k)
                ee, ez, zz = ee + e_c * e_c, ez + e_c * z_c, zz + z_c * z_c
            of_blocks += _squared_norm(ee, ez, zz)
            for index, total in enumerate((ee, ez, zz)):
                store(inner, index, k, load(inner, index, k) + total)
    return horizontal_sum(of_blocks)


@inlined
def _squared_norm(ee: Any, ez: Any, zz: Any) -> Any:
    """That of `e e' - z z'`, from the inner products of e and z."""
    return ee * ee + zz * zz - ez * ez - ez * ez
