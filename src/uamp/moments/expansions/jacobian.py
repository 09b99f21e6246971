"""First-order moments of an opaque model: `J Sigma J'`, from a backward pass for each output."""

import numpy as np

from uamp._util.progress import progress
from uamp._util.runtime import check_memory
from uamp.models.receptive.opaque_field import OpaqueField
from uamp.moments.result import Moments


def jacobian_moments(field: OpaqueField, name: str, *, whole: bool) -> Moments:
    logits, pullback = field.model.differentiated(field.inputs)
    count, classes = len(field.nodes), logits.shape[1]
    groups = [field.nodes] if whole else field.nodes[:, None]
    check_memory(16.0 * len(groups[0]) * classes * field.inputs.size, "the Jacobian", "ask for fewer nodes")
    blocks = []
    with progress("propagating", count, "nodes") as advance:
        for nodes in groups:
            entries = (nodes[:, None] * classes + np.arange(classes)).ravel()
            rows = np.array(
                [pullback(np.eye(1, logits.size, entry).reshape(logits.shape)) for entry in entries]
            )
            cov = rows.reshape(len(rows), -1) @ field.noise.times_cov(rows).reshape(len(rows), -1).T
            cov = (cov + cov.T) / 2
            blocks.append(np.einsum("icid->icd", cov.reshape(len(nodes), classes, len(nodes), classes)))
            advance(len(nodes))
    mean, node_cov = logits[field.nodes], np.concatenate(blocks)
    return Moments(method=name, nodes=field.nodes, mean=mean, node_cov=node_cov, cov=cov if whole else None)
