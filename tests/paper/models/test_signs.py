from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uamp
from oracle import random_case
from uamp.graphs.dataset import Dataset
from uamp.paper.models.setup import after_sign_change, with_signs
from uamp.paper.models.sign_search import Printed, Trial, printed_models, search

PAPER = Path(__file__).parents[3] / "workflow/resources/paper"
MODELS = [Printed(2, activation, 4, 250, 100, 0.5) for activation in ("relu", "tanh", "gelu")]


def searched(constants, accuracies=None):
    """Each model has the constant 200 and the printed accuracy, unless the arguments say otherwise."""

    def retrain(signs, printed):
        key = signs, printed.activation
        return Trial(printed, constants.get(key, 200), (accuracies or {}).get(key, 0.5))

    return search(retrain, 3, MODELS).groupby("signs", sort=False)["accepted"].all().to_dict()


def test_signs_flip_the_leading_features_however_many_there_are():
    data = Dataset(uamp.Graph.from_edges([], 1), np.array([[1.0, 2, 3]]), np.zeros(1, int))
    assert with_signs(data, "-+--+").features.tolist() == [[-1, 2, -3]]
    assert with_signs(data, "+-").features.tolist() == [[1, -2, 3]]


def test_a_model_after_a_sign_change_acts_as_the_trained_one_on_the_changed_features():
    model, graph, features, _ = random_case(0, convolutions=2).arguments
    changed = features * np.where(np.arange(features.shape[1]) == 1, -1, 1)
    np.testing.assert_allclose(after_sign_change(model, "+-+++")(graph, features), model(graph, changed))
    assert not np.allclose(model(graph, features), model(graph, changed))


def test_a_chance_match_gives_way_to_the_signs_that_the_other_models_confirm():
    constants = {("+-+", "tanh"): 100.1, ("-++", "tanh"): 99.6, ("-++", "gelu"): 103}
    assert list(searched(constants).items()) == [("+-+", False), ("-++", True)]


def test_one_smooth_model_that_disagrees_is_enough_to_accept_nothing():
    constants = {("-++", "tanh"): 100, ("-++", "gelu"): 100}
    assert searched(constants) == {"-++": True}
    assert not any(searched(constants | {("-++", "gelu"): 110}).values())
    assert not any(searched(constants, {("-++", "gelu"): 0.45}).values())


@pytest.mark.parametrize(
    "name", ["cornell", "wisconsin", "texas", "cora", "citeseer", "chameleon", "squirrel"]
)
def test_the_stored_evidence_supports_one_choice_of_signs_against_the_printed_tables(name):
    models = printed_models(name, *(pd.read_csv(PAPER / f"{kind}.csv") for kind in ("accuracy", "radii")))
    rows = pd.read_csv(PAPER / "signs.csv").query("dataset == @name and accepted")
    assert (len(models), len(rows), rows["signs"].nunique()) == (8, 8, 1)
    for printed, row in zip(models, rows.itertuples(), strict=True):
        assert (row.layers, row.activation) == printed[:2]
        assert Trial(printed, row.lipschitz, row.test_accuracy).agrees == row.agrees
    assert rows.query("activation != 'relu'")["agrees"].all()
