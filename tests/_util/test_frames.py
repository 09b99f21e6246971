import ast
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

import uamp
from oracle import random_case


def test_each_result_is_a_table_of_its_arrays_and_prints_in_a_few_lines():
    model, graph, features, noise = problem = random_case(0, convolutions=2, nodes=40).arguments
    nodes = np.arange(40)[::-1]
    moments, certificate = uamp.propagate(*problem, nodes=nodes), uamp.certify(*problem, nodes=nodes)
    found = uamp.attack(model, graph, features, nodes=nodes)
    np.testing.assert_allclose(moments.to_frame()["std_1"] ** 2, moments.node_cov[:, 1, 1], atol=1e-15)
    assert list(certificate.to_frame()) == ["node", "label", "radius"]
    assert found.to_frame()["radius"].tolist() == found.radius.tolist()
    for result, words in [
        (moments, "off by"),
        (certificate, "linear (proof)"),
        (found, "L2 norm"),
    ]:
        assert result.to_frame()["node"].tolist() == nodes.tolist()
        assert words in repr(result)
        assert len(repr(result).splitlines()) == 13
    ceiling = uamp.attack(model, graph, features, noise=noise, draws=20, nodes=[3])
    assert ceiling.to_frame()[["low", "high"]].to_numpy().tolist() == ceiling.interval.tolist()


def test_a_bound_is_one_row_with_what_it_derives():
    row = uamp.MarginBound(margin_loss=0.25, log_gap=0.0, margin=1.0, delta=0.05).to_frame()
    assert row[["bound", "vacuous", "delta"]].to_numpy().tolist() == [[1.25, True, 0.05]]


def test_a_notebook_gets_a_table_of_the_same_numbers_in_which_names_stay_text():
    model, graph, features, noise = random_case(0, convolutions=2, nodes=8).arguments
    certificate = replace(uamp.certify(model, graph, features, noise), method="<b>$x$")
    bound = uamp.MarginBound(margin_loss=0.25, log_gap=0.0, margin=1.0, delta=0.05)
    for result in certificate, bound:
        page, table = ElementTree.fromstring(result._repr_html_()), result.to_frame()
        assert [cell.text for cell in page.iter("th")] == list(table)
        cells = [float(ast.literal_eval(cell.text)) for cell in page.iter("td")]
        np.testing.assert_allclose(cells, table.to_numpy(float).ravel(), rtol=1e-3)
    assert ElementTree.fromstring(certificate._repr_html_())[0].text.startswith("Certificate by <b>$x$")
