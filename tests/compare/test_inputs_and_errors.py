import math

import numpy as np
import pytest

from unseam.compare.error import relative_error
from unseam.compare.inputs import draw_inputs
from unseam.ir.text import parse


def tensor(text):
    return parse(f"x = {text}; return x").graphs[0].inputs[0]


@pytest.mark.parametrize("seed", range(3))
def test_drawn_indexes_cover_their_table_and_stay_inside_it(seed):
    graph = parse("GATHER(const(f32[50, 4]), CAST(i64[1, 400], out_data_type=i32))").graphs[0]
    (indexes,) = draw_inputs(graph, seed)
    assert (indexes.min(), indexes.max()) == (0, 49)


@pytest.mark.parametrize("bounds", [(0, math.inf), (-math.inf, -3), (2, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_drawn_floats_are_finite_and_within_their_bounds(bounds, seed):
    graph = parse("TANH(f32[1, 4, 4, 3])").graphs[0]
    (x,) = draw_inputs(graph, seed, {graph.inputs[0]: bounds})
    assert np.isfinite(x).all()
    assert bounds[0] <= x.min() < x.max() <= bounds[1]


@pytest.mark.parametrize(
    ("kind", "expected", "actual", "error"),
    [
        ("f32[2]", [4.0, 1.0], [4.0, 2.0], 0.25),
        ("f32[2]", [4.0, 1.0], [4.0, math.nan], math.inf),
        ("f32[2]", [4.0, -math.inf], [4.0, -math.inf], 0),
        ("f32[2]", [4.0, 1.0], [4.0], math.inf),
        ("i32[2]", [100, 7], [100, 8], 0.5),
        ("i8[2](0.5, -10)", [10, 0], [10, 1], 0.05),
    ],
)
def test_relative_error(kind, expected, actual, error):
    assert relative_error(np.array(expected), np.array(actual), tensor(kind)) == pytest.approx(
        error
    )


@pytest.mark.filterwarnings("error")
def test_float16_answers_are_compared_without_a_warning():
    assert relative_error(np.float16([1, 2]), np.float16([1, 3])) == 0.5
