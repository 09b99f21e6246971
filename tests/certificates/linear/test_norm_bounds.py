"""The bounds from norms, and nodes that are proved alone. Small models are forced down those paths."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy import sparse, stats

import uamp
from branching import Branching
from oracle import ACTIVATIONS, NOISES, random_case, share_of_flips
from uamp.activations.leaky_relu import LeakyReLU
from uamp.certificates.linear import method, norm_bounds, work
from uamp.certificates.linear.back_substitution import back_substitute
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.models.architectures.imported import ExactModel
from uamp.models.form.evaluation import Recording
from uamp.models.form.operations import Aggregate, Entrywise, LinearMap, Scale
from uamp.models.form.walk import forward
from uamp.models.receptive.field import receptive_field
from uamp.models.receptive.subgraphs import SubgraphRows, Subgraphs

NO_NOISE = uamp.IndependentNoise(0)
ATTACKERS = [{"norm": 2}, {"norm": np.inf}, {"norm": 1}, {"norm": 0, "limits": (-9, 9)}]


@pytest.fixture
def alone(monkeypatch):
    """Every node is proved alone, in small blocks. The argument says how much is left to norms."""

    def force(left_to_norms=1.0):
        monkeypatch.setattr(work, "SHARED_VALUES", 0)
        monkeypatch.setattr(work, "SMALL_ROW_WORK", -1)
        monkeypatch.setattr(work, "LEFT_TO_NORMS", left_to_norms)
        monkeypatch.setattr(work, "SHALLOW", 9)
        monkeypatch.setattr(norm_bounds, "BLOCK_VALUES", 24)
        monkeypatch.setattr(norm_bounds, "follows_paths", lambda form, sources: sources > 0)
        monkeypatch.setattr(norm_bounds, "SOURCES_AT_ONCE", 4)
        monkeypatch.setattr(method, "SLICE_VALUES", 200)

    return force


def bounds_of(model, graph, features, noise, **attacker):
    field = receptive_field(model, graph, features, noise, [1])
    threat = uamp.Linear(**attacker).threat_on(field, model.stack_on(graph), features, np.log(1e-3))
    return field, norm_bounds.NormBounds(field, Disturbance.of(threat, field.noise), 0.2)


def all_rows(centre):
    return SubgraphRows(np.arange(len(centre)), np.array([0, len(centre)]))


def aligned(seed, noise="independent", shift=0.0):
    """Branches in which nothing cancels and the weights have rank one, so that norms are nearly exact.

    Each sign is flipped twice, and the activation is steeper than 1.
    """
    model = Branching(seed, noise, ["relu"])
    _, graph, features, given = model.arguments
    new = {}
    for op in model.steps:
        if isinstance(op, Aggregate):
            new[op] = Aggregate(sparse.csr_array(-np.ones(op.operator.shape) / op.operator.shape[1]))
        elif isinstance(op, LinearMap):
            new[op] = LinearMap(-np.ones(op.weight.shape))
        elif isinstance(op, Scale):
            new[op] = Scale(-2 * np.ones(op.factor.shape))
        elif isinstance(op, Entrywise):
            new[op] = Entrywise(LeakyReLU(-2 if seed % 2 else 2))
    steps = {new.get(op, op): tuple(new.get(each, each) for each in read) for op, read in model.steps.items()}
    return ExactModel.of(steps, graph, features.shape[1]), graph, features + shift, given


def problems(noise="independent"):
    for seed in range(4):
        yield Branching(seed, noise).arguments
        yield aligned(seed, noise)
        yield random_case(seed, ACTIVATIONS[seed % 4], 3 + seed % 2, noise, nodes=7).arguments


@pytest.mark.parametrize("attacker", ATTACKERS)
def test_no_gradient_of_a_hidden_unit_is_steeper_than_its_bound(attacker, alone):
    alone()
    rng, shares = np.random.default_rng(0), []
    for model, graph, features, _ in problems():
        mask = rng.random(features.shape) < rng.choice([0.5, 1])
        field, hidden = bounds_of(model, graph, features, NO_NOISE, mask=mask, **attacker)
        steps = np.eye(features.size + 1, features.size).reshape(-1, *features.shape) * mask
        for start in features, features + 3, features - 3, rng.normal(size=features.shape):
            moved = (start + 1e-6 * steps)[:, field.sources].swapaxes(0, 1)
            weight, recording = field.noise.weight, Recording()
            forward(field.form, recording, moved if weight is None else moved @ weight)
            for op, values in recording.pre_activations.items():
                gradients = (values[:, :-1] - values[:, -1:]) / 1e-6
                if attacker["norm"] == 0:
                    gradients *= 9 + np.abs(features).reshape(-1, 1)
                    if hidden._fields[op].form.is_linear:
                        continue  # Those bounds know which way each entry has to move.
                dual = np.linalg.norm(gradients, {2: 2, np.inf: 1}.get(attacker["norm"], np.inf), axis=1)
                for end in hidden.intervals(op, all_rows(values), np.ones(1)).ends:
                    assert (dual <= end.dual_norm * (1 + 1e-5) + 1e-6).all()
                if not hidden._fields[op].form.is_linear:
                    shares.append((dual / (end.dual_norm + 1e-9)).max())
    assert max(shares) > 0.6


def test_in_a_deep_model_the_bounds_follow_how_the_hops_thin_a_change_out(alone):
    alone()
    ring = np.column_stack([np.arange(12), (np.arange(12) + 1) % 12])
    graph = uamp.Graph.from_edges(np.r_[ring, ring[:, ::-1]], 12)
    model = uamp.GCN.from_weights([(2 * np.eye(2), np.zeros(2))] * 5)
    _, hidden = bounds_of(model, graph, np.ones((12, 2)), NO_NOISE)
    for hops, (op, centre) in enumerate(hidden.centres.items(), 1):
        steepest = np.linalg.matrix_power(2 * graph.normalised_adjacency().toarray(), hops)[0]
        for end in hidden.intervals(op, all_rows(centre), np.ones(1)).ends:
            np.testing.assert_allclose(end.dual_norm, np.linalg.norm(steepest))


@pytest.mark.parametrize("kind", [*NOISES, "isotropic", "flips"])
def test_under_noise_they_exceed_each_term_of_back_substitution_along_the_same_lines(kind, alone):
    alone()
    shares = []
    for model, graph, features, noise in problems(kind if kind in NOISES else "independent"):
        features = 1.0 * (features > 1) if kind == "flips" else features
        noise = {"isotropic": uamp.IndependentNoise(0.3), "flips": uamp.FlipNoise(0.2)}.get(kind, noise)
        field, hidden = bounds_of(model, graph, features, noise)
        for op, centre in hidden.centres.items():
            (count, width), lines, crossings = centre.shape, {}, {}
            subgraphs = Subgraphs.of(field.form.up_to(*field.form.inputs_of[op]), np.arange(count))
            for earlier, units in subgraphs.units.items():
                points = np.zeros((len(units.rows), hidden.centres[earlier].shape[1]))
                lines[earlier], crossings[earlier] = IntermediateBounds.lines(
                    hidden, earlier, units, np.zeros(count), points
                )
            for sign, end in zip(
                (1, -1), hidden.intervals(op, all_rows(centre), np.zeros(1)).ends, strict=True
            ):
                bound = back_substitute(
                    subgraphs, sign * np.tile(np.eye(width), (count, 1, 1)), lines, crossings
                )
                exact = np.array(hidden.disturbance.concretize(bound, np.zeros(count)))
                assert (exact <= np.array(end) * (1 + 1e-9) + 1e-12).all()
                shares += [(exact / (np.array(end) + 1e-9)).max(axis=(1, 2))] * bool(lines)
    assert (np.max(shares, axis=0) > 0.5).all()


@pytest.mark.parametrize(
    "attacker", [*ATTACKERS, {"norm": 2, "limits": (-4, 4)}, {"norm": 1, "limits": (-4, 4)}]
)
def test_without_noise_the_radius_stays_below_the_attack(attacker, alone):
    shares = []
    for arguments in Branching(0).arguments[:3], random_case(0, "gelu", nodes=6).arguments[:3]:
        attack = uamp.attack(*arguments, **attacker, nodes=[0, 1, 2]).radius
        for left_to_norms in 0.5, 1:
            alone(left_to_norms)
            radius = uamp.certify(
                *arguments, NO_NOISE, method=uamp.Linear(**attacker), nodes=[0, 1, 2]
            ).radius
            assert ((radius < attack) | np.isinf(attack)).all()
            shares += [*(radius[np.isfinite(attack)] / attack[np.isfinite(attack)])]
    assert attacker["norm"] == 0 or max(shares) > 0.4


@pytest.mark.parametrize("coupling", [0, 3])
def test_they_are_exact_where_all_paths_and_all_noise_add_up(coupling, alone):
    """On a complete graph of 4 nodes, each of the 12 inputs reaches a second-layer unit with 3 / 4."""
    alone()
    model = uamp.GCN.from_weights([(np.ones((3, 3)), None)] * 3)
    graph = uamp.Graph.from_edges([*permutations(range(4), 2)], 4)
    cov = 0.005 * (np.ones((3, 3)) + np.eye(3))
    noise = uamp.GraphCoupledNoise(cov, coupling=coupling) if coupling else uamp.CorrelatedNoise(cov)
    field, hidden = bounds_of(model, graph, np.full((4, 3), 9.0), noise)
    for end in hidden.intervals(field.form.activations[1], all_rows(np.ones(4)), np.ones(1)).ends:
        np.testing.assert_allclose(end.dual_norm, 0.75 * 12**0.5)
        np.testing.assert_allclose(end.std, 0.75 * (4 * cov.sum()) ** 0.5)


def many_classes(seed, activation="relu", convolutions=3, nodes=1):
    """Two features, so that a grid covers a ball. The classes' steepness differs, and hides their order."""
    rng, case = (
        np.random.default_rng(seed),
        random_case(seed, activation, convolutions, nodes=nodes, degree=1.5 * (nodes > 1)),
    )
    first, last = case.layers[0][0].shape[1], len(case.layers[-1][0])
    case.layers[0] = rng.normal(size=(2, first)), case.layers[0][1]
    case.layers[-1] = rng.normal(size=(last, 12)) * rng.exponential(size=12) ** 2, rng.normal(size=12)
    case.features, case.noise = rng.normal(size=(nodes, 2)), NO_NOISE
    return case


def test_no_point_of_a_fine_grid_within_the_radius_has_another_of_many_labels(alone):
    cases = [many_classes(seed, ACTIVATIONS[seed % 4], 2 + seed % 3) for seed in range(8)]
    together = [uamp.certify(*case.arguments).radius[0] for case in cases]
    angle = np.linspace(0, 2 * np.pi, 720)
    disc = np.linspace(0, 1, 10)[:, None, None, None] * np.c_[np.cos(angle), np.sin(angle)][:, None]
    for left_to_norms in 1, 0:
        alone(left_to_norms)
        for case, usual in zip(cases, together, strict=True):
            certificate = uamp.certify(*case.arguments)
            logits = case.logits(case.features + min(certificate.radius[0], 1e4) * disc)
            assert (logits.argmax(axis=-1) == certificate.label).all()
            assert certificate.radius[0] >= (0.9 * usual if left_to_norms == 0 else 1e-6)


def test_far_classes_that_use_up_delta_together_leave_the_radius_of_a_plain_search(alone):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=shape) / 4, None) for shape in ((8, 24), (24, 24), (24, 30))]
    model, graph = uamp.GCN.from_weights(layers), uamp.Graph.from_edges([], 6)
    arguments = model, graph, 3 * rng.normal(size=(6, 8)), uamp.IndependentNoise(0.05)
    usual = uamp.certify(*arguments).radius
    alone(0)
    shares = uamp.certify(*arguments).radius[usual > 0] / usual[usual > 0]
    assert len(shares) > 2
    assert shares.min() > 0.9


def test_no_flips_up_to_the_radius_change_one_of_many_labels(alone):
    proved = 0
    for seed, left_to_norms in product(range(8), (0.5, 1)):
        alone(left_to_norms)
        case = many_classes(seed, convolutions=2 + seed % 2, nodes=5)
        case.features = 1.0 * (case.features > 0)
        flips = (np.arange(2**10)[:, None] >> np.arange(10) & 1).reshape(-1, 5, 2)
        certificate = uamp.certify(*case.arguments, method=uamp.Linear(norm=0, limits=(0, 1)))
        changed = case.logits(np.abs(case.features - flips)).argmax(axis=2) != certificate.label
        assert not changed[flips.sum(axis=(1, 2))[:, None] <= certificate.radius].any()
        assert (certificate.radius == np.floor(certificate.radius)).all()
        proved += (certificate.radius[changed.any(axis=0)] > 0).sum()
    assert proved > 2


@pytest.mark.parametrize("noise", NOISES)
def test_noise_and_then_an_attack_at_the_radius_flip_at_most_delta(noise, alone):
    alone()
    case = random_case(0, "relu", 3, noise, nodes=6).with_noise_scaled(0.1)
    weight, bias = case.layers[-1]
    case.layers[-1] = weight, bias - case.logits(case.features).mean(axis=0)  # So that the classes compete.
    shares = share_of_flips(case, uamp.certify(*case.arguments, delta=0.3), draws=200)
    assert len(shares) >= 2
    assert shares.max() <= stats.binom.ppf(0.999, 200, 0.3) / 200


@pytest.mark.parametrize("delta", [0.01, 0.3])
def test_noise_that_only_the_hidden_units_see_is_paid_for(delta, alone):
    """The margin is `1 - |x|` at x = 0, behind a unit that stays dead until `|x|` is nearly 1."""
    alone()
    model = uamp.GCN.from_weights([([[1.0, -1]], None), ([[1.0], [1]], [-0.99]), ([[0.0, 1]], [0.01, 0])])
    radius = uamp.certify(
        model, uamp.Graph.from_edges([], 1), [[0]], uamp.IndependentNoise(0.05), delta=delta
    ).radius
    assert 0.2 < radius[0] <= 1 - 0.05 * stats.norm.isf(delta / 2)


def test_a_radius_follows_from_the_nodes_own_problem(alone, monkeypatch):
    case = many_classes(3, nodes=30)
    case.noise = uamp.IndependentNoise(np.random.default_rng(0).uniform(0, 0.01, (30, 1)))
    usual = uamp.certify(*case.arguments).radius
    alone(0.5)
    monkeypatch.setattr(work, "SHARED_VALUES", 3000)  # Some nodes still share their bounds.
    whole = uamp.certify(*case.arguments).radius
    assert 3 < np.isclose(whole, usual, rtol=1e-9).sum() < 27
    with uamp.using(memory_gb=1e-3):
        for nodes in np.random.default_rng(0).permutation(30).reshape(-1, 3)[:5]:
            np.testing.assert_allclose(
                uamp.certify(*case.arguments, nodes=nodes).radius, whole[nodes], rtol=1e-9
            )


@pytest.mark.slow
def test_a_hub_of_a_wide_model_fits_a_small_budget(monkeypatch):
    monkeypatch.setattr("uamp.certificates.linear.work.MOST_WORK", 1e8)  # Only to save time.
    rng = np.random.default_rng(0)
    edges = np.r_[np.c_[np.zeros(3000, int), np.arange(3000)], rng.integers(3000, size=(6000, 2))]
    model = uamp.GCN.from_weights([(rng.normal(size=(64, out)) / 8, None) for out in (64, 64, 20)])
    arguments = model, uamp.Graph.from_edges(np.r_[edges, edges[:, ::-1]], 3000), rng.normal(1, 1, (3000, 64))
    with uamp.using(memory_gb=0.1):
        assert uamp.certify(*arguments, uamp.IndependentNoise(1e-3), nodes=[0]).radius > 0
