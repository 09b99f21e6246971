"""Write the report on a model that the workflow trained, scored on the nodes that it was not trained on."""

from pathlib import Path

import numpy as np

from _job import run
from uamp.io.artifacts import load_arrays
from uamp.io.models.files import read_model
from uamp.io.stored_data import load_dataset, load_noise
from uamp.reporting.report.page import report


def main(dataset: Path, noise: Path, split: Path, model: Path, delta: float, out: Path) -> None:
    data, (gcn, _) = load_dataset(dataset), read_model(model)
    labels = np.where(load_arrays(split)["training"], -1, data.labels)
    problem = gcn, data.graph, data.features, load_noise(noise)
    report(*problem, out, labels, delta=delta, feature_names=data.feature_names, class_names=data.class_names)


if __name__ == "__main__":
    run(main)
