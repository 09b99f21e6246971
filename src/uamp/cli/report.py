"""`uamp report`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from uamp.cli import summary
from uamp.cli.outputs import check_outputs
from uamp.cli.parser import given
from uamp.cli.problem import Problem
from uamp.datasets.example import NOISE_STD, sensor_network
from uamp.graphs.dataset import UNLABELLED
from uamp.models.training.train import train
from uamp.noise.kinds import IndependentNoise
from uamp.reporting.report.page import report


def run(options: Namespace) -> None:
    check_outputs(options, out=[".html", ".htm"])
    arguments = _example() if options.example else _from_files(options)
    arguments |= given(options, ["delta", "limits", "calibration", "deletions", "title", "seconds"])
    report(path=options.out, norm=options.norm and float(options.norm), **arguments)
    summary.show("wrote", f"{options.out}, to open in a browser")


def _from_files(options: Namespace) -> dict[str, Any]:
    problem = Problem.read(options)
    data, files = problem.data, ", ".join(Path(each).name for each in options.features)
    return dict(zip(["model", "graph", "features", "noise"], problem.arguments, strict=True)) | {
        "labels": data.labels if data.labels.max() >= 0 else None,
        "nodes": problem.nodes,
        "feature_names": {name: each.feature_names for name, each in data.inputs.items()},
        "within": problem.within,
        "title": f"What the noise does to {Path(options.model).name} on {files}",
        **problem.limits,
    }


def _example() -> dict[str, Any]:
    data = sensor_network()
    summary.show("example", "generated readings of weather stations, whose sensors are noisy")
    summary.show_data(data.graph, data.labels, {"x": data})
    training = np.arange(data.graph.num_nodes) % 3 == 0
    model = train(data.graph, data.features, data.labels, nodes=training, weight_decay=0.005)
    summary.show("model", f"trained on a third of the stations, and scored on the others\n{model.describe()}")
    labels = np.where(training, UNLABELLED, data.labels)
    return vars(data) | {
        "model": model,
        "noise": IndependentNoise(NOISE_STD),
        "labels": labels,
        "title": "What the noise does to a model of weather stations",
        "deletions": 0,  # Compiling their kernels would make a first run half as long again.
    }
