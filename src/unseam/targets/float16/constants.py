"""Constants that float16 cannot hold."""

import math
from collections.abc import Iterator

import numpy as np

from unseam.ir import Array, Op, Tensor, opset
from unseam.ir.floats import HALF
from unseam.ir.patterns import is_real, scalar
from unseam.ir.values import real_value, stored_source
from unseam.targets.float16 import masks
from unseam.targets.rule import Effect, Example, rule

OP_TYPES = opset.PRODUCTS | opset.names("ADD DIV MUL PRELU SQUARED_DIFFERENCE SUB")

_MOST_WEIGHTS = 2**16  # reading more of a layer's would make a check as slow as the model is large
_NEVER_COUNTS = 2.0**-40  # times any number of float16, it is still zero there
_ROUNDING = 0.01
# An infinity does to these what a very large number does.
_SATURATING = opset.COMPARISONS | opset.names(
    """ARG_MAX ARG_MIN ELU EXP LOGISTIC MAXIMUM MAX_POOL_2D MINIMUM QUANTIZE REDUCE_MAX REDUCE_MIN
    RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 SOFTMAX TANH TOPK_V2"""
)


def _stored(op: Op) -> Iterator[Array]:
    for tensor in op.inputs:
        source = stored_source(tensor)
        if source and is_real(source) and (op.type in opset.BINARY or source.size <= _MOST_WEIGHTS):
            value = real_value(source)
            if value is not None and value.size:
                yield value


def _largest(value: Array) -> float:
    """Of the finite elements. An infinity is the same in float16."""
    largest = max(-float(value.min()), float(value.max()))
    return (
        largest
        if math.isfinite(largest)
        else float(np.abs(value[np.isfinite(value)]).max(initial=0))
    )


def _is_too_large(value: Array) -> bool:
    return _largest(value) > HALF.largest


def _is_too_small(value: Array, divides: bool) -> bool:
    largest = _largest(value)
    if not (0 if divides else _NEVER_COUNTS) < largest < HALF.least_normal:
        return False
    return abs(float(np.float16(largest)) / largest - 1) > _ROUNDING


def _zero_is_spared(product: Op) -> bool:
    """Whether only a selection reads it, which puts zero in its place on a comparison."""
    return bool(product.output.consumers) and all(
        op.type == "SELECT_V2" and _is_comparison(op.inputs[0]) and 0 in map(scalar, op.inputs[1:])
        for op in product.output.consumers
    )


def _is_comparison(condition: Tensor) -> bool:
    return condition.producer is not None and condition.producer.type in opset.COMPARISONS


def _saturates(op: Op) -> bool:
    return all(user and _absorbs(user) for user in masks.destinations(op.output))


def _absorbs(op: Op) -> bool:
    if op.type == "ABS":
        return _saturates(op)
    return op.type in _SATURATING or masks.passes_only_if_held(op) or masks.lifts_lowest(op)


@rule(
    "HALF002",
    "constant out of float16's range",
    Effect.HAZARD,
    example=Example("gpu", "MUL(f32[1, 8], 1e4)", "MUL(f32[1, 8], 1e5)", ([0, 0.25, -0.5],)),
)
def lost_constant(op: Op) -> Iterator[str]:
    """In float16 a constant past 65,504 is infinite, and a very small factor is zero or far off.

    A factor or a divisor can be split into several that fit. An offset or a weight cannot, so that
    op has to run in float32. The weights of a layer are read only if there are at most 65,536.
    """
    for value in _stored(op) if is_real(op.output) else ():
        if op.type in ("DIV", "MUL"):
            if _is_too_large(value) and not _zero_is_spared(op):
                yield "a factor is past the 65,504 of float16"
            elif _is_too_small(value, op.type == "DIV" and stored_source(op["right"]) is not None):
                yield "a factor is too small for float16"
        elif _is_too_large(value):
            is_mask = op.type in masks.HOLDERS and np.abs(value).min() <= HALF.largest
            if not is_mask and not (
                op.type in masks.HOLDERS and value.max() < 0 and _saturates(op)
            ):
                yield "a constant is past the 65,504 of float16"


@rule(
    "HALF003",
    "filler becomes infinite",
    Effect.RISK,
    example=Example(
        "gpu",
        "LOGISTIC(SELECT_V2(bool[1, 8], f32[1, 8], -1e9))",
        "MUL(SELECT_V2(bool[1, 8], f32[1, 8], -1e9), f32[1, 8])",
        ([0, 1], [2], [0, 1]),
    ),
)
def escaping_mask(op: Op) -> Iterator[str]:
    """The op fills some entries with a number past 65,504, which is infinite in float16.

    A maximum, a comparison or a sigmoid treats the two alike, but this one goes elsewhere. It does
    no harm if the app only ranks the results, as with masked logits. Multiplied by zero, it is NaN.
    """
    for value in _stored(op) if is_real(op.output) else ():
        is_offset = op.type in ("ADD", "SUB") and np.abs(value).min() > HALF.largest
        if _is_too_large(value) and not is_offset and not _saturates(op):
            yield "a filler past 65,504 is infinite in float16"
