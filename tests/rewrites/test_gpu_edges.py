"""Values on which the GPU's kernels differ from the CPU's. Rules and cures alone put them right."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, context
from tests.targets.judging import finding_codes
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.partition import mirror
from unseam.rewrites import all_rewrites
from unseam.targets.gpu import TARGET

pytestmark = pytest.mark.gpu

BOTH = ("gpu", "gpu16")
X = "f32[1, 2, 2, 6]"
RATIO = f"DIV(1.0, {X})"
ORDINARY = [1, 2, 3, 4, 5]
BASES, EXPONENTS = np.meshgrid([-3, -1, -0.5, 0, 0.5, 1, 2, 3], [-2, -1, 0, 1, 2, 3, 4, 5])
AROUND_ZERO = np.meshgrid([0.0, -0.0, 1, -1], [0.0, -0.0, 1, -1])
WIDE = [0, 127, 128, 255, 256, 300, -1, -128, -129, 40000, -40000, 2**31 - 1]
SATURATED = np.random.default_rng(0).uniform(0, 6.2, 3000)
POOL = "MAX_POOL_2D({}, filter_height=3, filter_width=2, stride_h=2, padding='{}')"

# Each graph, with the rule that it meets, inputs that show the fault, and where it must be right.
CASES = {
    f"CONV_2D(FLOOR(DIV({X}, const(f32[6], 41))), const(f32[4, 1, 1, 6], 1), const(f32[4], 0))": (
        "HAZ130", [[41, 82, 100]], BOTH),
    f"x = {X}; SUM(EXP(SUB(x, REDUCE_MAX(x, [3], keep_dims=True))), [3])": (
        "HAZ130", [[-300, -301, -302]], BOTH),
    f"SUM(RESHAPE(RESHAPE({RATIO}, [24]), [1, 2, 2, 6]), [3])": ("HAZ130", [ORDINARY], BOTH),
    "BATCH_MATMUL(RESHAPE(DIV(1.0, f32[1, 6, 3]), [6, 3]), f32[3, 8])": (
        "HAZ130", [ORDINARY] * 2, BOTH),
    f"a, b = SPLIT(1, TANH({X}), num_splits=2); CONCATENATION(a, b, axis=3)": (
        "HAZ160", [ORDINARY], BOTH),
    f"SUM(DIV({X}, TANH({X})), [3])": ("HAZ130", [ORDINARY, ORDINARY], BOTH),
    f"SUM(LEAKY_RELU({RATIO}, alpha=0.1), [3])": ("HAZ130", [ORDINARY], BOTH),
    f"SUM(MAX_POOL_2D({RATIO}, filter_height=2, filter_width=2), [3])": (
        "HAZ130", [ORDINARY], BOTH),
    f"SUM(GATHER({RATIO}, [1, 0, 1], axis=1), [3])": ("HAZ130", [ORDINARY], BOTH),
    f"SUM(CONCATENATION({X}, {RATIO}, axis=1), [3])": ("HAZ130", [ORDINARY] * 2, BOTH),
    f"SUM(BATCH_MATMUL(f32[1, 2, 4, 2], {RATIO}), [3])": ("HAZ130", [ORDINARY] * 2, BOTH),
    f"SUM(SIN(ABS(SIN(ABS(SIN(ABS(SIN({RATIO}))))))), [3])": ("HAZ130", [ORDINARY], BOTH),
    f"SUM(FLOOR_MOD({X}, {X}), [3])": ("HAZ130", [[7, 8, 9], ORDINARY], BOTH),
    f"SUM(EXP(SLICE({X}, [0, 0, 0, 0], [1, 2, 2, 2])), [3])": ("HAZ130", [[1, 2, 200]], BOTH),
    "FULLY_CONNECTED(f32[3, 6], DIV(1.0, f32[4, 6]), None)": ("HAZ130", [ORDINARY] * 2, BOTH),
    "e = EXP(f32[1, 6, 1]); BATCH_MATMUL(DIV(e, RESHAPE(e, [1, 6, 1])), f32[1, 1, 8])": (
        "HAZ130", [ORDINARY] * 2, BOTH),
    "POW(f32[1, 64], f32[1, 64])": ("HAZ114", [BASES, EXPONENTS], BOTH),
    "POW(-2.0, f32[1, 64])": ("HAZ114", [EXPONENTS], BOTH),
    "POW(0.0, ABS(f32[1, 64]))": ("HAZ114", [EXPONENTS], BOTH),
    "POW(f32[1, 8], [0.0, 1.0, 5.0, 0.0, -1.0, 2.0, 0.0, -3.0])": ("HAZ114", [BASES[0]], BOTH),
    "EXP(NEG(POW(ABS(f32[1, 8]), -0.7)))": ("HAZ114", [BASES[0]], BOTH),
    "EXP(NEG(POW(ABS(f32[1, 64]), f32[1, 64])))": ("HAZ114", [BASES, EXPONENTS], BOTH),
    "POW(SUB(-1.0, ABS(f32[1, 64])), f32[1, 64])": ("HAZ114", [BASES, EXPONENTS], BOTH),
    "CAST(POW(2.0, f32[1, 16]), out_data_type=i32)": ("HAZ114", [range(16)], BOTH),
    "CAST(POW(ABS(f32[1, 16]), 4.0), out_data_type=i32)": ("HAZ134", [range(16)], ["gpu"]),
    "FLOOR(POW(ABS(f32[1, 40]), 0.5))": ("HAZ134", [np.arange(40) ** 2], ["gpu"]),
    **{
        f"CAST(CAST({source}[1, 12], out_data_type={narrow}), out_data_type=i32)": (
            "HAZ135", [WIDE], BOTH)
        for source in ("f32", "i32")
        for narrow in ("i8", "u8", "i16")
    },
    "CAST(CAST(u8[1, 4], out_data_type=i8), out_data_type=f32)": (
        "HAZ135", [[0, 127, 128, 255]], BOTH),
    "CAST(CAST(f16[1, 4], out_data_type=u8), out_data_type=f32)": ("HAZ135", [[1, 300]], BOTH),
    "NEG(i8[1, 4])": ("HAZ135", [[-128, 3]], BOTH),
    "RIGHT_SHIFT(u8[1, 4], u8[1, 4])": ("HAZ137", [[200], [1, 7, 9, 40]], BOTH),
    "RIGHT_SHIFT(i8[1, 4], i8[1, 4])": ("HAZ137", [[-100, 100], [1, 7, -9, 40]], BOTH),
    "ADD(i16[1, 4], i16[1, 4])": ("HAZ135", [[30000, -30000]] * 2, BOTH),
    "ATAN2(f32[1, 16], f32[1, 16])": ("HAZ136", AROUND_ZERO, BOTH),
    "RIGHT_SHIFT(i32[1, 12], i32[1, 12])": ("HAZ137", [[-4096, 4096], WIDE], BOTH),
    "DYNAMIC_UPDATE_SLICE(f32[1, 6, 2, 4], f32[1, 2, 2, 4], SUB(i32[4], [0, 4, 0, 0]))": (
        "HAZ137", [ORDINARY, [-1], [0, 1, 0, 0]], BOTH),
    POOL.format("NEG(f32[1, 5, 4, 4])", "SAME"): ("HAZ138", [np.arange(80) * 300 + 9000], BOTH),
    POOL.format("NEG(f32[1, 3, 4, 4])", "VALID"): ("HAZ138", [np.arange(48) * 300 + 9000], BOTH),
    POOL.format("SELECT_V2(bool[1, 6, 4, 4], f32[1, 6, 4, 4], -3e4)", "VALID"): (
        "HAZ138", [np.arange(96) < 16, ORDINARY], BOTH),
    "ARG_MAX(RELU6(f32[1, 4, 68, 8]), 2, output_type=i32)": ("HAZ152", [SATURATED], BOTH),
    "ARG_MAX(RELU6(f32[1, 3, 3, 301]), 3, output_type=i32)": ("HAZ152", [SATURATED], BOTH),
    f"y = MUL({X}, 41.0); return y, CONV_2D(MUL(y, 0.5), const(f32[4, 1, 1, 6]), const(f32[4]))": (
        "HAZ106", [ORDINARY], BOTH),
    "FLOOR_DIV(f32[1, 400], 0.1)": ("HAZ139", [np.arange(-200, 200) / 2], ["gpu"]),
    "FLOOR_MOD(f32[1, 400], -0.1)": ("HAZ139", [np.arange(-200, 200) / 2], ["gpu"]),
    f"MAX_POOL_2D({X}, filter_height=2, filter_width=2, fused_activation_function='TANH')": (
        "HAZ141", [ORDINARY], BOTH),
    f"LOG(PADV2({X}, [[0, 0], [1, 0], [0, 0], [0, 0]], 2.5e-6))": ("HAZ131", [ORDINARY], ["gpu"]),
}  # fmt: skip
PROVED_SAFE = [
    f"SUM(DIV(EXP({X}), f32[1, 2, 2, 1]), [3])",
    f"x = {X}; SUM(RSQRT(ADD(MUL(x, x), 0.01)), [3])",
    f"x = CONV_2D({X}, const(f32[6, 1, 1, 6]), const(f32[6])); SUM(LOG(ADD(EXP(x), 1.0)), [3])",
    "POW(ADD(ABS(f32[1, 8]), 0.1), f32[1, 8])",
    "POW(ABS(f32[1, 8]), 2.2)",
    "CAST(CAST(MUL(LOGISTIC(f32[1, 8]), 255.0), out_data_type=u8), out_data_type=f32)",
    "CAST(f32[1, 8], out_data_type=u8)",
    "FLOOR_MOD(f32[1, 8], 360.0)",
    "TOPK_V2(FULLY_CONNECTED(f32[1, 8], const(f32[8, 8]), None), 3)",
    POOL.format("NEG(RELU6(f32[1, 5, 4, 4]))", "SAME"),
]


def rewritten(litert, model):
    model = apply_rewrites(model, all_rewrites(), context(litert, "gpu")).model
    assert litert.observe(model, "gpu").outcome == "whole"
    assert not mirror(model, TARGET).hazards
    return model


def filled(model, inputs):
    pairs = zip(inputs, model.graphs[0].inputs, strict=True)
    return [np.resize(values, x.shape).astype(x.dtype.numpy) for values, x in pairs]


@pytest.mark.parametrize("text", CASES)
def test_a_fault_is_real_flagged_and_cured(litert, text):
    model, (code, inputs, engines) = parse(text), CASES[text]
    sample = filled(model, inputs)
    cpu, gpu = (litert.run(model, [sample], engine).outputs[0][0] for engine in ("builtin", "gpu"))
    assert not np.allclose(gpu, cpu, 1e-4 * (cpu.dtype.kind == "f"), 0)
    assert code in finding_codes(mirror(model, TARGET))
    rewritten(litert, model)
    assert_answers_kept(litert, model, sample, on=("xnnpack", *engines))


@pytest.mark.parametrize("text", PROVED_SAFE)
def test_a_proof_silences_the_rule(text):
    assert not mirror(parse(text), TARGET).hazards


@pytest.mark.parametrize("hidden", ["-1e9", "-1e999"])
@pytest.mark.parametrize("size", [8, 10])
def test_masked_entries_are_ranked_too(litert, hidden, size):
    model = parse(f"TOPK_V2(SELECT_V2(bool[1, {size}], f32[1, {size}], {hidden}), 3)")
    sample = filled(model, [np.arange(size) == 2, [-3]])
    assert "HAZ144" in finding_codes(mirror(model, TARGET))
    for engine in BOTH:
        values, places = litert.run(rewritten(litert, model), [sample], engine).outputs[0]
        assert (values[0, 0], places.tolist()) == (-3, [[2, 0, 1]])


def test_unused_channels_do_not_overflow_over_a_small_divisor(litert):
    text = "x = LOGISTIC(f32[2, 2]); MEAN(SQUARE(DIV(x, REDUCE_MAX(x, [1], keep_dims=True))), [1])"
    rewritten(litert, parse(text))
    (y,) = assert_answers_kept(litert, text, [np.full((2, 2), -7)], on=BOTH)
    np.testing.assert_allclose(y, 1, atol=2e-3)


def test_a_quantised_quotient_is_the_true_one_on_both_processors(litert):
    model = parse("DIV(i8[1, 4](0.004), i8[1, 4](0.25), out=i8[1, 4](0.002))")
    sample = filled(model, [[1, -2, -1, 100], [97, 78, 111, 8]])
    assert finding_codes(mirror(model, TARGET)) == "HAZ140"
    for engine in ("builtin", "gpu"):
        (answer,) = litert.run(rewritten(litert, model), [sample], engine).outputs[0]
        assert answer.tolist() == [[0, 0, 0, 100]]
