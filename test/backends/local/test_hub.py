"""Loading by name, from a hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from cosmos_reason_ros.backends.local.hub import find_checkpoint
from cosmos_reason_ros.core.errors import NotReadyError
from test.backends.local.harness import Loaded, chat_of

COMMIT = "c" * 40
REFUSALS = {"nvidia/Cosmos-Reason2-2B": (401, "GatedRepo"), "lab/blocked": (403, ""), "lab/down": (503, "")}


@pytest.fixture
def hub(tiny_model, tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, _, rest = self.path[1:].partition("/resolve/")
            revision, _, file = rest.partition("/")
            status, code, body = 200, "", b"[]"
            if "/tree/" in self.path:
                pass
            elif self.path.startswith("/api/models/lab/tiny"):
                body = json.dumps({"id": "lab/tiny", "sha": COMMIT}).encode()
            elif name != "lab/tiny":
                status, code = REFUSALS.get(name, (404, "RepoNotFound"))
            elif revision not in ("v2", COMMIT):
                status, code = 404, "RevisionNotFound"
            elif not (tiny_model / file).is_file():
                status, code = 404, "EntryNotFound"
            else:
                body = (tiny_model / file).read_bytes()
            self.send_response(status)
            headers = {"X-Error-Code": code, "X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield server
        server.shutdown()


def unplug(server):
    server.shutdown()
    server.server_close()


def test_revision_is_downloaded_and_later_loads_with_no_network(hub, tiny):
    for _ in range(2):
        with Loaded("lab/tiny", model_revision="v2") as loaded:
            assert loaded.capabilities.model == "lab/tiny"
            assert loaded.text(chat_of("Hi")) == tiny.text(chat_of("Hi"))
        unplug(hub)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("", r"nvidia/Cosmos-Reason2-2B is gated, and there is no token.*hf auth login"),
        ("lab/tniy", "neither a folder nor a model on the hub"),
        ("lab/tiny", "has no revision"),
        ("lab/blocked", r"refuses lab/blocked \(HTTP 403\)"),
        ("lab/down", r"does not answer \(HTTP 503\)"),
        ("/no/such/folder", "neither a folder nor a hub id"),
        (__file__, "is a file.*llamacpp"),
    ],
)
def test_model_that_cannot_be_had_is_explained(hub, name, words):
    with pytest.raises(NotReadyError, match=words), Loaded(name):
        pass


def test_token_without_access_is_told_apart_and_never_shown(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    with pytest.raises(NotReadyError, match="your token has no access") as caught:
        find_checkpoint("nvidia/Cosmos-Reason2-2B")
    assert "hf_made_up" not in str(caught.value)


def test_no_network_and_no_copy_is_explained(hub):
    unplug(hub)
    with pytest.raises(NotReadyError, match=r"cannot be downloaded.*Go online once"):
        find_checkpoint("lab/tiny")


def test_half_downloaded_model_with_no_network_is_explained(hub):
    find_checkpoint("lab/tiny", "v2").file("config.json")
    unplug(hub)
    with pytest.raises(NotReadyError, match=r"only a part of lab/tiny.*Go online once"):
        find_checkpoint("lab/tiny", "v2").fetch_weights()
