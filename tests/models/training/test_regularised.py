import json

import numpy as np
import pytest
from safetensors import safe_open
from scipy import optimize, special

import uamp
from oracle import random_case
from uamp.cli.main import main
from uamp.models.architectures.gcn import initial_gcn
from uamp.models.training import node_classifier
from uamp.models.training.early_stopping import best_until_stalled, hold_out

# Without edges, one convolution is logistic regression, whose optimum SciPy finds.
GRAPH, LABELS = uamp.Graph.from_edges([], 400), np.arange(400) % 2
SIGNS = 2 * LABELS - 1
FEATURES = np.random.default_rng(0).normal(size=(400, 2)) + SIGNS[:, None] * [1, 0.5] + 0.5


def fitted(labels=LABELS, **options):
    """The difference between the two classes' weights, and then that between their biases."""
    settings = {"convolutions": 1, "epochs": 400, "learning_rate": 0.02} | options
    (layer,) = uamp.train(GRAPH, FEATURES, labels, **settings).layers
    return np.vstack([layer.weight, layer.bias]) @ [-1, 1]


def logistic(p, features=FEATURES, shift=0):
    return np.logaddexp(0, shift - SIGNS * (features @ p[:2] + p[2])).mean()


def optimum(loss):
    return optimize.minimize(loss, np.ones(3)).x


def test_the_defaults_give_the_very_weights_of_the_plain_training():
    _, graph, features, _ = random_case(0).arguments
    labels, initial = np.arange(14) % 2, initial_gcn([features.shape[1], 16, 2], "relu", seed=0)
    plain = node_classifier.train(
        initial, graph, features, labels, labels >= 0, epochs=200, learning_rate=0.01
    )
    for ours, expected in zip(uamp.train(graph, features, labels).layers, plain.layers, strict=True):
        np.testing.assert_array_equal(ours.weight, expected.weight)
        np.testing.assert_array_equal(ours.bias, expected.bias)


def test_weight_decay_finds_the_ridge_optimum_and_leaves_the_bias_free():
    # The two classes' weights end as p / 2 and -p / 2.
    expected = optimum(lambda p: logistic(p) + 0.3 / 4 * p[:2] @ p[:2])
    np.testing.assert_allclose(fitted(weight_decay=0.3), expected, atol=1e-3)


def test_the_loss_on_the_bound_finds_the_optimum_against_the_worst_attack():
    expected = optimum(lambda p: 0.4 * logistic(p) + 0.6 * logistic(p, shift=0.7 * np.linalg.norm(p[:2])))
    np.testing.assert_allclose(fitted(radius=0.7, bound_share=0.6), expected, atol=1e-3)


def test_training_under_noise_minimises_the_expected_loss():
    points, weights = special.roots_hermitenorm(20)
    expected = optimum(
        lambda p: np.average(
            [logistic(p, shift=2 * np.linalg.norm(p[:2]) * z) for z in points], weights=weights
        )
    )
    np.testing.assert_allclose(fitted(noise=uamp.IndependentNoise(2)), expected, atol=0.05)


def test_dropout_minimises_the_mean_loss_over_all_masks():
    masks, chances = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) / 0.7, [0.09, 0.21, 0.21, 0.49]
    expected = optimum(lambda p: np.dot(chances, [logistic(p, FEATURES * mask) for mask in masks]))
    np.testing.assert_allclose(fitted(dropout=0.3), expected, atol=0.05)


def test_dropout_reaches_the_hidden_units_too():
    # With zero features, the first layer's mask has nothing to drop.
    problem, options = (
        (GRAPH, np.zeros((400, 1)), np.arange(400) % 3 == 0),
        {"activation": "sigmoid", "epochs": 3},
    )
    without, dropped = (uamp.train(*problem, **options, dropout=rate).layers[1].weight for rate in (0, 0.9))
    assert abs(without - dropped).max() > 1e-3


def test_early_stopping_keeps_the_least_loss_and_reads_no_further_than_its_patience():
    losses = iter([5, 3, 4, 4, 2, 2, 6, 7, 1])
    assert best_until_stalled(losses, float, patience=3) == 2
    assert list(losses) == [1]


def test_early_stopping_ends_before_random_labels_are_learnt_by_heart():
    features = np.random.default_rng(1).normal(size=(400, 400))
    model = uamp.train(
        GRAPH, features, LABELS, convolutions=1, epochs=10**9, patience=3, validation_share=0.5
    )
    assert np.mean(model(GRAPH, features).argmax(axis=1) == LABELS) < 0.8


def test_early_stopping_sees_no_label_outside_the_given_nodes():
    others = np.where(np.arange(400) < 100, LABELS, 1 - LABELS)
    options = {"nodes": np.arange(100), "patience": 5}
    np.testing.assert_array_equal(fitted(**options), fitted(others, **options))


def test_the_validation_nodes_are_a_share_of_the_given_ones_and_spare_a_rare_class():
    nodes, labels = np.arange(5, 15), (np.arange(20) == 7).astype(int)
    for seed in range(10):
        kept, validation = hold_out(nodes, labels, 0.8, seed=seed)
        assert (len(validation), 7 in kept, sorted([*kept, *validation])) == (8, True, list(nodes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_decay": -1}, "weight_decay=` must be one number, zero or larger"),
        ({"dropout": 1}, "at least 0 and below 1"),
        ({"dropout": "0.5"}, "at least 0 and below 1"),
        ({"noise": 0.1}, "must be a noise object"),
        ({"noise": uamp.EdgeNoise(0.1)}, "not EdgeNoise"),
        ({"noise": uamp.IndependentNoise([1, 2, 3])}, "has shape"),
        ({"radius": np.inf}, "must be finite"),
        ({"radius": 1, "convolutions": 3}, "one or two convolutions"),
        ({"radius": 1, "activation": "tanh"}, "relu or leaky_relu, not tanh"),
        ({"radius": 1, "bound_share": 0}, "above 0 and at most 1"),
        ({"bound_share": 0.5}, "without a positive `radius=`"),
        ({"patience": 0}, "whole number of at least 1"),
        ({"validation_share": 0.1}, "`patience=` turns on"),
        ({"patience": 1, "validation_share": np.nan}, "above 0 and below 1"),
        ({"patience": 1, "validation_share": 1e-4}, "leaves none to validate on"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        uamp.train(GRAPH, FEATURES, LABELS, **options)


def test_the_command_passes_every_option_to_the_library_and_records_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges = [[0, 1], [1, 0], [2, 4], [4, 2]]
    for name, array in zip("efl", (edges, FEATURES, LABELS), strict=True):
        np.save(name, array)
    options = {"weight_decay": 0.1, "dropout": 0.2, "radius": 0.3, "bound_share": 0.4}
    options |= {"patience": 2, "validation_share": 0.5, "epochs": 5, "seed": 3}
    data = "--edges e.npy --features f.npy --labels l.npy"
    command = f"train {data} --test-share 0 --noise-kind laplace".split()
    main([*command, "--noise-std=0.6", *(f"--{name.replace('_', '-')}={options[name]}" for name in options)])

    expected = uamp.train(
        uamp.Graph.from_edges(edges, 400), FEATURES, LABELS, noise=uamp.LaplaceNoise(0.6), **options
    )
    np.testing.assert_array_equal(
        uamp.load_model("model.safetensors").layers[0].weight, expected.layers[0].weight
    )
    with safe_open("model.safetensors", "numpy") as file:
        recorded = json.loads(file.metadata()["record"])["settings"]
    assert recorded.items() >= (options | {"noise": "laplace noise std 0.6"}).items()
    with pytest.raises(SystemExit, match="--noise-kind needs --noise-std"):
        main([*command, "--out", "other.safetensors"])
