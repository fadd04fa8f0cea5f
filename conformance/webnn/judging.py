"""Comparing a result with a case's, as the Web Platform Tests do."""

from typing import Any

import numpy as np

from conformance.webnn.cases import Case, array_of
from unseam.ir import Array

_CHECKED_OF_A_FILL = 1000


def mismatch(case: Case, name: str, actual: Array) -> str | None:
    """How an output is outside the case's tolerance, if it is."""
    operand = case.graph["expectedOutputs"][name]
    expected = array_of(operand)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{name} is {_kind(actual)}, not {_kind(expected)}"
    count = expected.size if isinstance(operand["data"], list) else _CHECKED_OF_A_FILL
    actual, expected = actual.flat[:count], expected.flat[:count]
    distances = _distances(actual, expected, case.metric)
    worst = int(np.argmax(distances))
    if distances[worst] <= case.tolerance:
        return None
    return (
        f"{name}[{worst}] is {actual[worst]!s}, not {expected[worst]!s}: "
        f"{distances[worst]:.4g} {case.metric} where {case.tolerance:.4g} is allowed"
    )


def _kind(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _distances(actual: Array, expected: Array, metric: str) -> Any:
    if actual.dtype.kind != "f":
        return np.abs(actual.astype(object) - expected.astype(object)).astype(float)
    with np.errstate(invalid="ignore"):
        if metric == "ULP":
            distances = np.abs(_ordinal(actual) - _ordinal(expected)).astype(float)
        else:
            distances = np.abs(actual.astype(float) - expected.astype(float))
    distances[np.isnan(actual) | np.isnan(expected)] = np.inf
    distances[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    return distances


def _ordinal(x: Array) -> Array:
    """Floats numbered in order, so that neighbours differ by one."""
    magnitude = np.abs(x).view(f"u{x.itemsize}").astype(np.int64)
    return np.where(np.signbit(x), -magnitude, magnitude)
