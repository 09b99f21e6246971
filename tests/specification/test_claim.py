from dataclasses import replace

import numpy as np
import pytest

import uamp
from uamp.specification.claim import claim_for

GRAPH, ROWS = uamp.Graph.from_edges([], 3), np.array([2, 0])
OUTPUTS = np.array([[1.0, 5], [2, -1]])
CLASSES = uamp.GCN.from_weights([(np.eye(2), None)])
VALUES = replace(CLASSES, regression=True)


@pytest.mark.parametrize(
    ("limits", "margins"),
    [
        ({"below": 0}, [[1, 5], [2, -1]]),
        ({"above": [3, np.inf]}, [[2], [1]]),
        ({"below": [0.5, 0, 0.25], "above": [np.inf, 6]}, [[0.75, 4.75, 1], [1.5, -1.5, 7]]),
        ({"below": [[0, -np.inf], [0, -np.inf], [-np.inf, 4]]}, [[1e30, 1], [2, 1e30]]),
    ],
)
def test_limits_are_one_number_or_by_output_by_row_or_by_both(limits, margins):
    claim = claim_for(VALUES, GRAPH, ROWS, OUTPUTS, **limits)
    assert claim.values.tolist() == margins
    assert claim[np.array([1])].values.tolist() == margins[1:]
    assert claim.fails(OUTPUTS[:, None])[:, 0].tolist() == [min(row) < 0 for row in margins]


@pytest.mark.parametrize(
    ("model", "limits"),
    [
        (CLASSES, {}),
        (replace(CLASSES, multilabel=True, threshold=(1.5, 0)), {}),
        (VALUES, {"below": [[0, -np.inf], [0, 0], [-1, -2]], "above": 3}),
    ],
)
def test_the_coefficients_are_the_slopes_of_the_margins(model, limits):
    claim = claim_for(model, GRAPH, ROWS, OUTPUTS, **limits)
    steps = np.random.default_rng(0).normal(size=(2, 50, 2))
    moved = claim.at(OUTPUTS[:, None] + steps)
    np.testing.assert_allclose(moved, claim.values[:, None] + steps @ claim.specification.mT, atol=1e-12)
    assert np.array_equal(claim.fails(OUTPUTS[:, None] + steps), moved.min(axis=2) < 0)


def test_an_output_on_its_threshold_has_the_label_0_and_one_on_its_limit_holds():
    claim = claim_for(replace(CLASSES, multilabel=True, threshold=(1.5, 0)), GRAPH, ROWS, OUTPUTS)
    assert claim.label.tolist() == [[0, 1], [1, 0]]
    assert claim.fails(np.array([[[1.5, 5]], [[1.5, -1]]])).tolist() == [[False], [True]]
    assert not claim_for(VALUES, GRAPH, ROWS, OUTPUTS, below=-1, above=5).fails(OUTPUTS[:, None]).any()


@pytest.mark.parametrize(
    ("model", "limits", "message"),
    [
        (VALUES, {}, "`below=`, `above=` or both"),
        (VALUES, {"below": -np.inf}, "`below=`, `above=` or both"),
        (VALUES, {"below": 1.05, "above": 0.95}, "wrong order.*below=1.05.*above=0.95"),
        (VALUES, {"below": np.nan}, "finite, or -inf for no limit"),
        (VALUES, {"above": -np.inf}, "finite, or inf for no limit"),
        (VALUES, {"above": np.ones((2, 2))}, r"\(3,\) for nodes, \(2,\) for outputs"),
        (VALUES, {"above": "high"}, "real numbers"),
        (CLASSES, {"below": 0}, "regression=True"),
    ],
)
def test_bad_limits_are_refused(model, limits, message):
    with pytest.raises(uamp.UampError, match=message):
        claim_for(model, GRAPH, ROWS, OUTPUTS, **limits)
