"""Opaque models on a subgraph, against their modules on the whole graph."""

from functools import cache

import numpy as np
import pytest

import uamp
from uamp.models.receptive.opaque_field import Neighbourhoods, any_field

torch = pytest.importorskip("torch")
nn = pytest.importorskip("torch_geometric.nn")

NODES, CHOSEN, NOISE = 400, [7, 300, 41], uamp.IndependentNoise(0.1)
LOCAL = {
    "attention": lambda net, x, edges, lines: net.gat(net.gat(x, edges).tanh(), edges),
    "degrees": lambda net, x, edges, lines: net.gcn(net.gcn(x, edges).sin(), edges),
    "maximum": lambda net, x, edges, lines: net.top(net.top(x, edges).relu(), edges),
    "edge inputs": lambda net, x, edges, lines: net.gat(net.gat(x, edges, lines).tanh(), edges, lines),
    "no hop": lambda net, x, edges, lines: x.sin() + 0 * net.gat(x, edges),
}
GLOBAL = {
    "mean": lambda net, x, edges, lines: net.gat(x - 0.1 * x.mean(0), edges),
    "largest": lambda net, x, edges, lines: net.gat(x / x.max(), edges),
    "size": lambda net, x, edges, lines: net.gat(x, edges) * len(x) / NODES,
    "numbers": lambda net, x, edges, lines: net.gat(x + torch.arange(len(x))[:, None] / NODES, edges),
}


class Net(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.gat, self.gcn, self.top = (
            nn.GATConv(3, 3, edge_dim=2),
            nn.GCNConv(3, 3),
            nn.SAGEConv(3, 3, "max"),
        )
        self.name = name

    def forward(self, x, edge_index, lines):
        return (LOCAL | GLOBAL)[self.name](self, x, edge_index, lines).asinh()  # Which has no rule.


@cache
def case(name):
    """A directed graph with loops, repeated edges and isolated nodes."""
    torch.manual_seed(0)
    edges = torch.cat(
        [torch.randint(NODES, (2, 450)), torch.tensor([[7, 8, 8, 9, 5], [7, 7, 7, 300, 41]])], 1
    )
    net, inputs = Net(name).eval(), {"x": torch.randn(NODES, 3), "lines": torch.randn(455, 2)}
    model = uamp.from_torch(net, inputs["x"], edges, inputs["lines"], inputs=inputs, regression=False)

    def module(**changes):
        x, lines = (each + torch.as_tensor(changes.get(name, 0)).float() for name, each in inputs.items())
        return net(x, edges, lines)

    return (model, model.graph, inputs), module


@pytest.mark.parametrize("name", LOCAL | GLOBAL)
def test_first_order_moments_are_those_of_the_whole_graph(name):
    problem, module = case(name)
    noise = {"x": NOISE, "lines": NOISE}
    assert (len(any_field(*problem, noise, CHOSEN).sources) < NODES) == (name in LOCAL)
    zeros = tuple(torch.zeros_like(each) for each in problem[2].values())
    slopes = torch.autograd.functional.jacobian(lambda x, lines: module(x=x, lines=lines)[CHOSEN], zeros)
    found = uamp.propagate(*problem, noise, method="t1", nodes=CHOSEN)
    assert found.mean == pytest.approx(module()[CHOSEN].detach().numpy(), abs=1e-5)
    assert found.variance == pytest.approx(
        sum((0.1 * each).square().sum((2, 3)) for each in slopes).numpy(), 1e-4
    )


@pytest.mark.slow
def test_draws_on_a_neighbourhood_agree_with_the_module():
    problem, module = case("degrees")
    std, rng = np.linspace(0.1, 1, NODES)[:, None] * np.ones(3), np.random.default_rng(0)
    noise, method = {"x": uamp.IndependentNoise(std)}, uamp.Sampling(draws=400)
    found = uamp.propagate(*problem, noise, method=method, nodes=CHOSEN)
    drawn = [module(x=rng.normal(0, std))[CHOSEN].detach().numpy() for _ in range(400)]
    assert np.sqrt(found.variance) == pytest.approx(np.std(drawn, axis=0), rel=0.25)


@pytest.mark.parametrize(("name", "misled"), [("edge inputs", False), ("degrees", True)])
def test_each_perturbation_flips_the_module_even_if_the_check_is_misled(monkeypatch, name, misled):
    problem, module = case(name)
    if misled:
        monkeypatch.setattr(Neighbourhoods, "hops", 1)
        monkeypatch.setattr(Neighbourhoods, "_agrees", lambda *_: True)
    found = uamp.attack(*problem, nodes=[300])
    assert module(**found.perturbation(300))[300].argmax() == found.new_label[0] != found.label[0]


def test_a_certificate_runs_the_whole_graph(monkeypatch):
    problem, _ = case("attention")
    monkeypatch.setattr(Neighbourhoods, "around", lambda *_: pytest.fail("a neighbourhood was cut out"))
    uamp.smooth(*problem, sigma=0.1, selection_draws=1, draws=5, nodes=CHOSEN)
    uamp.holdout_bound(*problem, {"x": NOISE}, [0] * NODES, held_out=[1], test=[2], draws=2)


@pytest.mark.slow
def test_the_ceiling_on_a_neighbourhood_is_near_the_noiseless_radius_for_faint_noise():
    problem, _ = case("degrees")
    faint = {"x": uamp.IndependentNoise(1e-5)}
    ceiling = uamp.attack(*problem, noise=faint, delta=0.5, draws=2, nodes=[300])
    assert ceiling.radius == pytest.approx(uamp.attack(*problem, nodes=[300]).radius, rel=0.01)
