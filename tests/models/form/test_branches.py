"""Every analysis on random models with branches."""

import numpy as np
import pytest

import uamp
from branching import Branching
from oracle import EXPANSIONS, NOISES, assert_close, node_blocks
from uamp.certificates.lipschitz.global_constant import lipschitz_constant
from uamp.certificates.lipschitz.node_constants import node_constants
from uamp.models.receptive import chunking
from uamp.models.receptive.field import receptive_field
from uamp.specification.claim import Margins

SOME = [7, 0, 3]


@pytest.mark.parametrize("seed", range(6))
def test_the_forward_pass_is_the_oracles_on_all_nodes_and_on_some(seed):
    case = Branching(seed)
    model, graph, features, _ = case.arguments
    assert_close(model(graph, features), case.logits(features), 1e-13)
    assert_close(receptive_field(*case.arguments, SOME).logits(), case.logits(features)[SOME], 1e-13)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("name", EXPANSIONS)
def test_the_expansions_match_the_dense_oracle_in_every_layout(name, noise):
    case = Branching(10 * EXPANSIONS.index(name) + NOISES.index(noise), noise)
    mean, cov = case.moments(name)
    for layout in ("auto", "sparse", "dense"):
        method = uamp.Expansion(name, layout=layout)
        whole = uamp.propagate(*case.arguments, method=method, covariance="full")
        assert_close(whole.mean, mean)
        assert_close(whole.cov, cov)
        some = uamp.propagate(*case.arguments, method=method, nodes=SOME)
        assert_close(some.node_cov, node_blocks(cov, 3)[SOME])


def test_the_dense_layout_on_a_device_matches_the_oracle():
    case = Branching(1, blocks=1)
    with uamp.using(device="jax-cpu"):
        moments = uamp.propagate(*case.arguments, method=uamp.Expansion(layout="dense"), covariance="full")
    assert_close(moments.cov, case.moments("ptpe")[1])


def test_a_memory_budget_changes_no_moment():
    case = Branching(2, nodes=400, blocks=2)
    whole = uamp.propagate(*case.arguments, method="ptpe")
    with uamp.using(memory_gb=0.002):
        assert_close(uamp.propagate(*case.arguments, method="ptpe").node_cov, whole.node_cov, 1e-12)
        with pytest.raises(ValueError, match="needs about"):
            uamp.propagate(*case.arguments, covariance="full", method="ptpe")


@pytest.mark.parametrize(("seed", "device"), [(0, "cpu"), (1, "cpu"), (2, "cpu"), (3, "jax-cpu")])
def test_the_samplers_agree_with_the_oracles_expansion_under_small_noise(seed, device):
    case = Branching(seed, activations=["gelu", "tanh"])
    case.case = case.case.with_noise_scaled(1e-3)
    mean, cov = case.moments("ptpe")
    for control_variate, tolerance in ((False, 0.1), (True, 1e-3)):
        method = uamp.Sampling(draws=5000, control_variate=control_variate)
        with uamp.using(device=device):
            moments = uamp.propagate(*case.arguments[:3], case.case.noise, method=method, nodes=SOME)
        assert_close(moments.mean, mean[SOME], 1e-3)
        assert_close(moments.node_cov, node_blocks(cov, 3)[SOME], tolerance)


@pytest.mark.parametrize("norm", [2, np.inf])
@pytest.mark.parametrize("seed", range(10))
def test_no_linear_radius_exceeds_an_attack_that_really_flips(seed, norm):
    case = Branching(seed, activations=["relu"] if seed % 2 else ["relu", "gelu", "tanh", "sigmoid"])
    model, graph, features, _ = case.arguments
    found = uamp.attack(model, graph, features, norm=norm)
    flipped = np.flatnonzero(np.isfinite(found.radius))
    for node in flipped:
        assert case.logits(features + found.perturbation(node))[node].argmax() == found.new_label[node]
    for std in (0, 0.01):
        proved = uamp.certify(
            model, graph, features, uamp.IndependentNoise(std), method=uamp.Linear(norm=norm)
        )
        assert (proved.radius <= found.radius).all()
        assert std or np.median(proved.radius[flipped] / found.radius[flipped]) > 0.1


def test_a_radius_does_not_depend_on_the_other_nodes_or_on_the_chunks(monkeypatch):
    arguments = *Branching(3).arguments[:3], uamp.IndependentNoise(0.01)
    whole = uamp.certify(*arguments).radius
    monkeypatch.setattr(chunking, "CHUNK_VALUES", 100)
    assert uamp.certify(*arguments, nodes=SOME).radius == pytest.approx(whole[SOME], rel=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_the_lipschitz_constants_bound_the_jacobian_at_random_points(seed):
    case = Branching(seed, blocks=seed % 3, activations=["tanh", "relu"])
    model, graph, features, _ = case.arguments
    field = receptive_field(*case.arguments, None)
    margins = Margins(field.logits())
    of_nodes = node_constants(model.form, field, margins)
    for point in features + case.rng.normal(size=(3, *features.shape)):
        steps = 1e-6 * np.eye(features.size).reshape(-1, *features.shape)
        jacobian = (
            np.stack([case.logits(point + step) - case.logits(point) for step in steps], axis=-1) / 1e-6
        )
        assert np.linalg.norm(jacobian.reshape(-1, features.size), 2) <= lipschitz_constant(model, graph)
        assert (np.linalg.norm(margins.specification @ jacobian, axis=-1) <= of_nodes + 1e-6).all()
