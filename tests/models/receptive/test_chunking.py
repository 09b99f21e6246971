"""A memory budget changes how work is divided, and no result."""

from dataclasses import replace

import numpy as np
import pytest

import uamp
from oracle import EXPANSIONS, NOISES, assert_close, node_blocks, random_case
from uamp.activations import activation_of
from uamp.certificates.linear import method as linear
from uamp.models.architectures.layers import Layer
from uamp.moments.expansions import chunking as chunked_walk
from uamp.moments.expansions.chunking import ChunkedExpansion
from uamp.moments.expansions.pieces import InPieces


@pytest.fixture
def spy(monkeypatch):
    """Count the calls of a method."""

    def watch(owner, name):
        calls, method = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: calls.append(1) or method(*given, **named))
        return calls

    return watch


def with_hub(case):
    nodes = len(case.features)
    spokes = np.column_stack([np.arange(1, nodes), np.zeros(nodes - 1, int)])
    edges = np.vstack([case.edges, spokes, spokes[:, ::-1]])
    return replace(case, edges=edges, edge_weights=np.append(case.edge_weights, np.ones(2 * nodes - 2)))


@pytest.mark.parametrize("noise", ["independent", "correlated"])
@pytest.mark.parametrize("method", EXPANSIONS)
def test_moments_in_groups_and_of_a_hub_in_pieces_equal_the_dense_ones(method, noise, spy):
    case = with_hub(random_case(0, "tanh", 2, noise, nodes=60))
    hubs, walks = spy(InPieces, "_summed"), spy(ChunkedExpansion, "_at_once")
    with uamp.using(memory_gb=1e-4):
        moments = uamp.propagate(*case.arguments, method=method)
    mean, cov = case.moments(method)
    assert hubs
    assert len(walks) > 2
    assert_close(moments.mean, mean)
    assert_close(moments.node_cov, node_blocks(cov, mean.shape[1]))


@pytest.mark.parametrize(
    ("method", "convolutions", "noise"),
    [("ptpe", 3, "independent"), ("1d-t2-tr", 3, "correlated"), ("t2-tr", 4, "independent")],
)
def test_a_hub_and_its_neighbours_are_taken_in_pieces_in_a_deep_model(method, convolutions, noise, spy):
    case, nodes = (
        with_hub(random_case(0, "tanh", convolutions, noise, nodes=70)),
        [7, 8, 0][: 6 - convolutions],
    )
    hubs = spy(InPieces, "_summed")
    with uamp.using(memory_gb=8e-4 if convolutions == 4 else 4e-4):
        moments = uamp.propagate(*case.arguments, method=method, nodes=nodes)
    mean, cov = case.moments(method)
    assert hubs
    assert_close(moments.mean, mean[nodes])
    assert_close(moments.node_cov, node_blocks(cov, mean.shape[1])[nodes])


def test_a_hub_in_pieces_passes_through_the_layers_after_its_last_hop(spy):
    model, *rest = with_hub(random_case(0, "tanh", 2, nodes=60)).arguments
    head = Layer(np.ones((model.num_classes, 2)), np.zeros(2), activation_of("gelu"), hops=0)
    model, hubs = uamp.GCN((*model.layers, head)), spy(InPieces, "_summed")
    with uamp.using(memory_gb=1e-4):
        divided = uamp.propagate(model, *rest, nodes=[5, 0, 5], method="ptpe")
    assert hubs
    assert_close(divided.node_cov, uamp.propagate(model, *rest, method="ptpe").node_cov[[5, 0, 5]], 1e-10)


@pytest.mark.parametrize("noise", NOISES)
def test_a_deep_models_groups_are_halved_until_they_fit(noise, monkeypatch, spy):
    case = random_case(1, "relu", 4, noise, nodes=50)
    monkeypatch.setattr(chunked_walk, "pair_bytes", lambda field: 1e-9)
    halvings = spy(ChunkedExpansion, "_halved")
    with uamp.using(memory_gb=2.5e-4 if noise == "coupled" else 8e-5):
        moments = uamp.propagate(*case.arguments, method="ptpe")
    mean, cov = case.moments("ptpe")
    assert len(halvings) > 2
    assert_close(moments.node_cov, node_blocks(cov, mean.shape[1]))


@pytest.mark.parametrize("method", ["sampling", "sampling-cv"])
def test_sampling_in_groups_stays_within_its_standard_error(method):
    case = random_case(2, "tanh", 1, nodes=60)
    with uamp.using(memory_gb=1e-4):
        moments = uamp.propagate(*case.arguments, method=method)
        smoothed = uamp.smooth(*case.arguments[:3], sigma=1e-6, draws=100)
    mean, cov = case.moments("t1")  # One convolution is linear.
    error = moments.standard_error
    assert moments.nodes.tolist() == smoothed.nodes.tolist() == list(range(60))
    assert np.linalg.norm(moments.mean - mean) < 2 * error.mean_l2 + 1e-9
    assert (
        np.linalg.norm(moments.node_cov - node_blocks(cov, mean.shape[1]))
        < 2 * error.node_cov_frobenius + 1e-9
    )
    assert smoothed.label.tolist() == mean.argmax(axis=1).tolist()


@pytest.mark.parametrize("noise", NOISES)
def test_radii_in_parts_on_threads_are_those_of_the_whole(noise, monkeypatch, spy):
    case = random_case(0, "relu", 3, noise, nodes=40).with_noise_scaled(0.05)
    method = uamp.Linear(mask=np.random.default_rng(0).random(case.features.shape) < 0.7)
    whole = uamp.certify(*case.arguments, method=method)
    monkeypatch.setattr(linear, "PART_ROWS", 30)
    parts = spy(linear, "IntermediateBounds")
    divided = uamp.certify(*case.arguments, method=method)
    assert len(parts) > 3
    assert whole.radius.any()
    np.testing.assert_allclose(divided.radius, whole.radius, rtol=1e-9)


@pytest.mark.parametrize(
    "work",
    [
        uamp.propagate,
        lambda *given: uamp.propagate(*given, method="ptpe"),
        uamp.certify,
        lambda *given: uamp.propagate(*given, method="sampling"),
        lambda *given: uamp.propagate(*given, covariance="full", method="ptpe"),
    ],
)
def test_work_that_cannot_fit_is_refused_with_its_estimate(work):
    arguments = with_hub(random_case(0, "relu", 3, nodes=200)).arguments
    with (
        uamp.using(memory_gb=1e-5),
        pytest.raises(ValueError, match=r"needs about [\d.e-]+ GB, .* is 1e-05 GB"),
    ):
        work(*arguments)


def test_a_few_nodes_read_only_their_own_fields():
    graph = uamp.Graph.from_edges([[0, 1], [2, 3]], 4)
    model, features = uamp.GCN.from_weights([(np.eye(1), None)]), np.array([[2.0], [4.0], [np.nan], [0.0]])
    moments = uamp.propagate(model, graph, features, uamp.IndependentNoise(1), nodes=[1], method="ptpe")
    assert moments.mean.item() == pytest.approx(2 / 2**0.5 + 4 / 2)
    with pytest.raises(ValueError, match=r"entry \[2, 0\] is nan"):
        uamp.propagate(model, graph, features, uamp.IndependentNoise(1), nodes=[3], method="ptpe")
    with pytest.raises(ValueError, match="read-only"):
        graph.weights[0] = 2


@pytest.mark.parametrize("whole", ["node", "full"])
def test_the_number_of_threads_changes_no_draw(whole, monkeypatch):
    arguments, results = random_case(0, nodes=300).arguments, []
    for threads in (1, 3):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        moments = uamp.propagate(
            *arguments, method=uamp.Sampling(draws=1500), nodes=range(250), covariance=whole
        )
        results.append(
            (moments.node_cov.tobytes(), uamp.smooth(*arguments[:3], sigma=1, draws=1500).radius.tobytes())
        )
    assert results[0] == results[1]


@pytest.mark.parametrize("setting", [{"memory_gb": 0}, {"memory_gb": "much"}, {"device": "tpu"}])
def test_a_bad_setting_is_refused(setting):
    with (
        pytest.raises(ValueError, match=r"positive number of gigabytes|unknown device"),
        uamp.using(**setting),
    ):
        pass


def test_a_hub_is_taken_in_pieces_after_a_first_layer_that_narrows_and_sampled_without_its_control(spy):
    rng, hubs = np.random.default_rng(0), spy(InPieces, "_summed")
    graph = with_hub(random_case(0, nodes=120)).arguments[1]
    model = uamp.GCN.from_weights([(rng.normal(size=shape), None) for shape in [(20, 12), (12, 2)]])
    arguments = model, graph, rng.normal(size=(120, 20)), uamp.IndependentNoise(0.05)
    expected = uamp.propagate(*arguments, nodes=[0], method="ptpe").node_cov
    with uamp.using(memory_gb=3e-3):
        assert_close(uamp.propagate(*arguments, nodes=[0], method="ptpe").node_cov, expected, 1e-10)
        assert_close(uamp.propagate(*arguments, nodes=[0], method="sampling-cv").node_cov, expected, 0.1)
    assert hubs


def test_edges_of_weight_zero_change_nothing_without_normalisation():
    path = [[i, j] for i in range(150) for j in (i, i + 1) if j < 150]
    graphs = [
        uamp.Graph.from_edges(path + [[i, 0] for i in range(2, n)], 150, [1] * len(path) + [0] * (n - 2))
        for n in (2, 120)
    ]
    model = uamp.GCN(uamp.GCN.from_weights([(np.eye(3), None)] * 3).layers, normalize=False, self_loops=False)
    plain, padded = (
        uamp.propagate(model, g, np.ones((150, 3)), uamp.IndependentNoise(1), method="ptpe") for g in graphs
    )
    assert_close(padded.node_cov, plain.node_cov, 1e-12)
