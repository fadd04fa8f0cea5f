"""Models with an open batch are fixed with no opt-in, and still take any batch."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_whole_and_right, fixed, op_types
from unseam.compare.inputs import draw_inputs
from unseam.ir.text import parse

GRAPHS = {
    "strided int8 convolution": """
        y: i8[-1, 4, 4, 8](0.03, -5) = CONV_2D(
            x, const(i8[8, 1, 1, 8](0.004)), const(i32[8](0.00008)), stride_h=2, stride_w=2
        )
    """,
    "channel shuffle": """
        a: i8[-1, 7, 8, 2, 4](0.02) = RESHAPE(x, [-1, 7, 8, 2, 4])
        b: i8[-1, 7, 8, 4, 2](0.02) = TRANSPOSE(a, [0, 1, 2, 4, 3])
        y: i8[-1, 7, 8, 8](0.02) = RESHAPE(b, [-1, 7, 8, 8])
    """,
    "slice that drops an axis": """
        y: i8[-1, 8, 8](0.02) = STRIDED_SLICE(
            x, [0, 3], [0, 4], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2
        )
    """,
}


@pytest.mark.gpu
@pytest.mark.parametrize("body", GRAPHS.values(), ids=GRAPHS)
def test_whole_on_the_gpu_and_the_same_at_another_batch(litert, body):
    original = parse(f"\n        x = i8[-1, 7, 8, 8](0.02){body}")
    model = fixed(litert, original, "gpu").model
    assert model.graphs[0].inputs[0].signature == (-1, 7, 8, 8)
    assert_whole_and_right(litert, original, model, "gpu")
    sample = draw_inputs(original.graphs[0], 0, shapes={"x": (5, 7, 8, 8)})
    ((expected,),), ((actual,),) = (
        litert.run(m, [sample], "builtin").outputs for m in (original, model)
    )
    assert len(expected) == 5
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "text",
    [
        "y: f32[-1, 6, 8] = PAD(f32[-1, 6, 8], [[1, 2], [0, 0], [0, 0]])",
        "y: f32[-1, -1, 2, 2, 2] = TANH(f32[-1, -1, 2, 2, 2])",
        "SHAPE(f32[-1, 6, 8], out_type=i32)",
    ],
)
def test_what_depends_on_the_size_is_left_alone(litert, text):
    assert op_types(fixed(litert, text, "gpu").model) == op_types(parse(text))
