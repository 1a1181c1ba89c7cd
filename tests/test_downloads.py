"""Downloads, from a server on the loopback interface. No test here knows a real address."""

import hashlib
import http.server
import socket
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import write

import harness
from harness import HarnessError
from harness.data import originals, sources
from harness.data.downloads import Remote, converted

CSV = b"ds,y\n1,5\n2,6\n3,7\n"
SHA256 = hashlib.sha256(CSV).hexdigest()


@pytest.fixture(autouse=True)
def cached(workspace, monkeypatch):
    """Lists the files in a cache of the test's own."""
    monkeypatch.setenv("HARNESS_CACHE", str(workspace / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HARNESS_MIRROR", raising=False)
    return lambda: sorted(p.name for p in (workspace / "cache").rglob("*") if p.is_file())


@pytest.fixture
def server():
    site = SimpleNamespace(files={"/a.csv": CSV}, asked=[], cut=False)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            if self.path not in site.files:
                self.send_error(404)
                return
            body = site.files[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-4] if site.cut else body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        site.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield site
        running.shutdown()


@pytest.mark.parametrize("sha256", [SHA256, SHA256.upper(), None])
def test_a_file_is_downloaded_once(server, sha256):
    remote = Remote("a.csv", f"{server.url}/a.csv", sha256)
    assert [remote.fetch().read_bytes() for _ in range(2)] == [CSV, CSV]
    assert server.asked == ["/a.csv"]


@pytest.mark.parametrize("sha256", [SHA256, None])
def test_a_cut_connection_leaves_nothing_and_the_next_try_works(server, cached, sha256):
    remote, server.cut = Remote("a.csv", f"{server.url}/a.csv", sha256), True
    with pytest.raises(HarnessError, match="Could not download"):
        remote.fetch()
    assert cached() == []
    server.cut = False
    assert remote.fetch().read_bytes() == CSV


@pytest.mark.parametrize(
    ("path", "sha256", "cause"),
    [("a.csv", "0" * 64, "not the file expected"), ("b.csv", None, "404 Client Error")],
)
def test_a_wrong_hash_or_a_404_leaves_nothing(server, cached, path, sha256, cause):
    with pytest.raises(HarnessError, match=cause):
        Remote(path, f"{server.url}/{path}", sha256).fetch()
    assert cached() == []


def test_a_damaged_cache_is_replaced(server):
    remote = Remote("a.csv", f"{server.url}/a.csv", SHA256)
    remote.fetch().write_bytes(CSV[:-4])
    assert remote.fetch().read_bytes() == CSV


def test_with_no_network_the_message_says_what_to_get_and_where_to_put_it():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, but not listening
        remote = Remote("m/a.csv", f"http://127.0.0.1:{closed.getsockname()[1]}/a.csv", SHA256)
        with pytest.raises(HarnessError) as raised:
            remote.fetch()
    for part in (remote.name, remote.url, str(remote.cached), "HARNESS_MIRROR"):
        assert part in str(raised.value)
    write(remote.cached, "")
    remote.cached.write_bytes(CSV)
    assert remote.fetch() == remote.cached


def test_fetch_makes_a_mirror_which_comes_first_and_is_checked(server, cached, monkeypatch):
    card = f'url = "{server.url}/a.csv"\nsha256 = "{SHA256}"\nmirror_path = "m/a.csv"\n'
    write("datasets/mine.toml", card)
    assert harness.fetch("mine", "mirror") == [Path("mirror/m/a.csv")]
    monkeypatch.setenv("HARNESS_MIRROR", "mirror")
    monkeypatch.setenv("HARNESS_CACHE", "elsewhere")
    assert sources.load("mine", {}).values.tolist() == [5, 6, 7]
    assert server.asked == ["/a.csv"]
    write("mirror/m/a.csv", "ds,y\n1,0\n")
    with pytest.raises(HarnessError, match="not the file expected"):
        sources.load("mine", {})


def test_m4_files_with_no_hash_are_checked_by_their_count_of_series(server, cached):
    server.files = {"/train.csv": b"V1,V2,V3,V4\nY1,1,2,3\n", "/test.csv": b"V1,V2,V3\nY1,4,5\n"}
    remotes = [Remote(path[1:], server.url + path) for path in server.files]

    def two_series(train, test):
        return originals.m4(train, test, count=2, horizon=2)

    with pytest.raises(HarnessError, match="the same 2 series"):
        converted(remotes, two_series)
    assert cached() == []
    server.files["/train.csv"] += b"Y2,6,7,\n"
    server.files["/test.csv"] += b"Y2,8,9\n"
    assert converted(remotes, two_series)["values"].to_pylist() == [[1, 2, 3, 4, 5], [6, 7, 8, 9]]
    for remote in remotes:
        remote.cached.unlink()
    assert len(converted(remotes, two_series)) == 2
    assert len(server.asked) == 4
