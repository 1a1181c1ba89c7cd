"""The ways in: the command, a script, a notebook; and that they all give the same numbers."""

import io
import os
import random
import re
import shutil
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, command, toy, write
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import harness
from harness.contract.registry import STANDARD

SCRIPT = """
import numpy as np
import harness

print("started")
LEVEL = 7.0

@harness.method
def flat(y, horizon, period):
    return np.full(horizon, LEVEL)

run = harness.run("m3/other", [flat, "naive"], workers=2)
print(run.forecasts.query("method == 'flat'").forecast.agg(["count", "mean"]).tolist())
"""


def test_forecasts_are_identical_for_any_number_of_workers(m3):
    def careless(y, horizon, period, rng):
        return rng.normal(size=horizon) + np.random.rand() + random.random()  # noqa: NPY002

    runs = [
        harness.run("m3", ["standard", careless], limit=200, workers=n, out=str(n))
        for n in (0, 1, 2)
    ]
    for other in runs[1:]:
        assert_frame_equal(other.forecasts, runs[0].forecasts, check_exact=True)
        assert_frame_equal(other.scores, runs[0].scores, check_exact=True)
    forecasts = runs[0].forecasts
    assert forecasts.query("method == 'careless'").forecast.is_unique
    assert_array_equal(
        harness.forecast("bagged_ets", m3["N1402"].x, 18, 12, unique_id="N1402"),
        forecasts.query("method == 'bagged_ets' and unique_id == 'N1402'").forecast,
    )


def test_a_script_needs_no_main_guard():
    done = subprocess.run(
        [sys.executable, write("script.py", SCRIPT)], capture_output=True, text=True, timeout=120
    )
    assert done.stdout.splitlines() == ["started", "[1392.0, 7.0]"], done.stderr
    assert len(done.stderr.splitlines()) == 2, done.stderr


def test_a_notebook_can_define_and_redefine_a_method():
    cells = [SCRIPT, SCRIPT.replace("7.0", "8.0").replace("workers=2", "workers=2, resume=True")]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.execute(notebook, timeout=120)
    printed = [
        "".join(o.text for o in cell.outputs if o.name == "stdout") for cell in notebook.cells
    ]
    assert printed == ["started\n[1392.0, 7.0]\n", "started\n[1392.0, 8.0]\n"]


def test_help_imports_nothing_heavy():
    done = command("--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert "argparse" in imported
    assert not imported & {"numba", "pandas", "dask", "distributed", "numpy"}


def test_init_run_and_show():
    assert command("init").returncode == 0
    shutil.copytree(ROOT / "submissions", "submissions", dirs_exist_ok=True)
    ran = command("run", "m3", "--limit", 24)
    assert ran.returncode == 0, ran.stderr
    assert "Local Dask cluster" in ran.stderr
    assert command("show", "leaderboards/m3-limit24").stdout == ran.stdout
    shown = command("show", "leaderboards/m3-limit24", "--format", "csv").stdout
    table = pd.read_csv(io.StringIO(shown))
    assert set(table.method) >= {*STANDARD, "my_drift", "ets_theta", "seasonal_median"}
    assert_allclose(table.mase, harness.load("leaderboards/m3-limit24").leaderboard.mase, 1e-13)
    for kind, name in [
        ("methods", "my_drift"),
        ("datasets", "tourism/yearly"),
        ("metrics", "rmsse"),
    ]:
        assert re.search(f"^{name} ", command("list", kind).stdout, re.MULTILINE)


def test_the_readmes_method_runs():
    source = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    run = harness.run("m3/yearly", [write("mine.py", source), "drift"], workers=0)
    assert run.leaderboard.mase.to_numpy() == pytest.approx(run.leaderboard.mase[0])


def test_kernels_compile_once_and_the_progress_says_so(workspace):
    # The prebuilt kernels are for the real processor, so naming another makes numba compile.
    settings = {"HARNESS_CACHE": str(workspace / "cache"), "NUMBA_CPU_NAME": "generic"}
    environment = {**os.environ, **settings}
    arguments = ("run", "m3/quarterly", "-m", "naive2", "--overwrite", "--workers", 2)
    cold = command(*arguments, env={**environment, "NUMBA_DEBUG_CACHE": "0"})
    compiled = {path: path.stat().st_mtime_ns for path in workspace.rglob("*.nbi")}
    warm = command(*arguments, env=environment)
    assert cold.stderr.count("Compiling") == 1
    assert "Compiling" not in warm.stderr
    assert len(compiled) == 1
    assert compiled == {path: path.stat().st_mtime_ns for path in workspace.rglob("*.nbi")}


def test_a_submission_that_does_not_import_is_reported_and_the_rest_run():
    write("submissions/broken.py", "import numpy\nimport no_such_module")
    done = command("run", "m3", "--limit", 4, "--workers", 0)
    assert done.returncode == 1
    assert "broken.py does not import, line 2: ModuleNotFoundError" in done.stderr
    assert "theta" in done.stdout
    assert command("run", "m3", "-m", "submissions/broken.py").returncode == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "m3/montly"], "Did you mean 'm3/monthly'?"),
        (["run", "m3", "-m", "ets(model='XYZ')"], "Cannot read the ETS model"),
        (["run", "m3", "-m", "missing.py"], "There is no file missing.py"),
        (["run", "m3", "-m", "a.py", "-m", "b.py"], "Two functions are named 'twin'"),
        (["run", "m3", "--metrics", "smap"], "Did you mean 'smape'?"),
        (["run", "m3", "--horizon", "500"], "Give a shorter --horizon"),
        (["run", "m3", "--limit", "0"], "limit must be a whole number"),
        (["run", "m3", "--workers", "0", "--timeout", "1"], "Drop --timeout or --workers 0"),
        (["run", "m3", "--out", "a.py"], "Cannot write the run to a.py"),
        (["show", "."], "is not a run folder"),
    ],
)
def test_a_refusal_is_a_message_and_status_2(arguments, message):
    for name in ("a.py", "b.py"):
        write(name, "import harness\n@harness.method\ndef twin(y, horizon, period): return y")
    done = command(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_method_must_have_a_name_of_its_own_and_the_right_arguments():
    def short(y, horizon): ...
    def needy(y, horizon, period, k): ...

    refusals = [
        (short, "first three"),
        (needy, "needs a value for 'k'"),
        (lambda y, h, m: y, "Use `def`"),
    ]
    for function, message in refusals:
        with pytest.raises(harness.HarnessError, match=message):
            harness.run(toy(), function)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rnu m3", "maybe you meant 'run'?"),
        ("run m3 --limt 3", "Did you mean '--limit'?"),
        ("show x --format latx", "maybe you meant 'latex'?"),
        ("show toy", "Did you mean 'leaderboards/toy'?"),
        ("show leaderboards/toy --group yerly", "Did you mean 'yearly'?"),
        ("run m3 -m plain", "submissions/plain.py registers no method"),
        ("run m3 -m plian.py", "Did you mean submissions/plain.py?"),
        ("run m3 -m m3:THETA", "--entrants"),
    ],
)
def test_a_slip_gets_the_right_name(arguments, message):
    write("submissions/plain.py", "def plain(y, horizon, period): return y")
    harness.run(toy(), "naive", workers=0)
    done = command(*arguments.split())
    assert done.returncode == 2
    assert message in done.stderr


def test_one_group_and_a_short_name_make_one_table():
    run = harness.run(toy(), ["ar(order=1)", "naive"], workers=0)
    latex = run.show(methods=["ar", "naive"], group="yearly", format="latex")
    assert latex.count(r"\begin{table}") == 1
    assert "ar(order=1)" in latex
    assert latex.index("not significantly worse") < latex.index(r"\end{table}")
