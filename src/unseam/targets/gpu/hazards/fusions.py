"""Ops that are right alone, and wrong once the GPU merges them with a neighbour."""

from collections.abc import Container, Iterator

import numpy as np

from unseam.ir import Op, opset
from unseam.ir.floats import HALF
from unseam.ir.ranges import value_range
from unseam.ir.values import real_value, stored_source
from unseam.targets.common import widens_float16
from unseam.targets.gpu import linking, merging, view
from unseam.targets.rule import Effect, Example, rule

LEAST_MERGED = 8 * HALF.least_normal
"""Of a layer's largest weight. Most of the others are several times smaller."""

_MOST_WEIGHTS = 4096
_SCALED = "FULLY_CONNECTED(MUL(f32[4, 6], {}), const(f32[4, 6], 90), None)"
_NEVER_THE_LARGEST = -HALF.largest
_SUM = "y = ADD(f32[1, 4, 4, 8], f32[1, 4, 4, 8])\nreturn {}, SUM(y, [1, 2, 3], keep_dims=True)"
_POOL = (
    "y = PAD(f32[1, 4, 4, 4], [[0, 0], [1, 1], [1, 1], [0, 0]])\n"
    "AVERAGE_POOL_2D({}, filter_height=3, filter_width=3, padding='VALID')"
)
_EXTREME = "y = ADD(f32[1, 8, 4, 4], f32[1, 8, 4, 4])\nREDUCE_MAX({}, [3], keep_dims=True)"
_GATE = "a, b = SPLIT(1, f32[1, 16], num_splits=2)\nMUL(GELU(a), {})"
_FILLED = "PADV2(f32[1, 2, 3, 4], [[0, 0], [1, 0], [0, 0], [0, 0]], {})"
_SCALE = (
    "y = CONV_2D(f32[1, 4, 4, 8], const(f32[1, 1, 1, 8]), const(f32[1]))\nMUL({}, const(f32[8]))"
)


@rule(
    "HAZ106",
    "result lost in a merged kernel",
    Effect.HAZARD,
    example=Example("gpu", _SUM.format("RESHAPE(y, [1, 4, 4, 8])"), _SUM.format("y")),
)
def lost_result(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU merges this op with its one reader there, and never writes the tensor between them.

    But that tensor is an output, or an op on the CPU reads it. Merged pairs include an ADD and a
    reduction, a convolution and a MUL or ADD by a constant, a PAD and a convolution, and the steps
    of a layer normalisation or of Mish. Hand out a copy instead, made by a RESHAPE to the same
    shape: with one more reader, nothing is merged.
    """
    if op in delegated and op.outputs and merging.leaves_gpu(op.output, delegated):
        if widens_float16(op):
            yield "float16 weights are never widened, though they are an output"
        reader = merging.sole_reader(op.output, delegated)
        if reader and merging.merges(op, reader, delegated):
            yield f"merged with the {reader.type} after it, though its result leaves the GPU"
        elif merging.is_inside_normalisation(op, delegated):
            yield "merged into a layer normalisation, though its result leaves the GPU"
        elif merging.is_inside_mish(op, delegated):
            yield "merged into a Mish activation, though its result leaves the GPU"


@rule(
    "HAZ110",
    "padding merged into the next op",
    Effect.HAZARD,
    example=Example("gpu", _POOL.format("SUB(y, 0.0)"), _POOL.format("y")),
)
def merged_padding(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU drops this op and lets its reader do the padding, which is not always the same.

    A pool skips its own padding instead of counting zeros, a convolution pads only with zeros, and
    an ADD that pads channels does not broadcast. PyTorch's padded average pools meet this. Put an
    op that changes nothing in between, such as a SUB of zero.
    """
    reader = merging.sole_reader(op.output, delegated)
    if reader is None or op.output.size == op.inputs[0].size:
        return
    if not merging.absorbs_padding(op, reader):
        return
    given = real_value(op["value"]) if op.type == "PADV2" else None
    filler = 0.0 if given is None else float(given.item())
    if reader.type == "MAX_POOL_2D":
        clamped = reader.activation in ("RELU", "RELU6") or value_range(op.inputs[0])[0] >= 0
        if filler > (0 if clamped else _NEVER_THE_LARGEST):
            yield "the MAX_POOL_2D after it skips the padding"
    elif reader.type == "AVERAGE_POOL_2D":
        yield "the AVERAGE_POOL_2D after it skips the padding"
    elif filler:
        yield f"the {reader.type} after it pads with zeros instead"
    elif reader.type == "ADD" and reader["left"].size != reader["right"].size:
        yield "the ADD after it does not broadcast"


@rule(
    "HAZ111",
    "constant merged into weights that it does not fit",
    Effect.HAZARD,
    example=Example("gpu", _SCALE.format("SUB(y, 0.0)"), _SCALE.format("y")),
)
def merged_factor(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU folds one number per channel into a neighbour's weights, without checking they fit.

    They do not if this op also spreads one channel over many, or if it scales the input of a
    grouped convolution. Put an op that changes nothing in between, such as a SUB of zero.
    """
    constant = view.sole_constant(op)
    if constant is None or constant.size == 1 or not view.is_row(constant.shape):
        return
    spreads = any(each is not constant and each.size < op.output.size for each in view.inputs(op))
    if merging.joins_earlier_weights(op, delegated):
        if spreads:
            yield "merged into the weights before it, which have one channel"
        return
    if reader := merging.later_weights(op, delegated):
        if spreads:
            yield f"merged into the {reader.type} after it, which then gets one channel"
        elif reader.type == "CONV_2D" and 1 < reader.weights.shape[3] < constant.size:
            yield "merged into the grouped CONV_2D after it"


@rule(
    "HALF101",
    "factor merged into weights, past float16's range",
    Effect.HAZARD,
    example=Example("gpu", _SCALED.format("1.0"), _SCALED.format("1000.0"), ([0.01, -0.02, 0.03],)),
)
def merged_past_float16(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU multiplies a neighbour's weights by this factor, and stores the products as float16.

    They lose their digits below 0.00006, and are infinite past 65,504. Scaling 16-bit audio ahead
    of a convolution is enough. Put an op that changes nothing in between, such as a SUB of zero.
    """
    run = merging.run_from_weights(op, delegated) or merging.run_to_weights(op, delegated)
    if not run or view.sole_constant(op) is None:
        return
    own = largest_merged_weight([each for each in run if each.type in opset.PRODUCTS])
    merged = largest_merged_weight(run)
    if own <= HALF.largest < merged:
        yield "merged into weights, which become infinite in float16"
    elif 0 < merged < LEAST_MERGED <= own:
        yield "merged into weights, which lose their digits in float16"


def largest_merged_weight(run: list[Op]) -> float:
    """Of a layer with the factors beside it. A large layer is judged by its first weights."""
    largest = 1.0
    for op in run:
        stored = view.sole_constant(op) if op.type == "MUL" else op.get("weights")
        source = stored_source(stored) if stored else None
        if source and source.value is not None and source.size:
            scale = source.quantization.scale.max(initial=0) if source.quantization else 1
            first = source.value.ravel()[:_MOST_WEIGHTS].astype(np.float64)
            largest *= float(np.abs(first).max() * scale)
    return largest


@rule(
    "HAZ143",
    "sum merged into a maximum or a minimum",
    Effect.HAZARD,
    example=Example("gpu", _EXTREME.format("SUB(y, 0.0)"), _EXTREME.format("y")),
)
def merged_sum(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU adds inside the reduction after this op, whose search starts from one operand alone.

    That value wins wherever it lies beyond all the sums. Put an op that changes nothing in between,
    such as a SUB of zero.
    """
    reader = merging.sole_reader(op.output, delegated)
    is_extreme = reader is not None and reader.type in ("REDUCE_MAX", "REDUCE_MIN")
    if reader and is_extreme and merging.merges(op, reader, delegated):
        yield f"the {reader.type} after it can give an operand in the place of a sum"


@rule(
    "HAZ129",
    "part of a split read too early",
    Effect.HAZARD,
    example=Example("gpu", _GATE.format("SUB(b, 0.0)"), _GATE.format("b")),
)
def unwritten_part(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU runs this op inside the split, on the first part, before the other part is written.

    Gated units such as GEGLU meet this. Put an op that changes nothing on the other part, such as a
    SUB of zero, or take the parts with SLICE.
    """
    for part in map(linking.source, op.inputs):
        split = part.producer
        if split and split.type in opset.SPLITS and part is not split.output and split in delegated:
            direct = split.type != "UNPACK" or view.bhwc(part.shape) == view.part_shape(split)
            if direct and op in linking.appended(split, delegated):
                yield f"it runs inside the {split.type}, and reads a part that is not written yet"


@rule(
    "HAZ131",
    "padding with an infinite or a tiny number",
    Effect.HAZARD,
    example=Example("gpu", _FILLED.format("-6e4"), _FILLED.format("-1e999")),
)
def infinite_padding(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """Given an infinity to pad with, the GPU writes zeros to the whole result.

    In float16 any number past 65,504 is one. PyTorch's padded max pools use one, and are right
    where the pool takes the padding over. Any other number is rounded to six decimal places, so
    1e-8 is 0. Use CONCATENATION with a constant.
    """
    filler, reader = real_value(op["value"]), merging.sole_reader(op.output, delegated)
    if filler is not None and not np.all(np.abs(filler) <= HALF.largest):
        taken_over = reader and merging.absorbs_padding(op, reader)
        if not taken_over:
            yield "the padding value is not finite in float16"
    elif filler is not None and not np.allclose(filler.astype(float).round(6), filler, 1e-4, 0):
        yield "the padding value is rounded to six decimal places"
