import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import uamp
from oracle import assert_close, random_case
from uamp.models.architectures.gcn import initial_gcn
from uamp.models.training.node_classifier import accuracies, train


def test_training_follows_adabelief_on_a_dense_directed_network():
    case = random_case(0, "tanh")
    model, graph, features, _ = case.arguments
    labels, training = np.arange(14) % 2, np.arange(14) < 9

    def loss(layers):
        x = features
        for index, (weight, bias) in enumerate(layers):
            x = case.operator @ (jnp.tanh(x) if index else x) @ weight + bias
        return -jax.nn.log_softmax(x)[np.arange(9), labels[:9]].mean()

    optimizer = optax.adabelief(0.01)

    @jax.jit
    def epoch(layers, state):
        updates, state = optimizer.update(jax.grad(loss)(layers), state)
        return optax.apply_updates(layers, updates), state

    expected, state = case.layers, optimizer.init(case.layers)
    for _ in range(20):
        expected, state = epoch(expected, state)
    trained = train(model, graph, features, labels, training, epochs=20, learning_rate=0.01)
    for layer, (weight, bias) in zip(trained.layers, expected, strict=True):
        assert_close(layer.weight, weight, 1e-4)
        assert_close(layer.bias, bias, 1e-4)


def test_weights_start_with_variance_one_over_fan_in_and_biases_at_zero():
    first, second = initial_gcn([400, 100, 300], "relu", seed=0).layers
    assert (first.weight.var(), second.weight.var()) == pytest.approx((1 / 400, 1 / 100), rel=0.03)
    assert not first.bias.any()


def test_accuracies_are_counted_on_each_side_of_the_split():
    case = random_case(0)
    labels = case.logits(case.features).argmax(axis=1)
    labels[[0, 1, 13]] += 1
    actual = accuracies(*case.arguments[:3], labels, np.arange(14) < 4)
    assert actual == {"train_accuracy": 0.5, "test_accuracy": 0.9}


def test_the_public_call_learns_only_from_labelled_nodes_among_those_chosen():
    graph, features = uamp.Graph.from_edges([], 6), np.eye(2)[[0, 1, 0, 1, 0, 0]]
    model = uamp.train(graph, features, [0, 1, -1, -1, 1, 1], nodes=[0, 1, 2, 3])
    assert model(graph, features).argmax(axis=1).tolist() == [0, 1, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": [0, 0, -1]}, "at least two classes"),
        ({"labels": [0, 1.5, 1]}, "classes from 0"),
        ({"labels": [0, 1]}, "a label each"),
        ({"labels": [0, 1, 10**12]}, "number the classes from 0"),
        ({"hidden": 0}, "hidden must be a whole number"),
        ({"learning_rate": 0}, "must be positive"),
    ],
)
def test_the_public_call_refuses_what_it_cannot_train(changes, message):
    with pytest.raises(ValueError, match=message):
        uamp.train(uamp.Graph.from_edges([], 3), np.eye(3), **{"labels": [0, 1, 1]} | changes)
