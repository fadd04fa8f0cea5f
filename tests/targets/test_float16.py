"""The float16 rules keep certain faults apart from risks, and say nothing of what is safe."""

import pytest

from unseam.ir.text import parse
from unseam.targets import TARGETS, Effect

CONVOLUTION = "CONV_2D({}, const(f32[8, 3, 3, 8]), const(f32[8]))"
CAUSAL = [[0] * (row + 1) + [-1e9] * (7 - row) for row in range(8)]
RMS_NORM = "x = f32[1, 4, 8]; MUL(x, RSQRT(ADD(MEAN(SQUARE(x), [2], keep_dims=True), 1e-12)))"
LAYER_NORM = RMS_NORM.replace(
    "x = f32[1, 4, 8]", "y = f32[1, 4, 8]; x = SUB(y, MEAN(y, [2], keep_dims=True))"
)
MASKED = "SOFTMAX(ADD(f32[1, 1, 8, 8], SELECT_V2(bool[1, 1, 1, 8], 0.0, {})))"
STORED = "SOFTMAX(ADD(f32[1, 1, 8, 8], const(f32[1, 1, 8, 8], {})))"


def found(text, target):
    findings = (finding for op in parse(text).ops() for finding in target.findings(op))
    return {f.code: f.effect for f in findings if f.effect.needs_delegation}


@pytest.mark.parametrize(
    "text",
    [
        f"SOFTMAX(MEAN({CONVOLUTION.format(CONVOLUTION.format('f32[1, 9, 9, 8]'))}, [1, 2]))",
        "MUL(EXP(f32[1, 8]), const(f32[1, 8]))",
        "DIV(1.0, ADD(EXP(NEG(f32[1, 8])), 1.0))",
        "x = f32[1, 8]; LOG(SUM(EXP(SUB(x, REDUCE_MAX(x, [1], keep_dims=True))), [1]))",
        "LOG(ADD(f32[1, 8], 1e-3))",
        "MINIMUM(MAXIMUM(f32[1, 8], -3e38), 1e999)",
        "MUL(f32[1, 8], 0.000030517578125)",
        "CAST(CAST(bool[1, 8], out=f32[1, 8]), out=i32[1, 8])",
        MASKED.format("-1e4"),
        STORED.format(CAUSAL),
        MASKED.format("-1e999").replace(
            "bool[1, 1, 1, 8]", "BROADCAST_TO(const(bool[1, 1, 8, 1], True), [1, 1, 8, 8])"
        ),
        LAYER_NORM.replace(
            "f32[1, 4, 8]", "f32[1, 4, 8]; y = SUB(y, MEAN(y, [2], keep_dims=True))"
        ),
        "BATCH_MATMUL(SOFTMAX(f32[1, 4, 2000]), f32[1, 2000, 4])",
    ],
)
def test_what_is_safe_gets_no_finding(text):
    assert found(text, TARGETS["gpu"]) == {}


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        (RMS_NORM, {"HALF006": Effect.RISK}),
        (MASKED.format("-1e9"), {"HALF001": Effect.HAZARD}),
        ("LOG(MAXIMUM(f32[1, 8], 1e-10))", {"HALF004": Effect.HAZARD}),
        ("LOG(ADD(f32[1, 8], 1e-6))", {"HALF005": Effect.RISK}),
        ("MUL(ADD(f32[1, 8], 1e6), 1e-3)", {"HALF002": Effect.HAZARD}),
        ("SELECT_V2(bool[1, 8], f32[1, 8], -1e9)", {"HALF003": Effect.RISK}),
        ("SUM(f32[1, 96, 96, 8], [1, 2, 3])", {"HAZ190": Effect.RISK}),
    ],
)
@pytest.mark.parametrize("name", ["gpu", "gpu-classic", "coreml", "qualcomm", "intel-npu"])
def test_each_target_in_float16_finds_it_and_none_in_float32(text, findings, name):
    assert found(text, TARGETS[name]) == findings
    assert found(text, TARGETS[name].in_float32()) == {}


def test_an_infinite_mask_is_a_hazard_in_float32_too():
    assert found(MASKED.format("-1e999"), TARGETS["gpu"].in_float32()) == {"HAZ191": Effect.HAZARD}


def test_only_the_accelerator_is_trusted_with_a_layer_norm():
    assert found(LAYER_NORM, TARGETS["gpu-classic"]) == {"HALF006": Effect.RISK}


def test_a_target_without_float16_is_its_own_float32_form():
    assert TARGETS["xnnpack"].in_float32() is TARGETS["xnnpack"]
    assert TARGETS["gpu"].uses_float16 and not TARGETS["gpu"].in_float32().uses_float16


def test_only_the_accelerator_minds_how_a_row_starts():
    text = STORED.format([row[::-1] for row in CAUSAL])
    assert found(text, TARGETS["gpu"]) == {"HALF001": Effect.HAZARD}
    assert found(text, TARGETS["gpu-classic"]) == {}


def test_complex_constants_are_not_read():
    (op,) = parse("MUL(c64[4], const(c64[1], 2))").ops()
    assert "LOAD001" not in [finding.code for finding in TARGETS["gpu"].findings(op)]
