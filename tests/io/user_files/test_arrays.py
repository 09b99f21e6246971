import numpy as np
import pytest
from scipy import sparse

import uamp
from uamp.io.user_files.nodes import choose_nodes

FEATURES = np.arange(10.0).reshape(5, 2)
EDGES, WEIGHTS = np.array([[0, 1], [1, 2], [3, 0], [4, 2]]), np.array([1, 2, 0.5, 3])
ADJACENCY = sparse.coo_array((WEIGHTS, EDGES.T), shape=(5, 5))
NAMES = np.array(list("vwxyz"))


@pytest.fixture
def save(tmp_path):
    def saved(role, content):
        path = tmp_path / f"{role}.{'npy' if isinstance(content, np.ndarray) else 'npz'}"
        if isinstance(content, dict):
            np.savez_compressed(path, **content)
        else:
            (sparse.save_npz if sparse.issparse(content) else np.save)(path, content)
        return path

    return saved


@pytest.mark.parametrize(
    ("edges", "weighted"),
    [
        (EDGES, False),
        (EDGES.T.astype(np.uint8), False),
        (NAMES[EDGES], False),
        ({"arr_0": EDGES.astype(float)}, False),
        (np.column_stack([EDGES, WEIGHTS]), True),
        ({"edge_index": EDGES.T, "edge_weight": WEIGHTS, "x": FEATURES}, True),
        (ADJACENCY.toarray(), True),
        (ADJACENCY.tocsc(), True),
    ],
)
def test_each_form_of_edges_gives_the_same_graph(save, edges, weighted):
    data = uamp.read_data(save("edges", edges), save("features", {"X": FEATURES, "names": NAMES}))
    expected = ADJACENCY.toarray() if weighted else ADJACENCY.toarray() != 0
    assert np.array_equal(data.graph.listed_adjacency().toarray().T, expected)
    assert data.graph.names.tolist() == NAMES.tolist()


def test_sparse_features_one_hot_labels_noise_and_a_mask_are_read(save):
    labels = save("labels", np.eye(3)[[2, 0, 1, 1, 0]] * (np.arange(5) != 3)[:, None])
    data = uamp.read_data(save("edges", EDGES), save("features", sparse.csr_array(FEATURES)), labels)
    assert (data.features.tolist(), data.labels.tolist()) == (FEATURES.tolist(), [2, 0, 1, -1, 0])
    assert uamp.read_noise(save("noise", np.array([0.1, 0.2])), data).std.tolist() == [0.1, 0.2]
    assert choose_nodes([str(save("nodes", np.arange(5) > 2))], data.graph).tolist() == [3, 4]


def test_two_edges_need_a_name_that_tells_rows_from_columns(save):
    features = save("features", FEATURES)
    with pytest.raises(ValueError, match="could be an edge_index or a list of edges"):
        uamp.read_data(save("edges", EDGES[2:]), features)
    assert uamp.read_data(save("edges", {"edge_index": EDGES[2:]}), features).graph.edges.tolist() == [
        [3, 4],
        [0, 2],
    ]


@pytest.mark.parametrize(
    ("edges", "features", "message"),
    [
        (EDGES + 1, FEATURES, r"edges\.npy, row 3: there is no node '5'"),
        (np.zeros((4, 4)), FEATURES, r"has the shape \(4, 4\)"),
        ({"a": EDGES, "b": EDGES}, FEATURES, "holds the arrays a, b, and none is named edge_index"),
        ({"edges": EDGES, "weights": WEIGHTS[1:]}, FEATURES, "4 edges, but weights"),
        (EDGES, FEATURES.astype(object), "pickled objects"),
        (EDGES, np.where(FEATURES == 3, np.nan, 1), r"features\.npy must be finite, but entry \[1, 1\]"),
        (EDGES, np.ones((5, 2, 2)), "must hold a matrix"),
        (EDGES, sparse.coo_array((10**6, 10**6)), "the limit is 200,000,000"),
    ],
)
def test_a_wrong_array_is_refused_with_its_file(save, edges, features, message):
    with pytest.raises(ValueError, match=message):
        uamp.read_data(save("edges", edges), save("features", features))


@pytest.mark.parametrize("content", [FEATURES, {"x": FEATURES}])
def test_a_cut_file_is_called_damaged(save, content):
    path = save("features", content)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="is damaged"):
        uamp.read_data(save("edges", EDGES), path)


def test_a_header_that_promises_too_much_is_refused_without_allocating(save, tmp_path):
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(ValueError, match="the limit is 200,000,000"):
        uamp.read_data(save("edges", EDGES), tmp_path / "huge.npy")
