"""The manual's examples."""

import contextlib
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, seasonal_series, toy

import harness
from harness.cli import main
from harness.contract.registry import METHODS
from harness.workspace.finding import init

BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"-?\d+\.?\d*")


def run_page(name, names):
    """Each block of Python, in one namespace: what it prints, and what the page says it does."""
    for code, said in BLOCK.findall((ROOT / name).read_text(encoding="utf-8")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, name, "exec"), names)
        yield printed.getvalue(), said


@pytest.mark.slow
def test_the_worked_examples_print_what_the_page_says(mirror):
    shutil.copytree(ROOT / "datasets", "datasets")
    for printed, said in run_page("docs/examples.md", {}):
        assert NUMBER.sub("", printed).split() == NUMBER.sub("", said).split()
        for ours, theirs in zip(NUMBER.findall(printed), NUMBER.findall(said), strict=True):
            # Another processor may tip a choice of model, and with it the last digit.
            assert abs(float(ours) - float(theirs)) <= 2.01 * 10.0 ** -len(theirs.partition(".")[2])


@pytest.mark.parametrize(
    "page", ["methods", "your-methods", "learning", "combinations", "training"]
)
def test_a_pages_python_runs_and_so_do_the_methods_it_defines(page, rng):
    y, other, x = (seasonal_series(rng, 60, 12) for _ in range(3))
    names = {"np": np, "harness": harness, "y": y, "other": other, "x": x, "future_x": x[:18]}
    with METHODS.capture() as defined:
        assert list(run_page(f"docs/{page}.md", names))
    if defined:
        assert harness.run(toy(), [method.function for method in defined], workers=0).ok


@pytest.mark.parametrize("page", ["runs", "papers", "combinations"])
def test_a_pages_commands_run(page, monkeypatch, capsys):
    """On 8 series, in the folders that the pages name."""
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr("signal.signal", lambda *handler: None)
    init(Path())
    folders = {"expanding": "m3", "fixed": "m3"} | {
        f"leaderboards/{d}": d for d in ("m1", "m3", "tourism")
    }
    for folder, data in folders.items():
        harness.run(data, ["ets", "theta"], limit=8, out=folder, workers=0)
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    commands = [
        shlex.split(line, comments=True) for line in re.findall("^harness (.*)", text, re.MULTILINE)
    ]
    assert commands
    for arguments in commands:
        small = ["--limit", "8", "--workers", "0"] * (arguments[0] == "run")
        assert main([*arguments, *small]) == 0, capsys.readouterr().err


def test_every_built_in_has_its_accuracy_published():
    page = (ROOT / "docs/accuracy.md").read_text(encoding="utf-8")
    assert [name for name in METHODS.built_in if not re.search(f"`{name}[`(]", page)] == []


def test_every_link_leads_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    for page in pages:
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            file = page.parent / target if target else page
            assert file.exists(), (page.name, target)
            if anchor:
                headings = re.findall("^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ], (page.name, anchor)
