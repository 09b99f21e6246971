"""Tables as people save them give the clean files' result, or a message with the cause and the line."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import uamp
from uamp.io.user_files import files
from uamp.io.user_files.nodes import choose_nodes
from uamp.io.user_files.tables import text as parser

CLEAN = {
    "features": "node,age,score\nZoë,0.5,-1.25\nNew York,1.5,2\n007,2.25,0\n",
    "edges": "source,target,weight\nZoë,007,0.5\n007,Zoë,0.5\nNew York,New York,2\n",
    "labels": "node,label\n007,dog\nZoë,cat\n",
    "noise": "node,age,score\n007,0.5,0.6\nZoë,0.1,0.2\nNew York,0.3,0.4\n",
    "nodes": "node\n007\nNew York\n",
}
FEATURES = [[0.5, -1.25], [1.5, 2], [2.25, 0]]
NUMBERED = {"features": "0.5,-1.25\n1.5,2\n2.25,0\n", "edges": "0,2\n2,0\n", "labels": "1\n0\n1\n"}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "clean": str,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "windows-1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "excel's unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian utf-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n") + ",,\n" * ("," in text),
    "spaces": each_line(lambda line: f" {line.replace(',', ' , ')} "),
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing separator": each_line(lambda line: line + ","),
    "no header": lambda text: text.partition("\n")[2],
    "capital header": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
    "title": lambda text: "Export of March\n\n" + text,
    "title with a comma": lambda text: "Export, March\n" + text if "," in text else text,
    "comments": lambda text: "# made by a script\n" + text + "# end\n",
    "commented header": lambda text: "# " + text,
    "separator hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "code fence": lambda text: f"```csv\n{text}```\n",
    "decomposed accents": lambda text: text.replace("ë", "e\u0308"),
}


@pytest.fixture
def write(tmp_path):
    def written(texts):
        for role, text in texts.items():
            (tmp_path / f"{role}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return {role: tmp_path / f"{role}.csv" for role in texts}

    return written


def read(paths, **options):
    data = uamp.read_data(paths["edges"], paths["features"], paths.get("labels"), **options)
    std = uamp.read_noise(paths["noise"], data).std if "noise" in paths else None
    return data, std, choose_nodes([str(paths["nodes"])], data.graph) if "nodes" in paths else None


def assert_clean(data, std, nodes):
    assert data.graph.names[1:].tolist() == ["New York", "007"]
    assert data.features.tolist() == FEATURES
    assert data.graph.edges.tolist() == [[0, 2], [2, 0], [1, 1]]
    assert data.graph.weights.tolist() == [0.5, 0.5, 2]
    assert (data.labels.tolist(), [name.lower() for name in data.class_names]) == ([0, -1, 1], ["cat", "dog"])
    assert std.tolist() == [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]
    assert nodes.tolist() == [2, 1]


@pytest.mark.parametrize("role", CLEAN)
@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_the_clean_result(write, role, form):
    assert_clean(*read(write(CLEAN | {role: FORMS[form](CLEAN[role])})))


@pytest.mark.parametrize(
    "changed",
    [
        {"edges": "Weight,note,To,From\n0.5,a,007,Zoë\n0.5,b,ZOË,7\n2,c,new york,New York\n"},
        {"edges": "citing,cited,weight\nZoë,007,0.5\n007,Zoë,0.5\nNew York,New York,2\n"},
        {"features": "age,remark,score,id\n0.5,a,\u22121.25,Zoë\n1.5,,2,New York\n2.25,c,False,007\n"},
        {"features": '"age" "score"\n"Zoë" 0.5 -1.25\n"New York" 1.5 2\n"007" 2.25 0\n'},
        {"features": "city,age,score,label\nZoë,0.5,-1.25,1\nNew York,1.5,2,0\n007,2.25,0,1\n"},
        {"labels": "cat\n?\nDog\n"},
        {"labels": "species\ncat\nNA\ndog\n"},
        {"labels": "city,species\n007,dog\nZoë,cat\nNew York,\n"},
        {"labels": "node,age,class\n007,1,dog\nZoë,2,cat\nNew York,3,-1\n"},
        {"noise": "score,age\n0.2,0.1\n0.4,0.3\n0.6,0.5\n"},
        {"nodes": "007,New York,007"},
        {"nodes": "test_nodes\n007\nNew York\n"},
        {"nodes": "0\n007\nNew York\n007\n007\n"},
        {"labels": ",city,species\n0,007,dog\n1,Zoë,cat\n"},
        {"features": 'id,note,age,score\nZoë,"a\nb\nc",0.5,-1.25\nNew York,,1.5,2\n007,,2.25,0\n'},
        {"nodes": ",0\n0,007\n1,New York\n"},
        {"nodes": "node,test\nZoë,False\n007,True\nNew York,True\n"},
        {"labels": ",city,label\n0,007,dog\n1,Zoë,cat\n"},
        {"labels": '"","x"\n"1",cat\n"2",NA\n"3",dog\n'},
        {"labels": "label,rank\ncat,2\n<NA>,1\ndog,0\n"},
        {"noise": "# score,age\n0.2,0.1\n0.4,0.3\n0.6,0.5\n"},
        {"features": "id,t,day,age,score\nZoë,,2020-01-02,0.5,-1.25\nNew York,,,1.5,2\n007,,,2.25,0\n"},
        {"nodes": "radius,node\n0.1,007\n0.2,New York\n"},
    ],
)
def test_other_layouts_give_the_clean_result(write, changed):
    assert_clean(*read(write(CLEAN | changed)))


@pytest.mark.parametrize("index", [True, False])
def test_what_pandas_writes_by_default_is_read_back(write, index):
    features, edges = np.random.default_rng(0).normal(size=(4, 2)), [[3, 0], [0, 3]]
    tables = {
        "features": pd.DataFrame(features),
        "edges": pd.DataFrame(edges, columns=None if index else ["u", "v"]),
        "labels": pd.Series([2, 1, 1, 2]),
    }
    data, _, _ = read(write({role: table.to_csv(index=index) for role, table in tables.items()}))
    assert np.array_equal(data.features, features)
    assert (data.graph.edges.tolist(), data.labels.tolist(), data.class_names) == (
        edges,
        [1, 0, 0, 1],
        ["1", "2"],
    )


@pytest.mark.parametrize("edges", [[[0, 2], [2, 0], [1, 1], [0, 1]], [[0, 2, 1, 0], [2, 0, 1, 1]]])
def test_what_numpy_writes_by_default_is_read_back(tmp_path, edges):
    paths = {role: tmp_path / f"{role}.txt" for role in NUMBERED}
    for path, array in zip(paths.values(), (FEATURES, edges, [1, 0, 1]), strict=True):
        np.savetxt(path, array, header="made by a script")
    data, _, _ = read(paths)
    assert (data.graph.names, data.features.tolist(), data.labels.tolist()) == (None, FEATURES, [1, 0, 1])
    assert data.graph.edges.tolist() == [[0, 2], [2, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize(
    "names",
    [
        ["source", "sink", "target"],
        ["#a", "#b", "%c"],
        ["#", "%", "x"],
        ["NA", "null", "nan"],
        ["a", "A", "=1+1"],
    ],
)
def test_names_that_look_like_something_else_stay_names(write, names):
    a, b, c = names
    data, _, _ = read(write({"features": f"node,x\n{a},1\n{b},2\n{c},3\n", "edges": f"{a},{b}\n{c},{a}\n"}))
    assert (data.graph.names.tolist(), data.graph.edges.tolist()) == (names, [[0, 1], [2, 0]])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"features": "node,x\na,1\n\nb,n/a\n"}, r"features\.csv, line 4: column 'x' has 'n/a'"),
        ({"features": "1,2\n3,\n"}, "line 2: column 2 is empty"),
        ({"features": "n/a,2\n3,4\n"}, "line 1: column 1 has 'n/a'"),
        ({"features": "1,2\n3,inf\n"}, "line 2: column 2 has 'inf'"),
        ({"features": "x;y\n1,200;3\n2,500;4\n"}, "line 2: .*'1,200': give the decimal mark, as `decimal="),
        ({"features": "x;y\n0,5;3\n2.5;4\n"}, "line 2: column 'x' has '0,5', whose decimal mark is not"),
        ({"features": "x,y\n1,$3\n2,$4\n"}, "line 2: column 'y' has '.3'"),
        ({"features": "1,2\n3,4\n5,6,7\n"}, "line 3: 3 cells, where the other rows have 2"),
        ({"features": 'node,x\n"a,1\nb,2\nc,3\n'}, "line 2: a quotation mark is not closed"),
        ({"features": "node,x\na,1\nb,2\na,3\n"}, "line 4: node 'a' has a second row"),
        ({"features": "node,x\n"}, "a header, but no rows"),
        ({"features": "\n\n"}, "is empty"),
        ({"features": b"\x89PNG\r\n\x1a\n\0\0"}, "it is not text"),
        ({"features": 'node,x\n"a,1\nb,2\n"c,3\nd,4\n'}, "line 2: a quotation mark is not closed"),
        ({"features": 'node,x\n"a\nb",1\nc,2\nd,3,,4\n'}, "line 5: 4 cells, where the other rows have 2"),
        (
            {"edges": "source,target\nZoë,007\nZoe,007\n"},
            r"edges\.csv, line 3: the features have no node 'Zoe'",
        ),
        ({"edges": "Zoe,007\nZoë,007\n"}, "line 1: the features have no node 'Zoe'"),
        ({"edges": "Zoë\n007\n"}, "needs two columns"),
        (NUMBERED | {"edges": "1,2\n2,3\n"}, "line 2: there is no node '3'.*numbers from 1"),
        (NUMBERED | {"edges": "0,1.5\n"}, "no node '1.5'"),
        (NUMBERED | {"labels": "label\n1\n0\n"}, "2 labels for 3 nodes"),
        (NUMBERED | {"labels": "1\n0.5\n0\n"}, "line 2: the label '0.5' is not among"),
        ({"labels": "node,label\n007,dog\n007,cat\n"}, "line 3: node '007' has a second row"),
        ({"noise": "0.1,0.2\n0.1,-0.2\n0.1,0.2\n"}, "line 2: a standard deviation or a width is negative"),
        ({"noise": "node,std\n007,0.1\nZoë,0.2\n"}, "no row for node 'New York'"),
        ({"noise": "0.1,0.2,0.3,0.4\n"}, "1 rows of 4 values"),
        ({"noise": "age\n0.1\n"}, "for the feature 'age' only"),
        ({"noise": "0,05\n"}, "decimal comma"),
        ({"nodes": "1\n0\n0\n1\n"}, "a mask of 4 entries"),
        ({"labels": "Zoe,cat\n007,cat\n"}, "line 1: the features have no node 'Zoe'"),
        (
            NUMBERED | {"edges": ",0,1,2,3\n0,0,1,2,0\n1,1,0,0,2\n"},
            "Save an adjacency matrix or an edge_index as",
        ),
        ({"noise": "age,height\n0.1,0.2\n"}, "but not 'score'"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(write, changed, message):
    with pytest.raises(ValueError, match=message):
        read(write(CLEAN | changed))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1\n", [[0.1, 0.1]] * 3),
        ("0.1,0.2\n", [[0.1, 0.2]] * 3),
        (",age,score\n0,0.1,0.2\n", [[0.1, 0.2]] * 3),
        ("0,0.1\n1,0.2\n2,0.3\n", [[0.1, 0.1], [0.2, 0.2], [0.3, 0.3]]),
        ("std\n0.1\n0.2\n", [[0.1, 0.2]] * 3),
        ("feature,std\nScore,0.2\nage,0.1\n", [[0.1, 0.2]] * 3),
        ("0.1\n0.2\n0.3\n", [[0.1, 0.1], [0.2, 0.2], [0.3, 0.3]]),
    ],
)
def test_noise_is_for_all_entries_for_each_feature_or_for_each_node(write, text, expected):
    paths = write(CLEAN | {"noise": text})
    data, std, _ = read(paths)
    assert np.broadcast_to(std, (3, 2)).tolist() == expected
    assert np.array_equal(
        uamp.read_noise(paths["noise"], data, relative=True).std, np.abs(FEATURES) * expected
    )


def test_a_column_of_noise_is_refused_where_it_could_be_the_nodes_or_the_features(write):
    with pytest.raises(ValueError, match="could be the nodes' or the features'"):
        read(write({"features": "1,2\n3,4\n", "edges": "0,1\n1,0\n", "noise": "0.1\n0.2\n"}))


def test_one_way_edges_get_a_notice_and_undirected_takes_each_pair_once(write, caplog):
    read(write(NUMBERED))
    assert not caplog.messages
    paths = write(NUMBERED | {"edges": "1,2\n0,1\n2,1\n0,1\n2,2\n"})
    read(paths)
    assert "2 of its 5 edges in one direction only" in caplog.text
    graph = read(paths, undirected=True)[0].graph
    assert graph.listed_adjacency().toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 1]]
    with pytest.raises(ValueError, match="the weights 2 and 1"):
        read(write(NUMBERED | {"edges": "0,1,1\n1,0,2\n"}), undirected=True)


def test_a_models_width_and_names_settle_the_columns(write, caplog):
    model = uamp.GCN.from_weights([(np.eye(2), None)])
    with_ids = {"features": "30,0.5,-1.25\n10,1.5,2\n20,2.25,0\n", "edges": "10,30\n30,10\n"}
    data, _, _ = read(write(with_ids), model=model, id_column=1)
    assert (data.features.tolist(), data.graph.edges.tolist()) == (FEATURES, [[1, 0], [0, 1]])
    named = uamp.GCN(model.layers, feature_names=["score", "Age"], class_names=["dog", "cat"])
    data, _, _ = read(write(CLEAN), model=named)
    assert (data.features[:, ::-1].tolist(), data.labels.tolist()) == (FEATURES, [1, -1, 0])
    read(write(NUMBERED | {"features": "f1,f0\n" + NUMBERED["features"]}), model=model)
    assert "their names count otherwise" in caplog.text
    with pytest.raises(ValueError, match="line 2: the label 'dog' is not among the classes '0', '1'"):
        read(write(CLEAN), model=model)


@pytest.mark.parametrize(
    ("text", "classes", "labels"),
    [
        ("-1\n1\n-1\n", ["-1", "1"], [0, 1, 0]),
        ("0,x\n1,y\n2,x\n", ["x", "y"], [0, 1, 0]),
        (",user,label\n0,2,x\n1,1,y\n2,0,y\n", ["x", "y"], [1, 1, 0]),
        ("10\n-1\n9.0\n", ["9", "10"], [1, -1, 0]),
        ("target\nother\ntarget\n", ["other", "target"], [1, 0, 1]),
        ("label\nclass 2\nclass 1\nclass 2\n", ["class 1", "class 2"], [1, 0, 1]),
        ("big cat\nbig dog\nbig cat\n", ["big cat", "big dog"], [0, 1, 0]),
    ],
)
def test_the_classes_are_the_files_own(write, text, classes, labels):
    data, _, _ = read(write(NUMBERED | {"labels": text}))
    assert (data.class_names, data.labels.tolist()) == (classes, labels)


@pytest.mark.parametrize(
    "features",
    [
        "# node features\n0.5 -1.25\n1.5 2\n2.25 0\n",
        "a,b,remark\n0.5,-1.25,ok\n1.5,2,ok\n2.25,0,ok\n",
        "#,a,b\n0,0.5,-1.25\n1,1.5,2\n2,2.25,0\n",
        "paper_id,0,1\n0,0.5,-1.25\n1,1.5,2\n2,2.25,0\n",
        "0,1,label\n0.5,-1.25,1\n1.5,2,0\n2.25,0,1\n",
        ",2019,2020\n0,0.5,-1.25\n1,1.5,2\n2,2.25,0\n",
        "Unnamed: 0.1,Unnamed: 0,a,index\n0,0,0.5,-1.25\n1,1,1.5,2\n2,2,2.25,0\n",
    ],
)
def test_odd_headings_cost_no_row_and_no_column(write, features):
    model = uamp.GCN.from_weights([(np.eye(2), None)])
    assert read(write(NUMBERED | {"features": features}), model=model)[0].features.tolist() == FEATURES


@pytest.mark.parametrize("weights", [[], [{"weight": 0.5, "kind": "a b"}, {}]])
def test_what_networkx_writes_by_default_is_read_back(write, weights):
    paths, graph = write(NUMBERED), nx.DiGraph([(0, 2), (2, 1)])
    nx.set_edge_attributes(graph, dict(zip(graph.edges, weights, strict=False)))
    nx.write_edgelist(graph, paths["edges"])
    found = read(paths)[0].graph
    assert (found.edges.tolist(), found.weights.tolist()) == ([[0, 2], [2, 1]], [0.5 if weights else 1, 1])


def test_nodes_come_from_a_mask_of_floats_or_a_long_list(write):
    data, _, nodes = read(write(NUMBERED | {"nodes": "1.0\n0.0\n1.000e+00\n"}))
    assert nodes.tolist() == choose_nodes(["0,2," * 200], data.graph).tolist() == [0, 2]


def test_a_long_row_is_found_wherever_a_block_of_rows_begins(write, monkeypatch):
    monkeypatch.setattr(parser, "BLOCK_CELLS", 6)
    for line in range(1, 8):
        rows = ["1.5,2"] * 7
        rows[line - 1] += ",3"
        with pytest.raises(ValueError, match=f"line {line}: 3 cells"):
            read(write(NUMBERED | {"features": "\n".join(rows)}))


@pytest.mark.parametrize(("thousands", "decimal"), [",.", ".,", " ,", "'.", "\xa0,"])
def test_numbers_with_thousands_separators_have_their_values(write, thousands, decimal):
    values = (np.random.default_rng(0).normal(size=(3, 8)) * 10.0 ** np.arange(8)).round(2)
    marks = str.maketrans(",.", thousands + decimal)
    features = "\n".join(";".join(f"{value:,.2f}".translate(marks) for value in row) for row in values)
    assert np.array_equal(read(write(NUMBERED | {"features": features}))[0].features, values)


def test_a_file_past_a_limit_is_refused_before_it_is_parsed(write, monkeypatch):
    paths = write(NUMBERED | {"features": "1,2\n" * 40 + '"broken\n' * 20})
    monkeypatch.setattr(files, "MAX_ENTRIES", 100)
    with pytest.raises(ValueError, match="120 entries, and the limit is 100"):
        read(paths)
    with paths["features"].open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(ValueError, match="the limit is 2 GB"):
        read(paths)
