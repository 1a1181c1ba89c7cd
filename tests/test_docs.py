"""The manual's examples."""

import contextlib
import io
import re
import shutil

from helpers import ROOT

BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
NUMBER = re.compile(r"-?\d+\.?\d*")


def run_page(name, **names):
    """Each block of Python, in one namespace: what it prints, and what the page says it does."""
    for code, said in BLOCK.findall((ROOT / name).read_text(encoding="utf-8")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(code, name, "exec"), names)
        yield printed.getvalue(), said


def test_the_worked_examples_print_what_the_page_says(mirror):
    shutil.copytree(ROOT / "datasets", "datasets")
    for printed, said in run_page("docs/examples.md"):
        assert NUMBER.sub("", printed).split() == NUMBER.sub("", said).split()
        for ours, theirs in zip(NUMBER.findall(printed), NUMBER.findall(said), strict=True):
            # Another processor may tip a choice of model, and with it the last digit.
            assert abs(float(ours) - float(theirs)) <= 2.01 * 10.0 ** -len(theirs.partition(".")[2])
