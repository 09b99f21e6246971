"""Search for the change of the weights that moves some graph's logits furthest."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import polar

from uamp._util.devices import on_device
from uamp.errors import UampError
from uamp.generalization.graph_level.norms import perturbation_bound
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.lecture import LectureModel
from uamp.models.graph_level.padded import Padded, Padding, Training
from uamp.models.training.loop import as_float32, as_float64

TRIES = 10  # The number of random changes, and also of gradient steps.

Matrices = Sequence[Float[np.ndarray, "inputs outputs"]]


def perturbed(model: LectureModel, changes: Matrices) -> LectureModel:
    return replace(
        model, weights={name: weight + changes[int(name)] for name, weight in model.weights.items()}
    )


def largest_moves(model: LectureModel, data: GraphDataset, tries: Sequence[Matrices]) -> list[float]:
    """For each change of the weights, the most that it moves a graph's logits."""
    logits = model(data)
    return [float(np.linalg.norm(perturbed(model, each)(data) - logits, axis=1).max()) for each in tries]


def scaled(model: LectureModel, directions: Matrices, share: float) -> Matrices:
    """Scale each direction to `share` of the spectral norm of the matrix that it changes."""
    return [
        direction * share * np.linalg.norm(matrix, 2) / (np.linalg.norm(direction, 2) or 1)
        for direction, matrix in zip(directions, model.matrices, strict=True)
    ]


def random_changes(model: LectureModel, share: float, rng: np.random.Generator) -> Matrices:
    return scaled(model, [rng.normal(size=matrix.shape) for matrix in model.matrices], share)


def try_perturbations(model: LectureModel, data: GraphDataset, *, seed: int) -> dict[str, float]:
    """The lemma's bound for the largest changes that it allows, and the moves that such changes make."""
    rng, share = np.random.default_rng(seed), 1 / model.layers
    drawn = [random_changes(model, share, rng) for _ in range(TRIES)]
    moves = largest_moves(model, data, drawn)
    found = gradient_steps(model, data, drawn[np.argmax(moves)], share)
    result = {
        "perturbation_bound": perturbation_bound(model, data, drawn[0]),
        "random_move": max(moves),
        "adversarial_move": max(largest_moves(model, data, found)),
    }
    if result["adversarial_move"] > result["perturbation_bound"]:
        raise UampError(
            f"a change of the weights moves the logits past their bound, which is a bug: {result}"
        )
    return result


def gradient_steps(model: LectureModel, data: GraphDataset, start: Matrices, share: float) -> list[Matrices]:
    """`start`, and steps that each go as far along the gradient as the spectral norms allow."""
    prepared = model.prepared(data)
    padded, tried = Padding.of(prepared, len(data))(prepared), [start]
    with on_device(double=False):
        for _ in range(TRIES):
            slopes = as_float64(_slopes(as_float32(perturbed(model, tried[-1])), as_float32(model), padded))
            # Of all matrices of spectral norm 1, the polar factor has the largest inner product with a slope.
            tried.append(scaled(model, [polar(np.nan_to_num(slope))[0] for slope in slopes.matrices], share))
    return tried


@jax.jit
@jax.grad
def _slopes(changed: LectureModel, model: LectureModel, padded: Padded) -> Float[Array, ""]:
    batch = Training(padded)
    return jnp.square(changed.logits(batch) - model.logits(batch)).sum(axis=1).max()
