"""What a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from uamp.certificates.certification import strongest_method
from uamp.errors import UampError
from uamp.graphs.dataset import UNLABELLED, checked_labels
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.inputs import GivenFeatures, Stack
from uamp.models.model import Model
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, whole_distribution
from uamp.noise.other_kinds import FlipNoise
from uamp.reliability.calibration import Calibration
from uamp.specification.attacker import Attacker
from uamp.specification.claim import Claim, OutputLimits, claim_for

FeatureNames = Sequence[str] | Mapping[str, Sequence[str] | None]


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    model: Model
    graph: Graph
    features: Float[np.ndarray, "stacked channels"]
    noise: GivenNoise
    feature_names: Sequence[str]
    rows: Int[np.ndarray, " rows"]
    """The output rows that the report covers. A position in it stands for a row everywhere else."""
    truth: Int[np.ndarray, " rows"]
    delta: float
    attacker: Attacker
    output_limits: dict[str, Any]
    """Those of `below` and `above` that were given."""
    within: GivenFeatures | None
    calibration: Calibration | None
    deletions: int

    @property
    def kind(self) -> Literal["labels", "limits", "values"]:
        """What the noise endangers."""
        return "labels" if not self.model.regression else "limits" if self.output_limits else "values"

    @cached_property
    def claim(self) -> Claim:
        outputs = self.model(self.graph, self.features) if self.model.has_threshold else self.outputs
        return claim_for(self.model, self.graph, self.rows, outputs[self.rows], **self.output_limits)

    @cached_property
    def limit_values(self) -> Float[np.ndarray, "2 rows outputs"]:
        """The lower and the upper ones, which are infinite where there is none."""
        values = np.multiply.outer([-np.inf, np.inf], np.ones((len(self.rows), self.model.num_classes)))
        if self.output_limits and isinstance(claim := self.claim, OutputLimits):
            row, condition = np.nonzero(claim.signs)
            sign, offset = claim.signs[row, condition], claim.offsets[row, condition]
            values[(sign < 0).astype(int), row, claim.columns[condition]] = -sign * offset
        return values

    @cached_property
    def has_claim(self) -> Bool[np.ndarray, " rows"]:
        """A label, or at least one limit."""
        return np.isfinite(self.limit_values).any(axis=(0, 2)) | (self.kind == "labels")

    @cached_property
    def strongest_method(self) -> str | None:
        return strongest_method(*self.inputs, self.noise, self.rows)

    @cached_property
    def label(self) -> Int[np.ndarray, " rows"]:
        return self.outputs[self.rows].argmax(axis=1)

    @property
    def inputs(self) -> tuple[Model, Graph, np.ndarray]:
        return self.model, self.graph, self.features

    @cached_property
    def stack(self) -> Stack:
        return self.model.stack_on(self.graph)

    @cached_property
    def marks(self) -> Int[np.ndarray, " stacked"]:
        """What each row of the inputs stands for in a picture. The nodes count first, and then the edges."""
        marks, inputs = self._other_marks + np.arange(self.stack.shape[0]), self.stack.inputs
        kinds = [each.kind for each in inputs.values()]
        for name, (rows, _) in self.stack.places.items():
            kind = inputs[name].kind
            # In a bound model, two inputs with as many rows may be different types of node.
            if kind in ("node", "edge") and (
                kinds.count(kind) == 1 or not getattr(self.model, "why_bound", None)
            ):
                marks[rows] = np.arange(rows.stop - rows.start) + self.graph.num_nodes * (kind == "edge")
        return marks

    @property
    def _other_marks(self) -> int:
        return self.graph.num_nodes + len(self.graph.edges)

    def mark_of(self, row: int) -> int | None:
        """That of an output row, if it is a node or an edge."""
        return {"node": row, "edge": self.graph.num_nodes + row}.get(self.model.row_kind)

    def row_of(self, mark: int) -> int | None:
        """The output row that a mark stands for, if any."""
        first = self.mark_of(0)
        return mark - first if first is not None and 0 <= mark - first < len(self.outputs) else None

    def ends_of(self, mark: int) -> list[int]:
        is_edge = self.graph.num_nodes <= mark < self._other_marks
        return self.graph.edges[mark - self.graph.num_nodes].tolist() if is_edge else []

    def name_of(self, mark: int) -> str:
        if (row := mark - self._other_marks) < 0:
            names = self.graph.names
            return " → ".join(str(k if names is None else names[k]) for k in self.ends_of(mark) or [mark])
        return next(
            f"{name} {row - own.start}" for name, (own, _) in self.stack.places.items() if row < own.stop
        )

    def name_of_row(self, row: int) -> str:
        return str(row) if (mark := self.mark_of(row)) is None else self.name_of(mark)

    def name_of_entry(self, row: int, channel: int) -> str:
        """Of the stacked inputs."""
        earlier = sum(channels.stop for rows, channels in self.stack.places.values() if rows.stop <= row)
        return f"{self.feature_names[earlier + channel]} at {self.name_of(self.marks[row])}"

    @cached_property
    def outputs(self) -> Float[np.ndarray, "all_rows outputs"]:
        """Without noise. A classifier has one for each label."""
        model = self.model if self.model.regression else as_classifier(*self.inputs)
        return model(self.graph, self.features)

    @cached_property
    def class_names(self) -> Sequence[str]:
        prefix = "output " * self.model.regression
        return self.model.class_names or [f"{prefix}{k}" for k in range(self.model.num_labels)]

    def noise_std(self, noise: GivenNoise) -> dict[str, Float[np.ndarray, "rows features"]]:
        """For each input that has noise."""
        std = whole_distribution(self.stack.noise(noise), self.graph, self.features).entry_std()
        parts = self.stack.split(np.broadcast_to(std, self.stack.shape))
        return {name: parts[name] for name in self.stack.named(noise, "the noise")}

    def noise_in_words(self, noise: GivenNoise) -> str:
        if isinstance(noise, EdgeNoise):
            edges = f"each edge is missing with probability {_span(noise.drop, 6)}"
            edges += f", and each other pair gets one with probability {noise.add:g}" * (noise.add > 0)
            return edges + (f"; {self.noise_in_words(noise.features)}" if noise.features else "")
        named, several = self.stack.named(noise, "the noise"), len(self.stack.inputs) > 1
        words = [
            f"{named[name].in_words}{f' on {name}' * several}, "
            f"with a standard deviation of {_span(std, 3)} in each entry"
            for name, std in self.noise_std(noise).items()
        ]
        return "; ".join(words + [f"none on {name}" for name in self.stack.inputs if name not in named])


def _span(values: np.ndarray, digits: int) -> str:
    ends = (values.min(), values.max()) if values.size else [0]
    return " to ".join(dict.fromkeys(f"{end:.{digits}g}" for end in ends))


def flipped_inputs(stack: Stack, noise: GivenNoise) -> list[str]:
    """The noisy inputs, if all their noise flips bits."""
    named = stack.named(noise, "the noise")
    return list(named) if all(isinstance(each, FlipNoise) for each in named.values()) else []


def named_features(model: Model, stack: Stack, given: FeatureNames | None) -> list[str]:
    """Those of all inputs in turn. With several, each has its input's name before it."""
    names, several = {} if given is None else stack.named(given, "`feature_names=`"), len(stack.inputs) > 1
    return [
        f"{name}: " * several + feature
        for name, each in stack.inputs.items()
        for feature in checked_names(names.get(name), each.width, "feature_names")
        or (not several and model.feature_names)
        or [f"feature {k}" for k in range(each.width)]
    ]


def checked_truth(labels: ArrayLike | None, model: Model, all_rows: int) -> Int[np.ndarray, " all_rows"]:
    if labels is None:
        return np.full(all_rows, UNLABELLED)
    if model.regression:
        raise UampError("`labels=` are classes, and a regression model has none")
    return checked_labels(labels, (all_rows,), model.num_labels)


def checked_names(names: Sequence[str] | None, count: int, option: str) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, str) or len(names) != count:
        raise UampError(f"`{option}=` must be a list of {count:,} names")
    return [str(name) for name in names]
