import csv
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.corpus import CORPUS
from unseam import UnseamError
from unseam.memory import Block, pack, validate

# A search that reaches the bound stops there, so this is only a limit for a broken one.
PLENTY = 120

block_lists = st.lists(
    st.builds(
        lambda start, length, size: Block(start, start + length, size),
        st.integers(-3, 12),
        st.integers(0, 6),
        st.integers(0, 40),
    ),
    max_size=25,
)


def cut_rectangle(seed, pieces, height=256):
    """Blocks that fill an arena exactly, with no straight cut through it."""
    rng, blocks = random.Random(seed), []
    holes, time = [(0, height)], 0
    alive = []  # (bottom, top, start)
    while len(blocks) < pieces:
        for bottom, top in holes:
            middle = rng.randrange(bottom, top)
            alive += [(a, b, time) for a, b in [(bottom, middle), (middle, top)] if a < b]
        alive.sort()
        time += 1
        first = rng.randrange(len(alive))
        ended = alive[first : first + rng.choice([1, 2, 2])]
        alive = [block for block in alive if block not in ended]
        blocks += [Block(start, time, top - bottom) for bottom, top, start in ended]
        holes = [(ended[0][0], ended[-1][1])]
    blocks += [Block(start, time, top - bottom) for bottom, top, start in alive]
    rng.shuffle(blocks)
    return blocks


def long_chain(count):
    rng = random.Random(0)
    return [Block(t, t + rng.randint(2, 6), rng.randint(1, 10**6)) for t in range(count)]


def fits(blocks, size, offsets=()):
    """By trying every offset for every block."""
    if validate(blocks[: len(offsets)], offsets, size):
        return False
    if len(offsets) == len(blocks):
        return True
    return any(fits(blocks, size, (*offsets, offset)) for offset in range(size))


@given(block_lists, st.sampled_from([1, 3, 16]), st.sampled_from([0, 0.02]))
def test_every_packing_is_sound_and_its_bound_is_the_busiest_moment(blocks, alignment, seconds):
    packing = pack(blocks, alignment, seconds)
    assert validate(blocks, packing.offsets, packing.size, alignment) == []
    loads = [
        sum(b.size + -b.size % alignment for b in blocks if b.start <= time < b.end)
        for time in range(-3, 20)
    ]
    assert packing.size >= packing.lower_bound == max(loads)


def test_a_block_may_take_the_place_of_one_that_ends_as_it_starts():
    packing = pack([Block(0, 2, 8), Block(2, 4, 8), Block(1, 3, 4)])
    assert (packing.size, packing.gap) == (12, 0)


def test_nothing_to_pack():
    packing = pack([Block(3, 3, 8), Block(0, 4, 0)])
    assert (packing.offsets, packing.size, packing.gap) == ([0, 0], 0, 0)


@pytest.mark.parametrize("seed", range(2))
def test_the_search_finds_a_perfect_packing_that_greedy_misses(seed):
    blocks = cut_rectangle(seed, 80)
    assert pack(blocks).size > 256
    packing = pack(blocks, seconds=PLENTY)
    assert packing.size == 256
    assert validate(blocks, packing.offsets, 256) == []


def test_the_search_gives_up_on_a_bound_that_cannot_be_reached():
    rows = [(0, 1, 4), (0, 2, 3), (1, 3, 2), (1, 4, 2), (2, 3, 2), (2, 5, 1), (3, 8, 4)]
    rows += [(4, 7, 1), (4, 8, 1), (5, 6, 1), (6, 7, 1), (7, 8, 2)]
    blocks = [Block(*row) for row in rows]
    packing = pack(blocks, seconds=PLENTY)
    assert packing.size == packing.lower_bound + 1
    assert fits(blocks, packing.size) and not fits(blocks, packing.lower_bound)
    assert packing.gap == pytest.approx(1 / packing.lower_bound)


def test_a_long_problem_is_repaired_where_it_peaks():
    blocks = long_chain(3000)
    assert pack(blocks).gap > 0.03
    packing = pack(blocks, seconds=PLENTY)
    assert packing.gap == 0
    assert validate(blocks, packing.offsets, packing.size) == []


def test_ten_thousand_blocks_are_packed_alike_each_time():
    blocks = long_chain(10_000)
    packing = pack(blocks, 64)
    assert packing == pack(blocks, 64)
    assert validate(blocks, packing.offsets, packing.size, 64) == []


@pytest.mark.parametrize(
    ("blocks", "alignment", "message"),
    [
        ([Block(0, 1, -1)], 1, "negative"),
        ([Block(2, 1, 1)], 1, "negative"),
        ([Block(0, 1, 1)], 0, "alignment"),
        ([Block(0, 1, 2**70)], 1, "limit"),
    ],
)
def test_impossible_requests_are_refused(blocks, alignment, message):
    with pytest.raises(UnseamError, match=message):
        pack(blocks, alignment)


@pytest.mark.corpus
@pytest.mark.parametrize("name", "CH")
def test_hard_problems_fit_their_known_size(name):
    with (CORPUS / "memory" / f"{name}.1048576.csv").open() as file:
        blocks = [Block(*map(int, row[1:])) for row in list(csv.reader(file))[1:]]
    assert validate(blocks, pack(blocks, seconds=PLENTY).offsets, 2**20) == []
