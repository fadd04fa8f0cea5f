"""Seeded damage to a file, and everything that must survive it."""

import random
import struct
from contextlib import suppress

from unseam.errors import UnseamError
from unseam.partition import mirror
from unseam.targets import TARGETS
from unseam.tflite import read_bytes, to_bytes

_AWKWARD_NUMBERS = 0, 1, 2, 3, 4, 5, 7, -1, -2, 255, 2**16, 2**31 - 1, -(2**31)


def mutated(data, seed):
    rng, data = random.Random(seed), bytearray(data)
    if rng.random() < 0.05:
        return bytes(data[: rng.randrange(len(data))])
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, kind = rng.randrange(len(data) - 3), rng.randrange(3)
        if kind == 0:
            data[at] ^= 1 << rng.randrange(8)
        elif kind == 1:
            data[at] = rng.randrange(256)
        else:
            struct.pack_into("<i", data, at - at % 4, rng.choice(_AWKWARD_NUMBERS))
    return bytes(data)


def exercise(data):
    """Whether the file could be read. Any failure but an `UnseamError` is raised."""
    try:
        model = read_bytes(data)
    except UnseamError:
        return False
    for target in TARGETS.values():
        with suppress(UnseamError):
            mirror(model, target)
    try:
        written = to_bytes(model, reencode=True)
    except UnseamError:
        return True
    read_bytes(written)
    return True
