"""Nodes are divided into groups only where that does not multiply the work."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import uamp
from uamp.errors import TooLarge
from uamp.models.receptive.field import receptive_field
from uamp.moments.sampling.sampler import Memory, groups

NODES = 4000


def problem(neighbours):
    rng = np.random.default_rng(0)
    model = uamp.GCN.from_weights(
        [(rng.normal(size=shape) / 9, None) for shape in pairwise((64, 128, 128, 4))]
    )
    graph = uamp.Graph.from_edges(np.c_[np.arange(neighbours.size) % NODES, neighbours.ravel()], NODES)
    return model, graph, rng.normal(size=(NODES, 64)), uamp.IndependentNoise(0.1)


RING = problem((np.arange(NODES) + 1) % NODES)
SMALL_WORLD = problem(np.random.default_rng(0).integers(NODES, size=(8, NODES)))


def test_a_ring_is_divided_into_as_few_groups_as_fit():
    field = receptive_field(*RING, None)
    with uamp.using(memory_gb=0.3e-9 * Memory.of(field).least):
        parts = groups(field)
    assert 4 <= len(parts) <= 8
    assert np.array_equal(np.r_[tuple(parts)], np.arange(NODES))


def test_a_small_world_stays_together_or_is_refused_at_once(monkeypatch):
    field = receptive_field(*SMALL_WORLD, None)
    short = 0.25 * Memory.of(field).least
    with uamp.using(memory_gb=1e-9 * short), pytest.raises(TooLarge, match="sampling needs about"):
        groups(field)
    monkeypatch.setattr("uamp._util.runtime.COMFORTABLE_BYTES", short)
    assert groups(field) == [slice(0, NODES)]


@pytest.mark.parametrize("share", [0.3, 1.01, 4])
def test_the_draws_keep_to_the_budget(share):
    field, method = receptive_field(*RING, None), uamp.Sampling(draws=8)
    budget = share * Memory.of(field).least
    method.moments(field.only(np.arange(9)), whole=False)  # Loads the kernels.
    tracemalloc.start()
    with uamp.using(memory_gb=1e-9 * budget):
        method.moments(field, whole=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget
