"""One model's certified radii (lower bounds) and attack radii (upper bounds), on the same test nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from uamp.errors import UampError
from uamp.io.artifacts import Record, load_arrays, load_record


@dataclass(frozen=True, eq=False)
class Bracket:
    record: Record
    correct: Bool[np.ndarray, " nodes"]
    """Whether the model's label without noise is the true one."""
    radii: dict[str, Float[np.ndarray, " nodes"]]
    """The radii by method, `attack` included. Zero where the method's classifier has the wrong label."""
    seconds: dict[str, float]
    accuracies: dict[str, float]
    """The accuracy of each method's classifier: the model, or for smoothing its majority vote."""
    sigmas: dict[str, float]
    """The standard deviation of each smoothing method's noise."""


def load_brackets(
    certificates: Sequence[Path], cohen: Sequence[Path], attacks: Sequence[Path], tuned: Sequence[Path] = ()
) -> list[Bracket]:
    columns = [certificates, cohen, attacks, *([tuned] if tuned else [])]
    return [_load(*paths) for paths in zip(*columns, strict=True)]


def _load(certificates: Path, cohen: Path, attack: Path, tuned: Path | None = None) -> Bracket:
    certified, attacked = load_arrays(certificates), load_arrays(attack)
    nodes, true_label = certified["nodes"], certified["true_label"]
    if (above := certified["linear"] > attacked["radius"]).any():
        first = above.argmax()
        raise UampError(
            f"unsound certificate: {certificates} proves {certified['linear'][first]} "
            f"for node {nodes[first]}, but {attack} flips it at {attacked['radius'][first]}"
        )
    correct = certified["label"] == true_label
    radii = {
        method: np.where(correct, certified[method], 0) for method in ("theorem1", "node-lipschitz", "linear")
    }
    record = load_record(certificates)
    seconds = record["seconds"] | {"attack": load_record(attack)["seconds"]}
    accuracies, sigmas = dict.fromkeys([*radii, "attack"], float(correct.mean())), {}
    for method, path in ({"cohen": cohen} | ({"cohen-tuned": tuned} if tuned else {})).items():
        vote, about = load_arrays(path), load_record(path)
        rows = slice(None) if "nodes" in vote else nodes  # The paper's smoothing covers the whole graph.
        right = vote["label"][rows] == true_label
        radii[method], accuracies[method] = np.where(right, vote["radius"][rows], 0), float(right.mean())
        seconds[method], sigmas[method] = about["seconds"], about["settings"]["sigma"]
    radii["attack"] = np.where(correct, attacked["radius"], 0)
    return Bracket(record, correct, radii, seconds, accuracies, sigmas)
