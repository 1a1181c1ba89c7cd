"""A user's code must act on a worker as it does at home, and no edit to it may go unnoticed."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import toy, write

import harness

HELPER = """
import functools
K = 1.0

def set_k(k):
    global K
    K = k

def get_k():
    return K

@functools.cache
def triangle(n):
    return n and n + triangle(n - 1)
"""
BODIES = {
    "sets_through_a_function": ("import helper", "helper.set_k(2.0); value = helper.K"),
    "sets_an_attribute": ("import helper", "helper.K = 2.0; value = helper.get_k()"),
    "configures_then_imports": ("import helper; helper.K = 2.0", "from helper import K as value"),
    "caches": ("from helper import triangle", "value = triangle(2) - 1"),
    "forks": (
        "import multiprocessing\ndef double(x): return 2 * x",
        "value = multiprocessing.get_context('fork').Pool(1).map(double, [1])[0]",
    ),
    "wanders": ("import os; os.chdir(os.path.dirname(__file__))", "os.chdir('..'); value = 2"),
}


def submission(name, top, body):
    function = f"def {name}(y, horizon, period):\n    {body}\n    return [value] * horizon"
    source = f"import harness\n{top}\n@harness.method\n{function}"
    return write(f"entry/{name}.py", source)


def values(run):
    assert run.ok, run.failures.message[0]
    return run.forecasts.groupby("method").forecast.agg(set).to_dict()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 1])
def test_modules_keep_their_state_and_their_ways(workers, workspace):
    write("entry/helper.py", HELPER)
    write("two.txt", "2")
    files = [submission(name, *parts) for name, parts in BODIES.items()]
    files.append(submission("reads", "", "value = float(open('two.txt').read())"))
    run = harness.run(toy(1), files, workers=workers)
    assert values(run) == {name: {2} for name in [*BODIES, "reads"]}
    assert Path.cwd() == workspace
    assert harness.forecast(files[2], [1.0], 1) == [2]


def test_a_script_sees_edits_to_cached_helpers_and_to_ones_on_an_extended_path():
    script = """
        import harness, helper
        from helper import triangle

        def cached(y, horizon, period):
            return [triangle(2)] * horizon

        def hidden(y, horizon, period):
            import sys
            sys.path.insert(0, "lib")
            import stray
            return [stray.VALUE] * horizon

        methods = [cached, hidden, "entry/own.py"]
        run = harness.run("m3/other", methods, limit=2, workers=1, resume=True)
        print(run.forecasts.groupby("method").forecast.mean().tolist())
    """
    write("entry/helper.py", "K = 7")  # the script has a `helper` of its own
    submission("own", "import helper", "value = helper.K")
    printed = []
    for helper, stray in [
        (HELPER, "VALUE = 1"),
        (HELPER.replace("n and n +", "n and 10 * n +"), "VALUE = 22"),
    ]:
        write("helper.py", helper)
        write("lib/stray.py", stray)
        done = subprocess.run(
            [sys.executable, write("script.py", script)],
            capture_output=True,
            text=True,
            timeout=120,
        )
        printed.append(done.stdout.strip() or done.stderr)
    assert printed == ["[3.0, 1.0, 7.0]", "[30.0, 22.0, 7.0]"]
    assert "Reusing the stored forecasts of own" in done.stderr


def scaled(y, horizon, period, k=1.0):
    return np.full(horizon, np.sum(k))


def test_each_registration_is_a_method_of_its_own():
    class Model:
        def __call__(self, y, horizon, period):
            return np.full(horizon, 4)

    def plain(y, horizon, period):
        return np.ones(horizon)

    methods = [
        harness.method(plain, name="one"),
        harness.method(plain, name="two"),
        harness.method(functools.partial(scaled, k=np.ones(3)), name="three"),
        harness.method(Model(), name="four"),
        functools.partial(scaled, k=np.float64(5)),
    ]
    expected = {"one": {1}, "two": {1}, "three": {3}, "four": {4}, "scaled(k=5.0)": {5}}
    assert values(harness.run(toy(1), methods, workers=1)) == expected
    with pytest.raises(harness.HarnessError, match="no literal"):
        harness.run(toy(1), functools.partial(scaled, k=np.ones(2000)))


def test_two_products_of_one_factory_cannot_share_a_name():
    write("factory.py", "def make(k):\n    def made(y, h, m): return [k] * h\n    return made")
    files = [
        write(f"{k}.py", f"import harness, factory\nharness.method(factory.make({k}))")
        for k in (1, 2)
    ]
    with pytest.raises(harness.HarnessError, match="Two functions are named 'made'"):
        harness.run(toy(1), files)


def test_rows_from_two_versions_of_a_method_are_marked():
    source = "import harness\n@harness.method\ndef mine(y, h, m, k=1): return [{} * k] * h"
    both = harness.run(toy(1), [write("mine.py", source.format(1)), "mine(k=2)"], workers=0)
    assert "different versions" not in both.show()
    later = harness.run(toy(1), write("mine.py", source.format(3)), workers=0)
    assert "mine and mine(k=2) come from different versions of mine." in later.show()


def test_any_exception_is_recorded_with_its_traceback():
    def rude(y, horizon, period):
        raise KeyboardInterrupt

    assert (
        harness.run(toy(1), rude, workers=1)
        .failures.message.str.endswith("KeyboardInterrupt")
        .all()
    )


def test_a_users_compiling_is_not_timed_and_subprocesses_are_counted():
    source = """
        import subprocess, sys, time
        import numba
        import harness

        @numba.njit
        def slow_to_compile(y):
            return sorted(y)[0]

        @harness.method
        def compiled(y, horizon, period):
            return [slow_to_compile(y)] * horizon

        @harness.method
        def delegating(y, horizon, period):
            busy = "import time\\nwhile time.process_time() < .05: pass"
            subprocess.run([sys.executable, "-S", "-c", busy])
            return [0] * horizon
    """
    run = harness.run(toy(1), write("mine.py", source), workers=1, timeout=0.8)
    assert run.ok
    assert run.leaderboard.query("method == 'delegating'").cpu_seconds.max() >= 0.06
