"""Small partitions, and calling them as the runtime does."""

import numpy as np

from unseam.execute.engines import get_backend
from unseam.execute.interface import Part, Settings
from unseam.ir.text import parse


def part(text):
    return Part.of(parse(text))


def prepared(name, text, **options):
    return get_backend(name).prepare(part(text), Settings(options=options))


def values(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-4, 4, shape).astype(np.float32)


def assert_same(actual, expected):
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert isinstance(got, np.ndarray)
        np.testing.assert_array_equal(got, wanted, strict=True)
