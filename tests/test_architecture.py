"""Imports run one way."""

import ast

from helpers import ROOT

# Each part of the package may import only those on earlier lines.
LAYERS = [
    {"errors", "loading", "threads"},
    {"arrays", "files", "registry"},
    {"kernels", "data"},
    {"contract"},
    {"methods"},
    {"engine"},
    {"scoring"},
    {"stats", "workspace"},
    {"report", "single", "update"},
    {"results"},
    {"api"},
    {"studies"},
    {"cli"},
    {"__init__", "__main__"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imported_parts(file):
    """Imports inside functions count too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                root, _, rest = (prefix + alias.name).partition(".")
                if root == "harness" and rest != "__version__":
                    # The bare package stands for its interface.
                    yield (rest.partition(".")[0] or "api")


def test_no_part_imports_its_own_layer_or_a_later_one():
    package, upward, count = ROOT / "harness", [], 0
    for file in package.rglob("*.py"):
        own = file.relative_to(package).parts[0].removesuffix(".py")
        for part in set(imported_parts(file)) - {own}:
            count += 1
            if DEPTH[part] >= DEPTH[own] or (own, part) == ("methods", "data"):
                upward.append(f"{file.relative_to(package)} imports {part}")
    assert count > 100
    assert upward == []
