"""The generated data behind `uamp report --example`."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from uamp.graphs.dataset import Dataset
from uamp.graphs.graph import Graph

STATIONS = 300
REACH = 0.075  # Stations that lie closer in the unit square are neighbours.
CLASSES = ["clear", "fog", "rain"]
FEATURES = ["temperature", "humidity", "pressure", "wind", "visibility", "sunshine"]
USUAL_READINGS = np.array([[0.5, -1, 1, 0, 1, 1], [-0.5, 1, 0.5, -1, -1, -0.5], [0, 1, -1, 1, 0, -1]])
NOISE_STD = np.array([0.05, 0.3, 0.05, 0.4, 0.15, 0.1])


def sensor_network() -> Dataset:
    """Stations in patches of three kinds of weather, with readings in standard units."""
    rng = np.random.default_rng(0)
    places, patches = rng.random((STATIONS, 2)), rng.random((3 * len(CLASSES), 2))
    labels = KDTree(patches).query(places)[1] % len(CLASSES)
    pairs = KDTree(places).query_pairs(REACH, output_type="ndarray")
    graph = Graph.from_edges(np.vstack([pairs, pairs[:, ::-1]]), STATIONS)
    readings = 0.6 * USUAL_READINGS[labels] + 0.7 * rng.normal(size=(STATIONS, len(FEATURES)))
    names = np.array([f"S{number}" for number in range(STATIONS)], object)
    return Dataset(replace(graph, names=names), readings, labels, feature_names=FEATURES, class_names=CLASSES)
