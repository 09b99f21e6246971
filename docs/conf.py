"""Sphinx's settings for the manual. index.md says how to build it."""

import argparse
import importlib.metadata
import os
from pathlib import Path
from textwrap import indent

from docutils import nodes
from pygments.lexers.special import TextLexer
from sphinx import addnodes
from sphinx.application import Sphinx

import uamp.cli.parser

project = html_title = "uamp"
release = importlib.metadata.version("uamp")
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinxarg.ext",
    "sphinx-mathjax-offline",
]
exclude_patterns = ["_build"]

html_theme = "furo"
html_show_copyright = html_copy_source = False

# Formulas and anchors are written as on GitHub.
myst_enable_extensions = ["dollarmath"]
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
smartquotes = False  # They would turn --flag into a dash.

# A name in backticks links to its entry, if it has one.
default_role = "py:obj"
# The annotations name internal types.
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"undoc-members": True}
toc_object_entries_show_parents = "hide"
napoleon_use_param = False


def commands() -> argparse.ArgumentParser:
    """The parser, with its examples marked up as code, and each flag's argument named in its help."""
    parser = uamp.cli.parser.root_parser()
    [choices] = [action.choices for action in parser._actions if action.dest == "command"]
    for command in choices.values():
        command.epilog = "Examples::\n\n" + indent(command.epilog.removeprefix("examples:\n"), "  ")
        for flag in command._actions:
            if flag.option_strings and flag.metavar:
                flag.help = f"``{flag.metavar}`` {flag.help}"
    parser.epilog = None
    return parser


def offer_outside_pages(app: Sphinx, page: nodes.document) -> None:
    """A link to a Markdown file outside docs/ becomes a download, like a link to any other file."""
    for link in list(page.findall(addnodes.pending_xref)):
        if link.get("refdomain") == "doc" and Path(link["reftarget"]).is_absolute():
            # Sphinx reads a path with a leading slash from docs/.
            target = "/" + os.path.relpath(f"{link['reftarget']}.md", app.srcdir)
            link.replace_self(addnodes.download_reference("", "", *link.children, reftarget=target))


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("doctree-read", offer_outside_pages, priority=400)  # Before the downloads are collected.
