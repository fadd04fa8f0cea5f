"""The estimates must order alternatives as measurements do: see benchmarks/cost_model.py."""

import pytest

from conformance.cases import GENERATORS, generate
from unseam.cost import Kernel, builtin, op_nanoseconds, xnnpack
from unseam.cost.runs import runs
from unseam.ir.text import parse
from unseam.targets import TARGETS


def nanoseconds(text):
    return sum(
        op_nanoseconds(op, Kernel.BUILTIN if TARGETS["xnnpack"].findings(op) else Kernel.XNNPACK)
        for op in parse(text).ops()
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


@pytest.mark.parametrize("op_type", GENERATORS)
def test_every_valid_op_has_an_estimate(litert, op_type):
    for seed in range(8):
        case = generate(op_type, seed)
        model = case.model()
        for op in model.ops():
            kernels = [builtin] if TARGETS["xnnpack"].findings(op) else [builtin, xnnpack]
            try:
                assert all(kernel.nanoseconds(op) > 0 for kernel in kernels)
            except (IndexError, KeyError, ValueError, ZeroDivisionError):
                assert litert.run(model, case.samples(model, 1), "builtin").failure, case.text
