"""The report in Chromium, with no network."""

import csv
import re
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
FORMULAS = ["=1+1", '@a, "b" & 50% #c', "-7", "Zürich"]
STATIONS = [f"weather-station-{k}" for k in range(8)]
KINDS = ["classifier", "regression", "gat"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture(scope="module")
def problem():
    data, rng = sensor_network(), np.random.default_rng(0)
    model = uamp.GCN.from_weights([(rng.normal(size=(6, 8)), None), (rng.normal(size=(8, 3)), None)])
    return model, data.graph, data.features, uamp.IndependentNoise(NOISE_STD)


@pytest.fixture(scope="module")
def report(problem, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    return uamp.report(*problem, path, sensor_network().labels, deletions=0, seconds=np.inf)


@pytest.fixture(scope="module")
def wheel():
    """Node 0 is joined to all others, and each of those to the one opposite. Nodes 0 to 3 have odd names."""
    pairs = np.array(
        [*([0, k] for k in range(1, 7)), [1, 4], [2, 5], [3, 6], [6, 7], [7, 8], [7, 9], [7, 10]]
    )
    graph = uamp.Graph.from_edges(np.vstack([pairs, pairs[:, ::-1]]), 12)
    return replace(graph, names=np.array(FORMULAS + STATIONS, object)), np.random.default_rng(0).normal(
        size=(12, 3)
    )


@pytest.fixture(scope="module")
def pages(wheel, tmp_path_factory):
    """Each is written once, on first use."""
    (graph, features), rng = wheel, np.random.default_rng(1)
    gcn = uamp.GCN.from_weights([(rng.normal(size=(3, 4)), None), (rng.normal(size=(4, 3)), None)])
    folder, noise, written = tmp_path_factory.mktemp("pages"), uamp.IndependentNoise(0.1), {}

    def classifier():
        calibration = uamp.calibrate(gcn, graph, features, np.arange(12) % 3, noise, coverage=0.5)
        return gcn, {
            "class_names": NAMES,
            "feature_names": NAMES,
            "title": NAMES[0],
            "calibration": calibration,
        }

    def regression():
        model = replace(gcn, regression=True)
        outputs = model(graph, features)
        calibration = uamp.calibrate(model, graph, features, outputs + 0.1 * np.sin(outputs), coverage=0.5)
        limits = {
            "below": [np.median(outputs[:, 0]) - 0.2, -np.inf, -np.inf],
            "within": 0.02,
            "nodes": range(5),
        }
        return model, limits | {"class_names": ["=voltage", "angle", "flow"], "calibration": calibration}

    def gat():
        torch, nn = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
        torch.manual_seed(0)
        inputs = torch.tensor(features).float(), torch.tensor(graph.edges.T)
        return uamp.from_torch(nn.GATConv(3, 2).eval(), *inputs), {
            "delta": 0.4,
            "nodes": range(5),
            "deletions": 1,
        }

    def page_of(kind):
        if kind not in written:
            model, options = {"classifier": classifier, "regression": regression, "gat": gat}[kind]()
            path = folder / f"{kind}.html"
            written[kind] = uamp.report(model, graph, features, noise, path, seconds=np.inf, **options)
        return written[kind]

    return page_of


@pytest.fixture
def open_page(browser):
    """Any error, and any request but the page's own, fails the test."""
    context, faults = browser.new_context(offline=True), []
    context.set_default_timeout(120_000)  # A busy machine takes long over Plotly.

    def opened(path, link="", width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url)
        )
        page.goto(path.as_uri() + link)
        return page

    yield opened
    context.close()
    assert faults == []


def column(page, place):
    return page.locator(f"#nodes tbody td:nth-child({place})").all_inner_texts()


def wait_for_node(page, name):
    page.locator("#detail-title").get_by_text(f"Node {name}", exact=True).wait_for()


def check_every_row(page):
    for button in page.locator("#nodes tbody button").all()[:3]:
        button.dispatch_event("click")
        assert page.inner_text("#detail-title") == f"Node {button.inner_text()}"
        assert not re.search(r"\b(undefined|null|NaN|None|nan)\b", page.inner_text("main"))


def test_every_chart_is_drawn_and_the_keyboard_alone_sorts_and_chooses_in_a_narrow_window(open_page, report):
    page = open_page(report, width=340)
    assert page.locator(".chart").count() == page.locator(".chart:has(.trace)").count() == 8
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert report.stat().st_size < 10e6
    press = page.keyboard.press
    press("Tab")
    page.keyboard.type("S1")
    for key in ["Tab"] * 4 + ["Enter"]:
        press(key)
    assert page.locator("th[aria-sort=ascending]").inner_text() == "Node"
    for key in ["Tab"] * page.locator("th").count() + ["ArrowDown", "ArrowDown", "ArrowUp", "Space"]:
        press(key)
    assert page.inner_text("#detail-title") == "Node S10"
    assert page.evaluate("document.activeElement.textContent") == "S10"


def test_the_table_sorts_searches_and_pages(open_page, report, problem):
    page = open_page(report)
    assert page.evaluate("document.documentElement.scrollWidth") <= 1200
    risks = [float(text.rstrip("%")) for text in column(page, 2)]
    assert risks == sorted(risks, reverse=True)
    page.click("th[data-key=name]")
    page.get_by_role("button", name="Next").click()
    assert column(page, 1) == [f"S{k}" for k in range(10, 20)]
    page.click("th[data-key=name]")
    page.get_by_label("Search").fill("s29")
    assert column(page, 1) == [f"S{k}" for k in range(299, 289, -1)]
    page.keyboard.press("Enter")
    assert (page.inner_text("#detail-title"), page.inner_text("#range")) == ("Node S29", "11 to 11 of 11")
    assert page.locator("#chart-around .textpoint").first.text_content() == "S29"
    page.get_by_label("Search").fill("")
    for _ in range(2):
        page.get_by_role("button", name="Proved radius").click()
    assert column(page, 1)[0] == f"S{uamp.certify(*problem).radius.argmax()}"


@pytest.mark.parametrize("kind", KINDS)
def test_a_link_opens_a_node_the_history_steps_back_and_the_page_downloads_and_prints(open_page, pages, kind):
    page = open_page(pages(kind), "#node==1+1")
    assert page.inner_text("#detail-title") == "Node =1+1"
    assert page.get_by_role("button", name="Back").is_disabled()
    page.locator("#steps").get_by_role("button", name=FORMULAS[1]).click()
    assert page.inner_text("#detail-title") == f"Node {FORMULAS[1]}"
    page.get_by_role("button", name="Back").click()
    wait_for_node(page, "=1+1")
    page.go_forward()
    wait_for_node(page, FORMULAS[1])
    check_every_row(page)

    page.get_by_label("Search").fill("zürich")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["Number"]))
    assert [row["Node"] for row in rows[:4]] == ["'=1+1", '\'@a, "b" & 50% #c', "-7", "Zürich"]
    assert len(rows) == {"classifier": 12}.get(kind, 5)
    radius = {"gat": "Certified radius"}.get(kind, "Proved radius")
    assert all(float(row[radius]) <= float(row["Attack"]) for row in rows)
    if kind == "regression":
        ends = [
            [float(row[f"'=voltage{part}"]) for part in (" range low", "", " range high")] for row in rows
        ]
        assert (np.diff(ends) > 0).all()
    assert ("99% confidence" in page.inner_text("#summary")) == (kind == "gat")

    # Printing narrows the page to the paper, and does not draw the charts again.
    page.emulate_media(media="print")
    cut = page.evaluate("""() => {
        const main = document.querySelector("main");
        main.style.width = "18cm";
        const right = (part) => part.getBoundingClientRect().right;
        const parts = [...document.querySelectorAll("svg.main-svg, .nsewdrag, .xtick, .legend, table")];
        return parts.filter((part) => right(part) > right(part.closest("figure") ?? main) + 1).length;
    }""")
    assert cut == 0
    assert page.get_by_label("Search").is_hidden()


def test_names_stay_text_and_apart_and_only_a_nodes_own_edges_touch_it(open_page, pages):
    page = open_page(pages("classifier"), "#node=nowhere")
    assert "no node “nowhere”" in page.inner_text("#missing")
    assert page.inner_text("h1") == NAMES[0]
    assert NAMES[2] in [text.strip() for text in page.locator("#chart-outputs .ytick").all_text_contents()]
    page.evaluate("location.hash = 'node==1+1'")
    wait_for_node(page, "=1+1")
    labels = page.locator("#chart-around .textpoint").all_text_contents()
    assert len(set(labels)) == len(labels) >= 7
    others = page.evaluate("document.getElementById('chart-around').data[0]")
    assert np.nanmin(np.hypot(np.array(others["x"], float), np.array(others["y"], float))) > 0.25
    assert page.evaluate("window.ran") is None
    assert page.locator("main img, main b, main script").count() == 0


def test_a_notebook_shows_the_page_inline(open_page, pages, tmp_path):
    path = pages("classifier")
    assert path.parent._repr_html_() is None
    (notebook := tmp_path / "notebook.html").write_text(
        f'<meta charset="utf-8">{path._repr_html_()}', "utf-8"
    )
    page = open_page(notebook).frame_locator("iframe")
    first, second = column(page, 1)[:2]
    page.locator("#nodes tbody button").nth(1).click()
    wait_for_node(page, second)
    page.get_by_role("button", name="Back").click()
    wait_for_node(page, first)


@pytest.mark.parametrize("kind", ["regression", "edges", "no noise"])
def test_a_report_with_parts_left_out_shows_every_node(open_page, problem, tmp_path, kind):
    model, graph, features, noise = problem
    noise = {"edges": uamp.EdgeNoise(0.1), "no noise": uamp.IndependentNoise(0)}.get(kind, noise)
    model = replace(model, regression=kind == "regression")
    options = {"nodes": [0, 1], "delta": 0.5, "seconds": np.inf}
    page = open_page(uamp.report(model, graph, features, noise, tmp_path / "parts.html", **options))
    check_every_row(page)
    assert page.locator("#chart-outputs .point").count() == (1 if model.regression else 3)
