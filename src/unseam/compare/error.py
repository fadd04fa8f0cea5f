"""How far one answer is from another."""

import math
from collections.abc import Sequence

import numpy as np

from unseam.ir import Array, Tensor
from unseam.ir.values import dequantize


def relative_error(expected: Array, actual: Array, tensor: Tensor) -> float:
    """The largest difference over the largest expected magnitude, in real values.

    For plain integers and booleans it is the share of elements that differ. A NaN or infinity must
    be matched by the same on the other side.
    """
    if expected.size != actual.size:
        return math.inf
    if not expected.size:
        return 0.0
    actual = actual.reshape(expected.shape)
    if tensor.quantization and tensor.dtype.is_integer and not tensor.quantization.scheme:
        expected, actual = (dequantize(a, tensor.quantization) for a in (expected, actual))
    elif expected.dtype.kind not in "fc":
        return float(np.mean(expected != actual))
    finite = np.isfinite(expected)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return math.inf
    wide = np.promote_types(expected.dtype, np.float64)
    gap = np.abs(expected[finite].astype(wide) - actual[finite]).max(initial=0)
    error = float(gap / max(float(np.abs(expected[finite]).max(initial=0)), 1e-30))
    return error if math.isfinite(error) else math.inf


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
