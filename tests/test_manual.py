"""Every example in the manual and in --help runs. The workflow's take up to an hour, and are planned."""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import uamp
from uamp.cli.command_flags import EXAMPLES
from uamp.cli.main import main
from uamp.cli.parser import all_flags

ROOT = Path(__file__).parents[1]
PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if not page.is_relative_to(ROOT / "docs/_build")
]
TUTORIAL = "docs/start/tutorial.md"
# These run as pasted into an empty folder. All other pages go on from the tutorial's files and variables.
STANDING_ALONE = [
    "README.md",
    "docs/start/install.md",
    "docs/start/grid.md",
    "docs/tasks/files.md",
    "docs/tasks/library.md",
    "docs/tasks/limits.md",
    "CONTRIBUTING.md",
]
FENCE = re.compile(r"^```(\S*) ?(\S*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return FENCE.findall((ROOT / page).read_text())


def prose(path):
    return FENCE.sub("", path.read_text())


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        if words := shlex.split(line.removeprefix("python3 run.py "), comments=True):
            yield words


def is_workflow(words):
    return words[0] == "snakemake" or words[:2] == ["uamp", "reproduce"]


def calls(text):
    return [words[1:] for words in commands(text) if words[0] == "uamp" and not is_workflow(words)]


def has_examples(page):
    return any(
        language == "python" or (language == "sh" and calls(text)) for language, _, text in blocks(page)
    )


def follow(page, **names):
    for language, file, text in blocks(page):
        if language == "python":
            if "torch" in text:
                pytest.importorskip("torch_geometric")
            exec(text, names)
        elif language == "csv" and file:
            Path(file).write_text(text)
        elif language == "sh":
            for words in calls(text):
                main(words)
    return names


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("tutorial")):
        return folder, follow(TUTORIAL)


@pytest.fixture
def after_tutorial(tutorial, tmp_path, monkeypatch):
    """The tutorial's variables, in a copy of its folder."""
    folder, names = tutorial
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    return names


def test_the_tutorial_ends_in_a_report_and_two_plots(after_tutorial):
    assert "<table" in Path("report.html").read_text(encoding="utf-8")
    assert all(Path(name).read_bytes().startswith(b"\x89PNG") for name in ("logits.png", "radii.png"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if has_examples(page) and page not in (TUTORIAL, *STANDING_ALONE)]
)
def test_a_page_goes_on_from_the_tutorial(page, after_tutorial):
    follow(page, **after_tutorial)


@pytest.mark.parametrize("page", STANDING_ALONE)
def test_a_page_that_stands_alone_runs(page, tmp_path, monkeypatch):
    assert has_examples(page)
    monkeypatch.chdir(tmp_path)
    follow(page)


def test_the_examples_in_help_run_in_their_order(after_tutorial):
    Path("graphs.g6").write_text("EhEG\nEwCW\n")
    for command, examples in EXAMPLES.items():
        for example in examples if command != "reproduce" else []:
            main([command, *next(commands(example))])


@pytest.mark.parametrize("page", PAGES)
def test_no_example_is_in_a_block_that_would_go_unrun(page):
    assert {language for language, _, _ in blocks(page)} <= {
        *("python", "sh", "csv", "yaml", "text", "math", "bibtex"),
        *("{eval-rst}", "{toctree}"),
    }


@pytest.mark.slow
def test_the_workflows_examples_can_be_planned(tmp_path):
    texts = [text for page in PAGES for kind, _, text in blocks(page) if kind == "sh"]
    texts += [f"uamp reproduce {example}" for example in EXAMPLES["reproduce"]]
    runs = {
        tuple(words[1 + (words[0] == "uamp") :])
        for text in texts
        for words in commands(text)
        if is_workflow(words)
    }
    assert len(runs) > 8
    (tmp_path / "profiles").symlink_to(ROOT / "profiles")
    (tmp_path / "config.yaml").write_text("datasets: [cora]")  # Another test plans the whole run.
    # A report needs a finished run, and has a test of its own.
    for words in sorted(run for run in runs if "--report" not in run):
        command = [sys.executable, "-m", "uamp", "reproduce", "--dry-run", *words]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "CONTRIBUTING.md").read_text() + (ROOT / "docs/architecture.svg").read_text()
    named = re.findall(r"[`>](\w+/[\w/]+\.py)", text)
    assert len(named) > 10
    assert [file for file in named if not (ROOT / "src/uamp" / file).exists()] == []


def test_the_reference_lists_exactly_the_public_names():
    page = (ROOT / "docs/reference/library.md").read_text()
    assert sorted(re.findall(r"^\.\. auto\w+:: uamp\.(\w+)", page, re.MULTILINE)) == sorted(uamp.__all__)


@pytest.mark.slow
def test_the_site_builds_with_every_public_name_and_flag(tmp_path):
    pytest.importorskip("sphinx", reason="needs docs/requirements.txt")
    from bs4 import BeautifulSoup

    build = [sys.executable, "-m", "sphinx", "--fail-on-warning", "--quiet", ROOT / "docs", tmp_path]
    result = subprocess.run(build, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    library, flags = (
        BeautifulSoup((tmp_path / f"reference/{page}.html").read_bytes(), "html.parser")
        for page in ("library", "commands")
    )
    entries = {term["id"]: term.find_next_sibling("dd").text.strip() for term in library.select("dt.sig[id]")}
    assert {f"uamp.{name}" for name in uamp.__all__} <= entries.keys()
    assert [name for name, text in entries.items() if not text] == []
    listed = {flag for key in flags.select("kbd") for flag in re.findall(r"[\w-]+", key.text)}
    assert all_flags() - listed == {"-h", "--help"}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", prose(ROOT / page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
