"""Every way to call a method gives the same numbers, and stored ones last only while they hold."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, HARNESS, ROOT, panel_of, toy, toy_series, write
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from test_architecture import imported_names

import harness
from harness.workspace import identity


def line(y, horizon, period):
    return y[-1] + (y[-1] - y[0]) / (len(y) - 1) * np.arange(1, horizon + 1)


def lines(series, horizon, period):
    return [line(y, horizon, period) for y in series]


def passed_on(y, horizon, period, members):
    return members.forecasts[0]


KINDS = [
    *("ar", "drift", "var", "bvar", "factor", "pooled_regression"),
    *(
        "conformal(method='drift')",
        "bagged(method='drift')",
        "combination(methods=['drift', 'ar'])",
    ),
]


@pytest.mark.parametrize("n_late", [1, 8])
def test_all_kinds_of_method_forecast_across_trailing_gaps(n_late, rng):
    """The last value seen is 156, six are missing, and so the next is 170."""
    series = [50 + 2.0 * np.arange(63) + rng.normal(0, 0.2, 63) for _ in range(8)]
    for y in series[:n_late]:
        y[54:60] = np.nan
    own = [
        line,
        harness.method(lines, panel=True),
        harness.method(lines, batch=True, name="batched"),
        harness.method(passed_on, members=["drift"]),
    ]
    run = harness.run(panel_of(("g", 3, 1, series)), [*KINDS, *own], workers=0)
    first = run.forecasts.query("step == 1")
    assert len(first) == 8 * (len(KINDS) + len(own))
    # Noise moves a forecast by about 1; losing the gap moves it by 12 or more.
    assert first[(first.forecast - 170).abs() > 3].method.tolist() == []


def noisy(y, horizon, period, rng):
    return y[-1] + rng.normal(size=horizon) + np.random.normal()  # noqa: NPY002


def weighted(y, horizon, period, members):
    return members.forecasts.mean(axis=0) + np.nanmean(members.errors)


@pytest.mark.parametrize("window", [None, 24])
def test_forecast_repeats_a_runs_numbers(window):
    harness.method(noisy)
    harness.method(weighted, members=["noisy", "bagged_ets(members=3)"], backtests=2)
    methods = [
        *("noisy", "weighted", "bagged_ets(members=5)", "bagged(members=4, method='noisy')"),
        *("combination(methods=['bagged_ets(members=5)'])", "conformal(method='noisy')"),
    ]
    series = toy_series(3, 4)
    series[1][[20, 25, 26]] = np.nan
    options = {"seed": 3, "window": window, "quantiles": [0.1, 0.9]}
    run = harness.run(panel_of(("g", 2, 4, series)), methods, origins=2, workers=1, **options)
    assert run.ok
    for (method, name, origin), stored in run.forecasts.groupby(["method", "unique_id", "origin"]):
        y = series[int(name[1:])][:origin]
        alone = harness.forecast(method, y, 2, 4, unique_id=name, **options)
        assert_array_equal(alone.point, stored.forecast, method)
        if alone.quantiles is not None:
            assert_array_equal(alone.quantiles, stored[["q0.1", "q0.9"]], method)


def install(name, version, text=""):
    shutil.rmtree(f"site-packages/{name}-0.dist-info", ignore_errors=True)
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{text}"
    write(f"site-packages/{name}-0.dist-info/METADATA", metadata)


def said_by_a_run(*methods):
    arguments = ["run", "m3/other", "--limit", "2", "--workers", "0", "--resume"]
    done = subprocess.run(
        [*HARNESS, *arguments, *(f"-m{method}" for method in methods)],
        env={**os.environ, "PYTHONPATH": str(Path("site-packages").absolute())},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_forecasts_are_made_again_after_a_change_to_the_code_that_shapes_them():
    shutil.copytree(ROOT / "harness", "site-packages/harness")
    said_by_a_run("drift")
    for file, shapes in [("report/tables", 0), ("engine/cutting", 1), ("data/visibility", 1)]:
        with Path(f"site-packages/harness/{file}.py").open("a") as code:
            code.write("# edited\n")
        assert ("Running drift again: its code" in said_by_a_run("drift")) == shapes


def test_forecasts_are_made_again_after_a_change_to_a_librarys_version():
    write("site-packages/model.py", "K = 1")
    install("model", "1.0", "Requires-Dist: core>=1")
    install("core", "1.0")
    write("mine.py", "import harness, model\n@harness.method\ndef mine(y, h, m): return [1] * h")
    said_by_a_run("mine.py", "drift")
    assert "Reusing the stored forecasts of mine, drift" in said_by_a_run("mine.py", "drift")

    install("core", "2.0")
    said = said_by_a_run("mine.py", "drift")
    assert "Running mine again: core was 1.0 and is now 2.0" in said
    assert "Reusing the stored forecasts of drift" in said
    versions = harness.load("leaderboards/m3-other-limit2").info["methods"]["mine"]["versions"]
    assert versions.items() >= {"model": "1.0", "core": "2.0", "numpy": np.__version__}.items()

    install("scipy", "99.0")
    assert "Running drift again: scipy was" in said_by_a_run("drift")


def test_the_recorded_libraries_are_all_that_the_built_ins_import():
    files = [f for part in ("methods", "kernels") for f in (ROOT / "harness" / part).rglob("*.py")]
    # These use optional libraries, whose versions are recorded for their own methods only.
    files = [file for file in files if file.stem not in ("pretrained", "global_models")]
    modules = {name.partition(".")[0] for file in files for name in imported_names(file, None)}
    libraries = modules - sys.stdlib_module_names - {"harness", "filelock"}
    assert (
        {"numpy", "sklearn"}
        < libraries
        <= {name.replace("scikit-", "sk") for name in identity.LIBRARIES}
    )


def test_an_estimators_own_parameters_and_version_are_recorded():
    record = harness.run(toy(1), Ridge(alpha=3), workers=0).info["methods"]
    record = record["recursive(Ridge(alpha=3))"]
    assert record["params"] == Ridge(alpha=3).get_params()
    assert record["versions"]["scikit-learn"] == sys.modules["sklearn"].__version__


def test_a_folder_of_release_0_2_takes_new_methods_and_keeps_its_own():
    shutil.copytree(FIXTURES / "run_0.2.0", "old")
    old = harness.load("old")
    methods = ["ses", "combination(methods=['drift', 'theta'])"]
    new = harness.run("m3/other", methods, limit=3, quantiles=[0.1, 0.9], out="old", workers=0)
    assert new.methods == sorted([*old.methods, *methods])
    kept = new.forecasts[new.forecasts.method.isin(old.methods)].reset_index(drop=True)
    assert_frame_equal(kept, old.forecasts, check_exact=True)
    assert_frame_equal(new.failures, old.failures)
    before, after = (run.table(methods=old.methods).smape for run in (old, new))
    assert_allclose(before, after, rtol=1e-12)
    assert not Path("old/.members").exists()
