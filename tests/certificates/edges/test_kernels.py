from itertools import combinations

import numpy as np
import pytest

from uamp.certificates.edges.kernels import FREE, PRESENT, Slots, hop_intervals, hop_scores, least_totals

BUDGET = 3


def check_row(middle, radius, present, degree, exponent):
    """One row whose last slot is fixed, against each set of changes with its worst messages."""
    count = len(middle) - 1
    slots, owned = np.arange(count + 1), np.arange(count + 1) < count
    layout = np.array([0, count + 1]), np.zeros(1, int), np.ones(1, bool), np.where(owned, slots, -1), owned
    hop = Slots(*layout, degree, np.arange(count + 2), slots, np.ones(count + 1), exponent, 0.0)
    status, room = (PRESENT * present + FREE * owned).astype(np.int8)[None], np.array([[BUDGET, 0]])
    given = hop, status, room, middle.reshape(-1, 1, 1), radius.reshape(-1, 1, 1)
    scores, total, (low, high) = np.zeros((1, count, BUDGET)), np.empty(1), np.empty((2, 1, 1, 1))
    hop_scores(*given, np.ones((1, 1, 1)), np.zeros((count + 1, 1, 1)), scores)
    least_totals(scores, status, room, np.array([BUDGET]), np.zeros(count, int), total)
    hop_intervals(*given, low, high)

    sets = [each for size in range(BUDGET + 1) for each in combinations(range(count), size)]
    kept = np.array([present ^ np.isin(slots, each) for each in sets])
    weights = kept * np.where(kept @ degree > 0, kept @ degree, np.inf)[:, None] ** exponent
    moved = weights - weights[0]
    assert total.item() <= (moved @ middle - abs(moved) @ radius).min() + 1e-9
    assert low.item() <= (weights @ (middle - radius)).min() + 1e-9
    assert high.item() >= (weights @ (middle + radius)).max() - 1e-9


def test_a_deletion_may_be_worst_where_additions_leave_the_degree_as_it_was():
    middle, radius = np.array([3.0, -3, -2, -9, 10, 2]), np.array([5.0, 0, 0, 0, 0, 0])
    check_row(middle, radius, np.array([1, 1, 1, 0, 0, 1], bool), np.ones(6), -1.0)


@pytest.mark.parametrize("exponent", [-1.0, -0.5, 0.0, 0.7])
def test_a_rows_bounds_hold_for_every_set_of_changes(exponent):
    rng = np.random.default_rng(0)
    for case in range(100):
        degree = np.append(rng.uniform(0.2, 2, 5) if case % 2 else np.ones(5), exponent >= 0 or case % 3 > 0)
        radius, present = rng.exponential(4, 6) * (rng.random(6) < 0.3), np.append(rng.random(5) < 0.6, True)
        check_row(rng.normal(0, 5, 6), radius, present, degree, exponent)
