"""Tensors that are too large for float16 are held at a smaller scale, and no answer changes."""

import os
from itertools import chain

import numpy as np
import pytest

import unseam
from conformance.differential.graphs import generate
from tests.rewrites.harness import context, op_types
from unseam.compare.instrument import inner_tensors
from unseam.cost.footprint import weight_bytes
from unseam.ir import Model, Signature
from unseam.ir.ranges import Extent
from unseam.ir.text import parse
from unseam.ir.validate import validate
from unseam.optimise.driver import apply_rewrites
from unseam.optimise.extents import measure_extents
from unseam.rewrites import all_rewrites
from unseam.tflite import read_model, write_model

RMS = "MUL({0}, RSQRT(ADD(MEAN(SQUARE({0}), [3], keep_dims=True), 1e-6)))"
LAYER = (
    "DIV(SUB({0}, MEAN({0}, [3], keep_dims=True)), SQRT(ADD(MEAN(SQUARED_DIFFERENCE({0},"
    " MEAN({0}, [3], keep_dims=True)), [3], keep_dims=True), 1e-5)))"
)
FUSED = """STABLEHLO_COMPOSITE({0}, name="odml.rms_norm", decomposition_subgraph_index=body,
composite_attributes={{"epsilon": 1e-6}}, out=f32[1, 1, 4, 16])"""
BODY = f"def body(v=f32[1, 1, 4, 16]):\n    return {RMS.format('v')}\n"
X = "x = f32[1, 1, 4, 16]\n"
SCALING = [each for each in all_rewrites() if each.name == "scale-activations"]


def dense(x, size=0.25, bias="None", seed=0, more=""):
    weights = (np.random.default_rng(seed).normal(size=(16, 16)) * size).tolist()
    return f"FULLY_CONNECTED({x}, const(f32[16, 16], {weights}), {bias}, keep_num_dims=True{more})"


def blocks(norm):
    """Two gated layers, whose sum reaches several hundred thousand."""
    text = X + f"s = {dense('x', 30)}\n"
    for seed in (1, 5):
        gated = f"MUL(GELU({dense('n', 3, seed=seed)}), {dense('n', 30, seed=seed + 1)})"
        text += f"n = {norm.format('s')}\n"
        text += f"s = ADD(s, {dense(gated, 30, 'const(f32[16])', seed + 2)})\n"
    return text + dense(norm.format("s"))


GRAPHS = {
    "rms norm": blocks(RMS),
    "layer norm": blocks(LAYER),
    "relu": X + dense(dense("x", 1e4, more=", fused_activation_function='RELU'") , 1e-3),
    "a large product": X + f"h = MUL({dense('x', 200)}, {dense('x', 200, seed=1)})\n"
    + dense("h", 1e-3),
    "joined with a constant": X + f"h = {dense('x', 1.5e4)}\n"
    "h = CONCATENATION(h, const(f32[1, 1, 4, 16], 3e4), axis=2)\n"
    f"{dense('MAXIMUM(h, -2e4)', 1e-3)}",
    "also an output": X + f"a = {dense('x', 30)}\ns = ADD(a, {dense('a', 300, seed=1)})\n"
    f"return a, {RMS.format('s')}",
}  # fmt: skip


def inputs(seed, size=1.0):
    return [np.float32(np.random.default_rng(seed).normal(size=(1, 1, 4, 16)) * size)]


def scaled(litert, model, samples=()):
    extents = measure_extents(model, litert, {model.graphs[0]: samples}, {})
    return apply_rewrites(model, SCALING, context(litert, "gpu", extents=extents)).model


def worst(litert, expected, model, samples, engine, whole=True):
    run = litert.run(model, samples, engine)
    assert not whole or run.observation.outcome == "whole"
    pairs = [
        each for both in zip(expected, run.outputs, strict=True) for each in zip(*both, strict=True)
    ]
    return max(np.nan_to_num(np.abs(a - b).max() / np.abs(a).max(), nan=np.inf) for a, b in pairs)


@pytest.mark.parametrize("text", [*GRAPHS.values(), BODY + blocks(FUSED)], ids=[*GRAPHS, "fused"])
def test_float32_keeps_its_bits_at_any_size(litert, text):
    original = parse(text)
    model = scaled(litert, original)
    assert model is not original
    samples = [inputs(1), inputs(2, 1e-5), inputs(3, 1e4), inputs(4, 0)]
    before, after = (litert.run(each, samples, "builtin").outputs for each in (original, model))
    np.testing.assert_equal(after, before)
    assert scaled(litert, model) is model


@pytest.mark.gpu
@pytest.mark.parametrize("text", GRAPHS.values(), ids=GRAPHS)
def test_fix_cures_them_with_no_driver_and_no_samples(litert, tmp_path, text):
    original, samples = parse(text), [inputs(7, 2), inputs(8)]
    write_model(original, tmp_path / "m.tflite")
    result = unseam.fix(tmp_path / "m.tflite", verify="none")
    model, expected = (
        read_model(tmp_path / "m.fixed.tflite"),
        litert.run(original, samples, "builtin"),
    )
    assert "scale-activations" in [change.rewrite for change in result.changes]
    assert worst(litert, expected.outputs, original, samples, "gpu16") > 0.2
    for engine in ("gpu16", "gpu16-buffers"):
        assert worst(litert, expected.outputs, model, samples, engine) < 0.01


@pytest.mark.parametrize(
    "text",
    [
        X + dense("x", 1e4),
        X + f"SOFTMAX({dense('x', 1e4)})",
        X + "REDUCE_MAX(SELECT_V2(bool[1, 1, 4, 16], x, -1e6), [2])",
        X + RMS.format("MUL(x, 30.0)"),
    ],
    ids=["an output", "ahead of a softmax", "a mask", "the squares of a norm"],
)
def test_nothing_is_scaled_for_no_gain(litert, text):
    model = parse(text)
    assert scaled(litert, model) is model


def test_samples_show_what_drawn_inputs_do_not(litert):
    model = parse(X + dense(f"RELU({dense('x', 30)})", 1e-3))
    assert scaled(litert, model) is model
    assert scaled(litert, model, [inputs(1, 1000)]) is not model


@pytest.mark.parametrize("stored", ["i8[32, 32](0.5)", "i4[32, 32](8.0, block=32)"])
def test_signatures_still_share_their_quantised_weights(litert, stored):
    def graph(size):
        large = f"FULLY_CONNECTED(MUL(f32[1, 1, 4, 32], {size}), const({stored}), None"
        return parse(f"s = {large}, keep_num_dims=True)\n{RMS.format('s')}").graphs[0]

    graphs = [graph(10.0), graph(300.0)]
    first, second = (each.ops[1].weights for each in graphs)
    second.buffer = first.buffer
    signatures = [
        Signature(f"s{n}", each, [("x", each.inputs[0])], [("y", each.outputs[0])])
        for n, each in enumerate(graphs)
    ]
    original = Model(graphs, signatures)
    model = scaled(litert, original)
    assert model is not original
    assert weight_bytes(model) <= weight_bytes(original)
    assert [op.type for op in model.ops()] == [op.type for op in original.ops()]
    sample = [np.float32(np.random.default_rng(0).normal(size=(1, 1, 4, 32)))]
    for old, new in zip(original.graphs, model.graphs, strict=True):
        expected = litert.run(original, [sample], "xnnpack", old).outputs
        np.testing.assert_equal(litert.run(model, [sample], "xnnpack", new).outputs, expected)


def fixed_with_samples(tmp_path, text, samples):
    write_model(parse(text), tmp_path / "m.tflite")
    np.save(tmp_path / "x.npy", np.concatenate([each[0] for each in samples]))
    result = unseam.fix(tmp_path / "m.tflite", samples=tmp_path / "x.npy", verify="cpu")
    return result, read_model(tmp_path / "m.fixed.tflite")


SHIFTED = X + "s = ADD(MUL(x, {}), const(f32[16], " + str([-1.0, 1.0] * 8) + "))\n"


@pytest.mark.gpu
@pytest.mark.parametrize("norm", [RMS, LAYER], ids=["rms", "layer"])
def test_with_samples_a_needless_guard_is_left_out_and_a_margin_is_kept(litert, tmp_path, norm):
    text = SHIFTED.format(4.0) + norm.format("s")
    result, model = fixed_with_samples(tmp_path, text, [inputs(1), inputs(2)])
    guarded = unseam.fix(tmp_path / "m.tflite", output=tmp_path / "g.tflite", verify="none")
    assert "REDUCE_MAX" not in op_types(model)
    assert (result.speed[0].guards_ms or 0) < guarded.speed[0].guards_ms
    samples = [inputs(3, 12), inputs(4), inputs(5, 0)]
    expected = litert.run(parse(text), samples, "builtin").outputs
    assert worst(litert, expected, model, samples, "gpu16-buffers") < 0.01


def test_with_samples_a_guard_stays_where_rows_differ_widely_or_can_be_zero(tmp_path):
    wide = fixed_with_samples(tmp_path, SHIFTED.format(4.0) + RMS.format("s"), [inputs(1, 300)])
    zeros = fixed_with_samples(tmp_path, X + RMS.format("x"), [inputs(1)])
    assert all("REDUCE_MAX" in op_types(model) for _, model in (wide, zeros))


INCURABLE = X + f"h = GELU({dense('x', 2e4)})\n" + dense("h", 1e-3)


@pytest.mark.gpu
def test_with_no_driver_what_cannot_be_scaled_stays_on_the_cpu(litert, tmp_path):
    samples, original = [inputs(1)], parse(INCURABLE)
    result, model = fixed_with_samples(tmp_path, INCURABLE, samples)
    assert {each.fault for each in result.verification.healed} == {"overflow"}
    expected = litert.run(original, samples, "builtin").outputs
    assert worst(litert, expected, original, samples, "gpu16") > 0.2
    assert worst(litert, expected, model, samples, "gpu16", whole=False) < 0.01


def test_a_compiler_that_cannot_leave_it_out_gets_no_file(tmp_path):
    write_model(parse(INCURABLE), tmp_path / "m.tflite")
    result = unseam.fix(tmp_path / "m.tflite", "qualcomm")
    assert not result.outputs
    assert "FULLY_CONNECTED" in result.warnings[0] and "--precision float32" in result.warnings[0]
    assert unseam.fix(tmp_path / "m.tflite", "qualcomm", precision="float32").outputs


KEYS = dense("x", bias="const(f32[16], 400.0)", seed=3)
HEADS = "TRANSPOSE(RESHAPE({}, [1, 4, 2, 8]), [0, 2, {}])"
QUERIES = HEADS.format("x", "1, 3")
ATTENTION = {
    "from a layer": f"SOFTMAX(BATCH_MATMUL({QUERIES}, {HEADS.format(KEYS, '3, 1')}))",
    "scaled and masked": f"s = BATCH_MATMUL({QUERIES}, {HEADS.format(KEYS, '1, 3')}, adj_y=True)\n"
    "SOFTMAX(ADD(MUL(s, 0.5), const(f32[4], [0.0, -1.0, -1e4, 0.0])))",
}
SHIFT_SHOWS = {
    "capped": f"SOFTMAX(TANH(MUL(BATCH_MATMUL(x, {KEYS}, adj_y=True), 0.001)))",
    "also an output": f"s = BATCH_MATMUL(x, {KEYS}, adj_y=True); return s, SOFTMAX(s)",
    "the other axis": f"SOFTMAX(TRANSPOSE(BATCH_MATMUL(x, {KEYS}, adj_y=True), [0, 1, 3, 2]))",
    "a filler": f"SOFTMAX(SELECT_V2(bool[4], BATCH_MATMUL(x, {KEYS}, adj_y=True), -300.0))",
}


def centred_keys(litert, model):
    rewrites = [each for each in all_rewrites() if each.name == "centre-keys"]
    extents = measure_extents(model, litert, {}, {})
    return apply_rewrites(model, rewrites, context(litert, "gpu", extents=extents)).model


@pytest.mark.gpu
@pytest.mark.parametrize("text", ATTENTION.values(), ids=ATTENTION)
def test_keys_with_a_large_offset_are_told_apart(litert, text):
    original, samples = parse(X + text), [inputs(1), inputs(2)]
    model, expected = (
        centred_keys(litert, original),
        litert.run(original, samples, "builtin").outputs,
    )
    assert worst(litert, expected, original, samples, "gpu16") > 0.1
    assert worst(litert, expected, model, samples, "gpu16") < 0.01
    assert centred_keys(litert, model) is model


def test_keys_that_run_along_the_layers_channels_are_centred_themselves(litert):
    bias = f"const(f32[16], {[400.0 + n / 4 for n in range(16)]})"
    text = X + f"SOFTMAX(BATCH_MATMUL(TRANSPOSE(x, [0, 1, 3, 2]), {dense('x', bias=bias)}))"
    original, samples = parse(text), [inputs(1)]
    model, expected = (
        centred_keys(litert, original),
        litert.run(original, samples, "builtin").outputs,
    )
    assert model is not original
    assert worst(litert, expected, model, samples, "builtin", whole=False) < 1e-3


@pytest.mark.parametrize("text", SHIFT_SHOWS.values(), ids=SHIFT_SHOWS)
def test_keys_stay_where_a_shift_of_the_scores_would_show(litert, text):
    model = parse(X + text)
    assert centred_keys(litert, model) is model


@pytest.mark.parametrize("seed", range(int(os.environ.get("UNSEAM_CASES", "24"))))
def test_any_claim_about_sizes_keeps_the_answers(litert, seed):
    """The scale is right by algebra, whatever was measured."""
    case, rng = generate(seed), np.random.default_rng(seed)
    original = case.model()
    extents = {
        y: Extent(-peak, peak, bool(seed % 2))
        for y in inner_tensors(original.graphs[0])
        for peak in [2.0 ** rng.integers(6, 20)]
    }
    model = apply_rewrites(original, SCALING, context(litert, "gpu", extents=extents)).model
    validate(model)
    samples = case.samples(original, 2)
    before, after = (litert.run(each, samples, "builtin") for each in (original, model))
    assert before.failure or not after.failure
    for want, got in zip(chain(*before.outputs), chain(*after.outputs), strict=not before.failure):
        counts = np.abs(want) < 1e30 if want.dtype.kind == "f" else np.ones(want.shape, bool)
        np.testing.assert_allclose(got[counts], want[counts], 1e-6, 1e-30, err_msg=case.text)
