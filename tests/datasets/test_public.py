import csv
import hashlib
import io
import pickle
from fractions import Fraction
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

import uamp
from uamp.datasets.public import PlanetoidUnpickler, read_dataset

DOWNLOADS = Path(__file__).parents[2] / "workflow/resources/downloads.tsv"


def read_mirrored(name, mirror):
    rows = csv.DictReader(DOWNLOADS.read_text().splitlines(), delimiter="\t")
    files = {mirror / urlsplit(row["url"]).path[1:]: row["sha256"] for row in rows if row["dataset"] == name}
    return read_dataset(name, files)


@pytest.mark.parametrize(
    ("name", "edges", "loops", "features", "zero_rows", "class_counts"),
    [
        ("cornell", 298, 3, 1703, 0, [38, 16, 30, 82, 17]),
        ("texas", 325, 16, 1703, 0, [33, 1, 18, 101, 30]),
        ("wisconsin", 515, 16, 1703, 0, [10, 70, 118, 32, 21]),
        ("cora", 10556, 0, 1433, 0, [351, 217, 418, 818, 426, 298, 180]),
        ("citeseer", 9104, 0, 3703, 15, [264, 590, 668, 701, 596, 508]),
        ("chameleon", 36101, 50, 2325, 233, [456, 460, 453, 521, 387]),
        ("squirrel", 217073, 140, 2089, 165, [1042, 1040, 1039, 1040, 1040]),
    ],
)
def test_real_datasets_have_their_published_counts(
    mirror, name, edges, loops, features, zero_rows, class_counts
):
    data = read_mirrored(name, mirror)
    source, target = data.graph.edges.T
    assert (len(source), np.sum(source == target)) == (edges, loops)
    assert data.features.shape == (sum(class_counts), features)
    assert np.sum(~data.features.any(axis=1)) == zero_rows
    assert np.bincount(data.labels).tolist() == class_counts


def test_coras_unsorted_test_rows_land_on_their_nodes(mirror):
    """Its edge homophily is known to be 0.81; misplaced rows would lower it."""
    data = read_mirrored("cora", mirror)
    source, target = data.labels[data.graph.edges.T]
    assert np.mean(source == target) == pytest.approx(0.81, abs=0.005)


def test_a_directed_dataset_gets_the_papers_operator(tmp_path):
    texts = {
        "out1_graph_edges.txt": b"node_id\tnode_id\n0\t1\n0\t2\n1\t1\n0\t1\n",
        "out1_node_feature_label.txt": b"node_id\tfeature\tlabel\n0\t1,0\t1\n1\t0,0\t0\n2\t1,1\t2\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text)
    data = read_dataset(
        "texas", {tmp_path / name: hashlib.sha256(text).hexdigest() for name, text in texts.items()}
    )
    looped = np.eye(3) + np.array([[0, 1, 1], [0, 1, 0], [0, 0, 0]])
    expected = looped / np.sqrt(np.outer(looped.sum(axis=1), looped.sum(axis=1)))
    operator = uamp.GCN.from_weights([(np.eye(2), None)]).operator(data.graph)
    np.testing.assert_allclose(operator.toarray(), expected)
    assert (data.features.tolist(), data.labels.tolist()) == ([[1, 0], [0, 0], [1, 1]], [1, 0, 2])


def test_a_pickle_is_not_opened_before_its_checksum_matches(tmp_path):
    (tmp_path / "ind.cora.allx").write_bytes(pickle.dumps([1]))
    with pytest.raises(ValueError, match=r"ind\.cora\.allx does not have its pinned SHA-256"):
        read_dataset("cora", {tmp_path / "ind.cora.allx": "0" * 64})


def test_a_pickle_may_name_only_what_is_allowed():
    with pytest.raises(ValueError, match=r"may not refer to fractions\.Fraction"):
        PlanetoidUnpickler(io.BytesIO(pickle.dumps(Fraction(1, 2)))).load()


def test_an_unknown_dataset_is_refused():
    with pytest.raises(ValueError, match="unknown dataset 'pubmed': choose from cornell"):
        read_dataset("pubmed", {})
