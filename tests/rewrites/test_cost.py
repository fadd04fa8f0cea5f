"""The estimates must order alternatives as measurements do: see benchmarks/cost_model.py."""

import pytest

from conformance.cases import GENERATORS, generate
from tests.rewrites.harness import fixed
from unseam.cost import Core, Kernel, arm, builtin, op_nanoseconds, xnnpack
from unseam.cost.runs import runs
from unseam.ir.text import parse
from unseam.profiles.fleet import Fleet
from unseam.targets import TARGETS


def nanoseconds(text, core=Core.X86):
    kernels = Kernel.XNNPACK, Kernel.BUILTIN
    ops = parse(text).ops()
    return sum(
        op_nanoseconds(op, kernels[bool(TARGETS["xnnpack"].findings(op))], core) for op in ops
    )


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("ADD(f32[2, 3, 4], f32[2, 3, 4])", 1),
        ("ADD(f32[2, 3, 4], f32[4])", 6),
        ("ADD(f32[2, 3, 4], f32[2, 1, 1])", 2),
        ("SLICE(f32[2, 3, 4], [0, 1, 0], [2, 2, 4])", 2),
        ("CONCATENATION(f32[5, 3], f32[5, 4], axis=1)", 10),
        ("TRANSPOSE(f32[2, 3, 4], [1, 0, 2])", 6),
        ("PAD(f32[1, 2, 3, 4], [[0, 0], [1, 1], [0, 0], [0, 0]])", 4),
        ("GATHER(f32[2, 3, 4], const(i32[5], 0), axis=1)", 10),
        ("MEAN(f32[2, 3, 4], [2])", 6),
    ],
)
def test_runs(text, count):
    assert runs(parse(text).graphs[0].ops[0]) == count


I8, F32 = "i8[1, 32, 32, 32](0.05)", "f32[1, 32, 32, 32]"
DEPTHWISE = f"DEPTHWISE_CONV_2D({F32}, const(f32[1, {{0}}, {{0}}, 32]), const(f32[32]))"


@pytest.mark.parametrize(
    ("slow", "fast", "measured"),
    [
        (f"HARD_SWISH({I8})", f"QUANTIZE(HARD_SWISH(DEQUANTIZE({I8})), out={I8})", 25),
        (DEPTHWISE.format(7), DEPTHWISE.format(5), 17),
        ("MUL(f32[8192, 4], f32[4])", "MUL(f32[1024, 32], f32[32])", 7),
        (
            f"PAD({F32}, [[0, 0], [1, 1], [1, 1], [0, 0]])",
            "PAD(f32[32, 1024], [[1, 1], [32, 32]])",
            4.6,
        ),
        (f"BROADCAST_TO({F32}, [2, 32, 32, 32])", f"CONCATENATION({F32}, {F32}, axis=0)", 115),
    ],
)
def test_ratio_is_within_a_factor_of_two_of_the_measured_one(slow, fast, measured):
    assert measured / 2 < nanoseconds(slow) / nanoseconds(fast) < measured * 2


def convolution(kind, depth, channels, side=3):
    weights = f"const({kind}[{channels}, {side}, {side}, {depth}](0.01))"
    operands = f"{kind}[1, 32, 32, {depth}](0.01), {weights}, const(i32[{channels}](0.0001))"
    return f"CONV_2D({operands}, out={kind}[1, 32, 32, {channels}](0.1))"


FIRST_LAYER = "CONV_2D(f32[1, 32, 32, 3], const(f32[16, 3, 3, 3]), const(f32[16]))"
# On an A53, an A76 and an A710, by benchmarks/arm. The table was fitted to none of these.
COUNTED = {
    convolution("i8", 3, 16): (248_000, 143_000, 181_000),
    convolution("i8", 48, 40, side=1): (960_000, 288_000, 246_000),
    convolution("u8", 48, 40, side=1): (941_000, 917_000, 894_000),
    FIRST_LAYER: (282_000, 289_000, 280_000),
    DEPTHWISE.format(5): (719_000, 719_000, 719_000),
    "SUB(f32[1, 16, 16, 32, 2], f32[1, 1, 1, 32, 1])": (221_000, 221_000, 221_000),
    "SUB(f32[1, 16, 16, 32, 2], f32[1, 1, 1, 32, 2])": (21_000, 21_000, 21_000),
    f"HARD_SWISH({I8})": (66_000, 66_000, 66_000),
    f"QUANTIZE(HARD_SWISH(DEQUANTIZE({I8})), out={I8})": (19_000, 19_000, 19_000),
    f"PADV2({F32}, [[0, 0], [1, 1], [1, 1], [0, 0]], -9.0)": (67_000, 67_000, 67_000),
}


@pytest.mark.parametrize("text", COUNTED)
def test_instructions_on_arm_are_within_a_third_of_those_counted(text):
    cores = zip(list(Core)[1:], arm.NS_PER_INSTRUCTION, strict=True)
    estimates = [nanoseconds(text, core) / each for core, each in cores]
    assert estimates == pytest.approx(COUNTED[text], rel=1 / 3)


@pytest.mark.parametrize(
    "text",
    [
        convolution("i8", 3, 16),
        convolution("u8", 64, 64, side=1),
        "CONV_2D(f32[1, 32, 32, 1], const(i8[16, 5, 5, 1](0.01)), const(f32[16]))",
        "SOFTMAX(u8[4, 100](0.05, 60), out=u8[4, 100](0.00390625))",
        "ONE_HOT(i32[1, 12, 4], 256, 1.0, 0.0, axis=-1)",
        f"DEPTHWISE_CONV_2D({F32}, const(i8[1, 3, 3, 32]({[0.01] * 32}, axis=3)), const(f32[32]))",
    ],
    ids=lambda text: text[:24],
)
def test_what_loses_on_an_arm_core_is_done_only_for_x86(litert, text):
    assert not fixed(litert, text, "xnnpack", fleet=Fleet()).applied
    assert fixed(litert, text, "xnnpack", fleet=Fleet(core=Core.X86)).applied


@pytest.mark.parametrize(
    "text",
    [
        f"HARD_SWISH({I8})",
        DEPTHWISE.format(7),
        "SUB(f32[1, 16, 16, 32, 2], f32[1, 1, 1, 32, 1])",
        f"PADV2({F32}, [[0, 0], [1, 1], [1, 1], [0, 0]], -9.0)",
        "CONV_2D(f32[1, 22, 20, 64], const(f32[64, 3, 3, 64]), const(f32[64]))",
    ],
    ids=lambda text: text[:24],
)
def test_what_gains_on_every_core_is_done_by_default(litert, text):
    assert fixed(litert, text, "xnnpack", fleet=Fleet()).applied


def test_a_gain_within_the_error_of_the_rates_is_not_taken(litert):
    """As a convolution and a shuffle, this counts 8% more on an A53."""
    operands = "const(f32[2, 3, 3, 100]), f32[1, 12, 12, 100], const(f32[2])"
    text = f"TRANSPOSE_CONV([1, 24, 24, 2], {operands}, stride_h=2, stride_w=2)"
    assert all(fixed(litert, text, "xnnpack", fleet=Fleet(core=core)).applied for core in Core)
    assert not fixed(litert, text, "xnnpack", fleet=Fleet()).applied


@pytest.mark.parametrize("op_type", GENERATORS)
def test_every_valid_op_has_an_estimate(litert, op_type):
    for seed in range(8):
        case = generate(op_type, seed)
        model = case.model()
        for op in model.ops():
            kernels = [builtin] if TARGETS["xnnpack"].findings(op) else [builtin, xnnpack]
            try:
                assert all(kernel.work(op).x86_nanoseconds > 0 for kernel in kernels)
            except (IndexError, KeyError, ValueError, ZeroDivisionError):
                assert litert.run(model, case.samples(model, 1), "builtin").failure, case.text
