"""The noise that the flags describe."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from uamp.errors import UampError
from uamp.graphs.dataset import Dataset
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.noise import read_noise
from uamp.noise.edges import EdgeNoise
from uamp.noise.imputation import impute
from uamp.noise.kinds import IndependentNoise, Noise
from uamp.noise.other_kinds import FlipNoise, LaplaceNoise, UniformNoise

WITH_STD: dict[str, Callable[[np.ndarray], Noise]] = {
    "gaussian": IndependentNoise,
    "laplace": LaplaceNoise,
    "uniform": lambda std: UniformNoise(3**0.5 * std),
}


def read_given_noise(options: Namespace, data: Dataset, layout: Layout) -> tuple[Dataset, Noise, str]:
    """The data with any missing features filled in, the noise, and the noise in words."""
    if options.noise_flip:
        if options.missing or options.noise_kind:
            raise UampError("`noise_flip=` is for bits, and combines with no other noise on the features")
        noise: Noise = FlipNoise(options.noise_flip[0], delete=options.noise_flip[-1])
        words = [f"bit flips with probability {_listed(options.noise_flip)}"]
    else:
        data, noise, words = _noise_with_std(options, data, layout)
    if options.noise_edges:
        edges = EdgeNoise(options.noise_edges[0], add=sum(options.noise_edges[1:]), directed=options.directed)
        noise = edges + noise if words else edges
        words.append(f"edges changed with probability {_listed(options.noise_edges)}")
    return data, noise, ", ".join(words)


def _noise_with_std(options: Namespace, data: Dataset, layout: Layout) -> tuple[Dataset, Noise, list[str]]:
    kind, relative = options.noise_kind or "gaussian", options.noise_relative is not None
    level, holes = options.noise_relative if relative else options.noise_std, np.isnan(data.features).sum()
    words = [f"{'relative ' * relative}{f'{kind} ' * (kind != 'gaussian')}noise std {level}"] if level else []
    if options.missing:
        features, imputed = impute(data.features)
        data = replace(data, features=features)
    std = read_noise(level or 0, data, relative=relative, **vars(layout)).std
    if options.missing:
        std, words = np.hypot(std, imputed.std), [*words, f"{holes:,} imputed entries"]
    return data, WITH_STD[kind](std), words


def _listed(numbers: list[float]) -> str:
    return " and ".join(f"{number:g}" for number in numbers)
