import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unseam.memory import Block, validate

BLOCKS = [Block(0, 2, 8), Block(1, 3, 4), Block(2, 4, 8)]


@pytest.mark.parametrize(
    ("offsets", "size", "faults"),
    [
        ([0, 8, 0], 12, []),
        ([0, 8], 12, ["count: 2 offsets for 3 blocks"]),
        ([-4, 8, 0], 12, ["negative: block 0 is at -4"]),
        ([0, 9, 0], 16, ["misaligned: block 1 is at 9, no multiple of 4"]),
        ([0, 8, 0], 11, ["overflow: block 1 ends at 12, beyond 11"]),
        ([0, 8, 4], 12, ["overlap: blocks 1 and 2 both hold byte 8 at time 2"]),
    ],
)
def test_each_kind_of_fault_is_named(offsets, size, faults):
    assert validate(BLOCKS, offsets, size, 4) == faults


def test_a_block_that_ends_before_it_starts():
    (fault,) = validate([Block(2, 1, 4)], [0], 4)
    assert fault.startswith("malformed: block 0")


@settings(max_examples=150)
@given(st.lists(st.tuples(*[st.integers(0, 5)] * 4), max_size=6))
def test_an_overlap_is_found_exactly_when_two_blocks_share_a_cell(rows):
    blocks = [Block(start, start + length, size) for start, length, size, _ in rows]
    cells = [
        cell
        for start, length, size, offset in rows
        for cell in itertools.product(range(start, start + length), range(offset, offset + size))
    ]
    assert bool(validate(blocks, [row[3] for row in rows], 10)) == (len(set(cells)) < len(cells))
