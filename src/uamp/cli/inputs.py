"""The data and the noise that the flags describe."""

import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable, Collection
from dataclasses import fields, replace

import numpy as np

from uamp.cli import summary
from uamp.cli.flags import one_or_two_numbers
from uamp.cli.parser import ON_FEATURES, WITHIN, given
from uamp.errors import UampError
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.noise import deviations
from uamp.io.user_files.reading import Inputs, inputs_of, read_inputs
from uamp.io.user_files.tables.numbers import is_number
from uamp.models.model import Model
from uamp.noise.edges import EdgeNoise
from uamp.noise.imputation import impute
from uamp.noise.kinds import GivenNoise, IndependentNoise, Noise, RelativeNoise, nonnegative_array
from uamp.noise.other_kinds import FlipNoise, LaplaceNoise, UniformNoise

WITH_STD: dict[str, Callable[[np.ndarray], Noise]] = {
    "gaussian": IndependentNoise,
    "laplace": LaplaceNoise,
    "uniform": lambda std: UniformNoise(3**0.5 * std),
}


def by_input(options: Namespace, flag: str, names: Collection[str]) -> dict[str, str]:
    """The values of a flag that takes NAME=VALUE, or with one input just the value."""
    values: dict[str, str] = {}
    listed = ", ".join(names)
    for text in getattr(options, flag) or []:
        name, is_named, value = text.partition("=")
        # Path.exists raises for a long text.
        if is_named and not os.path.exists(text):  # noqa: PTH110
            if name in values:
                raise UampError(f"`{flag}=` has the input {name} twice")
            if name in names:
                values[name] = value
                continue
            if len(names) > 1 or os.path.exists(value) or is_number(value):  # noqa: PTH110
                raise UampError(f"`{flag}=` cannot have {name!r}, because the model's inputs are {listed}")
        if len(names) > 1:
            raise UampError(
                f"this model has the inputs {listed}: say which is meant, as in `{flag}=NAME={text}`"
            )
        values = dict.fromkeys(names, text)
    return values


def read_given_data(options: Namespace, model: Model | None = None, *, shown: bool = True) -> Inputs:
    names = inputs_of(model)
    features = by_input(options, "features", names)
    if absent := [name for name in names if name not in features]:
        raise UampError(f"the model's input {absent[0]} is missing: give `features={absent[0]}=FILE`")
    layout, (drop, _) = given(options, (field.name for field in fields(Layout))), _edge_noise(options)
    file = drop if isinstance(drop, str) else None
    data = read_inputs(
        options.edges, features, options.labels, options.undirected, model, options.classes, layout, file
    )
    if shown:
        summary.show_data(data.graph, data.labels, data.inputs)
    return data


def read_given_noise(options: Namespace, data: Inputs, model: Model | None = None) -> tuple[GivenNoise, str]:
    """The noise, and that in words. Missing features are filled in, in `data`."""
    kinds, words = inputs_of(model), []
    noises: dict[str, Noise] = {}
    stated = {flag: by_input(options, flag, kinds) for flag in ON_FEATURES}
    if options.noise_kind and stated["noise_flip"] and not (stated["noise_std"] or stated["noise_relative"]):
        raise UampError("`noise_flip=` is for bits, and combines with no other noise on the features")
    for name, kind in kinds.items():
        own = {flag: values[name] for flag, values in stated.items() if name in values}
        if len(own) > 1:
            raise UampError(f"the input {name} takes one of {' and '.join(f'`{flag}=`' for flag in own)}")
        noise, said = _on_features(options, own, data, name, of_edges=kind == "edge")
        noises |= {name: noise} if said else {}
        words += [part + f" on {name}" * (len(kinds) > 1) for part in said]
    on_features: GivenNoise = noises if len(kinds) > 1 else noise
    drop, add = _edge_noise(options)
    if drop is not None:
        chance = data.edges.probabilities(drop, data.layout) if isinstance(drop, str) else drop
        edges = EdgeNoise(chance, add=add, directed=options.directed)
        on_features = edges + on_features if words else edges
        words.append(f"edges changed with probability {drop}" + f" and {add:g}" * bool(add))
    return on_features, ", ".join(words)


def read_given_widths(options: Namespace, data: Inputs, model: Model) -> dict[str, np.ndarray]:
    """The half widths of the inputs that have some."""
    kinds, widths = inputs_of(model), {}
    for flag in given(options, WITHIN):
        for name, text in by_input(options, flag, kinds).items():
            if name in widths:
                raise UampError(f"the input {name} takes one of `within=` and `within_relative=`")
            own, edges = data.inputs[name], data.edges if kinds[name] == "edge" else None
            width = nonnegative_array(deviations(text, own, data.layout, edges), f"`{flag}=`")
            unit = np.abs(own.features) if flag == "within_relative" else np.ones_like(own.features)
            widths[name] = width * unit
    return widths


def _edge_noise(options: Namespace) -> tuple[float | str | None, float]:
    """The probability that an edge is missing, or a file of them, and the probability that one is added."""
    if (text := options.noise_edges) is None or os.path.exists(text):  # noqa: PTH110
        return text, 0
    file, _, add = text.rpartition(",")
    if os.path.exists(file):  # noqa: PTH110
        return file, _numbers(add, "noise_edges")[0]
    drop, *added = _numbers(text, "noise_edges", "a file, ")
    return drop, sum(added)


def _on_features(
    options: Namespace, stated: dict[str, str], data: Inputs, name: str, *, of_edges: bool
) -> tuple[Noise, list[str]]:
    own, level = data.inputs[name], next(iter(stated.values()), None)
    holes = np.isnan(own.features).sum()
    if level and "noise_flip" in stated:
        if options.missing and (holes or len(data.inputs) == 1):
            raise UampError("`noise_flip=` is for bits, and combines with no other noise on the features")
        chances = _numbers(level, "noise_flip")
        listed = " and ".join(f"{chance:g}" for chance in chances)
        return FlipNoise(chances[0], delete=chances[-1]), [f"bit flips with probability {listed}"]
    kind, relative = options.noise_kind or "gaussian", "noise_relative" in stated
    words = [f"{'relative ' * relative}{f'{kind} ' * (kind != 'gaussian')}noise std {level}"] if level else []
    if options.missing:
        features, imputed = impute(own.features)
        data.inputs[name] = own = replace(own, features=features)
    std = IndependentNoise(deviations(level or 0, own, data.layout, data.edges if of_edges else None)).std
    if relative and kind == "gaussian" and not options.missing:
        return RelativeNoise(std), words
    std = std * np.abs(own.features) if relative else std
    if options.missing:
        std, words = np.hypot(std, imputed.std), [*words, f"{holes:,} imputed entries"]
    return WITH_STD[kind](std), words


def _numbers(text: str, flag: str, other: str = "") -> list[float]:
    try:
        return one_or_two_numbers(text)
    except ArgumentTypeError:
        raise UampError(
            f"`{flag}=` takes {other}one number, or two with a comma between, not {text!r}"
        ) from None
