"""Check a packing. Nothing here is shared with the packer, so that their faults cannot agree."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from unseam.memory.blocks import Block


def validate(
    blocks: Sequence[Block], offsets: Sequence[int], size: int, alignment: int = 1
) -> list[str]:
    """The faults of a packing, each beginning with its kind; none if it is sound.

    The kinds are `count`, `malformed`, `negative`, `misaligned`, `overflow` and `overlap`.
    """
    if len(offsets) != len(blocks):
        return [f"count: {len(offsets)} offsets for {len(blocks)} blocks"]
    faults = []
    for index, (block, offset) in enumerate(zip(blocks, offsets, strict=True)):
        if block.size < 0 or block.end < block.start:
            faults.append(f"malformed: block {index} is {block}")
        if offset < 0:
            faults.append(f"negative: block {index} is at {offset}")
        if offset % alignment:
            faults.append(f"misaligned: block {index} is at {offset}, no multiple of {alignment}")
        if _takes_room(block) and offset + block.size > size:
            faults.append(f"overflow: block {index} ends at {offset + block.size}, beyond {size}")
    return [*faults, *_overlaps(blocks, offsets)]


def _takes_room(block: Block) -> bool:
    return block.size > 0 and block.start < block.end


def _overlaps(blocks: Sequence[Block], offsets: Sequence[int]) -> Iterator[str]:
    """Play the allocations in time order. A block that collides is reported and left out."""
    held: list[tuple[int, int, int]] = []  # first byte, byte after the last, block; sorted
    releases: list[tuple[int, tuple[int, int, int]]] = []
    for index, block in sorted(enumerate(blocks), key=lambda item: item[1].start):
        if not _takes_room(block):
            continue
        while releases and releases[0][0] <= block.start:
            del held[bisect_left(held, heapq.heappop(releases)[1])]
        low, high = offsets[index], offsets[index] + block.size
        place = bisect_left(held, (low, high, index))
        for other_low, other_high, other in held[max(place - 1, 0) : place + 1]:
            if other_low < high and low < other_high:
                yield (
                    f"overlap: blocks {other} and {index} both hold byte {max(low, other_low)} "
                    f"at time {block.start}"
                )
                break
        else:
            held.insert(place, (low, high, index))
            heapq.heappush(releases, (block.end, (low, high, index)))
