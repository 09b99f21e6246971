from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from uamp.datasets.splits import random_split
from uamp.datasets.svd import reduce_features
from uamp.datasets.synthetic import toy_documents
from uamp.errors import UampError
from uamp.generalization.transductive.bounds import split_nodes, transductive_bounds
from uamp.generalization.transductive.pac_bayes import pac_bayes_bound
from uamp.models.architectures.gcn import initial_gcn
from uamp.noise.kinds import IndependentNoise

DOCUMENTS = toy_documents(seed=0)
DATA = replace(DOCUMENTS, features=reduce_features(DOCUMENTS.features, 2))
MODEL = initial_gcn([2, 3], "relu", seed=0)
LABELLED = np.random.default_rng(0).permutation(120) < 60


def row_of(**changes):
    arguments = {"model": MODEL, "data": DATA, "noise": IndependentNoise(0.3), "labelled": LABELLED}
    arguments |= {"epochs": 50, "learning_rate": 0.03, "draws": 200}
    return transductive_bounds(**arguments | changes)


def test_a_row_is_plain_numbers_and_repeats_with_its_seed():
    row = row_of()
    assert {type(value) for value in row.values()} == {int, float}
    assert (row["prior_nodes"], row["held_out_nodes"], row["test_nodes"]) == (30, 30, 60)
    assert row == row_of() != row_of(seed=1)


def test_the_test_labels_change_only_the_test_errors():
    row = row_of()
    other = row_of(data=replace(DATA, labels=np.where(LABELLED, DATA.labels, -1)))
    assert {key: other[key] for key in row if other[key] != row[key]} == dict.fromkeys(
        ["holdout_test_error", "pac_bayes_test_error", "better_test_error"], 1
    )


def test_the_held_out_labels_do_not_reach_the_prior():
    split = split_nodes(LABELLED, 120, 0.5, np.random.default_rng(0).spawn(1)[0])
    labels = DATA.labels.copy()
    labels[split.held_out] = (labels[split.held_out] + 1) % 3
    row, other = row_of(), row_of(data=replace(DATA, labels=labels))
    assert other["holdout_test_error"] == row["holdout_test_error"]
    assert other["holdout_empirical_error"] > row["holdout_empirical_error"]


def test_the_better_bound_gives_each_bound_half_of_delta():
    row, halved = row_of(delta=0.1), row_of(delta=0.05)
    assert halved["holdout_bound"] < halved["pac_bayes_bound"]
    assert row["better_bound"] == halved["holdout_bound"] > row["holdout_bound"]
    assert (row["better_test_error"], row["better_is_pac_bayes"]) == (row["holdout_test_error"], 0)


def test_a_fitted_posterior_gives_the_better_bound_where_the_prior_is_untrained():
    row = row_of(epochs=0, model=initial_gcn([2, 3], "relu", seed=1), weight_stds=[1.0], draws=1000)
    assert row["pac_bayes_bound"] < row["better_bound"] < row["holdout_bound"]
    assert (row["better_test_error"], row["better_is_pac_bayes"]) == (row["pac_bayes_test_error"], 1)


def test_every_width_on_offer_is_paid_for():
    row = row_of(weight_stds=[0.01] * 10, draws=1000)
    error, kl = row["pac_bayes_empirical_error"], row["pac_bayes_kl"]
    assert row["pac_bayes_bound"] > pac_bayes_bound(error, kl, 30, 60, 0.05 / 10)


def test_the_held_out_nodes_are_uniform():
    rng = np.random.default_rng(0)
    held_out = [split_nodes(random_split(40, 0.7, seed=seed), 40, 0.5, rng).held_out for seed in range(500)]
    assert stats.chisquare(np.bincount(np.concatenate(held_out))).pvalue > 0.01


def test_the_bounds_hold_over_random_splits_and_the_empirical_errors_do_not():
    rng = np.random.default_rng(0)
    rows = [row_of(labelled=rng.permutation(120) < 60, delta=0.2, seed=seed) for seed in range(20)]

    def failures(bound, error):
        return sum(row[error] > row[bound] for row in rows)

    for name in ("holdout", "pac_bayes", "better"):
        assert failures(f"{name}_bound", f"{name}_test_error") <= 0.2 * 20
    for name in ("holdout", "pac_bayes"):
        assert failures(f"{name}_empirical_error", f"{name}_test_error") > 0.2 * 20


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prior_share": 1}, "none to hold out"),
        ({"prior_share": 0.001}, "none to train on"),
        ({"labelled": np.ones(120, bool)}, "leaves a test node"),
        ({"labelled": LABELLED.astype(int)}, "boolean mask"),
        ({"weight_stds": [0.1, 0]}, "positive numbers"),
        ({"weight_stds": []}, "positive numbers"),
        ({"delta": 0}, "delta"),
    ],
)
def test_bad_settings_are_refused(changes, message):
    with pytest.raises(UampError, match=message):
        row_of(**changes)
