"""A threshold is on the scale of the module's own output, whatever uamp leaves out of it."""

import numpy as np
import pytest

import uamp

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from _zoo import Net

X = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
EDGES, QUIET = torch.tensor([[0, 1, 1, 2, 4], [1, 0, 2, 3, 3]]), uamp.IndependentNoise(0)


def imported(function, **options):
    return uamp.from_torch(Net(lambda net, x, edges: function(x)).eval(), X, EDGES, **options)


@pytest.mark.parametrize(
    ("function", "options", "boundary"),
    [
        (lambda x: x[:, :1].sigmoid(), {"threshold": 0.999}, np.log(999)),
        (lambda x: x[:, :1], {"threshold": 0.8}, 0.8),
        (torch.sigmoid, {"multilabel": True}, 0),
        (torch.sigmoid, {"multilabel": True, "threshold": [0.8, 0.5, 0.2]}, np.log([4, 1, 1 / 4])),
    ],
)
def test_labels_and_radii_follow_the_modules_threshold_also_from_a_file(
    function, options, boundary, tmp_path
):
    uamp.save_model(imported(function, **options), tmp_path / "model.safetensors")
    model, threshold = uamp.load_model(tmp_path / "model.safetensors"), options.get("threshold", 0.5)
    graph = uamp.Graph.from_edges([[2, 0]], 6)

    def labels(x):
        return (function(x) > torch.tensor(threshold)).squeeze(1).tolist()

    proved, found = uamp.certify(model, graph, X, QUIET), uamp.attack(model, graph, X)
    assert proved.label.tolist() == found.label.tolist() == labels(X)
    distance = np.abs(X.double().numpy()[:, : model.num_classes] - boundary).min(axis=1)
    assert proved.radius == pytest.approx(distance, rel=1e-6)
    assert found.radius == pytest.approx(distance, rel=1e-3)
    for node in range(len(X)):
        moved = X + torch.tensor(found.perturbation(node), dtype=X.dtype)
        assert labels(moved)[node] == found.new_label[node].tolist() != labels(X)[node]


def test_a_softmax_stays_in_front_of_a_threshold():
    model = imported(lambda x: x.softmax(1), multilabel=True, threshold=0.3)
    np.testing.assert_allclose(model(model.graph, X), X.softmax(1), rtol=1e-5)
    assert "each with the label 1 above 0.3" in model.describe()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (torch.sigmoid, {"threshold": 0.8}, "add `multilabel=True`"),
        (torch.sigmoid, {"multilabel": True, "threshold": 80}, "between 0 and 1"),
        (torch.sigmoid, {"multilabel": True, "threshold": [0.1, 0.2]}, "each of the 3 outputs"),
        (torch.sigmoid, {"regression": True, "threshold": 0.8}, "`below=` and `above=`"),
        (lambda x: x.sigmoid().clamp(0.01, 0.99), {"multilabel": True}, "give the `threshold=`"),
    ],
)
def test_a_threshold_that_is_unclear_is_refused(function, options, message):
    with pytest.raises(uamp.UampError, match=message):
        imported(function, **options)
