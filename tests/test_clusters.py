"""Crashes, hangs and lost workers, on a local cluster and on one that is not ours."""

import os
import shutil
import signal
import socket
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import distributed
import numpy as np
import psutil
import pytest
from clusters import Cluster, marked, wait_until
from helpers import HARNESS, ROOT, board, command, panel_of, toy, write
from pandas.testing import assert_frame_equal

import harness
from harness.engine import progress
from harness.engine.workers import pool

MISDEEDS = {
    "segfault": ("ctypes.string_at(0)", "crash", "Segmentation fault"),
    "sys_exit": ("sys.exit(3)", "crash", "SystemExit: 3"),
    "os_exit": ("os._exit(0)", "crash", "exited with status 0"),
    "python_loop": ("while True: pass", "timeout", "within 2 s"),
    "native_loop": ("sum(itertools.repeat(0))", "timeout", "within 2 s"),  # it holds the GIL
}
SUBMISSION = """
import ctypes, itertools, os, sys
import harness
from toolbox.models import walk

@harness.method
def {name}(y, horizon, period, rng):
    import lazy
    if y[0] in (3, 250, 499):
        {misdeed}
    return walk(y, horizon, rng) + lazy.SHIFT
"""
HANG = """
import harness, itertools, subprocess
@harness.method
def hang(y, horizon, period):
    subprocess.Popen(["sleep", "100"])
    sum(itertools.repeat(0))
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.add_worker("--memory-limit", "1GB")
        cluster.add_worker("--memory-limit", "1GB")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture(params=["local", "remote"])
def where(request):
    if request.param == "local":
        return {"workers": 2}
    return {"scheduler": request.getfixturevalue("shared").address}


def numbered(count=500):
    """Series i starts with i."""
    return panel_of(("g", 3, 1, [i + np.arange(12.0 + i % 7) ** 1.5 for i in range(count)]))


def submit(name, misdeed="pass", folder="entry"):
    write(f"{folder}/toolbox/__init__.py", "")
    write(f"{folder}/toolbox/models.py", "def walk(y, h, rng): return y[-1] + rng.normal(size=h)")
    write(f"{folder}/lazy.py", "from toolbox import models\nSHIFT = 0.5")
    return write(f"{folder}/{name}.py", SUBMISSION.format(name=name, misdeed=misdeed))


def test_exactly_the_guilty_series_fail_and_the_rest_equal_a_clean_run(where):
    files = [submit(name, misdeed) for name, (misdeed, _, _) in MISDEEDS.items()]
    run = harness.run(numbered(), [*files, "theta"], timeout=2, out="run", **where)
    clean = harness.run(numbered(), [*map(submit, MISDEEDS), "theta"], workers=0, out="clean")

    guilty = ["s3", "s250", "s499"]
    for name, (_, status, message) in MISDEEDS.items():
        failures = run.failures[run.failures.method == name]
        assert failures.unique_id.tolist() == guilty
        assert set(failures.status) == {status}
        assert failures.message.str.contains(message).all()
    assert len(run.failures) == 3 * len(MISDEEDS)
    assert 'segfault.py", line 10' in run.failures.query("method == 'segfault'").message.iloc[0]
    innocent = clean.forecasts.query("method == 'theta' or unique_id not in @guilty")
    assert_frame_equal(run.forecasts, innocent.reset_index(drop=True), check_exact=True)


def test_two_entrants_may_each_have_a_module_of_one_name(where):
    files = [submit("first", folder="a"), submit("second", folder="b")]
    write("b/lazy.py", "SHIFT = 1000")
    write("b/toolbox/models.py", "def walk(y, h, rng): return y[:h] * 0")
    forecasts = harness.run(numbered(5), files, **where).forecasts.groupby("method").forecast
    assert forecasts.max()["first"] < 100
    assert forecasts.unique()["second"].tolist() == [1000]


def test_a_crash_that_does_not_recur_is_not_held_against_a_series():
    def leaky(y, horizon, period, calls=[]):  # noqa: B006
        calls.append(1)
        if len(calls) == 40:
            signal.raise_signal(signal.SIGKILL)
        return np.zeros(horizon)

    assert harness.run(numbered(100), leaky, workers=1).ok


def test_running_out_of_memory_costs_one_forecast_and_no_worker(shared):
    def greedy(y, horizon, period):
        hoard = []
        while y[0] == 2 and len(hoard) < 200:
            hoard.append(np.ones(2_000_000))
            time.sleep(0.005)
        return np.zeros(horizon)

    run = harness.run(numbered(30), greedy, scheduler=str(shared.file))
    assert run.failures[["unique_id", "status"]].to_numpy().tolist() == [["s2", "crash"]]
    assert "Out of memory" in run.failures.message[0]
    assert all(process.poll() is None for process in shared.processes)


def test_a_large_method_and_a_users_client_whose_other_tasks_live_on(shared):
    weights = np.arange(300_000.0)

    def heavy(y, horizon, period):
        time.sleep(60 * (y[0] == 1))
        return weights[-horizon:]

    with distributed.Client(shared.address, set_as_default=False) as client:
        other = client.submit(lambda: time.sleep(3) or "untouched")
        run = harness.run(numbered(30), heavy, client=client, timeout=0.5)
        assert other.result(timeout=30) == "untouched"
        assert len(client.nthreads()) == 2
    assert run.failures.unique_id.tolist() == ["s1"]
    assert run.forecasts.forecast.max() == 299_999
    wait_until(lambda: not shared.children(), 10)


def slow(y, horizon, period, rng):
    time.sleep(0.015)
    return y[-1] + rng.normal(size=horizon)


def test_workers_may_be_killed_and_join_in_mid_run(cluster, capfd):
    first = cluster.add_worker()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(
            harness.run, numbered(), slow, scheduler=cluster.address, out="run"
        )
        wait_until(lambda: len(list(Path("run").rglob("0*.parquet"))) > 3)
        first.kill()
        unfit = cluster.add_worker(PYTHONPATH=str(cluster.without_harness))
        time.sleep(2)
        assert not running.done()
        cluster.add_worker("--nthreads", "3")
        run = running.result(120)
    assert unfit.poll() is None
    assert "which joined late: it has no working forecast-harness" in capfd.readouterr().err
    clean = harness.run(numbered(), slow, workers=8, out="clean")
    assert_frame_equal(run.forecasts, clean.forecasts, check_exact=True)
    assert run.ok


def test_a_lost_scheduler_is_explained_and_the_work_is_kept(cluster, capfd):
    cluster.add_worker()
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        ThreadPoolExecutor() as threads,
    ):
        running = threads.submit(
            harness.run, numbered(), slow, scheduler=cluster.address, out="run"
        )
        wait_until(lambda: len(list(Path("run").rglob("0*.parquet"))) > 3)
        cluster.scheduler.kill()
        with pytest.raises(harness.HarnessError, match="--resume"):
            running.result(120)
    assert harness.run(numbered(), slow, workers=8, out="run", resume=True).ok
    assert "were not reached" in capfd.readouterr().err


def test_unfit_workers_are_reported_before_work_starts(cluster):
    with pytest.raises(harness.HarnessError, match="has no workers"):
        harness.run(toy(), "naive", scheduler=cluster.address, wait=0.5)
    shutil.copytree(ROOT / "harness", "other/harness")
    with Path("other/harness/methods/benchmarks.py").open("a") as file:
        file.write("# another release")
    cluster.add_worker()
    for path, cause in [
        (Path("other").resolve(), "other code"),
        (cluster.without_harness, "no working"),
    ]:
        worker = cluster.add_worker(PYTHONPATH=str(path))
        with pytest.raises(harness.HarnessError, match=f"1 of 2 workers.*{cause}"):
            harness.run(toy(), "naive", scheduler=cluster.address)
        worker.terminate()
        worker.wait()
    assert harness.run(toy(), "naive", scheduler=cluster.address).ok


def test_an_unreachable_scheduler_is_refused(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "1s")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = command(
            "run", "m3", "-m", "naive", "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}"
        )
    assert done.returncode == 2
    assert "Cannot reach the Dask scheduler" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_killed_driver_leaves_nothing_running_on_the_cluster(shared):
    source = HANG
    arguments = ["run", "m3/other", "-m", write("hang.py", source), "--scheduler", shared.address]
    with subprocess.Popen([*HARNESS, *arguments]) as driver:
        wait_until(lambda: any(child.cpu_times().user > 1 for child in shared.children()))
        driver.kill()
    wait_until(lambda: not shared.children(), 20)


def test_a_killed_driver_leaves_nothing_running_here():
    tag, arguments = uuid.uuid4().hex, ["run", "m3/other", "-m", write("hang.py", HANG)]
    with subprocess.Popen(
        [*HARNESS, *arguments], env={**os.environ, "HARNESS_TEST_TAG": tag}
    ) as driver:
        wait_until(lambda: any(process.name() == "sleep" for process in marked(tag)))
        driver.kill()
    wait_until(lambda: not marked(tag), 5)


def test_the_local_cluster_listens_on_loopback_only():
    listening, done = set(), threading.Event()

    def watch():
        while not done.wait(0.05):
            sockets = psutil.Process().net_connections()
            listening.update(s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN)

    threading.Thread(target=watch).start()
    try:
        harness.run(numbered(60), slow, workers=1)
    finally:
        done.set()
    assert listening == {"127.0.0.1"}


def test_progress_names_a_slow_forecast_and_gives_rate_and_time_left(monkeypatch, capfd):
    monkeypatch.setattr(pool, "SLOW_SECONDS", 0.5)
    monkeypatch.setattr(progress, "_FIRST_LINE_SECONDS", 2)

    def dawdler(y, horizon, period):
        time.sleep(3 * (y[0] == 7))
        return np.zeros(horizon)

    assert board(harness.run(numbered(30), dawdler, workers=2)).n_failed.sum() == 0
    shown = capfd.readouterr().err
    assert "dawdler has been forecasting series s7" in shown
    assert "/s, 0:00:0" in shown
    assert "\x1b" not in shown


def test_text_hashes_alike_whatever_seed_a_worker_has(cluster):
    def hashed(y, horizon, period):
        return np.full(horizon, hash("text") % 10**9)

    cluster.add_worker(PYTHONHASHSEED="6640")  # as Dask's nannies set it
    there = harness.run(numbered(2), hashed, scheduler=cluster.address).forecasts
    assert_frame_equal(there, harness.run(numbered(2), hashed, workers=1).forecasts)


@pytest.mark.slow
def test_a_local_run_goes_on_after_a_pause_that_dask_would_take_for_a_death():
    source = """
    import pathlib, time, harness
    @harness.method
    def slow(y, horizon, period):
        pathlib.Path("begun").touch()
        time.sleep(0.1)
        return y[-horizon:]
    """
    arguments = ["run", "m3/yearly", "--limit", "40", "--workers", "1", "-m", write("a.py", source)]
    environment = {**os.environ, "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "6s"}
    process = subprocess.Popen([*HARNESS, *arguments], env=environment)
    try:
        wait_until(Path("begun").exists)
        process.send_signal(signal.SIGSTOP)
        time.sleep(12)
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0
    finally:
        process.kill()
