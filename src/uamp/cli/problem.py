"""What the analyses' commands share: the model, the data and the noise that the flags describe."""

import os
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from textwrap import indent
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Int

from uamp.certificates.certificate import Certificate
from uamp.cli import summary
from uamp.cli.inputs import read_given_data, read_given_noise, read_given_widths
from uamp.cli.parser import given
from uamp.errors import UampError, notice
from uamp.graphs.graph import Graph
from uamp.io.models.files import load_model
from uamp.io.user_files.nodes import choose_nodes
from uamp.io.user_files.reading import Inputs
from uamp.io.user_files.values import read_values
from uamp.models.model import Model
from uamp.moments.automatic import Automatic
from uamp.moments.propagation import MomentMethod, moment_method, propagate
from uamp.moments.result import Moments
from uamp.moments.sampling.method import Sampling
from uamp.moments.spot_check import DRAWS, spot_check
from uamp.noise.kinds import GivenNoise, IndependentNoise, RelativeNoise
from uamp.reporting.node_tables import node_table, row_columns, with_true_labels

SETTINGS = {"draws": "sampling", "seed": "sampling and auto", "tolerance": "auto"}
"""The flags that set up a moment method, and the methods that take each."""


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    data: Inputs
    noise: GivenNoise
    noise_in_words: str
    nodes: Int[np.ndarray, " chosen"] | None
    limits: dict[str, Any]
    """The keywords `below` and `above`, where they were given."""
    within: dict[str, np.ndarray] | None

    @classmethod
    def read(cls, options: Namespace) -> Self:
        """Read the inputs, printing each as it is understood so that an error has its context."""
        model = load_model(options.model, regression=options.regression)
        summary.show("model", f"{options.model}\n{indent(model.describe(), '  ')}")
        data = read_given_data(options, model)
        model = replace(model, class_names=data.class_names)
        noise, in_words = read_given_noise(options, data, model)
        if in_words:
            kind = "Gaussian and independent, " * isinstance(noise, IndependentNoise | RelativeNoise)
            summary.show("noise", kind + in_words.replace("noise std", "std"))
        nodes = options.nodes and choose_nodes(options.nodes, output_rows(model, data.graph), data.layout)
        stated = given(options, ["below", "above"]).items()
        limits = {side: _limit(side, text, model, data) for side, text in stated if text is not None}
        return cls(
            model, data, noise, in_words, nodes, limits, read_given_widths(options, data, model) or None
        )

    @property
    def stated_noise(self) -> GivenNoise | None:
        return self.noise if self.noise_in_words else None

    @property
    def output_names(self) -> Sequence[str]:
        """One logit speaks for the second class."""
        return (self.data.class_names or [])[-self.model.num_classes :]

    @cached_property
    def arguments(self) -> tuple[Model, Graph, np.ndarray, GivenNoise]:
        """With the features stacked."""
        stack = self.model.stack_on(self.data.graph)
        features = stack.matrix({name: each.features for name, each in self.data.inputs.items()})
        return self.model, self.data.graph, features, self.noise

    def checked_moments(self, method: MomentMethod, flag: str) -> Moments:
        """Print how accurate they are. `flag` is the option that chooses the method."""
        moments = propagate(*self.arguments, method=method, nodes=self.nodes)
        if isinstance(method, Sampling):
            accuracy = f"{method.draws:,} draws, seed {method.seed}"
        elif isinstance(method, Automatic):
            accuracy = f"{moments.draws:,} draws, seed {method.seed}, " * bool(moments.draws)
            accuracy += moments.error_in_words() or ""
        else:
            check = spot_check(*self.arguments, moments)
            against = f"{DRAWS:,} samples on {check.nodes} nodes"
            accuracy = f"off by {check.error:.2g} standard deviations from {against}"
            if moments.approximation:
                notice(moments.approximation)
            if check.far_off:
                notice(
                    f"the moments by {moments.method} are far off here, as approximations are on deep models "
                    f"and under strong noise, and so is what rests on them: use `{flag}=auto`"
                )
        summary.show("moments", f"{moments.method}, {accuracy}")
        return moments

    def table(
        self, moments: Moments, method: MomentMethod, certificate: Certificate | None = None
    ) -> pd.DataFrame:
        table = node_table(*self.arguments[:3], moments, certificate, seed=getattr(method, "seed", 0))
        return self._with_truth(table, moments.nodes)

    def named(self, table: pd.DataFrame) -> pd.DataFrame:
        """A result's own table, with names for its numbers and an empty cell for -1."""
        rows = table.pop(self.model.row_kind).to_numpy()
        classes = np.array([*(self.model.class_names or range(self.model.num_labels)), ""])
        names = {column: classes[table[column]] for column in table if column.endswith("label")}
        if "output" in table:
            names["output"] = np.array([*self.output_names, ""])[table["output"]]
        table = pd.DataFrame(row_columns(self.model, self.data.graph, rows)).join(table.assign(**names))
        return self._with_truth(table, rows)

    def _with_truth(self, table: pd.DataFrame, rows: Int[np.ndarray, " rows"]) -> pd.DataFrame:
        if self.data.labels.max() < 0 or self.data.labels[rows].max() < 0:
            return table
        return with_true_labels(table, self.data.labels[rows], self.data.class_names or [])


def chosen_moments(options: Namespace, other: object = None) -> MomentMethod:
    """A flag may be meant for the `other` method instead."""
    method, stated = moment_method(options.moments or "auto"), given(options, SETTINGS)
    settings = {name: value for name, value in stated.items() if hasattr(method, name)}
    if wrong := [name for name in stated if name not in settings and not hasattr(other, name)]:
        raise UampError(f"`{wrong[0]}=` is for {SETTINGS[wrong[0]]}, and not for {method.name}")
    return replace(method, **settings)


def _limit(side: str, text: str, model: Model, data: Inputs) -> Any:
    """In a file, an empty cell or a node without a row has no limit."""
    if os.path.exists(text):  # noqa: PTH110  Path.exists raises for a long text.
        values = read_values(text, output_rows(model, data.graph), model, data.layout)
        return np.where(np.isnan(values), -np.inf if side == "below" else np.inf, values)
    try:
        numbers = [float(word) for word in text.split(",")]
    except ValueError:
        raise UampError(f"`{side}={text}` is neither a number, nor one for each output, nor a file") from None
    if len(numbers) not in (1, model.num_classes):
        raise UampError(
            f"`{side}={text}` has {len(numbers)} numbers, and the model's outputs are {model.num_classes}: "
            "write decimals with a point"
        )
    return np.array([numbers]) if len(numbers) > 1 else numbers[0]


def output_rows(model: Model, graph: Graph) -> Graph:
    """What `--nodes` and files of values refer to: the rows of the output."""
    return graph if model.row_kind == "node" else Graph.from_edges([], model.num_rows(graph))
