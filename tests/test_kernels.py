"""How the kernels are compiled and cached. Each test needs a fresh process."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ROOT, command, seasonal_series
from numpy.testing import assert_array_equal

import harness

# Between them, these methods call every module of kernels.
METHODS = ["ets", "arima", "theta", "dotm", "stl_ets", "bagged_ets(members=4)", "boost", "naive2"]
# The odd length makes the solver read its padding.
Y = seasonal_series(np.random.default_rng(0), 61, 4)

FORECAST = """
import json, sys
import harness
y, methods = json.load(sys.stdin)
print(json.dumps([harness.forecast(method, y, 6, 4).tolist() for method in methods]))
"""
EXTEND = """
import numpy as np
from harness import kernels, loading
loading.announce = print
print(kernels.autoregression.extend(np.array([0.5]), np.array([8.0]), np.zeros(3)))
"""


def python(source, stdin="", **environment):
    done = subprocess.run(
        [sys.executable, "-c", source],
        input=stdin,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def copy_package(folder):
    """Copy the package without its prebuilt kernels. `python -c` imports it from that folder."""
    ignore = shutil.ignore_patterns("prebuilt")
    return shutil.copytree(ROOT / "harness", folder / "harness", ignore=ignore)


def assert_usual_forecasts(methods, prelude="", **environment):
    usual = [harness.forecast(method, Y, 6, 4) for method in methods]
    printed = python(prelude + FORECAST, json.dumps([Y.tolist(), methods]), **environment)
    assert_array_equal(json.loads(printed), usual)


def test_disabling_the_jit_changes_no_forecast():
    assert_usual_forecasts(METHODS, NUMBA_DISABLE_JIT="1")


def test_kernels_compile_from_an_empty_cache_under_numbas_debugging_settings(workspace):
    copy_package(workspace)
    settings = {"NUMBA_DISABLE_JIT": "1", "NUMBA_BOUNDSCHECK": "1"}
    assert_usual_forecasts(["ets"], HARNESS_CACHE=str(workspace), **settings)


def test_the_jit_can_be_disabled_after_numba_is_imported(workspace):
    copy_package(workspace)
    prelude = "import numba, os; os.environ['NUMBA_DISABLE_JIT'] = '1'"
    assert_usual_forecasts(["naive2"], prelude, HARNESS_CACHE=str(workspace))


@pytest.mark.parametrize("workers", [0, 1])
def test_disabling_the_jit_changes_no_run(workers):
    usual = harness.run("m3/quarterly", ["ets", "theta"], limit=6, workers=0, out="usual")
    arguments = ("m3/quarterly", "-m", "ets", "-m", "theta", "--limit", 6, "--workers", workers)
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    done = command("run", *arguments, "--out", "disabled", env=environment)
    assert done.returncode == 0, done.stderr
    assert harness.load("disabled").forecasts.equals(usual.forecasts)


def test_the_jit_stays_disabled_for_the_users_own_functions():
    source = EXTEND + "import numba; print(type(numba.njit(lambda: 1)).__name__)"
    assert python(source, NUMBA_DISABLE_JIT="1").endswith("[4. 2. 1.]\nfunction\n")


def test_an_edit_to_any_kernel_file_invalidates_the_cache(workspace):
    copy_package(workspace)
    cache = str(workspace / "cache")
    assert "compiling" in python(EXTEND, HARNESS_CACHE=cache)
    assert "compiling" not in python(EXTEND, HARNESS_CACHE=cache)
    with (workspace / "harness/kernels/ets/model.py").open("a") as file:
        file.write("# An edit.\n")
    assert "compiling" in python(EXTEND, HARNESS_CACHE=cache)


def test_only_one_of_several_processes_compiles(workspace):
    copy_package(workspace)

    def extend(_):
        return python(EXTEND, HARNESS_CACHE=str(workspace))

    with ThreadPoolExecutor(3) as pool:
        printed = list(pool.map(extend, range(3)))
    assert sum("compiling" in text for text in printed) == 1
    assert all(text.endswith("[4. 2. 1.]\n") for text in printed)


def test_the_users_own_functions_keep_their_cache_settings(workspace):
    (workspace / "mine.py").write_text("import numba\none = numba.njit(cache=True)(lambda: 1)\n")
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": "InTreeCacheLocator", "HARNESS_CACHE": "cache"}
    python(EXTEND + "import mine; mine.one()", **settings)
    assert len(list(workspace.glob("__pycache__/mine.*.nbc"))) == 1
    assert [file.name[:15] for file in workspace.glob("cache/**/*.nbc")] == ["autoregression."]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Build a wheel with one small kernel module, and one that fails to compile."""
    project = tmp_path_factory.mktemp("project")
    kernels = copy_package(project) / "kernels"
    for file in kernels.rglob("*.py"):
        if file.parent != kernels or file.stem not in ("__init__", "jit", "autoregression"):
            file.unlink()
    (kernels / "broken.py").write_text(
        "from harness.kernels.jit import kernel\nkernel('()')(lambda: undefined)\n"
    )
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, project)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    python(f"import os; os.chdir({str(project)!r}); {build}")
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as archive:
        yield archive


def test_prebuilt_kernels_are_used_and_left_unchanged(wheel, workspace):
    wheel.extractall(workspace)
    before = {path: path.stat().st_mtime_ns for path in workspace.glob("**/prebuilt/**")}
    assert python(EXTEND, HARNESS_CACHE="cache") == "loading\nready\n[4. 2. 1.]\n"
    assert before == {path: path.stat().st_mtime_ns for path in workspace.glob("**/prebuilt/**")}


@pytest.mark.parametrize(
    "change",
    [
        "open('harness/kernels/broken.py', 'w').close()",
        "import numpy; numpy.__version__ += '1'",
        "import sys; sys.version += ' '",
        "import os; os.environ['NUMBA_CPU_NAME'] = 'generic'",
    ],
    ids=["source", "library", "python", "processor"],
)
def test_prebuilt_kernels_are_not_used_after_a_change(wheel, workspace, change):
    wheel.extractall(workspace)
    assert "compiling" in python(change + EXTEND, HARNESS_CACHE="cache")
    assert python(change + EXTEND, HARNESS_CACHE="cache") == "loading\nready\n[4. 2. 1.]\n"
