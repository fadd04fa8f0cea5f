"""How far one answer is from another."""

import math
from collections.abc import Sequence

import numpy as np

from unseam.ir import Array, Tensor
from unseam.ir.values import dequantize

MASK = np.float64(-1e8)  # a plain float would be narrowed to meet a float16 array
"""And below: what attention adds to a score to rule it out."""

FLOAT16_MASK = -9e3
"""And below: what does as well in float16."""


def real(values: Array, tensor: Tensor) -> Array:
    quantization = tensor.quantization
    if quantization and values.dtype.kind in "iu" and not quantization.scheme:
        return dequantize(values, quantization)
    return values


def is_real(values: Array) -> bool:
    return values.dtype.kind in "fc" or values.dtype.name == "bfloat16"


def relative_error(expected: Array, actual: Array, tensor: Tensor | None = None) -> float:
    """The largest difference over the largest expected magnitude, in real values, masks aside.

    For plain integers and booleans it is the share of elements that differ. A NaN or infinity must
    be matched by the same on the other side. It describes a difference; `compare.judge` judges it.
    """
    if expected.size != actual.size:
        return math.inf
    if not expected.size:
        return 0.0
    actual = actual.reshape(expected.shape)
    if tensor:
        expected, actual = real(expected, tensor), real(actual, tensor)
    if not is_real(expected):
        return float(np.mean(expected != actual))
    masked = (expected.real <= MASK) & (actual.real <= FLOAT16_MASK)
    expected, actual = expected[~masked], actual[~masked]
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return math.inf
    wide = np.promote_types(expected.dtype, np.float64)
    gap = np.abs(expected[finite].astype(wide) - actual[finite]).max(initial=0)
    error = float(gap / max(float(np.abs(expected[finite]).max(initial=0)), 1e-30))
    return error if math.isfinite(error) else math.inf


def finite_error(expected: Array, actual: Array, tensor: Tensor | None = None) -> float:
    """`relative_error`, but where the reference has no number, any answer will do."""
    if is_real(expected) and is_real(actual) and expected.size == actual.size:
        actual = np.where(np.isfinite(expected), actual.reshape(expected.shape), expected)
    return relative_error(expected, actual, tensor)


def steps_apart(expected: Array, actual: Array) -> float:
    """The largest difference between two quantised answers, in quantisation steps."""
    if expected.size != actual.size:
        return math.inf
    return float(np.abs(expected.ravel().astype(np.int64) - actual.ravel()).max(initial=0))


def worst_error(
    expected: Sequence[Sequence[Array]],
    actual: Sequence[Sequence[Array]],
    outputs: Sequence[Tensor],
) -> float:
    """The largest `relative_error` over every sample and output."""
    return max(
        (
            relative_error(a, b, tensor)
            for samples in zip(expected, actual, strict=True)
            for a, b, tensor in zip(*samples, outputs, strict=True)
        ),
        default=0.0,
    )
