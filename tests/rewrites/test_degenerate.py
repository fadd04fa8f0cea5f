"""Ops that converters leave in forms which compute nothing."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, fixed, op_types

X, Y = "TANH(f32[2, 3, 1])", "f32[2, 3, 1]"
SPELT_OUT = f"""
x = {X}
e = EXP(SUB(x, MAXIMUM(REDUCE_MAX(x, [2], keep_dims=True), -1e999)))
p = DIV(e, SUM(e, [2], keep_dims=True))
"""


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        (f"{SPELT_OUT}BATCH_MATMUL(p, f32[2, 1, 4])", "DIV EXP TANH BATCH_MATMUL"),
        (f"x = {X}; ADD(SQUARED_DIFFERENCE(x, x), {Y})", "SQUARED_DIFFERENCE"),
        (f"SUB({Y}, LOG_SOFTMAX({X}))", "LOG_SOFTMAX"),
        (f"ADD(ARG_MIN({X}, -1, output_type=i32), i32[2, 3])", "ARG_MIN"),
        (f"MINIMUM(1e999, POW({X}, 1.0))", "MINIMUM POW"),
        ("MAX_POOL_2D(TANH(f32[1, 3, 3, 4]), filter_height=1, filter_width=1)", "MAX_POOL_2D"),
        (
            "x = RESHAPE(f32[6], [2, 3, 1]); TANH(CUMSUM(REVERSE_V2(REDUCE_PROD(x, [2], "
            "keep_dims=True), [2]), 2))",
            "CUMSUM REDUCE_PROD REVERSE_V2",
        ),
        ("BATCH_MATMUL(const(f32[1, 5]), f32[4, 1], adj_x=True, adj_y=True)", "BATCH_MATMUL"),
    ],
    ids=range(8),
)
def test_what_computes_nothing_goes(litert, text, gone):
    assert not set(gone.split()) & set(op_types(fixed(litert, text, "gpu").model))


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        ("x = f32[3]; y = DIV(x, x); SELECT_V2(EQUAL(y, y), y, 7.0)", [[0, 2, -1]], [7, 1, 1]),
        (
            "x = RESHAPE(f32[2], [2, 1]); SUB(x, RESHAPE(x, [1, 2]))",
            [[1, 3]],
            [[0, -2], [2, 0]],
        ),
        ("CUMSUM(RESHAPE(f32[2], [2, 1]), 1, exclusive=True)", [[1, 3]], [[0], [0]]),
        ("POW(1.0, f32[2])", [[2, 3]], [1, 1]),
    ],
    ids=["a test for NaN", "all pairs", "exclusive sum", "power of one"],
)
def test_what_only_looks_idle_stays(litert, text, inputs, expected):
    (y,) = assert_answers_kept(litert, text, inputs)
    np.testing.assert_array_equal(y, expected)
