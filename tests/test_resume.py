"""Whatever stops a run, --resume ends with the tables of an uninterrupted one."""

import os
import resource
import signal
import subprocess
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
from clusters import marked, wait_until
from helpers import HARNESS, command, toy, write
from pandas.testing import assert_frame_equal

import harness

SUBMISSION = """
import dataclasses, time
import numba
import numpy as np
import harness

@dataclasses.dataclass
class Settings:  # classes, sets and compiled functions pickle differently in each process
    names: frozenset = frozenset({"a", "b", "c", "d"})

@numba.njit
def unused(x):
    return x

@harness.method
def mine(y, horizon, period, rng):
    time.sleep(0.003)
    if len(y) == 27 or len(y) == 96:
        raise ValueError(unused.__name__)
    return y[-1] + len(Settings().names) + rng.normal(size=horizon)
"""
ARGUMENTS = ["run", "m3", "--limit", "800", "-m", "mine.py", "-m", "ets", "--workers", "2"]


def start(*arguments, **options):
    tag = uuid.uuid4().hex
    process = subprocess.Popen(
        [*HARNESS, *ARGUMENTS, *arguments],
        env={**os.environ, "HARNESS_TEST_TAG": tag},
        text=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        **options,
    )
    return process, tag


def has_stored_work():
    return len(list(Path("out/.work/methods/mine").glob("*.parquet"))) > 2


@pytest.fixture
def clean():
    write("mine.py", SUBMISSION)
    began = time.monotonic()
    assert command(*ARGUMENTS, "--out", "clean").returncode == 1
    run = harness.load("clean")
    run.seconds = time.monotonic() - began
    return run


def assert_same_tables(run, clean):
    for name in ("leaderboard", "scores", "forecasts", "failures"):
        ours, theirs = (
            getattr(r, name).drop(columns="cpu_seconds", errors="ignore") for r in (run, clean)
        )
        assert_frame_equal(ours, theirs, check_exact=True)


def resume(clean):
    done = command(*ARGUMENTS, "--out", "out", "--resume")
    assert done.returncode == 1, done.stderr
    assert_same_tables(harness.load("out"), clean)
    assert sorted(os.listdir("out")) == sorted(os.listdir("clean"))  # noqa: PTH208
    return done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_loses_nothing_stored(clean, number):
    # A shell's background job, as these tests may be, hands down an ignored SIGINT.
    process, tag = start(
        "--out", "out", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(has_stored_work)
    os.killpg(process.pid, number)  # as a terminal does
    shown = process.communicate(timeout=20)[1]
    wait_until(lambda: not marked(tag), 5)
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "interrupted. What was finished is stored" in shown.splitlines()[-1]

    refused = command(*ARGUMENTS, "--out", "out")
    assert refused.returncode == 2
    assert "--resume" in refused.stderr
    assert "of 800 forecasts of mine; " in resume(clean)


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_kill_9_at_random_moments(clean, kills, rng):
    for moment in rng.permutation(kills) + rng.uniform(size=kills):
        process, tag = start("--out", "out", "--overwrite")
        # Evenly over a whole run, from the removal of the last one to the writing of the tables.
        time.sleep(clean.seconds * moment / kills)
        process.kill()
        process.communicate()
        wait_until(lambda tag=tag: not marked(tag), 5)
        resume(clean)


def test_a_full_disk_is_explained_and_loses_nothing(clean):
    # A file that may not grow fails as on a full disk, and needs no privileges to arrange.
    process, _ = start(
        "--out", "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2)
    )
    shown = process.communicate(timeout=120)[1]
    assert process.returncode == 2
    assert "Cannot write the run to out" in shown
    assert "Reusing 800 of 800 forecasts of ets" in resume(clean)


def test_a_second_run_cannot_enter_the_folder(clean):
    first, _ = start("--out", "out")
    wait_until(has_stored_work)
    first.send_signal(signal.SIGSTOP)
    second = command("run", "m3", "-m", "naive", "--out", "out", "--overwrite")
    first.send_signal(signal.SIGCONT)
    first.communicate(timeout=120)
    assert second.returncode == 2
    assert "Another run is writing" in second.stderr
    assert_same_tables(harness.load("out"), clean)


def test_a_damaged_part_is_made_again(clean):
    process, _ = start("--out", "out")
    wait_until(has_stored_work)
    process.kill()
    process.communicate()
    cut, flipped = sorted(Path("out/.work/methods/mine").glob("*.parquet"))[:2]
    cut.write_bytes(cut.read_bytes()[:100])
    content = bytearray(flipped.read_bytes())
    content[len(content) // 8] ^= 0xFF
    flipped.write_bytes(content)
    resume(clean)


class Died(BaseException):
    pass


def test_dying_at_any_step_of_a_commit_leaves_the_old_tables_or_the_new(monkeypatch):
    def mine(y, horizon, period):
        return np.full(horizon, float(Path("v.txt").read_text()))

    def dying(real):
        def step(*arguments, **options):
            nonlocal steps
            if (steps := steps - 1) < 0:
                raise Died
            return real(*arguments, **options)

        return step

    seen = set()
    for allowed in range(1000):
        write("v.txt", "1")
        old = harness.run(toy(2), [mine, "drift"], workers=0, out="out", overwrite=True, quiet=True)
        write("v.txt", "2")
        steps = allowed
        with monkeypatch.context() as patch:
            for name in ("replace", "rename", "unlink", "rmdir"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                new = harness.run(toy(2), mine, drop="drift", workers=0, out="out", quiet=True)
                break
            except Died:
                pass
        found = harness.load("out")
        seen.add((*found.methods, found.forecasts.forecast.iloc[-1], found.scores.mae.iloc[-1]))
    assert seen == {
        (*run.methods, run.forecasts.forecast.iloc[-1], run.scores.mae.iloc[-1])
        for run in (old, new)
    }
