"""One process for each GPU. The device ids are made up."""

from pathlib import Path

import pytest
from clusters import Cluster
from helpers import toy, write

import harness

ON_GPU = """
    import os, time
    import harness

    def load():
        with open({log!r}, "a") as file:
            print(os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"] or "none", file=file)

    @harness.method(batch=True, setup=load, gpus=1, batch_size=3)
    def network(series, horizon, period):
        time.sleep(0.05)
        return [[len(series)] * horizon for y in series]
    """


@pytest.fixture
def loads():
    write("submissions/network.py", ON_GPU.format(log=str(Path("log").absolute())))
    return lambda: sorted(line.split()[1] for line in Path("log").read_text().splitlines())


def test_with_two_gpus_and_8_workers_two_processes_load_the_model(loads, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-abc")
    run = harness.run(toy(30), ["network", "naive"], workers=8, quiet=True)
    assert loads() == ["5", "GPU-abc"]
    assert set(run.forecasts.query("method == 'network'").forecast) == {3}


def test_a_cluster_places_work_by_its_workers_resources(loads, tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    try:
        cluster.add_worker(CUDA_VISIBLE_DEVICES="9")
        cluster.add_worker("--nthreads", "4", "--resources", "GPU=2", CUDA_VISIBLE_DEVICES="2,3")
        assert harness.run(toy(30), ["network", "naive"], scheduler=cluster.address, quiet=True).ok
    finally:
        cluster.close()
    assert loads() == ["2", "3"]


def test_without_a_gpu_it_runs_on_the_cpu_and_says_so(loads, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = harness.run(toy(), "network", workers=1, batch_size=6)
    assert "network runs on the CPU" in capsys.readouterr().err
    assert loads() == ["none"]
    assert set(run.forecasts.forecast) == {6}
