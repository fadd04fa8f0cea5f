"""Rewrites for one step of a language model."""

import pytest

from tests.rewrites.harness import assert_whole_and_right, fixed, forced, op_types
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import Context, NotApplicable
from unseam.rewrites.speed.rotary import rotate_by_table
from unseam.targets import TARGETS

ROTARY = """
x, cos, sin = f32[1, 3, 1, 8], f32[1, 1, 8], f32[{table}]
low, high = SLICE(x, [0, 0, 0, 0], [1, 3, 1, 4]), SLICE({other}, [0, 0, 0, 4], [1, 3, 1, 4])
ADD(MUL(sin, CONCATENATION({halves}, axis=-1)), MUL(x, cos))
"""
USUAL = {"table": "8", "other": "x", "halves": "MUL(high, -1.0), low"}
ATTENTION = """
scores = BATCH_MATMUL(f32[1, 3, 3, 64], f32[1, 3, {0}, 64], adj_y=True)
BATCH_MATMUL(SOFTMAX(ADD(scores, f32[1, 1, 3, {0}])), f32[1, 3, 64, {0}], adj_y=True)
"""


def test_a_rotation_keeps_its_bits_even_if_the_halves_of_its_tables_differ(litert):
    forced(litert, rotate_by_table, ROTARY.format(**USUAL))


@pytest.mark.parametrize(
    "change",
    [
        {"halves": "MUL(high, -2.0), low"},
        {"halves": "NEG(low), high"},
        {"halves": "high, NEG(low)"},
        {"other": "TANH(x)"},
        {"table": "3, 1, 8"},
        {"table": "1"},
    ],
    ids=str,
)
def test_what_only_looks_like_a_rotation_is_left(litert, change):
    with pytest.raises(NotApplicable):
        forced(litert, rotate_by_table, ROTARY.format(**USUAL | change))


@pytest.mark.parametrize(("length", "swaps"), [(128, 0), (4096, 2)])
def test_only_a_long_cache_moves_to_the_left(litert, length, swaps):
    context = Context([TARGETS["gpu"], TARGETS["xnnpack"]], litert)
    result = apply_rewrites(parse(ATTENTION.format(length)), all_rewrites(), context)
    assert op_types(result.model).count("TRANSPOSE") == swaps


@pytest.mark.gpu
def test_the_gpu_takes_a_cache_on_the_left(litert):
    original = parse(ATTENTION.format(2048))
    model = fixed(litert, original, "xnnpack").model
    assert op_types(model).count("TRANSPOSE") == 2
    assert_whole_and_right(litert, original, model, "gpu")
