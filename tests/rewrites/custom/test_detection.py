"""Suppression of boxes in builtin ops, against the kernels that it replaces."""

import numpy as np
import pytest

import unseam
from tests.corpus import CORPUS
from tests.graphs import saved
from tests.rewrites.flex.case import Case
from tests.rewrites.flex.support import assert_same, lowered, outputs
from tests.rewrites.harness import fixed, op_types
from unseam.compare.detection import detection_outputs
from unseam.ir import DType, Tensor
from unseam.ir.text import parse
from unseam.report.fix_text import fix_text
from unseam.tflite import read_model


def ssd(boxes, kind, background=1, codes=4, **options):
    """Its anchors lie on a grid, so that overlaps often equal a limit exactly."""
    options = {
        "max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3,
        "nms_score_threshold": 0.0, "nms_iou_threshold": 0.6,
        "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0,
    } | options  # fmt: skip
    k = options["max_detections"]
    shapes = f"[1, {boxes}, {codes}]", f"[1, {boxes}, {3 + background}]"
    operands = {
        "u8": "u8{}(0.05, 128), u8{}(0.00390625, 0)",
        "i8": "DEQUANTIZE(i8{}(0.05, 0)), DEQUANTIZE(i8{}(0.00390625, -128))",
        "f32": "f32{}, f32{}",
    }[kind].format(*shapes)
    model = parse(f"""
        CUSTOM({operands}, const(u8[{boxes}, 4](0.015625, 0)), options={options},
            code='TFLite_Detection_PostProcess',
            out=[f32[1, {k}, 4], f32[1, {k}], f32[1, {k}], f32[1]])
    """)
    op, rng = model.graphs[0].ops[-1], np.random.default_rng(0)
    grid = np.c_[rng.integers(0, 4, (boxes, 2)) * 4, np.full((boxes, 2), 16)]
    stored = Tensor.constant(grid.astype(np.uint8), DType.UINT8, op.inputs[2].quantization)
    anchors = stored if kind == "u8" else Tensor.constant(np.float32(grid / 64))
    model.graphs[0].rewire(op, [*op.inputs[:2], anchors], op.outputs)
    return model


def predictions(model, seed):
    """Few distinct scores, and for even seeds boxes that are their anchors."""
    rng, (codes, scores) = np.random.default_rng(seed), model.graphs[0].inputs
    levels = rng.integers(-40, 40, codes.shape) * (seed % 2), rng.integers(0, 4, scores.shape) * 64
    if codes.dtype is DType.FLOAT32:
        return [np.float32(levels[0] * 0.05), np.float32(levels[1] / 256)]
    pairs = zip(levels, (codes, scores), strict=True)
    return [(x + t.quantization.zero_point[0]).astype(t.dtype.numpy) for x, t in pairs]


@pytest.mark.parametrize("kind", ["u8", "i8", "f32"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nms_score_threshold": 0.75, "max_detections": 50, "background": 0, "codes": 6},
        {"nms_score_threshold": 2.0},
        {"nms_iou_threshold": 1.0, "nms_score_threshold": 0.3},
        {"use_regular_nms": True, "max_detections": 20},
        {"use_regular_nms": True, "detections_per_class": 1, "nms_score_threshold": 0.5},
    ],
    ids=["usual", "few left", "none left", "none suppressed", "by class", "one a class"],
)
def test_ties_in_scores_and_overlaps_fall_as_before(litert, kind, options):
    original = ssd(40, kind, **options)
    samples = [predictions(original, seed) for seed in range(6)]
    expected = litert.run(original, samples, "builtin").outputs
    actual = litert.run(lowered(litert, original), samples, "xnnpack").outputs
    assert len(expected) == 6
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted, 1e-6)


def test_a_box_without_an_area_is_chosen_once(litert):
    original = ssd(40, "f32")
    codes, scores = predictions(original, 1)
    codes[0, ::2, 2], codes[0, 1::4, 2:] = -200, 250
    expected = outputs(litert.run(original, [[codes, scores]], "builtin"))
    assert (expected[0][..., 0] == expected[0][..., 2]).any()
    assert_same(
        outputs(litert.run(lowered(litert, original), [[codes, scores]], "xnnpack")), expected
    )


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["u8", "i8"])
def test_the_gpu_decodes_and_the_choices_hold_in_float16(litert, kind):
    original = ssd(8192, kind)
    for tensor in original.graphs[0].outputs if kind == "i8" else ():
        tensor.shape, tensor.residue = (), {"has_rank": False}  # as converters leave them
    model = fixed(litert, original, "gpu").model
    assert "EXP" in op_types(model) and detection_outputs(model.graphs[0]) == [0, 1, 2, 3]
    (split,) = litert.observe(model, "gpu").splits
    assert (split.refused, split.on_cpu) == (["IF"], 1)
    samples = [predictions(original, seed) for seed in range(2)]
    expected = litert.run(original, samples, "builtin").outputs
    for got, wanted in zip(litert.run(model, samples, "gpu16").outputs, expected, strict=True):
        for ours, theirs in zip(got, wanted, strict=True):
            np.testing.assert_allclose(ours.ravel(), theirs.ravel(), atol=1e-3)


def test_sizes_that_float16_might_not_hold_are_decoded_on_the_cpu(litert):
    model = fixed(litert, ssd(8192, "f32", max_detections=100), "gpu").model
    assert op_types(model)[-1] == "IF" and "EXP" not in op_types(model)


@pytest.mark.parametrize(
    ("target", "kind", "options"),
    [("xnnpack", "f32", {"nms_score_threshold": 0.5}), ("ethos-u55", "u8", {})],
    ids=["few boxes to sort", "micro"],
)
def test_the_custom_op_stays_where_it_is_better(litert, target, kind, options):
    model = fixed(litert, ssd(8192, kind, **options), target).model
    assert op_types(model) == ["TFLite_Detection_PostProcess"]


SUPPRESSION = """
boxes = TANH(f32[20, 4])
picks, count = NON_MAX_SUPPRESSION_V4(
    boxes, LOGISTIC(f32[20]), 3, 0.5, 0.1, out=[i32[3], i32[()]])
chosen = GATHER(boxes, picks)
"""


@pytest.mark.parametrize(
    ("ending", "is_done"),
    [("return chosen", True), ("return FULLY_CONNECTED(chosen, const(f32[4, 4]), None)", False)],
    ids=["tail", "second stage"],
)
def test_a_tail_of_suppression_is_reported_as_done(tmp_path, ending, is_done):
    result = unseam.fix(saved(tmp_path, SUPPRESSION + ending), verify="none")
    after, text = result.targets["gpu"].after, fix_text(result)
    assert (after.outcome, after.whole_but_for_suppression) == ("partial", is_done)
    assert ("whole up to the suppression" in text, "Left on gpu" in text) == (is_done, not is_done)


def combined(batch=2, sets=1, most=4, total=7, overlap=0.5, floor=0.2, low=0, **attributes):
    """With the answer by TensorFlow's definition. Boxes have whole corners, in either order."""
    rng, classes = np.random.default_rng(0), 3
    boxes = np.float32(rng.integers(-1, 4, (batch, 14, sets, 4)) / 2)
    scores = np.float32(low + rng.permutation(batch * 14 * classes) / 84).reshape(batch, 14, -1)
    size = min(total, most * classes) if attributes.get("pad_per_class") else total
    answer, counts = np.zeros((batch, size, 6), np.float32), np.zeros(batch, np.int32)
    for picture in range(batch):
        found = []
        for label in range(classes):
            own, kept = boxes[picture, :, label % sets], []
            for box in np.argsort(-scores[picture, :, label]):
                is_clear = all(shared(own[box], own[other]) <= overlap for other in kept)
                if is_clear and scores[picture, box, label] > floor and len(kept) < most:
                    kept.append(box)
            found += [[*own[box], scores[picture, box, label], label] for box in kept]
            counts[picture] = min(counts[picture] + len(kept), size)
            found += [[0, 0, 0, 0, -1, -1]] * (min(most, 14) - len(kept))
        found.sort(key=lambda row: -row[4])
        answer[picture, : counts[picture]] = np.reshape(found[: counts[picture]], (-1, 6))
    corners = answer[..., :4].clip(0, 1) if attributes.get("clip_boxes", True) else answer[..., :4]
    expected = corners, answer[..., 4], answer[..., 5], counts
    operands = [boxes, scores, most, total, overlap, floor]
    return Case("CombinedNonMaxSuppression", operands, expected, attributes)


def shared(first, second):
    (a, b), (c, d) = (np.sort(box.reshape(2, 2), axis=0) for box in (first, second))
    both = np.maximum(np.minimum(b, d) - np.maximum(a, c), 0).prod()
    return both and both / ((b - a).prod() + (d - c).prod() - both)


COMBINED = pytest.mark.parametrize(
    "case",
    [
        combined(),
        combined(sets=3, most=20, total=60, clip_boxes=False),
        combined(batch=1, most=2, total=9, overlap=0.0, pad_per_class=True),
        combined(most=9, total=30, overlap=np.array(0.5, np.float32), floor=-np.inf),
        combined(most=9, total=30, overlap=np.array(0, np.float32)),
        combined(floor=2.0),
        combined(most=14, total=50, overlap=1.0),
        combined(most=12, total=40, overlap=0.1, floor=-9.0, low=-1.501),
    ],
    ids=["usual", "own boxes", "padded", "given limit", "given zero", "none", "all", "low scores"],
)


@COMBINED
def test_combined_suppression_matches_its_definition(litert, case):
    model = fixed(litert, case.model(), "xnnpack").model
    assert_same(outputs(litert.run(model, [case.sample], "xnnpack")), case.answers, 0)


@COMBINED
@pytest.mark.tensorflow
def test_the_definition_is_tensorflows(litert, case):
    assert_same(outputs(litert.run_reference(case.model(), [case.sample])), case.answers, 0)


@pytest.mark.corpus
def test_a_converted_detector_gives_its_recorded_output(litert):
    path = CORPUS / "reports/flex_combined_nms.tflite"
    model, recorded = (
        fixed(litert, read_model(path), "gpu").model,
        np.load(path.with_suffix(".npz")),
    )
    actual = outputs(litert.run(model, [[recorded["input"]]], "xnnpack"))
    assert_same(actual, [recorded["output"]])
