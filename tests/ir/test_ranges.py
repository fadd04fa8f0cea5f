"""A proved range holds for what LiteRT's kernels really compute."""

import numpy as np
import pytest

from unseam.ir.index_ranges import index_range
from unseam.ir.ranges import value_range
from unseam.ir.text import parse

LSTM = (
    "UNIDIRECTIONAL_SEQUENCE_LSTM(f32[1, 3, 4], "
    + "const(f32[4, 4], 1), " * 8
    + "None, None, None, "
    + "const(f32[4], 1), " * 4
    + "const(f32[4, 4], -1), None, var(f32[1, 4]), var(f32[1, 4]), None, None, None, None,"
    " fused_activation_function='RELU', out=f32[1, 3, 4])"
)
WRAPS = """
x = MINIMUM(MAXIMUM(i32[4], 10), 2000000000)
ADD(x, x, fused_activation_function='RELU6')
"""
CASES = {
    "a cast reads stored integers": ("CAST(i8[4](0.01), out_data_type=i32)", [-128, 127]),
    "a sum wraps before its clamp": (WRAPS, [2_000_000_000]),
    "a product rounds up": ("MUL(MUL(RELU6(f32[4]), 0.1), 1.7)", [6]),
    "a mean passes its terms": ("MEAN(MINIMUM(f32[1, 1000], 0.3), [1])", [1]),
    "a sum passes its terms": ("CUMSUM(MINIMUM(f32[1, 1000], 0.3), 1)", [1]),
    "a sine passes one": ("SIN(f32[200000])", np.linspace(-40, 40, 200000)),
    "a projection follows the activation": (LSTM, [1]),
}


@pytest.mark.parametrize("engine", ["builtin", "xnnpack"])
@pytest.mark.parametrize("name", CASES)
def test_results_lie_within_the_proved_range(litert, name, engine):
    text, values = CASES[name]
    model = parse(text)
    (x,), (y,) = model.graphs[0].inputs, model.graphs[0].outputs
    sample = [np.resize(values, x.shape).astype(x.dtype.numpy)]
    result = litert.run(model, [sample], engine).outputs[0][0]
    low, high = value_range(y)
    assert low <= result.min().item() and result.max().item() <= high


def test_a_mean_keeps_its_sign():
    (y,) = parse("MEAN(ADD(SQUARE(f32[1, 64]), 0.5), [1])").graphs[0].outputs
    assert value_range(y)[0] == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize(("copies", "proved"), [(2, (0, 19)), (0, None)])
def test_an_index_is_bounded_only_if_it_is_looked_up(copies, proved):
    (index,) = parse(f"GATHER(const(f32[5, 4]), TILE(i64[3], [{copies}]))").graphs[0].inputs
    assert index_range(index) == proved
