"""The analyses of models with attention, LayerNorm, maxima and products, against PyTorch itself."""

from functools import cache

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from _zoo import CLASSES, FEATURES, HIDDEN, NODES, Net, example, pyg
from pytorch_models import arguments_on, random_graph

STD, DRAWS = 0.15, 3000
NOISE = uamp.IndependentNoise(STD)


def all_four():
    def forward(net, x, edges):
        h = net.norm(net.gat(x, edges))
        return net.top(h * net.gate(h).sigmoid(), edges)

    return Net(
        forward,
        gat=pyg.GATConv(FEATURES, HIDDEN, heads=2),
        norm=torch.nn.LayerNorm(2 * HIDDEN),
        gate=torch.nn.Linear(2 * HIDDEN, 1),
        top=pyg.SAGEConv(2 * HIDDEN, CLASSES, "max"),
    )


@cache
def case():
    net, x, (edges,) = example(all_four, "edges", torch.float32)
    model = uamp.from_torch(net, x, edges)
    return (model, model.graph, x), lambda x: net(x, edges), net, edges


@cache
def drawn():
    """All draws at once, on as many copies of the graph."""
    (*_, x), _, net, edges = case()
    torch.manual_seed(0)
    copies = torch.cat([edges + NODES * k for k in range(DRAWS)], 1)
    with torch.no_grad():
        noisy = x + STD * torch.randn(DRAWS, *x.shape)
        return net(noisy.flatten(0, 1), copies).view(DRAWS, NODES, CLASSES).numpy()


@pytest.mark.parametrize("method", ["auto", uamp.Sampling(draws=DRAWS)])
@pytest.mark.parametrize("nodes", [np.arange(NODES), [23, 4, 9]])
def test_the_moments_are_those_of_plain_draws(method, nodes):
    moments, draws = uamp.propagate(*case()[0], NOISE, method=method, nodes=nodes), drawn()[:, nodes]
    size = np.linalg.norm(draws.std(axis=0))
    # Each side's own error is about 0.02 of the size.
    assert np.linalg.norm(moments.mean - draws.mean(axis=0)) < 0.08 * size
    assert np.linalg.norm(np.sqrt(moments.variance) - draws.std(axis=0)) < 0.06 * size


def test_first_order_moments_and_explanations_under_faint_noise_follow_autograd():
    problem, module, *_ = case()
    faint, nodes = uamp.IndependentNoise(1e-5), [9, 2]
    jacobian = torch.autograd.functional.jacobian(lambda x: module(x)[nodes], problem[2]).double().numpy()
    rows = jacobian.reshape(2 * CLASSES, -1)
    moments = uamp.propagate(*problem, faint, method="t1", nodes=nodes, covariance="full")
    np.testing.assert_allclose(1e10 * moments.cov, rows @ rows.T, atol=1e-5)
    found = uamp.explain(*problem, faint, 9)
    expected = np.square(jacobian[0, found.label] - jacobian[0, found.output])
    np.testing.assert_allclose(1e10 * found.variance, expected.sum(), rtol=1e-4)


def test_each_perturbation_flips_the_module_in_float32():
    (model, graph, x), module, *_ = case()
    found = uamp.attack(model, graph, x)
    for node in range(NODES):
        moved = module(x + torch.tensor(found.perturbation(node)).float())
        assert moved[node].argmax() == found.new_label[node] != found.label[node]


def test_the_ceiling_under_faint_noise_is_the_noiseless_radius():
    problem, faint = case()[0], uamp.IndependentNoise(1e-6)
    ceiling = uamp.attack(*problem, noise=faint, delta=0.5, draws=4, nodes=[3])
    assert ceiling.radius == pytest.approx(uamp.attack(*problem, nodes=[3]).radius, rel=0.02)


def test_votes_count_the_modules_labels():
    problem, labels = case()[0], drawn().argmax(axis=2)
    vote = uamp.smooth(*problem, sigma=STD, draws=DRAWS)
    shares = (labels == vote.label).mean(axis=0)[vote.label >= 0]
    assert len(shares) > NODES / 2
    assert (
        torch.special.ndtr(torch.tensor(vote.radius[vote.label >= 0] / STD)).numpy() < shares + 0.02
    ).all()
    assert shares.min() > 0.5


@pytest.mark.parametrize("method", ["quadratic", "theorem1", "node-lipschitz", "ptpe", "t2-tr"])
def test_a_method_without_rules_refuses_by_name(method):
    analysis = uamp.propagate if "t2" in method or method == "ptpe" else uamp.certify
    with pytest.raises(uamp.UampError, match=r"no rule for the operation (Attention|Maximum)"):
        analysis(*case()[0], NOISE, method=method)


def test_a_saved_decoder_for_links_follows_a_graph(tmp_path):
    def forward(net, x, edges):
        z = net.conv(x, edges)
        return (z[edges[0]] * z[edges[1]]).sum(-1)

    net, x, (edges,) = example(
        lambda: Net(forward, conv=pyg.GCNConv(FEATURES, HIDDEN)), "edges", torch.float64
    )
    uamp.save_model(uamp.from_torch(net, x, edges, regression=False), tmp_path / "model.safetensors")
    model, graph = uamp.load_model(tmp_path / "model.safetensors"), random_graph(9, 0, weighted=False)
    x, arguments = arguments_on(graph, "edges")
    assert model.row_kind == "edge"
    np.testing.assert_allclose(model(graph, x)[:, 0], net(*arguments).detach())
