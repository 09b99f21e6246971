from dataclasses import replace
from datetime import date
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import uamp
from oracle import random_case
from reports import Page
from uamp._util import deadline
from uamp.errors import TooLarge
from uamp.reporting import flips
from uamp.reporting.report import findings, page, radii

STORED = Path(__file__).parents[2] / "formats/2"


@pytest.fixture
def write(tmp_path):
    def written(*problem, seconds=np.inf, deletions=0, **options):
        path = tmp_path / "report.html"
        return Page(uamp.report(*problem, path, seconds=seconds, deletions=deletions, **options))

    return written


@pytest.fixture
def clock(monkeypatch):
    """Time stands still, but for what a test adds."""
    now = [0.0]
    monkeypatch.setattr(deadline, "perf_counter", lambda: now[0])
    return now


@pytest.fixture
def slowed(clock, monkeypatch):
    def slow_down(name, seconds_for):
        analysis = getattr(radii, name)

        def slow(*arguments, nodes, **options):
            clock[0] += seconds_for(nodes)
            return analysis(*arguments, nodes=nodes, **options)

        monkeypatch.setattr(radii, name, slow)

    return slow_down


def line_of_nodes(size):
    """Without edges and with one logit x, so a node's margin is |x| and every figure has a closed form."""
    features = np.linspace(0.05, 4, size)[:, None] * (-1) ** np.arange(size)[:, None]
    model = uamp.GCN.from_weights([(np.ones((1, 1)), None)])
    return model, uamp.Graph.from_edges([], size), features, uamp.IndependentNoise(0.5)


def test_a_linear_models_figures_are_their_closed_forms(write):
    problem = line_of_nodes(40)
    margin, labels = np.abs(problem[2][:, 0]), np.r_[np.ones(30, int), -np.ones(10, int)]
    found = write(*problem, labels=labels, deletions=3, title="A line")
    risk, radius = special.ndtr(-margin / 0.5), (margin - 0.5 * special.ndtri(0.95)).clip(min=0)
    assert [node["name"] for node in found.nodes] == [str(k) for k in range(40)]
    np.testing.assert_allclose(found.column("risk"), risk, rtol=0.01)
    assert (radius >= found.column("radius")).all()
    assert (margin <= found.column("attack")).all()
    np.testing.assert_allclose([found.column("radius"), found.column("attack")], [radius, margin], rtol=0.02)
    summary = found.text("#summary")
    assert f"can change {np.sum(risk > 0.05)} of 40 predictions" in summary
    assert f"{np.sum(radius > 0)} of 40 predictions are proved" in summary
    assert "50.0% of the 30 labelled nodes are right" in summary
    chart = found.charts["radii"]
    expected = (radius[:30:2, None] > chart["sizes"]).sum(axis=0) / 30
    np.testing.assert_allclose(chart["curves"]["certified"], expected, atol=1e-4)
    assert (np.array(chart["curves"]["attack"]) >= chart["curves"]["certified"]).all()
    assert found.charts["degrees"] == [["0", pytest.approx(risk.mean(), rel=0.01), 40]]
    assert {name: mean for name, mean, _ in found.charts["classes"]} == pytest.approx(
        {"1": risk[::2].mean(), "0": risk[1::2].mean()}, rel=0.01
    )
    assert found.text("#left-out").startswith("Left out The model's own error")
    assert len(found.soup.select("#left-out li")) == 1
    assert found.text("header").startswith("A line Model convolution 1 → 1")
    assert "40 nodes" in found.text("header")
    assert abs((date.fromisoformat(found.text("time")) - date.today()).days) <= 1
    assert "The measurement to improve is feature 0" in summary
    assert all(item.select_one(".badge") for item in found.soup.select("#summary li"))
    assert not found.soup.select("[role=alert]")


def test_a_mask_holds_for_the_proof_and_the_attack(write):
    model = uamp.GCN.from_weights([([[3], [4]], None)])
    problem = model, uamp.Graph.from_edges([], 1), [[1, 3]], uamp.IndependentNoise(1e-6)
    found = write(*problem, mask=[True, False])
    assert found.column("radius") + found.column("attack") == pytest.approx([15 / 3] * 2, rel=0.01)


def test_the_first_sentence_counts_flips_of_the_real_noise(write):
    """A Gaussian with these moments would flip all 30."""
    model, chance = uamp.GCN.from_weights([(np.eye(1), [-0.1])]), np.repeat([[0.2], [0.01]], [10, 20], axis=0)
    found = write(model, uamp.Graph.from_edges([], 30), np.zeros((30, 1)), uamp.FlipNoise(chance))
    assert "can change 10 of 30 predictions" in found.text("#summary")
    assert "The flips are counted in 500 to 8,000 draws" in found.text("#assumptions")
    assert all(node["low"] <= node["risk"] <= node["high"] for node in found.nodes)


def test_a_nodes_explanation_and_neighbourhood_are_its_own(write):
    case = random_case(1, convolutions=1, noise="correlated")
    found = write(*case.arguments, nodes=[5, 2, 5], feature_names=list("abcde"[: case.features.shape[1]]))
    assert len(found.nodes) == 2
    for node in found.nodes:
        expected, around = uamp.explain(*case.arguments, int(node["name"])), node["around"]
        assert node["features"][0] == [
            "abcde"[expected.by_feature.argmax()],
            pytest.approx(expected.by_feature.max(), rel=0.01),
        ]
        shown = [int(name) for name in around["names"]]
        assert [share or 0 for share in around["shares"]] == pytest.approx(expected.by_node[shown], rel=0.01)
        listed = {
            frozenset(edge) for edge in case.edges.tolist() if edge[0] != edge[1] and set(edge) <= set(shown)
        }
        assert {frozenset((shown[a], shown[b])) for a, b in around["edges"]} == listed


def test_an_unchecked_import_is_flagged_before_all_else(write):
    model, *rest = line_of_nodes(3)
    first = write(replace(model, unchecked_import=True), *rest).soup.select_one("header + *")
    assert first.get_text().startswith("Unchecked import.")


def test_an_opaque_model_gets_a_statistical_claim_and_the_reason_for_no_proof(write):
    _, graph, features, noise = line_of_nodes(6)
    found = write(uamp.from_function(lambda x: np.asarray(x) * 1.0, graph), graph, features, noise)
    assert "Nothing is proved under noise. Randomized smoothing certifies" in found.text("#summary")
    assert "Proofs: the model can only be run" in found.text("#left-out")
    assert not found.soup.select(".badge.proof")
    most = 0.5 * special.ndtri(0.05 ** (1 / 400))
    assert max(found.column("vote")) == pytest.approx(most, rel=0.01)
    assert f"a radius of at most {max(found.column('vote'))} for any model" in found.text("#summary")
    assert "median radius" not in found.text("#summary")


@pytest.mark.parametrize("proof_seconds", [0, 100])
def test_noise_without_a_proof_gets_sampled_radii_and_smoothing_where_those_come_too_late(
    write, slowed, proof_seconds
):
    slowed("certify", lambda nodes: proof_seconds)
    model, graph, features, _ = line_of_nodes(3)
    noise = uamp.SampledNoise(lambda rng: rng.uniform(-1, 1, (3, 1)))
    found = write(model, graph, features, noise, delta=0.25, seconds=60)
    assert not found.soup.select(".badge.proof")
    assert all(found.column("attack"))
    if proof_seconds:
        assert "Certified radii: the time ran out" in found.text("#left-out")
        assert min(found.column("vote")[1:]) > 0
        return
    assert "2 of 3 predictions are certified, with 99% confidence" in found.text("#summary")
    assert found.column("vote") == [None] * 3
    # The noise is below -0.5 with the probability 0.25, and never below -1.
    shortfall = np.abs(features[1:, 0]) - found.column("radius")[1:]
    assert ((shortfall > 0.5) & (shortfall < 1.02)).all()


def test_the_deleted_edges_are_those_of_trying_every_set(write):
    pairs = np.array([[0, 1], [0, 2], [0, 3], [1, 2], [3, 4], [4, 5]])
    model, features = uamp.GCN.from_weights([(np.eye(1), None)]), np.c_[[-1.0, 2, 1.5, -0.2, 0.5, 3]]

    def graph_without(deleted):
        kept = np.array([pair for pair in pairs.tolist() if pair not in deleted])
        return uamp.Graph.from_edges(np.vstack([kept, kept[:, ::-1]]), 6)

    def flipped(deleted):
        return (model(graph_without(deleted), features) * model(graph_without([]), features) < 0)[:, 0]

    sets = [list(each) for count in (1, 2) for each in combinations(pairs.tolist(), count)]
    fewest = np.min([np.where(flipped(each), len(each), 3) for each in sets], axis=0)
    assert {*fewest} == {1, 2, 3}
    found = write(model, graph_without([]), features, uamp.IndependentNoise(0.1), deletions=2)
    assert found.column("deletions") == (fewest - 1).tolist()
    for node, names in enumerate(found.column("breaking")):
        deleted = [sorted(map(int, name.split(" ↔ "))) for name in names or []]
        assert (len(deleted), flipped(deleted)[node]) == (fewest[node] % 3, fewest[node] < 3)
    summary = found.text("#summary")
    assert f"{np.sum(fewest == 3)} of the 6 nodes are proved to survive any 2 deleted edges" in summary
    assert f"flips the label at {np.sum(fewest < 3)} of the 6 nodes" in summary


def two_values(size):
    """Without edges. The outputs are the first feature, and three times the second."""
    features = np.c_[np.linspace(-1.5, 2.5, size), np.arange(size)]
    model = replace(uamp.GCN.from_weights([(np.diag([1.0, 3]), None)]), regression=True)
    return model, uamp.Graph.from_edges([], size), features, uamp.IndependentNoise(0.5)


def test_a_regressions_risks_ranges_and_sensors_are_their_closed_forms(write):
    problem, below = two_values(5), np.full((5, 2), -np.inf)
    below[[0, 2, 3, 4], 0] = 0
    names = {"feature_names": ["load", "wind"], "class_names": ["voltage", "angle"]}
    found, value = write(*problem, below=below, within=0.1, **names), problem[2][:, 0]
    risk = special.ndtr(-value / 0.5) * np.isfinite(below[:, 0])
    assert [node["name"] for node in found.nodes] == list("02341")
    np.testing.assert_allclose(found.column("risk"), risk, rtol=0.15)
    assert found.column("radius")[1] is None
    radius = (value - 0.5 * special.ndtri(0.95)).clip(min=0)
    np.testing.assert_allclose(
        np.delete(found.column("radius"), 1).astype(float), np.delete(radius, 1), rtol=0.02
    )
    assert found.column("attack")[2:] == pytest.approx(value[2:], rel=0.02)
    (name, _, std, _, own, limits, (low, high), reached, _), other = found.column("outputs")[3]
    assert (name, std, own, limits, other[0], other[4]) == ("voltage", 0.5, 1.5, [0, None], "angle", 9)
    assert reached == pytest.approx([1.4, 1.6])
    # The four ends of the two outputs share delta.
    assert [own - low, high - own] == pytest.approx([0.1 + 0.5 * special.ndtri(1 - 0.05 / 4)] * 2, rel=0.01)
    doubt = np.minimum(risk, 1 - risk)
    assert found.charts["sensors"][0] == ["load at 2", pytest.approx(doubt[2] / doubt.sum(), rel=0.01)]
    summary = found.text("#summary")
    assert "2 of 4 nodes pass a limit with a probability above 5%. Without noise, 1 is past" in summary
    assert "The measurement to improve is load at 2" in summary
    assert "leave out the model's own error" in summary


def test_a_calibration_gives_intervals_and_is_refused_for_another_model(write, tmp_path):
    model, graph, features, _ = two_values(19)
    truth = model(graph, features) + np.arange(1, 20)[:, None] * [1, 2]
    uamp.calibrate(model, graph, features, truth).save(path := tmp_path / "calibration.npz")
    found = write(model, graph, features, uamp.IndependentNoise(0), calibration=path, nodes=[0])
    # With 19 residuals, 90% takes the 18th.
    assert [output[-1] for output in found.nodes[0]["outputs"]] == [[-19.5, 16.5], [-36, 36]]
    assert "true value with a probability of at least 90%" in found.text("#summary")
    assert "leave out the model's own error" not in found.text("main")
    other = replace(uamp.GCN.from_weights([(np.eye(2), None)]), regression=True)
    for calibration in (path, uamp.load_calibration(path, model)):
        with pytest.raises(ValueError, match="another model"):
            write(other, graph, features, uamp.IndependentNoise(0), calibration=calibration)


def test_an_explanation_that_misses_the_variance_is_not_shown(write):
    """The model is |x|, whose mean slope at 0 is 0."""
    model = replace(uamp.GCN.from_weights([([[1, -1]], None), ([[1], [1]], None)]), regression=True)
    found = write(model, uamp.Graph.from_edges([], 2), [[0], [5]], uamp.IndependentNoise(1))
    at_kink, far = sorted(found.nodes, key=lambda node: node["name"])
    assert ("features" in at_kink, at_kink["around"]["shares"]) == (False, [None])
    assert far["features"] == [["feature 0", 1]]
    assert found.charts["sensors"] == [["feature 0 at 1", 1]]
    assert "Explanations of 1 node: the linearised model is too far off" in found.text("#left-out")


def test_sentences_and_charts_hold_at_zero(write):
    model, graph, features, _ = line_of_nodes(3)
    safe = write(model, graph, features, uamp.IndependentNoise(0.008))
    assert 0 < safe.nodes[0]["risk"] < 1e-9
    assert (safe.charts["classes"], safe.charts["degrees"]) == (None, None)
    assert "none of 3 predictions flips" in safe.text("#summary")
    lost = write(model, graph, features, uamp.IndependentNoise(100))
    assert "none of 3 predictions could be proved" in lost.text("#summary")
    assert not lost.soup.select("#summary .badge.proof")


def test_a_multilabel_model_is_refused(write):
    model, *rest = two_values(3)
    with pytest.raises(ValueError, match="the report needs one label for each row"):
        write(replace(model, regression=False, multilabel=True), *rest)


@pytest.mark.parametrize(
    ("noise", "claim", "left_out"),
    [
        (uamp.FlipNoise(0.001), "(changed entries)", "Accuracy"),
        (uamp.EdgeNoise(0.1, directed=True), "against changed edges", "an explanation splits noise on"),
        (uamp.IndependentNoise(0), "none of 3 predictions flips", "Accuracy"),
    ],
)
def test_each_kind_of_noise_gets_the_methods_that_fit_it(write, noise, claim, left_out):
    model = uamp.GCN.from_weights([(np.array([[2.0, 0], [0, 1]]), None)])
    found = write(
        model, uamp.Graph.from_edges([[0, 1], [1, 2]], 3), [[1, 0], [1, 1], [0, 1]], noise, delta=0.4
    )
    assert claim in found.text("#summary")
    assert left_out in found.text("#left-out")


@pytest.mark.parametrize(
    ("name", "words"), [("graphs", "Graphs, the most fragile"), ("values", "no labels to certify")]
)
def test_pooled_and_regression_models_get_a_report(write, name, words):
    model = uamp.load_model(STORED / f"{name}.safetensors")
    found = write(
        model, model.graph, np.load(STORED / "features.npy"), uamp.IndependentNoise(0.01), deletions=1
    )
    assert ("Deleted edges: changed edges need a model that follows" in found.text("#left-out")) == (
        name == "graphs"
    )
    assert words in found.text("main")
    assert len(found.nodes) == len(np.load(STORED / f"{name}.npy"))
    assert all(node["features"] for node in found.nodes if node["outputs"][0][2] > 0)


def test_out_of_time_and_room_it_keeps_the_most_fragile_and_estimates_from_random_nodes(
    write, slowed, monkeypatch
):
    slowed("certify", lambda nodes: 0.02 * len(nodes))
    monkeypatch.setattr(page, "DETAIL_BYTES", 20_000)
    found = write(*line_of_nodes(5000), seconds=25)
    assert [node["name"] for node in found.nodes] == [str(k) for k in range(len(found.nodes))]
    assert f"The table has the {len(found.nodes)} most fragile of the 5,000" in found.text("main")
    assert "Proofs: the time ran out after" in found.text("#left-out")
    assert "predictions that were tried are proved" in found.text("#summary")
    chart = found.charts["radii"]
    assert 100 < chart["nodes"] < 1000
    # Four in five are proved. With the fragile nodes mixed in, it would be two in five.
    assert chart["curves"]["certified"][0] == pytest.approx(0.8, abs=0.1)


def test_a_node_that_does_not_fit_is_skipped_and_the_others_get_their_radii(write, slowed):
    def refuse(nodes):
        if 7 in nodes:
            raise TooLarge("too large")
        return 0

    slowed("certify", refuse)
    found = write(*line_of_nodes(40))
    assert [node["name"] for node in found.nodes if node["radius"] is None] == ["7"]
    assert "Proofs: 1 node did not fit" in found.text("#left-out")
    assert "time ran out" not in found.text("#left-out")
    assert found.charts["radii"]["nodes"] == 39


def test_a_node_whose_draws_do_not_fit_gets_no_probability(write, monkeypatch):
    def count_votes(field, *others, counted=flips.count_votes):
        if 1 in field.nodes:
            raise TooLarge("too large")
        return counted(field, *others)

    monkeypatch.setattr(flips, "count_votes", count_votes)
    model, graph, features, _ = line_of_nodes(3)
    found = write(model, graph, features, uamp.LaplaceNoise(2))
    assert [node["name"] for node in found.nodes if node["risk"] is None] == ["1"]
    assert "of 2 predictions" in found.text("#summary")
    assert "For 1 of the nodes there was no time or memory" in found.text("#assumptions")


def test_a_proof_that_outlasts_its_stage_is_given_up_and_the_next_stages_run(write, slowed):
    slowed("certify", lambda nodes: 30)
    found = write(*line_of_nodes(5), seconds=60)
    assert "Proofs: the time ran out." in found.text("#left-out")
    assert found.column("radius") == [None] * 5
    assert all(node["attack"] and node["features"] for node in found.nodes)


@pytest.mark.parametrize(
    ("pace", "words"), [(0.1, "flips are counted in 1"), (1, "no time or memory to count")]
)
def test_a_slow_opaque_model_keeps_to_the_seconds_in_every_stage(write, clock, monkeypatch, pace, words):
    def logits(x):
        clock[0] += pace
        return np.asarray(x) * 1.0

    def error_bars(*arguments, **options):
        moments, clock[0] = uamp.propagate(*arguments, **options), 0
        return moments

    monkeypatch.setattr(findings, "propagate", error_bars)
    _, graph, features, noise = line_of_nodes(6)
    found = write(uamp.from_function(logits, graph), graph, features, noise, seconds=60)
    assert 30 < clock[0] <= 60 + pace
    assert words in found.text("#assumptions")
    if pace == 1:
        assert (found.column("risk"), "not known" in found.text("#summary")) == ([None] * 6, True)
    else:
        np.testing.assert_allclose(found.column("risk"), special.ndtr(-2 * np.abs(features[:, 0])), atol=0.12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": [0, 1]}, r"shape \(3,\)"),
        ({"labels": [0, 1, 2]}, "classes from 0 to 1"),
        ({"feature_names": ["a", "b"]}, "list of 1 names"),
        ({"seconds": 0}, "positive"),
        ({"norm": 0}, "limits"),
        ({"mask": [True, False]}, "mask has shape"),
        ({"delta": 2}, "delta"),
        ({"below": 0}, "this model gives labels"),
        ({"within": 0.1}, "this model gives labels"),
        ({"calibration": 0.9}, "what uamp.calibrate returns"),
        ({"deletions": -1}, "deletions"),
    ],
)
def test_bad_input_is_named_and_leaves_the_old_page(tmp_path, options, message):
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(ValueError, match=message):
        uamp.report(*line_of_nodes(3), path, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
