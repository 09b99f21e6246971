import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import uamp
from exports import EXPORTS, LOADABLE, export, options
from oracle import assert_close, random_case
from uamp.io.models.import_check import compare_outputs

RNG = np.random.default_rng(0)


def conv(name, inputs, outputs):
    return {
        f"{name}.lin.weight": RNG.normal(size=(outputs, inputs)),
        f"{name}.bias": RNG.normal(size=outputs),
    }


def linear(name, inputs, outputs):
    return {f"{name}.weight": RNG.normal(size=(outputs, inputs)), f"{name}.bias": RNG.normal(size=outputs)}


def old_conv(name, inputs, outputs):
    return {f"{name}.weight": RNG.normal(size=(inputs, outputs)), f"{name}.bias": RNG.normal(size=outputs)}


def norm(name, width):
    parts = {part: RNG.normal(size=width) for part in ("weight", "bias", "running_mean")}
    return {f"{name}.{part}": x for part, x in (parts | {"running_var": RNG.uniform(0.5, 2, width)}).items()}


@pytest.mark.parametrize("name", LOADABLE)
def test_an_export_gives_pytorch_geometrics_logits_also_after_saving(name, tmp_path):
    graph, features, logits = export(name)
    model = uamp.load_model(EXPORTS / name / "model.safetensors", **options(name))
    np.testing.assert_allclose(model(graph, features), logits, atol=1e-5, rtol=0)
    uamp.save_model(model, tmp_path / "own.safetensors")
    assert np.array_equal(
        uamp.load_model(tmp_path / "own.safetensors")(graph, features), model(graph, features)
    )


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("gat_refused", {"activation": "relu"}, "conv1 is a GATConv"),
        ("ambiguous_order", {"activation": "tanh"}, "ambiguous.*stem,blend,mix,out.*stem,mix,blend,out"),
        ("plain", {}, "does not record its activation"),
        ("sgconv", {}, "conv is an SGConv, whose K"),
        ("sgconv", {"hops": 3, "normalize": False}, "always normalises"),
        ("plain", {"activation": "mish"}, "unknown activation 'mish'"),
        ("plain", {"activation": "relu", "hops": 2}, "this model has none"),
        ("plain", {"activation": "relu", "layer_order": "conv2,conv1"}, "conv2 gives 3 channels"),
        ("plain", {"activation": "relu", "layer_order": "conv1,conv3"}, "names 'conv3'"),
        ("plain", {"activation": "relu", "layer_order": "conv1:Linear,conv2"}, "conv1 cannot be a Linear"),
        ("plain", {"activation": "relu", "no_activation_after": ["head"]}, "names 'head'"),
        ("batch_norm", {"activation": "relu", "layer_order": "conv1,conv2,conv3"}, "leaves out bn1, bn2"),
    ],
)
def test_what_cannot_be_known_or_used_is_refused_by_name(name, given, message):
    with pytest.raises(ValueError, match=message):
        uamp.load_model(EXPORTS / name / "model.safetensors", **given)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (old_conv("conv", 4, 6) | linear("fc", 6, 6), "keys of fc fit a Linear or a GCNConv"),
        (old_conv("layer1", 4, 6) | linear("layer2", 6, 6), "with layer2:Linear or layer2:GCNConv"),
        (conv("conv", 4, 6) | {"head.lin.weight": np.ones((3, 6))}, "keys of head fit"),
        (conv("conv1", 4, 6) | linear("conv2.lin1", 6, 3), "conv2 is a layer of another kind"),
        (
            conv("module_0", 4, 6) | linear("module_1", 6, 3),
            "no activation lies between module_0 and module_1",
        ),
        (conv("a", 4, 6) | conv("b", 10, 3), r"a \(4 -> 6\), b \(10 -> 3\) form no single chain"),
        (linear("a", 4, 6) | linear("b", 6, 3), "no GCNConv or SGConv"),
        (conv("a", 4, 6) | {"ln.weight": np.ones(6), "ln.bias": np.ones(6)}, "ln, .* is a LayerNorm"),
        (conv("a", 4, 6) | {"temperature": np.ones(1)}, "with temperature .* is unknown"),
        (conv("a", 4, 6) | {"a.bias": np.full(6, np.nan)}, "a.bias must be finite"),
        (conv("c1", 4, 6) | conv("c2", 6, 6) | conv("c3", 6, 3) | norm("bn", 6), "ambiguous"),
        ({k: v for name in "abcdefghijklmnop" for k, v in conv(name, 2, 2).items()}, "ambiguous"),
        ({"model": conv("a", 4, 6), "average": conv("a", 4, 6)}, "found .'model', 'average'."),
        ({}, "found none"),
    ],
)
def test_a_state_dict_that_could_be_misread_is_refused(tensors, message):
    with pytest.raises(ValueError, match=message):
        uamp.load_model(tensors, activation="relu")


def test_the_understood_architecture_is_logged(caplog):
    uamp.load_model(
        EXPORTS / "batch_norm/model.safetensors", activation="tanh", batch_norm="after-activation"
    )
    lines = [" ".join(line.split()) for line in caplog.messages[0].splitlines()]
    assert lines[1:4] == ["conv1 GCNConv 6 -> 8", "tanh", "bn1 BatchNorm 8 -> 8, eps=1e-05"]
    assert lines[-1] == "edges normalised by the degrees; self-loops added"


def test_a_stated_kind_settles_a_square_weight():
    case = random_case(0)
    _, graph, features, _ = case.arguments
    tensors = old_conv("conv", features.shape[1], 7) | linear("last", 7, 7)
    hidden = case.operator @ features @ tensors["conv.weight"] + tensors["conv.bias"]
    weight, bias = tensors["last.weight"], tensors["last.bias"]
    for kind, expected in {"linear": hidden @ weight.T, "GCNConv": case.operator @ hidden @ weight}.items():
        model = uamp.load_model(tensors, activation="identity", layer_order=["conv", f"last:{kind}"])
        assert_close(model(graph, features), expected + bias, 1e-12)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_every_analysis_holds_with_linear_layers_and_batch_norms_anywhere(activation, normalize):
    case = random_case(1)
    _, graph, features, _ = case.arguments
    width = features.shape[1]
    tensors = norm("n0", width) | linear("a", width, 6) | norm("n1", 6) | conv("b", 6, 7) | norm("n2", 7)
    tensors |= linear("c", 7, 8)
    model = uamp.load_model(
        tensors, activation=activation, normalize=normalize, batch_norm="after-activation"
    )
    operator = case.operator if normalize else np.zeros_like(case.operator)
    if not normalize:
        np.add.at(operator, tuple(case.edges.T[::-1]), case.edge_weights)
    act = {"relu": lambda x: x.clip(min=0), "tanh": np.tanh}[activation]

    def normed(x, name):
        centred = (x - tensors[f"{name}.running_mean"]) / np.sqrt(tensors[f"{name}.running_var"] + 1e-5)
        return centred * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def forward(x):
        x = normed(act(normed(x, "n0") @ tensors["a.weight"].T + tensors["a.bias"]), "n1")
        x = normed(act(operator @ x @ tensors["b.lin.weight"].T + tensors["b.bias"]), "n2")
        return x @ tensors["c.weight"].T + tensors["c.bias"]

    assert_close(model(graph, features), forward(features), 1e-12)
    noise = uamp.IndependentNoise(0.005)
    samples = forward(features + 0.005 * np.random.default_rng(0).normal(size=(5000, *features.shape)))
    for method in ("ptpe", "sampling", "sampling-cv"):
        moments = uamp.propagate(model, graph, features, noise, method=method)
        assert_close(moments.mean, samples.mean(axis=0), 1e-3)
        assert_close(moments.variance, samples.var(axis=0), 0.1)
    found = uamp.attack(model, graph, features)
    for method in ("linear", "node-lipschitz", "theorem1"):
        radius = uamp.certify(model, graph, features, uamp.IndependentNoise(0), method=method).radius
        assert (radius <= found.radius).all()
        assert (radius > 0).all()


def test_hops_are_not_given_to_a_convolution_that_may_be_a_gcnconv():
    tensors = {
        "conv1.lin.weight": np.ones((4, 5)),
        "conv2.lin.weight": np.ones((3, 4)),
        "conv2.lin.bias": np.ones(3),
    }
    with pytest.raises(ValueError, match="keys of conv1 fit a GCNConv or a SGConv"):
        uamp.load_model(tensors, activation="relu", hops=2)


def test_a_tied_layer_that_safetensors_stored_once_is_applied_twice(tmp_path):
    weight = np.array([[0.5, -2.0], [1.5, 0.25]])
    aliases = {"convs.1.lin.weight": "convs.0.lin.weight"}
    safetensors.numpy.save_file({"convs.0.lin.weight": weight}, tmp_path / "m.safetensors", aliases)
    model = uamp.load_model(tmp_path / "m.safetensors", activation="identity")
    assert np.array_equal(model(uamp.Graph.from_edges([], 2), np.eye(2)), weight.T @ weight.T)


def test_half_precision_loads(tmp_path):
    weight = np.array([[0.5, -2.0], [1.5, 0.25]])
    safetensors.numpy.save_file({"lin.weight": weight.astype(ml_dtypes.bfloat16)}, tmp_path / "m.safetensors")
    model = uamp.load_model(tmp_path / "m.safetensors")
    assert np.array_equal(model(uamp.Graph.from_edges([], 2), np.eye(2)), weight.T)


def test_a_pt_file_without_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match="extra 'torch'"):
        uamp.load_model(EXPORTS / "plain/model.pt", activation="relu")


def test_a_cut_file_is_called_damaged(tmp_path):
    (tmp_path / "m.safetensors").write_bytes((EXPORTS / "plain/model.safetensors").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"m\.safetensors is damaged"):
        uamp.load_model(tmp_path / "m.safetensors", activation="relu")


def test_an_option_may_repeat_an_own_file_but_not_contradict_it(tmp_path):
    path = tmp_path / "own.safetensors"
    uamp.save_model(random_case(0, "tanh").arguments[0], path)
    assert uamp.load_model(path, activation="tanh").layers[0].activation.name == "tanh"
    for option in ({"activation": "relu"}, {"normalize": False}, {"hops": 2}, {"layer_order": ["a"]}):
        with pytest.raises(ValueError, match="records differs from"):
            uamp.load_model(path, **option)


def test_outputs_match_as_logits_or_their_log_softmax_and_not_when_one_node_is_off():
    logits = export("plain")[2]
    shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    with pytest.raises(ValueError, match="holds probabilities"):
        compare_outputs(logits, shares, "file")
    forms = {"logits": logits, "log_softmax": np.log(shares)}
    for name, outputs in forms.items():
        assert compare_outputs(logits, outputs.round(6), "file")[0] == name
        with pytest.raises(ValueError, match="1 of 24 nodes differ"):
            compare_outputs(logits, outputs + 3e-4 * (np.arange(24) == 5)[:, None], "file")


def test_theorem_6_refuses_an_sgc_on_another_operator():
    graph, features, logits = export("sgconv")
    model = uamp.load_model(EXPORTS / "sgconv/model.safetensors", hops=3, self_loops=False)
    with pytest.raises(ValueError, match="with self-loops"):
        uamp.generalization_gap(
            model, graph, features, uamp.IndependentNoise(0.1), logits.argmax(axis=1), training=[0, 1]
        )
