import numpy as np
import pytest

import uamp
from uamp.graphs.dataset import Dataset
from uamp.io.artifacts import make_record, save_arrays
from uamp.paper.figures.robust_training import robust_training_figure
from uamp.paper.models.robust_training import RECIPES, certify_recipe
from uamp.paper.tables.robust_training import load_curves, robust_training_table


def test_only_nodes_that_are_right_and_beyond_a_radius_count_in_the_table_and_the_figure(tmp_path):
    arrays = {
        "true_label": [0, 1, 1, 0],
        "methods": ["linear", "cohen-tuned", "cohen-half"],
        "label": [[0, 1, 1, 1], [0, -1, 1, 1], [0, 1, 1, 1]],
        "radius": [[0.5, 0.7, 1.2, 9], [0.6, 0, 0.2, 1], [0.3, 0.3, 0.3, 0.3]],
    }
    record = make_record({}, recipe="bound", sigmas={"cohen-tuned": 0.5, "cohen-half": 0.25})
    save_arrays(tmp_path / "bound.npz", record, arrays)
    curves = load_curves([tmp_path / "bound.npz"])
    table = robust_training_table(curves)[["sigma", "clean_accuracy", "mean_radius", "certified_at_0.5"]]
    np.testing.assert_allclose(
        table, [[np.nan, 0.75, 0.6, 0.5], [0.5, 0.5, 0.2, 0.25], [0.25, 0.75, 0.225, 0]]
    )
    panels = robust_training_figure("cora", curves).axes
    assert [[line.get_ydata()[0] for line in axes.lines] for axes in panels] == [[0.75], [0.5, 0.75]]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
def test_neither_the_model_nor_the_sigma_depends_on_the_test_labels(recipe):
    labels, training = np.arange(60) % 2, np.arange(60) < 30
    features = np.random.default_rng(0).normal(size=(60, 2)) + 4 * labels[:, None]
    graph = uamp.Graph.from_edges([[node, node + 2] for node in range(58)], 60)
    settings = {"delta": 0.05, "selection_draws": 10, "draws": 100, "tuning_draws": 100, "least_kept": 0.75}
    (first, first_sigmas), (second, second_sigmas) = (
        certify_recipe(recipe, Dataset(graph, features, given), training, **settings, seed=0)
        for given in (labels, np.where(training, labels, 1 - labels))
    )
    assert first_sigmas == second_sigmas
    for method, certificate in first.items():
        assert certificate.nodes.tolist() == list(range(30, 60))
        assert np.mean(certificate.label == labels[30:]) > 0.7
        np.testing.assert_array_equal(certificate.radius, second[method].radius)
