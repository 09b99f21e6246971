"""Which of uamp's files a Python file depends on, and a fingerprint of them all.

The Snakefile runs this file by its path, so it imports only the standard library.
"""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def fingerprint(files: Iterable[Path]) -> str:
    """A hash of the files' contents, which ignores their paths and dates."""
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def with_imports(file: Path) -> set[Path]:
    """`file`, and the files beside it or in uamp that it imports, directly or through others."""
    found, waiting = set(), [file]
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            waiting.extend(_imported_files(path) if path.suffix == ".py" else [])
    return found


@cache
def _imported_files(file: Path) -> list[Path]:
    files = []
    for name in _imported_names(ast.parse(file.read_bytes())):
        parts = _public_names().get(name, name).split(".")
        root = PACKAGE.parent if parts[0] == "uamp" else file.parent
        for depth in range(1, len(parts) + 1):
            place = root.joinpath(*parts[:depth])
            files += [path for path in (place / "__init__.py", place.with_suffix(".py")) if path.is_file()]
            files += place.glob("templates/*")
    return files


def _imported_names(node: ast.AST) -> Iterator[str]:
    """All imported names, also inside functions. A bare `import uamp` counts as every public name."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        for alias in node.names:
            yield from _public_names() if alias.name == "uamp" else [alias.name]
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imported_names(child)


@cache
def _public_names() -> dict[str, str]:
    """Map each public name to its module, which uamp imports only when the name is used."""
    lines = ast.parse((PACKAGE / "__init__.pyi").read_bytes()).body
    return {
        f"uamp.{alias.name}": f"uamp.{line.module}"
        for line in lines
        if isinstance(line, ast.ImportFrom)
        for alias in line.names
    }
