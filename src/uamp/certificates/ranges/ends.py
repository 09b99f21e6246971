"""Each output's ends: from the network's kinks where it has few, and otherwise by linear bounds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from uamp._util.progress import progress
from uamp.attacks.extremes import least_move, least_values
from uamp.certificates.linear.method import in_chunks, large_nodes
from uamp.certificates.linear.verifier import Verifier
from uamp.certificates.ranges.contraction import lowest
from uamp.certificates.ranges.kinks import Kinks, kinks_of, may_have_few_kinks
from uamp.errors import TooLarge
from uamp.models.architectures.opaque import Features
from uamp.models.inputs import Stack
from uamp.models.model import Model
from uamp.models.receptive.field import AnyField, ReceptiveField, Targets
from uamp.models.receptive.opaque_field import Field, OpaqueField
from uamp.specification.box import Box
from uamp.specification.claim import ROUNDING, OutputLimits

SIGNS = np.array([1.0, -1.0])  # The high end is the low end of the negative.
TRIES = 4

Values = Float[np.ndarray, "nodes outputs"]
Falls = Float[np.ndarray, "nodes signs outputs"]
"""How far each output can go down, and how far up."""


def falls_of(
    model: Model, stack: Stack, field: Field, box: Box, value: Values, delta: float
) -> tuple[Falls, Falls]:
    """The proved ones, and those that were reached."""
    (count, width), left = value.shape, np.ones(len(value), bool)
    proved, reached = falls = np.full((2, count, len(SIGNS), width), np.inf)
    with progress("bounding", count, "nodes") as advance:
        for targets, kinks in _in_parts(field, box, np.arange(count)):
            for k, side, output in np.ndindex(len(targets), len(SIGNS), width):
                bound, found, _ = lowest(kinks, k * width + output, SIGNS[side])
                falls[:, targets[k], side, output] = -bound, -found
                advance(1 / (len(SIGNS) * width))
            left[targets] = False
    if left.any():
        rest, own = _only(field, box, np.flatnonzero(left))
        if not isinstance(rest, OpaqueField):
            large = large_nodes(rest, own, model.form_on(stack.graph), stack.shape)
            proved[left] = _linear_falls(rest, own, value[left], delta, large)
        rows = np.kron(SIGNS[:, None], np.eye(width))
        reached[left] = (value[left] @ rows.T - least_values(rest, own, rows)).reshape(-1, len(SIGNS), width)
    return proved + ROUNDING * (proved + np.abs(value).max(axis=1)[:, None, None]), reached.clip(min=0)


def move_to_end(field: Field, box: Box, target: Targets, row: Float[np.ndarray, " outputs"]) -> Features:
    """The change to the field's sources that lowers `row @ outputs` as far as was reached."""
    for _, kinks in _in_parts(field, box, target):
        (part, own), output = _only(field, box, target), int(np.abs(row).argmax())
        move, (rows, features) = np.zeros_like(box.room.up), np.nonzero(own.allowed)
        places = np.searchsorted(field.sources, part.sources)[rows], features
        move[places] = lowest(kinks, output, row[output])[2] * box.room.up[places]
        return move
    return least_move(field, box, target, row)


def _only(field: AnyField, box: Box, targets: Targets) -> tuple[AnyField, Box]:
    part = field.only(targets)
    return part, box.only(np.searchsorted(field.sources, part.sources))


def _in_parts(field: Field, box: Box, targets: Targets) -> Iterator[tuple[Targets, Kinks]]:
    """By halving. It leaves out the nodes that have too many kinks even alone."""
    if isinstance(field, OpaqueField) or not may_have_few_kinks(field, box):
        return
    waiting = [targets]
    while waiting:
        part = waiting.pop()
        try:
            kinks = kinks_of(*_only(field, box, part))
        except TooLarge:
            waiting += np.array_split(part, 2) if len(part) > 1 else []
        else:
            yield part, kinks


def _linear_falls(field: ReceptiveField, box: Box, value: Values, delta: float, large: np.ndarray) -> Falls:
    """Each end is a margin of its own, and a node's ends share delta equally."""
    falls = np.empty((len(value), len(SIGNS), value.shape[1]))
    with progress("bounding", len(value), "nodes") as advance:

        def bound(verifier: Verifier, chunk: Targets, targets: Targets) -> None:
            for side, output in np.ndindex(falls.shape[1:]):
                own = replace(verifier, margins=_end(verifier.margins.outputs, output, SIGNS[side]))
                falls[targets, side, output] = own.falls(chunk, box.budget, TRIES)
            advance(len(chunk))

        in_chunks(field, box, _end(value, 0, 1), delta / falls[0].size, large, bound)
    return falls


def _end(value: Values, output: int, sign: float) -> OutputLimits:
    signs = np.full((len(value), 1), sign)
    return OutputLimits(value, columns=np.array([output]), signs=signs, offsets=0 * signs)
