"""A new activation, kind of noise or operation, each defined outside the package."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse, stats

import uamp
from oracle import assert_close, random_case
from uamp.activations.base import Activation, Derivatives
from uamp.models.architectures.imported import ExactModel
from uamp.models.form.dag import Form
from uamp.models.form.evaluation import Gradient, evaluate
from uamp.models.form.operations import INPUT, Aggregate, Bias, Concatenate, LinearMap, Operation, Sum
from uamp.models.form.walk import backward
from uamp.models.inputs import Matrix
from uamp.models.receptive.field import receptive_field
from uamp.models.training.node_classifier import train
from uamp.noise.distribution import NoiseDistribution
from uamp.noise.kinds import Noise
from uamp.specification.claim import Margins


def by_hand(graph, features, form):
    """Without `checked_form`."""
    return ExactModel(graph, {"x": Matrix("node", features.shape[1])}, Matrix("node", 2), form)


class Leaky(Activation):
    name, lipschitz, image = "leaky", 1.0, (-np.inf, np.inf)
    starts_convex, inflections = True, ()

    def function(self, x):
        return 0.6 * x + 0.4 * abs(x)

    def slope(self, x):
        return np.where(x > 0, 1, 0.2)

    def expected(self, mean, variance):
        std = np.sqrt(variance.clip(min=1e-100))
        slope, density = 0.2 + 0.8 * stats.norm.cdf(mean / std), 0.8 * stats.norm.pdf(mean / std)
        return Derivatives(mean * slope + std * density, slope, density / std)


class CommonOffset(Noise):
    """A little noise on each entry, and an offset that all nodes share."""

    def on(self, graph, nodes, values):
        return NoiseDistribution(len(nodes), np.full((1, values.shape[1]), 0.02**2), np.eye(len(nodes)) + 1)


@pytest.fixture
def problem():
    case = random_case(1, convolutions=2)
    return uamp.GCN.from_weights(case.layers, Leaky()), *case.arguments[1:3], CommonOffset()


def test_a_new_activation_and_a_new_noise_work_in_every_analysis(problem):
    model, graph, features, _ = problem
    rng = np.random.default_rng(0)
    noise = 0.02 * (rng.normal(size=(4000, *features.shape)) + rng.normal(size=(4000, 1, features.shape[1])))
    logits = np.array([model(graph, features + draw) for draw in noise])
    for method in ("ptpe", "t1", "sampling", "sampling-cv"):
        assert_close(uamp.propagate(*problem, method=method).variance, logits.var(axis=0), 0.1)
    found = uamp.attack(model, graph, features).radius
    for method in ("linear", "node-lipschitz", "theorem1"):
        radius = uamp.certify(*problem, method=method).radius
        assert radius.max() > 0
        assert (radius <= found).all()
    labels = rng.integers(2, size=len(features))
    trained = train(model, graph, features, labels, labels >= 0, epochs=300, learning_rate=0.05)
    assert np.mean(trained(graph, features).argmax(axis=1) == labels) > 0.8


def test_a_file_refuses_an_activation_that_it_could_not_load(problem, tmp_path):
    problem[0].layers[0].activation.name = "relu"
    with pytest.raises(ValueError, match="not one of uamp's"):
        uamp.save_model(problem[0], tmp_path / "model.safetensors")


def test_a_wrong_curvature_is_refused_and_proves_nothing(problem):
    problem[0].layers[0].activation.starts_convex = False
    with pytest.raises(ValueError, match="leaky is not concave"):
        uamp.certify(*problem)


def test_a_kink_far_from_zero_is_relaxed_soundly():
    class Floor(Leaky):
        image = (-50, np.inf)

        def function(self, x):
            return np.maximum(x, -50)

        def slope(self, x):
            return 1.0 * (x > -50)

    model = uamp.GCN.from_weights([([[1]], None), ([[-1, 0]], [-48, 0])], Floor())
    radius = uamp.certify(model, uamp.Graph.from_edges([], 1), [[-55]], uamp.IndependentNoise(0)).radius
    assert 6 < radius.item() <= 7


def test_a_form_that_skipped_its_checks_is_refused(problem):
    _, graph, features, noise = problem
    hop, weight = Aggregate(graph.normalised_adjacency()), LinearMap(np.eye(features.shape[1]))
    for inputs_of in ({weight: (INPUT,)}, {hop: (INPUT,), Sum(): (hop, INPUT)}):
        with pytest.raises(ValueError, match="checked_form"):
            uamp.certify(by_hand(graph, features, Form(inputs_of)), graph, features, noise)


def test_no_analysis_changes_an_operator_with_unsorted_indices():
    unsorted = sparse.csr_array(([1.0, 2, 3, 4], [2, 1, 2, 1], [0, 2, 4, 4]), shape=(3, 3))
    model = ExactModel.of({Aggregate(unsorted): [INPUT]}, uamp.Graph.from_edges([], 3), 3)
    uamp.certify(model, model.graph, np.eye(3), uamp.IndependentNoise(0.1), method="node-lipschitz")
    for matrix in (unsorted.toarray(), model(model.graph, np.eye(3))):
        assert matrix.tolist() == [[0, 2, 1], [0, 4, 3], [0, 0, 0]]


class Pool(Operation):
    rule = "pool"


def test_an_operation_without_a_rule_is_named_by_every_analysis(problem):
    model, graph, features, _ = problem
    field = receptive_field(*problem, None)
    field, margins = replace(field, form=Form.chain([*field.form, Pool()])), Margins(field.logits())
    bound = by_hand(graph, features, model.form_on(graph).then(Pool()))
    for analysis in (
        lambda: ExactModel.of(bound.form.inputs_of, graph, features.shape[1]),
        lambda: evaluate(field.form, field.inputs),
        lambda: backward(field.form, Gradient(None), margins.specification),
        lambda: uamp.attack(bound, graph, features),
        lambda: uamp.Expansion().moments(field, whole=False),
        lambda: uamp.Sampling().moments(field, whole=False),
        lambda: uamp.Linear().radii(model, graph, features, field, margins, 0.05),
        lambda: uamp.Theorem1().lipschitz(bound, graph, field, margins),
    ):
        with pytest.raises(ValueError, match="no rule for the operation Pool in "):
            analysis()


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (LinearMap(np.ones((3, 2))), 1, "LinearMap cannot take 2 channels"),
        (Aggregate(sparse.eye_array(3, format="csr")), 1, "Aggregate cannot take 4 rows"),
        (Bias(np.ones((4, 1))), 1, "Bias cannot take the shape"),
        (Sum(), 1, "Sum cannot take 1 inputs"),
        (Concatenate((2, 3)), 2, "Concatenate cannot take the shapes"),
    ],
)
def test_operations_that_do_not_fit_together_are_refused(op, inputs, message):
    with pytest.raises(ValueError, match=message):
        ExactModel.of({op: [INPUT] * inputs}, uamp.Graph.from_edges([], 4), 2)


def test_a_bound_model_refuses_another_graph():
    model = ExactModel.of({Sum(): [INPUT, INPUT]}, uamp.Graph.from_edges([], 2), 1)
    assert model(model.graph, [[1], [3]]).tolist() == [[2], [6]]
    with pytest.raises(ValueError, match="bound to another graph"):
        model(uamp.Graph.from_edges([[0, 1]], 2), [[1], [3]])
