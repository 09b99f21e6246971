"""`quadratic` against exact solvers, attacks and planted faults."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats

import uamp
from branching import Branching
from oracle import NOISES, random_case, share_of_flips
from uamp.activations.leaky_relu import LeakyReLU
from uamp.attacks.search import Found
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.quadratic import method, search
from uamp.certificates.quadratic.checked_bound import envelopes
from uamp.certificates.quadratic.interior_point import best_dual
from uamp.certificates.quadratic.unstable_units import UnstableUnits
from uamp.models.receptive.field import receptive_field

ALONE = uamp.Graph.from_edges([], 1)
NO_NOISE = uamp.IndependentNoise(0)


def tiny(seed, leak=0.0, widths=(2, 4, 3, 2)):
    rng = np.random.default_rng(seed)
    layers = [(rng.normal(size=pair), 0.3 * rng.normal(size=pair[1])) for pair in pairwise(widths)]
    return layers, (
        uamp.GCN.from_weights(layers, LeakyReLU(leak) if leak else "relu"),
        ALONE,
        np.zeros((1, 2)),
    )


def milp_radius(layers, leak, sides=360, far=20):
    """The least perturbation that ties the two logits, in the norm of a polygon just outside the circle."""
    units = sum(len(bias) for _, bias in layers[:-1])
    variables = np.eye(
        4 + 2 * units
    )  # The constant 1, the size, the perturbation, and each unit's output and sign.
    one, size, value, rows, used = variables[0], variables[1], variables[2:4], [], 4
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    rows += [*size - np.c_[np.cos(angles), np.sin(angles)] @ value]
    clean, most = np.zeros(2), np.full(2, far)
    for weight, bias in layers[:-1]:
        z, count = weight.T @ value + np.outer(bias, one), len(bias)
        most = np.abs(weight.T) @ most + np.abs(bias)
        relu, on = variables[used : used + count], variables[units + used : units + used + count]
        rows += [*relu, *relu - z, *most[:, None] * on - relu, *z + most[:, None] * (one - on) - relu]
        value, used, most = leak * z + (1 - leak) * relu, used + count, most * max(1, abs(leak))
        clean = (y := clean @ weight + bias) * np.where(y > 0, 1, leak)
    weight, bias = layers[-1]
    sign = np.sign((clean @ weight + bias) @ [1, -1])
    rows.append(-sign * ((weight @ [1, -1]) @ value + (bias @ [1, -1]) * one))
    low, high = (
        np.r_[1, 0, -far, -far, np.zeros(2 * units)],
        np.r_[1, far, far, far, [np.inf] * units, [1] * units],
    )
    found = optimize.milp(
        size,
        constraints=(np.array(rows), 0, np.inf),
        bounds=(low, high),
        integrality=np.arange(len(one)) >= 4 + units,
    )
    return found.fun if found.success else np.inf


@pytest.mark.parametrize("leak", [0, 0.2, -0.5, 2])
def test_tiny_models_stay_below_an_exact_milp_and_often_reach_it(leak):
    shares = []
    for seed in range(10):
        layers, arguments = tiny(seed, leak)
        if np.isfinite(exact := milp_radius(layers, leak)):
            shares.append(
                [
                    uamp.certify(*arguments, NO_NOISE, method=name).radius[0] / exact
                    for name in ("linear", "quadratic")
                ]
            )
    linear, quadratic = np.transpose(shares)
    assert len(shares) > 4
    assert ((linear <= quadratic) & (quadratic <= 1 + 2e-4)).all()
    assert np.mean(quadratic > 0.98) >= 0.5


def test_two_units_that_cannot_both_be_at_their_worst_give_the_closed_form():
    """The margin is `1 - relu(x) - relu(y)`."""
    model = uamp.GCN.from_weights([([[1, 0], [0, 1]], None), ([[0, 1], [0, 1]], [1, 0])])
    arguments = model, ALONE, [[0, 0]], NO_NOISE
    certificate = uamp.certify(*arguments, method="quadratic")
    assert uamp.certify(*arguments).radius < 0.6 < 0.7 < certificate.radius < 0.5**0.5
    assert (certificate.method, certificate.guarantee, *certificate.proved_by) == (
        "quadratic",
        "proof",
        "quadratic",
    )
    limited = uamp.certify(*arguments, method=uamp.Quadratic(max_units=1))
    assert (limited.radius, *limited.proved_by) == (uamp.certify(*arguments).radius, "linear")


@pytest.mark.parametrize("seed", range(3))
def test_without_noise_graphs_with_masks_and_branches_lie_between_linear_and_the_attack(seed):
    for case in (
        random_case(seed, convolutions=2 + seed, nodes=7),
        Branching(seed, blocks=2, activations=["relu"]),
    ):
        arguments = case.arguments[:3]
        options = {"mask": np.random.default_rng(seed).random(arguments[2].shape) < 0.8 if seed else None}
        linear, quadratic = (
            uamp.certify(*arguments, NO_NOISE, method=kind(**options), nodes=range(5)).radius
            for kind in (uamp.Linear, uamp.Quadratic)
        )
        found = uamp.attack(*arguments, **options, nodes=range(5)).radius
        assert ((linear <= quadratic) & (quadratic <= found)).all()


@pytest.mark.parametrize("noise", NOISES)
def test_noise_and_then_an_attack_at_the_radius_flip_at_most_delta_but_nearly_so(noise):
    case = random_case(0, "relu", 3, noise, nodes=6).with_noise_scaled(0.2)
    weight, bias = case.layers[-1]
    case.layers[-1] = weight, bias - case.logits(case.features).mean(axis=0)  # So that the classes compete.
    certificate = uamp.certify(*case.arguments, method="quadratic", delta=0.3)
    shares = share_of_flips(case, certificate, draws=200)
    assert "quadratic" in certificate.proved_by
    assert 0.1 < shares.max() <= stats.binom.ppf(0.999, 200, 0.3) / 200


@pytest.mark.parametrize(
    ("noise", "draw"),
    [
        (uamp.IndependentNoise(0.1), lambda rng, shape: rng.normal(0, 0.1, shape)),
        (uamp.UniformNoise(0.1), lambda rng, shape: rng.uniform(-0.1, 0.1, shape)),
        (uamp.FlipNoise(0.01), lambda rng, shape: 1.0 * (rng.random(shape) < 0.01)),
    ],
)
def test_under_noise_a_sum_of_relus_stays_below_its_exact_quantile(noise, draw):
    """The attacker raises the k largest of the 8 entries alike, until their sum is 8."""
    model = uamp.GCN.from_weights([(np.eye(8), None), (np.outer(np.ones(8), [0, 1]), [8, 0])])
    largest = -np.sort(-draw(np.random.default_rng(0), (50_000, 8))).cumsum(axis=1)
    exact = np.quantile(((8 - largest) / np.sqrt(np.arange(1, 9))).min(axis=1), 0.05)
    certificate = uamp.certify(model, ALONE, np.zeros((1, 8)), noise, method="quadratic")
    assert 0.55 * exact < certificate.radius[0] <= exact + 0.003
    assert certificate.proved_by.tolist() == ["quadratic"]


@pytest.mark.parametrize("weights", [[0.0], [1.0], [1.0] * 5, [1e-3] * 40])
@pytest.mark.parametrize("shift", [0.0, 2.0])
def test_the_tail_of_a_quadratic_lies_just_above_a_noncentral_chi_squares(weights, shift):
    weight, count = weights[0], len(weights)
    law = stats.ncx2(count, count * shift**2, -weight * count * shift**2, weight) if weight else stats.norm
    slopes, curvatures = np.full(count, 2 * weight * shift if weight else 1), np.maximum(weights, 1e-9)
    levels = np.log([0.3, 0.05, 1e-6])
    t, rate = envelopes(slopes, curvatures, gaussian=True).tail(levels)
    assert all((law.logsf(t + x * law.std()) <= levels - rate * x * law.std()).all() for x in (0, 1, 4))
    assert (law.logsf(t) > levels - np.log(12)).all()
    assert (envelopes(slopes, curvatures, gaussian=False).tail(levels)[0] > t).all()


FAULTS = {
    "not convex": lambda found: found._replace(products=50 * found.products),
    "negative": lambda found: found._replace(sides=found.sides - [[0], [0], [5]]),
    "not a number": lambda found: found._replace(margin=np.nan * found.margin),
    "too bold": lambda found: found._replace(margin=3 * found.margin),
    "no chords": lambda found: found._replace(sides=found.sides * [[1], [1], [0]]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_solver_cannot_make_a_radius_false(fault, monkeypatch):
    def faulty(*arguments, **options):
        return SimpleNamespace(
            multipliers=FAULTS[fault](best_dual(*arguments, **options).multipliers), value=9.0
        )

    monkeypatch.setattr(search, "best_dual", faulty)
    for seed in range(6):
        _, arguments = tiny(seed)
        certificate = uamp.certify(*arguments, NO_NOISE, method="quadratic")
        assert (
            certificate.radius < 0.9999 * uamp.attack(*arguments).radius or certificate.proved_by == "linear"
        )


def test_an_attack_that_misses_cannot_make_a_radius_false(monkeypatch):
    arguments = random_case(1, nodes=6).arguments[:3]
    found = uamp.attack(*arguments)
    monkeypatch.setattr(method, "smallest_moves", lambda *_, **__: Found(3 * found.radius, None, []))
    assert (uamp.certify(*arguments, NO_NOISE, method="quadratic").radius <= found.radius).all()


def test_other_activations_are_refused_by_name():
    with pytest.raises(ValueError, match="ReLU and leaky ReLU, and not tanh"):
        uamp.certify(*random_case(0, "tanh").arguments, method="quadratic")


def test_a_chord_that_was_widened_pays_for_its_own_slope():
    noise, delta = uamp.IndependentNoise(1), 0.05
    t = stats.norm.isf(method.END_SHARE * delta)
    model = uamp.GCN.from_weights([([[1]], [t + 1 - 1e-12]), ([[0, 1]], [100, 0])])
    field = receptive_field(model, ALONE, [[0]], noise, None)
    threat = uamp.Linear().threat_on(field, model.stack_on(ALONE), np.zeros((1, 1)))
    disturbance = Disturbance.of(threat, field.noise)
    hidden = IntermediateBounds(field, disturbance, delta, method.END_SHARE)
    (layer,) = UnstableUnits.at(field, hidden, 1.0).layers.values()
    slope, below = layer.high / (layer.high - layer.low), stats.norm.expect(lambda y: y - t, lb=t)
    assert layer.unstable.all()
    assert layer.violation >= slope * below / delta
