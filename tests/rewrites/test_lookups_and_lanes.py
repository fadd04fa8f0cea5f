"""Many small look-ups and slices, done at once."""

from functools import reduce

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, fixed, forced, op_types
from unseam.rewrites.rewrite import NotApplicable
from unseam.rewrites.speed.interleaved import transpose_after_joining, transpose_before_slices
from unseam.rewrites.speed.summed_lookups import sum_lookups_at_once

GIVEN = "codes = FLOOR_MOD(i32[2, 6], 4); w = f32[7]; shared = const(f32[4, 8])\n"


def lookup(n, table=None, weighted=False):
    table = table or f"const(f32[{4 + n}, 8])"
    column = f"STRIDED_SLICE(codes, [0, {n}], [0, 0], [1, 1], end_mask=1, shrink_axis_mask=2)"
    row = f"GATHER({table}, {column})"
    return f"MUL(SLICE(w, [{6 - n}], [1]), {row})" if weighted else row


def added(terms, given=GIVEN):
    return given + reduce("ADD({}, {})".format, terms)


@pytest.mark.parametrize(
    "text",
    [
        added(lookup(n, weighted=True) for n in (3, 0, 5, 1)),
        added([lookup(0, "shared"), lookup(1), lookup(2, "shared"), lookup(2)]),
        added([lookup(0), "f32[8]", f"ADD({lookup(1)}, {lookup(4)})", "f32[2, 8]"]),
        added(f"GATHER(const(f32[5, 8]), FLOOR_MOD(i32[3, 2], {n}))" for n in (3, 4, 5)),
        added(map(lookup, range(3)))[:-1] + ", fused_activation_function='RELU')",
    ],
    ids=["weighted", "shared table", "other terms", "separate indices", "activation"],
)
def test_a_sum_of_lookups_takes_one(litert, text):
    built = forced(litert, sum_lookups_at_once, text).after
    assert sum(op.type == "GATHER" and op.data.is_constant for op in built) == 1


def test_the_longest_sum_of_lookups_is_checked_and_right(litert):
    given = "codes = i32[2, 48]\n"
    text = added((lookup(n, "const(f32[4, 8])") for n in range(48)), given)
    assert (
        op_types(
            fixed(litert, text.replace("i32[2, 48]", "FLOOR_MOD(i32[2, 48], 4)"), "xnnpack").model
        ).count("ADD")
        == 1
    )
    assert_answers_kept(litert, text, [np.arange(96).reshape(2, 48) // 5 % 4], "xnnpack")


@pytest.mark.parametrize(
    ("terms", "reason"),
    [
        ([lookup(0), lookup(1), lookup(2, weighted=True)], "only some"),
        ([lookup(0), lookup(1), lookup(2, "f32[4, 8]")], "too few"),
        ([lookup(0), lookup(1), f"MUL({lookup(2)}, f32[8])"], "too few"),
    ],
    ids=["weights", "computed table", "weight for each element"],
)
def test_sums_that_are_not_of_like_lookups(litert, terms, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, sum_lookups_at_once, added(terms))


@pytest.mark.parametrize("kind", ["f32[2, 3, 40, 4]", "i8[2, 3, 40, 4](0.1, 3)"])
def test_a_part_of_one_lane(litert, kind):
    forced(litert, transpose_before_slices, f"SLICE({kind}, [1, 1, 5, 2], [1, 2, 30, 1])")


def test_parts_with_other_scales_are_not_interleaved(litert):
    text = "CONCATENATION(u8[9, 1](0.1, 3), u8[9, 1](0.2, 3), axis=1, out=u8[9, 2](0.1, 3))"
    forced(litert, transpose_after_joining, text.replace("0.2", "0.1"))
    with pytest.raises(NotApplicable, match="rescales"):
        forced(litert, transpose_after_joining, text)


def test_interleaved_state_leaves_nothing_to_litert(litert):
    text = """
    x = f32[1, 128, 2]
    h = STRIDED_SLICE(x, [0, 0, 0], [1, 128, 1], [1, 1, 1], shrink_axis_mask=4)
    c = STRIDED_SLICE(x, [0, 0, 1], [1, 128, 2], [1, 1, 1], shrink_axis_mask=4)
    PACK(TANH(c), ADD(h, c), values_count=2, axis=-1)
    """
    model = fixed(litert, text, "xnnpack").model
    assert op_types(model).count("TRANSPOSE") == 2
    assert litert.observe(model, "xnnpack").outcome == "whole"
