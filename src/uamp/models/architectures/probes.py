"""What running a function on other features shows about it."""

import math
from collections.abc import Callable, Container, Iterator

import numpy as np

from uamp._util.checks import finite_array
from uamp.errors import UampError, notice
from uamp.models.architectures.opaque import Features, OpaqueModel


def as_rows(shape: tuple[int, ...], row_counts: Container[int]) -> tuple[int, int]:
    """The outputs' shape as a matrix. A vector must have an entry for each node or graph."""
    if len(shape) > 2 or 0 in shape:
        raise UampError(f"the model's outputs must be a matrix or a vector, not of the shape {shape}")
    size = math.prod(shape)
    if len(shape) < 2 and size > 1 and size not in row_counts:
        raise UampError(
            f"the model gives a vector of {size:,} outputs: return outputs[:, None] if they are of as many "
            "graphs or rows, or outputs[None] if they are the logits of one graph"
        )
    return (shape[0], shape[1]) if len(shape) == 2 else (size, 1)


def other_features(features: Features) -> Iterator[Features]:
    """Inputs to check a model on: near the given ones, far from them, and much smaller."""
    rng, size = np.random.default_rng(0), features.std() or 1
    for kept, spread in ((1, 0.1), (1, 1), (0, 10), (0, 0.1)):
        yield kept * features + spread * size * rng.standard_normal(features.shape)


def check_is_a_function(
    function: Callable[[Features], np.ndarray], features: Features, epsilon: float
) -> None:
    """The outputs must follow the features, and nothing else."""
    first = finite_array(function(features), "the model's outputs")
    if all(np.array_equal(function(other), first) for other in other_features(features)):
        raise UampError("the model's outputs do not depend on the features: it may have stored them")
    if not np.abs(function(features) - first).max() <= 100 * epsilon * np.abs(first).max():
        raise UampError(
            "the model gives other outputs when it is called again, so it is random or keeps a state. "
            "Look for a dropout that ignores evaluation mode, as F.dropout does without `training`"
        )


def check_is_a_logit(
    function: Callable[[Features], np.ndarray], features: Features, row_counts: Container[int]
) -> None:
    """A probability is always above 0, so as one logit it would give every row the label 1."""
    shape = function(features).shape
    single = shape[1] == 1 if len(shape) == 2 else math.prod(shape) == 1 or shape[0] in row_counts
    outputs = (function(x) for x in (features, *other_features(features)))
    if single and all(each.min() >= 0 and each.max() <= 1 for each in outputs):
        raise UampError(
            "the model's one output always lies between 0 and 1, like a probability: let it return the "
            "logit, or give `regression=True` for error bars on the probability"
        )


def notice_wrong_gradient(model: OpaqueModel, features: Features) -> None:
    """Compare it with a central difference, away from the ties that the features themselves may have."""
    point, *_, other = other_features(features)
    step = 10 * model.epsilon ** (1 / 3) * other
    change = model.function(point + step) - model.function(point - step)
    predicted, size = 2 * np.vdot(model.differentiated(point)[1](change), step), np.vdot(change, change)
    if abs(predicted - size) > size / 4:
        notice(
            "the model's gradient does not match its outputs, as after detach() or at a jump. "
            "Do not trust method='t1' on it, and expect a weak attack"
        )
