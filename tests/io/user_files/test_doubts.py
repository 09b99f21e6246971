"""A file with two readings stops with the flag that decides, and its lookalike with one reading does not."""

import re
from pathlib import Path

import numpy as np
import pytest

import uamp
from uamp.io.user_files.layout import Layout
from uamp.io.user_files.nodes import choose_nodes

PLAIN = {"features": "node,a,b\nA,0.5,1\nB,1.5,0\nC,2.5,4\nD,0.25,2\n", "edges": "source,target\n"}
NUMBERED = "a,b\n0.5,1\n1.5,0\n2.5,4\n0.25,2\n"
ROWS = "A,0.5,1.5,2.5\nB,7.5,2.5,3.5\nC,1.5,0.5,3.5\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(role, text, features=PLAIN["features"], model=None, **layout):
    """What the file of this role gives."""
    for name, content in (PLAIN | {"features": features, role: text}).items():
        Path(name).write_text(content)
    data = uamp.read_data("edges", "features", "labels" if role == "labels" else None, model=model, **layout)
    return {
        "features": lambda: data.features,
        "edges": lambda: np.c_[data.graph.edges, data.graph.weights],
        "labels": lambda: data.labels,
        "noise": lambda: uamp.read_noise("noise", data, **layout).std,
        "nodes": lambda: choose_nodes(["nodes"], data.graph, Layout(**layout)),
    }[role]().tolist()


@pytest.mark.parametrize("title", ["", "Export of March\n", "Export, March\n"])
@pytest.mark.parametrize("numbers", ["1990,2000,2010", "2021,2020,2019", "400.5,451,500.5", "10,20,50"])
def test_a_first_row_of_years_or_wavelengths_needs_a_flag(title, numbers):
    text = f"{title}site,{numbers}\n{ROWS}"
    with pytest.raises(ValueError, match="`header=features` or `no_header=features`"):
        read("features", text)
    assert read("features", text, header="features")[0] == [0.5, 1.5, 2.5]
    assert read("features", text, no_header="features")[0] == [*map(float, numbers.split(","))]


@pytest.mark.parametrize(
    ("role", "text", "layout", "expected"),
    [
        ("edges", "a,b\nA,C\n", {"header": "edges"}, [[0, 2, 1]]),
        ("edges", "a,b\nA,C\n", {"no_header": "edges"}, [[0, 1, 1], [0, 2, 1]]),
        ("edges", "from,to,km\nA,C,7\n", {"edge_columns": "from,to,km"}, [[0, 2, 7]]),
        ("edges", "from,to,year\nA,C,2020\n", {"edge_columns": [1, 2]}, [[0, 2, 1]]),
        ("labels", "node,label,class\nA,u,w\nB,v,w\n", {"label_column": "label"}, [0, 1, -1, -1]),
        ("labels", "w\nx\ny\nz\n", {"classes": "z,y,x,w"}, [3, 2, 1, 0]),
        ("labels", "cat\ncat.\ndog\ncat\n", {"classes": "cat,cat.,dog"}, [0, 1, 2, 0]),
        ("labels", "0\n1\nabout 1\n0\n", {"classes": "0,1,about 1"}, [0, 1, 2, 0]),
        ("labels", 'kind\nu\n""\nv\nu\n', {"no_header": "labels"}, [0, 1, 2, 1]),
        ("noise", "p,q\n0.1,0.2\n", {"by_position": "noise"}, [0.1, 0.2]),
        ("nodes", "node,test\nA,0\nB,1\nC,1\n", {"nodes_column": "test"}, [1, 2]),
        ("nodes", "node,test\nA,0\nB,1\nC,1\n", {"nodes_column": "node"}, [0, 1, 2]),
        ("nodes", "node,train,test\nD,0,1\nB,1,0\nC,1,0\nA,1,0\n", {"nodes_column": "test"}, [3]),
        ("nodes", ",friend\nA,B\nC,D\n", {"nodes_column": "friend"}, [1, 3]),
        ("features", "0,1\n1,0\n1,1\n", {"no_header": "features"}, [[0, 1], [1, 0], [1, 1]]),
        ("features", "a\tb\n1.200\t3\n2.500\t4\n", {"decimal": ","}, [[1200, 3], [2500, 4]]),
    ],
)
def test_two_readings_stop_until_a_flag_decides(role, text, layout, expected):
    with pytest.raises(ValueError, match=f"`{next(iter(layout))}="):
        read(role, text)
    assert read(role, text, **layout) == expected


@pytest.mark.parametrize(
    ("role", "text", "features", "expected"),
    [
        ("features", "id,1990,2000\nA,0.5,1.5\n", "", [[0.5, 1.5]]),
        ("features", ",400,450\nA,0.5,1.5\n", "", [[0.5, 1.5]]),
        ("features", "A,1990,2000\nB,1950,1970\n", "", [[1990, 2000], [1950, 1970]]),
        ("features", "1,2,3\n4,5,6\n", "", [[1, 2, 3], [4, 5, 6]]),
        ("edges", "0,1\n1,0\n", NUMBERED, [[0, 1, 1], [1, 0, 1]]),
        ("edges", "0 1\n1 2\n", NUMBERED, [[0, 1, 1], [1, 2, 1]]),
        ("edges", "a,b\na,c\n", PLAIN["features"], [[0, 1, 1], [0, 2, 1]]),
        ("edges", "id,source,target,kind\n7,A,B,road\n", PLAIN["features"], [[0, 1, 1]]),
        ("edges", "source,target,weight\n", NUMBERED, []),
        ("labels", "y\nn\nn\ny\n", NUMBERED, [1, 0, 0, 1]),
        ("labels", "node,x,y,label\n0,3,4,u\n1,5,6,v\n", NUMBERED, [0, 1, -1, -1]),
        ("labels", "u\n?\nv\n", "a\n0.5\n1\n2\n", [0, -1, 1]),
        ("noise", "a_std,b_std\n0.1,0.2\n", NUMBERED, [0.1, 0.2]),
        ("noise", "0,1\n0.1,0.2\n", NUMBERED, [0.1, 0.2]),
        ("noise", "0,0.1\n1,0.2\n2,0.3\n", "node,a\n2,0.5\n0,0.5\n1,0.5\n", [[0.3], [0.1], [0.2]]),
        ("nodes", ",0\n0,3\n1,2\n", NUMBERED, [3, 2]),
    ],
)
def test_one_reading_needs_no_flag(role, text, features, expected):
    assert read(role, text, features) == expected


@pytest.mark.parametrize(
    ("role", "text", "message"),
    [
        ("noise", "5%,10%\n", "line 1: column 1 has '5%'.* 0.05 for 5%"),
        ("noise", "a,b\n5%,10%\n", "line 2: column 'a' has '5%'.* 0.05 for 5%"),
        ("edges", "source,target,weight\nA,B,\nB,A,1\n", "line 2: column 'weight' is empty$"),
        ("edges", ",2\nA,B\n", "needs two columns"),
        ("features", "node,a\nA,1\nB,2\nTotal,3\n", "line 4: this looks like a row of totals"),
        (
            "features",
            "Export,March\n1990,2000\n0.5,1\n2,3\n",
            "line 2: if this is the header, delete the title",
        ),
    ],
)
def test_the_cause_is_named_although_features_may_be_missing(role, text, message):
    with pytest.raises(ValueError, match=message):
        read(role, text, missing=True)


def test_a_models_columns_under_other_names_or_beside_one_more_need_a_flag():
    unnamed = uamp.GCN.from_weights([(np.eye(2), None)])
    named = uamp.GCN(unnamed.layers, feature_names=["p", "q"])
    with pytest.raises(ValueError, match="`by_position=features`"):
        read("features", NUMBERED, model=named)
    assert read("features", NUMBERED, model=named, by_position="features")[0] == [0.5, 1]
    with pytest.raises(ValueError, match=r"`id_column='age'`.*`drop_columns=`"):
        read("features", "age,a,b\n31,0.5,1\n25,1.5,0\n60,2.5,4\n", model=unnamed)


def test_one_value_for_each_edge_under_edge_attr_needs_a_flag():
    np.savez("g.npz", x=np.eye(3), edge_index=[[0, 1, 2], [1, 2, 0]], edge_attr=[[2], [3], [4]])
    with pytest.raises(ValueError, match=re.escape("`edge_columns=source,target,edge_attr`")):
        uamp.read_data("g.npz", "g.npz")
    for columns, weights in {"source,target": [1, 1, 1], "source,target,edge_attr": [2, 3, 4]}.items():
        assert uamp.read_data("g.npz", "g.npz", edge_columns=columns).graph.weights.tolist() == weights
