"""Classes with fit and predict: when they are trained, on what, and what is kept of them."""

import functools
import os
import pickle
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from clusters import Cluster, wait_until
from helpers import HARNESS, board, command, long_frame, panel_of, seasonal_series, write
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tsa.statespace.sarimax import SARIMAX

import harness
from harness import HarnessError
from harness.methods import arima, ets

HERE = {"workers": 0, "quiet": True}
ROLLING = {"horizon": 3, "origins": 20, "stride": 1}

RIDGE = """
    import os, time
    import numpy as np
    import harness

    def log(what):
        with open({log!r}, "a") as file:
            print(what, file=file)

    @harness.method(batch_size=2)
    class Ridge:
        def __init__(self, lags=6, alpha=1.0):
            self.lags, self.alpha = lags, alpha

        def fit(self, series, horizon, period, rng):
            log("fit")
            width = self.lags + horizon
            rows = np.vstack([np.lib.stride_tricks.sliding_window_view(y, width) for y in series])
            x, y = rows[:, : self.lags], rows[:, self.lags :]
            self.weights = np.linalg.solve(x.T @ x + self.alpha * np.eye(self.lags), x.T @ y)
            self.ballast = rng.random(50_000)  # too large to go with every chunk

        def __setstate__(self, state):
            log(f"load {{os.getpid()}}")
            vars(self).update(state)

        def predict(self, series, horizon, period, rng):
            time.sleep(0.05 * os.path.exists({log!r} + ".slow"))
            noise = self.ballast[0] * rng.normal()
            return np.array([y[-self.lags :] for y in series]) @ self.weights + noise
    """


def sales(count=5, length=70):
    return long_frame([seasonal_series(np.random.default_rng(i), length, 12) for i in range(count)])


@pytest.fixture
def events():
    """Makes the submission Ridge. Returns what it has logged since the last call."""
    log = Path("log").absolute()
    write("submissions/ridge.py", RIDGE.format(log=str(log)))

    def since():
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    return since


@pytest.mark.parametrize(("refit", "fits"), [(None, 1), (5, 4)])
def test_a_class_is_fitted_once_or_at_every_kth_origin(events, refit, fits):
    run = harness.run(sales(), "Ridge", refit=refit, **ROLLING, **HERE)
    assert events().count("fit") == fits
    assert ("again every 5 origins" if refit else "once for each group") in run.show()
    assert 0 < board(run).fit_seconds["Ridge"] < board(run).cpu_seconds["Ridge"]


def test_forecasts_are_identical_wherever_they_are_made_and_after_a_kill(events, tmp_path):
    sales().to_csv("sales.csv", index=False)
    options = {"refit": 5, "quiet": True, **ROLLING}
    expected = harness.run("sales.csv", "Ridge", workers=0, out="0", **options).forecasts
    cluster = Cluster(tmp_path / "cluster")
    try:
        cluster.add_worker(), cluster.add_worker()
        for i, where in enumerate([{"workers": 1}, {"workers": 2}, {"scheduler": cluster.address}]):
            events()
            run = harness.run("sales.csv", "Ridge", out=f"run{i}", **where, **options)
            pd.testing.assert_frame_equal(run.forecasts, expected, check_exact=True)
            loads = pd.Series([line for line in events() if line != "fit"]).value_counts()
            assert loads.max() <= 4  # each model once in each process
        assert len(loads) == 2  # Both workers of the cluster predict.
    finally:
        cluster.close()

    Path("log.slow").touch()
    arguments = shlex.split("run sales.csv -m Ridge --horizon 3 --origins 20 --stride 1 --refit 5")
    arguments += ["--out", "k"]
    process = subprocess.Popen([*HARNESS, *arguments, "--workers", "1"], stderr=subprocess.DEVNULL)
    wait_until(lambda: any(Path("k/.work/methods").glob("Ridge*/*.parquet")))
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert events().count("fit") == 4
    assert "Reusing" in command(*arguments, "--resume").stderr
    assert "fit" not in events()
    pd.testing.assert_frame_equal(harness.load("k").forecasts, expected, check_exact=True)


@pytest.mark.parametrize("method", ["Ridge", "pooled_regression", "ets", "arima"])
@pytest.mark.parametrize("refit", [None, 4])
def test_later_values_change_no_model_and_no_earlier_forecast(events, method, refit):
    data, options = sales(3), {"refit": refit, "overwrite": True, **ROLLING, **HERE}
    before = harness.run(data, method, **options)
    first = method == "Ridge" and before.model(method, fit=0).weights
    for origin in (48, 57):  # The first is 48.
        later = data.groupby("unique_id").cumcount() >= origin
        after = harness.run(data.assign(y=data.y + 40 * later), method, **options)
        known = (before.forecasts.origin <= origin).to_numpy()
        assert_array_equal(after.forecasts.forecast[known], before.forecasts.forecast[known])
        assert (after.forecasts.forecast != before.forecasts.forecast)[~known].any()
        if method == "Ridge":
            assert_array_equal(after.model(method, fit=0).weights, first)


class Recorder:
    """Keeps what it was trained on."""

    def fit(self, series, horizon, period, ids):
        self.lengths = dict(zip(ids, map(len, series), strict=True))

    def predict(self, series, horizon, period):
        return [y[-1] + (y[-1] - y[-2]) * np.arange(1, 4) for y in series]


def test_training_stops_at_the_earliest_cutoff_unless_the_split_is_official():
    staggered = long_frame([np.arange(n) for n in (20, 30, 40)])
    run = harness.run(staggered, Recorder, horizon=3, **HERE)
    assert run.model("Recorder").lengths == {"s0": 17, "s1": 17, "s2": 17}
    header = (
        "@attribute name string\n@attribute start date\n@frequency monthly\n@horizon 3\n@data\n"
    )
    rows = (f"s{n}:2000-01-01 00-00-00:{','.join(map(str, range(n)))}\n" for n in (20, 30))
    run = harness.run(write("official.tsf", header + "".join(rows)), Recorder, **HERE)
    assert run.model("Recorder").lengths == {"s20": 17, "s30": 27}
    assert "Recorder [panel]" in run.show()


def test_train_on_uses_other_data_but_nothing_from_the_future():
    here = long_frame([np.arange(30.0)])
    there = long_frame([np.ones(90), np.ones(90)], start="1999-01-01").replace(
        {"s0": "a", "s1": "b"}
    )
    run = harness.run(here, Recorder, horizon=3, train_on=there, **HERE)
    assert run.model("Recorder").lengths == {"a": 39, "b": 39}
    assert "trained on dataframe" in run.show()
    # Without dates, a series that is in both stops where it does in the run.
    data = panel_of(("g", 3, 1, [np.arange(30.0)]))
    assert harness.run(data, Recorder, origins=3, train_on=data, **HERE).model(
        "Recorder"
    ).lengths == {"s0": 21}
    with pytest.raises(HarnessError, match="no value before the first origin"):
        harness.run(here, Recorder, horizon=3, train_on=long_frame([np.ones(9)], "2030-01-01"))


def test_a_model_with_a_fixed_horizon_forecasts_across_trailing_gaps():
    line = np.arange(40.0)
    data = long_frame([np.where((line > 29) & (line < 37), np.nan, line), line])
    run = harness.run(data, Recorder, horizon=3, **HERE)
    assert run.forecasts.forecast.tolist() == [37, 38, 39] * 2
    assert harness.forecast(Recorder, line, 3).tolist() == [40, 41, 42]


def test_train_on_stops_at_the_cutoff_for_years_official_splits_and_coarser_periods():
    def lengths(here, there, **options):
        run = harness.run(here, Recorder, train_on=there, overwrite=True, **options, **HERE)
        return run.model("Recorder").lengths

    years = pd.DataFrame({"year": range(1980, 2020), "y": np.arange(40.0)})
    assert lengths(years[5:], years, horizon=3) == {"y": 37}
    monthly = long_frame([np.ones(60)])
    header = (
        "@attribute name string\n@attribute start date\n@frequency monthly\n@horizon 3\n@data\n"
    )
    official = write("official.tsf", f"{header}a:2000-01-01 00-00-00:{','.join('1' * 20)}")
    assert lengths(official, monthly) == {"s0": 17}
    daily = long_frame([np.arange(80.0)], freq="D")  # cut in the middle of March
    assert lengths(daily, monthly, horizon=3) == {"s0": 2}


def test_each_fit_starts_from_its_own_copy_of_an_instance_or_of_the_parameters():
    class Counting:
        def __init__(self, seen=()):
            self.seen, self.loaded = seen, 0

        def fit(self, series, horizon, period):
            self.seen.append(1)

        def predict(self, series, horizon, period):
            return np.full((len(series), horizon), len(self.seen) + self.loaded)

    instance = Counting([])
    instance.loaded = 10
    methods = {"instance": instance, "class": functools.partial(Counting, seen=[])}
    run = harness.run(sales(1), methods, horizon=1, origins=3, refit=1, **HERE)
    assert run.forecasts.forecast.tolist() == [1] * 3 + [11] * 3


def test_known_covariates_reach_a_model_across_a_trailing_gap():
    class Follower(Recorder):
        def predict(self, series, horizon, period, covariates):
            return [given.future[:, 0] for given in covariates]

    data = long_frame([[*range(16), np.nan, 17, 18, 19]]).assign(x=np.arange(20.0))
    run = harness.run(data, Follower, horizon=3, known_covariates="x", **HERE)
    assert run.forecasts.forecast.tolist() == [17, 18, 19]


def test_only_model_and_resume_unpickle(events):
    harness.run(sales(), "Ridge(alpha=3)", horizon=3, out="run", **HERE)
    script = (
        "import harness; m = harness.load('../run').model('Ridge'); print(m.alpha, m.weights.shape)"
    )
    Path("submissions").rename("gone")
    done = subprocess.run([HARNESS[0], "-c", script], cwd="gone", capture_output=True, text=True)
    assert done.stdout == "3 (6, 3)\n", done.stderr
    Path("gone").rename("submissions")

    class Trap:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    for file in Path("run/models").rglob("*.pkl"):
        file.write_bytes(pickle.dumps(Trap()))
    loaded = harness.load("run")
    loaded.show(), loaded.table("step"), loaded.report()
    assert harness.run(sales(), "Ridge(alpha=3)", horizon=3, out="run", **HERE).ok
    assert not Path("unpickled").exists()
    assert len([*Path("run/models").iterdir()]) == 1
    harness.run(sales(), "naive", drop="Ridge(alpha=3)", horizon=3, out="run", **HERE)
    assert not [*Path("run/models").iterdir()]


def test_training_has_its_own_timeout_failures_and_cores():
    source = """
        import os, time
        import harness

        @harness.method
        class Model:
            def __init__(self, fault=None):
                self.fault = fault

            def fit(self, series, horizon, period):
                self.threads = int(os.environ["OMP_NUM_THREADS"])
                time.sleep({"slow": 1.5, "hang": 600}.get(self.fault, 0))
                self.fault == "crash" and os._exit(3)
                self.fault == "error" and 1 / 0
                self.lock = (i for i in "ab") if self.fault == "pickle" else None

            def predict(self, series, horizon, period):
                assert self.fault != "predict" or all(len(y) != 28 for y in series)
                return [[self.threads] * horizon for y in series]
        """
    write("submissions/model.py", source)
    faults = ["slow", "hang", "crash", "error", "pickle", "predict"]
    data = panel_of(("g", 2, 1, [np.ones(n) for n in (29, 30, 31)]))
    methods = [f"{fault}=Model(fault={fault!r})" for fault in faults]
    run = harness.run(data, methods, workers=2, timeout=1, fit_timeout=3, quiet=True)
    failures = run.failures.groupby("method").agg(
        {"status": "first", "message": "first", "origin": len}
    )
    assert failures.status.to_dict() == {
        "hang": "timeout", "crash": "crash", "error": "error", "pickle": "error", "predict": "error"
    }  # fmt: skip
    assert failures.origin.drop("predict").eq(3).all()
    assert failures.origin["predict"] == 1
    assert "--fit-timeout" in failures.message["hang"]
    assert "ZeroDivisionError" in failures.message["error"]
    assert "cannot be pickled" in failures.message["pickle"]
    assert set(run.forecasts.forecast) == {os.process_cpu_count()}


def test_a_trained_member_is_not_fitted_on_its_own_backtests():
    class Honest:
        def fit(self, series, horizon, period):
            self.length = max(map(len, series))

        def predict(self, series, horizon, period):
            return [[len(y) - self.length] * horizon for y in series]

    @harness.method(members=[Honest], backtests=3)
    def lowest(y, horizon, period, members):
        return members.backtests.min(axis=(0, 1))

    run = harness.run(sales(2), lowest, horizon=3, origins=3, **HERE)
    assert run.ok
    assert set(run.forecasts.forecast) == {0}


def test_the_pooled_built_ins_and_champion_are_trained_once():
    run = harness.run(sales(2, 40), ["pooled_regression", "champion"], horizon=1, origins=3, **HERE)
    assert [len(run.info["methods"][label]["fits"]) for label in run.methods] == [1, 1]
    assert run.model("pooled_regression").predict([np.ones(30)], 1, 12).point == [[1]]


@pytest.mark.parametrize("window", [None, 40])
def test_ets_and_arima_keep_their_estimates_between_refits(rng, window):
    x = rng.normal(size=80)
    y = seasonal_series(rng, 80, 4) + 3 * x
    data = long_frame([y], freq="QS").assign(x=x)
    methods = {"e": "ets(model='AAA')", "a": "arima(order=(1, 1, 1), constant=False)"}
    options = {"horizon": 2, "origins": 8, "stride": 1, "refit": 4, "window": window}
    run = harness.run(data, methods, known_covariates="x", **options, **HERE)
    found = run.forecasts.set_index(["method", "origin"]).forecast.sort_index()
    for origin in range(71, 79):
        refitted = origin - (origin - 71) % 4
        start = refitted - window if window else 0
        params = ets.fit(y[start:refitted], 4, "AAA").params
        assert_allclose(
            found["e", origin], ets.fit(y[start:origin], 4, "AAA", params=params).forecast(2)
        )
        p = arima.fit(
            y[start:refitted], 4, (1, 1, 1), None, False, regressors=x[start:refitted]
        ).params
        theirs = SARIMAX(y[start:origin], x[start:origin], order=(1, 1, 1))
        theirs = theirs.filter([*p["regressors"], *p["ar"], *p["ma"], 1.0])
        # statsmodels starts its differences from a large variance, and not an infinite one.
        assert_allclose(
            found["a", origin], theirs.forecast(2, exog=x[origin : origin + 2]), rtol=1e-4
        )
    assert "only its states were updated" in run.show()


def test_an_instance_stands_for_its_parameters_and_a_bad_class_is_refused():
    class Level(Recorder):
        def __init__(self, alpha=1):
            self.alpha = alpha

    class Needy(Recorder):
        def fit(self, series, horizon, period, alpha): ...

    assert harness.run(sales(), Level(2), horizon=3, **HERE).methods == ["Level(alpha=2)"]
    with pytest.raises(HarnessError, match="Parameters go in __init__"):
        harness.run(sales(), Needy, horizon=3)
