import numpy as np
import pandas as pd
import pytest

import uamp

GRAPH = uamp.Graph.from_edges([[0, 1], [1, 2]], 3)
MODEL = uamp.GCN.from_weights([(np.ones((2, 4)), None), (np.eye(4, 2), None)])
FEATURES = np.ones((3, 2))
NOISE = uamp.IndependentNoise(0.1)
NEGATIVE_EDGE = uamp.Graph.from_edges([[0, 1]], 3, [-0.5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 3]], 3), "node 3, which does not exist: the nodes are 0 to 2"),
        (([[-1, 0]], 3), "node -1, which does not exist"),
        (([[0, 1.5]], 3), r"whole node numbers, but entry \[0, 1\] is 1.5"),
        (([[0, 1, 2], [1, 2, 0]], 3), r"shape \(m, 2\).*from_edge_index"),
        (([[0, 1], [2]], 3), "rectangular"),
        (([["a", "b"]], 3), "real numbers"),
        (([[0, 1]], 0), "num_nodes must be a whole number of at least 1"),
        (([[0, 1]], 3, [1, 2]), r"edge weights must have shape \(1,\)"),
        (([[0, 1]], 3, [np.inf]), "edge weights must be finite"),
    ],
)
def test_a_bad_graph_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        uamp.Graph.from_edges(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "at least one convolution"),
        (([np.eye(2)],), "layer 0 must be a pair"),
        (([(np.eye(2, 4), np.zeros(2))],), r"layer 0 needs.*not \(2, 4\) and \(2,\)"),
        (([(np.eye(2, 4), None), (np.eye(3), None)],), "layer 0 gives 4 channels, but layer 1 takes 3"),
        (([([[np.nan]], None)],), "the weight of layer 0 must be finite"),
        (([(np.eye(2), None)], "mish"), "unknown activation 'mish': choose from relu, gelu, tanh, sigmoid"),
    ],
)
def test_a_bad_model_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        uamp.GCN.from_weights(*arguments)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: uamp.IndependentNoise(-0.1), "noise std must be zero or positive, but it is -0.1"),
        (lambda: uamp.IndependentNoise([0.1, np.nan]), r"noise std must be finite, but entry \[1\] is nan"),
        (lambda: uamp.CorrelatedNoise([1, 2]), "square matrix"),
        (lambda: uamp.CorrelatedNoise([[1, 0], [0.5, 1]]), "symmetric"),
        (
            lambda: uamp.CorrelatedNoise([np.eye(2), [[1, 2], [2, 1]]]),
            "semidefinite, and that of node 1 is not",
        ),
        (lambda: uamp.CorrelatedNoise(np.diag([1e6, -1])), "variances must be zero or positive"),
        (
            lambda: uamp.GraphCoupledNoise(np.eye(2), coupling=-1),
            "coupling must be one number, zero or larger",
        ),
        (lambda: uamp.CorrelatedNoise([[1e6, 0, 0], [0, 1, 2], [0, 2, 1]]), "positive semidefinite"),
        (lambda: uamp.CorrelatedNoise([[1, 1e-9], [1e-9, 0]]), "zero beside a zero variance"),
        (lambda: uamp.Sampling(draws=1), "draws must be a whole number of at least 2"),
        (lambda: uamp.Expansion(layout="banded"), "unknown layout"),
        (lambda: uamp.Theorem1(moments="t3"), "unknown moment method 't3'"),
        (lambda: uamp.NodeLipschitz(moments="t3"), "unknown moment method 't3'"),
        (lambda: uamp.Linear(norm=3), "norm must be 0, 1, 2 or numpy.inf, not 3"),
        (lambda: uamp.Linear(mask=[0, 2]), r"mask must be True or False everywhere, but entry \[1\] is 2"),
    ],
)
def test_bad_noise_and_settings_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("analysis", [uamp.propagate, uamp.certify])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": np.ones((2, 3))}, "the graph has 3 nodes and the model takes 2 features"),
        ({"features": [[1, 1], [1, np.nan], [1, 1]]}, r"features must be finite, but entry \[1, 1\] is nan"),
        ({"features": FEATURES * 1j}, "real numbers"),
        ({"noise": uamp.IndependentNoise(np.ones(3))}, r"noise std has shape \(3,\)"),
        ({"noise": uamp.CorrelatedNoise(np.eye(3))}, r"noise cov has shape \(3, 3\)"),
        ({"noise": 0.1}, "noise must be a noise object"),
        ({"graph": [[0, 1]]}, "graph must come from uamp.Graph.from_edges"),
        ({"graph": uamp.Graph.from_edges([[0, 1]], 3, [-2])}, "give node 1 the degree -1"),
        ({"graph": NEGATIVE_EDGE, "noise": uamp.GraphCoupledNoise(np.eye(2), coupling=1)}, "couple noise"),
        ({"nodes": [3]}, "node 3, which does not exist"),
        ({"nodes": np.array([0, 1, 1], np.uint8)}, "make it boolean"),
        ({"nodes": {0, 1}}, "array or list of real numbers, and this set is not"),
        ({"features": np.ma.masked_equal(np.eye(3, 2), 1)}, r"entry \[0, 0\] is nan"),
        ({"nodes": []}, "at least one node"),
        ({"nodes": [True, False]}, r"mask of nodes must have shape \(3,\)"),
        ({"method": "magic"}, "unknown .* 'magic': choose from"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(analysis, change, message):
    arguments = {"model": MODEL, "graph": GRAPH, "features": FEATURES, "noise": NOISE} | change
    with pytest.raises(ValueError, match=message) as refusal:
        analysis(**arguments)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("delta", [0, 1, -0.1, np.nan, "0.05"])
def test_a_delta_outside_the_unit_interval_is_refused(delta):
    with pytest.raises(ValueError, match="delta must lie strictly between 0 and 1"):
        uamp.certify(MODEL, GRAPH, FEATURES, NOISE, delta=delta)
    with pytest.raises(ValueError, match="delta must lie strictly between 0 and 1"):
        uamp.smooth(MODEL, GRAPH, FEATURES, sigma=1, delta=delta)


@pytest.mark.parametrize(
    ("options", "features", "message"),
    [
        ({"norm": "max"}, 2, "norm must be 0, 1, 2 or numpy.inf, not 'max'"),
        ({"mask": np.ones((2, 3), bool)}, 2, r"mask has shape \(2, 3\), but it needs"),
        ({"mask": [True, False, True]}, 3, r"could mean nodes or features here: give it the shape \(3, 1\)"),
    ],
)
def test_a_bad_attacker_is_refused(options, features, message):
    arguments = uamp.GCN.from_weights([(np.eye(features), None)]), GRAPH, np.ones((3, features))
    with pytest.raises(ValueError, match=message):
        uamp.certify(*arguments, NOISE, method=uamp.Linear(**options))
    with pytest.raises(ValueError, match=message):
        uamp.attack(*arguments, **options)


@pytest.mark.parametrize(
    ("options", "noise", "message"),
    [
        ({"method": "ptpe"}, NOISE, "GB: ask for fewer nodes"),
        ({"covariance": "full", "method": "sampling"}, NOISE, "GB: ask for fewer nodes"),
        ({}, uamp.GraphCoupledNoise(np.eye(2), coupling=1), "limited to 10,000 nodes"),
    ],
)
def test_work_beyond_any_machines_memory_is_refused_before_it_starts(options, noise, message):
    leaves = np.arange(1, 1_000_000)
    spokes = np.column_stack([leaves, 0 * leaves])
    star = uamp.Graph.from_edges(np.vstack([spokes, spokes[:, ::-1]]), 1_000_000)
    with pytest.raises(ValueError, match=message):
        uamp.propagate(MODEL, star, np.ones((1_000_000, 2)), noise, **options)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("analysis", [uamp.propagate, uamp.certify])
@pytest.mark.parametrize(("features", "std"), [(1, 1e200), (1e308, 1)])
def test_an_overflow_is_an_error_and_not_a_nan(analysis, features, std):
    with pytest.raises(ValueError, match="overflow: scale down"):
        analysis(MODEL, GRAPH, features * FEATURES, uamp.IndependentNoise(std))


def test_a_data_frame_of_mixed_columns_and_a_std_for_each_node_are_ordinary_input():
    frame = pd.DataFrame({"age": [0.5, 1, 2], "member": [True, False, True]})
    given = uamp.propagate(MODEL, GRAPH, frame, uamp.IndependentNoise([[1], [2], [3]]))
    plain = uamp.propagate(
        MODEL, GRAPH, [[0.5, 1], [1, 0], [2, 1]], uamp.IndependentNoise([[1, 1], [2, 2], [3, 3]])
    )
    assert np.array_equal(given.node_cov, plain.node_cov)
