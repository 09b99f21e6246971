import numpy as np
import pytest

import uamp
from oracle import ACTIVATIONS, NOISES, node_blocks, random_case

NO_NOISE = uamp.IndependentNoise(0)


@pytest.mark.parametrize("noise", NOISES)
def test_radii_follow_from_the_oracles_moments_and_dense_constants(noise):
    case = random_case(1, "sigmoid", 3, noise).with_noise_scaled(0.2)
    mean, cov = case.moments("1d-t2-gc")
    (first, _), (second, _), (last, _) = case.layers
    classes = mean.shape[1]
    hidden = np.linalg.norm(first, 2) * np.linalg.norm(second, 2) / 16
    rows = np.linalg.norm(np.linalg.matrix_power(case.operator, 3), axis=1)
    expected = []
    for node, label in enumerate(case.logits(case.features).argmax(axis=1)):
        contrasts = np.delete(np.eye(classes)[label] - np.eye(classes), label, 0)
        variance = np.diag(contrasts @ node_blocks(cov, classes)[node] @ contrasts.T)
        slack = contrasts @ mean[node] - np.sqrt(variance * ((classes - 1) / 0.3 - 1))
        expected.append(
            max((slack / np.linalg.norm(contrasts @ last.T, axis=1)).min(), 0) / hidden / rows[node]
        )
    options = {"method": uamp.NodeLipschitz(moments="1d-t2-gc"), "delta": 0.3}
    certificate = uamp.certify(*case.arguments, **options)
    assert np.count_nonzero(expected) > 7
    assert certificate.radius == pytest.approx(expected)
    assert (certificate.method, certificate.guarantee) == ("node-lipschitz", "estimate")
    assert uamp.certify(*case.arguments, **options, nodes=[7, 0]).radius == pytest.approx(
        [expected[7], expected[0]]
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("kind", ["gcn", "sgc"])
def test_without_noise_it_lies_between_theorem_1_and_the_attack(activation, kind):
    model, graph, features, _ = (case := random_case(1, activation, 2)).arguments
    if kind == "sgc":
        model = uamp.SGC.from_weights(*case.layers[0], hops=2, activation=activation)
    shared, own = (
        uamp.certify(model, graph, features, NO_NOISE, method=method).radius
        for method in ("theorem1", "node-lipschitz")
    )
    assert own.mean() > shared.mean()
    assert (shared <= own).all()
    assert (own <= uamp.attack(model, graph, features).radius).all()
