"""A tiny language model with the official exporter's interface, which the real LiteRT-LM runs."""

import json
import string
from functools import cache

from tests.containers import litertlm
from unseam.ir import Model, Signature
from unseam.ir.graph import called_graphs
from unseam.ir.text import parse
from unseam.tflite import to_bytes

LETTERS = string.ascii_letters + string.digits + " .,?!':;"
VOCABULARY, CAPACITY, CHUNK = len(LETTERS) + 2, 48, 8
METADATA = f"""
    start_token {{ token_ids {{ ids: 1 }} }}
    stop_tokens {{ token_ids {{ ids: 0 }} }}
    max_num_tokens: {CAPACITY}
    llm_model_type {{ generic_model {{}} }}
"""

# As in trained models, the values between layers are in the hundreds: their squares pass float16.
_NORM = """
def norm{i}(x=f32[1, {n}, 32], gain=f32[32]):
    mean = MUL(SUM(MUL(x, x), [2], keep_dims=True), 0.03125)
    return MUL(MUL(x, RSQRT(ADD(mean, 1e-5))), gain)
"""
_FUSED = """STABLEHLO_COMPOSITE({x}, const(f32[32], 1.0), name="odml.rms_norm",
    decomposition_subgraph_index=norm{i}, composite_attributes={{"epsilon": 1e-5}},
    out=f32[1, {n}, 32])"""
_INLINED = "MUL({x}, RSQRT(ADD(MUL(SUM(MUL({x}, {x}), [2], keep_dims=True), 0.03125), 1e-5)))"
_BODY = """
tokens = i32[1, {n}]
input_pos = i32[{n}]
mask = f32[1, 1, {n}, {capacity}]
kv_cache_k_0 = f32[1, 1, {capacity}, 32]
kv_cache_v_0 = f32[1, 1, 32, {capacity}]
table = const(f32[{vocabulary}, 32])
wq, wk, wv, wo = {square}, {square}, {square}, {square}
rows = EMBEDDING_LOOKUP(RESHAPE(tokens, [{n}]), table, out=f32[{n}, 32])
place = CAST(RESHAPE(input_pos, [1, {n}, 1]), out=f32[1, {n}, 1])
x = MUL(ADD(RESHAPE(rows, [1, {n}, 32]), SIN(MUL(place, const(f32[1, 1, 32])))), 400.0)
h = {first}
start = RESHAPE(SLICE(input_pos, [0], [1]), const(i32[0]))
k = RESHAPE(FULLY_CONNECTED(h, wk, None, keep_num_dims=True), [1, 1, {n}, 32])
v = RESHAPE(FULLY_CONNECTED(h, wv, None, keep_num_dims=True), [1, 1, {n}, 32])
keys = DYNAMIC_UPDATE_SLICE(kv_cache_k_0, k, PACK(0, 0, start, 0, values_count=4))
values = DYNAMIC_UPDATE_SLICE(
    kv_cache_v_0, TRANSPOSE(v, [0, 1, 3, 2]), PACK(0, 0, 0, start, values_count=4)
)
"""
_HEAD = """
q = RESHAPE(FULLY_CONNECTED(h, wq, None, keep_num_dims=True), [1, 1, 1, 32])
scores = ADD(MUL(BATCH_MATMUL(q, keys, adj_y=True), 0.03), {mask})
seen = RESHAPE(BATCH_MATMUL(SOFTMAX(scores, beta=1.0), values, adj_y=True), [1, 1, 32])
y = ADD(x, MUL(FULLY_CONNECTED({seen}, wo, None, keep_num_dims=True), 60.0))
logits = FULLY_CONNECTED({last}, {classes}, {bias}, keep_num_dims=True)
return keys, values, logits
"""
RANK_5 = "RESHAPE(TANH(RESHAPE(seen, [1, 1, 2, 4, 4])), [1, 1, 32])"
"""For `seen`: something that the GPU refuses, and `fix` cures."""


def _signature(key, n, fused, int8, mask, seen, offset):
    def norm(i, x):
        return (_FUSED if fused else _INLINED).format(i=i, x=x, n=n)

    def weights(rows):
        scales = [0.008] * rows
        return f"const(i8[{rows}, 32]({scales}, axis=0))" if int8 else f"const(f32[{rows}, 32])"

    text = "".join(_NORM.format(i=i, n=n) for i in range(2 * fused))
    sizes = {"n": n, "capacity": CAPACITY, "vocabulary": VOCABULARY}
    text += _BODY.format(first=norm(0, "x"), square=weights(32), **sizes)
    last = {"last": norm(1, "y"), "classes": weights(VOCABULARY), "mask": mask, "seen": seen}
    head = _HEAD.format(bias=f"const(f32[{VOCABULARY}], {offset})" if offset else None, **last)
    graph = parse(text + (head if n == 1 else "return keys, values")).graphs[0]
    names = ["kv_cache_k_0", "kv_cache_v_0", "logits"]
    inputs = sorted((x.name, x) for x in graph.inputs)
    for tensor in graph.inputs + graph.outputs:
        tensor.name = f"{key}_{tensor.name}"
    return Signature(key, graph, inputs, list(zip(names, graph.outputs, strict=False)))


def language_model(fused=True, int8=False, mask="mask", seen="seen", offset=0.0):
    """Unless `fused`, its norms overflow in float16. `offset` is added to every logit.

    The rest are parts of its text.
    """
    lengths = {f"prefill_{CHUNK}": CHUNK, "decode": 1}
    signatures = [_signature(key, n, fused, int8, mask, seen, offset) for key, n in lengths.items()]
    return Model(called_graphs(each.graph for each in signatures), signatures)


def tokenizer():
    """One token for each letter."""
    names = ["<end>", "<start>", *LETTERS]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": [
                {"id": n, "content": names[n], "special": True, **flags} for n in (0, 1)
            ],
            "decoder": {"type": "Fuse"},
            "model": {
                "type": "BPE",
                "vocab": {name: n for n, name in enumerate(names)},
                "merges": [],
            },
        }
    )


@cache
def chat_file(**variant):
    return litertlm({"PREFILL_DECODE": to_bytes(language_model(**variant))}, tokenizer(), METADATA)


_TRANSCRIBE = """
heard = f32[1, 6, 8]
ids = i32[1, 12]
x = GATHER(const(f32[20, 8]), ids)
attention = SOFTMAX(BATCH_MATMUL(x, heard, adj_y=True), beta={beta})
y = BATCH_MATMUL(attention, heard)
logits = FULLY_CONNECTED(y, const(f32[20, 8]), None, keep_num_dims=True)
"""


def transcriber(beta=1.0):
    """An encoder, and a decoder with no cache."""
    texts = {"encode": "y = TANH(f32[1, 6, 8])", "decode": _TRANSCRIBE.format(beta=beta)}
    signatures = [
        Signature(
            key, graph, *([(t.name, t) for t in side] for side in (graph.inputs, graph.outputs))
        )
        for key, text in texts.items()
        for graph in parse(text).graphs
    ]
    return Model([each.graph for each in signatures], signatures)
