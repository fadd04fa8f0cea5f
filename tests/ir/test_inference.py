"""Inferred shapes and versions, against NumPy and against what converters declare."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import corpus
from unseam.ir.shapes import CannotInfer, output_shapes, strided_slicing
from unseam.ir.text import parse
from unseam.ir.versions import required_version
from unseam.tflite import read_model

# Files from older converters, or edited by a quantiser that leaves versions as they were.
OTHERWISE_VERSIONED = {
    "distilbert_torch_fp16": "DEQUANTIZE",
    "kws_hybrid": "FULLY_CONNECTED",
    "mp_face_detection_short_range": "DEQUANTIZE",
    "mp_palm_detection_lite": "DEQUANTIZE",
    "mp_selfie_segmentation": "DEQUANTIZE RESIZE_BILINEAR",
    "traffic_ssd_uint8": "MUL SPLIT",
    "vit_torch_int8": """ADD BATCH_MATMUL CONCATENATION CONV_2D GELU MEAN MUL RSQRT SLICE
        SOFTMAX SQUARED_DIFFERENCE SUB TRANSPOSE""",
}


@given(st.integers(-7, 7), st.integers(-7, 7), st.sampled_from([-2, -1, 1, 3]), st.booleans())
def test_strided_slices_are_as_in_numpy(begin, end, stride, masked):
    text = f"STRIDED_SLICE(f32[5], [{begin}], [{end}], [{stride}], end_mask={int(masked)})"
    (taken,), _ = strided_slicing(parse(text).graphs[0].ops[0])
    assert list(taken) == np.arange(5)[begin : None if masked else end : stride].tolist()


def test_a_shape_that_depends_on_an_input_is_not_guessed():
    with pytest.raises(CannotInfer):
        parse("RESHAPE(f32[4], i32[2])")


@pytest.mark.corpus
@pytest.mark.parametrize("path", corpus.runnable(), ids=lambda path: path.stem)
def test_inferred_shapes_are_those_declared(path):
    compared = 0
    for op in read_model(path).ops():
        if not any(tensor.is_dynamic for tensor in op.tensors):
            with suppress(CannotInfer):
                assert output_shapes(op) == [tensor.shape for tensor in op.outputs], op
                compared += 1
    assert compared or any(t.is_dynamic for t in read_model(path).graphs[0].inputs)


@pytest.mark.corpus
@pytest.mark.parametrize("path", corpus.runnable(), ids=lambda path: path.stem)
def test_required_versions_are_those_declared(path):
    # A converter gives all ops of one type the highest version that any of them needs.
    declared, required = {}, {}
    for op in read_model(path).ops():
        if op.type != "CUSTOM":
            declared[op.type] = max(declared.get(op.type, 1), op.version)
            required[op.type] = max(required.get(op.type, 1), required_version(op))
    differing = {op_type for op_type in declared if required[op_type] != declared[op_type]}
    assert differing == set(OTHERWISE_VERSIONED.get(path.stem, "").split())


@pytest.mark.parametrize(
    ("graph", "version"),
    [
        ("SELECT(bool[4], u32[4], u32[4])", 4),
        ("SELECT_V2(bool[4], u32[4], u32[4])", 2),
        ("CONV_2D(i16[1, 2, 2, 2](0.1), const(i16[2, 1, 1, 2](0.1)), out=i16[1, 2, 2, 2](0.1))", 4),
        (
            "DEPTHWISE_CONV_2D(i16[1, 2, 2, 2](0.1), const(i16[1, 1, 1, 2](0.1)),"
            " out=i16[1, 2, 2, 2](0.1))",
            5,
        ),
        (
            "TRANSPOSE_CONV([1, 2, 2, 2], const(i8[2, 1, 1, 2](0.1)), i16[1, 2, 2, 2](0.1),"
            " quantized_bias_type=i32, out=i16[1, 2, 2, 2](0.1))",
            5,
        ),
    ],
)
def test_rare_versions(graph, version):
    assert required_version(parse(graph).graphs[0].ops[-1]) == version
