"""The model's way from a hub to the search. The hub here is a loopback server with the real model's files."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from mcp_guard.config.search import ENGLISH_MODEL, MULTILINGUAL_MODEL, Search
from mcp_guard.search.finder import Finder, model_status
from support.toolbox import CATALOG, HAS_RUNTIME, MODEL, NO_MODEL, NO_RUNTIME

needs_model = pytest.mark.skipif(MODEL is None, reason=NO_MODEL)
needs_runtime = pytest.mark.skipif(not HAS_RUNTIME, reason=NO_RUNTIME)
FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
COMMIT = re.compile(r"/([0-9a-f]{40})\b")
SCRIPT = """
import pathlib, sys
from mcp_guard.core.model import Tool
from mcp_guard.search.finder import Finder, Search, model_status

settings, tools = Search(model=sys.argv[1] or None), (Tool("a", {"name": "b"}),)
finder = Finder(settings, pathlib.Path("state"))
if sys.argv[2] == "prepare":
    status = finder.prepare(tools, print)
else:
    finder.find(tools, "b")
    status = model_status(settings)
print(status.detail, status.fix)
"""


def tiny_modernbert():
    """The files of a network of one layer, with random weights."""
    config = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1, "norm_eps": 1e-5}
    config |= {"local_attention": 128, "global_attn_every_n_layers": 3, "global_rope_theta": 100.0}
    end = {"SpecialToken": {"id": "?"}}
    tokenizer = {
        "model": {"vocab": {token: number for number, token in enumerate(["?", "e", "s", "t", "es", "st", "est"])}},
        "pre_tokenizer": {"pretokenizers": [{"pattern": {"Regex": "[est]+"}}]},
        "post_processor": {"single": [end, end], "special_tokens": {"?": {"ids": [0]}}},
    }
    shapes = {"embeddings.tok_embeddings": [7, 32], "embeddings.norm": [32], "final_norm": [32]}
    layer = {"attn.Wqkv": [96, 32], "attn.Wo": [32, 32], "mlp_norm": [32], "mlp.Wi": [64, 32], "mlp.Wo": [32, 32]}
    header, body, random = {}, b"", np.random.default_rng(0)
    for name, shape in (shapes | {f"layers.0.{name}": shape for name, shape in layer.items()}).items():
        start, body = len(body), body + random.standard_normal(shape, np.float32).view("<u2")[..., 1::2].tobytes()
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, len(body)]}
    head = json.dumps(header).encode()
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(head).to_bytes(8, "little") + head + body,
    }


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        if f"/{MULTILINGUAL_MODEL}/resolve/" in self.path:
            body = self.server.multilingual[self.path.split("/", 5)[5]]
        elif "/resolve/" in self.path:
            body = (MODEL / self.path.split("/", 5)[5]).read_bytes()
        else:
            names = ["model.safetensors"] if "/acme/weights" in self.path else FILES
            body = json.dumps({"id": "acme", "siblings": [{"rfilename": name} for name in names]}).encode()
        self.send_response(404 if "/missing" in self.path else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", next(iter(COMMIT.findall(self.path)), "c" * 40))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.multilingual = [], tiny_modernbert()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def status_after(action, hub, model="acme/encoder"):
    """In a process of its own, as the hub's client reads its environment once."""
    env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
    command = [sys.executable, "-c", SCRIPT, model, action]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


@needs_runtime
def test_serving_never_downloads_and_says_how_to_get_the_model(hub):
    assert "acme/encoder is not downloaded. Run `mcp-guard index`" in status_after("search", hub)
    assert hub.requests == []


@needs_model
@pytest.mark.slow
def test_the_model_is_downloaded_once_and_again_if_it_is_damaged(hub, home):
    size = (MODEL / FILES[1]).stat().st_size
    assert f"Downloading model_quantized.onnx {size} {size}" in status_after("prepare", hub)
    hub.requests.clear()
    assert "by meaning" in status_after("prepare", hub)
    assert hub.requests == []

    next(home.glob(".cache/huggingface/hub/*/snapshots/*/onnx/*")).resolve().write_bytes(b"damaged")

    assert "by meaning" in status_after("prepare", hub)


@needs_model
@pytest.mark.slow
def test_the_pinned_multilingual_model_is_converted_once_and_a_failure_leaves_nothing_behind(hub, home):
    """It takes three processes, each of which imports the hub's client and onnxruntime."""
    builds = home / ".cache/huggingface/assets/mcp-guard"
    hub.multilingual["model.safetensors"] = hub.multilingual["model.safetensors"][:-100]
    assert f"in English only: the model {MULTILINGUAL_MODEL} could not be" in status_after("prepare", hub, "")
    assert list(builds.iterdir()) == []

    hub.multilingual = tiny_modernbert()
    assert f"with {ENGLISH_MODEL} and {MULTILINGUAL_MODEL}. None" in status_after("prepare", hub, "")
    [build] = builds.iterdir()
    assert {file.name for file in build.iterdir()} == {"model_quantized.onnx", "tokenizer.json", "vocabulary.db"}
    assert all(COMMIT.search(path) for path in hub.requests if "/resolve/" in path)

    hub.requests.clear()
    (build / "vocabulary.db").unlink()
    assert status_after("prepare", hub, "").endswith(". None\n")
    assert (hub.requests, (build / "vocabulary.db").exists()) == ([], True)


@needs_runtime
@pytest.mark.parametrize(
    ("model", "cause"), [("acme/missing", "could not be downloaded"), ("acme/weights", "has no ONNX build")]
)
def test_a_model_that_the_hub_cannot_give_is_explained(hub, model, cause):
    assert f"by words alone: the model {model} {cause}" in status_after("prepare", hub, model)


@needs_runtime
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

    assert "extra `semantic`" in model_status(Search()).fix
    assert Finder(Search(), state).find(CATALOG, "drain node").top.name == "drain_node"


@pytest.mark.parametrize("off", [False, "false", "off", "No"])
def test_search_by_meaning_can_be_turned_off(off):
    status = model_status(Search(semantic=off))

    assert (status.by_meaning, status.fix) == (False, None)
