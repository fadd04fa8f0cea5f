"""Ops that are right on ordinary values, and differ from the CPU on some others.

Each rule fires unless the graph proves that those values cannot occur.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from unseam.ir import Array, DType, Op, Tensor, opset
from unseam.ir.patterns import unshaped
from unseam.ir.ranges import type_range, value_range, within
from unseam.ir.steps import is_plain, is_step
from unseam.ir.values import real_value
from unseam.targets.float16.masks import LEAST_MASK, lifts_lowest
from unseam.targets.gpu import view
from unseam.targets.rule import Effect, Example, rule

NARROW_INTEGERS = (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16)
LARGEST_SHIFT = 31

_MULTIPLIED_OUT = (1.5, 2, 3)
_POOL_START = -10_000
_MASKING = opset.names("ADD MUL SELECT SELECT_V2 SUB")
_MOST_FOLLOWED = 16  # tensors
_POSITIONS = (0, 2**20)  # what an app is taken to give as a position
_BYTES = "CAST(CAST({}, out_data_type=u8), out_data_type=f32)"
_UPDATE = "DYNAMIC_UPDATE_SLICE(f32[1, 6, 2, 4], f32[1, 2, 2, 4], {})"
_POOL = "MAX_POOL_2D(SUB(TANH(f32[1, 4, 4, 4]), {}), filter_height=2, filter_width=2)"
_RANKED = "best, places = TOPK_V2(SELECT_V2(bool[1, 8], f32[1, 8], {}), 3); return places"
_WHOLE_POWER = "FLOOR(POW({}, FLOOR(MUL(ABS(f32[1, 64]), 4.0))))"
_QUOTIENT = (
    "DIV(i8[1, 2048](0.004), ADD(i8[1, 2048](0.01), const(i8[1](0.2), 125), out=i8[1, 2048](0.25)),"
    " out=i8[1, 2048](0.002))"
)


@rule(
    "HAZ114",
    "power of a negative number or of zero",
    Effect.HAZARD,
    example=Example("gpu", "SQUARE(SQUARE(f32[1, 8]))", "POW(f32[1, 8], 4.0)"),
)
def power(op: Op) -> Iterator[str]:
    """POW on the GPU gives NaN for a negative base and 0 for a base of 0, whatever the exponent.

    Only the single exponents 1.5, 2 and 3 are multiplied out, and that shortcut is also taken when
    such a number is the base. Multiply a whole power out, or raise the base's size and give the
    result its sign.
    """
    (x, y), (base, exponent) = op.inputs, map(real_value, op.inputs)
    if is_multiplied_out(y):
        return
    if exponent is None and base is not None and is_multiplied_out(x):
        yield f"the base {base.item():g} is taken for the exponent"
    # With any other exponent than a whole number, the CPU gives NaN too.
    if value_range(x)[0] < 0 and (exponent is None or np.any(exponent == np.round(exponent))):
        yield "a negative base gives NaN"
    if value_range(y)[0] <= 0 and may_be_zero(x):
        yield "a base of 0 gives 0"


def is_multiplied_out(operand: Tensor) -> bool:
    value = real_value(operand) if operand.size == 1 else None
    return value is not None and value.item() in _MULTIPLIED_OUT


def may_be_zero(x: Tensor) -> bool:
    value = real_value(x)
    return within((0, 0), value_range(x)) if value is None else not value.all()


@rule(
    "HAZ134",
    "power that is cut to a whole number",
    Effect.HAZARD,
    example=Example("gpu", _WHOLE_POWER.format(4.0), _WHOLE_POWER.format(5.0)),
)
def inexact_power(op: Op) -> Iterator[str]:
    """The GPU takes a power by way of a logarithm, so 5 squared can be just under 25.

    A FLOOR or a cast to an integer after it then gives 24. A base that is a power of two is exact.
    Multiply a whole power out. Where the exponent is computed, the op must stay on the CPU.
    """
    base = real_value(op.inputs[0])
    if is_multiplied_out(op["right"]) or (base is not None and np.all(np.frexp(base)[0] == 0.5)):
        return
    exponent = real_value(op["right"])
    if exponent is not None and not np.any((exponent % 1 == 0) | (abs(exponent) == 0.5)):
        return  # no whole number is expected of it
    reached = [op.output]
    for tensor in islice(reached, _MOST_FOLLOWED):
        for reader in islice(tensor.consumers, _MOST_FOLLOWED):
            if is_step(reader) and reader.type not in ("ROUND", "SIGN"):
                yield f"a whole result can fall short, ahead of {reader.type}"
                return
            reached += reader.outputs if is_plain(reader) else ()


@rule(
    "HAZ135",
    "value that does not fit a small integer",
    Effect.HAZARD,
    example=Example(
        "gpu", _BYTES.format("RELU6(f32[1, 8])"), _BYTES.format("EXP(MUL(f32[1, 64], 9.0))")
    ),
)
def unfitting_integer(op: Op) -> Iterator[str]:
    """The GPU computes 8-bit and 16-bit integers in 32 bits, and clamps them if it stores them.

    The CPU clamps a float at once, and wraps an integer. Do the same in int32, ahead of the CAST.
    """
    x, y = op.inputs[0], op.output
    if y.dtype not in NARROW_INTEGERS or x.quantization or y.quantization:
        return
    if op.type != "CAST":
        if value_range(y) == type_range(y):
            yield f"a result beyond {y.dtype} does not wrap"
    elif not within(value_range(x), y.dtype.limits):
        if not x.dtype.is_float:
            yield f"an integer beyond {y.dtype} does not wrap"
        elif y.consumers:
            yield f"a float beyond {y.dtype} is not clamped"


@rule(
    "HAZ136",
    "angle of the origin",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ATAN2(f32[1, 64], ADD(ABS(f32[1, 64]), 0.1))",
        "ATAN2(RELU(f32[1, 64]), RELU(f32[1, 64]))",
    ),
)
def angle_of_origin(op: Op) -> Iterator[str]:
    """ATAN2 of two zeros is 0 on the CPU, and 2.36 on the GPU.

    The phase of a silent spectrum meets this. Select another second operand where both are zero.
    """
    if all(map(may_be_zero, op.inputs)) and not _has_zeros_replaced(op["right"]):
        yield "both operands can be zero"


def _has_zeros_replaced(x: Tensor) -> bool:
    select = unshaped(x).producer
    test = unshaped(select.inputs[0]).producer if select and select.type in opset.SELECTS else None
    return test is not None and test.type == "EQUAL" and view.is_zero(test["right"])


@rule(
    "HAZ137",
    "start or shift that is not clamped",
    Effect.HAZARD,
    example=Example(
        "gpu", _UPDATE.format("i32[4]"), _UPDATE.format("SUB(i32[4], const(i32[4], 9))")
    ),
)
def unclamped_operand(op: Op) -> Iterator[str]:
    """The CPU takes a negative start or shift for 0, and a shift past 31 for 31. The GPU does not.

    Clamp the operand with MAXIMUM and MINIMUM. A start that the app gives is trusted.
    """
    if op.type == "RIGHT_SHIFT":
        if not within(value_range(op["right"]), (0, LARGEST_SHIFT)):
            yield f"the shift can lie outside 0 to {LARGEST_SHIFT}"
    elif value_range(op["begin"], _POSITIONS)[0] < 0:
        yield "the start can be negative"


@rule(
    "HAZ138",
    "maximum below -10,000",
    Effect.HAZARD,
    example=Example("gpu", _POOL.format(5e3), _POOL.format(5e4)),
)
def pool_floor(op: Op) -> Iterator[str]:
    """The GPU starts its search for a window's maximum at -10,000, so it gives nothing lower.

    This is flagged after a mask or another large constant, after a negation, which is how a minimum
    is pooled, and on what the app gives. The activations of a trained layer are taken to stay
    above. Take the MAXIMUM of shifted copies instead.
    """
    x = op.data
    if value_range(op.output)[0] < _POOL_START and (_is_negated(x) or _is_masked_or_given(x)):
        yield "its input can lie below -10,000"


def _plain_operands(x: Tensor) -> list[Tensor]:
    """The floats that arithmetic or a move makes `x` of. A pool takes its padding over."""
    op = x.producer
    if op is None or not is_plain(op) or op.type in opset.PRODUCTS:
        return []
    return [each for each in op.inputs[: 1 if op.type == "PADV2" else None] if each.dtype.is_float]


def _is_negated(x: Tensor) -> bool:
    for _ in range(_MOST_FOLLOWED):
        operands, op = _plain_operands(x), x.producer
        computed = list(filter(view.is_computed, operands))
        if op is None or len(computed) != 1:
            break
        flips = op.type == "MUL" and any(
            view.is_stored(each) and value_range(each)[1] < 0 for each in operands
        )
        if flips or op.type == "NEG" or (op.type == "SUB" and view.is_stored(op.inputs[0])):
            return True
        x = computed[0]
    return False


def _is_masked_or_given(x: Tensor) -> bool:
    reached = [x]
    for tensor in islice(reached, _MOST_FOLLOWED):
        operands = _plain_operands(tensor)
        if tensor.producer is None and view.is_computed(tensor):
            return True
        if tensor.producer and tensor.producer.type in _MASKING:
            sizes = (max(map(abs, value_range(each))) for each in operands if view.is_stored(each))
            if max(sizes, default=0) >= -_POOL_START:
                return True
        reached += [each for each in operands if each not in reached]
    return False


@rule(
    "HAZ144",
    "masked entries among the largest",
    Effect.HAZARD,
    example=Example("gpu", _RANKED.format("-1e4"), _RANKED.format("-1e999"), ([0] * 7 + [1], [2])),
)
def unranked_lowest(op: Op) -> Iterator[str]:
    """TOPK_V2 on the GPU passes over minus infinity, and gives the index -1 if it runs out.

    In float16 a mask of -1e9 is the same. This is flagged after a mask, a logarithm, a quotient or
    a product of many. Lift such entries to a finite number.
    """
    x, wanted = op.data, op.output.shape[-1:]
    reached = [x] if x.dtype is DType.FLOAT32 else []
    for tensor in islice(reached, _MOST_FOLLOWED):
        if (value := real_value(tensor)) is not None:
            masked = np.abs(value) > LEAST_MASK
            enough = value.shape[-1:] == x.shape[-1:] and ((~masked).sum(-1) >= wanted).all()
            found = masked.any() and not enough
        elif value_range(tensor)[0] >= -LEAST_MASK or lifts_lowest(tensor.producer):
            continue
        else:
            found = _can_be_infinite(tensor.producer)
        if found:
            yield "its input can hold minus infinity"
            return
        reached += [each for each in _plain_operands(tensor) if each not in reached]


def _can_be_infinite(op: Op | None) -> bool:
    if op and op.type in ("DIV", "LOG"):
        return may_be_zero(op.inputs[-1])
    return op is not None and op.type == "REDUCE_PROD"


@rule(
    "HAZ139",
    "whole quotient by a fraction",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "FLOOR_DIV(ROUND(f32[1, 64]), 0.25)",
        "FLOOR_DIV(ROUND(f32[1, 64]), 0.1)",
    ),
)
def rounded_quotient(op: Op) -> Iterator[str]:
    """The GPU rounds the quotient before it takes the floor, and the CPU does not.

    The float 0.1 is a little over a tenth, so the CPU finds it 9 times in 1, and the GPU 10 times.
    Divisors of few binary digits, such as whole numbers, are right. Work the remainder out exactly,
    and step back where it is negative.
    """
    divisor = real_value(op["right"]) if op.output.dtype is DType.FLOAT32 else None
    if divisor is not None and np.any(divisor != leading_digits(divisor)) and np.any(divisor % 1):
        yield "a quotient just under a whole number is rounded up to it"


def leading_digits(values: Array) -> Array:
    """The first 12 binary digits, whose product with a whole number below 4,096 is exact."""
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.trunc(fraction * 2**12), exponent - 12), np.float32)


@rule(
    "HAZ140",
    "quotient of 8-bit tensors",
    Effect.HAZARD,
    example=Example("gpu", "DIV(f32[1, 8], ADD(ABS(f32[1, 8]), 1.0))", _QUOTIENT),
)
def quantised_quotient(op: Op) -> Iterator[str]:
    """This op's answer depends on the processor that runs it, and it is the CPU that is at fault.

    For a small numerator its kernel shifts by more than 31 bits, and a quotient near zero can come
    out as the largest value. Divide in float, between DEQUANTIZE and QUANTIZE.
    """
    if all(map(view.is_emulated, op.tensors)):
        x, y, z = (float(t.quantization.scale[0]) for t in op.tensors if t.quantization)
        # The shift is up to 31 for the numerator and 7 for the divisor, less this exponent.
        if math.frexp(x / (y * z))[1] < 7:
            yield "the CPU's kernel gives another answer for small numerators"
