"""A suite's downloads, from a hub and an archive on the loopback interface."""

import hashlib
import http.server
import io
import json
import os
import shutil
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from helpers import command, write

SUITE = """
[every_task]
horizon = 2

[tasks]
shards = { hub = "us/sets", path = "sales_1D" }
archive = { url = "URL/record/1/old.zip", mirror_path = "archive/old.tsf" }
"""


def shard(name):
    row = {"item_id": name, "start": pd.Timestamp("2020"), "freq": "Y", "target": [1.0, 3, 2, 5, 4]}
    return pd.DataFrame([row]).to_parquet()


def archive():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        file.writestr("old.tsf", "@attribute name string\n@data\nA:1,4,2,8,5\n")
    return content.getvalue()


@pytest.fixture
def hub(workspace):
    files = {f"sales/1D/train-0000{i}-of-00002.parquet": shard(f"s{i}") for i in (0, 1)}
    site = SimpleNamespace(files=files | {"sales/1W/train-00000-of-00001.parquet": b""}, asked=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.partition("?")[0]
            name = path.partition("/resolve/")[2].partition("/")[2]
            if "/tree/" in path:
                listed = [{"type": "file", "path": p, "size": 1, "oid": "0"} for p in site.files]
                body = json.dumps(listed).encode()
            elif (body := archive() if path.endswith("old.zip") else site.files.get(name)) is None:
                self.send_error(404)
                return b""
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()
            return body

        def do_GET(self):
            site.asked.append(self.path)
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    def run(*arguments, **more):
        """The hub's client reads its address when it is imported, so each needs a process."""
        own = {"HF_ENDPOINT": url, "HF_HOME": "hf", "HARNESS_CACHE": "cache", "HARNESS_MIRROR": ""}
        own |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        others = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        return command(*arguments, env=others | own | more)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        url, site.run = f"http://127.0.0.1:{running.server_port}", run
        write("own.toml", SUITE.replace("URL", url))
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield site
        running.shutdown()


def test_fetch_prepares_a_mirror_for_a_machine_with_no_network(hub):
    assert "has its data at hand" in hub.run("run", "own.toml", "--available").stderr
    done = hub.run("fetch", "own.toml", "--out", "mirror")
    assert done.stdout.split() == [
        "mirror/hf/us/sets/sales/1D/train-00000-of-00002.parquet",
        "mirror/hf/us/sets/sales/1D/train-00001-of-00002.parquet",
        "mirror/archive/old.zip",
    ], done.stderr
    shutil.rmtree("cache")
    hub.asked.clear()
    done = hub.run("run", "own.toml", "-m", "naive", HARNESS_MIRROR="mirror")
    assert "own: 2 tasks" in done.stdout, done.stderr
    tasks = pd.read_parquet("leaderboards/own/tasks.parquet").query("method == 'naive'")
    assert tasks[["n_series", "mase"]].to_numpy().tolist() == [[2, 2.5 / 1.5], [1, 4.5 / 2.5]]
    assert hub.asked == []


def test_a_missing_shard_is_never_taken_for_the_whole(hub):
    first = "hf/us/sets/sales/1D/train-00000-of-00002.parquet"
    Path("mirror", first).parent.mkdir(parents=True)
    Path("mirror", first).write_bytes(shard("s0"))
    arguments = "run", "own.toml", "-m", "naive", "--tasks", "shards"
    assert hub.run(*arguments, "--available", HARNESS_MIRROR="mirror").returncode == 2
    assert hub.run(*arguments, HARNESS_MIRROR="mirror").returncode == 0
    assert set(pd.read_parquet("leaderboards/own/tasks.parquet").n_series) == {2}


def test_a_download_with_another_hash_is_refused_and_not_kept(hub):
    hub.files["us_births/M/data-00000-of-00001.arrow"] = b"not the births"
    done = hub.run("fetch", "gift-eval", "--tasks", "us_births/M")
    assert "is not the file expected" in done.stderr
    assert "HARNESS_MIRROR" in done.stderr
    assert not list(Path("cache").rglob("*.arrow"))


def test_a_download_with_the_hubs_hash_gives_the_published_score(hub, mirror):
    name = "us_births/M/data-00000-of-00001.arrow"
    hub.files[name] = (mirror / "hf/Salesforce/GiftEval" / name).read_bytes()
    done = hub.run("run", "gift-eval", "--tasks", "us_births/M", "-m", "naive", "--published")
    assert "Of 121 published models" in done.stdout, done.stderr
    assert hub.asked[-1] == f"/datasets/Salesforce/GiftEval/resolve/main/{name}"
