"""Ops along an axis that come out wrong."""

import struct
from collections.abc import Container, Iterator

from unseam.ir import DType, Op
from unseam.ir.shapes import with_new_dim
from unseam.targets.gpu import merging, view
from unseam.targets.gpu.kinds import BINARY
from unseam.targets.rule import Effect, Example, rule

_HALVES = "a, b = SPLIT(1, TANH(f32[1, 6, 7, 12]), num_splits=2); CONCATENATION({}, axis=1)"
_PARTS = "a, b = SPLIT(1, i8[1, 2, 4, 4](0.1), num_splits=2); return {}"


@rule(
    "HAZ104",
    "padding at rank 3",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "PAD(f32[1, 4, 6, 8], [[0, 0], [0, 0], [0, 2], [0, 0]])",
        "PAD(f32[4, 6, 8], [[0, 0], [0, 2], [0, 0]])",
    ),
)
def padded_rank_3(op: Op) -> Iterator[str]:
    """At rank 3 the GPU pads the wrong axis, and shifts the rows of the first by one.

    It is right only if the first axis has size one before and after. Add a leading axis.
    """
    if op.output.rank == 3 and op.output.shape[0] > 1:
        yield "rank 3, with a first axis longer than one"


@rule(
    "HAZ116",
    "padding adds a batch",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "PAD(f32[2, 2, 3, 4], [[0, 1], [0, 0], [0, 0], [0, 0]])",
        "PAD(f32[1, 2, 3, 4], [[0, 1], [0, 0], [0, 0], [0, 0]])",
    ),
)
def padded_batch(op: Op) -> Iterator[str]:
    """The GPU does not pad the first axis of a tensor in which that axis has size one.

    Move it to another place, or use CONCATENATION with a constant.
    """
    if op.output.rank == 4 and op.data.shape[0] == 1 < op.output.shape[0]:
        yield "a batch of one is padded"


@rule(
    "HAZ117",
    "first axis below rank 4",
    Effect.HAZARD,
    example=Example("gpu", "SOFTMAX(f32[1, 8], beta=1.0)", "SOFTMAX(f32[8], beta=1.0)"),
)
def misplaced_axis(op: Op) -> Iterator[str]:
    """The GPU keeps a tensor's first axis as the batch, but this op looks for it elsewhere.

    Go to rank 4 by adding leading axes of size one. CUMSUM also miscounts negative axes, and
    garbles a batch of one, along which it can be removed.
    """
    source = op.data
    if not 0 < source.rank <= 4:
        return
    if op.type == "CUMSUM":
        shape, places = view.bhwc(source.shape), view.places(source.rank)
        for axis in op["axis"].ints() or ():
            meant, taken = places[axis], axis + 4 - source.rank
            if taken == 0 and shape[0] == 1:
                yield "it sums along a batch of one"
            elif taken >= 0 and taken != meant and shape[meant] * shape[taken] > 1:
                yield f"axis {axis} at rank {source.rank} is taken for another"
    elif op.type == "SOFTMAX":
        if source.rank == 1 and source.size > 1:
            yield "at rank 1, each element is normalised alone"
    elif source.rank < 4 and op["update"].shape[0] < source.shape[0]:
        yield f"at rank {source.rank}, the start on the first axis is ignored"


@rule(
    "HAZ118",
    "option ignored",
    Effect.HAZARD,
    example=Example("gpu", "CUMSUM(f32[1, 8], 1)", "CUMSUM(f32[1, 8], 1, reverse=True)"),
)
def ignored_option(op: Op, **assumed: object) -> Iterator[str]:
    """The GPU takes this op, and does not look at one of its options.

    Its running sum always goes forwards and includes the current element; a product with a triangle
    of ones does every kind. An activation that it ignores can be an op of its own.
    """
    for name, value in assumed.items():
        if op.options[name] != value:
            yield f"{name} = {op.options[name]} is ignored"


@rule(
    "HAZ122",
    "last axis is not a multiple of four",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ARG_MAX(NEG(ABS(f32[3, 8])), [1], output_type=i32)",
        "ARG_MAX(NEG(ABS(f32[3, 5])), [1], output_type=i32)",
    ),
)
def ragged_channels(op: Op) -> Iterator[str]:
    """The GPU stores the last axis in groups of four, and this op mishandles a part-filled group.

    ARG_MAX lets the unused places compete, so it can give an index past the end. TOPK_V2 leaves the
    group out, and REVERSE_V2 shuffles it. For the first two, pad the axis with the lowest value.
    Reverse with a GATHER.
    """
    source = op.data
    if not (op.type == "TOPK_V2" or view.spans_channels(op)) or not source.shape[-1] % 4:
        return
    if op.type == "ARG_MAX":
        # What SOFTMAX leaves in the unused places never wins.
        exposed = not (source.producer and source.producer.type == "SOFTMAX")
    else:
        exposed = source.shape[-1] > 4
    if exposed:
        yield "it works along a last axis that is not a multiple of 4"


@rule(
    "HAZ123",
    "padded integers",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "CONCATENATION(i32[1, 2, 4], const(i32[1, 2, 4], 0), axis=1)",
        "PAD(i32[1, 2, 4], [[0, 0], [0, 2], [0, 0]])",
    ),
)
def padded_integers(op: Op) -> Iterator[str]:
    """Padding garbles plain integers and booleans on the GPU.

    Use CONCATENATION with a constant.
    """
    if op.output.dtype in (DType.BOOL, DType.INT32) and op.output.size > op.data.size:
        yield f"{op.output.dtype} is padded"


@rule(
    "HAZ124",
    "shape of one-hot indexes",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ONE_HOT(i32[6], 4, 1.0, 0.0, axis=-1)",
        "ONE_HOT(i32[1, 2, 3], 4, 1.0, 0.0, axis=-1)",
    ),
)
def one_hot_indexes(op: Op) -> Iterator[str]:
    """ONE_HOT on the GPU is right for a vector or a matrix of indexes.

    Flatten them, and reshape the result.
    """
    indexes = op["indices"]
    if indexes.rank == 0 or (indexes.rank == 3 and indexes.shape[1] > 1):
        yield f"indexes of rank {indexes.rank}"


@rule(
    "HAZ125",
    "constant that the GPU does not load",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "SELECT_V2(bool[3, 4], const(f32[3, 4]), f32[3, 4])",
        "SELECT_V2(bool[3, 4], DEQUANTIZE(const(f16[3, 4])), f32[3, 4])",
    ),
)
def unloaded_constant(op: Op) -> Iterator[str]:
    """The GPU reads zeros in place of this constant.

    That happens to float16 weights which the op does not widen itself, and to the input of a
    STRIDED_SLICE. Fold the DEQUANTIZE, or the op.
    """
    if op.type == "STRIDED_SLICE" and view.is_stored(op.inputs[0]):
        yield "a constant input is read as zeros"
    elif view.inputs(op) != list(op.inputs) and not (op.type in BINARY and view.sole_constant(op)):
        yield "float16 weights are read as zeros"


@rule(
    "HAZ126",
    "single tensor joined to nothing",
    Effect.HAZARD,
    example=Example("gpu", "RESHAPE(f32[1, 8], [1, 8])", "CONCATENATION(f32[1, 8], axis=1)"),
)
def lone_concatenation(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU drops a CONCATENATION of one tensor if it can, and garbles it if it cannot.

    Remove the op.
    """
    source = op.inputs[0]
    if len(op.inputs) == 1 and view.bhwc(source.shape)[0] == 1:
        inside = source.producer is not None and source.producer in delegated
        if not (inside and merging.sole_reader(source, delegated) is op):
            yield "a single input is garbled"


@rule(
    "HAZ150",
    "GATHER by batch",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "GATHER(f32[2, 5, 4], i32[2], axis=1)",
        "GATHER(f32[2, 5, 4], i32[2], axis=1, batch_dims=1)",
    ),
)
def batched_gather(op: Op) -> Iterator[str]:
    """The GPU ignores `batch_dims`.

    Add each batch's offset to its indexes, and gather from the merged axes.
    """
    if op.options["batch_dims"] and op["indices"].size > 1:
        yield "batch_dims is ignored"


_LONGEST_LONE_SEARCH = 64  # steps of one thread, each of which covers up to four channels


_WINDOW = struct.pack("<6i", 2, 2, 2, 2, 2, 0)
_ARGMAX_POOL = f"""
y, places = CUSTOM(f32[1, 2, 2, 4], code="MaxPoolingWithArgmax2D", options={_WINDOW!r},
    out=[f32[1, 1, 1, 4], f32[1, 1, 1, 4]])
"""
_UNPOOL = f"CUSTOM(y, places, code='MaxUnpooling2D', options={_WINDOW!r}, out=f32[1, 2, 2, 4])"


@rule(
    "HAZ155",
    "equal maxima in a pool that remembers",
    Effect.HAZARD,
    on="CUSTOM",
    example=Example(
        "gpu",
        "REDUCE_MAX(f32[1, 2, 2, 4], [1, 2], keep_dims=True)",
        _ARGMAX_POOL + _UNPOOL,
        inputs=[[0] * 4 + [1] * 12],
    ),
)
def tied_places(op: Op) -> Iterator[str]:
    """Of equal maxima in a window, the GPU remembers the first by rows and the CPU by columns.

    Flat parts of a picture are full of them, and unpooling then puts values in other places. The
    same pool in builtin ops gives the CPU's answer.
    """
    if op.label == "MaxPoolingWithArgmax2D" and op.outputs[1].consumers:
        yield "it breaks ties in another order than the CPU"


@rule(
    "HAZ152",
    "first of equal maxima",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "ARG_MAX(CAST(GREATER(f32[1, 1, 8, 16], 0.9), out_data_type=i32), 2, output_type=i32)",
        "ARG_MAX(CAST(GREATER(f32[1, 1, 1024, 16], 0.9), out_data_type=i32), 2, output_type=i32)",
    ),
)
def tied_maxima(op: Op) -> Iterator[str]:
    """On a long axis the GPU gives any of several equal maxima, and it misreads booleans.

    LiteRT's own kernel gives the first, which is how models find the first padding token. Floats
    tie too, after a clamp or on a blank picture. An axis is long past 64 elements, or 256 channels.
    Compare with the maximum, and take the least position that matches.
    """
    source, axes = op.data, op["axis"].ints()
    if source.dtype is DType.BOOL:
        yield "booleans are misread"
    elif axes and source.shape[axes[0]] > _LONGEST_LONE_SEARCH * (
        4 if view.spans_channels(op) else 1
    ):
        yield "a later maximum can win over an equal one"


@rule(
    "HAZ133",
    "bits cast to another type",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "BITCAST(f32[1, 3, 4], out=u8[1, 3, 4, 4])",
        "BITCAST(f32[1, 3, 4], out=i16[1, 3, 4, 2])",
    ),
)
def regrouped_bits(op: Op) -> Iterator[str]:
    """The GPU splits and joins elements rightly only as uint8.

    At one width, it runs the next op inside this one, which then gets the value and not the bits.
    No rewrite cures this, so the op has to stay on the CPU.
    """
    narrow, wide = sorted((op.inputs[0].dtype, op.output.dtype), key=lambda dtype: dtype.bits)
    if narrow.bits < wide.bits and narrow is not DType.UINT8:
        yield f"between {wide} and {narrow}"
    elif narrow.bits == wide.bits and narrow is not wide and op.output.consumers:
        yield "the op after it reads the value before the cast"


@rule(
    "HAZ142",
    "quantised part that nothing reads",
    Effect.HAZARD,
    example=Example("gpu", _PARTS.format("a, b"), _PARTS.format("a")),
)
def unread_part(op: Op) -> Iterator[str]:
    """A quantised split loads, and crashes at the first call, if one of its parts is never read.

    Take the other parts with SLICE.
    """
    outputs = op.graph.outputs if op.graph else op.outputs
    if any(view.is_emulated(y) and not y.consumers and y not in outputs for y in op.outputs):
        yield "a part that nothing reads crashes the process"


@rule(
    "HAZ160",
    "parts of a split joined another way",
    Effect.HAZARD,
    example=Example("gpu", _HALVES.format("a, b"), _HALVES.format("b, a")),
)
def rejoined_parts(op: Op) -> Iterator[str]:
    """The GPU takes a split whose parts are only joined again for a copy.

    That is wrong if one is left out, or they are joined in another order or along another axis, as
    when the halves of a spectrum change places. Sometimes it does not load instead. Take the parts
    with SLICE.
    """
    joins = {reader for part in op.outputs for reader in part.consumers}
    if len(joins) != 1 or (join := joins.pop()).type not in ("CONCATENATION", "PACK"):
        return
    parts, held = set(join.inputs), view.bhwc(op.output.shape)
    if not (1 < len(parts) == len(join.inputs) and parts <= set(op.outputs)):
        return
    # A reshape that the delegate puts between the two keeps them apart.
    if op.type == "UNPACK" and held != view.part_shape(op):
        return
    if join.type == "PACK" and held != view.bhwc(
        with_new_dim(op.output.shape, join.options["axis"], 1)
    ):
        return
    if join.inputs != op.outputs or view.bhwc(join.output.shape) != view.bhwc(op.data.shape):
        yield "its parts are joined into something other than its input"
