"""Every analysis of an import, against PyTorch itself."""

import re
from pathlib import Path

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from _zoo import BEYOND_ACTIVATIONS, CLASSES, FEATURES, HIDDEN, ZOO, Net, example, mlp, pyg
from pytorch_models import imported

F = torch.nn.functional
PAGE = (Path(__file__).parents[4] / "docs/reference/pytorch-models.md").read_text()
READINGS = {
    name: reading
    for reading, names in re.findall(r"^- \*\*(.+)\.\*\* (.+)\.$", PAGE, re.MULTILINE)
    for name in names.split("; ")
}
EXACT = [name for name in ZOO if READINGS[name].startswith("Exact") and name not in BEYOND_ACTIVATIONS]
QUICK = ["SAGEConv", "GINEConv", "Residual GCN with BatchNorm", "GIN with mean pooling"]


@pytest.mark.parametrize("name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in ZOO])
def test_each_model_is_read_as_the_manual_says_and_none_is_misread(name):
    reading, error = imported(name, torch.float32)
    assert reading == READINGS[name]
    assert error < 1e-5


def assert_moments_match_sampling(net, x, arguments, draws=1500, std=0.02):
    """On the differences of the logits, which a final log_softmax keeps."""
    model = uamp.from_torch(net, x, *arguments)
    with torch.no_grad():
        drawn = np.array([net(x + std * torch.randn_like(x), *arguments).numpy() for _ in range(draws)])
    differences = np.eye(CLASSES)[:, 1:] - np.eye(CLASSES)[:, :1]
    drawn = drawn @ differences
    for method in ("ptpe", uamp.Sampling(draws=draws, control_variate=True)):
        moments = uamp.propagate(model, model.graph, x, uamp.IndependentNoise(std), method=method)
        spread = np.sqrt(np.einsum("ca,ncd,da->na", differences, moments.node_cov, differences).clip(min=0))
        size = np.linalg.norm(drawn.std(axis=0))
        # The draws' own errors are 0.026 and 0.018 of the size.
        assert np.linalg.norm(moments.mean @ differences - drawn.mean(axis=0)) <= 0.08 * size + 1e-8
        assert np.linalg.norm(spread - drawn.std(axis=0)) <= 0.08 * size + 1e-8


def assert_no_attack_is_inside_a_radius(net, x, arguments):
    model = uamp.from_torch(net, x, *arguments)
    problem = model, model.graph, x
    proved, found = uamp.certify(*problem, uamp.IndependentNoise(0)), uamp.attack(*problem)
    assert (proved.label == net(x, *arguments).argmax(1).numpy()).all()
    assert (proved.radius > 0).any()
    assert (proved.radius <= found.radius).all()
    assert (
        uamp.certify(*problem, uamp.IndependentNoise(0), method="theorem1", delta=0.5).radius <= found.radius
    ).all()
    for row in np.flatnonzero(np.isfinite(found.radius))[:4]:
        assert (
            net(x + torch.tensor(found.perturbation(row)), *arguments)[row].argmax() == found.new_label[row]
        )
        # PyTorch's own gradient descent, on the sphere just inside the proved radius.
        change, radius = torch.zeros_like(x, requires_grad=True), 0.999 * proved.radius[row]
        for _ in range(10):
            logits = net(x + change, *arguments)[row]
            assert logits.argmax() == proved.label[row]
            (slope,) = torch.autograd.grad(logits[proved.label[row]] - logits[found.new_label[row]], change)
            step = change - radius * F.normalize(slope, dim=(0, 1))
            change = (radius * F.normalize(step, dim=(0, 1))).detach().requires_grad_()


@pytest.mark.parametrize(
    "name",
    [
        each
        if each in QUICK
        else pytest.param(each, marks=pytest.mark.thorough if k % 3 else pytest.mark.slow)
        for k, each in enumerate(sorted(EXACT))
    ],
)
def test_an_exact_models_moments_and_radii_hold_in_pytorch(name):
    assert_moments_match_sampling(*example(*ZOO[name], torch.float64))
    assert_no_attack_is_inside_a_radius(*example(*ZOO[name], torch.float64))


def composition(seed):
    """Three random layers, each with a random norm, activation and skip connection."""
    rng = np.random.default_rng(seed)
    layers = [
        pyg.GCNConv,
        pyg.SAGEConv,
        pyg.GraphConv,
        lambda i, o: pyg.GINConv(mlp(i, o)),
        lambda i, o: pyg.ChebConv(i, o, K=2),
        lambda i, o: pyg.TAGConv(i, o, K=2),
        lambda i, o: pyg.SGConv(i, o, K=2),
    ]
    activations = [
        F.relu,
        F.leaky_relu,
        F.elu,
        F.gelu,
        F.silu,
        F.softplus,
        torch.tanh,
        torch.sigmoid,
        F.relu6,
    ]
    chosen = [(rng.choice(activations), rng.choice(["none", "add", "cat"])) for _ in range(3)]

    def forward(net, x, edges):
        h = net.first(x)
        for conv, norm, join, (activation, skip) in zip(net.convs, net.norms, net.joins, chosen, strict=True):
            new = activation(norm(conv(h, edges)))
            h = {"none": new, "add": new + h / 2, "cat": join(torch.cat([h, new], 1))}[skip]
        return net.last(h)

    nn = torch.nn
    return Net(
        forward,
        first=nn.Linear(FEATURES, HIDDEN),
        convs=nn.ModuleList(rng.choice(layers)(HIDDEN, HIDDEN) for _ in range(3)),
        norms=nn.ModuleList(rng.choice([nn.BatchNorm1d, nn.Identity])(HIDDEN) for _ in range(3)),
        joins=nn.ModuleList(nn.Linear(2 * HIDDEN, HIDDEN) for _ in range(3)),
        last=nn.Linear(HIDDEN, CLASSES),
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))])
def test_a_random_composition_of_layers_holds_in_pytorch(seed):
    problem = example(lambda: composition(seed), "edges", torch.float64, seed)
    assert_moments_match_sampling(*problem)
    assert_no_attack_is_inside_a_radius(*problem)
