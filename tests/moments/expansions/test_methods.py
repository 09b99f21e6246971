import json
from itertools import product
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import uamp
from oracle import ACTIVATIONS, EXPANSIONS, NOISES, assert_close, node_blocks, random_case

LAYOUTS = ["sparse", "dense", "auto"]
KNOWN = json.loads((Path(__file__).parents[2] / "cases" / "moments.json").read_text())


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("method", EXPANSIONS)
def test_matches_the_known_case(activation, method):
    graph = uamp.Graph.from_edges(KNOWN["edges"], KNOWN["num_nodes"])
    model = uamp.GCN.from_weights([(layer["weight"], layer["bias"]) for layer in KNOWN["layers"]], activation)
    expected = KNOWN["expected"][activation][method]
    for chosen in [method, *(uamp.Expansion(method, layout=layout) for layout in LAYOUTS)]:
        noise = uamp.IndependentNoise(KNOWN["std"])
        moments = uamp.propagate(model, graph, KNOWN["features"], noise, method=chosen)
        assert moments.method == method
        assert_close(moments.mean, expected["mean"], 1e-6)
        assert_close(moments.node_cov, expected["node_cov"], 1e-6)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("convolutions", [1, 2, 3, 4])
def test_matches_the_dense_oracle(activation, noise, convolutions):
    case = random_case(0, activation, convolutions, noise)
    for method in EXPANSIONS:
        mean, cov = case.moments(method)
        for layout, covariance in product(LAYOUTS, ["node", "full"]):
            chosen = uamp.Expansion(method, layout=layout)
            moments = uamp.propagate(*case.arguments, method=chosen, covariance=covariance)
            assert_close(moments.mean, mean)
            assert_close(moments.node_cov, node_blocks(cov, mean.shape[1]))
            if covariance == "full":
                assert_close(moments.cov, cov)
            else:
                assert moments.cov is None


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("degree", [1.2, 6])
def test_matches_the_oracle_on_a_graph_larger_than_a_tile(layout, degree):
    case = random_case(1, "gelu", 4, nodes=210, degree=degree)
    mean, cov = case.moments("1d-t2-gc")
    method = uamp.Expansion("1d-t2-gc", layout=layout)
    assert_close(uamp.propagate(*case.arguments, method=method).node_cov, node_blocks(cov, mean.shape[1]))
    assert_close(uamp.propagate(*case.arguments, method=method, covariance="full").cov, cov)


@pytest.mark.parametrize("width", [1, 4, 5, 7])
def test_blocks_of_any_width_match_a_dense_jacobian(width):
    """Blocks that fill no vector register, whole ones, or some and a part, over several panels."""
    case, rng = random_case(1, nodes=210, degree=3), np.random.default_rng(0)
    weights = rng.normal(size=(4, width, width))
    model = uamp.GCN.from_weights([(weight, None) for weight in weights], "tanh")
    std = rng.uniform(size=(210, width))
    # At zero features every slope is 1.
    factor = np.kron(np.linalg.matrix_power(case.operator, 4), np.linalg.multi_dot(weights).T) * std.ravel()
    arguments = model, case.arguments[1], np.zeros_like(std), uamp.IndependentNoise(std)
    moments = uamp.propagate(*arguments, method=uamp.Expansion("t1", layout="sparse"))
    assert_close(moments.node_cov, node_blocks(factor @ factor.T, width), 1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("nodes", [[9, 2, 5], [13], [4, 4, 1]])
def test_chosen_nodes_get_their_rows_of_the_whole_result(layout, noise, nodes):
    case = random_case(2, "tanh", 3, noise)
    mean, cov = case.moments("1d-t2-tr")
    entries = np.arange(mean.size).reshape(mean.shape)[nodes].ravel()
    options = {"method": uamp.Expansion("1d-t2-tr", layout=layout), "nodes": nodes}
    moments = uamp.propagate(*case.arguments, **options)
    assert moments.nodes.tolist() == nodes
    assert_close(moments.mean, mean[nodes])
    assert_close(moments.node_cov, node_blocks(cov, mean.shape[1])[nodes])
    assert_close(uamp.propagate(*case.arguments, covariance="full", **options).cov, cov[entries][:, entries])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_t1_and_t2_tr_match_the_jacobian_and_hessian_of_jax(activation):
    case = random_case(3, activation, 3, "coupled", nodes=7)
    function = {
        "relu": lambda x: jax.nn.softplus(20 * x) / 20,
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "tanh": jnp.tanh,
        "sigmoid": jax.nn.sigmoid,
    }[activation]

    def network(flat):
        x = flat.reshape(case.features.shape)
        for index, (weight, bias) in enumerate(case.layers):
            x = case.operator @ (function(x) if index else x) @ weight + bias
        return x.ravel()

    with jax.enable_x64():
        expand = jax.jit(lambda x: (network(x), jax.jacobian(network)(x), jax.hessian(network)(x)))
        value, jacobian, hessian = map(np.asarray, expand(case.features.ravel()))
    cov = jacobian @ case.input_cov @ jacobian.T
    shift = np.einsum("oab,ab->o", hessian, case.input_cov) / 2

    first, second = (uamp.propagate(*case.arguments, method=m, covariance="full") for m in ("t1", "t2-tr"))
    assert_close(first.mean.ravel(), value)
    assert_close(first.cov, cov)
    assert_close(second.mean.ravel() - value, shift)
    assert_close(second.cov, cov - np.outer(shift, shift))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_ptpe_without_noise_is_the_forward_pass(activation):
    case = random_case(4, activation)
    moments = uamp.propagate(*case.arguments[:3], uamp.IndependentNoise(0), method="ptpe")
    assert_close(moments.mean, case.logits(case.features))
    assert not moments.node_cov.any()


@pytest.mark.parametrize("std", [0, 1e-160, 1e-9, 1e9])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_ptpe_is_finite_on_the_kink_at_any_variance(activation, std):
    model = uamp.GCN.from_weights([(np.eye(2), None)] * 3, activation)
    graph = uamp.Graph.from_edges([[0, 1]], 3)
    moments = uamp.propagate(model, graph, np.zeros((3, 2)), uamp.IndependentNoise(std), method="ptpe")
    assert np.isfinite(moments.mean).all()
    assert np.isfinite(moments.node_cov).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_without_edges_a_convolution_is_a_linear_map(layout):
    weight = np.array([[1.0, 2], [3, -1], [0, 1]])
    model, graph = uamp.GCN.from_weights([(weight, [1, 2])]), uamp.Graph.from_edges([], 2)
    method = uamp.Expansion(layout=layout)
    moments = uamp.propagate(model, graph, np.ones((2, 3)), uamp.IndependentNoise([1, 2, 0]), method=method)
    assert_close(moments.mean, [[5, 4]] * 2)
    assert_close(moments.node_cov, [[[37, -10], [-10, 8]]] * 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_node_of_degree_zero_outputs_the_bias(layout):
    model = uamp.GCN.from_weights([(np.eye(2), None), (np.eye(2), [1, 2])])
    graph = uamp.Graph.from_edges([[0, 0], [0, 1]], 2, weights=[0, 1])
    options = {"method": uamp.Expansion(layout=layout), "nodes": [0]}
    moments = uamp.propagate(model, graph, np.ones((2, 2)), uamp.IndependentNoise(1), **options)
    assert moments.mean.tolist() == [[1, 2]]
    assert not moments.node_cov.any()


@pytest.mark.parametrize("activation", ["relu", "sigmoid"])
def test_ptpe_is_close_to_sampling_where_the_papers_fails(activation):
    case = random_case(5, activation)
    logits = case.logits(case.sample_inputs(100_000, seed=0)).reshape(100_000, -1)
    moments = uamp.propagate(*case.arguments, covariance="full", method="ptpe")
    assert_close(moments.mean.ravel(), logits.mean(axis=0), 0.01)
    assert_close(moments.cov, np.cov(logits.T), 0.1)


@pytest.mark.parametrize("layout", ["sparse", "dense"])
def test_the_number_of_threads_does_not_change_a_bit(layout, monkeypatch):
    arguments = random_case(6, nodes=150).arguments
    results = []
    for threads in (1, 3):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        results.append(uamp.propagate(*arguments, method=uamp.Expansion(layout=layout)).node_cov)
    assert np.array_equal(*results)
