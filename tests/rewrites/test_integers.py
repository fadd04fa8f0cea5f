"""Rewrites for chips without floats, on scales that the generated graphs do not reach."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.rewrites.harness import forced
from unseam.rewrites.integers.islands import compute_in_integers, quantise_integers
from unseam.rewrites.integers.quotients import floor_div_as_div, quotient_by_table, root_by_table
from unseam.rewrites.rewrite import NotApplicable

scales = st.floats(1e-3, 10).map(lambda scale: float(f"{scale:.3g}"))
zero_points = st.integers(-128, 127)
ROWS = "i8[16, 256]"


def quotient(offset, x=f"{ROWS}(0.1)", d=0.1, y=f"{ROWS}(0.1)"):
    return f"""
        d = ADD({ROWS}({d}, -128), const(i8[1]({d}), {offset}), out={ROWS}({d}, -128))
        QUANTIZE(DIV(DEQUANTIZE({x}), DEQUANTIZE(d)), out={y})
    """


@given(scales, st.floats(0.6, 3))
def test_a_root_is_within_a_step(litert, scale, slack):
    y = f"{ROWS}({(255 * scale) ** 0.5 / 255 * slack}, -128)"
    forced(litert, root_by_table, f"QUANTIZE(SQRT(DEQUANTIZE({ROWS}({scale}, -128))), out={y})")


@given(scales, zero_points, scales, st.integers(8, 127), st.floats(0.05, 2), zero_points)
def test_a_quotient_is_within_a_step(litert, x, x_zero, d, offset, slack, y_zero):
    y = f"{ROWS}({x / (d * offset) * slack}, {y_zero})"
    forced(litert, quotient_by_table, quotient(offset, f"{ROWS}({x}, {x_zero})", d, y))


@pytest.mark.parametrize(
    ("rewrite", "text", "reason"),
    [
        (quotient_by_table, quotient(3), "near zero"),
        (root_by_table, f"SQRT({ROWS}(0.1, 0))", "negative"),
        (floor_div_as_div, "FLOOR_DIV(i32[4], 3)", "negative"),
        (quantise_integers, "QUANTIZE(CAST(i32[4], out_data_type=f32), out=i8[4](1.0))", "int16"),
        (
            compute_in_integers,
            "QUANTIZE(PRELU(DEQUANTIZE(i8[2](1.0)), [9.0, 0.03]), out=i8[2](0.1))",
            "more than a step",
        ),
    ],
)
def test_what_cannot_be_proved_is_declined(litert, rewrite, text, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, rewrite, text)
