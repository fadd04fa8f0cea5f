"""Whatever is wrong with a file, the user gets one message that says what, and what to do."""

import gc
import re
import tracemalloc
import zipfile

import pytest
from ai_edge_litert import schema_py_generated as api

from tests.tflite import samples
from tests.tflite.mutations import exercise, mutated
from tests.tflite.samples import File, adder, assorted, with_zip
from unseam.errors import UnseamError
from unseam.tflite import read_bytes, read_model, to_bytes

ADVICE = re.compile(r"(?i)[.;] (check|convert|download|export|extract|name|run|unzip|upgrade|dec)")


def refusal(path):
    with pytest.raises(UnseamError) as caught:
        read_model(path)
    message = str(caught.value)
    assert str(path) in message and "\n" not in message and ADVICE.search(message), message
    assert gc.isenabled()
    return message.replace(str(path), "")


@pytest.fixture
def refused(tmp_path):
    def message(data):
        (path := tmp_path / "model.tflite").write_bytes(data)
        return refusal(path)

    return message


def test_paths_that_are_not_files(tmp_path):
    assert "does not exist" in refusal(tmp_path / "model.tflite")
    assert "a folder" in refusal(tmp_path)
    (tmp_path / "saved_model.pb").touch()
    assert "SavedModel" in refusal(tmp_path)


OTHER_FORMATS = [
    ("empty", b""),
    ("truncated", adder().bytes()[:6]),
    ("truncated", adder().bytes()[:200]),
    ("Git LFS", b"version https://git-lfs.github.com/spec/v1\noid sha256:12ab\nsize 9\n"),
    ("ONNX", b"\x08\x09\x12\x07pytorch\x1a\x052.5.0:\x80\x01"),
    ("SavedModel", b"\x08\x01\x12\xc5\x9b\x01\x0a\x80\x02\x12\x90\x01\x0a\x08\x0a\x04NoOp"),
    ("Keras", b"\x89HDF\r\n\x1a\n" + bytes(40)),
    ("Keras", with_zip(b"", {"config.json": b"{}", "model.weights.h5": b""})),
    ("PyTorch", with_zip(b"", {"archive/data.pkl": b"", "archive/version": b"3"})),
    ("PyTorch", b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."),
    ("safetensors", (80).to_bytes(8, "little") + b'{"weight":{"dtype":"F32"'),
    ("safetensors", (60).to_bytes(8, "little") + b'{"weight":{"dtype":"F32"'),
    ("only check, fix", with_zip(b"\0\0", {"detector.tflite": adder().bytes()})),
    (".task", with_zip(b"", {"TF_LITE_PREFILL_DECODE": adder().bytes()})[:-30]),
    (".litertlm", b"LITERTLM\1\0\0\0" + bytes(40)),
    ("GGUF", b"GGUF\3\0\0\0"),
    ("gzip", b"\x1f\x8b\x08\0" + bytes(8)),
    ("HTML", b"\n<!DOCTYPE html>"),
    ("TFL3", b"just some words"),
]


@pytest.mark.parametrize(("cause", "data"), OTHER_FORMATS, ids=[c for c, _ in OTHER_FORMATS])
def test_other_formats_are_named(refused, cause, data):
    assert cause in refused(data)


def assign(root, path, value):
    *steps, last = path.split()
    for step in steps:
        root = root[int(step)] if step.isdigit() else getattr(root, step)
    setattr(root, last, value)


FAULTS = [
    ("subgraphs 0 inputs", [99], "tensor index 99"),
    ("subgraphs 0 outputs", [-1], "tensor index -1"),
    ("subgraphs 0 operators 0 inputs", [0, -2], "op #0 of subgraph 0, tensor index -2"),
    ("subgraphs 0 operators 0 outputs", [3], "tensor index 3"),
    ("subgraphs 0 operators 0 intermediates", [99], "tensor index 99"),
    ("subgraphs 0 operators 0 opcodeIndex", 99, "operator code index 99"),
    ("subgraphs 0 operators 0 builtinOptions elseSubgraphIndex", 6, "subgraph index 6"),
    ("subgraphs 0 operators 0 builtinOptions elseSubgraphIndex", 0, "call each other in a cycle"),
    ("subgraphs 0 tensors 0 buffer", 99, "buffer index 99"),
    ("subgraphs 0 tensors 0 externalBuffer", 9, "external buffer 9"),
    ("subgraphs 0 tensors 0 type", 99, "element type index 99"),
    ("subgraphs 0 tensors 0 shape", [-3], "impossible shape"),
    ("subgraphs 0 tensors 0 shape", [2**30] * 3, "impossible shape"),
    ("subgraphs 0 tensors 0 shape", [0] + [2**30] * 3, "impossible shape"),
    ("subgraphs 0 tensors 0 shape", [1] * 65, "rank 65"),
    ("subgraphs 5 tensors 1 shape", [3], "needs 6 bytes but stores 4"),
    ("subgraphs 5 tensors 4 quantization details scales", 99, "tensor index 99"),
    ("subgraphs 5 tensors 4 quantization details zeroPoints", -2, "tensor index -2"),
    ("subgraphs 5 operators 1 inputs", [0], "lacks one of its 2 required inputs"),
    ("subgraphs 5 operators 1 inputs", [0, -1], "lacks one of its 2 required inputs"),
    ("subgraphs 5 operators 1 inputs", [8, 4], "graph has a cycle"),
    ("subgraphs 5 operators 1 inputs", [12, 4], "out of order"),
    ("subgraphs 5 operators 1 outputs", [], "has no output"),
    ("subgraphs 5 operators 1 outputs", [3], "another op also writes"),
    ("subgraphs 5 operators 4 largeCustomOptionsOffset", 2**40, "truncated"),
    ("subgraphs 5 operators", [], "control dependency"),
    ("signatureDefs 0 subgraphIndex", 6, "subgraph index 6"),
    ("signatureDefs 0 inputs 0 tensorIndex", 3, "tensor index 3"),
    ("metadata 0 buffer", 99, "buffer index 99"),
    ("metadataBuffer", [-1], "buffer index -1"),
    ("buffers 1 offset", 2**63, "truncated"),
    ("externalBuffers", [api.ExternalBufferT(1, 2)], "group index 2"),
]


@pytest.mark.parametrize(("path", "value", "cause"), FAULTS)
def test_faults_are_named(refused, path, value, cause):
    file = assorted()
    assign(file.model, path, value)
    assert cause in refused(file.bytes())


def test_a_model_needs_a_subgraph(refused):
    file = File()
    file.model.subgraphs = []
    assert "no subgraphs" in refused(file.bytes())


def test_calls_cannot_nest_without_limit(refused):
    file = File()
    for callee in range(1, 70):
        file.op("CALL_ONCE", [], [], api.CallOnceOptionsT(callee))
        file.subgraph("deeper")
    assert "nest deeper" in refused(file.bytes())


class Shared:
    """A table that is stored once, however often it is referred to."""

    def __init__(self, table):
        self.table, self.offset = table, None

    def Pack(self, builder):
        self.offset = self.offset or self.table.Pack(builder)
        return self.offset


@pytest.mark.parametrize("repeated", ["subgraphs", "scales", "buffers"])
def test_a_small_file_cannot_describe_an_enormous_model(refused, repeated):
    file, many = File(), 1000
    if repeated == "subgraphs":
        file.graph.tensors = [Shared(api.TensorT())] * many
        file.model.subgraphs = [Shared(file.graph)] * many
    elif repeated == "scales":
        quantization = api.QuantizationParametersT(scale=[1.0] * 4 * many)
        file.graph.tensors = [Shared(api.TensorT(quantization=quantization))] * many
    else:
        file.model.buffers = [Shared(api.BufferT([1] * 16 * many))] * many
    assert "far more than the file's size" in refused(file.bytes())


def test_no_truncation_goes_unnoticed():
    data = samples.reencoded(assorted().bytes())
    for size in [*range(0, len(data), 37), len(data) - 1]:
        with pytest.raises(UnseamError, match=r"truncated|empty"):
            read_bytes(data[:size])


SEEDS = {
    "assorted": lambda: assorted().bytes(),
    "weights outside": lambda: to_bytes(read_bytes(adder().bytes()), reencode=True, limit=0),
    "external": lambda: samples.external("w.bin").bytes(),
    "zip": lambda: with_zip(adder().bytes(), compression=zipfile.ZIP_LZMA),
}


@pytest.mark.parametrize("name", SEEDS)
def test_damage_is_survived_or_refused(name):
    data = SEEDS[name]()
    assert exercise(data)
    tracemalloc.start()
    try:
        readable = [exercise(mutated(data, seed)) for seed in range(150)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert any(readable) and not all(readable)
    assert peak < 2**24
