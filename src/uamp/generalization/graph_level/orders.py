"""The lecture's table of how the VC, Rademacher and PAC-Bayes bounds of an MPGNN grow."""

import numpy as np

from uamp.errors import UampError
from uamp.generalization.graph_level.norms import Norms
from uamp.graphs.graph_dataset import GraphDataset
from uamp.models.graph_level.lecture import MPGNN


def log_orders(model: MPGNN, data: GraphDataset, *, literal: bool = False) -> dict[str, float]:
    """The orders of magnitude of three bounds for an MPGNN. They leave out constants, so they bound nothing.

    The result holds their natural logarithms, under the keys `vc`, `rademacher` and `pac_bayes`.
    `literal` multiplies all entries of a row of the lecture's table. That counts the degree twice, because
    it is in xi too.
    """
    return orders_from(Norms.of(model, data, None, None), literal=literal)


def orders_from(norms: Norms, *, literal: bool) -> dict[str, float]:
    if not norms.recurrent:
        raise UampError("the lecture's table of orders is about an MPGNN")
    layers, log_degree, log_width = norms.layers, np.log(norms.degree), np.log(norms.width)
    log_c, log_product = norms.log_spectral[1], norms.log_lambda + norms.log_xi
    rademacher = log_width + _root_of_log(log_width) + log_product + log_c
    rademacher += _root_of_log(log_c + log_product + norms.log_xi)
    pac_bayes = (
        log_width / 2 + _root_of_log(log_width) + (1 + 1 / layers) * log_product + norms.log_weight_norm
    )
    if literal:
        rademacher += (layers - 1) * log_degree + _root_of_log((2 * layers - 3) * log_degree)
        pac_bayes += (layers - 1) * log_degree
    else:
        rademacher += log_degree
    return {"vc": float(4 * log_width), "rademacher": float(rademacher), "pac_bayes": float(pac_bayes)}


def _root_of_log(logarithm: float) -> float:
    """`log(sqrt(logarithm))`, with `logarithm` raised to 1 if it is smaller."""
    return np.log(max(logarithm, 1)) / 2
