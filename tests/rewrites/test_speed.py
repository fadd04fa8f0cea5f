"""Rewrites for CPU speed, on the patterns that single generated ops do not reach."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.rewrites.harness import fixed, forced, op_types
from unseam.ir.text import parse
from unseam.rewrites.rewrite import NotApplicable
from unseam.rewrites.speed.bias_before_sum import bias_before_sum
from unseam.rewrites.speed.conv3d import conv3d_as_conv2d
from unseam.rewrites.speed.layer_norm import centre_once
from unseam.rewrites.speed.repeat_last import repeat_last
from unseam.rewrites.speed.sliced_siblings import merge_sliced_ops
from unseam.rewrites.speed.split_depthwise import split_depthwise
from unseam.rewrites.speed.subpixel import transposed_as_subpixel
from unseam.rewrites.speed.upsampled_convolution import fold_upsampling
from unseam.rewrites.speed.wasteful_layers import wasteful_layer_in_float
from unseam.rewrites.speed.winograd import winograd

paddings = st.sampled_from(["SAME", "VALID"])
activations = st.sampled_from(["NONE", "RELU", "RELU6"])


def ints(low, high, count):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)


def window_options(axes, strides, dilations, padding, activation):
    spans = zip(axes, strides, dilations, strict=True)
    steps = "".join(f"stride_{a}={s}, dilation_{a}_factor={d}, " for a, s, d in spans)
    return f"{steps}padding='{padding}', fused_activation_function='{activation}'"


def fits(sizes, extents, dilations, padding):
    spans = zip(sizes, extents, dilations, strict=True)
    return padding == "SAME" or all(size > (k - 1) * d for size, k, d in spans)


@given(
    st.integers(1, 2), ints(1, 7, 3), ints(1, 4, 3), ints(1, 3, 3), ints(1, 2, 3), ints(0, 2, 6),
    paddings, activations,
)  # fmt: skip
def test_conv3d(litert, batch, sizes, extents, strides, dilations, pads, padding, activation):
    pairs = [pads[0:2], pads[2:4], pads[4:6]]
    padded = [size + sum(pair) for size, pair in zip(sizes, pairs, strict=True)]
    assume(fits(padded, extents, dilations, padding))
    x = f"PAD(f32{[batch, *sizes, 3]}, {[[0, 0], *pairs, [0, 0]]})"
    options = window_options("dhw", strides, dilations, padding, activation)
    text = f"CONV_3D({x}, const(f32{[*extents, 3, 2]}), const(f32[2]), {options})"
    try:
        patch = forced(litert, conv3d_as_conv2d, text)
    except NotApplicable as reason:
        assume("taps along the depth" not in str(reason))  # the filter meets only padding
        raise
    assert all(op.type == "RESHAPE" or op.output.rank <= 4 for op in patch.after)


@pytest.mark.parametrize(
    "stored", ["f16[3, 2, 2, 4, 2]", "i8[3, 2, 2, 4, 2]([0.01, 0.02], axis=4)"]
)
def test_conv3d_keeps_weights_compressed(litert, stored):
    text = f"CONV_3D(f32[1, 3, 4, 4, 4], DEQUANTIZE(const({stored})))"
    layers = [op for op in forced(litert, conv3d_as_conv2d, text).after if op.type == "CONV_2D"]
    assert [layer.inputs[1].producer.type for layer in layers] == ["DEQUANTIZE"] * 3


@pytest.mark.parametrize(
    ("batch", "height", "stride", "padding"),
    [(1, 12, 1, "SAME"), (2, 15, 2, "SAME"), (1, 17, 1, "VALID"), (2, 14, 2, "VALID")],
)
def test_winograd(litert, batch, height, stride, padding):
    options = window_options("hw", (1, stride), (1, 1), padding, "RELU")
    weights = "const(f32[128, 3, 3, 128]), const(f32[128])"
    text = f"CONV_2D(f32[{batch}, {height}, {34 * stride}, 128], {weights}, {options})"
    assert sum(op.type == "CONV_2D" for op in forced(litert, winograd, text, "xnnpack").after) == 6


@pytest.mark.parametrize(
    ("x", "weights", "target", "reason"),
    [
        ("[1, 20, 20, 64]", "const(f32[64, 3, 3, 64])", "gpu", "float16"),
        ("[1, 20, 20, 64]", "DEQUANTIZE(const(f16[64, 3, 3, 64]))", "xnnpack", "compressed"),
        ("[1, 7, 7, 64]", "const(f32[64, 3, 3, 64])", "xnnpack", "too small"),
        ("[1, 20, 20, 64]", "const(f32[64, 5, 5, 64])", "xnnpack", "three adjacent taps"),
        ("[1, 200, 20, 32]", "const(f32[32, 3, 3, 32])", "xnnpack", "save too little"),
    ],
)
def test_winograd_declines(litert, x, weights, target, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, winograd, f"CONV_2D(f32{x}, {weights}, const(f32[64]))", target)


@given(
    ints(1, 40, 2), st.sampled_from([(7, 7), (31, 1), (1, 31), (2, 27), (9, 4)]), ints(1, 2, 2),
    st.integers(1, 2), st.integers(1, 2), paddings, activations,
)  # fmt: skip
def test_split_depthwise(litert, sizes, extents, strides, dilation, times, padding, activation):
    padding = padding if fits(sizes, extents, [dilation] * 2, padding) else "SAME"
    options = window_options("hw", strides, [dilation] * 2, padding, activation)
    weights = f"const(f32{[1, *extents, 2 * times]}), const(f32[{2 * times}])"
    text = f"DEPTHWISE_CONV_2D(f32{[2, *sizes, 2]}, {weights}, depth_multiplier={times}, {options})"
    pieces = [op for op in forced(litert, split_depthwise, text).after if "CONV" in op.type]
    assert max(op.inputs[1].shape[1] * op.inputs[1].shape[2] for op in pieces) <= 25


@settings(max_examples=60)
@given(ints(8, 10, 2), ints(1, 6, 2), ints(1, 3, 2), ints(0, 2, 2), paddings, activations)
def test_transposed_as_subpixel(litert, sizes, extents, strides, slack, padding, activation):
    assume(max(strides) > 1)
    result = [
        n * s - extra % s if padding == "SAME" else (n - 1) * s + k + extra % s
        for n, k, s, extra in zip(sizes, extents, strides, slack, strict=True)
    ]
    text = (
        f"TRANSPOSE_CONV({[2, *result, 3]}, const(f32{[3, *extents, 2]}), f32{[2, *sizes, 2]},"
        f" const(f32[3]), stride_h={strides[0]}, stride_w={strides[1]}, padding='{padding}',"
        f" fused_activation_function='{activation}')"
    )
    forced(litert, transposed_as_subpixel, text)


X = "x = f32[2, 8, 6, 4]\n"


@pytest.mark.parametrize("extents", ["3, 3", "5, 3"])
@pytest.mark.parametrize(
    "upsampled",
    [
        "RESIZE_NEAREST_NEIGHBOR(x, [24, 18])",
        "RESIZE_NEAREST_NEIGHBOR(x, [16, 6], half_pixel_centers=True)",
        "RESHAPE(BROADCAST_TO(RESHAPE(x, [16, 1, 6, 1, 4]), [16, 2, 6, 2, 4]), [2, 16, 12, 4])",
        "RESHAPE(CONCATENATION(x, x, axis=3), [2, 8, 12, 4])",
    ],
)
def test_fold_upsampling(litert, upsampled, extents):
    weights = f"const(f32[3, {extents}, 4]), const(f32[3])"
    forced(litert, fold_upsampling, f"{X}CONV_2D({upsampled}, {weights})")


@pytest.mark.parametrize(
    "other",
    [
        "RESIZE_NEAREST_NEIGHBOR(x, [12, 9])",
        "RESIZE_NEAREST_NEIGHBOR(x, [16, 12], align_corners=True)",
        "TILE(x, [1, 2, 2, 1])",
        "CONCATENATION(x, x, axis=1)",
        "RESHAPE(CONCATENATION(x, TANH(x), axis=3), [2, 8, 12, 4])",
    ],
)
def test_fold_upsampling_declines_other_repeats(litert, other):
    with pytest.raises(NotApplicable, match="does not follow upsampling"):
        forced(litert, fold_upsampling, f"{X}CONV_2D({other}, const(f32[3, 3, 3, 4]))")


NORM = """
x = f32[1, 8, 8]
mean = MEAN(x, [0, 2])
variance = MEAN(SQUARED_DIFFERENCE(x, RESHAPE(mean, [1, 8, 1])), {axes})
scale = RSQRT(ADD(variance, 0.00001))
shift = SUB({zero}, MUL(scale, mean))
ADD(MUL({x}, RESHAPE(scale, [1, 8, 1])), RESHAPE(shift, {shape}))
"""
USUAL = {"axes": [0, 2], "zero": 0.0, "x": "x", "shape": [1, 8, 1]}


@pytest.mark.parametrize(
    "change", [{"axes": [0, 1]}, {"zero": 1.0}, {"x": "TANH(x)"}, {"shape": [1, 1, 8]}]
)
def test_centre_once_declines_near_misses(litert, change):
    forced(litert, centre_once, NORM.format(**USUAL))
    with pytest.raises(NotApplicable):
        forced(litert, centre_once, NORM.format(**USUAL | change))


def test_unrolled_steps_share_one_input_projection(litert):
    lines = ["x = f32[40, 1, 16]; w = const(f32[32, 16]); u = const(f32[32, 32]); h = f32[1, 32]"]
    for step in range(40):
        projected = f"FULLY_CONNECTED(RESHAPE(SLICE(x, [{step}, 0, 0], [1, 1, 16]), [1, 16]), w)"
        lines.append(f"h = TANH(ADD(ADD({projected}, FULLY_CONNECTED(h, u)), const(f32[32])))")
    types = op_types(fixed(litert, "\n".join(lines), "xnnpack").model)
    assert (types.count("FULLY_CONNECTED"), types.count("ADD")) == (41, 40)


@pytest.mark.parametrize(
    "text",
    [
        "x = f32[4, 8]; ADD(SLICE(x, [0, 0], [2, 8]), SLICE(x, [2, 0], [2, 8]))",
        "FULLY_CONNECTED(SLICE(f32[4, 8], [0, 0], [4, 4]), const(f32[2, 4]))",
        "FULLY_CONNECTED(SLICE(f32[4, 8], [0, 0], [1, 8]), const(i8[2, 8](0.1)))",
        "ADD(SLICE(f32[4, 1], [0, 0], [2, 1]), SLICE(f32[1, 4], [0, 0], [1, 2]))",
    ],
)
def test_merge_sliced_ops_declines(litert, text):
    with pytest.raises(NotApplicable, match="does not work on a slice"):
        forced(litert, merge_sliced_ops, text)


def test_bias_does_not_cross_an_activation(litert):
    layer = "FULLY_CONNECTED(f32[1, 4], const(f32[8, 4]), fused_activation_function='RELU')"
    with pytest.raises(NotApplicable, match="fused activation"):
        forced(litert, bias_before_sum, f"ADD(ADD(f32[1, 8], {layer}), const(f32[8]))")


def test_ordinary_int8_layers_stay_in_integers(litert):
    text = (
        "CONV_2D(i8[1, 8, 8, 16](0.1), const(i8[16, 1, 1, 16](0.01)), const(i32[16](0.001)),"
        " out=i8[1, 8, 8, 16](0.5))"
    )
    with pytest.raises(NotApplicable, match="fit it well"):
        forced(litert, wasteful_layer_in_float, text)


def test_refused_op_goes_first_only_to_join_partitions(litert):
    mask = "CAST(bool[4, 16], out_data_type=f32)"
    split = parse(f"SOFTMAX(ADD(TANH(f32[4, 16]), {mask}))")
    assert litert.observe(split, "xnnpack").partitions == 2
    assert litert.observe(fixed(litert, split, "xnnpack").model, "xnnpack").partitions == 1
    apart = parse(f"return TANH(f32[4, 16]), {mask}")
    assert fixed(litert, apart, "xnnpack").model is apart


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("SLICE(r, [1, 2, 0], [2, 3, 4])", (2, 1, 4)),
        ("RESHAPE(r, [3, 1, 6, 4])", (3, 1, 1, 4)),
        ("LESS(r, 0.5)", (3, 1, 4)),
        ("SUB(f32[4], r)", (3, 1, 4)),
        ("DIV(r, f32[3, 6, 4])", (3, 6, 4)),
    ],
)
def test_repeat_last(litert, text, shape):
    patch = forced(litert, repeat_last, f"r = BROADCAST_TO(f32[3, 1, 4], [3, 6, 4])\n{text}")
    assert patch.after[0].output.shape == shape


@pytest.mark.parametrize(
    "text",
    [
        "TANH(TILE(f32[3, 2, 4], [1, 3, 1]))",
        "RESHAPE(TILE(f32[3, 1, 4], [1, 6, 1]), [18, 4])",
        "LESS(TILE(f32[3, 1, 4], [1, 6, 1]), f32[3, 6, 4])",
    ],
)
def test_repeat_last_declines(litert, text):
    with pytest.raises(NotApplicable):
        forced(litert, repeat_last, text)


@pytest.mark.parametrize("exponent", [0.3, -0.75, 2.2])
def test_power_by_logarithm_holds_on_xnnpack_from_zero_up(litert, exponent):
    model = fixed(litert, f"POW(f32[512], {exponent})", "xnnpack").model
    assert op_types(model) == ["LOG", "SUB", "MAXIMUM", "MUL", "EXP"]
    x = np.resize(np.float32([0, 1, 1e-12, 1e12, 0.37]), 512)
    with np.errstate(all="ignore"):
        expected = x ** np.float32(exponent)
    np.testing.assert_allclose(litert.run(model, [[x]], "xnnpack").outputs[0][0], expected, 1e-4)
