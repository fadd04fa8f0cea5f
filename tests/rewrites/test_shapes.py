"""Pinned shapes and buckets, against the dynamic original on LiteRT."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unseam
from conformance.cases import GENERATORS, generate
from tests.rewrites.harness import assert_whole_and_right, fixed, op_types
from unseam.errors import UnseamError
from unseam.ir import Buffer, Tensor
from unseam.ir.folding import fold
from unseam.ir.text import parse
from unseam.rewrites.shapes.buckets import padding_waste, with_buckets
from unseam.rewrites.shapes.sizing import real_shapes
from unseam.tflite import write_model
from unseam.tflite.metadata import drop_unused
from unseam.tflite.writer import to_bytes

SEQUENCE = """
x = f32[1, -1, 64]
sizes = SHAPE(x, out_type=i32)
rows = UNSORTED_SEGMENT_PROD(sizes, [0, 0, 1], 2, out=i32[2])
flat: f32[-1, 64] = RESHAPE(x, rows)
y: f32[-1, 64] = FULLY_CONNECTED(flat, const(f32[64, 64]), None)
z: f32[1, -1, 64] = RESHAPE(y, sizes)
"""


def pinned(litert, text, shape, target="gpu"):
    """The model with its input x pinned, which answers as the dynamic one does."""
    original = parse(text)
    model = fixed(litert, original, target, ["static-shapes"], shapes={"x": shape}).model
    samples = [[np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)]]
    expected, actual = (litert.run(each, samples, "builtin") for each in (original, model))
    assert not (expected.failure or actual.failure)
    for old, new in zip(expected.outputs[0], actual.outputs[0], strict=True):
        np.testing.assert_allclose(new, old, atol=1e-5, strict=True)
    return model


def test_shape_arithmetic_folds(litert):
    graph = pinned(litert, SEQUENCE, (1, 5, 64)).graphs[0]
    assert {op.type for op in graph.ops} <= {"RESHAPE", "FULLY_CONNECTED"}
    assert not any(tensor.is_dynamic for tensor in graph.tensors())
    assert [(t.name, t.shape) for t in graph.outputs] == [("z", (1, 5, 64))]


def test_nothing_is_pinned_without_the_opt_in(litert):
    assert fixed(litert, SEQUENCE, "gpu").model.graphs[0].inputs[0].is_dynamic


def test_an_output_that_is_a_shape_is_still_written(litert):
    pinned(litert, "x = f32[-1, 3]; return TANH(x, out=f32[-1, 3]), SHAPE(x, out_type=i32)", (4, 3))


def test_a_size_that_depends_on_values_stays_dynamic(litert):
    text = """
    x = f32[-1]
    found: i64[-1, 1] = WHERE(GREATER(x, 0.0, out=bool[-1]))
    y: f32[-1, 1] = GATHER(x, found)
    """
    assert pinned(litert, text, (9,), "xnnpack").graphs[0].outputs[0].is_dynamic


def test_an_op_without_a_rule_is_sized_by_litert(litert):
    text = "x = f32[-1, 3]; MATRIX_DIAG(x, out=f32[-1, 3, 3])"
    assert pinned(litert, text, (2, 3), "xnnpack").graphs[0].outputs[0].shape == (2, 3, 3)


def test_a_float_range_is_sized_as_the_kernel_rounds(litert):
    model = parse("RANGE(0.0, 0.3, 0.1)")
    assert (
        litert.run(model, [[]], "builtin").outputs[0][0].shape == model.graphs[0].outputs[0].shape
    )


def test_shapes_reach_into_a_loop_that_stays(litert):
    text = """
    def cond(x=f32[-1, 2], log=f32[-1, 2]):
        return LESS(SUM(x, [0, 1], out=f32[()]), 20.0)
    def body(x=f32[-1, 2], log=f32[-1, 2]):
        return ADD(x, 1.0, out=f32[-1, 2]), CONCATENATION(log, x, out=f32[-1, 2])
    x = f32[-1, 2]
    WHILE(x, x, cond_subgraph_index=cond, body_subgraph_index=body, out=[f32[-1, 2], f32[-1, 2]])
    """
    for graph in pinned(litert, text, (3, 2), "xnnpack").live_graphs():
        kept, grown = graph.inputs if len(graph.inputs) == 2 else graph.outputs
        assert (kept.shape, kept.is_dynamic, grown.is_dynamic) == ((3, 2), False, True)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("ADD(x, const(f32[1, 4, 4, 3])", r"ADD .*\[1, 2, 2, 3\] and \[1, 4, 4, 3\]"),
        (
            "RESHAPE(x, [1, -1, 5, 1]",
            r"RESHAPE .*12 elements cannot take the shape \[1, -1, 5, 1\]",
        ),
        ("CONV_2D(x, const(f32[3, 3, 3, 3]), const(f32[3]), padding='VALID'", "CONV_2D .*small"),
        ("CONCATENATION(x, const(f32[1, 4, 4, 3]), axis=3", "CONCATENATION .*not joined"),
        ("SLICE(x, [0, 1, 1, 0], [1, 3, 3, 3]", "SLICE .*takes"),
    ],
)
def test_a_shape_that_does_not_fit_is_named(litert, op, message):
    text = f"x = f32[1, -1, -1, 3]; y = {op}, out=f32[1, -1, -1, 3])"
    with pytest.raises(UnseamError, match=message):
        fixed(litert, text, "gpu", ["static-shapes"], shapes={"x": (1, 2, 2, 3)})


@pytest.mark.gpu
def test_needless_marks_go_but_the_output_keeps_its_own(litert):
    text = """
    x: f32[1, -1, 3, 4] = TANH(f32[1, 2, 3, 4])
    y: f32[1, -1, 3, 4] = ADD(x, ZEROS_LIKE(x, out=f32[1, -1, 3, 4]))
    """
    original = parse(text)
    model = fixed(litert, original, "gpu").model
    assert "ZEROS_LIKE" not in op_types(model)
    assert model.graphs[0].outputs[0].signature == (1, -1, 3, 4)
    model = fixed(litert, original, "gpu", ["static-shapes"]).model
    assert_whole_and_right(litert, parse(text.replace("-1", "2")), model, "gpu")


@given(op_type=st.sampled_from(sorted(GENERATORS)), seed=st.integers(0, 10_000))
def test_sizes_and_folded_values_are_litert_s(litert, op_type, seed):
    case = generate(op_type, seed)
    model = case.model()
    graph, (sample,) = model.graphs[0], case.samples(model, 1)
    run = litert.run(model, [sample], "builtin")
    if run.failure or graph.op_count != 1 or graph.outputs != list(graph.ops[0].outputs):
        return
    (op,), (outputs,) = graph.ops, run.outputs
    assert real_shapes(op, litert) in (None, [value.shape for value in outputs])
    known = {
        tensor: Tensor.constant(value, tensor.dtype, tensor.quantization)
        for tensor, value in zip(graph.inputs, sample, strict=True)
        if tensor.dtype.bits
    }
    if folded := fold(op.copy([known.get(t, t) for t in op.inputs], op.outputs)):
        np.testing.assert_array_equal(folded.value, outputs[0], strict=True)


def test_buckets_are_static_smallest_first_and_share_weights(litert):
    original = parse(SEQUENCE)
    model = with_buckets(original, [{"x": (1, n, 64)} for n in (32, 4, 16, 4)], litert)
    assert [s.key for s in model.signatures] == [f"serving_default_1x{n}x64" for n in (4, 16, 32)]
    assert model.graphs == [signature.graph for signature in model.signatures]
    assert len(to_bytes(model)) < 1.5 * 64 * 64 * 4
    for graph in model.graphs:
        samples = [[np.ones(graph.inputs[0].shape, np.float32)]]
        expected = litert.run(original, samples, "builtin").outputs
        np.testing.assert_array_equal(
            litert.run(model, samples, "builtin", graph).outputs, expected
        )


def test_weights_derived_for_each_bucket_are_stored_once(litert):
    model = with_buckets(parse(SEQUENCE), [{"x": (1, n, 64)} for n in (2, 4, 8)], litert)
    weights = [op.inputs[1] for op in model.ops() if op.type == "FULLY_CONNECTED"]
    for tensor in weights:
        tensor.buffer = Buffer(memoryview(bytearray(tensor.data)))
    weights[2].data[8000] ^= 1
    drop_unused(model)
    assert weights[0].buffer is weights[1].buffer is not weights[2].buffer


@pytest.mark.parametrize(
    ("text", "bucket", "message"),
    [
        (SEQUENCE, {"y": (1, 4, 64)}, "no input y"),
        (SEQUENCE, {"x": (2, 4, 64)}, "does not fit"),
        (SEQUENCE, {"x": (1, 4)}, "does not fit"),
        ("x = f32[4]; TANH(x)", {"x": (4,)}, "has none"),
    ],
    ids=["name", "static size", "rank", "static model"],
)
def test_bad_buckets(litert, text, bucket, message):
    with pytest.raises(UnseamError, match=message):
        with_buckets(parse(text), [bucket], litert)


def test_padding_waste():
    lengths = [{"ids": (1, n), "mask": (1, n)} for n in (4, 8)]
    assert padding_waste(lengths) == pytest.approx((3 / 8, (3 + 2 + 1) / 8 / 5))
    # Of the sizes 1 or 2 by 2 or 3, none holds 2 by 3, and 1 by 2 goes in the bucket of 3.
    assert padding_waste([{"x": (1, 3)}, {"x": (2, 2)}]) == pytest.approx((1 / 3, 1 / 9))
    assert padding_waste(lengths[:1]) == (0, 0)


def test_a_placeholder_that_is_too_small_leads_to_a_size_that_works(litert, tmp_path):
    text = """
        x: f32[-1, 1, -1, 1] = EXPAND_DIMS(f32[-1, -1, 1], 1)
        CONV_2D(x, const(f32[4, 1, 12, 1]), const(f32[4]), padding='VALID', out=f32[-1, 1, -1, 4])
    """
    with pytest.raises(UnseamError, match="it can take --shape 1,16,1,"):
        fixed(litert, text, "gpu", ["static-shapes"])
    write_model(parse(text), source := tmp_path / "model.tflite")
    result = unseam.fix(source, targets=["gpu"], verify="cpu")
    assert "--allow static-shapes --shape 1,16,1 " in result.next_step
    assert result.opt_ins[-1].reaches["gpu"].outcome == "whole"


def test_an_element_from_beyond_the_end_does_not_fit(litert):
    text = """
        x = f32[1, -1]
        STRIDED_SLICE(x, [0, 2], [1, 3], [1, 1], shrink_axis_mask=2, out=f32[1])
    """
    with pytest.raises(UnseamError, match=r"beyond the end.*--shape 1,4,"):
        fixed(litert, text, "gpu", ["static-shapes"])
