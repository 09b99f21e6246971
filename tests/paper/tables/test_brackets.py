import numpy as np
import pytest

from uamp.io.artifacts import make_record, save_arrays
from uamp.paper.figures.certified_accuracy import certified_accuracy_figure
from uamp.paper.tables.brackets import load_brackets
from uamp.paper.tables.rows import certificate_rows

METHODS = ["theorem1", "node-lipschitz", "linear"]
MODEL = {"dataset": "cora", "layers": 2, "activation": "relu"}


def brackets(folder, linear, attack):
    """Of five test nodes the last is misclassified, and smoothing votes wrongly on the first."""
    paths = [folder / name for name in ("certificates.npz", "cohen.npz", "attack.npz", "tuned.npz")]
    nodes = {"nodes": np.arange(1, 6), "true_label": np.zeros(5, int), "label": np.array([0, 0, 0, 0, 1])}
    record = make_record({"delta": 0.05, "seed": 0}, model=MODEL, seconds=dict.fromkeys(METHODS, 1))
    save_arrays(paths[0], record, nodes | dict.fromkeys(METHODS, np.array(linear)))
    votes = {"label": np.array([0, 1, 0, 0, 0, 0]), "radius": np.full(6, 3.0)}
    save_arrays(paths[1], make_record({"sigma": 0.1}, seconds=2), votes)
    tuned = {
        "nodes": nodes["nodes"],
        "label": np.array([0, -1, 1, 0, 1]),
        "radius": np.array([6.0, 0, 6, 6, 6]),
    }
    save_arrays(paths[3], make_record({"sigma": 2}, seconds=2), tuned)
    save_arrays(paths[2], make_record({}, seconds=3), {"radius": np.array(attack)})
    return load_brackets(*([path] for path in paths))


def test_a_table_and_a_curve_counted_by_hand(tmp_path):
    loaded = brackets(tmp_path, [1, 0, 3.5, np.inf, 9], [2, 2, 4, np.inf, 9])
    rows = {row["method"]: row for row in certificate_rows(loaded)}
    columns = [
        "correct_nodes",
        "flipped_nodes",
        "certified",
        "infinite",
        "mean_radius",
        "median_over_attack",
        "above_attack",
    ]
    assert [rows["linear"][column] for column in columns] == [4, 3, 0.75, 1, 1.5, 0.5, 0]
    assert [rows["cohen"][column] for column in columns] == [4, 3, 0.75, 0, 2, 0.75, 1]
    losses = ["mean_radius", "sigma", "accuracy", "accuracy_loss"]
    assert [rows["cohen-tuned"][column] for column in losses] == pytest.approx([2, 2, 0.4, 0.4])
    assert [rows["cohen"][column] for column in losses] == pytest.approx([2, 0.1, 0.8, 0])
    (axes,) = certified_accuracy_figure(loaded).axes
    sizes, accuracy = next(line for line in axes.lines if "linear" in line.get_label()).get_data()
    assert np.interp([0.9, 2, 5], sizes, accuracy) == pytest.approx([0.6, 0.4, 0.2])


def test_a_model_that_nothing_flips_has_no_mean_and_still_a_figure(tmp_path):
    loaded = brackets(tmp_path, [np.inf] * 5, [np.inf] * 5)
    assert np.isnan([row["mean_radius"] for row in certificate_rows(loaded)]).all()
    assert len(certified_accuracy_figure(loaded).axes[0].lines) == 6


def test_a_proof_above_the_attack_is_an_error_even_on_a_misclassified_node(tmp_path):
    with pytest.raises(
        ValueError, match=r"unsound certificate: .* proves 9\.5 for node 5, but .* flips it at 9\.0"
    ):
        brackets(tmp_path, [1, 0, 3, 1, 9.5], [2, 2, 4, np.inf, 9])
