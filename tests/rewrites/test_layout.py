"""Transposes merge and cancel, and the numbers stay."""

import math
import os
import random

import numpy as np
import pytest

from tests.rewrites.harness import assert_whole_and_right, context, fixed, forced, op_types
from unseam.compare.error import worst_error
from unseam.compare.inputs import draw_inputs
from unseam.ir.copying import copy_model
from unseam.ir.text import format_graph, parse
from unseam.ir.validate import validate
from unseam.lowering.orders import across_reshape
from unseam.rewrites.editor import Editor
from unseam.rewrites.layout.cancel_transposes import cancel_transposes
from unseam.rewrites.layout.fold_transpose import fold_transpose
from unseam.rewrites.layout.merge_shuffles import merge_shuffles
from unseam.rewrites.layout.regions import grown, seeds
from unseam.rewrites.layout.reorder import Reorderer
from unseam.rewrites.rewrite import NotApplicable

CASES = int(os.environ.get("UNSEAM_CASES", "40"))
NCHW, NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
TARGETS = ["xnnpack", pytest.param("gpu", marks=pytest.mark.gpu)]


def transposes(model):
    return op_types(model).count("TRANSPOSE")


def assert_same_outputs(litert, original, model):
    samples = [draw_inputs(original.graphs[0], 0)]
    expected, actual = (litert.run(each, samples, "builtin") for each in (original, model))
    shown = f"{format_graph(original.graphs[0])}\n--- became\n{format_graph(model.graphs[0])}"
    assert not (expected.failure or actual.failure), shown
    assert [y.shape for y in actual.outputs[0]] == [y.shape for y in expected.outputs[0]], shown
    assert worst_error(expected.outputs, actual.outputs, original.graphs[0].outputs) < 1e-5, shown


def shuffled(rng, items):
    return rng.sample(list(items), len(items))


def regrouped(rng, shape):
    """Another shape of the same size: mostly with axes split and merged, sometimes unrelated."""
    factors = []
    for size in shape:
        factors += [2, size // 2] if size % 2 == 0 and rng.random() < 0.5 else [size]
    factors = shuffled(rng, factors) if rng.random() < 0.2 else factors
    cuts = sorted(rng.choices(range(len(factors) + 1), k=rng.randint(1, 4)))
    return [math.prod(factors[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


def random_step(rng, x, shapes):
    """An op on the tensor named `x`, that works in any order of axes or that stops a region."""
    shape = shapes[x]
    rank, axis = len(shape), rng.randrange(len(shape))
    twin = rng.choice([name for name in shapes if shapes[name] == shape])
    part = [rng.choice([1, size]) for size in shape][rng.randrange(rank) :]
    begin = [rng.randrange(size) for size in shape]
    pads = [[rng.randrange(2), rng.randrange(2)] for _ in shape]
    axes = [axis - rank, *rng.sample([a for a in range(rank) if a != axis], rank > 2)]
    widest = part.index(max(part))
    scales = [0.01 * (n + 1) for n in range(part[widest])]
    return rng.choice(
        [
            f"TANH({x})",
            f"ADD({x}, {twin})",
            f"SUB(const(f32{part}), {x}, fused_activation_function='RELU')",
            f"MUL({x}, DEQUANTIZE(const(f16{part})))",
            f"ADD({x}, DEQUANTIZE(const(i8{part}({scales}, axis={widest}))))",
            f"MAXIMUM({x}, f32{part})",
            f"SUB({x}, MEAN({x}, {axes}, keep_dims=True))",
            f"SUM({x}, {axes}, keep_dims={rank < 2})",
            f"CAST(ARG_MAX({x}, {axis}, output_type=i32), out_data_type=f32)" if rank > 1 else x,
            f"SELECT_V2(LESS({x}, 0.123), {twin}, const(f32{part}))",
            f"DEQUANTIZE(QUANTIZE({x}, out=i8{shape}(0.05, 3)))",
            f"PADV2({x}, {pads}, 0.5)",
            f"CONCATENATION({x}, {twin}, const(f32{shape}), axis={axis - rank})",
            f"SLICE({x}, {begin}, {[-1] * rank})",
            f"STRIDED_SLICE({x}, {begin}, {[0] * rank}, {[2] * rank}, end_mask=31)",
            f"ADD_N({x}, {twin})",
            f"TILE({x}, {[1 + (a == axis) for a in range(rank)]})",
            f"CUMSUM({x}, {axis})",
            f"REVERSE_V2({x}, [{axis}])",
            f"SOFTMAX({x})",
            f"RESHAPE({x}, {regrouped(rng, shape)})",
            f"RESHAPE({x}, {regrouped(rng, shape)})",
            f"TRANSPOSE({x}, {shuffled(rng, range(rank))})",
            f"TRANSPOSE({x}, {shuffled(rng, range(rank))})",
        ]
    )


def random_graph(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(2, 4))]
    order = shuffled(rng, range(len(shape)))
    lines, shapes = [f"x0 = TRANSPOSE(f32{shape}, {order})"], {"x0": [shape[a] for a in order]}
    for number in range(1, 9):
        step = random_step(rng, rng.choice(list(shapes)[-2:]), shapes)
        lines.append(f"x{number} = {step}")
        (result,) = parse("\n".join([*lines, f"return x{number}"])).graphs[0].outputs
        shapes[f"x{number}"] = list(result.shape)
    rank = len(shapes["x8"])
    last = f"TRANSPOSE(x8, {shuffled(rng, range(rank))})"
    return parse("\n".join([*lines, f"return {last}, x{rng.randrange(9)}"]))


@pytest.mark.parametrize("seed", range(CASES))
def test_any_region_computes_the_same_in_its_other_order(litert, seed):
    original = random_graph(seed)
    model = copy_model(original)
    graph = model.graphs[0]
    reorderer = Reorderer(Editor(graph), "test")
    for op in graph.ops:
        for tensor, order in seeds(op):
            if op.graph:
                reorderer.apply(grown(tensor, order, on_cpu=False, tried=()))
    validate(model)
    assert_same_outputs(litert, original, model)


@pytest.mark.parametrize("seed", range(CASES // 2))
def test_cancelling_keeps_the_function_and_comes_to_rest(litert, seed):
    original = random_graph(1000 + seed)
    model, asked = copy_model(original), context(litert, ("gpu", "xnnpack")[seed % 2])
    cancel_transposes.function(model, asked)
    validate(model)
    assert_same_outputs(litert, original, model)
    assert cancel_transposes.function(model, asked) == []


def test_random_runs_of_moves_merge_exactly(litert):
    merged = 0
    for seed in range(CASES):
        rng = random.Random(seed)
        shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(4)]
        text = f"f32{shape}"
        for _ in range(rng.randint(2, 3)):
            shape = regrouped(rng, shape)
            order = shuffled(rng, range(len(shape)))
            text = f"TRANSPOSE(RESHAPE({text}, {shape}), {order})"
            shape = [shape[axis] for axis in order]
        try:
            patch = forced(litert, merge_shuffles, text)
        except NotApplicable:
            continue
        merged += 1
        assert [op.type for op in patch.after].count("TRANSPOSE") <= 1
    assert merged > CASES // 2


def test_a_reshape_that_cuts_across_axes_does_not_merge(litert):
    with pytest.raises(NotApplicable):
        forced(
            litert,
            merge_shuffles,
            "TRANSPOSE(RESHAPE(TRANSPOSE(f32[2, 3], [1, 0]), [2, 3]), [1, 0])",
        )


def test_order_across_a_reshape():
    assert across_reshape((1, 16, 8, 8), tuple(NHWC), (1, 4, 4, 64)) == (0, 3, 1, 2)
    assert across_reshape((1, 16, 8, 8), tuple(NHWC), (1, 128, 8)) is None


def naive_network(blocks, channels=32):
    """Residual blocks as literal conversion from ONNX gives them: NHWC only in convolutions."""

    def convolve(x, depth):
        padded = f"PAD({x}, [[0, 0], [0, 0], [1, 1], [1, 1]])"
        weights = f"const(f32[{channels}, 3, 3, {depth}]), const(f32[{channels}])"
        y = f"CONV_2D(TRANSPOSE({padded}, {NHWC}), {weights}, padding='VALID')"
        norm = f"const(f32[{channels}, 1, 1])"
        scale = [[[(-1) ** c * (c + 4) / channels]] for c in range(channels)]
        return f"ADD(MUL(MUL(TRANSPOSE({y}, {NCHW}), {scale}), 0.2), {norm})"

    block = f"""
y = RELU({convolve("x", channels)})
left, right = SPLIT(1, y, num_splits=2)
y = {convolve("CONCATENATION(TANH(right), left, axis=1)", channels)}
gate = LOGISTIC(MEAN(y, [2, 3], keep_dims=True))
x = RELU(ADD(x, MUL(y, gate)))"""
    return parse(f"x = RELU({convolve('f32[1, 3, 8, 8]', 3)}){block * blocks}\nMEAN(x, [2, 3])")


@pytest.mark.parametrize("target", TARGETS)
def test_a_naive_residual_network_keeps_only_the_transpose_of_its_input(litert, target):
    original = naive_network(3)
    model = fixed(litert, original, target).model
    assert (transposes(original), transposes(model)) == (14, 1)
    assert op_types(model).count("MUL") == 3  # the gates; each batch norm is folded
    assert_whole_and_right(litert, original, model, target)
    assert fixed(litert, model, target).model is model


@pytest.mark.parametrize("target", TARGETS)
def test_quantised_ops_change_layout(litert, target):
    q = "i8[1, 8, 8, 16](0.05, 2)"
    original = parse(f"""
        y = ADD(TRANSPOSE({q}, {NCHW}), TRANSPOSE({q}, {NCHW}), out=i8[1, 16, 8, 8](0.1, -5))
        TRANSPOSE(PAD(y, [[0, 0], [0, 0], [1, 0], [0, 2]]), {NHWC})""")
    model = fixed(litert, original, target).model
    assert set(op_types(model)) - {"RESHAPE"} == {"ADD", "PAD"}
    assert_whole_and_right(litert, original, model, target)


def test_a_short_inner_loop_is_kept_from_the_cpu_only(litert):
    text = f"TRANSPOSE(MUL(TRANSPOSE(f32[1, 32, 32, 3], {NCHW}), f32[1, 3, 1, 1]), {NHWC})"
    assert transposes(fixed(litert, text, "xnnpack").model) == 2
    assert transposes(fixed(litert, text, "gpu").model) == 0


def test_a_softmax_keeps_its_axis(litert):
    text = f"TRANSPOSE(SOFTMAX(TRANSPOSE(f32[1, 4, 6, 8], {NCHW})), {NHWC})"
    assert transposes(fixed(litert, text, "gpu").model) == 2


def test_a_shared_constant_is_transposed_once(litert):
    text = f"""
        c = const(f32[1, 16, 4, 4])
        TRANSPOSE(SUB(TANH(MUL(TRANSPOSE(f32[1, 4, 4, 16], {NCHW}), c)), c), {NHWC})"""
    graph = fixed(litert, text, "xnnpack").model.graphs[0]
    assert [t.shape for t in graph.tensors() if t.is_constant] == [(1, 4, 4, 16)]


@pytest.mark.parametrize(
    ("x", "weights"),
    [
        ("f32[2, 3, 2, 4]", "DEQUANTIZE(const(f16[3, 24]))"),
        ("f32[1, 3, 2, 4]", "const(i8[3, 24]([0.1, 0.2, 0.3], axis=0))"),
        ("i8[2, 3, 2, 4](0.1, 3)", "const(i8[3, 24](0.001))"),
    ],
)
def test_a_transpose_folds_into_compressed_weights(litert, x, weights):
    text = f"FULLY_CONNECTED(RESHAPE(TRANSPOSE({x}, {NCHW}), [-1, 24]), {weights}, None)"
    patch = forced(litert, fold_transpose, text)
    stored = [t for op in patch.after for t in op.inputs if t.shape == (3, 24) and t.is_constant]
    assert [np.dtype(t.dtype.numpy).itemsize < 4 for t in stored] == [True]


def test_a_transpose_across_rows_stays(litert):
    text = "FULLY_CONNECTED(TRANSPOSE(f32[4, 6], [1, 0]), const(f32[3, 4]), None)"
    with pytest.raises(NotApplicable, match="within its rows"):
        forced(litert, fold_transpose, text)
