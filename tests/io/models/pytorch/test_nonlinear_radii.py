"""PyTorch's own gradients attack the radii through attention, LayerNorm, maxima and products."""

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from _zoo import BEYOND_ACTIVATIONS, FEATURES, NODES, ZOO, example, pyg

ATTACKED = [0, 15]


def assert_the_labels_stand(net, x, arguments, norm):
    model = uamp.from_torch(net, x, *arguments)
    method, quiet = uamp.Linear(norm=norm), uamp.IndependentNoise(0)
    nodes = ATTACKED if model.num_rows(model.graph) == NODES else [0]
    proved = uamp.certify(model, model.graph, x, quiet, method=method, nodes=nodes)
    assert (proved.radius > 0).all()
    for node, label, radius in zip(nodes, proved.label, proved.radius.clip(max=100), strict=True):
        change = torch.zeros_like(x, requires_grad=True)
        for step in range(1, 13):
            logits = net(x + change, *arguments)[node]
            assert logits.argmax() == label
            (slope,) = torch.autograd.grad(logits.topk(2).values.diff()[0], change)
            change = change.detach() + radius / step**0.5 * (
                slope / (slope.norm() + 1e-300) if norm == 2 else slope.sign()
            )
            change = (
                change * radius / change.norm().clip(min=radius)
                if norm == 2
                else change.clip(-radius, radius)
            )
            change.requires_grad_()


@pytest.mark.slow
@pytest.mark.parametrize("name", BEYOND_ACTIVATIONS)
def test_no_descent_changes_a_label_within_its_radius(name):
    assert_the_labels_stand(*example(*ZOO[name], torch.float64), norm=[2, np.inf][len(name) % 2])


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        pytest.param("GATConv", lambda x: 100 * x, id="saturated"),
        pytest.param("SAGEConv with max aggregation", lambda x: x[:1].expand_as(x).clone(), id="tied"),
    ],
)
def test_no_descent_changes_a_label_at_extreme_features(name, changed):
    net, x, arguments = example(*ZOO[name], torch.float64)
    assert_the_labels_stand(net, changed(x), arguments, norm=2)


@pytest.mark.parametrize("spread", [0, 1e-4])
def test_no_descent_changes_a_label_from_rows_of_almost_no_variance(spread):
    def build():
        return pyg.Sequential(
            "x, e", [(torch.nn.LayerNorm(FEATURES), "x -> x"), (pyg.GCNConv(FEATURES, 3), "x, e -> x")]
        )

    net, x, arguments = example(build, "edges", torch.float64)
    assert_the_labels_stand(net, 5 + spread * x, arguments, norm=2)
