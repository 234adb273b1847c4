"""Runs a sentence encoder on onnxruntime."""

import json
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

_MOST_TOKENS = 64
_ERRORS_ONLY = 3


class Encoder:
    """Thread-safe. Texts run one at a time: in a batch, int8 scaling makes each vector depend on its neighbours."""

    def __init__(self, network: Path, tokenizer: Path, pooling: Path | None) -> None:
        """For a damaged model, it raises whatever the libraries do."""
        # onnxruntime reports its use to its maker, unless it finds this when it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a text is too short to share out, and idle threads spin
        options.log_severity_level = _ERRORS_ONLY
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        self._tokenize, self._tokenizing = _tokenizer(tokenizer), threading.Lock()
        self._first_token_only = bool(pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
        self.fingerprint = self.embed("Which model is this?")
        """Tells this model from any other, without reading its files again."""

    def embed(self, *texts: str) -> Vector:
        """The sum of their vectors, at length 1."""
        return _unit(np.sum([self._run(text) for text in texts], axis=0))

    def _run(self, text: str) -> Vector:
        with self._tokenizing:
            ids = np.array([self._tokenize(text.encode(errors="replace").decode())], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run([self._output], {name: given[name] for name in self._inputs})[0][0]
        tokens = np.atleast_2d(output).astype(np.float32)  # some networks pool by themselves
        return _unit(tokens[0] if self._first_token_only else tokens.mean(axis=0))


def _tokenizer(file: Path) -> Callable[[str], list[int]]:
    if file.suffix == ".db":
        from mcp_guard.search.bpe import Bpe

        return partial(Bpe(file).encode, most=_MOST_TOKENS)
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(file)
    tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
    compiled = tokenizer.compile()
    return lambda text: list(compiled.encode(text).ids)


def _unit(vector: Vector) -> Vector:
    return vector / (float(np.linalg.norm(vector)) or 1)
