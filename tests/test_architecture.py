"""Imports run one way."""

import ast
import graphlib

from helpers import ROOT

# Each part of the package may import only those on earlier lines.
LAYERS = [
    {"errors", "loading", "threads"},
    {"arrays", "files", "registry"},
    {"kernels", "data"},
    {"contract"},
    {"methods", "store"},
    {"scoring"},
    {"stats", "workspace"},
    {"engine", "report"},
    {"runs"},
    {"suites"},
    {"api"},
    {"studies"},
    {"cli"},
    {"__init__", "__main__"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imported_names(file, package="harness"):
    """Lazy imports, and those inside functions, count too."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (
                n for n in names if package in (None, n.split(".")[0]) and "__version__" not in n
            )


def imported_parts(file):
    """The bare package stands for its interface."""
    return ([*name.split("."), "api"][1] for name in imported_names(file))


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


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "harness").rglob("*.py")
    }
    graph = {
        module: {n if n in files else n.rpartition(".")[0] for n in imported_names(file)}
        for module, file in files.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(files)
