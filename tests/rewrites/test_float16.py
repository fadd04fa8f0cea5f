"""Graphs that float16 breaks keep their float32 answers once cured, and give them in float16."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, context, fixed, op_types
from unseam.ir.text import format_graph, parse
from unseam.optimise.driver import apply_rewrites
from unseam.partition import Outcome, mirror
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import Context
from unseam.targets import TARGETS

ON_CPU, ON_GPU = ("builtin", "xnnpack"), ("gpu", "gpu16")
LOWEST, INFINITE = "-3.4028234e38", "-1e999"


def rewritten(litert, model, target="gpu"):
    return apply_rewrites(model, all_rewrites(), context(litert, target)).model


def codes(model, target):
    plan = mirror(model, target)
    return {f.code for g in plan.graphs.values() for found in g.findings.values() for f in found}


def halves(values):
    """Inputs that float16 holds, so that only the graph's own arithmetic is judged."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(values, np.float16)
    return np.where(np.isfinite(rounded), rounded, values)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_cured(litert, text, inputs, target="gpu"):
    """Flagged before and not after, whole on the real GPU, and right on every engine."""
    original = parse(text)
    found = (f for op in original.ops() for f in TARGETS[target].findings(op))
    assert any(finding.code.startswith(("HALF", "HAZ")) for finding in found)
    model = rewritten(litert, original, target)
    assert codes(model, TARGETS[target]) == set(), format_graph(model.graphs[0])
    assert mirror(model, TARGETS[target]).outcome is Outcome.WHOLE
    assert litert.observe(model, "gpu").outcome == "whole"
    assert fixed(litert, original, target).applied  # each patch holds on hard inputs
    assert rewritten(litert, model, target) is model
    shaped = [
        np.resize(halves(x), tensor.shape)
        for x, tensor in zip(inputs, original.graphs[0].inputs, strict=True)
    ]
    return assert_answers_kept(litert, original, shaped, target, ON_CPU + ON_GPU)


# Four sequences of 12: whole, padded on the right, padded on the left, and all padding.
KEPT = np.array([[1] * 12, [1] * 5 + [0] * 7, [0] * 9 + [1] * 3, [0] * 12])
CAUSAL = np.tril(np.ones((12, 12), int))
WINDOW = CAUSAL - np.tril(CAUSAL, -3)
SCORES = "s = f32[4, 2, 12, 12]; "


def stored(visible, hidden):
    values = str(np.where(visible, "0", hidden).tolist()).replace("'", "")
    return f"const(f32[1, 1, 12, 12], {values})"


def added(hidden):
    return f"SELECT_V2(bool[4, 1, 1, 12], 0.0, {hidden})"


def product(hidden, mask="f32[4, 1, 1, 12]"):
    return f"MUL(SUB(1.0, {mask}), {hidden})"


CAUSAL_BOOL = f"const(bool[1, 1, 12, 12], {CAUSAL.astype(bool).tolist()})"
MASKS = {
    **{f"added {c}": f"ADD(s, {added(c)})" for c in ("-1e9", "-1e5", LOWEST, INFINITE)},
    **{f"product {c}": f"ADD(s, {product(c)})" for c in ("-1e9", "-1e6", "-65504.0", LOWEST)},
    **{
        f"selected {c}": f"SELECT_V2(bool[4, 1, 1, 12], s, {c})" for c in ("-1e9", "-1e5", INFINITE)
    },
    "of integers": f"ADD(s, {product('-1e9', 'CAST(i32[4, 1, 1, 12], out=f32[4, 1, 1, 12])')})",
    "subtracted": f"SUB(s, {product('1e9')})",
    "then scaled": f"MUL(ADD(s, {product('-1e9')}), 0.125)",
    "reshaped first": f"ADD(s, RESHAPE({product('-1e9', 'f32[4, 12]')}, [4, 1, 1, 12]))",
    "reshaped after": f"RESHAPE(ADD(s, {product('-1e9')}), [8, 12, 12])",
    "transposed after": f"TRANSPOSE(ADD(s, {product('-1e9')}), [0, 1, 3, 2])",
    "beside a bias": f"ADD(s, ADD({added('-1e9')}, const(f32[1, 2, 12, 12])))",
    "causal too": f"ADD(ADD(s, {stored(CAUSAL, '-1e9')}), {product('-1e9')})",
    "causal and infinite": f"ADD(ADD(s, {stored(CAUSAL, INFINITE)}), {added('-1e9')})",
    "causal by selection": f"ADD(SELECT_V2({CAUSAL_BOOL}, s, -1e30), {product('-1e30')})",
    "clamped": f"MAXIMUM(ADD(s, ADD({stored(CAUSAL, LOWEST)}, {added(LOWEST)})), {LOWEST})",
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", MASKS)
def test_masks_padded_on_either_side_or_wholly(litert, name):
    # In quarters, so that float32 adds them to a mask of -1e6 without rounding.
    scores = np.round(noise(4, 2, 12, 12) * 4) / 4
    assert_cured(litert, f"{SCORES}SOFTMAX({MASKS[name]})", [scores, KEPT])


@pytest.mark.gpu
@pytest.mark.parametrize("hidden", ["-1e9", "-1e5", LOWEST, INFINITE])
def test_a_stored_sliding_window(litert, hidden):
    assert_cured(litert, f"{SCORES}SOFTMAX(ADD(s, {stored(WINDOW, hidden)}))", [noise(1152)])


@pytest.mark.gpu
@pytest.mark.parametrize("hidden", [-1e9, -np.inf, -3e38, -50.0])
def test_a_mask_from_the_app(litert, hidden):
    text = SCORES + "SOFTMAX(ADD(s, f32[4, 1, 1, 12]))"
    assert_cured(litert, text, [noise(1152), np.where(KEPT, 0, hidden)])


@pytest.mark.gpu
@pytest.mark.parametrize("mask", [added(LOWEST), product(LOWEST)], ids=["added", "product"])
def test_a_large_masked_score_does_not_leak(litert, mask):
    scores = np.where(KEPT[:, None, None], -60000, 60000) + np.zeros((4, 2, 12, 12))
    (y,) = assert_cured(litert, f"{SCORES}SOFTMAX(ADD(s, {mask}))", [scores, KEPT])
    np.testing.assert_allclose(y[2, 0, 0], [0] * 9 + [1 / 3] * 3, atol=1e-3)
    np.testing.assert_allclose(y[3], 1 / 12, atol=1e-3)


@pytest.mark.parametrize("hidden", ["-1e9", LOWEST, INFINITE])
def test_visible_scores_below_the_range_of_float16_still_win_in_float32(litert, hidden):
    text = f"SOFTMAX(SELECT_V2(bool[1, 4], f32[1, 4], {hidden}))"
    (y,) = assert_answers_kept(litert, text, [[[1, 1, 0, 0]], [[-2e5, -1e5, 0, 0]]], on=ON_CPU)
    np.testing.assert_allclose(y, [[0, 1, 0, 0]], atol=1e-30)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["added -1e9", f"product {LOWEST}", "selected -1e9"])
def test_a_softmax_that_is_spelt_out_over_masked_rows(litert, name):
    text = f"""{SCORES}x = {MASKS[name]}
e = EXP(SUB(x, REDUCE_MAX(x, [3], keep_dims=True)))
DIV(e, ADD(SUM(e, [3], keep_dims=True), 1e-3))"""
    (y,) = assert_cured(litert, text, [noise(1152), KEPT])
    np.testing.assert_allclose(y[3], 1 / 12, atol=1e-3)


@pytest.mark.gpu
def test_a_mask_that_is_switched_off_in_some_rows(litert):
    text = f"{SCORES}SOFTMAX(ADD(s, MUL({added(LOWEST)}, f32[4, 1, 12, 1])))"
    assert_cured(litert, text, [noise(1152), KEPT, [0, 1, 1]])


@pytest.mark.parametrize("hidden", ["-1e5", "-1e9", LOWEST])
@pytest.mark.parametrize("engine", ON_CPU)
def test_two_masks_give_each_cpu_engine_its_own_bits(litert, hidden, engine):
    """They differ on a sum past the lowest float, and both round large scores coarsely."""
    text = f"{SCORES}SOFTMAX(ADD(ADD(s, {stored(CAUSAL, hidden)}), {product(hidden)}))"
    sample = [np.float32(noise(4, 2, 12, 12) * 100), np.float32(KEPT.reshape(4, 1, 1, 12))]
    models = parse(text), rewritten(litert, parse(text))
    before, after = (litert.run(model, [sample], engine).outputs[0][0] for model in models)
    np.testing.assert_array_equal(after, before)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "mask", [added("-1e9"), added(INFINITE), product("-1e9"), stored(WINDOW, LOWEST)], ids=range(4)
)
def test_a_mask_that_is_handed_to_a_composite(litert, mask):
    shape = "1, 1, 12, 12" if mask.startswith("const") else "4, 1, 1, 12"
    text = f"""
def body(s=f32[4, 2, 12, 12], m=f32[{shape}]):
    return SOFTMAX(ADD(s, m))
STABLEHLO_COMPOSITE(
    f32[4, 2, 12, 12], {mask}, name="my.attention", decomposition_subgraph_index=body,
    composite_attributes={{"scale": 1.0}}, out=f32[4, 2, 12, 12],
)"""
    assert_cured(litert, text, [noise(1152), KEPT][: 2 - mask.startswith("const")])


@pytest.mark.gpu
def test_a_mask_that_is_not_binary(litert):
    text = f"{SCORES}SOFTMAX(ADD(s, {product('-1e9')}))"
    assert_cured(litert, text, [noise(1152), np.round(noise(48, seed=1) * 2) / 2])


@pytest.mark.gpu
def test_in_float32_only_an_infinite_mask_is_cured_and_at_any_score(litert):
    plain = Context([TARGETS["gpu"].in_float32()], litert)
    finite, infinite = (parse(f"{SCORES}SOFTMAX(ADD(s, {added(c)}))") for c in ("-1e9", INFINITE))
    assert apply_rewrites(finite, all_rewrites(), plain).model is finite
    model = apply_rewrites(infinite, all_rewrites(), plain).model
    sample = [np.full((4, 2, 12, 12), -1e30, np.float32), KEPT.astype(bool).reshape(4, 1, 1, 12)]
    ((y,),) = litert.run(model, [sample], "gpu").outputs
    np.testing.assert_allclose(y[2, 0, 0], [0] * 9 + [1 / 3] * 3, atol=1e-6)


X = "x = f32[1, 2, 8]; "
CLIPPED = X + "p = MINIMUM(MAXIMUM(x, 1e-7), 0.9999999); "
WIDE = [0, 1, 2e-4, 0.5, 60000, 0, 3, 100]
GUARDS = {
    "sign": (X + "DIV(x, ADD(ABS(x), 1e-11))", [0, -1, 2e-4, -60000, 3]),
    "log of a floor": (X + "LOG(MAXIMUM(x, 1e-10))", [*WIDE, -5]),
    "log of a sum": (X + "LOG(ADD(x, 1e-6))", WIDE),
    "log of a lost sum": (X + "LOG(ADD(x, 1e-20))", WIDE),
    "log of a clip": (CLIPPED + "LOG(SUB(1.0, p))", [0, 1, 0.5, 7]),
    "log-odds": (CLIPPED + "LOG(DIV(p, SUB(1.0, p)))", [0, 1, 0.25, 7]),
    "log of filters": (
        X + "LOG(FULLY_CONNECTED(x, const(f32[4, 8], 0.5), const(f32[4], 1e-10)))",
        [0] * 8 + [1] * 8,
    ),
    "over a magnitude": (X + "DIV(x, SQRT(ADD(MUL(x, x), 1e-12)))", [0, 3, -0.5]),
    "inverse root": (X + "RSQRT(ADD(x, 1e-8))", WIDE),
    "times an inverse root": (X + "MUL(x, RSQRT(ADD(x, 1e-12)))", WIDE),
    "power": (X + "MUL(x, POW(ADD(ABS(x), 1e-12), -0.25))", WIDE),
    "over a root": (X + "DIV(x, SQRT(ADD(ABS(x), 1e-12)))", WIDE),
    "root": (X + "MUL(SQRT(ADD(ABS(x), 1e-8)), 1000.0)", [0]),
    "root by a power": (X + "MUL(POW(MAXIMUM(x, 1e-10), 0.3), 1000.0)", [0, -1]),
    "log of a sigmoid": (X + "LOG(ADD(LOGISTIC(x), 1e-6))", [-80, -12, -11.5, 0, 3]),
    "masked mean": (X + "DIV(SUM(x, [2]), MAXIMUM(SUM(ABS(x), [2]), 1e-9))", [0] * 8 + [1] * 8),
    "large factor": (X + "MUL(x, 1e6)", [0, 1e-3, -0.05]),
    "large divisor": (X + "DIV(x, 1e5)", [0, 60000, -300]),
    "large dividend": (X + "DIV(1e6, x)", [100, 60000, -300]),
    "small factor": (X + "MUL(x, 2e-8)", [0, 60000, -30000]),
    "small divisor": (X + "DIV(x, 1e-7)", [0, 1e-3, -2e-4]),
    "masked maximum": (X + "REDUCE_MAX(ADD(x, MUL(RELU(NEG(x)), -1e30)), [2])", [1, -2, 0, 3]),
    "softplus": (X + "LOG(ADD(EXP(x), 1.0))", [-80, -2, 0, 11, 12, 80]),
    "mish": (X + "MUL(x, TANH(LOG(ADD(1.0, EXP(x)))))", [-80, -2, 0, 11, 12, 60000]),
    "sigmoid": (X + "e = EXP(x); DIV(e, ADD(e, 1.0))", [-80, -2, 0, 11, 12, 80]),
    "softmax": (X + "e = EXP(x); DIV(e, SUM(e, [2], keep_dims=True))", [40, 41, 39, 0, 12]),
    "softmax across": (X + "e = EXP(x); DIV(e, SUM(e, [1], keep_dims=True))", [40, 41, -39]),
    "log of a sum of powers": (X + "LOG(SUM(EXP(x), [2]))", [40, 41, 39, 0, 12]),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", GUARDS)
def test_guards_factors_and_exponentials(litert, name):
    text, values = GUARDS[name]
    assert_cured(litert, text, [values])


@pytest.mark.parametrize("name", [name for name in GUARDS if "log" in name or "root" in name])
def test_a_restored_guard_keeps_answers_near_it(litert, name):
    tiny = np.resize([1e-13, 1e-11, 3e-10, 1e-8, 5e-7, 1e-6, -5e-7, 1e-5], (1, 2, 8))
    assert_answers_kept(litert, GUARDS[name][0], [tiny], on=ON_CPU)


def hard_rows(length):
    """Eight rows: ordinary, zero, tiny, subnormal, with an outlier, huge, lopsided and offset."""
    rows = noise(8, length)
    rows[1] = 0
    rows[2] *= 1e-3
    rows[3] *= 2e-5
    rows[4, 3] = 25000
    rows[5] = np.clip(rows[5] * 40000, -65000, 65000)
    rows[6] = np.where(np.arange(length) % 8, -60000, 65000)
    rows[7] = 20 + rows[7] * 5
    return rows


ROWS = "x = f32[1, 8, 32]; g = const(f32[32]); "
CENTRED = ROWS + "m = MEAN(x, [2], keep_dims=True); d = SUB(x, m); "
VARIANCE = CENTRED + "v = MEAN(MUL(d, d), [2], keep_dims=True); "
ENERGY = ROWS + "e = SUM(SQUARE(x), [2], keep_dims=True); "
NORMS = {
    "rms": ROWS + "MUL(MUL(x, RSQRT(ADD(MEAN(MUL(x, x), [2], keep_dims=True), 1e-5))), g)",
    "rms of torch": ROWS + "MUL(x, RSQRT(RESHAPE(ADD(MEAN(SQUARE(x), [2]), 1e-6), [1, 8, 1])))",
    "rms by powers": ROWS + "MUL(x, POW(ADD(MEAN(POW(x, 2.0), [2], keep_dims=True), 1e-12), -0.5))",
    "rms by a sum": ENERGY + "DIV(x, SQRT(ADD(DIV(e, 32.0), 1e-8)))",
    "l2 of tensorflow": ENERGY + "MUL(x, RSQRT(MAXIMUM(e, 1e-12)))",
    "l2 of torch": ENERGY + "DIV(x, BROADCAST_TO(MAXIMUM(SQRT(e), 1e-12), [1, 8, 32]))",
    "l2 unguarded": ENERGY + "DIV(x, SQRT(e))",
    "scale norm": ENERGY + "MUL(x, DIV(g, MAXIMUM(MUL(SQRT(e), 0.2), 1e-5)))",
    "layer of onnx2tf": VARIANCE + "ADD(MUL(DIV(d, SQRT(ADD(v, 1e-12))), g), const(f32[32]))",
    "layer, epsilon outside": VARIANCE + "DIV(MUL(g, d), ADD(SQRT(MUL(v, 1.03)), 1e-6))",
    "layer, faint epsilon outside": VARIANCE + "DIV(d, MAXIMUM(SQRT(v), 1e-10))",
    "layer of tensorflow": ROWS
    + """m = MEAN(x, [2], keep_dims=True)
a = MUL(RSQRT(ADD(MEAN(SQUARED_DIFFERENCE(x, m), [2], keep_dims=True), 1e-3)), g)
ADD(MUL(x, a), SUB(const(f32[32]), MUL(m, a)), fused_activation_function='RELU_N1_TO_1')""",
    "layer of keras": CENTRED
    + """v = MEAN(SQUARED_DIFFERENCE(x, m), [2], keep_dims=True)
w = SUB(v, SQUARE(MEAN(d, [2], keep_dims=True)), fused_activation_function='RELU')
MUL(d, MUL(RSQRT(ADD(w, 1e-3)), g))""",
    "layer of flax": CENTRED
    + """v = MAXIMUM(SUB(MEAN(SQUARE(x), [2], keep_dims=True), SQUARE(m)), 0.0)
MUL(d, MUL(RSQRT(ADD(v, 1e-6)), g))""",
    "layer of torch": ROWS
    + """m = MEAN(x, [0, 2])
r = RSQRT(ADD(MEAN(SQUARED_DIFFERENCE(x, RESHAPE(m, [1, 8, 1])), [0, 2]), 1e-12))
ADD(MUL(x, RESHAPE(r, [1, 8, 1])), RESHAPE(SUB(0.0, MUL(r, m)), [1, 8, 1]))""",
    "group of torch": """x = f32[1, 16, 4, 4]; y = RESHAPE(x, [1, 8, 2, 16])
m = MEAN(y, [2, 3], keep_dims=True); d = SUB(y, m)
r = RSQRT(RESHAPE(ADD(MEAN(MUL(d, d), [2, 3]), 1e-5), [1, 8, 1, 1]))
a = MUL(r, const(f32[1, 8, 2, 1])); c = ADD(MUL(NEG(m), a), const(f32[1, 8, 2, 1]))
ADD(MUL(x, RESHAPE(a, [1, 16, 1, 1])), RESHAPE(c, [1, 16, 1, 1]))""",
    "instance": """x = RESHAPE(TRANSPOSE(f32[8, 32], [1, 0]), [1, 4, 8, 8])
m = MEAN(x, [1, 2], keep_dims=True)
r = RSQRT(ADD(MEAN(SQUARED_DIFFERENCE(x, m), [1, 2], keep_dims=True), 1e-5))
SUB(MUL(x, r), MUL(m, r))""",
    "group of keras": """y = TRANSPOSE(f32[8, 16, 2], [1, 0, 2]); x = RESHAPE(y, [1, 4, 4, 8, 2])
d = SUB(x, MEAN(x, [1, 2, 4], keep_dims=True))
r = RSQRT(ADD(MEAN(SQUARE(d), [1, 2, 4], keep_dims=True), 1e-3))
RESHAPE(MUL(d, MUL(r, const(f32[1, 1, 1, 8, 2]))), [1, 4, 4, 16])""",
    "open batch": "x = f32[-1, 8, 32]; "
    "MUL(x, RSQRT(ADD(MEAN(SQUARE(x, out=f32[-1, 8, 32]), [2], keep_dims=True, out=f32[-1, 8, 1]),"
    " 1e-6, out=f32[-1, 8, 1]), out=f32[-1, 8, 1]), out=f32[-1, 8, 32])",
    "composite": """
def body(x=f32[1, 8, 32], g=f32[32]):
    return MUL(MUL(x, RSQRT(RESHAPE(ADD(MEAN(MUL(x, x), [2]), 1e-5), [1, 8, 1]))), g)
STABLEHLO_COMPOSITE(f32[1, 8, 32], const(f32[32]), name="odml.rms_norm",
    decomposition_subgraph_index=body, composite_attributes={"epsilon": 1e-5}, out=f32[1, 8, 32])
""",
    "ahead of a step": ENERGY + "y = MUL(x, RSQRT(ADD(e, 1e-5))); SELECT_V2(LESS(y, 0.0), y, 0.5)",
    "deviation": VARIANCE + "SQRT(ADD(v, 1e-5))",
    "over the deviation": VARIANCE + "MUL(MINIMUM(ABS(x), 0.5), RSQRT(ADD(v, 1e-12)))",
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", NORMS)
def test_norms_of_any_rows_that_float16_holds(litert, name):
    assert_cured(litert, NORMS[name], [hard_rows(32)])


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["rms", "layer of tensorflow", "layer of torch"])
def test_norms_for_a_target_with_no_kernel_for_them(litert, name):
    assert_cured(litert, NORMS[name], [hard_rows(32)], "gpu-classic")
    assert "REDUCE_MAX" in op_types(rewritten(litert, parse(NORMS[name]), "gpu-classic"))


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("size", [1e-13, 1e-7, 1e-4, 1e12])
def test_norms_keep_their_epsilon_in_float32(litert, name, size):
    model = parse(NORMS[name])
    x = noise(*model.graphs[0].inputs[0].shape) * size
    assert_answers_kept(litert, model, [x], on=ON_CPU)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [NORMS["layer of onnx2tf"], VARIANCE + "MUL(d, RSQRT(ADD(v, 1e-5)))"],
    ids=["plain", "merged"],
)
def test_a_large_mean_costs_a_layer_norm_no_accuracy(litert, text):
    assert_answers_kept(litert, text, [3000 + noise(1, 8, 32)], on=["gpu"])


@pytest.mark.gpu
@pytest.mark.parametrize(
    "text",
    [
        "BATCH_MATMUL(f32[1, 4, 5000], f32[1, 5000, 4])",
        "BATCH_MATMUL(f32[2, 5000, 4], f32[2, 4, 5000], adj_x=True, adj_y=True)",
        "CUMSUM(f32[1, 2, 5000], 2)",
        "CUMSUM(f32[5000, 2], 0, reverse=True)",
    ],
)
def test_a_long_sum_counts_every_term(litert, text):
    (y,) = assert_cured(litert, text, [[1]] * text.count("f32"))
    assert y.max() == 5000


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [8, 1])
@pytest.mark.parametrize(
    "divisor",
    [
        "MUL(SQRT(p), SQRT(q))",
        "MAXIMUM(MUL(SQRT(p), SQRT(q)), 1e-8)",
        "SQRT(ADD(MUL(p, q), 1e-12))",
    ],
)
def test_cosine_similarity(litert, divisor, rows):
    text = f"""
        a, b = f32[8, 32], f32[{rows}, 32]
        p, q = SUM(SQUARE(a), [1]), SUM(MUL(b, b), [1])
        DIV(SUM(MUL(a, b), [1]), {divisor})
    """
    assert_cured(litert, text, [hard_rows(32), hard_rows(32) * 0.5 + noise(8, 32, seed=1) * 50])


@pytest.mark.gpu
def test_a_distance(litert):
    text = "SQRT(SUM(SQUARED_DIFFERENCE(f32[2, 4], f32[2, 4]), [1]))"
    (y,) = assert_cured(
        litert, text, [[3000, 0, 0, 0, 3e-4, 0, 0, 0], [0, 4000, 0, 0, 0, 4e-4, 0, 0]]
    )
    np.testing.assert_allclose(y, [5000, 5e-4], rtol=2e-3)


def test_a_mean_along_the_other_axis_is_not_taken_for_centring(litert):
    text = """
        x = f32[8, 8]
        d = SUB(x, MEAN(x, [1]))
        MUL(d, RSQRT(ADD(MEAN(SQUARE(d), [1], keep_dims=True), 1e-5)))
    """
    assert_answers_kept(litert, text, [noise(8, 8)], on=ON_CPU)


def test_a_root_along_the_other_axis_is_not_taken_for_a_norm(litert):
    text = "x = f32[8, 8]; MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [1]), 1e-5)))"
    assert_answers_kept(litert, text, [noise(8, 8)], on=ON_CPU)


@pytest.mark.gpu
def test_whole_numbers_stay_in_int32(litert):
    text = """
        i = CAST(MINIMUM(MAXIMUM(i32[1, 4], 0), 50000), out=f32[1, 4])
        CAST(ADD(MUL(i, 3.0), 1.0), out=i32[1, 4])
    """
    model = rewritten(litert, parse(text))
    assert litert.observe(model, "gpu").outcome == "whole"
    (y,) = assert_answers_kept(litert, text, [[[7, 2049, 49999, -4]]], on=ON_GPU)
    assert y.tolist() == [[22, 6148, 149998, 1]]


@pytest.mark.parametrize("text", [NORMS["rms"], GUARDS["sign"][0], GUARDS["softplus"][0]])
def test_nothing_is_cured_for_a_target_in_float32(litert, text):
    model = parse(text)
    plain = Context([TARGETS["gpu"].in_float32()], litert)
    assert op_types(apply_rewrites(model, all_rewrites(), plain).model) == op_types(model)
