"""Fetching benchmark data, from a folder or from a server of the test's own."""

import csv
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mollifier._runtime import datasets
from mollifier.errors import MollifierError

TABLE = b"a\tknows\tb\n"
CHECKSUM = hashlib.sha256(TABLE).hexdigest()


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """Points every download at a server on loopback, and gives the paths that it is asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200 if self.path == "/table" else 404)
            self.end_headers()
            self.wfile.write(TABLE)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        base = f"http://127.0.0.1:{server.server_port}"
        sources = {
            "toy/train.tsv": (f"{base}/table", CHECKSUM),
            "toy/altered.tsv": (f"{base}/table", "0" * 64),
            "toy/moved.tsv": (f"{base}/moved", CHECKSUM),
        }
        monkeypatch.setattr(datasets, "_sources", lambda: sources)
        monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("MOLLIFIER_DATA", raising=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield asked
        server.shutdown()


def test_a_file_is_downloaded_once_and_again_if_it_is_spoilt(requests):
    path = datasets.fetch("toy/train.tsv")
    assert datasets.fetch("toy/train.tsv").read_bytes() == TABLE
    assert requests == ["/table"]
    path.write_bytes(TABLE[:4])
    assert datasets.fetch("toy/train.tsv").read_bytes() == TABLE


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("toy/altered.tsv", "SHA256"),
        ("toy/moved.tsv", "404"),
        ("toy/new.tsv", "no download address"),
    ],
)
def test_a_failed_download_is_explained_and_keeps_nothing(name, says, requests, tmp_path):
    with pytest.raises(MollifierError, match=f"(?s){name}.*{says}.*MOLLIFIER_DATA"):
        datasets.fetch(name)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_the_users_folder_comes_first_and_need_not_be_complete(requests, tmp_path, monkeypatch):
    monkeypatch.setenv("MOLLIFIER_DATA", str(tmp_path))
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/moved.tsv").write_text("mine")
    assert datasets.fetch("toy/moved.tsv").read_text() == "mine"
    assert requests == []
    assert datasets.fetch("toy/train.tsv").read_bytes() == TABLE


def test_addresses_and_checksums_are_the_published_ones(shared):
    with (shared / "data" / "MANIFEST.tsv").open() as manifest:
        published = [set(row) for row in csv.reader(manifest, delimiter="\t")]
    sources = datasets._sources()
    assert len(sources) > 50
    for name, (address, checksum) in sources.items():
        assert any({name, address, checksum} <= row for row in published), name
