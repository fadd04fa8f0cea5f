import numpy as np
import pytest

from unseam.compare.pairing import Side
from unseam.diagnose.float16 import simulate
from unseam.execute.runner import stock
from unseam.ir.text import parse

LARGE = "f32[1, 128, 128, 4]"
CANCELLING = f"const(f32[1, 8], {[[300.0] * 4 + [-300.0] * 4]})"


def simulated(litert, text, value):
    model = parse(text)
    graph = model.graphs[0]
    sample = [np.full(tensor.shape, value, np.float32) for tensor in graph.inputs]
    return simulate(Side(model, graph), [sample], stock("xnnpack", litert))


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        (f"MUL(SUM({LARGE}, [1, 2, 3]), 0.5)", 1, [(0, "output", 65536)]),
        (f"SUM({LARGE}, [1, 2, 3])", 0.5, []),
        (f"MEAN({LARGE}, [1, 2])", 5, [(0, "accumulator", 81920)]),
        (f"FULLY_CONNECTED(f32[1, 8], {CANCELLING}, None)", 100, [(0, "accumulator", 120000)]),
        (f"FULLY_CONNECTED(f32[1, 8], {CANCELLING}, None)", 50, []),
        ("L2_NORMALIZATION(f32[1, 8])", 100, [(0, "accumulator", 80000)]),
        ("NEG(ABS(f32[4]))", 70000, [(0, "input", 70000)]),
        ("MUL(f32[4], 100000.0)", 0.001, [(0, "constant", 100000)]),
        ("SOFTMAX(ADD(f32[1, 2], [0.0, -1e9]), beta=1.0)", 1, []),
        ("SOFTMAX(ADD(f32[1, 2], [-3e38, -3e38]), beta=1.0)", 1, [(0, "constant", 3e38)]),
        ("SOFTMAX(MUL(ADD(f32[1, 2], [0.0, -1e999]), 0.5), beta=1.0)", 1, []),
        ("SOFTMAX(ADD(f32[1, 2], MUL(f32[1, 2], -1e9)), beta=1.0)", 0, [(0, "constant", 1e9)]),
        ("SQUARE(SQRT(SQUARE(f32[4])))", 300, [(0, "output", 90000), (2, "output", 90000)]),
    ],
)
def test_overflow_is_named_where_it_starts(litert, text, value, expected):
    found = simulated(litert, text, value).overflows
    assert [(each.op.index, each.where) for each in found] == [each[:2] for each in expected]
    assert [each.peak for each in found] == pytest.approx([each[2] for each in expected])


def test_drift_is_that_of_float16(litert):
    found = simulated(litert, "SUB(ADD(f32[4], 2048.0), 2048.0)", 1.5)
    assert [point.error for point in found.drift] == pytest.approx([0.5 / 2049.5, 0.5 / 1.5])
    assert (found.error, found.simulated) == (pytest.approx(0.5 / 1.5), True)
