"""Turns a ModernBERT encoder, as its maker publishes it, into the small ONNX build that `Encoder` runs."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]

SOURCE_FILES = ("config.json", "model.safetensors")

_RUNTIME = "com.microsoft"
_LARGEST_FACTOR = 63
"""Of a weight. With the whole int8 range, sums overflow on processors without VNNI."""
_MAPPED_FROM_BYTES = 1 << 20
"""A table this large stays in a file of its own, and only the rows in use are read into memory."""


def convert(source: Path, network: Path) -> None:
    """From a folder with SOURCE_FILES. Covers the granite models' kind: bfloat16, SiLU, no biases, first token."""
    given_config, weights = (source / name for name in SOURCE_FILES)
    config = json.loads(given_config.read_bytes())
    # Within this length every token sees every other, so the layers' sliding windows need no mask.
    most_tokens = config["local_attention"] // 2
    model = _Network(config, weights, most_tokens).build()
    table = f"{network.name}_data"
    onnx.save(model, network, save_as_external_data=True, location=table, size_threshold=_MAPPED_FROM_BYTES)


class _Network:
    """Each method adds steps to the graph, and returns the name of their result."""

    def __init__(self, config: dict[str, Any], weights: Path, most_tokens: int) -> None:
        self._config = config
        self._most_tokens = most_tokens
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._weights = weights
        with weights.open("rb") as file:
            self._header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            self._header_end = file.tell()

    def build(self) -> onnx.ModelProto:
        table, _ = _quantized(self._weight("embeddings.tok_embeddings"), 127)  # the norm undoes any row's scale
        tokens = self._step("Cast", self._step("Gather", table, "input_ids"), to=TensorProto.FLOAT)
        state = self._norm(tokens, "embeddings.norm")
        for layer in range(self._config["num_hidden_layers"]):
            state = self._step("Add", state, self._attention(state, layer))
            state = self._step("Add", state, self._feed_forward(state, layer))
        first_token = self._step("Gather", self._norm(state, "final_norm"), np.array(0, np.int64), axis=1)
        given = helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"])
        vector = helper.make_tensor_value_info(first_token, TensorProto.FLOAT, [1, self._config["hidden_size"]])
        graph = helper.make_graph(self._nodes, "encoder", [given], [vector], self._constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
        return helper.make_model(graph, ir_version=8, opset_imports=operators)

    def _attention(self, state: str, layer: int) -> str:
        heads = self._config["num_attention_heads"]
        width = self._config["hidden_size"] // heads
        reach = "local" if layer % self._config["global_attn_every_n_layers"] else "global"
        frequencies = self._config[f"{reach}_rope_theta"] ** -(np.arange(0, width, 2) / width)
        angles = np.outer(np.arange(self._most_tokens), frequencies).astype(np.float32)
        turn = np.array([0], np.int64), np.cos(angles), np.sin(angles)
        normed = self._norm(state, f"layers.{layer}.attn_norm") if layer else state
        query, key, value = self._projections(normed, f"layers.{layer}.attn.Wqkv", 3)
        query, key = (self._step("RotaryEmbedding", each, *turn, domain=_RUNTIME) for each in (query, key))
        attended = self._step("MultiHeadAttention", query, key, value, num_heads=heads, domain=_RUNTIME)
        return self._projections(attended, f"layers.{layer}.attn.Wo", 1)[0]

    def _feed_forward(self, state: str, layer: int) -> str:
        signal, gate = self._projections(self._norm(state, f"layers.{layer}.mlp_norm"), f"layers.{layer}.mlp.Wi", 2)
        gated = self._step("Mul", self._step("Mul", signal, self._step("Sigmoid", signal)), gate)
        # A few tokens have huge values here. On one int8 scale with them, the others would be rounded away.
        size = self._step("ReduceMax", self._step("Abs", gated), axes=[-1])
        projected = self._projections(self._step("Div", gated, size), f"layers.{layer}.mlp.Wo", 1)[0]
        return self._step("Mul", projected, size)

    def _projections(self, state: str, name: str, count: int) -> list[str]:
        parts = (_quantized(part, _LARGEST_FACTOR) for part in np.split(self._weight(name), count))
        return [self._step("DynamicQuantizeMatMul", state, rows.T, scales, domain=_RUNTIME) for rows, scales in parts]

    def _norm(self, state: str, name: str) -> str:
        return self._step("LayerNormalization", state, self._weight(name), epsilon=self._config["norm_eps"])

    def _step(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        result = f"step{len(self._nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, array: Array) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def _weight(self, name: str) -> Array:
        """Read by hand, as numpy has no bfloat16: it is the upper half of a float32."""
        entry = self._header[f"{name}.weight"]
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, not BF16")
        halves = np.memmap(self._weights, "<u2", "r", self._header_end + entry["data_offsets"][0], (*entry["shape"],))
        bits: Array = np.left_shift(halves, 16, dtype=np.uint32)
        return bits.view(np.float32)


def _quantized(rows: Array, largest: int) -> tuple[Array, Array]:
    """As int8, and the scale of each row. Overwrites `rows`, which may be 300 MB."""
    scales = np.maximum(rows.max(axis=1), -rows.min(axis=1)).clip(min=1e-12) / np.float32(largest)
    rows /= scales[:, np.newaxis]
    return np.rint(rows, out=rows).astype(np.int8), scales
