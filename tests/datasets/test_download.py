import hashlib
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from uamp.datasets.download import download

CONTENT = b"source\ttarget\n0\t1\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(monkeypatch):
    """A loopback server that gives one of `answers` for each request: a status, then bytes and pauses."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, *parts = self.server.answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            for part in parts:
                self.wfile.write(part) if isinstance(part, bytes) else time.sleep(part)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.url = f"http://127.0.0.1:{running.server_port}/graph/edges.txt"
        threading.Thread(target=running.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield running
        running.shutdown()


def test_a_failed_download_is_retried_and_a_checked_file_is_not_fetched_again(server, tmp_path):
    server.answers = [(503, b""), (200, CONTENT), (200, b"never asked for")]
    for _ in range(2):
        download(server.url, SHA256, tmp_path / "edges.txt", retries=1)
    assert (tmp_path / "edges.txt").read_bytes() == CONTENT
    assert len(server.answers) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, CONTENT[:5]), "the transfer broke off"),
        ((200, CONTENT.upper()), "pinned SHA-256 checksum"),
        ((200, CONTENT[:5], 3, CONTENT[5:]), "no data for 1 seconds"),
        ((404, b""), "HTTP 404"),
    ],
    ids=["cut short", "corrupt", "stalled", "error"],
)
def test_a_bad_answer_leaves_no_file_and_a_retry_mends_it(server, tmp_path, monkeypatch, answer, message):
    monkeypatch.setattr("uamp.datasets.download.TIMEOUT_SECONDS", 1)
    server.answers = [answer, answer, (200, CONTENT)]
    with pytest.raises(ValueError, match=message):
        download(server.url, SHA256, tmp_path / "edges.txt", retries=0)
    assert list(tmp_path.iterdir()) == []
    download(server.url, SHA256, tmp_path / "edges.txt", retries=1)
    assert (tmp_path / "edges.txt").read_bytes() == CONTENT


def test_a_slow_download_may_take_longer_than_the_timeout(server, tmp_path, monkeypatch):
    monkeypatch.setattr("uamp.datasets.download.TIMEOUT_SECONDS", 1)
    server.answers = [(200, *(part for byte in CONTENT for part in (0.08, bytes([byte]))))]
    download(server.url, SHA256, tmp_path / "edges.txt", retries=0)
    assert (tmp_path / "edges.txt").read_bytes() == CONTENT


def test_an_unreachable_host_points_to_the_demo_and_the_mirror(dead_host, tmp_path):
    with pytest.raises(ValueError, match=r"cannot download .*`demo`.*`mirror`"):
        download(f"{dead_host}/edges.txt", SHA256, tmp_path / "edges.txt", retries=0)
    assert list(tmp_path.iterdir()) == []


def test_a_mirror_folder_replaces_the_host_and_is_checked_too(dead_host, tmp_path):
    copy, destination = tmp_path / "my mirror/graph/edges.txt", tmp_path / "out/edges.txt"

    def fetch():
        download(f"{dead_host}/graph/edges.txt", SHA256, destination, mirror=str(tmp_path / "my mirror"))

    with pytest.raises(ValueError, match=r"the mirror has no file .*graph/edges\.txt"):
        fetch()
    copy.parent.mkdir(parents=True)
    copy.write_bytes(b"damaged")
    with pytest.raises(ValueError, match="pinned SHA-256 checksum"):
        fetch()
    assert list(destination.parent.iterdir()) == []
    copy.write_bytes(CONTENT)
    fetch()
    assert destination.read_bytes() == CONTENT


def test_a_download_and_a_copy_from_a_mirror_follow_the_umask(server, tmp_path):
    server.answers, before = [(200, CONTENT)], os.umask(0o027)
    try:
        download(server.url, SHA256, tmp_path / "graph/edges.txt")
        download(server.url, SHA256, tmp_path / "copy.txt", mirror=str(tmp_path))
    finally:
        os.umask(before)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.txt")} == {0o640}
