"""What every moment method returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from uamp._util.arithmetic import ratio
from uamp._util.checks import check_no_overflow
from uamp._util.frames import Rows, frame
from uamp._util.gaussian import clipped_root
from uamp.errors import UampError
from uamp.io.artifacts import Record, load_arrays, save_arrays

if TYPE_CHECKING:
    from pandas import DataFrame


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
    draws: int | None = None
    """Only from `auto`: its number of draws. If it took the nodes in groups, the most for any group."""
    approximation: str | None = None
    """What an expansion assumed about noise that is not Gaussian."""

    def __post_init__(self) -> None:
        check_no_overflow(f"the moments by {self.method}", self.mean, self.node_cov)

    @property
    def variance(self) -> Float[np.ndarray, "nodes classes"]:
        """(nodes, classes), the diagonals of `node_cov`."""
        return np.diagonal(self.node_cov, axis1=1, axis2=2)

    def interval(self, level: float = 0.95) -> tuple[Float[np.ndarray, "nodes classes"], ...]:
        """The ends of the central interval that holds this share of each output, if it is Gaussian."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise UampError(f"level must lie between 0 and 1, not be {level!r}")
        half_width = special.ndtri((1 + level) / 2) * clipped_root(self.variance)
        return self.mean - half_width, self.mean + half_width

    def to_frame(self) -> "DataFrame":
        """A row for each node: `node`, then `mean_k` and `std_k` for each output k."""
        parts = {"mean": self.mean, "std": clipped_root(self.variance)}
        columns = {f"{name}_{k}": column for name, part in parts.items() for k, column in enumerate(part.T)}
        return frame({"node": self.nodes} | columns)

    def _heading(self) -> str:
        error = f", standard deviations off by about {self.accuracy.std:.1%}" if self.accuracy else ""
        return f"Moments of {len(self.nodes):,} nodes by {self.method}{error}"


def joined(parts: Sequence[Moments]) -> Moments:
    """Join one method's moments for several groups of nodes, whose sampling errors are independent."""
    if len(parts) == 1:
        return parts[0]
    rows: dict[str, Any] = {
        name: np.concatenate([vars(part)[name] for part in parts]) for name in ("nodes", "mean", "node_cov")
    }
    if accuracies := [part.accuracy for part in parts if part.accuracy]:
        weights = np.array([part.variance.clip(min=0).sum() for part in parts])
        squares = ratio(weights @ np.square(accuracies), weights.sum())
        rows |= {
            "accuracy": Accuracy(*np.sqrt(squares).tolist()),
            "draws": max(part.draws or 0 for part in parts),
        }
    method = " and ".join(sorted({part.method for part in parts}))
    errors = [part.standard_error for part in parts if part.standard_error]
    if not errors:
        return Moments(method=method, **rows)
    mean_l2, node_cov_frobenius, _ = np.linalg.norm(errors, axis=0).tolist()
    # By Cauchy-Schwarz, the error between two groups is at most about the geometric mean of their own.
    error = StandardError(mean_l2, node_cov_frobenius, sum(each.cov_frobenius for each in errors))
    return Moments(method=method, **rows, standard_error=error)


def save_moments(moments: Moments, path: Path, record: Record) -> None:
    save_arrays(path, record, vars(moments))


def load_moments(path: Path) -> Moments:
    arrays = load_arrays(path)
    if "standard_error" in arrays:
        arrays["standard_error"] = StandardError(*arrays["standard_error"].tolist())
    if "accuracy" in arrays:
        arrays |= {"accuracy": Accuracy(*arrays["accuracy"].tolist()), "draws": int(arrays["draws"])}
    arrays.pop("unchecked_import", None)  # Some stored files have it.
    return Moments(**arrays)
