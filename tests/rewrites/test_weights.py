"""Quantised weights stay small, and weights past the GPU's buffer limit are cut."""

import numpy as np
import pytest

import unseam
from tests.graphs import saved
from tests.rewrites.harness import assert_whole_and_right, fixed, op_types
from unseam.cost.footprint import weight_bytes
from unseam.ir.text import parse
from unseam.targets.gpu.hazards import buffers
from unseam.tflite import read_model

SCALES = np.linspace(0.01, 0.02, 48).round(4).tolist()
OFFSETS = [row % 5 - 2 for row in range(48)]
DENSE = "FULLY_CONNECTED(f32[2, 5, 64], DEQUANTIZE(const({})), const(f32[48]){})"
OPEN = "FULLY_CONNECTED(f32[-1, 64], DEQUANTIZE(const(i8[48, 64]({}))), out=f32[-1, 48])"
TIED = """
    table = DEQUANTIZE(const({}))
    FULLY_CONNECTED(TANH({}), table)
"""
WEIGHT_ONLY = {
    "per channel": DENSE.format(f"i8[48, 64]({SCALES})", ", keep_num_dims=True"),
    "flattening": DENSE.format(f"i4[48, 64]({SCALES})", ""),
    "zero points": DENSE.format(f"i4[48, 64]({SCALES}, {OFFSETS})", ""),
    "unsigned": DENSE.format("u8[48, 64](0.01, 120)", ""),
    "scales that float16 lacks": DENSE.format("i8[48, 64](0.00001)", ""),
    "product": f"BATCH_MATMUL(f32[2, 5, 64], DEQUANTIZE(const(i8[64, 48]({SCALES}, axis=1))))",
    "tied": TIED.format(f"i8[48, 64]({SCALES})", "GATHER(table, i32[5])"),
    "tied, with zero points": TIED.format(
        f"i4[48, 64]({SCALES}, {OFFSETS})", "EMBEDDING_LOOKUP(i32[5], table)"
    ),
    "open batch": OPEN.format("0.01"),
    "open batch, with a zero point": OPEN.format("0.01, 3"),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", WEIGHT_ONLY)
def test_weight_only_layers_are_whole_at_their_size(litert, name):
    original = parse(WEIGHT_ONLY[name])
    model = fixed(litert, original, "gpu").model
    assert weight_bytes(model) <= weight_bytes(original) + 700
    assert_whole_and_right(litert, original, model, "gpu")


def test_the_cpu_s_rounding_is_measured_and_told(tmp_path):
    result = unseam.fix(saved(tmp_path, WEIGHT_ONLY["per channel"]), "gpu", verify="cpu")
    exact, rounded = result.verification.measurements
    assert exact.error < 1e-5 < rounded.error < 0.05
    assert f"moved the outputs by {rounded.error:.2g}" in result.warnings[0]


@pytest.mark.parametrize("allow", [[], ["approximate"]])
def test_a_cpu_that_is_a_target_rounds_only_if_allowed(tmp_path, allow):
    path, out = saved(tmp_path, WEIGHT_ONLY["per channel"]), tmp_path / "out.tflite"
    result = unseam.fix(path, ["gpu", "xnnpack"], output=out, allow=allow, verify="cpu")
    assert {each.after.outcome for each in result.targets.values()} == {"whole"}
    assert (max(each.error for each in result.verification.measurements) > 1e-4) == bool(allow)
    assert weight_bytes(read_model(out)) < 1.1 * weight_bytes(read_model(path))


def test_rounding_that_ruins_the_answers_is_not_accepted(tmp_path):
    """One large channel, which the weights ignore, leaves the others no steps."""
    gains, row = [1000.0] + [1.0] * 63, [0] + [50, -50, 20] * 21
    weights = f"DEQUANTIZE(const(i8[48, 64](0.01), {row}))"
    text = f"FULLY_CONNECTED(MUL(TANH(f32[4, 64]), {gains}), {weights})"
    result = unseam.fix(saved(tmp_path, text), "gpu", verify="cpu")
    assert "convolve-stored-weights" in {change.rewrite for change in result.changes}
    assert "on a CPU it moves the outputs" in result.verification.backed_out[0]


def test_a_product_of_the_weights_with_themselves_is_no_layer(litert):
    text = "w = DEQUANTIZE(const(i8[48, 64](0.01))); MUL(BATCH_MATMUL(w, w, adj_y=True), f32[48])"
    assert set(op_types(fixed(litert, text, "gpu").model)) <= {"MUL", "RESHAPE"}


def test_integers_are_not_unpacked_for_a_cpu(litert):
    original = parse("FULLY_CONNECTED(f32[1, 256], DEQUANTIZE(const(i4[256, 256](0.1))))")
    assert fixed(litert, original, "xnnpack").model is original


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [
        "FULLY_CONNECTED(f32[3, 16], const(f32[50, 16]), const(f32[50]))",
        f"FULLY_CONNECTED(f32[3, 64], const(i4[48, 64]({SCALES})))",
        "FULLY_CONNECTED(f32[3, 64], const(i4[46, 64](0.1, block=32)))",
        "CONV_2D(f32[1, 3, 3, 16], DEQUANTIZE(const(i8[50, 1, 1, 16](0.1))), const(f32[50]))",
        "EMBEDDING_LOOKUP(i32[9], const(f32[50, 16]))",
        f"EMBEDDING_LOOKUP(i32[5], const(i8[48, 64]({SCALES})), out=f32[5, 64])",
        "table = const(f32[50, 16]); FULLY_CONNECTED(GATHER(table, i32[2, 3]), table)",
    ],
)
def test_weights_past_the_buffer_limit_are_cut(litert, monkeypatch, text):
    monkeypatch.setattr(buffers, "LARGEST_BINDING", 2048)
    original = parse(text)
    result = fixed(litert, original, "gpu")
    assert "split-weights" in {rewrite.name for rewrite in result.applied}
    assert weight_bytes(result.model) <= weight_bytes(original) + 200
    assert_whole_and_right(litert, original, result.model, "gpu")


def test_every_row_of_a_cut_table_is_found(litert, monkeypatch):
    monkeypatch.setattr(buffers, "LARGEST_BINDING", 1024)
    original = parse("GATHER(const(f32[50, 16]), i32[5])")
    model, ids = fixed(litert, original, "gpu").model, np.arange(50, dtype=np.int32)
    assert op_types(model).count("GATHER") == 4
    rows = np.reshape(
        litert.run(model, [*map(list, ids.reshape(10, 1, 5))], "builtin").outputs, (50, 16)
    )
    np.testing.assert_array_equal(rows, original.graphs[0].ops[0].data.value)
    assert litert.run(model, [[ids[-5:] + 1]], "builtin").failure
