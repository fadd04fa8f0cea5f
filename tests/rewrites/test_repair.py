"""Files that LiteRT refuses to load, mended."""

from dataclasses import replace

import numpy as np
import pytest

from tests.rewrites.harness import fixed
from unseam.compare.inputs import draw_inputs
from unseam.ir.text import parse

CONV = """CONV_2D(i8[1, 2, 2, 2](0.1), const(i8[2, 1, 1, 2]([0.01, 0.02])),
    const(i32[2]([0.001, 0.002])), out=i8[1, 2, 2, 2](0.5))"""


@pytest.mark.parametrize(
    ("position", "fault"),
    [
        (2, {"axis": 3}),
        (2, {"axis": -1}),
        (1, {"axis": 1}),
        (0, {"axis": 7}),
        (1, {"zero_point": np.zeros(3, np.int64)}),
    ],
)
def test_the_repaired_file_answers_as_the_sound_one(litert, position, fault):
    sound, broken = parse(CONV), parse(CONV)
    tensor = broken.graphs[0].ops[0].inputs[position]
    tensor.quantization = replace(tensor.quantization, **fault)
    samples = [draw_inputs(sound.graphs[0], 0)]
    assert litert.run(broken, samples, "builtin").failure
    repaired = fixed(litert, broken, "xnnpack").model
    expected, actual = (litert.run(m, samples, "builtin").outputs for m in (sound, repaired))
    np.testing.assert_array_equal(actual, expected)


def test_an_ambiguous_axis_is_left(litert):
    model = parse("DEQUANTIZE(i8[2, 2]([0.1, 0.2], axis=3))")
    assert fixed(litert, model, "xnnpack").model.graphs[0].inputs[0].quantization.axis == 3
