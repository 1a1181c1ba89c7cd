"""Real Dask clusters on loopback, each process in a folder of its own."""

import json
import os
import subprocess
import sys
import time
import uuid

import psutil

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return result


def marked(tag):
    """The live processes that inherited this tag from us."""
    found = []
    for process in psutil.process_iter(["environ", "status"]):
        tagged = (process.info["environ"] or {}).get("HARNESS_TEST_TAG") == tag
        if tagged and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process)
    return found


class Cluster:
    """Its scheduler cannot import the harness, and needs not."""

    def __init__(self, folder):
        self.folder, self.tag, self.processes = folder, uuid.uuid4().hex, []
        self.file = folder / "scheduler.json"
        self.without_harness = folder / "without"
        self.without_harness.mkdir(parents=True)
        (self.without_harness / "harness.py").write_text("raise ImportError('no harness here')")
        self.scheduler = self._start(
            "scheduler", "--port", "0", PYTHONPATH=str(self.without_harness)
        )
        wait_until(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def add_worker(self, *arguments, **environment):
        worker = self._start("worker", "--nthreads", "1", "--no-nanny", *arguments, **environment)
        wait_until(lambda: "Registered to" in worker.log.read_text())
        return worker

    def children(self):
        """Whatever runs on the cluster besides Dask's own processes."""
        return [p for p in marked(self.tag) if p.pid not in {own.pid for own in self.processes}]

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, role, *arguments, **environment):
        home = self.folder / f"{role}{len(self.processes)}"
        home.mkdir()
        with (home / "log").open("w") as log:
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "dask",
                    role,
                    "--scheduler-file",
                    self.file,
                    *LOOPBACK,
                    *arguments,
                ],
                cwd=home,
                stdout=log,
                stderr=log,
                env={**os.environ, "HARNESS_TEST_TAG": self.tag, **environment},
            )
        process.log = home / "log"
        self.processes.append(process)
        return process
