"""The workflow's trained classifiers, each with the mask of the graphs that it saw."""

from pathlib import Path

import numpy as np
from jaxtyping import Bool

from uamp.io.artifacts import Record, load_arrays, load_record, save_arrays
from uamp.models.graph_level.lecture import KINDS, LectureModel


def save_trained(
    model: LectureModel, training: Bool[np.ndarray, " graphs"], path: Path, record: Record
) -> None:
    save_arrays(path, record, model.weights | {"training": training})


def load_trained(path: Path) -> tuple[LectureModel, Bool[np.ndarray, " graphs"], Record]:
    weights, record = load_arrays(path), load_record(path)
    training = weights.pop("training")
    return KINDS[record["model"]["model"]](weights, {}, record["model"]["layers"]), training, record
