"""Runs a sentence encoder on onnxruntime."""

import hashlib
import json
import os
from functools import lru_cache

import numpy as np
from tokenizers import Tokenizer, Truncation

from mcp_guard.search.meaning import Vector, unit
from mcp_guard.search.model import ModelFiles, NoModelError
from mcp_guard.search.passages import Passage

_MOST_TOKENS = 128
_MOST_CHARS = 2000
_REMEMBERED_TEXTS = 1024
_ERRORS_ONLY = 3


class Encoder:
    """Thread-safe. Texts run one at a time: in a batch, int8 scaling makes each vector depend on its neighbours."""

    def __init__(self, files: ModelFiles) -> None:
        """Raises NoModelError."""
        self._text_vector = lru_cache(_REMEMBERED_TEXTS)(self._run)
        try:
            self._load(files)
            self.dimensions = len(self._run("test"))
        except Exception as error:  # onnxruntime's errors share no other base
            reason = str(error).strip().partition("\n")[0]
            fix = "Run `mcp-guard index` to download it again, or name another in `search.model`."
            raise NoModelError(f"the model cannot be run ({reason})", fix) from error

    def embed(self, passage: Passage) -> Vector:
        return unit(np.sum([self._text_vector(text[:_MOST_CHARS]) for text in passage], axis=0))

    def _load(self, files: ModelFiles) -> None:
        # onnxruntime reports its use to its maker, unless it finds this when it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a text is too short to share out, and idle threads spin
        options.log_severity_level = _ERRORS_ONLY
        self._session = onnxruntime.InferenceSession(files.network, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name
        tokenizer = Tokenizer.from_file(files.tokenizer)
        its_most = tokenizer.truncation.max_length if tokenizer.truncation else _MOST_TOKENS
        tokenizer.padding, tokenizer.truncation = None, Truncation(min(its_most, _MOST_TOKENS))
        self._tokenizer = tokenizer.compile()
        pooling = json.loads(files.pooling.read_bytes()) if files.pooling else {}
        self._first_token_only = bool(pooling.get("pooling_mode_cls_token"))
        identity = hashlib.sha256(bytes([self._first_token_only]))
        for path in (files.network, files.tokenizer):
            with path.open("rb") as file:
                identity.update(hashlib.file_digest(file, "sha256").digest())
        self.identity = identity.digest()

    def _run(self, text: str) -> Vector:
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], dtype=np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run([self._output], {name: given[name] for name in self._inputs})[0][0]
        tokens = np.atleast_2d(output).astype(np.float32)  # some networks pool by themselves
        return unit(tokens[0] if self._first_token_only else tokens.mean(axis=0))
