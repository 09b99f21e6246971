"""The attacker on models with several inputs, judged by the PyTorch modules themselves."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
nn = pytest.importorskip("torch_geometric.nn")

QUIET = uamp.IndependentNoise(0)
NORMS = [0, 1, 2, np.inf]


class WithEdges(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.GINEConv(torch.nn.Linear(4, 6), edge_dim=2)
        self.second = nn.GINEConv(torch.nn.Linear(6, 3), edge_dim=2)

    def forward(self, x, edge_index, lines):
        return self.second(self.first(x, edge_index, lines).relu(), edge_index, lines)


class Sage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.SAGEConv((-1, -1), 6), nn.SAGEConv((-1, -1), 3)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


@dataclass
class Case:
    model: object
    features: dict
    module: object

    @property
    def arguments(self):
        return self.model, self.model.graph, self.features

    def labels(self, change):
        moved = {name: torch.tensor(x + change.get(name, 0)).float() for name, x in self.features.items()}
        return self.module(moved).argmax(axis=1).numpy()


@cache
def case_of(kind):
    """The features lie between 1 and 2, so the zeros that pad the narrow input are outside the limits."""
    torch.manual_seed(0)
    if kind == "edges":
        net, edges = WithEdges().eval(), torch.randint(8, (2, 14))
        inputs = {"wide": 1 + torch.rand(8, 4), "narrow": 1 + torch.rand(14, 2)}
        module = lambda given: net(given["wide"], edges, given["narrow"])  # noqa: E731
        last, arguments, output = net.second.nn, (inputs["wide"], edges, inputs["narrow"]), None
    else:
        inputs, pairs = (
            {"wide": 1 + torch.rand(8, 4), "narrow": 1 + torch.rand(5, 2)},
            torch.randint(5, (2, 9)),
        )
        edges = {("narrow", "to", "wide"): pairs + torch.tensor([[0], [2]]), ("wide", "to", "narrow"): pairs}
        edges["wide", "by", "wide"] = torch.randint(8, (2, 10))
        net = nn.to_hetero(Sage(), (list(inputs), list(edges))).eval()
        module = lambda given: net(given, edges)["wide"]  # noqa: E731
        last, arguments, output = net.second["wide__by__wide"].lin_l, (inputs, edges), "wide"
    centre = module(inputs).mean(axis=0).detach()
    last.bias.data -= centre  # The classes then compete.
    model = uamp.from_torch(net, *arguments, inputs=inputs, output=output, regression=False)
    return Case(model, {name: x.double().numpy() for name, x in inputs.items()}, module)


@pytest.fixture(params=["edges", "types"])
def case(request):
    return case_of(request.param)


def test_a_range_moves_only_the_inputs_that_have_a_width(case):
    ends = uamp.output_range(*case.arguments, within={"narrow": 0.2})
    change = ends.perturbation(2, "high", output=1)
    assert not change["wide"].any()
    assert np.abs(change["narrow"]).max() == pytest.approx(0.2)
    moved = case.module({name: torch.tensor(x + change[name]).float() for name, x in case.features.items()})
    assert moved[2, 1].item() == pytest.approx(ends.reached_high[2, 1], abs=1e-5)
    assert ends.high[2, 1] == pytest.approx(ends.reached_high[2, 1], abs=1e-2)


def size(change, norm):
    return np.linalg.norm(np.concatenate([part.ravel() for part in change.values()]), norm)


def strongest(gradient, x, norm, radius):
    """The change within the limits and the radius that gains the most, or for L2 nearly so."""
    room = np.where(gradient > 0, 2 - x, 1 - x)
    if norm in (2, np.inf):
        step = np.sign(gradient) if norm > 2 else gradient / max(np.linalg.norm(gradient), 1e-30)
        return (radius * step).clip(1 - x, 2 - x)
    order, change = np.argsort(-np.abs(gradient * (room if norm == 0 else 1))), np.zeros_like(x)
    cost = np.abs(room[order]) if norm else np.ones(len(x))
    change[order] = room[order] * ((radius - cost.cumsum() + cost) / cost).clip(0, 1)
    return change


def flips_in_pytorch(case, node, norm, radius):
    """Frank and Wolfe's method on the module's own gradient, for each other class."""
    shapes, label = {name: x.shape for name, x in case.features.items()}, case.labels({})[node]
    x = np.concatenate([each.ravel() for each in case.features.values()])
    for other in {0, 1, 2} - {label}:
        change, total = np.zeros_like(x), 0
        for _ in range(4):
            point = torch.tensor(x + change, requires_grad=True)
            parts = point.float().split([a * b for a, b in shapes.values()])
            logits = case.module(
                {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
            )
            if logits[node].argmax() != label:
                return True
            total += torch.autograd.grad(logits[node, other] - logits[node, label], point)[0].numpy()
            change = strongest(total, x, norm, radius)
    return False


@pytest.mark.parametrize("norm", NORMS)
def test_pytorch_flips_no_node_inside_its_radius_and_each_by_its_perturbation(case, norm):
    attacker = {"norm": norm, "limits": dict.fromkeys(case.features, (1, 2))}
    proved = uamp.certify(*case.arguments, QUIET, method=uamp.Linear(**attacker)).radius
    found = uamp.attack(*case.arguments, **attacker)
    flipped = np.flatnonzero(np.isfinite(found.radius))
    assert len(flipped) >= 4
    assert (proved[flipped] < found.radius[flipped]).all()
    assert proved[flipped].any()
    assert any(flips_in_pytorch(case, node, norm, 1.5 * found.radius[node]) for node in flipped)
    for node in flipped:
        assert not flips_in_pytorch(case, node, norm, proved[node] * (0.9999 if norm else 1))
        change = found.perturbation(node)
        assert case.labels(change)[node] == found.new_label[node] != found.label[node]
        assert size(change, norm) == pytest.approx(found.radius[node])
        for name, x in case.features.items():
            assert (np.abs(x + change[name] - 1.5) <= 0.5 + 1e-12).all()
            assert found.entries(node)[name].tolist() == np.argwhere(change[name]).tolist()


@pytest.mark.parametrize("norm", NORMS)
def test_an_input_that_the_mask_leaves_out_stays_and_needs_no_limits(case, norm):
    attacker = {"norm": norm, "mask": {"narrow": [True, False]}, "limits": {"narrow": (-20, 20)}}
    found = uamp.attack(*case.arguments, **attacker)
    proved = uamp.certify(*case.arguments, QUIET, method=uamp.Linear(**attacker)).radius
    assert (proved <= found.radius).all()
    assert np.isfinite(found.radius).any()
    for node in np.flatnonzero(np.isfinite(found.radius)):
        change = found.perturbation(node)
        assert not change["wide"].any()
        assert not change["narrow"][:, 1].any()
        assert case.labels(change)[node] == found.new_label[node]


@pytest.mark.parametrize("norm", NORMS[1:])
def test_an_input_that_the_limits_leave_out_has_none(norm):
    case, attacker = case_of("edges"), {"norm": norm, "limits": {"narrow": (1, 2)}}
    found = uamp.attack(*case.arguments, **attacker)
    proved = uamp.certify(*case.arguments, QUIET, method=uamp.Linear(**attacker)).radius
    assert ((proved > 0) & (proved < found.radius)).all()
    moved = {name: [x + found.perturbation(k)[name] for k in range(8)] for name, x in case.features.items()}
    assert np.abs(np.subtract(moved["narrow"], 1.5)).max() <= 0.5 + 1e-12
    assert np.abs(np.subtract(moved["wide"], 1.5)).max() > 0.5


@pytest.mark.slow
def test_every_certificate_stays_under_the_ceiling_with_noise_on_both_inputs(case):
    noise = {"wide": uamp.IndependentNoise(0.002), "narrow": uamp.IndependentNoise([0.001, 0.004])}
    ceiling = uamp.attack(*case.arguments, noise=noise, draws=60, delta=0.2, nodes=[2, 5]).interval[:, 1]
    assert (ceiling < uamp.attack(*case.arguments, nodes=[2, 5]).radius).all()
    for method in ["linear", "quadratic", "node-lipschitz", "theorem1"]:
        radius = uamp.certify(*case.arguments, noise, method=method, delta=0.2, nodes=[2, 5]).radius
        assert (radius < ceiling).all()
        assert radius.any()
    assert uamp.failure_probability(*case.arguments, noise, nodes=[2, 5]).min() < 0.2


def test_smoothing_puts_its_noise_on_all_inputs(case):
    rng, vote = np.random.default_rng(0), uamp.smooth(*case.arguments, sigma=0.3, draws=2000, delta=0.4)
    draws = [{name: rng.normal(0, 0.3, x.shape) for name, x in case.features.items()} for _ in range(300)]
    kept = np.mean([case.labels(draw) == vote.label for draw in draws], axis=0)[vote.label >= 0]
    shown = torch.special.ndtr(torch.tensor(vote.radius / 0.3)).numpy()[vote.label >= 0]
    assert len(kept) >= 3
    assert shown == pytest.approx(kept, abs=0.1)


def test_bits_are_smoothed_on_the_inputs_with_noise(case):
    bits = {name: 1.0 * (x > 1.5) for name, x in case.features.items()}
    arguments, flips = (case.model, case.model.graph, bits), uamp.FlipNoise(0.2)
    assert uamp.smooth_bits(*arguments, {"narrow": flips}, draws=200).method == "bit-smoothing"
    with pytest.raises(ValueError, match="the same probabilities for all bits"):
        uamp.smooth_bits(*arguments, {"narrow": flips, "wide": uamp.FlipNoise(0.1)})


def test_the_holdout_bound_takes_dicts():
    case, split = case_of("edges"), {"held_out": [0, 1, 2, 3], "test": [4, 5, 6, 7], "draws": 100}
    noise = {"narrow": uamp.IndependentNoise(1e-6)}
    bound = uamp.holdout_bound(*case.arguments, noise, case.labels({}), **split)
    assert (bound.held_out_error, bound.exact) == (0, False)


@pytest.mark.parametrize(
    ("attacker", "message"),
    [
        (
            {"mask": {"lines": True}},
            "the mask cannot have 'lines', because the model's inputs are 'wide', 'narrow'",
        ),
        ({"limits": {"lines": (0, 1)}}, "the limits cannot have 'lines'"),
        ({"mask": [True] * 8}, "the mask must be a dict by name"),
        ({"mask": {"narrow": [True] * 4}}, r"mask\['narrow'\] has shape \(4,\), but .* \(14,\) for edges"),
        ({"limits": {"narrow": (0, 1)}}, "the features of 'narrow' must lie within the limits"),
        ({"limits": {"narrow": (0, [2] * 4)}}, "limits of 'narrow' must be one number, or 2"),
        ({"norm": 0, "limits": {"narrow": (1, 2)}}, "needs finite `limits=` of 'wide'"),
    ],
)
def test_an_attacker_that_does_not_fit_the_inputs_is_refused(attacker, message):
    arguments = case_of("edges").arguments
    with pytest.raises(ValueError, match=message):
        uamp.attack(*arguments, **attacker)
    with pytest.raises(ValueError, match=message):
        uamp.certify(*arguments, QUIET, method=uamp.Linear(**attacker))
