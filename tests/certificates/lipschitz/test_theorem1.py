from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import uamp
from oracle import ACTIVATIONS, NOISES, random_case
from uamp.certificates.lipschitz.global_constant import lipschitz_constant, spectral_norm
from uamp.certificates.lipschitz.theorem1 import certified_radius, failure_bound
from uamp.moments.margins import MarginMoments
from uamp.specification.claim import Margins

# One node whose logits are twice its features: margins of 8 and 10 with variance 0.08, and C = 2.
SIMPLE = (
    uamp.GCN.from_weights([(2 * np.eye(3), None)]),
    uamp.Graph.from_edges([], 1),
    np.array([[1.0, 5, 0]]),
    uamp.IndependentNoise(0.1),
)


def test_the_radius_of_a_case_solved_by_hand():
    certificate = uamp.certify(*SIMPLE, method="theorem1", delta=0.1)
    assert certificate.label.tolist() == [1]
    assert certificate.radius == pytest.approx([(8 - np.sqrt(0.08 * 19)) / (2 * np.sqrt(2))])
    assert (certificate.method, certificate.delta, certificate.guarantee) == ("theorem1", 0.1, "estimate")


def test_the_failure_probability_of_a_case_solved_by_hand():
    expected = 0.08 / (0.08 + 4**2) + 0.08 / (0.08 + 6**2)
    assert uamp.failure_probability(*SIMPLE, perturbation=np.sqrt(2)) == pytest.approx([expected])
    assert uamp.failure_probability(*SIMPLE, perturbation=3).tolist() == [1]


@pytest.mark.parametrize("noise", NOISES)
def test_with_exact_moments_the_best_attack_fails_at_the_radius(noise):
    case = random_case(0, convolutions=1, noise=noise)
    certificate = uamp.certify(*case.arguments, method="theorem1", delta=0.2)
    logits = case.logits(case.sample_inputs(5000, seed=0))
    weight = case.layers[0][0]
    assert certificate.radius.any()
    for node in np.flatnonzero(certificate.radius):
        label = certificate.label[node]
        # In a linear model, the best attack moves each margin by the norm of its gradient.
        gradient = np.linalg.norm(case.operator[node]) * np.linalg.norm(weight - weight[:, [label]], axis=0)
        attacked = logits[:, node] + certificate.radius[node] * (1 - 1e-9) * gradient
        assert np.mean(attacked.argmax(axis=1) != label) <= 0.2


@pytest.mark.parametrize("moments", ["t1", "1d-t2-gc", "ptpe"])
def test_radii_follow_from_the_oracles_moments_for_any_choice_of_nodes(moments):
    case = random_case(1, "gelu", 2)
    mean, cov = case.moments(moments)
    nodes, classes = mean.shape
    weight_norms = np.prod([np.linalg.norm(weight, 2) for weight, _ in case.layers])
    constant = 1.129 * np.linalg.norm(case.operator, 2) ** 2 * weight_norms
    expected = []
    for node, label in enumerate(case.logits(case.features).argmax(axis=1)):
        contrasts = np.kron(
            np.eye(nodes)[node], np.delete(np.eye(classes)[label] - np.eye(classes), label, 0)
        )
        spread = np.sqrt(np.diag(contrasts @ cov @ contrasts.T) * ((classes - 1) / 0.3 - 1))
        expected.append(max((contrasts @ mean.ravel() - spread).min(), 0) / (np.sqrt(2) * constant))
    options = {"method": uamp.Theorem1(moments=moments), "delta": 0.3}
    assert 0 < np.count_nonzero(expected) < nodes
    assert uamp.certify(*case.arguments, **options).radius == pytest.approx(expected)
    odd = np.arange(nodes) % 2 == 1
    assert uamp.certify(*case.arguments, **options, nodes=odd).radius == pytest.approx(expected[1::2])


def test_a_tie_or_a_negative_margin_variance_gives_radius_zero():
    moments = uamp.propagate(*SIMPLE)
    tied = MarginMoments.of(moments, Margins(np.array([[0.0, 1, 1]])))
    negative = MarginMoments.of(replace(moments, node_cov=-moments.node_cov), Margins(moments.mean))
    for margins in (tied, negative):
        assert certified_radius(margins, np.full((1, 1), 2), 0.05).tolist() == [0]
        assert failure_bound(margins, np.full((1, 1), 2), 0).tolist() == [1]


@pytest.mark.parametrize("method", ["theorem1", "node-lipschitz"])
def test_a_model_that_ignores_its_input_has_an_infinite_radius(method):
    constant = uamp.GCN.from_weights([(np.zeros((3, 2)), [0, 1])])
    assert uamp.certify(constant, *SIMPLE[1:], method=method).radius.tolist() == [np.inf]


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_no_change_of_the_input_is_amplified_beyond_the_lipschitz_constant(activation):
    case = random_case(2, activation, 2)
    changes = 0.01 * np.random.default_rng(0).normal(size=(500, *case.features.shape))
    moved = case.logits(case.features + changes) - case.logits(case.features)
    gains = np.linalg.norm(moved, axis=(1, 2)) / np.linalg.norm(changes, axis=(1, 2))
    assert gains.max() <= lipschitz_constant(*case.arguments[:2])


def test_the_spectral_norm_of_large_operators():
    directed = random_case(0, nodes=400, degree=3).operator
    assert spectral_norm(sparse.csr_array(directed)) == pytest.approx(np.linalg.norm(directed, 2), rel=1e-10)
    assert spectral_norm(sparse.eye_array(400, format="csr")) == pytest.approx(1)
    assert spectral_norm(sparse.csr_array((400, 400))) == 0


def test_the_spectral_norm_of_a_long_chain_is_bounded_from_above():
    chain = sparse.diags_array([0.5, 0.5], offsets=[0, 1], shape=(5000, 5000), format="csr")
    assert np.cos(np.pi / 10_001) - 1e-12 <= spectral_norm(chain) <= 1
