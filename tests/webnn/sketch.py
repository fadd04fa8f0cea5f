"""Random WebNN graphs beside what NumPy makes of the same operands."""

import os
import zlib

import numpy as np

from unseam import webnn
from unseam.ir.validate import validate
from unseam.webnn.data import FLOATS, ir_type
from unseam.webnn.lowering import from_carrier, lower, to_carrier

CASES = int(os.environ.get("UNSEAM_CASES", "12"))


class Sketch:
    """Operands come as inputs or constants, and often through a transpose, at random."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        self.b = webnn.MLGraphBuilder()
        self.feeds = {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def count(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def counts(self, length, least, most):
        return [self.count(least, most) for _ in range(length)]

    def shape(self, least_rank=0, most_rank=8):
        rank = self.count(least_rank, most_rank)
        return self.counts(rank, 1, 5 if rank < 5 else 3)

    def broadcastable(self, shape):
        return [
            self.pick(size, size, 1) for size in shape[self.pick(0, self.count(0, len(shape))) :]
        ]

    def axes(self, rank):
        return self.rng.permutation(rank)[: self.count(0, rank)].tolist()

    def values(self, shape, data_type):
        """Integers are of every magnitude, with the type's limits among them."""
        dtype = ir_type(data_type)
        if data_type in FLOATS:
            return np.asarray(self.rng.normal(0, 2, shape), dtype.numpy)
        least, most = dtype.limits
        wide = self.rng.integers(least, most, shape, dtype.numpy, endpoint=True)
        shifted = wide >> self.rng.integers(0, dtype.bits, shape, dtype.numpy)
        ends = self.rng.choice(np.array([least, most], dtype.numpy), shape)
        return np.where(self.rng.random(shape) < 0.1, ends, shifted)

    def operand(self, array, data_type=None):
        order = self.rng.permutation(array.ndim)
        if self.pick(True, False):
            return self.source(array, data_type, self.rng.random() < 0.35)
        stored = self.source(array.transpose(order), data_type, self.rng.random() < 0.35)
        if stored.data_type.endswith("int4"):
            return self.source(array, data_type)
        return self.b.transpose(stored, permutation=np.argsort(order).tolist())

    def source(self, array, data_type=None, constant=False):
        data_type = data_type or array.dtype.name
        if constant:
            return self.b.constant(array, array.shape, data_type)
        operand = self.b.input(f"x{len(self.feeds)}", array.shape, data_type)
        self.feeds[operand] = array.copy()
        return operand

    def model(self, *outputs):
        inputs = [operand._value for operand in self.feeds]
        model = lower(inputs, {f"y{i}": each._value for i, each in enumerate(outputs)})
        validate(model)
        return model

    def run(self, litert, *outputs, engine="xnnpack"):
        sample = [to_carrier(array, operand.data_type) for operand, array in self.feeds.items()]
        run = litert.run(self.model(*outputs), [sample], engine)
        assert not run.failure, run.failure
        return [from_carrier(y, o.data_type) for y, o in zip(run.outputs[0], outputs, strict=True)]


def assert_agrees(actual, expected, data_type, rounds):
    """Exactly, unless the type is a float and the operation `rounds`."""
    with np.errstate(over="ignore"):
        expected = np.asarray(expected).astype(ir_type(data_type).numpy)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if rounds and data_type in FLOATS:
        tolerance = 2e-3 if data_type == "float16" else 2e-5
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, tolerance, tolerance * min(float(scale), 1))
    else:
        np.testing.assert_array_equal(actual, expected)


def check(litert, draw, *arguments, rounds=True):
    """`draw` builds on a sketch, and returns its outputs and their expected values."""
    for number in range(CASES):
        sketch = Sketch([zlib.crc32(repr((draw.__name__, arguments)).encode()), number])
        with np.errstate(all="ignore"):
            outputs, expected = draw(sketch, *arguments)
        if not isinstance(outputs, list):
            outputs, expected = [outputs], [expected]
        try:
            results = sketch.run(litert, *outputs)
            for actual, wanted, output in zip(results, expected, outputs, strict=True):
                assert_agrees(actual, wanted, output.data_type, rounds)
        except Exception as error:
            error.add_note(f"case {number}: {outputs[0]._value.producer.options}")
            error.add_note(
                f"operands: {[(v.data_type, v.shape) for v in outputs[0]._value.producer.inputs]}"
            )
            raise
