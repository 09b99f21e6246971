"""Attempts to break `linear` on attention, normalisation, maxima and products."""

import numpy as np
import pytest
from scipy import sparse

import uamp
from nonlinear import KINDS, Nonlinear
from uamp.activations import activation_of
from uamp.certificates.linear.back_substitution import back_substitute
from uamp.certificates.linear.concretization import Disturbance
from uamp.certificates.linear.intermediate_bounds import IntermediateBounds
from uamp.certificates.linear.planes import attention
from uamp.certificates.linear.planes.enclosure import Box, Enclosure
from uamp.certificates.linear.planes.normalisation import normalisation_planes
from uamp.models.architectures.imported import ExactModel
from uamp.models.form.dag import Form
from uamp.models.form.groups import Groups
from uamp.models.form.operations import (
    INPUT,
    Aggregate,
    Attention,
    Bias,
    Entrywise,
    LinearMap,
    Maximum,
    Normalise,
    Product,
    Sum,
)
from uamp.models.receptive.field import receptive_field
from uamp.models.receptive.subgraphs import Subgraphs
from uamp.specification.attacker import Attacker

NO_NOISE = uamp.IndependentNoise(0)
NORMS = [(1e-5, 0, 0), (0, 0, 0), (0.3, 0, 0), (0, 0.2, 0), (0, 0, 0.8)]


class TwoInputs(Nonlinear):
    """Some operations in a row, on two entries of the features. `size` is that of their inputs' centres.

    A large one saturates a softmax. A tiny one leaves a row almost no variance, and 0 ties the maxima.
    """

    def __init__(self, seed, kinds, size, activations=(), common=0):
        self.rng, self.nodes, self.size, self.activations = np.random.default_rng(seed), 6, size, activations
        self.common = common  # All mixed rows move together by so much.
        self.settings, self.features = NORMS[seed % len(NORMS)], np.zeros((6, 3))
        self.steps, self.shapes, self.matrices = {}, {INPUT: (6, 3)}, {}
        self.mask = np.arange(18).reshape(6, 3) % 16 == 0
        self.output, self.is_local = INPUT, seed % 2
        for kind in kinds:
            self.output = getattr(self, f"_{kind}")(self.output)
        graph = uamp.Graph.from_edges([], 6)
        self.arguments = ExactModel.of(self.steps, graph, 3), graph, self.features

    def _matrix(self, op):
        return self.matrices[op] if op in self.matrices else self.matrices.setdefault(op, super()._matrix(op))

    def _operand(self, x, width=3, size=None, local=False):
        if self.activations:
            x = self._activate(self._mixed(x, 3, min(self.size, 1)))
        return self._mixed(x, width, size or self.size, local)

    def _mixed(self, x, width, size, local=False):
        """Local rows each see one input, so that they have to share the budget."""
        weights = np.eye(6)[[0, 5, 1, 5, 3, 5]] if local else self.rng.normal(self.common, 0.6, (6, 6))
        terms = [
            self._map(self._add(Aggregate(sparse.csr_array(w)), x), width) for w in (weights, weights[::-1])
        ]
        total = terms[0] if local else self._add(Sum(), *terms)
        return self._add(Bias(size * self.rng.normal(size=(6, width))), total)

    def _groups(self):
        return Groups.of(np.array([0, 2, 2, 3, 5, 8, 13]), self.rng.integers(6, size=13), 6)

    def _attention(self, x):
        values = self._operand(x, 4, self.rng.choice([0.01, 1, 10]), self.is_local)
        return self._add(Attention(self._groups(), self._groups(), 2), self._operand(x, 2), values, width=4)

    def _normalise(self, x):
        return self._add(Normalise(*self.settings), self._operand(x, int(self.rng.integers(2, 5))))

    def _maximum(self, x):
        return self._add(Maximum(self._groups()), self._activated(x))

    def _product(self, x):
        return self._add(Product(), self._operand(x), self._activated(x))

    def _activated(self, x):
        return self._activate(self._operand(x)) if self.activations else self._operand(x)

    def ball(self, norm):
        """A grid of the moves up to the size 1."""
        angle = np.linspace(0, 2 * np.pi, 49)
        rim = np.column_stack([np.cos(angle), np.sin(angle)])
        rim /= np.linalg.norm(rim, norm, axis=1, keepdims=True)
        moves = np.zeros((7 * 49, 6, 3))
        moves[:, self.mask] = (np.linspace(0, 1, 7)[:, None, None] * rim).reshape(-1, 2)
        return moves


def hidden_bounds(case, norm):
    field = receptive_field(*case.arguments, NO_NOISE, None)
    threat = Attacker(norm=norm, mask=case.mask).threat_on(
        field, case.arguments[0].stack_on(case.arguments[1]), case.features
    )
    return field, IntermediateBounds(field, Disturbance.of(threat, field.noise), 0.05)


def slack_of_bounds(case, norm, eps, tuned):
    """How far random functions of each output row stay above their linear bounds, at the closest."""
    field, hidden = hidden_bounds(case, norm)
    subgraphs, sizes = Subgraphs.of(field.form, np.arange(6)), np.full(6, eps)
    relaxations, _ = hidden._relaxed(subgraphs, sizes)
    for op in subgraphs.form.beyond_activations if tuned else ():
        points = tuple(eps * case.rng.normal(size=x.shape) for x in relaxations[op].centres)
        relaxations[op] = hidden.others.planes(op, subgraphs, sizes, points)
    moves = eps * case.ball(norm)
    change = np.nan_to_num(case.logits(moves)) - np.nan_to_num(case.logits(case.features))
    specification = case.rng.normal(size=(6, 12, change.shape[2]))
    bound, sources = back_substitute(subgraphs, specification, relaxations, {}), subgraphs.sources
    along = np.einsum("prc,rsc->prs", moves[:, field.sources[sources.rows]], bound.direction)
    linear = np.add.reduceat(along, sources.starts[:-1], axis=1) - bound.gap
    return (np.einsum("ptc,tsc->pts", change, specification) - linear).min(axis=0)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:nonlinear")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [0, 1e-4, 1, 4, 1000])
@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 14), marks=pytest.mark.slow)], ids=str)
def test_the_planes_lie_under_each_operation_on_a_grid_of_two_inputs(kind, size, seeds):
    for seed in seeds:
        activations = [(), (), ("relu",), ("sigmoid", "elu")][seed % 4]
        case, norm = TwoInputs(seed, [kind], size, activations), [2, 2, 2, np.inf, 2, 2, 1][seed % 7]
        for k, eps in enumerate([0.25, 2.0, max(size / 2, 0.03125)]):
            assert slack_of_bounds(case, norm, eps, tuned=(seed + k) % 3).min() > -1e-9 * (1 + size**2)


def test_the_planes_of_attention_hold_for_a_rough_level(monkeypatch):
    monkeypatch.setattr(attention, "LEVEL_STEPS", 1)
    for seed in range(4):
        case = TwoInputs(seed, ["attention"], 1, common=100 * (seed == 3))
        assert slack_of_bounds(case, 2, 2.0, tuned=True).min() > -1e-9


@pytest.mark.parametrize("norm", [2, np.inf])
def test_a_row_that_can_only_move_across_itself_gets_no_radius_from_rounding(norm):
    graph, moves = uamp.Graph.from_edges([], 1), np.linspace(-1, 1, 201)
    for angle in np.arange(1, 13) * 0.55:
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        steps = (
            LinearMap(turn),
            Normalise(1e-5),
            LinearMap(np.array([[1.4, 0], [-0.8, 0]])),
            Bias(np.array([0.7, 0])),
        )
        model = ExactModel.of(Form.chain(steps).inputs_of, graph, 2)
        method = uamp.Linear(norm=norm, mask=[[False, True]])
        radius = min(uamp.certify(model, graph, [[1, 0]], NO_NOISE, method=method).radius[0], 1e3)
        rows = turn[0] + radius * moves[:, None] * turn[1]
        margins = rows @ [1.4, -0.8] / np.sqrt((rows**2).sum(axis=1) + 1e-5) + 0.7
        assert radius > 0
        assert np.ptp(np.sign(margins)) == 0


@pytest.mark.parametrize("weight", [0.0, 0.1])
def test_a_radius_ends_before_a_row_is_divided_by_zero(weight):
    graph, last = uamp.Graph.from_edges([], 1), LinearMap(np.array([[0, weight]]))
    steps = Entrywise(activation_of("relu")), Normalise(), last, Bias(np.array([0.0, 5]))
    model = ExactModel.of(Form.chain(steps).inputs_of, graph, 1)
    assert 0.9 < uamp.certify(model, graph, [[1]], NO_NOISE).radius[0] < 1


def test_a_weight_that_underflows_can_still_take_over():
    """The second score is x - 800, and the label changes once it passes the first, at 0."""
    both = Groups.of(np.array([0, 2]), np.arange(2), 2)
    first, second = (Aggregate(sparse.csr_array([[0], [weight]])) for weight in (1.0, 1e-30))
    scores, wide = Bias(np.array([[0.0], [-800]])), LinearMap(np.ones((1, 2)))
    values = Bias(np.eye(2))
    steps = {first: (INPUT,), second: (INPUT,), scores: (first,), wide: (second,), values: (wide,)}
    graph = uamp.Graph.from_edges([], 1)
    model = ExactModel.of(steps | {Attention(both, both, 1): (scores, values)}, graph, 1)
    assert 700 < uamp.certify(model, graph, [[0]], NO_NOISE).radius[0] <= 800


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_an_ellipsoid_and_its_rest_enclose_a_value_behind_an_activation(activation):
    for seed in range(4):
        case = TwoInputs(seed, ["normalise"], 1, [activation])
        (probe, _), moves = hidden_bounds(case, 2)[1].others.probes.values(), 2 * case.ball(2)
        enclosure, _ = probe.read(np.arange(6), np.full(6, 2.0))
        (case.output,) = case.steps.pop(case.output)
        change = case.logits(moves) - case.logits(case.features)
        vectors = case.rng.normal(size=(6, 20, 1, change.shape[2]))
        reach = enclosure.along(vectors)[1] + enclosure.rest.along(vectors).above
        assert (np.einsum("prc,rsbc->prsb", change, vectors) <= reach + 1e-12).all()


@pytest.mark.parametrize("settings", NORMS)
def test_the_planes_of_a_normalisation_hold_on_any_flat_ellipsoid_with_a_rest(settings):
    rng, op = np.random.default_rng(0), Normalise(*settings)
    x, axes, rest = rng.normal(size=(40, 3)), rng.normal(0, 0.2, (40, 3, 2)), 0.2 * rng.random((2, 40, 3))
    angle, corners = np.linspace(0, 2 * np.pi, 24), np.array([*np.ndindex(2, 2, 2)])[:, None, None]
    rim = np.einsum("rck,kp->prc", axes, [np.cos(angle), np.sin(angle)])
    change = (rim + np.where(corners, rest[1], -rest[0])).reshape(-1, 40, 3)
    whole = Enclosure(
        Box(9 + 0 * x, 9 + 0 * x),
        Box(*rest),
        (axes @ axes.mT)[:, None],
        np.linalg.norm(axes, 2, (1, 2))[:, None],
    )
    c, own = rng.normal(size=(40, 8, 3)), Box(*np.full((2, 40, 1), 9.0))
    (slopes,), gap = normalisation_planes(op, x, whole, own, change[0])(c)
    before, after = (each / op.divisor((each**2).sum(axis=-1, keepdims=True)) for each in (x, x + change))
    assert (
        np.vecdot((after - before)[:, :, None], c) >= np.vecdot(change[:, :, None], slopes) - gap - 1e-12
    ).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_planes_close_in_as_the_moves_shrink(kind):
    for seed in range(5):
        assert np.median(slack_of_bounds(TwoInputs(seed, [kind], 1), 2, 1e-3, tuned=False)) < 1e-4


@pytest.mark.parametrize(
    "seed", [1, 6, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (3, 4, 8, 11, 14))]
)
def test_no_point_of_a_grid_within_the_radius_has_another_label(seed):
    kinds, norm = (KINDS[seed % 4], KINDS[seed // 4]), [2, np.inf, 1][seed % 3]
    case = TwoInputs(seed + 100, kinds, [1, 1e-3, 1, 30, 1][seed % 5])
    certificate = uamp.certify(*case.arguments, NO_NOISE, method=uamp.Linear(norm=norm, mask=case.mask))
    assert (certificate.radius > 0).any()
    for node in np.flatnonzero(certificate.radius):
        outputs = case.logits(min(certificate.radius[node], 1e3) * case.ball(norm))[:, node]
        labels = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > 0
        assert (labels == certificate.label[node]).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "attacker",
    [
        {"norm": 2, "limits": (-4, 4)},
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ({"norm": 1}, {"norm": 0, "limits": (-4, 4)})
        ),
    ],
    ids=str,
)
def test_the_radius_is_close_below_the_attack(kind, attacker):
    arguments = Nonlinear(1, [kind]).arguments[:3]
    radius = uamp.certify(*arguments, NO_NOISE, method=uamp.Linear(**attacker)).radius
    attack = uamp.attack(*arguments, **attacker, dtype=np.float64).radius
    assert ((radius < attack) | np.isinf(attack)).all()
    assert attacker["norm"] == 0 or (radius > 0.4 * attack).any()


@pytest.mark.slow
def test_a_radius_does_not_depend_on_the_other_nodes():
    arguments = *Nonlinear(3, ["attention", "normalise"]).arguments[:3], NO_NOISE
    together = uamp.certify(*arguments, nodes=[1, 4, 5, 7]).radius
    assert [uamp.certify(*arguments, nodes=[node]).radius[0] for node in (1, 7)] == pytest.approx(
        together[::3]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_mask_that_allows_nothing_gives_an_infinite_radius(kind):
    method = uamp.Linear(mask=np.zeros((9, 1), bool))
    assert np.isinf(uamp.certify(*Nonlinear(0, [kind]).arguments[:3], NO_NOISE, method=method).radius).all()


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_refused_by_name(kind):
    with pytest.raises(uamp.UampError, match=f"(?i){kind} under noise.*sampled"):
        uamp.certify(*Nonlinear(0, [kind]).arguments)


@pytest.mark.parametrize("kind", KINDS)
def test_the_proved_ranges_hold_a_grid_of_two_inputs_closely(kind):
    case = TwoInputs(2, [kind], 1)
    ends = uamp.output_range(*case.arguments, within=0.1 * case.mask)
    outputs = case.logits(0.1 * case.ball(np.inf))
    assert ((ends.low <= outputs) & (outputs <= ends.high)).all()
    assert (ends.high - ends.low).sum() < 1.5 * np.ptp(outputs, axis=0).sum()
