"""What running a function on other features shows about it."""

import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import special

from uamp._util.checks import finite_array, refuse_entries
from uamp.errors import UampError

Features = Float[np.ndarray, "rows features"]

# Outputs look like values if one leads in every row by so many times the range of its leads.
FAR_FROM_THRESHOLD, FAR_FROM_OTHERS = 2, 10


def other_features(features: Features) -> Iterator[Features]:
    """Inputs to check a model on: near the given ones, far from them, and much smaller."""
    rng, size = np.random.default_rng(0), features.std() or 1
    for kept, spread in ((True, 0.1), (True, 1), (False, 10), (False, 0.1)):
        other = rng.standard_normal(features.shape, features.dtype)
        other *= spread * size
        yield np.add(other, features, out=other) if kept else other
        del other


class Task(NamedTuple):
    """What the user said of the outputs. `from_torch` describes the three."""

    regression: bool | None
    multilabel: bool | None
    threshold: ArrayLike | None

    @property
    def names_threshold(self) -> bool:
        return bool(self.multilabel) or self.threshold is not None

    def can_leave_out(self, head: str) -> bool:
        """A softmax keeps the largest output, but not the side of a threshold."""
        return not self.regression and (head == "sigmoid" or not self.names_threshold)

    def fields(self, width: int, head: str | None) -> dict[str, Any]:
        """Those of a `Model` with so many outputs, from which `head` was left out."""
        if self.regression and self.names_threshold:
            raise UampError(
                "a regression has no labels, and so no `threshold=` or `multilabel=True`: "
                "give its limits as `below=` and `above=`, where you ask about them"
            )
        multilabel, sigmoid = bool(self.multilabel) and width > 1, head == "sigmoid"
        fields = {"regression": bool(self.regression), "multilabel": multilabel, "head": head}
        if self.threshold is None:
            return fields
        if width > 1 and not multilabel:
            raise UampError(
                f"`threshold=` needs one output, and the model has {width}: add `multilabel=True` if each "
                "has a label of its own, or let the model return the one that decides"
            )
        threshold = np.atleast_1d(finite_array(self.threshold, "`threshold=`"))
        if threshold.shape not in [(1,), (width,)]:
            raise UampError(
                f"`threshold=` must be one number, or one for each of the {width} outputs, "
                f"not of the shape {threshold.shape}"
            )
        if sigmoid:
            outside = (threshold <= 0) | (threshold >= 1)
            refuse_entries(threshold, outside, "`threshold=`", "between 0 and 1, as the model's sigmoid is")
        return fields | {"threshold": (special.logit(threshold) if sigmoid else threshold).tolist()}


@dataclass(frozen=True, eq=False)
class Probes:
    given: Features
    outputs: list[np.ndarray]
    """On the given features, and then on `other_features`."""
    epsilon: float
    """The relative rounding error of the function's arithmetic."""

    @classmethod
    def of(
        cls, function: Callable[[Features], np.ndarray], given: Features, epsilon: float, others: int = 4
    ) -> Self:
        return cls(given, [function(given), *map(function, islice(other_features(given), others))], epsilon)

    def check_is_a_function(self, function: Callable[[Features], np.ndarray]) -> None:
        """The outputs must follow the features, and nothing else."""
        first = finite_array(self.outputs[0], "the model's outputs")
        if all(np.array_equal(other, first) for other in self.outputs[1:]):
            raise UampError("the model's outputs do not depend on the features: it may have stored them")
        if not np.abs(function(self.given) - first).max() <= 100 * self.epsilon * np.abs(first).max():
            raise UampError(
                "the model gives other outputs when it is called again, so it is random or keeps a state. "
                "Look for a dropout that ignores evaluation mode, as F.dropout does without `training`"
            )

    def matrix_shape(self, row_counts: Container[int]) -> tuple[int, int]:
        """The outputs' shape as a matrix. A vector must have an entry for each node, edge or graph."""
        shape = self.outputs[0].shape
        if len(shape) > 2 or 0 in shape:
            raise UampError(f"the model's outputs must be a matrix or a vector, not of the shape {shape}")
        size = math.prod(shape)
        if len(shape) < 2 and size > 1 and size not in row_counts:
            raise UampError(
                f"the model gives a vector of {size:,} outputs: return outputs[:, None] if they are of as "
                "many graphs or rows, or outputs[None] if they are the logits of one graph"
            )
        return (shape[0], shape[1]) if len(shape) == 2 else (size, 1)

    def check_task(self, shape: tuple[int, int], head: str | None, task: Task) -> None:
        """Stop where the outputs do not look like what they would be taken for. `head` was left out."""
        regression, multilabel, threshold = task
        if regression or threshold is not None:
            return
        outputs = np.array([each.reshape(shape) for each in self.outputs])
        low, high = (-np.inf, np.inf) if head else (np.nanmin(outputs), np.nanmax(outputs))
        like = "a probability" if 0 <= low <= high <= 1 else "a log-probability" if high <= 0 else None
        if like and (shape[1] == 1 or multilabel):
            raise UampError(
                f"the model's output looks like {like}: give the `threshold=` above which the label is 1, "
                "let it return the logit, or give `regression=True` for error bars on the output itself"
            )
        if multilabel:
            return
        totals = outputs.sum(axis=2) if low >= 0 else np.exp(outputs.clip(max=0)).sum(axis=2)
        apart = head == "sigmoid" or (like and not np.allclose(totals, 1, atol=1e-3, equal_nan=True))
        if shape[1] > 1 and apart and multilabel is None:
            raise UampError(
                "each of the model's outputs looks like a sigmoid of its own, as in a multi-label task. "
                "Give `multilabel=True` if each has a label of its own, `multilabel=False` if the largest is "
                "the label, or `regression=True` for error bars"
            )
        near = outputs[:2].reshape(-1, shape[1])
        near = np.column_stack([near, np.zeros(len(near))]) if shape[1] == 1 else near
        leads = np.delete(near[:, [label := near[0].argmax()]] - near, label, axis=1).min(axis=1)
        far = FAR_FROM_THRESHOLD if shape[1] == 1 else FAR_FROM_OTHERS
        if regression is None and not head and shape[0] > 4 and leads.min() > far * np.ptp(leads):
            raise UampError(
                "as logits, the model's outputs give every row the same label by far, so they look like "
                "values. Give `regression=True` if they are, and `regression=False` if they are logits"
            )

    def difference(self, function: Callable[[Features], np.ndarray]) -> str | None:
        """In words, if any entry is off by more than rounding. A huge constant entry excuses no other."""
        found = [*map(function, islice(chain([self.given], other_features(self.given)), len(self.outputs)))]
        if any(ours.size != theirs.size for ours, theirs in zip(found, self.outputs, strict=True)):
            return "the number of outputs"
        expected = np.reshape(self.outputs, np.shape(found))
        usual = np.median(np.abs(expected), axis=0)  # Large terms may cancel in one probe.
        for ours, theirs, other in zip(found, expected, np.roll(expected, 1, axis=0), strict=True):
            change, size = np.abs(theirs - other), np.abs(theirs)
            typical = np.median(size[change > 0]) if change.any() else 0
            scale = size + usual + typical + np.minimum(change, size).max(axis=1, keepdims=True)
            error = np.abs(ours - theirs)
            if (wrong := ~(error <= max(1000 * self.epsilon, 1e-8) * scale)).any():
                return f"{error[wrong].max():.2g}"
        return None
