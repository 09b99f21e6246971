"""Check an imported model against the outputs that its own framework gave."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import special

from uamp._util.checks import finite_array
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.models.model import Model

TOLERANCE = 1e-4  # Scaled up where a node's largest logit exceeds 10, as float32's rounding error is.

Imported = TypeVar("Imported", bound=Model)


def warn_if_unchecked(model: Model, option: str) -> None:
    if model.unchecked_import:
        notice(
            "this import is unchecked. A state dict does not say what forward does, so all results, proofs "
            f"too, are about uamp's reading of it, which may not be your model. Check it with {option}. "
            "uamp.from_torch reads the module itself, and needs no check"
        )


def checked_import(
    model: Imported, graph: Graph, features: ArrayLike, outputs: ArrayLike, source: object
) -> tuple[Imported, str]:
    """The model, no longer marked as unchecked, and how well it reproduces `outputs`."""
    given = finite_array(outputs, f"the outputs in {source}")
    form, difference = compare_outputs(
        model(graph, features), given[:, None] if given.ndim == 1 else given, source
    )
    return replace(model, unchecked_import=False), f"the model's {form} match {source} to {difference:.2g}"


def compare_outputs(
    logits: Float[np.ndarray, "nodes classes"], outputs: Float[np.ndarray, "nodes classes"], source: object
) -> tuple[str, float]:
    """Whether the outputs are the logits or their log-softmax, and the largest difference."""
    if outputs.shape != logits.shape:
        raise UampError(f"{source} has outputs of shape {outputs.shape}, but the model gives {logits.shape}")
    forms = {"logits": logits}
    if logits.shape[1] > 1:
        # Many models end in one of these, which have no weights.
        forms |= {"log_softmax": special.log_softmax(logits, 1), "softmax": special.softmax(logits, 1)}
    allowed = TOLERANCE * np.maximum(1, np.abs(logits).max(axis=1, keepdims=True) / 10)
    gaps = {name: np.abs(values - outputs) for name, values in forms.items()}
    form = min(gaps, key=lambda name: (gaps[name] / allowed).max())
    if form == "softmax":
        raise UampError(f"{source} holds probabilities, which hide differences near 0 and 1: save the logits")
    wrong = (gaps[form] > allowed).any(axis=1)
    if wrong.any():
        raise UampError(
            f"the model does not reproduce {source}: {wrong.sum():,} of {len(wrong):,} nodes differ, by up "
            f"to {gaps[form].max():.3g}. Compare the architecture with your forward pass, check the edges' "
            "directions and weights, and save the outputs after model.float().eval()"
        )
    return form, float(gaps[form].max())
