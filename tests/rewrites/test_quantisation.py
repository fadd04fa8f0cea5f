"""Rewrites between quantised and real values, where a clamp or an overflow is easy to lose."""

import numpy as np
import pytest

from tests.rewrites.harness import fixed, forced, op_types
from unseam.ir import Builder
from unseam.ir.text import parse
from unseam.rewrites.quantisation.compute_in_float import stay_in_float
from unseam.rewrites.quantisation.conversions import cancel_quantisation, merge_requantisations
from unseam.rewrites.quantisation.floating import in_float
from unseam.rewrites.rewrite import NotApplicable


def built(patch):
    return [op.type for op in patch.after]


@pytest.mark.parametrize(
    ("x", "stored", "kept"),
    [
        ("f32[64]", "i8[64](0.002)", ["MAXIMUM", "MINIMUM"]),
        ("RELU(f32[64])", "i8[64](0.002, -128)", ["MINIMUM"]),
        ("TANH(f32[64])", "i8[64](0.002, 127)", ["MAXIMUM", "MINIMUM"]),
        ("TANH(f32[64])", "i8[64](0.008)", []),
        ("i8[64](0.1)", "u8[64](0.02, 128)", ["DEQUANTIZE", "MAXIMUM", "MINIMUM"]),
    ],
)
def test_a_round_trip_keeps_each_clamp_that_can_bite(litert, x, stored, kept):
    patch = forced(litert, cancel_quantisation, f"DEQUANTIZE(QUANTIZE({x}, out={stored}))")
    assert built(patch) == kept


@pytest.mark.parametrize("middle", ["i8[64](0.001)", "i8[64](0.5)"])
def test_a_conversion_that_clamps_or_rounds_more_stays(litert, middle):
    text = f"QUANTIZE(QUANTIZE(f32[64], out={middle}), out=i8[64](0.01))"
    with pytest.raises(NotApplicable, match="loses more"):
        forced(litert, merge_requantisations, text)


@pytest.mark.parametrize("engine", ["builtin", "xnnpack"])
@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        ("RSQRT(i8[64](0.01, -128), out=i8[64](0.1, -128))", [-128], 127),
        ("MUL(u8[64](0.1), u8[64](0.1), out=u8[64](1e-30))", [200, 200], 255),
    ],
)
def test_a_result_beyond_int32_saturates(litert, text, inputs, expected, engine):
    original, b = parse(text).graphs[0], Builder()
    model = b.model(original.inputs, [in_float(original.ops[0], b)])
    sample = [np.full(64, value, model.graphs[0].inputs[0].dtype.numpy) for value in inputs]
    assert set(litert.run(model, [sample], engine).outputs[0][0]) == {expected}


def test_uint8_weights_are_widened_at_load_and_stay_bytes(litert):
    text = (
        "CONV_2D(u8[1, 8, 8, 64](0.01), const(u8[64, 1, 1, 64](0.001, 3)), const(i32[64](0.00001)),"
        " out=u8[1, 8, 8, 64](0.05, 128))"
    )
    model = fixed(litert, text, "xnnpack").model
    layer = next(op for op in model.ops() if op.type == "CONV_2D")
    assert layer.inputs[1].producer.inputs[0].nbytes == 64 * 64
    assert litert.observe(model, "xnnpack").outcome == "whole"


def test_padding_stays_beside_a_layer_that_goes_to_float(litert):
    text = (
        "CONV_2D(PAD(i8[1, 16, 16, 3](0.01, 5), [[0, 0], [1, 1], [1, 1], [0, 0]]),"
        " const(i8[16, 3, 3, 3](0.01)), const(i32[16](0.0001)), stride_h=2, stride_w=2,"
        " padding='VALID', out=i8[1, 8, 8, 16](0.1))"
    )
    layer = next(op for op in fixed(litert, text, "xnnpack").model.ops() if op.type == "CONV_2D")
    assert layer.inputs[0].producer.type == "PAD"
    assert layer.inputs[0].dtype.is_float


def test_a_copy_that_ignores_its_scales_is_not_made_to_rescale(litert):
    text = "RESHAPE(QUANTIZE(f32[4], out=i8[4](0.1)), [2, 2], out=i8[2, 2](0.2))"
    with pytest.raises(NotApplicable, match="quantised differently"):
        forced(litert, stay_in_float, text)


def test_neighbouring_refused_ops_share_one_pair_of_conversions(litert):
    text = """
        scores = BATCH_MATMUL(i8[2, 32, 8](0.01, 1), i8[2, 8, 32](0.01, 2), out=i8[2, 32, 32](0.1))
        SOFTMAX(scores, out=i8[2, 32, 32](0.00390625, -128))
    """
    types = op_types(fixed(litert, parse(text), "xnnpack").model)
    assert (types.count("DEQUANTIZE"), types.count("QUANTIZE")) == (2, 1)
