from dataclasses import dataclass

import numpy as np
import pytest

import uamp
from uamp.attacks.pgd import DescentSearch
from uamp.attacks.sparse_search import SparseSearch
from uamp.models.receptive.field import receptive_field
from uamp.specification.claim import Claim

ROWS, OFFSETS = np.array([[1.0], [-1]]), np.array([-1, 12])


@dataclass(frozen=True, eq=False)
class Between(Claim):
    def rows(self, conditions):
        return ROWS[conditions] * np.ones((len(self.outputs), 1, 1))

    def at(self, outputs):
        return outputs @ ROWS.T + OFFSETS


@pytest.mark.parametrize(("norm", "slope"), [(1, 4), (2, 5), (np.inf, 7)])
def test_the_proof_and_the_search_take_conditions_with_offsets(norm, slope):
    model, graph = uamp.GCN.from_weights([([[3], [4]], None)]), uamp.Graph.from_edges([], 2)
    features, expected = np.array([[1.0, 0], [1, 2]]), np.array([3 - 1, 12 - 11]) / slope
    field, method = (
        receptive_field(model, graph, features, uamp.IndependentNoise(0), None),
        uamp.Linear(norm=norm),
    )
    claim, threat = Between(field.logits()), method.threat_on(field, model.stack_on(graph), features)
    search = (SparseSearch if norm == 1 else DescentSearch)(field, features, threat, claim, 1e-16, 0)
    assert method.radii(model, graph, features, field, claim, 0.05) == pytest.approx(expected)
    assert search.flip(np.arange(2)).size == pytest.approx(expected, rel=1e-5)
