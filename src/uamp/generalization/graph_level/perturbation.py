"""How far a change of the weights can move the logits: Lemmas 3.1 and 3.3."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from uamp._util.checks import finite_matrices
from uamp.errors import UampError
from uamp.generalization.graph_level.norms import Norms, exp
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.lecture import LectureModel


def perturbation_bound(model: LectureModel, data: GraphDataset, changes: Sequence[ArrayLike]) -> float:
    """A bound on the L2 change of any graph's logits when `changes` are added to `model.matrices`.

    This is the lecture's Lemma 3.1 for a GCN, and 3.3 for an MPGNN.
    The spectral norm of each change may be up to `1 / model.layers` of its matrix's.
    """
    norms = Norms.of(model, data, None, None)
    matrices = finite_matrices(changes, "changes")
    if [matrix.shape for matrix in matrices] != (shapes := [matrix.shape for matrix in model.matrices]):
        raise UampError(f"changes must have the shapes of the model's matrices, {shapes}")
    shares = np.array([np.linalg.norm(matrix, 2) for matrix in matrices]) / np.exp(norms.log_spectral)
    if shares.max() * model.layers > 1 + 1e-9:  # The factor e has room for this rounding.
        raise UampError(
            f"changes[{shares.argmax()}] has {shares.max():.3g} times its matrix's spectral norm, "
            f"and the lemma allows 1/{model.layers}"
        )
    total = model.layers * shares.max() if norms.recurrent else shares.sum()
    return exp(1 + norms.log_reach + np.log(total)) if total else 0.0
