import numpy as np
import pytest

import uamp
from oracle import ACTIVATIONS, assert_close, random_case
from uamp.activations import activation_of
from uamp.models.architectures.layers import Layer


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_saved_model_gives_the_same_logits(activation, tmp_path):
    case = random_case(0, activation)
    model, graph, features, _ = case.arguments
    uamp.save_model(model, tmp_path / "model.safetensors")
    assert_close(
        uamp.load_model(tmp_path / "model.safetensors")(graph, features), case.logits(features), 1e-14
    )


@pytest.mark.parametrize("layout", ["sparse", "dense"])
def test_a_layer_that_skips_the_graph_needs_no_other_engine(layout):
    case = random_case(1, "tanh", convolutions=2)
    model, graph, features, noise = case.arguments
    head = np.random.default_rng(0).normal(size=(model.num_classes, 3))
    with_head = uamp.GCN((*model.layers, Layer(head, np.zeros(3), activation_of("tanh"), hops=0)))
    mean, cov = case.moments("t1")
    jacobian = (1 - np.tanh(mean @ head).ravel() ** 2)[:, None] * np.kron(np.eye(len(mean)), head.T)
    method = uamp.Expansion("t1", layout=layout)
    moments = uamp.propagate(with_head, graph, features, noise, method=method, covariance="full")
    assert_close(moments.cov, jacobian @ cov @ jacobian.T)


def test_many_input_features_never_form_a_block():
    """One block of these features would take 320 GB."""
    weight = np.random.default_rng(0).normal(size=(200_000, 2))
    model, graph = uamp.GCN.from_weights([(weight, None)]), uamp.Graph.from_edges([], 2)
    moments = uamp.propagate(model, graph, np.zeros((2, 200_000)), uamp.IndependentNoise(1))
    assert_close(moments.node_cov, [weight.T @ weight] * 2)
