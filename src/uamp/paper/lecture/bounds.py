"""A trained model's bounds beside what can be measured."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool

from uamp.generalization.graph_level.bounds import bound_from, margin_loss
from uamp.generalization.graph_level.norms import Norms
from uamp.generalization.graph_level.orders import orders_from
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.lecture import LectureModel
from uamp.paper.lecture.weight_attack import try_perturbations

PERTURBED_GRAPHS = 8


def bounds_row(
    model: LectureModel,
    data: GraphDataset,
    training: Bool[np.ndarray, " graphs"],
    *,
    margin: float,
    delta: float,
    seed: int,
) -> dict[str, Any]:
    """One model's row. Its limits on degree and feature norm cover all graphs, test graphs included."""
    logits, norms = model(data), Norms.of(model, data, None, None)
    sample = logits[training], data.labels[training], margin, delta
    theorem = bound_from(norms, *sample)
    if norms.recurrent:
        logs = {f"{name}_order": value for name, value in orders_from(norms, literal=False).items()}
        literal = orders_from(norms, literal=True)
        logs["literal_ratio"] = literal["pac_bayes"] - literal["rademacher"]
    else:
        logs = {"mlp_gap": bound_from(replace(norms, degree=1), *sample).log_gap}
    train_error, test_error = (
        margin_loss(logits[rows], data.labels[rows], margin=0) for rows in (training, ~training)
    )
    tried = np.random.default_rng(seed).permutation(len(data))[:PERTURBED_GRAPHS]
    return {
        "training_graphs": int(training.sum()),
        "max_degree": data.max_degree,
        "width": norms.width,
        "spectral_norm": np.exp(norms.log_spectral.mean()),
        "train_error": train_error,
        "test_error": test_error,
        "measured_gap": test_error - train_error,
        "margin_loss": theorem.margin_loss,
        "vacuous": theorem.vacuous,
        **{f"log10_{name}": value / np.log(10) for name, value in ({"gap": theorem.log_gap} | logs).items()},
        **try_perturbations(model, data[tried], seed=seed),
    }
