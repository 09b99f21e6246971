"""What a report is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from uamp._util.checks import finite_array, refuse_entries
from uamp.errors import UampError
from uamp.graphs.dataset import UNLABELLED
from uamp.graphs.graph import Graph
from uamp.models.architectures.binary import as_classifier
from uamp.models.model import Model
from uamp.noise.edges import EdgeNoise
from uamp.noise.kinds import GivenNoise, Noise, whole_field
from uamp.specification.attacker import Attacker


@dataclass(frozen=True, eq=False)
class Subject:
    model: Model
    graph: Graph
    features: Float[np.ndarray, "nodes features"]
    noise: Noise
    rows: Int[np.ndarray, " rows"]
    """The output rows that the report covers. A position in it stands for a row everywhere else."""
    truth: Int[np.ndarray, " rows"]
    delta: float
    attacker: Attacker | None
    """None where the radii count edges."""

    @property
    def norm(self) -> float:
        return self.attacker.norm if self.attacker else 0

    @property
    def inputs(self) -> tuple[Model, Graph, np.ndarray]:
        return self.model, self.graph, self.features

    @property
    def pooled(self) -> bool:
        return self.model.row_kind != "node"

    @cached_property
    def outputs(self) -> Float[np.ndarray, "all_rows outputs"]:
        """Without noise. A classifier has one for each label."""
        model = self.model if self.model.regression else as_classifier(*self.inputs)
        return model(self.graph, self.features)

    @cached_property
    def class_names(self) -> Sequence[str]:
        return self.model.class_names or [str(k) for k in range(self.model.num_labels)]

    @cached_property
    def feature_names(self) -> Sequence[str]:
        return self.model.feature_names or [f"feature {k}" for k in range(self.model.num_features)]

    def noise_std(self, noise: Noise) -> Float[np.ndarray, "#nodes features"]:
        return whole_field(noise, self.graph, self.features).entry_std()

    def noise_in_words(self, given: GivenNoise) -> str:
        noise = self.model.stack_on(self.graph).noise(given)
        if isinstance(noise, EdgeNoise):
            span = " to ".join(dict.fromkeys(f"{end:g}" for end in (noise.drop.min(), noise.drop.max())))
            edges = f"each edge is missing with probability {span}"
            edges += f", and each other pair gets one with probability {noise.add:g}" * (noise.add > 0)
            return edges + (f"; {self.noise_in_words(noise.features)}" if noise.features else "")
        std = self.noise_std(noise)
        span = " to ".join(dict.fromkeys(f"{end:.3g}" for end in (std.min(), std.max())))
        return f"{noise.in_words}, with a standard deviation of {span} in each entry"


def checked_truth(labels: ArrayLike | None, model: Model, all_rows: int) -> Int[np.ndarray, " all_rows"]:
    if labels is None:
        return np.full(all_rows, UNLABELLED)
    if model.regression:
        raise UampError("`labels=` are classes, and a regression model has none")
    truth = finite_array(labels, "labels")
    if truth.shape not in ((all_rows,), (all_rows, 1)):
        raise UampError(
            f"labels must have shape ({all_rows},), with -1 for an unknown one, not {truth.shape}"
        )
    known = np.isin(truth, np.arange(UNLABELLED, model.num_labels))
    refuse_entries(truth, ~known, "labels", f"classes from 0 to {model.num_labels - 1}, or -1")
    return truth.ravel().astype(int)


def checked_names(names: Sequence[str] | None, count: int, option: str) -> list[str] | None:
    if names is None:
        return None
    if isinstance(names, str) or len(names) != count:
        raise UampError(f"`{option}=` must be a list of {count:,} names")
    return [str(name) for name in names]
