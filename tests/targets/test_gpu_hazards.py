"""The edges of each hazard: the real delegate is wrong exactly where a rule says so."""

import itertools

import pytest

from tests.targets.judging import confirmed, finding_codes, is_right
from unseam.ir.text import parse
from unseam.targets.gpu import TARGET

pytestmark = pytest.mark.gpu

IMAGE = "f32[1, 4, 4, 8]"
BORDER = "[[0, 0], [1, 1], [1, 1], [0, 0]]"
HALVES = "a, b = SPLIT(1, f32[1, 16], num_splits=2)"
STANDARDISED = "DIV(f32[1, 4, 4, 3], [0.2, 0.3, 0.4])"
CENTRED = "x = f32[1, 3, 8]; m = MEAN(x, [2], keep_dims=True); d = SUB(x, m)"
NORMALISED = "MUL(d, RSQRT(ADD(MEAN(SQUARE(d), [2], keep_dims=True), 0.1)))"


def conv(x=IMAGE, weights="f32[8, 1, 1, 8]", options=""):
    return f"CONV_2D({x}, const({weights}), const(f32[8]), {options})"


def pool(kind, x):
    return f"{kind}_POOL_2D({x}, filter_height=2, filter_width=2, padding='VALID')"


def upsample(size, window):
    weights, x = f"const(f32[4, {window}, {window}, 4])", f"f32[1, {size}, {size}, 4]"
    return f"TRANSPOSE_CONV([1, {2 * size}, {2 * size}, 4], {weights}, {x}, stride_h=2, stride_w=2)"


CASES = {
    "ADD(f32[3, 4], DEQUANTIZE(const(f16[3, 4])))": "HAZ101",
    "ADD(i32[3, 4], const(i32[3, 4]))": "",
    "ADD(i32[3, 4], const(i32[4]))": "HAZ101",
    "ADD(BATCH_MATMUL(f32[4, 6, 8], f32[4, 8, 6]), f32[1, 1, 6, 6])": "",
    "PAD(f32[1, 6, 8], [[0, 0], [1, 2], [1, 3]])": "",
    "PAD(f32[1, 6, 8], [[0, 1], [0, 0], [0, 0]])": "HAZ104",
    conv(weights="i8[8, 1, 1, 8](0.01)", options="stride_h=4"): "",
    conv(weights="i8[8, 3, 3, 8](0.01)", options="stride_h=2"): "",
    f"y = {conv()}; return y, ADD(y, 1.0)": "HAZ106",
    f"y = {conv()}; return y, ADD(RESHAPE(y, [1, 4, 4, 8]), 1.0)": "HAZ106",
    f"y = {conv()}; return y, ADD(y, 1.0), TANH(y)": "",
    f"y = {conv()}; return LOG_SOFTMAX(y), MUL(y, 2.0)": "HAZ106 OP001",
    f"y = {conv(options='fused_activation_function=' + repr('RELU'))}; return y, ADD(y, 1.0)": "",
    f"y = MUL({conv()}, 2.0); return y, ADD(y, 1.0)": "HAZ106",
    f"y = ADD({conv()}, 1.0); return y, MUL(y, 2.0)": "",
    f"y = ADD({conv()}, 1.0); return y, {conv('y')}": "",
    f"y = ADD({IMAGE}, 1.0); return y, {conv('y')}": "HAZ106",
    f"y = ADD({IMAGE}, 1.0); return y, {conv('y', 'f32[8, 3, 3, 8]')}": "",
    f"y = PAD({IMAGE}, {BORDER}); return y, {conv('y')}": "HAZ106",
    f"y = TANH({IMAGE}); return y, RESIZE_BILINEAR(y, [4, 4])": "HAZ106",
    f"{CENTRED}; return m, {NORMALISED}": "HAZ106 HAZ192",
    f"{CENTRED}; return RESHAPE(m, [1, 3, 1]), {NORMALISED}": "",
    "y = DEQUANTIZE(const(f16[1, 8])); return y, ADD(f32[1, 8], y)": "HAZ106",
    "FULLY_CONNECTED(f32[2, 3, 4], const(f32[8, 4]))": "",
    "FULLY_CONNECTED(f32[2, 3, 4], const(i8[8, 4](0.01)))": "HAZ108",
    "FULLY_CONNECTED(f32[1, 8, 4], const(i8[8, 4](0.01)))": "HAZ108",
    "FULLY_CONNECTED(f32[8], const(f32[4, 8]))": "HAZ108",
    f"CONV_2D({IMAGE}, f32[8, 2, 2, 4], const(f32[8]))": "HAZ109",
    pool("MAX", f"PAD(TANH({IMAGE}), {BORDER})"): "HAZ110",
    pool("MAX", f"PAD(RELU({IMAGE}), {BORDER})"): "",
    pool("MAX", f"PADV2(TANH({IMAGE}), {BORDER}, -3e38)"): "",
    pool("AVERAGE", f"PAD(i8[1, 4, 4, 8](0.1), {BORDER})"): "",
    pool("AVERAGE", f"CONCATENATION({IMAGE}, const({IMAGE}, 0.0), axis=1)"): "HAZ110",
    conv(f"PAD({IMAGE}, {BORDER})"): "",
    conv(f"PADV2({IMAGE}, {BORDER}, 2.0)"): "HAZ110",
    "ADD(PAD(f32[1, 4, 4, 4], [[0, 0], [0, 0], [0, 0], [0, 4]]), f32[1, 1, 1, 8])": "HAZ110",
    conv(f"MUL({IMAGE}, const(f32[8]))", "f32[8, 3, 3, 4]"): "HAZ111",
    conv("ADD(f32[1, 4, 4, 1], const(f32[8]))"): "HAZ111",
    "POW(f32[1, 8], 3.0)": "",
    "POW(ABS(f32[1, 8]), 4.0)": "",
    "POW(2.0, f32[1, 8])": "HAZ114",
    "CUMSUM(f32[2, 3], -2)": "",
    "CUMSUM(f32[2, 3], -1)": "HAZ117",
    "CUMSUM(f32[1, 4, 2, 5], 0)": "HAZ117",
    "CUMSUM(f32[2, 4, 2, 5], 0)": "",
    "CUMSUM(f32[2, 3], 0)": "HAZ117",
    "DYNAMIC_UPDATE_SLICE(f32[6, 4], f32[2, 4], i32[2])": "HAZ117",
    upsample(size=3, window=4): "",
    upsample(size=3, window=5): "HAZ120",
    "ARG_MAX(SOFTMAX(f32[8, 3], beta=1.0), [1], output_type=i32)": "",
    "TOPK_V2(f32[3, 9], 5)": "HAZ122",
    "REVERSE_V2(f32[2, 3], [1])": "",
    "REVERSE_V2(f32[2, 6], [1])": "HAZ122",
    "CAST(i8[3, 4](0.1), out=f32[3, 4])": "HAZ128",
    "SUM(LOG(ABS(f32[5, 6])), [1])": "HAZ130",
    "SUM(LOG(ABS(f32[5, 6])), [0])": "",
    "SUM(LOG(ABS(f32[5, 8])), [1])": "",
    "SUM(LOG(ADD(ABS(f32[5, 6]), 0.1)), [1])": "",
    "SUM(DIV(f32[5, 6], f32[5, 1]), [1])": "",
    conv(f"PAD({STANDARDISED}, {BORDER})", "f32[8, 3, 3, 3]"): "HAZ130",
    conv(f"RELU({STANDARDISED})", "f32[8, 3, 3, 3]"): "",
    f"{HALVES}; return a, b, a": "HAZ154",
    "REDUCE_MAX(ABS(ADD(f32[1, 2048, 1, 1], f32[1, 1, 4100, 1])), [2])": "",
    f"{HALVES}; SUB(a, b)": "HAZ129",
    f"{HALVES}; SUB(b, a)": "",
    f"{HALVES}; MUL(a, b)": "",
    f"{HALVES}; MUL(b, a)": "HAZ129",
    f"{HALVES}; MUL(a, LOGISTIC(b))": "",
    f"{HALVES}; MUL(MUL(a, LOGISTIC(a)), b)": "",
    f"{HALVES}; SUB(SUB(a, f32[1, 8]), b)": "HAZ129",
    f"{HALVES}; SUB(SUB(a, SOFTMAX(f32[1, 8], beta=1.0)), b)": "",
}


@pytest.mark.parametrize("text", CASES)
def test_wrong_exactly_where_flagged(text, litert):
    model = parse(text)
    plan = confirmed(model, TARGET.in_float32(), litert)
    assert finding_codes(plan) == CASES[text]
    assert is_right(model, TARGET, litert) == (not plan.hazards)


def test_constants_of_every_rank(litert):
    shapes = [[6], [5, 6], [5, 1], [1, 1, 6], [3, 5, 6], [1, 3, 5, 6], [2, 3, 1, 6]]
    for computed, constant in itertools.product(shapes, shapes):
        model = parse(f"SUB(f32{computed}, const(f32{constant}))")
        hazards = confirmed(model, TARGET, litert).hazards
        assert is_right(model, TARGET, litert) == (not hazards), (computed, constant)
