"""The model's way from a hub to the search. The hub here is a loopback server with the real model's files."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcp_guard.core.settings.search import Search
from mcp_guard.search.finder import Finder, model_status
from support.toolbox import CATALOG, MODEL, NO_MODEL

needs_model = pytest.mark.skipif(MODEL is None, reason=NO_MODEL)
FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
SCRIPT = """
import pathlib, sys
from mcp_guard.core.model import Tool
from mcp_guard.search.finder import Finder, Search, model_status

settings, tools = Search(model=sys.argv[1]), (Tool("a", {"name": "b"}),)
finder = Finder(settings, pathlib.Path("state"))
if sys.argv[2] == "prepare":
    status = finder.prepare(tools, print)
else:
    finder.find(tools, "b")
    status = model_status(settings)
print(status.detail, status.fix)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        if "/acme/encoder/resolve/" in self.path:
            body = (MODEL / self.path.split("/", 5)[5]).read_bytes()
        else:
            names = FILES if "/acme/encoder" in self.path else ["model.safetensors"]
            body = json.dumps({"id": "acme", "siblings": [{"rfilename": name} for name in names]}).encode()
        self.send_response(404 if "/missing" in self.path else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "c" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def status_after(action, hub, model="acme/encoder"):
    """In a process of its own, as the hub's client reads its environment once."""
    env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
    command = [sys.executable, "-c", SCRIPT, model, action]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def test_serving_never_downloads_and_says_how_to_get_the_model(hub):
    assert "acme/encoder is not downloaded. Run `mcp-guard index`" in status_after("search", hub)
    assert hub.requests == []


@needs_model
def test_the_model_is_downloaded_once_and_again_if_it_is_damaged(hub, home):
    size = (MODEL / FILES[1]).stat().st_size
    assert f"Downloading model_quantized.onnx {size} {size}" in status_after("prepare", hub)
    hub.requests.clear()
    assert "by meaning" in status_after("prepare", hub)
    assert hub.requests == []

    next(home.glob(".cache/huggingface/hub/*/snapshots/*/onnx/*")).resolve().write_bytes(b"damaged")

    assert "by meaning" in status_after("prepare", hub)


@pytest.mark.parametrize(
    ("model", "cause"), [("acme/missing", "could not be downloaded"), ("acme/weights", "has no ONNX build")]
)
def test_a_model_that_the_hub_cannot_give_is_explained(hub, model, cause):
    assert f"by words alone: the model {model} {cause}" in status_after("prepare", hub, model)


@pytest.mark.parametrize(
    ("files", "cause"), [(None, "does not exist"), ([], "holds no model"), (["tokenizer.json", "model.onnx"], "be run")]
)
def test_with_a_bad_folder_search_goes_by_words_and_the_status_says_why(tmp_path, state, files, cause):
    settings = Search(model=str(tmp_path / "model"))
    if files is not None:
        (tmp_path / "model").mkdir()
        for name in files:
            (tmp_path / "model" / name).write_text("damaged")

    status = model_status(settings)

    assert (status.by_meaning, cause in status.detail, bool(status.fix)) == (False, True, True)
    assert Finder(settings, state).find(CATALOG, "drain node").top.name == "drain_node"


def test_without_the_extra_search_goes_by_words_and_the_status_says_why(state, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    assert "[semantic]" in model_status(Search()).fix
    assert Finder(Search(), state).find(CATALOG, "drain node").top.name == "drain_node"


@pytest.mark.parametrize("off", [False, "false", "off", "No"])
def test_search_by_meaning_can_be_turned_off(off):
    status = model_status(Search(semantic=off))

    assert (status.by_meaning, status.fix) == (False, None)
