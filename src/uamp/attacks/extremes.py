"""The lowest and the highest value of each output that a search finds in a box."""

import numpy as np
from jaxtyping import Float

from uamp._util.progress import progress
from uamp.attacks.search import LEAK
from uamp.attacks.targets import TargetNetwork, targets_of
from uamp.errors import UampError
from uamp.models.architectures.opaque import Features
from uamp.models.receptive.chunking import subgraph_chunks
from uamp.models.receptive.field import Targets
from uamp.models.receptive.opaque_field import Field, Neighbourhoods, OpaqueField
from uamp.models.receptive.subgraphs import PerSpec, SpecVectors
from uamp.specification.box import Box

# Each step's share of the way to the corner that the gradient points at. The last gradient is not used.
STEPS = (1.0, 1.0, 1.0, 0.5, 0.3, 0.2, 0.0)

Specification = Float[np.ndarray, "specs outputs"]


def least_values(field: Field, box: Box, specification: Specification) -> PerSpec:
    """For each of the field's nodes and each row of the specification."""
    nodes = np.arange(len(field.nodes))
    least = np.empty((len(nodes), len(specification)))
    with progress("attacking", len(nodes), "nodes") as advance:
        if isinstance(field, OpaqueField):
            neighbourhoods = Neighbourhoods(field)
            for target in nodes:
                moves = _opaque_moves(neighbourhoods, box, nodes[[target]], specification)
                outputs = [field.model.function(field.inputs + move)[field.nodes[target]] for move in moves]
                least[target] = (specification * outputs).sum(axis=1)
                advance(1)
        else:
            for chunk in subgraph_chunks(field, nodes, len(specification) * box.widest):
                least[chunk], _ = _descend(targets_of(field, chunk), field.inputs, box, specification)
                advance(len(chunk))
    if not np.isfinite(least).all():
        raise UampError("the model's outputs are not finite everywhere within these widths")
    return least


def least_move(field: Field, box: Box, target: Targets, row: Float[np.ndarray, " outputs"]) -> Features:
    """The change to the field's sources that gives one of those values."""
    if isinstance(field, OpaqueField):
        return _opaque_moves(Neighbourhoods(field), box, target, row[None])[0]
    return _moves(field, box, target, row[None])[0]


def _opaque_moves(
    neighbourhoods: Neighbourhoods, box: Box, target: Targets, specification: Specification
) -> Float[np.ndarray, "specs sources features"]:
    near, moves = neighbourhoods.around(target), np.zeros((len(specification), *box.room.up.shape))
    moves[:, near.sources] = _moves(near, box.only(near.sources), 0 * target, specification)
    return moves


def _moves(
    field: Field, box: Box, target: Targets, specification: Specification
) -> Float[np.ndarray, "specs sources features"]:
    network, moves = targets_of(field, target), np.zeros((len(specification), *box.room.up.shape))
    moves[:, network.sources.rows] = _descend(network, field.inputs, box, specification)[1].swapaxes(0, 1)
    return moves


def _descend(
    network: TargetNetwork, inputs: Float[np.ndarray, "sources width"], box: Box, specification: Specification
) -> tuple[PerSpec, SpecVectors]:
    """Frank-Wolfe steps. The first sees past units that are off."""
    sources = network.sources
    centre, rows = inputs[sources.rows, None], np.tile(specification, (len(sources.sizes), 1, 1))
    least, best = np.full(rows.shape[:2], np.inf), np.zeros((len(centre), rows.shape[1], box.coordinates))
    move = best[:, :1]
    for done, step in enumerate(STEPS):
        outputs, gradient = network.with_gradient(centre + box.push(move), rows, 0 if done else LEAK)
        value = (outputs * rows).sum(axis=2)
        best, least = np.where(sources.spread(value < least)[..., None], move, best), np.minimum(least, value)
        move = move + step * (box.corner(-box.pull(gradient, sources), sources) - move)
    return least, best
