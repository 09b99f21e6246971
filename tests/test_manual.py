"""Every example in the manual and in --help runs. The workflow's take up to an hour, and are planned."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import uamp
from uamp.cli.main import main
from uamp.cli.parser import EXAMPLES, all_flags

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/start/tutorial.md"


def blocks(page):
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        yield shlex.split(line.removeprefix("python3 run.py "), comments=True)


def is_workflow(words):
    return words[0] == "snakemake" or words[:2] == ["uamp", "reproduce"]


def follow(page, **names):
    for language, file, text in blocks(page):
        if language == "python":
            exec(text, names)
        elif language == "csv":
            Path(file).write_text(text)
        elif language == "sh":
            for words in commands(text):
                if words[0] == "uamp" and not is_workflow(words):
                    main(words[1:])
    return names


@pytest.fixture
def tutorial(tmp_path, monkeypatch):
    pytest.importorskip("torch_geometric")
    monkeypatch.chdir(tmp_path)
    return follow(TUTORIAL)


def test_the_tutorial_ends_in_two_plots_and_the_other_pages_go_on_from_its_files(tutorial):
    assert all(Path(name).read_bytes().startswith(b"\x89PNG") for name in ("logits.png", "radii.png"))
    for page in ("README.md", "docs/tasks/commands.md"):
        follow(ROOT / page, **tutorial)
    for command in ("propagate", "certify", "train"):
        for example in EXAMPLES[command]:
            main([command, *next(commands(example))])


@pytest.mark.parametrize("name", ["library.md", "files.md"])
def test_a_page_that_stands_alone_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(ROOT / "docs" / name)
    assert Path("model.safetensors").exists()


def test_the_architectures_examples_run_and_the_files_that_it_names_exist():
    page = ROOT / "docs/reference/architecture.md"
    follow(page)
    named = re.findall(r"[`>](\w+/[\w/]+\.py)", page.read_text() + page.with_suffix(".svg").read_text())
    assert len(named) > 10
    assert [file for file in named if not (ROOT / "src/uamp" / file).exists()] == []


def test_no_other_page_has_examples_that_would_go_unrun():
    runnable = {
        page.name
        for page in PAGES
        for kind, _, text in blocks(page)
        if kind == "python" or re.search("^uamp", text, re.MULTILINE)
    }
    assert runnable == {
        "README.md",
        "tutorial.md",
        "commands.md",
        "library.md",
        "files.md",
        "architecture.md",
    }


@pytest.mark.slow
def test_the_workflows_examples_can_be_planned(tmp_path):
    texts = [text for page in PAGES for kind, _, text in blocks(page) if kind == "sh"]
    texts += [f"uamp reproduce {example}" for example in EXAMPLES["reproduce"]]
    calls = {
        tuple(words[1 + (words[0] == "uamp") :])
        for text in texts
        for words in commands(text)
        if is_workflow(words)
    }
    assert len(calls) > 8
    (tmp_path / "profiles").symlink_to(ROOT / "profiles")
    # A report needs a finished run, and has a test of its own.
    for words in sorted(call for call in calls if "--report" not in call):
        command = [sys.executable, "-m", "uamp", "reproduce", "--dry-run", *words]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


def test_every_public_name_and_flag_is_documented():
    library = (ROOT / "docs/reference/library.md").read_text()
    assert [name for name in uamp.__all__ if f"`{getattr(uamp, name).__name__}" not in library] == []
    flags = set(
        re.findall(
            r"--[\w-]+",
            "".join((ROOT / f"docs/{page}.md").read_text() for page in ("commands", "files", "models")),
        )
    )
    assert all_flags() - flags == {"-h", "-c", "-k"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
