"""Take an L2 attacker's own coordinates for the input, so that a wide first weight acts on fewer rows."""

from dataclasses import replace

import numpy as np
from jaxtyping import Shaped

from uamp.models.form.dag import Form
from uamp.models.form.operations import INPUT, Aggregate, LinearMap, Operation
from uamp.models.receptive.field import ReceptiveField
from uamp.specification.sparse_threat import Threat
from uamp.specification.threat_model import ThreatModel


def rotated(
    field: ReceptiveField, threat: Threat, features: Shaped[np.ndarray, "nodes features"]
) -> tuple[ReceptiveField, Threat]:
    """The same problem. The first weight is `basis @ weight`, and its second factor moves behind the hops.

    A node's subgraph has several times more rows before a hop than after it.
    """
    first = field.form.readers_of(INPUT)
    if not isinstance(threat, ThreatModel) or threat.basis is None or threat.weight is None:
        return field, threat
    if (
        not threat.on_all_features
        or field.noise.mean is not None
        or not all(isinstance(op, Aggregate) for op in first)
    ):
        return field, threat
    weights: dict[Operation, Operation] = {op: LinearMap(threat.weight) for op in first}
    steps: dict[Operation, tuple[Operation, ...]] = {}
    for op, inputs in field.form.inputs_of.items():
        steps[op] = tuple(weights.get(value, value) for value in inputs)
        if op in weights:
            steps[weights[op]] = (op,)
    inputs, noise = features[field.sources] @ threat.basis, replace(field.noise, weight=threat.basis)
    return replace(field, form=Form(steps), inputs=inputs, noise=noise), replace(threat, weight=None)
