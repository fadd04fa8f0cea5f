"""A language model of SmolLM2's build and of any width, with random weights in dynamic int8."""

import json
import math
import tempfile
from pathlib import Path

import litert_lm_builder as lm
import numpy as np
from flatbuffers import flexbuffers

from unseam.ir import Builder, DType, Graph, Model, Signature, Tensor
from unseam.ir.graph import called_graphs
from unseam.ir.tensor import Quantization
from unseam.tflite import write_model

LAYERS, VOCABULARY, CAPACITY, HEAD = 30, 49_152, 128, 64
_METADATA = f"stop_tokens {{ token_ids {{ ids: 0 }} }} max_num_tokens: {CAPACITY}"


class _Weights:
    """By name, so that both signatures share them."""

    def __init__(self) -> None:
        self._rng, self._made = np.random.default_rng(0), dict[str, Tensor]()

    def __call__(self, name: str, rows: int, columns: int) -> Tensor:
        if name not in self._made:
            values = self._rng.integers(-127, 128, (rows, columns), np.int8)
            scales = Quantization.affine([1 / 73 / math.sqrt(columns)] * rows, axis=0)
            self._made[name] = Tensor.constant(values, DType.INT8, scales)
        return self._made[name].copy()


def _norm(b: Builder, x: Tensor) -> Tensor:
    gain, inner = Tensor.constant(np.ones(x.shape[-1], np.float32)), Builder()
    value, scale = x.like(), Tensor("", DType.FLOAT32, gain.shape)
    mean = inner.op("MEAN", inner.op("MUL", value, value), [2], keep_dims=True)
    y = inner.op(
        "MUL", inner.op("MUL", value, inner.op("RSQRT", inner.op("ADD", mean, 1e-5))), scale
    )
    return b.op(
        "STABLEHLO_COMPOSITE", x, gain, out=x.like(), name="odml.rms_norm",
        decomposition_subgraph_index=inner.graph([value, scale], [y], "norm"),
        composite_attributes=bytes(flexbuffers.Dumps({"epsilon": 1e-5})),
    )  # fmt: skip


def _signature(key: str, count: int, width: int, weights: _Weights) -> Signature:
    b, heads, inputs, outputs = Builder(), width // HEAD, dict[str, Tensor](), dict[str, Tensor]()

    def given(name: str, dtype: DType, *shape: int) -> Tensor:
        return inputs.setdefault(name, Tensor(f"{key}_{name}", dtype, shape))

    def layer(name: str, x: Tensor, rows: int) -> Tensor:
        return b.op(
            "FULLY_CONNECTED", x, weights(name, rows, x.shape[-1]), None, keep_num_dims=True
        )

    def split(x: Tensor) -> Tensor:
        return b.op("TRANSPOSE", b.op("RESHAPE", x, [1, count, -1, HEAD]), [0, 2, 1, 3])

    tokens = b.op("RESHAPE", given("tokens", DType.INT32, 1, count), [count])
    first = b.op("SLICE", given("input_pos", DType.INT32, count), [0], [1])
    start = b.op("PACK", 0, 0, b.op("RESHAPE", first, np.zeros(0, np.int32)), 0, values_count=4)
    mask = given("mask", DType.FLOAT32, 1, 1, count, CAPACITY)
    rows = Tensor("", DType.FLOAT32, (count, width))
    x = b.op("EMBEDDING_LOOKUP", tokens, weights("table", VOCABULARY, width), out=rows)
    x = b.op("RESHAPE", x, [1, count, width])
    for n in range(LAYERS):
        h = _norm(b, x)
        for kind in "kv":
            name = f"kv_cache_{kind}_{n}"
            cache = given(name, DType.FLOAT32, 1, 1, CAPACITY, HEAD)
            outputs[name] = b.op("DYNAMIC_UPDATE_SLICE", cache, split(layer(name, h, HEAD)), start)
        if count > 1 and n == LAYERS - 1:
            break
        queries = b.op("RESHAPE", split(layer(f"q{n}", h, width)), [1, 1, heads * count, HEAD])
        scores = b.op("BATCH_MATMUL", queries, outputs[f"kv_cache_k_{n}"], adj_y=True)
        scores = b.op("ADD", b.op("MUL", scores, 0.125), b.concat([mask] * heads, 2))
        seen = b.op("BATCH_MATMUL", b.op("SOFTMAX", scores, beta=1.0), outputs[f"kv_cache_v_{n}"])
        seen = b.op("TRANSPOSE", b.op("RESHAPE", seen, [1, heads, count, HEAD]), [0, 2, 1, 3])
        x = b.op("ADD", x, layer(f"o{n}", b.op("RESHAPE", seen, [1, count, width]), width))
        h = _norm(b, x)
        gate, up = (layer(f"{name}{n}", h, width * 8 // 3) for name in ("gate", "up"))
        gated = b.op("MUL", b.op("MUL", gate, b.op("LOGISTIC", gate)), up)
        x = b.op("ADD", x, layer(f"down{n}", gated, width))
    if count == 1:
        outputs["logits"] = layer("table", _norm(b, x), VOCABULARY)
    graph: Graph = b.graph(list(inputs.values()), list(outputs.values()), key)
    return Signature(key, graph, sorted(inputs.items()), sorted(outputs.items()))


def write(path: Path, width: int) -> None:
    """A `width` of 576 is SmolLM2-135M's. Each token is one character."""
    weights = _Weights()
    signatures = [_signature(*each, width, weights) for each in (("prefill_32", 32), ("decode", 1))]
    letters = {chr(n + 32 if n < 95 else n + 0x10000): n for n in range(VOCABULARY)}
    tokenizer = {
        "decoder": {"type": "Fuse"},
        "model": {"type": "BPE", "vocab": letters, "merges": []},
    }
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, path.open("wb") as file:
        model, words, about = (Path(folder, name) for name in ("m.tflite", "t.json", "m.pbtext"))
        write_model(Model(called_graphs(each.graph for each in signatures), signatures), model)
        words.write_text(json.dumps(tokenizer))
        about.write_text(_METADATA)
        builder = lm.LitertLmFileBuilder().add_llm_metadata(str(about)).add_hf_tokenizer(str(words))
        builder.add_tflite_model(str(model), lm.TfLiteModelType.PREFILL_DECODE).build(file)
