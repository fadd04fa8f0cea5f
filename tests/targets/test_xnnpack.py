"""The rules against the real delegate, at limits and in forms that random graphs seldom reach."""

import struct

import numpy as np
import pytest

from tests.targets.judging import confirmed, finding_codes
from unseam.compare.error import relative_error
from unseam.ir import Quantization, Tensor
from unseam.ir.text import parse
from unseam.partition import Placement, mirror
from unseam.targets.xnnpack import TARGET


def judged(model, litert):
    return finding_codes(confirmed(model, TARGET, litert))


def variable(*uses):
    return "; ".join(["h = VAR_HANDLE(shared_name='v', out=resource[()])", *uses])


def mediapipe(code, operands, out, *options):
    packed = struct.pack(f"<{len(options)}i", *options)
    return f"CUSTOM({operands}, code={code!r}, out={out}, options={packed!r})"


def argmax_pool(stride):
    out = f"f32[1, {4 // stride}, {4 // stride}, 2]"
    options = 1, stride, stride, 2, 2
    return mediapipe("MaxPoolingWithArgmax2D", "f32[1, 4, 4, 2]", f"[{out}, {out}]", *options)


def conv(weights, bias, x="i8[1, 2, 2, 4](0.1)"):
    return f"CONV_2D({x}, const(i8[2, 1, 1, 4]({weights})), const(i32[2]({bias})))"


CASES = {
    "ADD(i8[4](1.0), i8[4](0.0009765625), out=i8[4](1.0))": "",
    "ADD(i8[4](1.0), i8[4](0.00097), out=i8[4](1.0))": "QUANT203",
    "SUB(i8[4](255.9), i8[4](1.0), out=i8[4](1.0))": "",
    "SUB(i8[4](256.0), i8[4](1.0), out=i8[4](1.0))": "QUANT203",
    "MUL(u8[4](0.00390625), u8[4](0.00390625), out=u8[4](1.0))": "",
    "MUL(u8[4](0.00390625), u8[4](0.0039), out=u8[4](1.0))": "QUANT203",
    "QUANTIZE(i8[4](128.0), out=i8[4](1.0))": "",
    "QUANTIZE(i8[4](129.0), out=i8[4](1.0))": "QUANT203",
    "LEAKY_RELU(i8[4](0.1), alpha=-0.5)": "",
    "LEAKY_RELU(i8[4](0.1), alpha=0.001)": "QUANT203",
    "LEAKY_RELU(f32[4], alpha=0.0)": "ATTR203",
    "QUANTIZE(f32[2, 2], out=i8[2, 2](0.1, axis=1))": "QUANT201",
    "ADD(i8[4](0.1, 300), i8[4](0.1))": "QUANT206",
    conv("[0.1, 0.2]", "[0.01, 0.02]"): "",
    conv("[0.1, 0.0]", "[0.01, 0.0]"): "QUANT202",
    conv("[0.1, 0.2]", "0.01"): "QUANT207",
    "FULLY_CONNECTED(i8[1, 4](0.1), const(i8[2, 4]([0.1, 0.0])))": "QUANT206",
    "FULLY_CONNECTED(f32[1, 4], const(i2[2, 4]([0.1, 0.2])))": "",
    "FULLY_CONNECTED(f32[1, 4], const(i2[2, 4](0.1)))": "QUANT202",
    "FULLY_CONNECTED(f32[1, 4], DEQUANTIZE(const(u8[2, 4](0.1))))": "CONST201",
    "BATCH_MATMUL(i8[2, 4](9.0), i8[4, 2](9.0), out=i8[2, 2](0.01))": "",
    "BATCH_MATMUL(i8[2, 4](9.0), const(i8[4, 2](9.0)), out=i8[2, 2](0.01))": "QUANT207",
    "SLICE(f32[4, 4], [4, 1], [-1, 2])": "",
    "SLICE(f32[4, 4], [0, 1], [0, 2])": "SIZE201",
    "RESHAPE(f32[1], const(i32[0]))": "",
    "RESHAPE(f32[4], new_shape=[-1])": "ATTR205",
    "RESHAPE(f32[4], [[2], [2]], new_shape=[2, 2])": "SIZE205",
    "SUM(f32[()], [0])": "ATTR206 LOAD201",
    "SUM(f32[()], [-1])": "LOAD201",
    "ADD(i64[1, 1, 1, 1, 1, 1, 4], i64[4])": "RANK001 TYPE001",
    variable("ASSIGN_VARIABLE(h, f32[4], out=[])", "READ_VARIABLE(h, out=f32[4])"): "",
    variable("ASSIGN_VARIABLE(h, i32[4], out=[])", "READ_VARIABLE(h, out=i32[4])"): "TYPE001",
    variable("ASSIGN_VARIABLE(h, f32[()], out=[])", "READ_VARIABLE(h, out=f32[()])"): "RANK201",
    argmax_pool(stride=2): "",
    argmax_pool(stride=1): "CUSTOM201 CUSTOM202",
    "CUSTOM(f32[4], code='FlexErf', out=f32[4])": "FLEX001 FLEX002",
}


@pytest.mark.parametrize("text", CASES)
def test_findings_at_the_limits(text, litert):
    assert judged(parse(text), litert) == CASES[text]


def with_sparse_weights(text):
    """The first constant, a matrix, in compressed rows with every element listed."""
    model = parse(text)
    weights = next(tensor for tensor in model.graphs[0].tensors() if tensor.is_constant)
    rows, columns = weights.shape
    segments = np.arange(rows + 1, dtype=np.int32) * columns
    indices = np.tile(np.arange(columns, dtype=np.int32), rows)
    compressed = {
        "format": 1,
        "array_segments": ("Int32Vector", {"values": segments}),
        "array_indices": ("Int32Vector", {"values": indices}),
    }
    weights.sparsity = {
        "traversal_order": np.arange(2, dtype=np.int32),
        "dim_metadata": [{"format": 0, "dense_size": rows}, compressed],
    }
    return model


@pytest.mark.parametrize(
    ("weights", "codes"),
    [
        ("const(f32[3, 4])", "TYPE201"),
        ("DENSIFY(const(f32[3, 4]))", ""),
        ("DEQUANTIZE(DENSIFY(const(f16[3, 4])))", ""),
        ("DENSIFY(const(i8[3, 4](0.1)))", "QUANT207"),
    ],
)
def test_sparse_weights(weights, codes, litert):
    assert judged(with_sparse_weights(f"FULLY_CONNECTED(f32[1, 4], {weights})"), litert) == codes


@pytest.mark.parametrize(("reader", "is_wrong"), [("ADD", False), ("ATAN2", True)])
def test_sparse_float16_is_lost_to_a_reader_on_the_cpu(reader, is_wrong, litert):
    model = with_sparse_weights(f"{reader}(f32[3, 4], DEQUANTIZE(DENSIFY(const(f16[3, 4]))))")
    assert ("HAZ201" in judged(model, litert)) == is_wrong
    samples = [[np.ones((3, 4), np.float32)]]
    expected, actual = (litert.run(model, samples, e).outputs[0][0] for e in ("builtin", "xnnpack"))
    assert (relative_error(expected, actual, model.graphs[0].outputs[0]) > 1e-3) == is_wrong


@pytest.mark.parametrize(
    ("dtype", "block", "codes"), [("i4", 32, ""), ("i4", 16, "QUANT202"), ("i8", 32, "QUANT207")]
)
def test_a_scale_per_block(dtype, block, codes, litert):
    model = parse(f"FULLY_CONNECTED(f32[2, 64], const({dtype}[4, 64]))")
    scales = Tensor.constant(np.full((4, 64 // block), 0.125, np.float16))
    details = {"scales": scales, "zero_points": -1, "block_size": block}
    model.graphs[0].ops[0].inputs[1].quantization = Quantization(
        np.zeros(0, np.float32), np.zeros(0, np.int64), 0, "BlockwiseQuantization", details
    )
    assert judged(model, litert) == codes


def test_weights_with_a_refused_reader_are_stranded(litert):
    model = parse("w = DEQUANTIZE(const(f16[4])); ADD(f32[4], w); POW(f32[4], w)")
    assert judged(model, litert) == "OP001"
    plan = mirror(model, TARGET).first
    placements = [plan.placement(op) for op in plan.graph.ops]
    assert placements == [Placement.STRANDED, Placement.DELEGATED, Placement.REFUSED]


def test_a_partition_cap_can_be_asked_for():
    model = parse("NEG(ABS(SIGN(RELU(f32[4]))))")
    assert len(mirror(model, TARGET).first.partitions) == 2
    (kept,) = mirror(model, TARGET, max_partitions=1).first.partitions
    assert [op.type for op in kept] == ["ABS", "NEG"]
