"""No column of labels, ids or a split becomes a feature unnoticed, and a keyword settles each doubt."""

import numpy as np
import pandas as pd
import pytest

import uamp

RNG = np.random.default_rng(0)
LABELS = RNG.permutation(np.arange(30) % 3)
MEASURED = pd.DataFrame(RNG.normal(size=(30, 2)), columns=["a", "b"])
BITS, IDS = RNG.integers(2, size=30), RNG.permutation(100)[:30]


@pytest.fixture
def read(tmp_path, caplog):
    (tmp_path / "edges.csv").write_text("source,target\n0,0\n")
    np.save(tmp_path / "labels.npy", LABELS)

    def data(columns, labels="labels.npy", **options):
        caplog.clear()
        MEASURED.assign(**columns).to_csv(tmp_path / "nodes.csv", index=False)
        files = [name and tmp_path / name for name in ("edges.csv", "nodes.csv", labels)]
        return uamp.read_data(*files, **options)

    return data


def model_of(width, names=None):
    return uamp.GCN(uamp.GCN.from_weights([(np.ones((width, 3)), None)]).layers, feature_names=names)


def test_plain_features_get_no_notice(read, caplog):
    assert read({"count": BITS, "y": MEASURED["a"], "paid": BITS}).features.shape == (30, 5)
    assert not caplog.messages


@pytest.mark.parametrize("name", ["train_mask", "Val Mask", "is_test", "class"])
def test_a_mask_or_label_is_left_out_by_its_name_unless_it_is_wanted(read, caplog, name):
    assert read({name: BITS}).feature_names == ["a", "b"]
    assert f"ignored column {name!r}" in caplog.text
    for options in ({"keep_columns": name}, {"model": model_of(3, ["a", "b", name])}):
        assert read({name: BITS}, **options).features[:, 2].tolist() == BITS.tolist()


def test_a_model_that_has_room_for_a_mask_gets_it(read):
    assert read({"is_test": BITS}, model=model_of(3)).feature_names == ["a", "b", "is_test"]


@pytest.mark.parametrize(
    ("name", "values", "flag"),
    [
        ("paper_id", IDS, "id_column"),
        ("userID", IDS, "id_column"),
        ("number", np.arange(1, 31), "id_column"),
        ("fold", BITS, "drop_columns"),
        ("train", BITS.astype(bool), "drop_columns"),
        ("target", LABELS, "drop_columns"),
        ("community", 7 - 2 * LABELS, "drop_columns"),
    ],
)
def test_a_doubtful_column_stops_with_its_flags(read, caplog, name, values, flag):
    with pytest.raises(ValueError, match=f"`{flag}={name!r}`.*`keep_columns=`"):
        read({name: values})
    assert read({name: values}, keep_columns=[name]).feature_names == ["a", "b", name]
    assert not caplog.messages
    assert read({name: values}, drop_columns=-1).feature_names == ["a", "b"]
    assert not caplog.messages


def test_a_labels_heading_is_in_doubt_only_while_the_labels_are_unknown(read):
    assert read({"target": BITS}).feature_names == ["a", "b", "target"]
    assert read({"x": IDS % 7, "y": BITS}, labels=None).feature_names == ["a", "b", "x", "y"]
    with pytest.raises(ValueError, match="`label_column='target'`"):
        read({"target": BITS}, labels=None)


def test_a_model_that_names_its_columns_takes_a_copy_of_the_labels_but_leaves_no_ids_over(read):
    assert read({"c": LABELS}, model=model_of(3, ["a", "b", "c"])).features[:, 2].tolist() == LABELS.tolist()
    with pytest.raises(ValueError, match="`id_column='user_id'`"):
        read({"user_id": np.arange(30)[::-1]}, model=model_of(2, ["a", "b"]))


@pytest.mark.parametrize("column", ["kind", "KIND", 3, "3", -1])
def test_the_label_column_needs_no_labels_file(read, column):
    data = read({"kind": LABELS}, labels=None, label_column=column)
    assert (data.feature_names, data.labels.tolist()) == (["a", "b"], LABELS.tolist())


def test_an_arrays_columns_go_by_position(tmp_path):
    np.savez(path := tmp_path / "graph.npz", edges=IDS[[[0, 1], [1, 0]]], x=np.c_[IDS, MEASURED, LABELS])
    data = uamp.read_data(path, path, id_column=1, label_column=-1)
    assert (data.graph.names.tolist(), data.labels.tolist()) == (IDS.astype(str).tolist(), LABELS.tolist())
    assert np.array_equal(data.features, MEASURED)
    np.savez(path, edge_index=[[0], [0]], x=np.c_[MEASURED, LABELS], y=LABELS)
    with pytest.raises(ValueError, match="column 3 equals the labels"):
        uamp.read_data(path, path, path)
    assert np.array_equal(uamp.read_data(path, path, path, drop_columns=3).features, MEASURED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id_column": "c"}, "has 'c', but the columns of .* are 'a', 'b', 'node', or 1 to 3"),
        ({"drop_columns": [0]}, "`drop_columns=` has '0'"),
        ({"drop_columns": "a,b"}, "no column of numbers"),
        ({"header": "edge"}, "unknown file for a header 'edge'"),
        ({"header": "edges", "no_header": ["edges"]}, "contradicts"),
        ({"first_node": 2}, "must be 0 or 1"),
        ({"first_node": 1}, "has ids of its own"),
        ({"decimal": ";"}, "a point or a comma"),
    ],
)
def test_a_layout_that_cannot_hold_is_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read({"node": np.arange(30)[::-1]}, **options)
