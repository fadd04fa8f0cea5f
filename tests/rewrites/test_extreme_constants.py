"""Rewrites whose formulas have a constant that float16 cannot hold, on the GPU in float16."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, fixed
from unseam.ir.text import parse
from unseam.rewrites.recurrent.stateless import FLOAT_LSTM

NORMED_LSTM = FLOAT_LSTM.replace("None, None, None, None,\n", "const(f32[4]), " * 4)
POOL = """
x = RESHAPE(f32[1, 9, 3, 4], [1, 3, 3, 3, 4])
y = CUSTOM(x, code='FlexMaxPool3D', out=f32[1, 2, 2, 2, 4],
    options={'ksize': [1, 2, 2, 2, 1], 'strides': [1, 2, 2, 2, 1], 'padding': 'SAME'})
RESHAPE(y, [1, 4, 2, 4])
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("graph", "value", "allow"),
    [
        (NORMED_LSTM, 0, ["stateless"]),
        ("ATAN2(f32[1, 4], f32[1, 4])", 0, ["approximate"]),
        ("L2_NORMALIZATION(f32[2, 16])", 0, []),
        ("UNSORTED_SEGMENT_MAX(f32[4, 4], [0, 1, 1, 1], 2, out=f32[2, 4])", -3000, []),
    ],
    ids=["epsilon", "tiny", "least norm", "neutral"],
)
def test_the_value_that_needs_the_constant_is_kept(litert, graph, value, allow):
    model = parse(graph)
    inputs = [np.full(tensor.shape, value) for tensor in model.graphs[0].inputs]
    assert litert.observe(fixed(litert, model, "gpu", allow).model, "gpu").outcome == "whole"
    assert_answers_kept(litert, model, inputs, on=["gpu16"], allow=allow)


@pytest.mark.gpu
def test_the_padding_of_a_maximum_never_wins(litert):
    model = fixed(litert, POOL, "gpu").model
    run = litert.run(model, [[np.full((1, 9, 3, 4), -3000, np.float32)]], "gpu16")
    assert run.observation.outcome == "whole"
    np.testing.assert_array_equal(run.outputs[0][0], -3000)
