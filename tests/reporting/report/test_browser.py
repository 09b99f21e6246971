"""The report in Chromium, with no network."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import uamp
from uamp.datasets.example import NOISE_STD, sensor_network

pytestmark = pytest.mark.browser
NAMES = [
    "</script><script>window.ran = 1</script>",
    '<img src=x onerror="window.ran = 1">',
    "<b>a</b> &amp; {{ 7 }}",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def problem():
    data, rng = sensor_network(), np.random.default_rng(0)
    model = uamp.GCN.from_weights([(rng.normal(size=(6, 8)), None), (rng.normal(size=(8, 3)), None)])
    return model, data.graph, data.features, uamp.IndependentNoise(NOISE_STD)


@pytest.fixture(scope="module")
def report(problem, tmp_path_factory):
    return uamp.report(*problem, tmp_path_factory.mktemp("page") / "report.html", sensor_network().labels)


@pytest.fixture
def open_page(browser):
    """Any error, and any request but the page's own, fails the test."""
    context, faults = browser.new_context(offline=True), []

    def opened(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert faults == []


def column(page, place):
    return page.locator(f"tbody td:nth-child({place})").all_inner_texts()


@pytest.mark.parametrize("width", [1200, 340])
def test_every_chart_is_drawn_and_the_page_fits_the_window(open_page, report, width):
    page = open_page(report, width)
    assert page.locator(".chart").count() == page.locator(".chart:has(.trace)").count() == 8
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert report.stat().st_size < 10e6


def test_the_table_sorts_searches_and_pages(open_page, report, problem):
    page = open_page(report)
    risks = [float(text.rstrip("%")) for text in column(page, 2)]
    assert risks == sorted(risks, reverse=True)
    page.get_by_role("button", name="Node", exact=True).click()
    page.get_by_role("button", name="Next").click()
    assert column(page, 1) == [f"S{k}" for k in range(10, 20)]
    for _ in range(2):
        page.get_by_role("button", name="Proved radius").click()
    largest = uamp.certify(*problem).radius.argmax()
    assert column(page, 1)[0] == f"S{largest}"
    page.get_by_label("Search").fill("s29")
    assert column(page, 1)[0] == "S29"
    assert page.inner_text("#range") == "1 to 10 of 11"
    page.locator("tbody tr").first.click()
    assert page.inner_text("#detail-title") == "Node S29"
    assert page.locator("#chart-around .textpoint").first.text_content() == "S29"


def test_the_keyboard_alone_reaches_sorts_and_chooses(open_page, report):
    page = open_page(report)
    press = page.keyboard.press
    press("Tab")
    page.keyboard.type("S1")
    for key in ["Tab", "Tab", "Tab", "Enter"]:
        press(key)
    assert page.locator("th[aria-sort=ascending]").inner_text() == "Node"
    for key in ["Tab"] * page.locator("th").count() + ["ArrowDown", "ArrowDown", "ArrowUp", "Space"]:
        press(key)
    assert page.inner_text("#detail-title") == "Node S10"
    assert page.evaluate("document.activeElement.textContent") == "S10"


def test_users_names_stay_text(open_page, problem, tmp_path):
    model, graph, *rest = problem
    graph = replace(graph, names=np.array([f"{NAMES[k % 3]} {k}" for k in range(graph.num_nodes)], object))
    options = {"nodes": [0, 1, 2], "class_names": NAMES, "feature_names": 2 * NAMES}
    page = open_page(uamp.report(model, graph, *rest, tmp_path / "names.html", **options), 340)
    assert sorted(column(page, 1)) == sorted(graph.names[:3])
    for button in page.locator("tbody button").all():
        button.click()
        assert page.inner_text("#detail-title") == f"Node {button.inner_text()}"
    assert NAMES[2] in [text.strip() for text in page.locator("#chart-outputs .ytick").all_text_contents()]
    assert page.evaluate("window.ran") is None
    assert page.locator("main img, main b, main script").count() == 0


@pytest.mark.parametrize("kind", ["regression", "edges", "no noise"])
def test_a_report_with_parts_left_out_shows_every_node(open_page, problem, tmp_path, kind):
    model, graph, features, noise = problem
    noise = {"edges": uamp.EdgeNoise(0.1), "no noise": uamp.IndependentNoise(0)}.get(kind, noise)
    model = replace(model, regression=kind == "regression")
    page = open_page(uamp.report(model, graph, features, noise, tmp_path / "parts.html", nodes=[0, 1, 2]))
    for row in page.locator("tbody tr").all():
        row.click()
        assert not {"undefined", "null", "NaN"} & set(page.inner_text("main").replace(".", " ").split())
    assert page.locator("#chart-outputs .point").count() == 3
