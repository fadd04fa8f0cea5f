"""The engines that compute in float16 really do, each with its own kind of overflow."""

import numpy as np
import pytest

from unseam.ir.text import parse

gpu = pytest.mark.gpu


@pytest.mark.parametrize(
    ("engine", "too_large"),
    [
        ("xnnpack16", np.inf),
        pytest.param("gpu16", 65504, marks=gpu),
        pytest.param("gpu16-buffers", np.inf, marks=gpu),
    ],
)
def test_a_sum_is_rounded_and_overflows(litert, engine, too_large):
    model = parse("SUM(SUB(f32[1, 2, 1, 4], f32[1, 2, 1, 4]), [1], keep_dims=True)")
    x = np.float32([[4e4, 2049, 3, 0], [4e4, 0, 4, 0]]).reshape(1, 2, 1, 4)
    run = litert.run(model, [[x, np.zeros_like(x)], [np.ones_like(x), x * 0 + 3]], engine)
    assert [each[0].ravel().tolist() for each in run.outputs] == [[too_large, 2048, 7, 0], [-4] * 4]
    assert engine == "xnnpack16" or run.observation.outcome == "whole"
