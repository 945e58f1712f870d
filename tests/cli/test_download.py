"""Against a server on this computer, with a generated file; the real address is never contacted."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from frozenread import FrozenReadError
from frozenread.cli.main import app
from frozenread.datasets.loaders import cocahis
from tests.support.cocahis_files import write_cocahis


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        content = self.server.content
        self.send_response(404 if self.path == "/gone" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"/cut": content[:1000], "/altered": content[::-1], "/gone": b""}.get(self.path, content))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.requested_paths = write_cocahis(tmp_path / "served.hdf5", side=32).read_bytes(), []
        server.address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(cocahis, "URL", f"{server.address}/CoCaHis.hdf5")
        monkeypatch.setattr(cocahis, "MD5", hashlib.md5(server.content).hexdigest())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run_download(directory, *options):
    return CliRunner().invoke(app, ["download", "cocahis", "--out", str(directory), *options], catch_exceptions=False)


def test_the_file_is_fetched_once_with_progress_and_its_facts_are_reported(server, tmp_path):
    result = run_download(tmp_path / "new")
    assert (tmp_path / "new" / "CoCaHis.hdf5").read_bytes() == server.content
    assert "100%" in result.stderr and "expected MD5" in result.stdout and "patients 6, not 19" in result.stderr
    assert run_download(tmp_path / "new").exit_code == 0 and server.requested_paths == ["/CoCaHis.hdf5"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("/gone", "answered 404"), ("/cut", "connection broke"), ("/altered", "not have CoCaHis's MD5")],
)
def test_failed_download_names_its_cause_and_leaves_no_file(server, tmp_path, path, message):
    with pytest.raises(FrozenReadError, match=message):
        run_download(tmp_path / "new", "--url", server.address + path)
    assert not list((tmp_path / "new").iterdir())


def test_another_file_of_that_name_is_never_overwritten(server, tmp_path):
    (tmp_path / "CoCaHis.hdf5").write_text("mine")
    with pytest.raises(FrozenReadError, match="already there"):
        run_download(tmp_path)
    assert (tmp_path / "CoCaHis.hdf5").read_text() == "mine" and not server.requested_paths
