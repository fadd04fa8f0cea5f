"""Lowerings at poles, ties and the ends of their types, and in the GPU's float16."""

import math

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, context, fixed, op_types
from unseam.ir.copying import extract
from unseam.ir.text import format_graph, parse
from unseam.optimise.driver import apply_rewrites
from unseam.optimise.patch import propose
from unseam.rewrites import all_rewrites

LEAST, MOST = -(2**31), 2**31 - 1
SIZES = [0, 3e-4, 4e-3, 0.05, 1, 9, 300, 4000, 60000]


def halves(*shape, scale=1, seed=0):
    """Noise that float16 holds exactly, so that only the ops can lose digits."""
    noise = np.random.default_rng(seed).uniform(-1, 1, shape) * scale
    return noise.astype(np.float16).astype(np.float32)


def of_every_size(*shape):
    """One entry of the first axis for each of `SIZES`."""
    return halves(len(SIZES), *shape, scale=np.reshape(SIZES, (-1,) + (1,) * len(shape)))


def run(litert, model, inputs, engine="builtin"):
    sample = [
        np.asarray(x, tensor.dtype.numpy).reshape(tensor.shape)
        for x, tensor in zip(inputs, model.graphs[0].inputs, strict=True)
    ]
    result = litert.run(model, [sample], engine)
    assert not result.failure, result.failure
    return result.outputs[0][0]


def rewritten(litert, text, target="gpu"):
    return apply_rewrites(parse(text), all_rewrites(), context(litert, target)).model


def lowered(litert, name, text, target="gpu"):
    """Just what one rewrite builds for a graph's only op."""
    graph = parse(text).graphs[0]
    (rewrite,) = (each for each in all_rewrites() if each.name == name)
    return extract(*propose(rewrite, graph.ops[0], context(litert, target)), graph.inputs)


def assert_right_on_gpu(litert, text, inputs, expected=None, floor=1e-4, model=None):
    """Whole there, and right element by element at either precision, down to `floor` in float16."""
    model = model or rewritten(litert, text)
    where = format_graph(model.graphs[0])
    assert litert.observe(model, "gpu").outcome == "whole", where
    expected = run(litert, parse(text), inputs) if expected is None else expected
    for engine, limit in (("xnnpack", 1e-4), ("gpu", 1e-4), ("gpu16", 1e-2)):
        actual = run(litert, model, inputs, engine).reshape(np.shape(expected))
        if actual.dtype.kind == "f":
            slack = floor * limit * 100
            np.testing.assert_allclose(actual, expected, limit, slack, err_msg=f"{engine} {where}")
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=f"{engine} {where}")


@pytest.mark.gpu
@pytest.mark.parametrize("width", [3, 128])
def test_l2_norm_of_any_row(litert, width):
    x = np.vstack([of_every_size(width), halves(2, width, scale=[[2e-7], [1e-5]])])
    assert_right_on_gpu(litert, f"L2_NORMALIZATION(f32{list(x.shape)})", [x])


@pytest.mark.gpu
@pytest.mark.parametrize("op", ["L2_NORMALIZATION", "LOG_SOFTMAX"])
def test_a_row_may_be_longer_than_float16_counts(litert, op):
    x = np.full((1, 69532), 3, np.float32)
    expected = x.size**-0.5 if op == "L2_NORMALIZATION" else -math.log(x.size)
    assert_right_on_gpu(litert, f"{op}(f32{list(x.shape)})", [x], np.full(x.shape, expected))


@pytest.mark.gpu
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_l2_pool_of_small_windows_beside_large_ones(litert, padding):
    x = of_every_size(4, 5, 3).reshape(1, -1, 5, 3)
    options = f"filter_height=2, filter_width=3, stride_h=2, padding={padding!r}"
    assert_right_on_gpu(litert, f"L2_POOL_2D(f32{list(x.shape)}, {options})", [x], floor=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("radius", "bias", "alpha", "beta"),
    [(2, 1, 1e-4, 0.75), (2, 2, 2e-5, 0.75), (5, 1, 1, 0.5), (1, 1e-3, 4, 1), (0, 1, 0.1, 0.3)],
)
def test_local_response_of_small_channels_beside_large_ones(litert, radius, bias, alpha, beta):
    x = of_every_size(14)
    x = np.stack([x, np.where(np.arange(14) == 0, 60000, x)])[None].astype(np.float64)
    band = abs(np.arange(14)[:, None] - np.arange(14)) <= radius
    text = f"""LOCAL_RESPONSE_NORMALIZATION(
        f32{list(x.shape)}, radius={radius}, bias={bias:f}, alpha={alpha:f}, beta={beta:f})"""
    assert_right_on_gpu(litert, text, [x], x * (bias + alpha * x**2 @ band) ** -beta, floor=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("beta", [0.3, 0.5, 2.0, 30.0])
def test_softmax_of_large_logits_at_a_temperature(litert, beta):
    x = [[40000, 39968, 0, -5, 7, 1], [1001, 1000, 999.5, 1003, 0, 1], [-6e4] * 4 + [1, 0.5]]
    assert_right_on_gpu(litert, f"SOFTMAX(f32[3, 6], beta={beta})", [x])


@pytest.mark.gpu
def test_fourier_magnitudes_of_quiet_and_loud_frames(litert):
    x = np.zeros((8, 1, 16), np.float32)
    x[:, 0, 1] = np.float16(SIZES[:-1])  # an impulse has the same magnitude at every frequency
    text = "COMPLEX_ABS(RFFT2D(f32[8, 1, 16], [1, 16], out=c64[8, 1, 9]), out=f32[8, 1, 9])"
    assert_right_on_gpu(litert, text, [x], floor=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "edges", [[3001.0, 1e5, 2e5], [-3e9, -2.5, 0.5, 2.0**24 + 4, 2.0**31, 3e9], [4096.0]]
)
def test_buckets_of_integers(litert, edges):
    near = [int(edge) + step for edge in edges for step in (-65, -64, -2, -1, 0, 1)]
    x = np.clip([*near, LEAST, MOST], LEAST, MOST)
    text = f"BUCKETIZE(i32[{len(x)}], boundaries={edges}, out=i32[{len(x)}])"
    assert_right_on_gpu(litert, text, [x])


@pytest.mark.parametrize(
    "text",
    [
        "BUCKETIZE(f32[6], boundaries=[0.0, 0.1], out=i32[6])",
        "BUCKETIZE(f32[6], boundaries=[0.0, 4096.0], out=i32[6])",
        "FAKE_QUANT(f32[1, 8], min=-1.0, max=1.0, num_bits=16)",
        "FAKE_QUANT(f32[1, 8], min=-1e-3, max=1e-3, num_bits=8)",
        "FAKE_QUANT(f32[1, 8], min=-1e5, max=1e5, num_bits=8)",
        "UNSORTED_SEGMENT_MAX(f32[4, 3], i32[4], 2, out=f32[2, 3])",
        "UNSORTED_SEGMENT_MIN(f32[4, 3], [0, 0, 2, 2], 3, out=f32[3, 3])",
        "CUSTOM(f32[1, 8, 3000, 1], f32[1, 4], [0], [3, 3], code='FlexCropAndResize',"
        " out=f32[1, 3, 3, 1])",
    ],
)
def test_what_float16_cannot_compute_stays_off_the_gpu(litert, text):
    result = fixed(litert, text, "gpu")
    assert op_types(result.model) == op_types(parse(text))
    assert "float16" in str(result.declined)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [
        "UNSORTED_SEGMENT_MAX(f32[4, 3], [1, 0, 1, 1], 2, out=f32[2, 3])",
        *(
            f"""
            def body(old=f32[()], new=f32[()]):
                return STABLEHLO_MAXIMUM(old, new, out=f32[()])
            STABLEHLO_SCATTER(
                f32[4, 3], {index}, f32[3, 3], out=f32[4, 3], update_window_dims=[1],
                inserted_window_dims=[0], scatter_dims_to_operand_dims=[0], index_vector_dim=1,
                update_computation_subgraph_index=body,
            )
            """
            for index in ("[[3], [1], [3]]", "i32[3, 1]")
        ),
    ],
)
def test_maxima_by_destination_need_no_huge_constant(litert, text):
    inputs = [
        halves(*x.shape, scale=5000, seed=x.size) - 40000 if x.dtype.is_float else [3, 1, 3]
        for x in parse(text).graphs[0].inputs
    ]
    model = rewritten(litert, text)
    constants = [x.value for op in model.ops() for x in op.inputs if x.is_constant]
    assert max(np.abs(value).max() for value in constants) < 100
    assert_right_on_gpu(litert, text, inputs, model=model)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["f32[2, 2048]", "u8[2, 2048](0.1, 7)"])
def test_the_first_of_equal_minima_wins(litert, kind):
    x = np.zeros((2, 2048))
    x[0, :100] = x[1, :1501] = 9
    assert_right_on_gpu(litert, f"ARG_MIN({kind}, 1, output_type=i32)", [x], [100, 1501])


@pytest.mark.gpu
def test_equal_minima_in_a_batch_of_any_size(litert):
    text = "ARG_MIN(f32[-1, 2048], 1, output_type=i32)"
    x = np.where(np.arange(2048) < [[100], [1501], [0]], 9, 0)
    assert_right_on_gpu(litert, text, [x[:1]], [100])
    assert assert_answers_kept(litert, text, [x])[0].tolist() == [100, 1501, 0]


@pytest.mark.parametrize("exponent", [-0.5, -1.0, -2.0, -3.0])
@pytest.mark.parametrize("engine", ["builtin", "xnnpack"])
def test_a_negative_power_of_zero_can_be_clipped(litert, exponent, engine):
    x = np.resize(np.float32([0, -0.0, 1e-3, 1, 4, 300, -2]), (16, 64))
    text = f"TANH(POW(f32[16, 64], {exponent}))"
    assert "POW" not in op_types(rewritten(litert, text, "xnnpack"))
    (answer,) = assert_answers_kept(litert, text, [x], "xnnpack", [engine])
    assert answer[0, 0] == pytest.approx(1)


@pytest.mark.gpu
def test_a_negative_power_of_a_large_base(litert):
    x = [300, -300, 1000, 0.02, -0.005, 1, -1, 7]
    assert_right_on_gpu(litert, "POW(f32[1, 8], -2.0)", [np.float16(x)], floor=1e-7)


def test_elu_keeps_its_digits_near_zero(litert):
    x = np.float32([-1e-30, -1e-8, -1e-4, -0.5, -100, -3e38, 0, 2])
    model = lowered(litert, "elu-as-exponential", "ELU(f32[8])")
    np.testing.assert_allclose(run(litert, model, [x]), np.where(x < 0, np.expm1(x), x), 1e-6)


@pytest.mark.parametrize("target", ["nnapi", "coreml"])
def test_gelu_of_a_masked_value_is_zero(litert, target):
    model = fixed(litert, "GELU(f32[1, 1, 1, 6])", target).model
    assert "GELU" not in op_types(model)
    answer = run(litert, model, [[-3e38, -1e9, -7, 1e-20, 7, 1e30]]).ravel()
    np.testing.assert_allclose(answer[:3], 0, atol=1e-9)
    np.testing.assert_allclose(answer[3:], [5e-21, 7, 1e30], 1e-6)


@pytest.mark.parametrize(
    ("source", "is_replaced"),
    [
        ("LOG(x)", False),
        ("RELU(ADD(x, [0.0, -1e9, 0.0, 0.0]))", False),
        ("DIV(x, TANH(x))", False),
        ("DIV(x, 3.0)", True),
        ("LOGISTIC(LOG(x))", True),
    ],
)
def test_an_infinity_is_not_sliced_by_a_convolution(litert, source, is_replaced):
    text = f"x = f32[1, 2, 2, 4]; SLICE({source}, [0, 0, 0, 2], [1, 2, 2, 2])"
    assert ("SLICE" not in op_types(fixed(litert, text, "coreml").model)) == is_replaced


def test_a_subscript_before_the_start_reads_the_first_element(litert):
    text = "i = i32[1]; STRIDED_SLICE(f32[8, 1], i, ADD(i, 1), [1], shrink_axis_mask=1, out=f32[1])"
    assert "STRIDED_SLICE" not in op_types(rewritten(litert, text))
    (answer,) = assert_answers_kept(litert, text, [[-11], np.arange(1, 9).reshape(8, 1)])
    assert answer == [1]


TIES = [0.49999997, 0.5, 0.50000006, 1.5, 2.5, 1e-30, 0, 3, 8388607.5, 2**23 + 1, 2**31, 1e30]


@pytest.mark.parametrize(
    ("name", "op", "function"),
    [
        ("round-as-floor", "ROUND", np.rint),
        ("floor-as-division", "FLOOR", np.floor),
        ("floor-as-division", "CEIL", np.ceil),
    ],
)
def test_rounding_to_whole_numbers(litert, name, op, function):
    x = np.float32([TIES, np.negative(TIES)])
    model = lowered(litert, name, f"{op}(f32{list(x.shape)})")
    np.testing.assert_array_equal(run(litert, model, [x]), function(x))


def test_flooring_division_at_the_ends_of_int32(litert):
    values = [LEAST, LEAST + 1, -7, -2, 1, 2, 7, MOST]
    a, d = np.meshgrid([0, -1, *values], values)
    model = lowered(litert, "floor-division-by-remainder", "FLOOR_DIV(i32[8, 10], i32[8, 10])")
    np.testing.assert_array_equal(run(litert, model, [a, d]), a // d)


@pytest.mark.parametrize(("low", "high"), [(0.0, 255.0), (-128.0, 127.0), (-0.3, 0.8)])
def test_fake_quantisation_of_ties(litert, low, high):
    ties = np.float32((np.arange(-257, 257) + 0.5) * (high - low) / 255)
    x = np.stack([ties, np.nextafter(ties, np.float32(0)), np.nextafter(ties, 2 * ties)])
    text = f"FAKE_QUANT(f32[3, 514], min={low}, max={high}, num_bits=8)"
    model = lowered(litert, "fake-quant-as-arithmetic", text)
    np.testing.assert_array_equal(run(litert, model, [x]), run(litert, parse(text), [x]))


@pytest.mark.gpu
def test_a_shift_drops_the_high_bits(litert):
    x, places = np.int32([MOST, LEAST, -1, 2**24 + 1, 3, -3]), [1, 1, 30, 6, 30, 0]
    text = f"STABLEHLO_SHIFT_LEFT(i32[6], {places}, out=i32[6])"
    assert_right_on_gpu(litert, text, [x], x << np.int32(places))


@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("gpu", "RELU_0_TO_1(x)"),
        ("gpu", "PRELU(x, TANH(x))"),
        ("gpu", "ADD_N(x, TANH(x), EXP(x))"),
        ("gpu", "STABLEHLO_MULTIPLY(x, TANH(x), out=f32[1, 16, 16, 8])"),
        ("gpu", "CUMSUM(SCATTER_ND(i32[1, 1], x, [2, 16, 16, 8]), 3)"),
        ("gpu", "MUL(x, ADD(CUSTOM(x, code='FlexErf', out=f32[1, 16, 16, 8]), 1.0))"),
        ("xnnpack", "POW(x, 3.0)"),
        ("nnapi", "SQUARE(x)"),
        ("nnapi-27", "ABS(NEG(x))"),
        ("nnapi-28", "MAXIMUM(x, 0.0)"),
    ],
)
def test_forms_with_the_same_bits_apply_ahead_of_a_step(litert, target, text):
    model = fixed(litert, f"x = f32[1, 16, 16, 8]; FLOOR({text})", target).model
    assert not [op for op in model.ops() if context(litert, target).findings(op)]


def flex(name, *operands, out, **options):
    return f"CUSTOM({', '.join(operands)}, code='Flex{name}', options={options}, out={out})"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "function"),
    {
        "Acos": np.arccos, "Acosh": np.arccosh, "Asin": np.arcsin, "Asinh": np.arcsinh,
        "Atan": np.arctan, "Atanh": np.arctanh, "Cosh": np.cosh, "Erf": np.vectorize(math.erf),
        "Erfc": np.vectorize(math.erfc), "Expm1": np.expm1, "Log1p": np.log1p, "Sinh": np.sinh,
        "Softplus": lambda x: np.logaddexp(x, 0), "Softsign": lambda x: x / (1 + abs(x)),
    }.items(),
)  # fmt: skip
def test_tensorflow_functions_over_the_range_of_float16(litert, name, function):
    sizes = np.float16([0, 1, 0.9995, 1.001, *np.geomspace(1e-3, 65504, 200)]).astype(np.float64)
    with np.errstate(all="ignore"):
        x = np.concatenate([sizes, -sizes])
        x = x[abs(function(x)) < 60000]
    kind = f"f32[1, 1, 1, {x.size}]"
    model = rewritten(litert, flex(name, kind, out=kind))
    assert litert.observe(model, "gpu").outcome == "whole"
    np.testing.assert_allclose(run(litert, model, [x], "gpu16").ravel(), function(x), 1e-2, 2e-5)


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        (flex("FloorDiv", "f32[2]", "f32[2]", out="f32[2]"), [[1, 3], [0.1, 0.1]], [10, 30]),
        (f"MINIMUM({flex('Rsqrt', 'f32[2]', out='f32[2]')}, 9.0)", [[0, 0.25]], [9, 2]),
        (
            flex("StridedSlice", "f32[3]", "[1]", "i64[1]", "[1]", out="f32[2]"),
            [[4, 5, 6], [2**63 - 1]],
            [5, 6],
        ),
        (flex("OneHot", "i64[1]", "2", "1.0", "0.0", out="f32[1, 2]"), [[2**32 + 1]], [[0, 0]]),
        (flex("Roll", "f32[3]", "i32[1]", "[0]", out="f32[3]"), [[4, 5, 6], [LEAST]], [6, 4, 5]),
    ],
    ids=["FloorDiv", "Rsqrt", "StridedSlice", "OneHot", "Roll"],
)
def test_tensorflow_ops_at_their_edges(litert, text, inputs, expected):
    answer = run(litert, rewritten(litert, text, "xnnpack"), inputs, "xnnpack")
    np.testing.assert_allclose(answer, expected, 1e-6)


@pytest.mark.parametrize("shifted", ["ADD(e, 1.0000005)", "ADD(ADD(e, 1.0), 1e-20)"])
def test_a_guard_is_no_part_of_a_gelu(litert, shifted):
    text = f"x = f32[4]; e = {flex('Erf', 'x', out='f32[4]')}; MUL(x, {shifted})"
    assert "GELU" not in op_types(rewritten(litert, text, "xnnpack"))


def standardised(x, axes, epsilon, centre=True):
    x = x.astype(np.float64) - x.mean(axes, np.float64, keepdims=True) * centre
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon)


@pytest.mark.gpu
@pytest.mark.parametrize("epsilon", [1e-12, 1e-5, 0.5])
@pytest.mark.parametrize("kind", ["LayerNorm", "RmsNorm"])
def test_custom_norms_of_any_row(litert, kind, epsilon):
    lopsided = np.where(np.arange(24) == 0, -60000, 60000)
    x = np.vstack([of_every_size(24), 1000 + np.arange(24) % 2 / 2, lopsided])[None, None]
    text = f"""CUSTOM(f32[1, 1, 11, 24], const(f32[24], 1.0), code='custom_call.{kind}',
        options={{'epsilon': {epsilon}}}, out=f32[1, 1, 11, 24])"""
    model = rewritten(litert, text, "gpu-classic")
    assert "MEAN" in op_types(model)
    expected = standardised(x, 3, epsilon, kind == "LayerNorm")
    assert_right_on_gpu(litert, text, [x], expected, floor=2e-3, model=model)


def batch_norm(mean, training):
    vectors = [f"const(f32[9], {value})" for value in (1.0, 0.0, mean, 0.3)]
    outputs = "[f32[1, 4, 6, 9], f32[9], f32[9], f32[9], f32[9], f32[()]]"
    op = flex("FusedBatchNormV3", "f32[1, 4, 6, 9]", *vectors, out=outputs, is_training=training)
    return f"y, a, b, c, d, e = {op}; return y"


@pytest.mark.gpu
def test_batch_norm_by_its_own_moments_of_any_size(litert):
    x = of_every_size(1, 4, 6).transpose(1, 2, 3, 0)
    expected = standardised(x, (0, 1, 2), 1e-4)
    assert_right_on_gpu(litert, batch_norm(0.0, True), [x], expected, floor=2e-3)


@pytest.mark.gpu
def test_batch_norm_far_from_zero(litert):
    x = 1000 + np.arange(216).reshape(1, 4, 6, 9) % 5 / 2
    assert_right_on_gpu(litert, batch_norm(1001.0, False), [x], (x - 1001) / math.sqrt(0.3001))


@pytest.mark.gpu
def test_a_crop_up_to_the_edge_keeps_its_last_row(litert):
    starts = np.float16(np.linspace(0, 0.9, 32))
    boxes = [[(a, a, 1, 1), (1 - a, 1 - a, 0, 0)] for a in starts]
    operands = "f32[1, 50, 38, 1]", "f32[64, 4]", "const(i32[64], 0)", "[12, 8]"
    model = rewritten(litert, flex("CropAndResize", *operands, out="f32[64, 12, 8, 1]"))
    assert litert.observe(model, "gpu").outcome == "whole"
    crops = run(litert, model, [np.ones(50 * 38), boxes], "gpu16")
    np.testing.assert_allclose(crops, 1, 1e-2)


@pytest.mark.gpu
def test_a_max_pool_with_explicit_padding(litert):
    x = halves(1, 4, 4, 4, scale=900) - 5000
    options = {"ksize": [1, 3, 3, 1], "strides": [1, 1, 1, 1], "padding": "EXPLICIT"}
    options["explicit_paddings"] = [0, 0, 2, 0, 0, 1, 0, 0]
    padded = np.pad(x, [(0, 0), (2, 0), (0, 1), (0, 0)], "edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).max((4, 5))
    text = flex("MaxPool", "f32[1, 4, 4, 4]", out="f32[1, 4, 3, 4]", **options)
    assert_right_on_gpu(litert, text, [x], expected)


@pytest.mark.gpu
def test_a_window_that_starts_from_the_least_float(litert):
    text = """
        def body(a=f32[()], b=f32[()]):
            return STABLEHLO_MAXIMUM(a, b, out=f32[()])
        STABLEHLO_REDUCE_WINDOW(
            f32[1, 6, 4, 4], -3.4e38, base_dilations=[1, 1, 1, 1], window_dilations=[1, 1, 1, 1],
            window_dimensions=[1, 3, 1, 1], window_strides=[1, 1, 1, 1],
            padding=[0, 0, 1, 1, 0, 0, 0, 0], body_subgraph_index=body, out=f32[1, 6, 4, 4],
        )
    """
    assert_right_on_gpu(litert, text, [halves(1, 6, 4, 4, scale=60000)])


def test_the_nearest_pixel_just_short_of_half_way(litert):
    operands = "f32[1, 1, 2, 1]", "f32[1, 4]", "[0]", "[1, 2]"
    text = flex("CropAndResize", *operands, out="f32[1, 1, 2, 1]", method="nearest")
    crop = run(litert, rewritten(litert, text, "xnnpack"), [[5, 7], [0, 0.49999997, 0, 0.5]])
    assert crop.ravel().tolist() == [5, 7]
