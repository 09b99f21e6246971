"""The expected values are the paper's printed ones, or come from a plain loop."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from uamp.certificates.lipschitz.global_constant import lipschitz_constant
from uamp.generalization.inductive.task import InductiveTask
from uamp.models.training.node_classifier import accuracies, train
from uamp.paper.metrics.published_radii import published_lipschitz
from uamp.paper.models.graphs import paper_partition
from uamp.paper.models.streams import paper_gcn, paper_sgc, paper_split, second_draw_size

PAPER = Path(__file__).parents[3] / "workflow/resources/paper"
GRAPH = {"group_size": 128, "degree_within": 8, "degree_between": 4, "features": 3, "mean": 2}
NODES = {
    "cornell": 183,
    "wisconsin": 251,
    "cora": 2708,
    "citeseer": 3327,
    "chameleon": 2277,
    "squirrel": 5201,
}


def printed(table, query):
    return pd.read_csv(PAPER / f"{table}.csv").query(query).iloc[0]


@pytest.mark.parametrize("name", NODES)
def test_the_second_draw_gives_the_printed_chi(name):
    assert second_draw_size(paper_split(NODES[name], 0.25)) == printed("bounds", f"dataset == '{name}'").chi


def test_the_synthetic_chi_is_the_first_draw_whatever_jax_is_set_to():
    with jax.enable_x64(True), jax.threefry_partitionable(False):
        assert paper_split(256, 0.7).sum() == printed("bounds", "dataset == 'inif'").chi


def test_a_split_without_test_nodes_is_refused():
    with pytest.raises(ValueError, match="no training node or no test node"):
        paper_split(3, 0.999999)


def test_the_unseen_graphs_continue_one_stream():
    rng, small = np.random.default_rng(1124), GRAPH | {"group_size": 10}
    for index in range(3):
        expected = np.zeros((20, 20))
        for i in range(20):
            for j in range(i + 1, 20):
                expected[i, j] = expected[j, i] = rng.random() < (0.8 if (i < 10) == (j < 10) else 0.4)
        assert np.array_equal(paper_partition(**small, index=index).graph.adjacency().toarray(), expected)


@pytest.mark.parametrize(("layers", "activation"), [(2, "gelu"), (3, "sigmoid")])
def test_a_synthetic_gcn_has_the_printed_constant_and_accuracies(layers, activation):
    data, case = paper_partition(**GRAPH, index=0), f"layers == {layers} and activation == '{activation}'"
    problem = data.graph, data.features, data.labels, paper_split(256, 0.7)
    initial = paper_gcn([3, *[16] * layers, 2], activation, synthetic=True)
    model = train(initial, *problem, epochs=1000, learning_rate=1e-3)
    constant = published_lipschitz(model, lipschitz_constant(model, data.graph))
    assert constant == pytest.approx(printed("radii", case).lipschitz, rel=0.01)
    # The authors train this model once for each synthetic noise, and their copies can differ by a node.
    copies = [printed("accuracy", f"{case} and dataset == '{name}'") for name in ("inif", "indf", "dndf")]
    for name, value in accuracies(model, *problem).items():
        assert round(value, 2) in [copy[name] for copy in copies]


def test_the_synthetic_sgc_has_the_printed_accuracies():
    first, *unseen = (paper_partition(**GRAPH, index=index) for index in range(6))
    task = InductiveTask.of(first, paper_split(256, 0.7), unseen)
    problem = first.graph, first.features, first.labels, task.fitted.nodes
    model = train(paper_sgc(3, 2, hops=2, activation=None), *problem, epochs=1000, learning_rate=1e-3)
    for name, value in task.accuracies(model).items():
        assert value == pytest.approx(printed("accuracy", "model == 'sgc' and layers == 2")[name], abs=0.0051)
