"""Plain arithmetic that ends in a step keeps its rounding, since whole numbers sit on the edge."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_answers_kept, fixed, op_types

PIXELS = np.arange(256, dtype=np.float32)


@pytest.mark.parametrize("target", ["xnnpack", "gpu"])
@pytest.mark.parametrize("divisor", [41, 47, 55, 97])
def test_a_quotient_of_whole_numbers_is_floored_rightly(litert, target, divisor):
    text = f"FLOOR(DIV(f32[1, 256], {divisor}.0))"
    (answer,) = assert_answers_kept(litert, text, [[PIXELS * divisor]], target)
    assert answer.tolist() == [PIXELS.tolist()]


@pytest.mark.parametrize(
    "step", ["CAST(y, out_data_type=i32)", "CEIL(y)", "GREATER_EQUAL(y, x)", "FLOOR_MOD(y, 2.0)"]
)
def test_scales_are_not_merged_ahead_of_a_step(litert, step):
    text = f"x = f32[1, 256]; y = MUL(ADD(MUL(SUB(DIV(x, 127.5), 1.0), 0.5), 0.5), 255.0); {step}"
    assert_answers_kept(litert, text, [[PIXELS]])


@pytest.mark.parametrize(
    "text",
    [
        "FLOOR(TRANSPOSE(RESHAPE(MAXIMUM(DIV(f32[1, 256], 41.0), 0.5), [16, 16]), [1, 0]))",
        "FLOOR(SUM(RESHAPE(DIV(f32[1, 256], 41.0), [256, 1]), [1]))",
        """
def body(x=f32[1, 256]):
    return DIV(x, 41.0)
x = f32[1, 256]
FLOOR(IF(GREATER(SUM(x, [0, 1]), 0.0), x,
    then_subgraph_index=body, else_subgraph_index=body, out=f32[1, 256]))
""",
    ],
)
def test_a_step_is_seen_through_moves_sums_and_calls(litert, text):
    (answer,) = assert_answers_kept(litert, text, [[PIXELS * 41]], "xnnpack")
    assert sorted(answer.ravel())[1:] == PIXELS[1:].tolist()


def test_scales_are_merged_where_a_function_lies_between(litert):
    result = fixed(litert, "FLOOR(TANH(MUL(MUL(f32[1, 256], 0.3), 0.7)))", "gpu")
    assert op_types(result.model) == ["MUL", "TANH", "FLOOR"]
