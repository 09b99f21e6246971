"""What every moment method returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from uamp._util.arithmetic import ratio
from uamp._util.checks import check_no_overflow
from uamp._util.frames import RowKind, Rows, frame
from uamp._util.gaussian import clipped_root
from uamp.errors import UampError
from uamp.io.artifacts import Record, load_arrays, save_arrays

if TYPE_CHECKING:
    from pandas import DataFrame

    from uamp.models.receptive.fingerprint import Fingerprint
    from uamp.models.receptive.opaque_field import Field
    from uamp.noise.kinds import GivenNoise

HIGHEST_DRAWN_LEVEL = 0.999  # It takes 200,000 draws.
PER_NODE = ("nodes", "mean", "node_cov", "mean_error", "std_error")


class StandardError(NamedTuple):
    """The root-mean-square size of a sampled result's error, estimated from its own draws."""

    mean_l2: float
    node_cov_frobenius: float
    cov_frobenius: float
    """The error of the whole covariance. If that was not asked for, this errs on the high side."""


class Accuracy(NamedTuple):
    """The root-mean-square errors of a result of `auto`, estimated from its own draws.

    Each is an L2 norm over all outputs, divided by the L2 norm of their standard deviations.
    """

    std: float
    mean: float


@dataclass(frozen=True, eq=False)
class Origin:
    """What moments are about, for checking that and for drawing the outputs again."""

    fingerprint: "Fingerprint"
    noise: "GivenNoise"
    field: "Field | None"

    def __reduce__(self) -> tuple[type, tuple]:
        """A field cannot be pickled."""
        return Origin, (self.fingerprint, self.noise, None)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Moments(Rows):
    """The logits' moments. Row k belongs to node `nodes[k]`."""

    method: str
    """The method's name. For `auto`, it names the way that was taken."""
    nodes: Int[np.ndarray, " nodes"]
    """The nodes' row numbers in the graph."""
    mean: Float[np.ndarray, "nodes classes"]
    """(nodes, classes)."""
    node_cov: Float[np.ndarray, "nodes classes classes"]
    """(nodes, classes, classes), the covariance of each node's logits."""
    cov: Float[np.ndarray, "nodes*classes nodes*classes"] | None = None
    """The covariance of `mean.ravel()`, with `covariance="full"`."""
    standard_error: StandardError | None = None
    """The sampling error's estimated size, in the fields `mean_l2`, `node_cov_frobenius` and `cov_frobenius`.

    Only `sampling` and `sampling-cv` set this, and `auto` beside a sampled `cov`.
    """
    accuracy: Accuracy | None = None
    """Only from `auto`: the errors `accuracy.std` and `accuracy.mean`, relative to the standard deviations.

    They are estimates, from its own draws.
    """
    mean_error: Float[np.ndarray, "nodes classes"] | None = None
    """Only from `auto`: (nodes, classes), the standard error of each mean."""
    std_error: Float[np.ndarray, "nodes classes"] | None = None
    """Only from `auto`: (nodes, classes), the standard error of each standard deviation."""
    draws: int | None = None
    """Only from `auto`: the most draws that it took for any node. With 0, the result is exact."""
    approximation: str | None = None
    """What an expansion assumed about noise that is not Gaussian."""
    row_kind: RowKind = "node"
    """What `nodes` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""
    origin: Origin | None = None

    def __post_init__(self) -> None:
        check_no_overflow(f"the moments by {self.method}", self.mean, self.node_cov)

    @property
    def variance(self) -> Float[np.ndarray, "nodes classes"]:
        """(nodes, classes), the diagonals of `node_cov`."""
        return np.diagonal(self.node_cov, axis1=1, axis2=2)

    @property
    def relative_error(self) -> Float[np.ndarray, " nodes"] | None:
        """Only from `auto`: each node's largest `std_error`, as a share of that standard deviation."""
        if self.std_error is None:
            return None
        return ratio(self.std_error, np.maximum(clipped_root(self.variance), self.std_error)).max(axis=1)

    @property
    def is_gaussian(self) -> bool:
        """The moments are exact, and the outputs known to be Gaussian."""
        field = self.origin.field if self.origin else None
        return self.draws == 0 and field is not None and field.noise.law is None

    def interval(self, level: float = 0.95) -> tuple[Float[np.ndarray, "nodes classes"], ...]:
        """The ends of a central interval that holds at least this share of each output.

        It is about the model's outputs under noise, and leaves out the model's own error: see `calibrate`.

        It is exact for a linear model under Gaussian noise. Otherwise its ends are draws of the output,
        `200 / (1 - level)` of which are made, and it holds with 99% confidence. Above the level 0.999, and
        for unpickled moments, it is Chebyshev's, which is far wider.
        """
        from uamp.moments.sampling.intervals import drawn_interval

        if not isinstance(level, Real) or not 0 < level < 1:
            raise UampError(f"level must lie between 0 and 1, not be {level!r}")
        field = self.origin.field if self.origin else None
        if field and not self.is_gaussian and level <= HIGHEST_DRAWN_LEVEL:
            return tuple(drawn_interval(field, level))
        deviations = special.ndtri((1 + level) / 2) if self.is_gaussian else 1 / np.sqrt(1 - level)
        half_width = deviations * clipped_root(self.variance)
        return self.mean - half_width, self.mean + half_width

    def to_frame(self) -> "DataFrame":
        """A row for each node: `node`, then `mean_k` and `std_k` for each output k.

        From `auto`, their standard errors `mean_error_k` and `std_error_k` follow.
        """
        parts = {self.row_kind: self.nodes, "mean": self.mean, "std": clipped_root(self.variance)}
        if self.mean_error is not None and self.std_error is not None:
            parts |= {"mean_error": self.mean_error, "std_error": self.std_error}
        return frame(parts)

    def error_in_words(self) -> str | None:
        if self.accuracy is None or (each := self.relative_error) is None:
            return None
        if not self.draws:
            return "exact"
        return (
            f"standard deviations off by about {100 * self.accuracy.std:.2g}%, "
            f"and the least certain one by {100 * each.max():.2g}%"
        )

    def arrays(self) -> dict[str, Any]:
        """What a file holds."""
        return vars(self) | {"origin": None}

    def _printed(self) -> "DataFrame":
        """Each output's errors would crowd out the standard deviations."""
        table = replace(self, std_error=None).to_frame()
        return table if self.std_error is None else table.assign(relative_error=self.relative_error)

    def _heading(self) -> str:
        heading = f"Moments of {len(self.nodes):,} {self.row_kind}s by {self.method}"
        return ", ".join(filter(None, [heading, self.error_in_words()]))


def pooled_accuracy(
    variance: Float[np.ndarray, "nodes classes"], *errors: Float[np.ndarray, "nodes classes"]
) -> Accuracy:
    """From the standard errors of the standard deviations and of the means."""
    squares = np.square(errors).sum(axis=(1, 2))
    return Accuracy(*np.sqrt(ratio(squares, np.maximum(variance.sum(), squares.max()))).tolist())


def with_accuracy(moments: Moments) -> Moments:
    if moments.std_error is None or moments.mean_error is None:
        return moments
    return replace(moments, accuracy=pooled_accuracy(moments.variance, moments.std_error, moments.mean_error))


def joined(parts: Sequence[Moments]) -> Moments:
    """Join one method's moments for several groups of nodes, whose sampling errors are independent."""
    if len(parts) == 1:
        return parts[0]
    names = [name for name in PER_NODE if vars(parts[0])[name] is not None]
    rows: dict[str, Any] = {name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
    if parts[0].draws is not None:
        rows["draws"] = max(part.draws or 0 for part in parts)
    method = " and ".join(sorted({name for part in parts for name in part.method.split(" and ")}))
    errors = [part.standard_error for part in parts if part.standard_error]
    if not errors:
        return with_accuracy(Moments(method=method, **rows))
    mean_l2, node_cov_frobenius, _ = np.linalg.norm(errors, axis=0).tolist()
    # By Cauchy-Schwarz, the error between two groups is at most about the geometric mean of their own.
    error = StandardError(mean_l2, node_cov_frobenius, sum(each.cov_frobenius for each in errors))
    return Moments(method=method, **rows, standard_error=error)


def save_moments(moments: Moments, path: Path, record: Record) -> None:
    save_arrays(path, record, moments.arrays())


def load_moments(path: Path) -> Moments:
    arrays = load_arrays(path)
    if "standard_error" in arrays:
        arrays["standard_error"] = StandardError(*arrays["standard_error"].tolist())
    if "accuracy" in arrays:
        arrays |= {"accuracy": Accuracy(*arrays["accuracy"].tolist()), "draws": int(arrays["draws"])}
    arrays.pop("unchecked_import", None)  # Some stored files have it.
    return Moments(**arrays)
