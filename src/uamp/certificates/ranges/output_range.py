"""`uamp.output_range`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import check_choice, check_count, check_delta
from uamp._util.frames import RowKind, Rows, frame
from uamp.certificates.ranges.ends import falls_of, move_to_end
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model, ready_model
from uamp.models.receptive.field import receptive_field
from uamp.models.receptive.opaque_field import Field, any_field
from uamp.noise.kinds import GivenNoise, IndependentNoise
from uamp.specification.box import Box

if TYPE_CHECKING:
    from pandas import DataFrame

PerOutput = Float[np.ndarray, "nodes outputs"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class OutputRange(Rows):
    """How low and how high each of the model's outputs can go. That leaves out the model's own error.

    Row k belongs to node `nodes[k]`, and `low <= reached_low <= value <= reached_high <= high`.
    """

    nodes: Int[np.ndarray, " nodes"]
    """The nodes' row numbers in the graph."""
    value: PerOutput
    """(nodes, outputs), at the features themselves."""
    low: PerOutput
    """The proved lower ends. They are infinite for an opaque model."""
    high: PerOutput
    """The proved upper ends."""
    reached_low: PerOutput
    """The lowest values that the attack reached, without noise. Each has a perturbation of its own."""
    reached_high: PerOutput
    """The highest."""
    delta: float | None
    """Under noise, the probability that any of one node's outputs can leave its proved ends."""
    row_kind: RowKind = "node"
    """What `nodes` numbers, as in `model.row_kind`: `node`, `edge`, `graph` or `row`."""
    _field: Field = field(repr=False)
    _box: Box = field(repr=False)
    _stack: Stack = field(repr=False)

    def perturbation(self, node: int, end: Literal["low", "high"], output: int = 0) -> Any:
        """What to add to the features for the node with this number to reach that end.

        It is a matrix, or for a model with several inputs a dict with one for each.
        """
        check_count(node, "node", minimum=0)
        check_choice(end, ("low", "high"), "end")
        check_count(output, "output", minimum=0)
        if node not in self.nodes or output >= self.value.shape[1]:
            raise UampError(f"output {output} of {self.row_kind} {node} is not among these ranges")
        target, whole = (self.nodes == node).argmax(keepdims=True), np.zeros(self._stack.shape)
        row = (1.0 if end == "low" else -1.0) * np.eye(self.value.shape[1])[output]
        whole[self._field.sources] = move_to_end(self._field, self._box, target, row)
        parts = self._stack.split(whole)
        return parts if len(parts) > 1 else parts.popitem()[1]

    def to_frame(self) -> "DataFrame":
        """A row for each output of each node: `node`, `output`, and the five values in rising order."""
        rows, width = self.value.shape
        names = {self.row_kind: self.nodes.repeat(width), "output": np.tile(np.arange(width), rows)}
        order = "low", "reached_low", "value", "reached_high", "high"
        return frame(names | {name: getattr(self, name).ravel() for name in order})

    def _heading(self) -> str:
        proved = "proved" if self.delta is None else f"proved at delta {self.delta:g}"
        how = proved if np.isfinite(self.low).any() else "by the attack alone"
        return f"Ranges of {len(self.nodes):,} {self.row_kind}s, {how}, without the model's own error"


def output_range(
    model: Model,
    graph: Graph,
    features: GivenFeatures,
    *,
    within: GivenFeatures | None = None,
    noise: GivenNoise | None = None,
    delta: float = 0.05,
    nodes: ArrayLike | None = None,
) -> OutputRange:
    """An `OutputRange`: proved ends for each output while the features move, and those an attack reaches.

    An opaque model gets only the attack's. A classifier's outputs are its logits.

    Args:
        within: how far each entry can move up or down: a number, or one for each node, feature or entry.
            For a model with several inputs it is a dict by name, and an input that it leaves out is fixed.
        noise: on top of that. For each node on its own, with probability 1 - `delta` over the noise, no
            move takes any of its outputs past a proved end, not even one chosen after seeing the noise.
        nodes: node numbers, names or a boolean mask, to work on their receptive fields only.
    """
    check_delta(delta)
    if within is None and noise is None:
        raise UampError("say how the features can move: give half widths as `within=`, `noise=`, or both")
    model = ready_model(model, graph, features)
    model.check_provable()
    stack, quiet = model.stack_on(graph), IndependentNoise(0)
    if noise is None:
        field = any_field(model, graph, features, quiet, nodes)
    else:
        field = receptive_field(model, graph, features, noise, nodes)
    box, value = Box.within({} if within is None else within, field, stack), field.logits()
    proved, reached = falls_of(model, stack, field, box, value, delta)
    return OutputRange(
        nodes=field.nodes,
        value=value,
        low=value - proved[:, 0],
        high=value + proved[:, 1],
        reached_low=value - reached[:, 0],
        reached_high=value + reached[:, 1],
        delta=None if noise is None else delta,
        row_kind=model.row_kind,
        _field=field,
        _box=box,
        _stack=stack,
    )
