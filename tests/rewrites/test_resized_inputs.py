"""Apps resize inputs that the file declares static. A tidied model is then right, or refuses."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.rewrites.harness import fixed, op_types
from unseam.ir.text import parse
from unseam.tflite.writer import to_bytes

IMAGE = "x = f32[1, 9, 9, 4]"
PADDED = """CONV_2D(PAD({x}, [[0, 0], {pads}, {pads}, [0, 0]]), const(f32[8, {k}, {k}, 4]),
    const(f32[8]), padding='VALID', stride_h={stride}, stride_w={stride})"""


def answer(model, shape):
    """None if the model refuses the shape."""
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    session = Interpreter(model_content=to_bytes(model), experimental_op_resolver_type=kernels)
    (source,), (sink,) = session.get_input_details(), session.get_output_details()
    session.resize_tensor_input(source["index"], shape)
    try:
        session.allocate_tensors()
    except RuntimeError:
        return None
    session.set_tensor(source["index"], np.random.default_rng(0).random(shape, np.float32))
    session.invoke()
    return session.get_tensor(sink["index"])


@pytest.mark.parametrize("target", ["xnnpack", "gpu"])
@pytest.mark.parametrize(
    "text",
    [
        PADDED.format(x="x", pads=[1, 1], k=3, stride=2),
        PADDED.format(x="x", pads=[0, 2], k=3, stride=3),
        "TANH(RESHAPE(x, [1, 9, 9, 4]))",
        "TANH(RESHAPE(RESHAPE(x, [81, 4]), [1, 9, 9, 4]))",
        "TANH(RESHAPE(RESHAPE(x, [-1, 4]), [-1, 9, 9, 4]))",
        "TANH(SLICE(x, [0, 0, 0, 0], [1, 9, 9, 4]))",
        "TANH(STRIDED_SLICE(x, [0, 0], [1, 9], [1, 1]))",
        "TANH(RESIZE_NEAREST_NEIGHBOR(x, [9, 9]))",
        "TANH(MEAN(x, [0], keep_dims=True))",
        "TANH(ADD(x, const(f32[1, 9, 9, 4], 0)))",
        "TANH(BROADCAST_TO(x, [1, 9, 9, 4]))",
    ],
)
def test_another_size_is_right_or_refused(litert, target, text):
    original = parse(f"{IMAGE}; {text}")
    model = fixed(litert, original, target).model
    for shape in [(1, 10, 10, 4), (1, 8, 8, 4), (2, 9, 9, 4)]:
        if (actual := answer(model, shape)) is not None:
            expected = answer(original, shape)
            assert expected is not None and expected.shape == actual.shape
            np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    "text",
    [
        PADDED.format(x="x", pads=[1, 1], k=3, stride=1),
        PADDED.format(x="x", pads=[0, 1], k=2, stride=2),
        PADDED.format(x="RESHAPE(TANH(f32[81, 4]), [1, 9, 9, 4])", pads=[1, 1], k=3, stride=2),
        "TANH(SLICE(x, [0, 0, 0, 0], [-1, -1, -1, -1]))",
        "TANH(ADD(x, const(f32[4], 0)))",
        "TANH(SLICE(EXP(RESHAPE(x, [81, 4])), [0, 0], [81, 4]))",
    ],
)
def test_what_holds_at_every_possible_size_is_still_tidied(litert, text):
    model = fixed(litert, f"{IMAGE}; {text}", "xnnpack").model
    assert not {"PAD", "SLICE", "ADD"} & set(op_types(model))
