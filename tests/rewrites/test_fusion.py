"""Scales, padding and activations fold into their neighbours, and only where that is valid."""

from itertools import product

import pytest

from tests.rewrites.harness import assert_whole_and_right, fixed, forced, op_types
from unseam.ir import DType
from unseam.ir.text import parse
from unseam.ir.values import stored_source
from unseam.rewrites.fusion.fold_input_scale import fold_input_scale
from unseam.rewrites.fusion.fold_output_scale import fold_output_scale
from unseam.rewrites.fusion.fold_padding import fold_padding
from unseam.rewrites.fusion.fuse_activation import fuse_activation
from unseam.rewrites.fusion.layers import FOLDABLE
from unseam.rewrites.fusion.merge_scales import merge_scales
from unseam.rewrites.fusion.recognise_activation import recognise_activation
from unseam.rewrites.fusion.recognise_softmax import recognise_softmax
from unseam.rewrites.rewrite import NotApplicable

TARGETS = ["xnnpack", pytest.param("gpu", marks=pytest.mark.gpu)]
IMAGE, ROWS = "f32[1, 5, 5, 4]", "f32[3, 4]"
PER_CHANNEL = "([0.01, 0.02, 0.03, 0.04], axis=0)"
BIAS = "const(f32[4])"

# Each has four channels in and four out, but the second, which has eight out.
LAYER_CASES = {
    "conv": (IMAGE, "CONV_2D({x}, const(f32[4, 3, 2, 4]), " + BIAS + ", padding='VALID')"),
    "multiplier": (
        IMAGE,
        "DEPTHWISE_CONV_2D({x}, const(f32[1, 3, 3, 8]), const(f32[8]), depth_multiplier=2,"
        " padding='VALID')",
    ),
    "groups": (IMAGE, "CONV_2D({x}, const(f32[4, 1, 1, 2]), " + BIAS + ")"),
    "3d": ("f32[1, 3, 4, 4, 4]", "CONV_3D({x}, const(f32[2, 2, 2, 4, 4]), None, padding='VALID')"),
    "product": ("f32[2, 3, 4]", "FULLY_CONNECTED({x}, const(f32[4, 4]), None)"),
    "transposed": (IMAGE, "TRANSPOSE_CONV([1, 5, 5, 4], const(f32[4, 3, 3, 4]), {x})"),
}
ARITHMETIC = [
    "MUL({c}, {x})",
    "DIV({x}, {c})",
    "SUB({c}, {x})",
    "ADD(MUL(SUB({x}, {c}), {c}), 2.0)",
]


def declines(litert, rewrite, text, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, rewrite, text, "xnnpack")


def product_of(weights, x=ROWS):
    return f"FULLY_CONNECTED({x}, {weights}, {BIAS})"


def weights_in(ops):
    (layer,) = (op for op in ops if op.type in FOLDABLE)
    return stored_source(layer.inputs[1])


@pytest.mark.parametrize(("name", "arithmetic"), list(product(LAYER_CASES, ARITHMETIC)))
def test_arithmetic_folds_into_the_layer_on_either_side(litert, name, arithmetic):
    x, layer = LAYER_CASES[name]
    channels = f"const(f32[{8 if name == 'multiplier' else 4}])"
    after = arithmetic.format(x=layer.format(x=x), c=channels)
    assert len(forced(litert, fold_output_scale, after).after) == 1
    before = layer.format(x=arithmetic.format(x=f"TANH({x})", c=BIAS))
    if name == "transposed" and "SUB" in arithmetic:
        declines(litert, fold_input_scale, before, "padding")
    else:
        assert len(forced(litert, fold_input_scale, before, "xnnpack").after) == 1


def test_a_scale_is_followed_through_reshapes_and_transposes(litert):
    heads = f"TRANSPOSE(RESHAPE({product_of('const(f32[4, 4])')}, [3, 2, 2]), [1, 2, 0])"
    forced(litert, fold_output_scale, f"MUL({heads}, const(f32[1, 2, 2, 1]))")
    declines(litert, fold_output_scale, f"MUL({heads}, const(f32[3]))", "by position")
    rows = "RESHAPE(TRANSPOSE(ADD(x, const(f32[1, 2, 2, 1])), [0, 3, 2, 1]), [3, 4])"
    text = "x = TANH(f32[2, 2, 3]); " + product_of("const(f32[4, 4])", rows)
    forced(litert, fold_input_scale, text, "xnnpack")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("weights", "factor", "dtype"),
    [
        (f"DEQUANTIZE(const(i8[4, 4]{PER_CHANNEL}))", "[-2.5, 0.0, 0.3, 1.0]", DType.INT8),
        (f"const(i8[4, 4]{PER_CHANNEL})", "[-2.5, 0.1, 0.3, 1.0]", DType.INT8),
        ("const(i8[4, 4](0.01))", "0.3", DType.INT8),
        ("DEQUANTIZE(const(f16[4, 4]))", "[4.0, -2.0, 1.0, 8.0]", DType.FLOAT16),
    ],
)
def test_compressed_weights_stay_compressed(litert, target, weights, factor, dtype):
    text = f"ADD(MUL({product_of(weights)}, {factor}), {BIAS})"
    assert weights_in(forced(litert, fold_output_scale, text).after).dtype is dtype
    original = parse(text)
    model = fixed(litert, original, target).model
    assert not {"MUL", "ADD"} & set(op_types(model))
    assert_whole_and_right(litert, original, model, target)


@pytest.mark.parametrize(
    ("weights", "factor"),
    [
        ("DEQUANTIZE(const(f16[4, 4]))", "0.3"),
        ("const(i8[4, 4](0.01))", BIAS),
        ("DEQUANTIZE(const(i8[4, 4](0.01), -128))", "-1.0"),
        ("DEQUANTIZE(const(u8[4, 4](0.01, 128)))", "-1.0"),
    ],
)
def test_compressed_weights_lose_no_accuracy(litert, weights, factor):
    declines(litert, fold_output_scale, f"MUL({product_of(weights)}, {factor})", "accuracy")


def test_a_shift_folds_past_weights_that_cannot_take_a_scale(litert):
    x = f"ADD(MUL({ROWS}, {BIAS}), {BIAS})"
    patch = forced(
        litert, fold_input_scale, product_of("DEQUANTIZE(const(f16[4, 4]))", x), "xnnpack"
    )
    assert [op.type for op in patch.before] == ["ADD", "DEQUANTIZE", "FULLY_CONNECTED"]


def test_the_scale_of_attention_scores_ends_in_the_weights_of_the_queries(litert):
    queries = f"RESHAPE({product_of('const(f32[4, 4])')}, [1, 3, 4])"
    text = f"MUL(RESHAPE(BATCH_MATMUL({queries}, f32[1, 4, 3]), [1, 1, 3, 3]), 0.5)"
    assert "MUL" not in op_types(fixed(litert, text, "xnnpack").model)


def test_batch_norm_folds_before_its_layer_is_lowered(litert):
    x, layer = LAYER_CASES["3d"]
    result = fixed(litert, f"RELU(ADD(MUL({layer.format(x=x)}, {BIAS}), {BIAS}))", "gpu")
    assert not {"CONV_3D", "MUL", "RELU"} & set(op_types(result.model))


def test_a_chain_of_scales_copies_the_weights_once(litert):
    text = f"MUL(ADD(MUL(DIV({product_of('const(f32[4, 4])')}, 3.0), {BIAS}), {BIAS}), {BIAS})"
    result = fixed(litert, text, "xnnpack")
    assert op_types(result.model) == ["FULLY_CONNECTED"]
    held = {t for p in result.patches for op in p.after for t in op.inputs if t.shape == (4, 4)}
    assert len(held) == 1


def test_shared_weights_take_a_bias_but_no_scale(litert):
    text = f"w = const(f32[4, 4]); MUL({product_of('w')}, 3.0); ADD({product_of('w')}, 3.0)"
    model = fixed(litert, text, "xnnpack").model
    assert op_types(model) == ["FULLY_CONNECTED", "MUL", "FULLY_CONNECTED"]


def test_weights_in_a_shared_buffer_take_no_scale(litert):
    model = parse(f"MUL({product_of('const(f32[4, 4])')}, 3.0); {product_of('const(f32[4, 4])')}")
    first, _, second = model.graphs[0].ops
    second.inputs[1].buffer = first.inputs[1].buffer
    assert "MUL" in op_types(fixed(litert, model, "xnnpack").model)


def test_a_norm_folds_into_all_of_its_readers_or_none(litert):
    norm = f"x = MUL({ROWS}, {BIAS}); " + f"{product_of('const(f32[4, 4])', 'x')}; " * 2
    assert op_types(fixed(litert, norm, "xnnpack").model) == ["FULLY_CONNECTED"] * 2
    for other in ("TANH(x)", product_of("DEQUANTIZE(const(f16[4, 4]))", "x")):
        assert not fixed(litert, norm + other, "xnnpack").patches


def test_only_a_scale_passes_a_padding_convolution(litert):
    layer = "CONV_2D({}, const(f32[4, 3, 3, 4]), " + BIAS + ")"
    forced(litert, fold_input_scale, layer.format(f"MUL({IMAGE}, {BIAS})"))
    declines(litert, fold_input_scale, layer.format(f"ADD(TANH({IMAGE}), {BIAS})"), "padding")


def test_only_a_positive_scale_passes_a_relu(litert):
    layer = f"FULLY_CONNECTED({ROWS}, const(f32[4, 4]), {BIAS}, fused_activation_function='RELU')"
    forced(litert, fold_output_scale, f"MUL({layer}, 3.0)")
    for text in (f"MUL({layer}, -3.0)", f"ADD({layer}, 3.0)"):
        declines(litert, fold_output_scale, text, "activation")


def test_a_layer_that_quantises_its_input_takes_nothing_before_it(litert):
    text = product_of("const(i8[4, 4](0.01))", f"ADD({ROWS}, 3.0)")
    declines(litert, fold_input_scale, text, "quantises")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"ADD(MUL(SUB(1.0, TANH({ROWS})), -1e4), 0.001)", "too large"),
        (f"MUL(MUL({ROWS}, const(f32[3, 1])), {BIAS})", "different axes"),
        (f"MUL(DIV(2.0, {ROWS}), 3.0)", "alone"),
        (f"MUL(MUL({ROWS}, -2.0, fused_activation_function='RELU'), 3.0)", "alone"),
    ],
)
def test_scales_that_must_not_merge(litert, text, reason):
    declines(litert, merge_scales, text, reason)


def test_padding_folds_exactly_where_it_is_same(litert):
    folded = set()
    for case in product((6, 7), (1, 2), (1, 2), (0, 1, 2), (0, 1, 2)):
        size, stride, dilation, *pads = case
        text = f"""
            x = RESHAPE(i8[{size}, 8](0.1, 5), [1, {size}, 4, 2])
            x = PAD(x, [[0, 0], {pads}, [0, 0], [0, 0]])
            CONV_2D(x, const(i8[2, 3, 1, 2](0.002)), const(i32[2](0.0002)), padding="VALID",
                    stride_h={stride}, dilation_h_factor={dilation})"""
        try:
            forced(litert, fold_padding, text)
        except NotApplicable:
            continue
        folded.add(case)
    assert {(6, 1, 1, 1, 1), (7, 2, 1, 1, 1), (6, 2, 1, 0, 1), (6, 1, 2, 2, 2)} <= folded
    assert (6, 2, 1, 1, 1) not in folded


def test_zeros_fold_into_a_max_pool_only_below_its_input(litert):
    pool = """MAX_POOL_2D(PAD({}, [[0, 0], [1, 1], [1, 1], [0, 0]]),
        filter_height=3, filter_width=3, padding="VALID")"""
    forced(litert, fold_padding, pool.format(f"RELU({IMAGE})"))
    declines(litert, fold_padding, pool.format(IMAGE), "greatest")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "host",
    [
        *(layer.format(x=x) for name, (x, layer) in LAYER_CASES.items() if name != "3d"),
        f"SUB({IMAGE}, {IMAGE})",
        f"MAX_POOL_2D({IMAGE}, filter_height=2, filter_width=2)",
        f"AVERAGE_POOL_2D({IMAGE}, filter_height=2, filter_width=2)",
    ],
    ids=lambda host: host.partition("(")[0],
)
def test_delegates_honour_the_fused_activation(litert, target, host):
    original = parse(f"MINIMUM(MAXIMUM({host}, -1.0), 1.0)")
    model = fixed(litert, original, target).model
    assert not {"MINIMUM", "MAXIMUM"} & set(op_types(model))
    assert_whole_and_right(litert, original, model, target)


def test_a_quantised_activation_fuses_unless_it_requantises(litert):
    total = "ADD(i8[3, 4](0.1, 3), i8[3, 4](0.1, 3))"
    assert forced(litert, fuse_activation, f"RELU6({total})").after[0].activation == "RELU6"
    declines(litert, fuse_activation, f"RELU({total}, out=i8[3, 4](0.01, -128))", "requantises")


def test_other_limits_do_not_fuse(litert):
    declines(litert, fuse_activation, f"MINIMUM(RELU(ADD({ROWS}, {ROWS})), 5.0)", "limits")


@pytest.mark.parametrize(
    ("spelling", "op_type"),
    [
        ("MUL(MUL(ADD(x, 3.0, fused_activation_function='RELU6'), 0.16666667), x)", "HARD_SWISH"),
        ("MUL(x, MAXIMUM(MINIMUM(ADD(DIV(x, 6.0), 0.5), 1.0), 0.0))", "HARD_SWISH"),
        ("MUL(x, LOGISTIC(MUL(x, ADD(MUL(SQUARE(x), 0.0713548), 1.5957691))))", "GELU"),
        ("DIV(1.0, ADD(EXP(NEG(x)), 1.0))", "LOGISTIC"),
        ("SUB(MUL(LOGISTIC(ADD(x, x)), 2.0), 1.0)", "TANH"),
        ("ADD(MUL(TANH(MUL(x, 0.5)), 0.5), 0.5)", "LOGISTIC"),
        ("e = EXP(MUL(x, -2.0)); DIV(SUB(1.0, e), ADD(e, 1.0))", "TANH"),
        ("MAXIMUM(x, MUL(x, 0.1))", "LEAKY_RELU"),
        ("ADD(MUL(x, 0.6), MUL(ABS(x), 0.4))", "LEAKY_RELU"),
        ("SUB(RELU(x), MUL(RELU(NEG(x)), 0.2))", "LEAKY_RELU"),
    ],
)
def test_an_activation_is_known_however_it_is_spelt(litert, spelling, op_type):
    patch = forced(litert, recognise_activation, f"x = {IMAGE}; {spelling}")
    assert [op.type for op in patch.after] == [op_type]


@pytest.mark.parametrize(
    "spelling",
    [
        "MUL(x, LOGISTIC(MUL(x, 1.702)))",
        "MUL(MUL(x, RELU6(ADD(x, 3.0))), 0.16667)",
        "ADD(TANH(x), 1e-30)",
        "MAXIMUM(LOGISTIC(x), 1e-30)",
        "MUL(LOGISTIC(x), 0.99999994)",
        "DIV(MUL(x, RELU6(SUB(ADD(x, 12582912.0), 12582909.0))), 6.0)",
        "ADD(MAXIMUM(x, MUL(x, 0.1)), MUL(RELU(SUB(1e-3, ABS(SUB(x, 20.0)))), 1e-3))",
        f"DIV(MUL({IMAGE}, RELU6(ADD(x, 3.0))), 6.0)",
        "MINIMUM(MAXIMUM(x, MUL(x, 0.1)), 1e6)",
    ],
)
def test_a_near_function_is_not_taken_for_an_activation(litert, spelling):
    declines(litert, recognise_activation, f"x = {IMAGE}; {spelling}", "known activation")


@pytest.mark.parametrize("total", ["SUM(e, [0], keep_dims=True)", "SUM(e, [1])", "f32[4, 1]"])
def test_other_quotients_are_not_a_softmax(litert, total):
    with pytest.raises(NotApplicable):
        forced(litert, recognise_softmax, f"e = EXP(f32[4, 4]); DIV(e, {total})")
