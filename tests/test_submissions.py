"""A submission travels as source, and acts on a worker as an ordinary module does."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from clusters import Cluster
from helpers import toy, write

import harness

# By name: the file's top level, the method's annotation of y, and a body that sets value to 2.
NEW_PYTHON = {
    "lazy_import": ("lazy import numpy as np", "object", "value = np.sqrt(4)"),
    "lazy_from": ("lazy from math import sqrt", "object", "value = sqrt(4)"),
    "alias": ("import numpy as np\ntype Series = np.ndarray", "Series", "value = 2"),
    "marker": (
        "UNSET = sentinel('UNSET')\ndef pick(k=UNSET): return 2 if k is UNSET else 0",
        "object",
        "value = pick()",
    ),
    "type_checking": (
        "import dataclasses, typing\n"
        "if typing.TYPE_CHECKING:\n    from numpy import ndarray\n"
        "@dataclasses.dataclass\nclass Box:\n    content: ndarray\n"
        "def two(x: ndarray): return Box(2).content",
        "ndarray",
        "value = two(y)",
    ),
}
POOLS = {
    "with_joblib": ("import joblib", "[value] = joblib.Parallel(2)([joblib.delayed(double)(1)])"),
    "with_executor": (
        "from concurrent.futures import ProcessPoolExecutor",
        "with ProcessPoolExecutor(1) as pool: [value] = pool.map(double, [1])",
    ),
    "with_pool": (
        "import multiprocessing",
        "with multiprocessing.Pool(1) as pool: [value] = pool.map(double, [1])",
    ),
}


def source(name, top, annotation, body, options=""):
    return (
        f"import harness\n{top}\n@harness.method({options})\n"
        f"def {name}(y: {annotation}, horizon, period):\n    {body}\n    return [value] * horizon\n"
    )


def with_pool(name, factor=2):
    top, body = POOLS[name]
    return source(name, f"{top}\ndef double(x): return {factor} * x", "object", body)


def values(run):
    assert run.ok, run.failures.message[0]
    return run.forecasts.groupby("method").forecast.agg(set).to_dict()


def run_script(text):
    done = subprocess.run(
        [sys.executable, write("script.py", text)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_submission_may_use_new_python(workers):
    files = [write(f"{name}.py", source(name, *parts)) for name, parts in NEW_PYTHON.items()]
    assert values(harness.run(toy(1), files, workers=workers)) == {name: {2} for name in NEW_PYTHON}


def test_a_script_may_use_new_python_and_process_pools():
    text = "".join(source(name, *parts) for name, parts in NEW_PYTHON.items())
    text += "".join(map(with_pool, POOLS))
    text += f"run = harness.run('m3', {[*NEW_PYTHON, *POOLS]}, limit=1, workers=1, timeout=60)\n"
    text += "print(run.failures.message.tolist(), set(run.forecasts.forecast))"
    assert run_script(text) == "[] {2.0}"


@pytest.mark.parametrize("workers", [0, 1])
def test_a_method_may_give_its_own_helper_to_a_process_pool(workers):
    files = [write(f"entry/{name}.py", with_pool(name)) for name in POOLS]
    # Another team's file of the same name must not be served by the first one's processes.
    other = with_pool("with_joblib", factor=3).replace("def with_joblib", "def other_team")
    files.append(write("other/with_joblib.py", other))
    run = harness.run(toy(1), files, workers=workers, timeout=60 if workers else None)
    assert values(run) == {name: {2} for name in POOLS} | {"other_team": {3}}


def test_a_file_keeps_its_name_unless_a_library_has_it():
    files = [
        write("mine.py", source("mine", "", "object", "value = float(__name__ == 'mine')")),
        write("in/copy.py", with_pool("with_pool")),
    ]
    run = harness.run(toy(1), files, workers=1, timeout=60)
    assert values(run) == {"mine": {1}, "with_pool": {2}}


def test_code_and_data_reach_workers_that_do_not_have_the_files(tmp_path_factory, monkeypatch):
    top = (
        "import os, numpy as np, helper\nfrom pathlib import Path\n"
        "HERE = Path(__file__).parent\nBESIDE = float((HERE / 'beside.txt').read_text())\n"
        "BELOW = float(Path('data/below.txt').read_text())\nSET = float(os.environ['SETTING'])"
    )
    body = "value = helper.K + BESIDE + BELOW + SET + float((HERE / 'w/late.txt').read_text())"
    write("entry/mine.py", source("mine", top, "object", body, "files=['w']"))
    write("entry/pooled.py", with_pool("with_pool"))
    numbers = {"entry/beside.txt": "10", "data/below.txt": "100", "entry/w/late.txt": "1000"}
    for path, text in {"entry/helper.py": "K = 1", **numbers}.items():
        write(path, text)

    cluster, started = Cluster(tmp_path_factory.mktemp("cluster")), harness.api.Session.expect

    def without_the_files(*arguments):
        for folder in ("entry", "data"):
            shutil.rmtree(folder)
        return started(*arguments)

    try:
        cluster.add_worker()
        monkeypatch.setenv("SETTING", "10000")
        monkeypatch.setattr(harness.api.Session, "expect", without_the_files)
        files = ["entry/mine.py", "entry/pooled.py"]
        run = harness.run(toy(1), files, scheduler=cluster.address, timeout=60)
    finally:
        cluster.close()
    assert values(run) == {"mine": {11111}, "with_pool": {2}}


def test_a_declared_file_must_exist():
    file = write("mine.py", source("mine", "", "object", "value = 1", "files=['weights.npz']"))
    with pytest.raises(harness.HarnessError, match=r"declares the file weights\.npz"):
        harness.run(toy(1), file)


def test_random_values_at_the_top_level_are_the_same_in_every_process():
    top = "import random, numpy as np\nK = np.random.normal() + random.random()"
    file = write("mine.py", source("mine", top, "object", "value = K"))
    found = [values(harness.run(toy(30), file, workers=n, out=str(n)))["mine"] for n in (0, 2)]
    assert found[0] == found[1] == {harness.forecast(file, [1.0], 1)[0]}


def test_a_files_unnamed_members_and_its_metric_see_its_modules():
    text = """
        import harness
        from sklearn.linear_model import Ridge
        lazy import helper

        def make(k):
            return harness.method(lambda y, h, m: [k * helper.K] * h, name=f"times{k}")

        def plain(y, horizon, period):
            return [helper.K] * horizon

        @harness.method(members=[make(2), plain, Ridge()])
        def total(y, horizon, period, members):
            return members.forecasts[:2].sum(axis=0)

        @harness.metric
        def late(actual, forecast):
            import other
            return other.K
    """
    write("entry/helper.py", "K = 5")
    write("entry/other.py", "K = 7")
    run = harness.run(toy(1), write("entry/mine.py", text), workers=1, metrics="late")
    assert values(run) == {"times2": {10}, "total": {15}}
    assert set(run.scores.late) == {7}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("child", ["sys.exit(0)", "return [-1] * horizon"])
def test_a_forked_copy_of_a_method_never_answers(workers, child):
    body = f"value = 1\n    if len(y) == 28 and os.fork() == 0: {child}"
    files = [
        write("forker.py", source("forker", "import os, sys", "object", body)),
        write("innocent.py", source("innocent", "", "object", "value = 2")),
    ]
    assert values(harness.run(toy(30), files, workers=workers)) == {"forker": {1}, "innocent": {2}}
    assert not Path("leaderboards/toy/.work").exists()


def test_resume_sees_parquet_files_and_what_a_shared_loader_read():
    source = """
        import functools, pathlib
        import pandas as pd
        import harness

        load = functools.cache(lambda: float(pathlib.Path("level.txt").read_text()))

        @harness.method
        def first(y, horizon, period):
            return [load()] * horizon

        @harness.method
        def second(y, horizon, period):
            return [load()] * horizon
        """
    parquet = """
        import pandas as pd
        import harness

        @harness.method
        def table(y, horizon, period):
            return [pd.read_parquet("level" + ".parquet").v[0]] * horizon
        """
    files = [write("shared.py", source), write("table.py", parquet)]
    for level in (1.0, 2.0):
        write("level.txt", str(level))
        pd.DataFrame({"v": [level]}).to_parquet("level.parquet")
        run = harness.run(toy(2), files, workers=1, resume=True)
        assert set(run.forecasts.forecast) == {level}


def test_a_scripts_helper_reaches_a_pool_that_starts_afresh():
    source = """
        import multiprocessing
        import harness

        def double(x):
            return 2 * x

        def pooled(y, horizon, period):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.map(double, [y[-1]] * horizon)

        if __name__ == "__main__":
            assert harness.run("m3/other", pooled, limit=1, workers=1, timeout=60).ok
        """
    subprocess.run([sys.executable, write("script.py", source)], check=True)
