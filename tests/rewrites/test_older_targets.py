"""The rewrites for small vocabularies: where they decline, and several targets at once."""

import numpy as np
import pytest

from tests.rewrites.harness import assert_predicted_whole, assert_right, fixed, forced, op_types
from unseam.ir.text import parse
from unseam.optimise.driver import apply_rewrites
from unseam.partition import mirror
from unseam.rewrites import all_rewrites
from unseam.rewrites.rewrite import Context, NotApplicable
from unseam.targets import TARGETS

REWRITES = {rewrite.name: rewrite for rewrite in all_rewrites()}
IMAGE = "f32[1, 4, 4, 8]"


@pytest.mark.parametrize(
    ("name", "graph", "reason"),
    [
        ("zero-bound-as-relu", f"MAXIMUM({IMAGE}, 1.0)", "plain zero"),
        ("zero-bound-as-relu", "MAXIMUM(f32[4], const(f32[2, 4], 0.0))", "plain zero"),
        ("nearest-as-copies", f"RESIZE_NEAREST_NEIGHBOR({IMAGE}, [6, 8])", "whole factors"),
        (
            "nearest-as-copies",
            f"RESIZE_NEAREST_NEIGHBOR({IMAGE}, [8, 8], align_corners=True)",
            "corners",
        ),
        ("product-as-dense-layers", "BATCH_MATMUL(f32[65, 2, 2], f32[65, 2, 2])", "too many"),
        ("channels-as-convolution", f"SLICE({IMAGE}, [0, 1, 0, 0], [1, 2, 4, 4])", "more than"),
        (
            "patches-as-channels",
            f"CONV_2D({IMAGE}, const(f32[2, 3, 3, 8]), const(f32[2]), stride_h=3, stride_w=3)",
            "tile the image",
        ),
        ("hard-swish-as-product", "HARD_SWISH(i8[1, 8](0.01), out=i8[1, 8](0.002))", "too fine"),
    ],
)
def test_declines(litert, name, graph, reason):
    with pytest.raises(NotApplicable, match=reason):
        forced(litert, REWRITES[name], graph, "coreml")


@pytest.mark.parametrize("approximate", [False, True])
def test_gelu_is_as_close_as_its_page_says(litert, approximate):
    original = parse(f"GELU(f32[1, 4001], approximate={approximate})")
    model = fixed(litert, original, "nnapi").model
    assert "GELU" not in op_types(model)
    sample = [np.linspace(-20, 20, 4001, dtype=np.float32)[None]]
    expected, actual = (litert.run(m, [sample], "builtin").outputs[0][0] for m in (original, model))
    assert np.abs(expected - actual).max() < 5e-6


def test_a_quantised_model_is_not_turned_into_seams_for_core_ml(litert):
    model = parse("HARD_SWISH(RELU6(i8[1, 8](0.1)))")
    assert fixed(litert, model, "coreml").model is model


@pytest.mark.parametrize(
    ("targets", "graph"),
    [
        (
            "nnapi-29 coreml gpu-classic gpu",
            f"GELU(SQUARE(SUB(PRELU({IMAGE}, const(f32[1, 1, 8])), {IMAGE})))",
        ),
        (
            "nnapi gpu-classic gpu",
            "GELU(BATCH_MATMUL(f32[1, 2, 4, 8], f32[1, 2, 4, 8], adj_y=True))",
        ),
        (
            "hexagon edgetpu nnapi",
            """
            x = HARD_SWISH(i8[1, 3, 8](0.04), out=i8[1, 3, 8](0.02, -109))
            weights = const(i8[2, 8]([0.01, 0.02], axis=0))
            FULLY_CONNECTED(x, weights, None, keep_num_dims=True, out=i8[1, 3, 2](0.1))
            """,
        ),
    ],
)
def test_one_model_serves_several_targets(litert, targets, graph):
    original, chosen = parse(graph), [TARGETS[name] for name in targets.split()]
    model = apply_rewrites(original, all_rewrites(), Context(chosen, litert)).model
    for target in chosen:
        assert_predicted_whole(model, target)
    assert_right(litert, original, model, "builtin")


@pytest.mark.parametrize(
    "graph",
    [
        f"MEAN({IMAGE}, [-2], keep_dims=True)",
        "FULLY_CONNECTED(f32[1, 4], const(f32[2, 4]), None)",
        f"PAD({IMAGE}, const(i64[4, 2], [[0, 0], [1, 0], [0, 2], [0, 0]]))",
    ],
)
def test_what_core_ml_accepts_and_builds_wrongly_is_cured(litert, graph):
    original = parse(graph)
    before = mirror(original, TARGETS["coreml"])
    assert before.hazards or before.outcome == "fails"
    model = fixed(litert, original, "coreml").model
    assert_predicted_whole(model, TARGETS["coreml"])
    assert_right(litert, original, model, "builtin")


def test_an_op_that_coral_s_compiler_cannot_parse_is_left_to_the_cpu_in_float(litert):
    original = parse("EXP(RELU(i8[1, 4](0.02)))")
    assert mirror(original, TARGETS["edgetpu"]).outcome == "fails"
    model = fixed(litert, original, "edgetpu").model
    assert op_types(model)[:3] == ["RELU", "DEQUANTIZE", "EXP"]
    assert mirror(model, TARGETS["edgetpu"]).outcome == "partial"
