"""What is claimed about each output row: that some linear conditions on it all stay positive."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, final

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import check_no_overflow, per_entry, real_array, refuse_entries
from uamp.errors import UampError
from uamp.graphs.graph import Graph
from uamp.models.model import Model

PerMargin = Float[np.ndarray, "targets conditions"]
Conditions = Int[np.ndarray, "#targets chosen"]
Points = Float[np.ndarray, "targets points outputs"]

ROUNDING = 1e-12  # Of a row's largest output. A smaller margin may be an artefact of the order of a sum.
UNDERFLOW = 1e-60  # It covers gradients so small that their squares round to zero.
UNLIMITED = 1e30  # The constant margin of a row that lacks a limit which other rows have.


@dataclass(frozen=True, eq=False)
class Claim(ABC):
    """A condition's margin is its row of coefficients times the outputs, plus its offset."""

    outputs: Float[np.ndarray, "targets outputs"]
    """Without noise or attack."""
    precision: float = ROUNDING
    coarseness: float = 0.0
    """What a step after the outputs may lose of a margin, in units of the arithmetic's rounding error."""

    def __post_init__(self) -> None:
        check_no_overflow("the logits", self.outputs)

    def __getitem__(self, targets: np.ndarray) -> Self:
        return replace(self, outputs=self.outputs[targets])

    @abstractmethod
    def rows(self, conditions: Conditions) -> Float[np.ndarray, "targets chosen outputs"]:
        """The coefficients of some of each target's conditions."""

    @abstractmethod
    def at(self, outputs: Points) -> Float[np.ndarray, "targets points conditions"]:
        """All margins, offsets included, at other outputs."""

    def fails(self, outputs: Points) -> Bool[np.ndarray, "targets points"]:
        """It also decides a margin of exactly zero, as the model's label does."""
        return self.at(outputs).min(axis=2) < 0

    @property
    def holds(self) -> Bool[np.ndarray, " targets"]:
        """Without noise or attack. Only limits may not."""
        return ~self.fails(self.outputs[:, None])[:, 0]

    def labels_at(self, outputs: Float[np.ndarray, "*rows outputs"]) -> Int[np.ndarray, "..."] | None:
        """One for each row, or for each output of a multi-label model. A regression has none."""
        return None

    @property
    def label(self) -> Int[np.ndarray, "targets *outputs"] | None:
        return self.labels_at(self.outputs)

    @property
    def values(self) -> PerMargin:
        return self.at(self.outputs[:, None])[:, 0]

    @property
    def specification(self) -> Float[np.ndarray, "targets conditions outputs"]:
        return self.rows(np.arange(self.values.shape[1])[None])

    @property
    def rounding(self) -> Float[np.ndarray, "targets 1"]:
        """A margin below this does not count as positive."""
        return self.precision * np.abs(self.outputs).max(axis=1, keepdims=True) + UNDERFLOW


@final
@dataclass(frozen=True, eq=False)
class Margins(Claim):
    """The noiseless label leads each other class. The rows are `e_label - e_other`, with no offset."""

    def labels_at(self, outputs: Float[np.ndarray, "*rows outputs"]) -> Int[np.ndarray, "..."]:
        return outputs.argmax(axis=-1)

    @cached_property
    def label(self) -> Int[np.ndarray, " targets"]:
        return self.labels_at(self.outputs)

    def fails(self, outputs: Points) -> Bool[np.ndarray, "targets points"]:
        return self.labels_at(outputs) != self.label[:, None]

    @cached_property
    def other_classes(self) -> Int[np.ndarray, "targets conditions"]:
        classes = self.outputs.shape[1]
        return (self.label[:, None] + np.arange(1, classes)) % classes

    @property
    def runner_up(self) -> Int[np.ndarray, " targets"]:
        return np.take_along_axis(self.other_classes, self.values.argmin(axis=1)[:, None], axis=1)[:, 0]

    def rows(self, conditions: Conditions) -> Float[np.ndarray, "targets chosen outputs"]:
        classes = np.arange(self.outputs.shape[1])
        others = np.take_along_axis(self.other_classes, conditions, 1)
        return (classes == self.label[:, None, None]).astype(float) - (classes == others[..., None])

    def at(self, outputs: Points) -> Float[np.ndarray, "targets points conditions"]:
        own = np.take_along_axis(outputs, self.label[:, None, None], axis=2)
        return own - np.take_along_axis(outputs, self.other_classes[:, None], axis=2)


@final
@dataclass(frozen=True, eq=False, kw_only=True)
class Thresholds(Claim):
    """Each output stays on its side of its threshold. Its label is 1 above that, and otherwise 0."""

    threshold: Float[np.ndarray, " #outputs"]

    def labels_at(self, outputs: Float[np.ndarray, "*rows outputs"]) -> Int[np.ndarray, "..."]:
        labels = (outputs > self.threshold).astype(int)
        return labels if labels.shape[-1] > 1 else labels[..., 0]

    @cached_property
    def _signs(self) -> PerMargin:
        return np.where(self.outputs > self.threshold, 1.0, -1.0)

    def fails(self, outputs: Points) -> Bool[np.ndarray, "targets points"]:
        return ((outputs > self.threshold) != (self._signs[:, None] > 0)).any(axis=2)

    def rows(self, conditions: Conditions) -> Float[np.ndarray, "targets chosen outputs"]:
        return self._signs[:, None] * (np.arange(self.outputs.shape[1]) == conditions[..., None])

    def at(self, outputs: Points) -> Float[np.ndarray, "targets points conditions"]:
        return self._signs[:, None] * (outputs - self.threshold)


@final
@dataclass(frozen=True, eq=False, kw_only=True)
class OutputLimits(Claim):
    """No output is below or above its limits. They may be broken from the start."""

    columns: Int[np.ndarray, " conditions"]
    """The output that each condition is about."""
    signs: PerMargin
    """1 for a lower limit, -1 for an upper one, and 0 where this row has none."""
    offsets: PerMargin

    def __getitem__(self, targets: np.ndarray) -> Self:
        return replace(super().__getitem__(targets), signs=self.signs[targets], offsets=self.offsets[targets])

    def rows(self, conditions: Conditions) -> Float[np.ndarray, "targets chosen outputs"]:
        chosen = np.arange(self.outputs.shape[1]) == self.columns[conditions, None]
        return np.take_along_axis(self.signs, conditions, axis=1)[..., None] * chosen

    def at(self, outputs: Points) -> Float[np.ndarray, "targets points conditions"]:
        return self.signs[:, None] * outputs[..., self.columns] + self.offsets[:, None]


def claim_for(
    model: Model,
    graph: Graph,
    rows: Int[np.ndarray, " targets"],
    outputs: Float[np.ndarray, "targets outputs"],
    *,
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
    precision: float = ROUNDING,
) -> Claim:
    """That these rows of a ready model keep their labels, or for a regression that they keep to the limits.

    An output fails if it is below `below` or above `above`. Each is a number, or has one for each output,
    for each of the model's rows, or for both. An infinite one is no limit.
    """
    if not model.regression:
        if below is not None or above is not None:
            raise UampError(
                "`below=` and `above=` are limits on values, and this model gives labels: "
                "import or load it with `regression=True` if its outputs are values"
            )
        if model.has_threshold:
            threshold = np.array(model.threshold)
            # Near 1, a sigmoid's last place stands for a long stretch of logits.
            coarseness = 2 + 2 * np.exp(threshold.max()) if model.head == "sigmoid" else 0.0
            return Thresholds(outputs, precision, coarseness, threshold=threshold)
        return Margins(outputs, precision)
    model.check_provable()
    shape = model.num_rows(graph), model.num_classes
    low, high = (
        _shaped_limit(below, "below", -np.inf, shape, model.row_kind),
        _shaped_limit(above, "above", np.inf, shape, model.row_kind),
    )
    if (wrong := low > high).any():
        raise UampError(
            f"the limits are in the wrong order: an output fails below `below={low[wrong][0]:g}` and above "
            f"`above={high[wrong][0]:g}`, so every value would. Exchange them"
        )
    # All rows decide which conditions there are, so that no result depends on the chosen ones.
    offsets = np.hstack([-low, high])
    if not (kept := np.flatnonzero(np.isfinite(offsets).any(axis=0))).size:
        raise UampError(
            "a regression has no labels, so give limits for its outputs: `below=`, `above=` or both. "
            "uamp.output_range needs none"
        )
    (upper, columns), offsets = np.divmod(kept, shape[1]), offsets[np.ix_(rows, kept)]
    signs = np.isfinite(offsets) * (1.0 - 2 * upper)
    offsets = np.nan_to_num(offsets, posinf=UNLIMITED)
    return OutputLimits(outputs, precision, columns=columns, signs=signs, offsets=offsets)


def _shaped_limit(
    given: ArrayLike | None, name: str, absent: float, shape: tuple[int, int], kind: str
) -> Float[np.ndarray, "rows outputs"]:
    limit = real_array(absent if given is None else given, f"`{name}=`")
    wrong = ~np.isfinite(limit) & (limit != absent)
    refuse_entries(limit, wrong, f"`{name}=`", f"finite, or {absent} for no limit")
    return np.broadcast_to(per_entry(limit, f"`{name}=`", shape, kind, "output"), shape)
