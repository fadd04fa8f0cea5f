"""What the classic GPU delegate accepts, and then cannot build. It gives up the whole model."""

from collections.abc import Container, Iterator

from unseam.ir import DType, Op, Tensor, opset
from unseam.targets.common import widens_float16
from unseam.targets.gpu import merging, view
from unseam.targets.rule import Effect, Example, rule

_SLICE = "STRIDED_SLICE(f32[1, 4, 4, 3], [0, 0, 0, 0], [1, 2, 4, {}], [1, 1, 1, 1])"
_LSTM = (
    f"LSTM(f32[{{n}}, 4], {'const(f32[4, 4]), ' * 8}None, None, None, {'const(f32[4]), ' * 4}None,"
    " None, var(f32[{n}, 4]), var(f32[{n}, 4]), None, None, None, None,"
    " fused_activation_function='TANH', out=f32[{n}, 4])"
)
_DENSE = "FULLY_CONNECTED(f32[1, 8], const(f32[3, 8]), {})"
_LAYER = "y = CONV_2D(f32[1, 4, 4, 8], const(f32[8, 1, 1, 8]), const(f32[8]))\nreturn y, {}"


def computed(op: Op) -> list[Tensor]:
    """The tensors that the GPU holds for this op."""
    if widens_float16(op) or op.type == "DENSIFY":
        return []
    return [x for x in op.tensors if view.is_computed(x) and not is_made_dense(x)]


def is_made_dense(x: Tensor) -> bool:
    """Whether these are sparse weights, which a convolution takes over."""
    if x.producer and x.producer.type == "DEQUANTIZE":
        x = x.producer.inputs[0]
    return x.producer is not None and x.producer.type == "DENSIFY"


@rule(
    "TYPE403",
    "type that is not held",
    Effect.BREAKS,
    example=Example("gpu-classic", "ABS(f32[1, 8])", "RESHAPE(f16[1, 8], [1, 2, 4])"),
)
def unheld_type(op: Op) -> Iterator[str]:
    """The classic GPU delegate has no computed float16 tensor, and reads no weights below 8 bits.

    It chooses float16 by itself, so compute in float32.
    """
    if any(tensor.dtype is DType.FLOAT16 for tensor in computed(op)):
        yield "a computed tensor is float16"
    if any(x.is_constant and x.dtype.is_integer and x.dtype.bits < 8 for x in op.inputs):
        yield "its weights have under 8 bits"


@rule(
    "OP403",
    "sparse weights outside a convolution",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        "CONV_2D(f32[1, 4, 4, 4], DENSIFY(sparse(f32[3, 1, 1, 4])), const(f32[3]))",
        "ADD(f32[1, 4, 4, 4], DENSIFY(sparse(f32[1, 1, 1, 4])))",
    ),
)
def stray_sparse_weights(op: Op) -> Iterator[str]:
    """The classic GPU delegate has no kernel for DENSIFY. Only a convolution can take it over."""
    readers = list(op.output.consumers)
    if len(readers) == 1 and readers[0].type == "DEQUANTIZE":
        readers = list(readers[0].output.consumers)
    if [each.type for each in readers] not in (["CONV_2D"], ["DEPTHWISE_CONV_2D"]):
        yield "its reader is not one convolution"


@rule(
    "SIZE406",
    "LSTM with a batch",
    Effect.BREAKS,
    example=Example("gpu-classic", _LSTM.format(n=1), _LSTM.format(n=2)),
)
def batched_lstm(op: Op) -> Iterator[str]:
    """The classic GPU delegate builds a full LSTM for a batch of one."""
    if op.options["kernel_type"] == "FULL" and op.inputs[0].shape[0] != 1:
        yield "it has a batch"


@rule(
    "RANK404",
    "computed scalar",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        "MEAN(f32[1, 4, 4, 1], [1, 2], keep_dims=True)",
        "MEAN(f32[1, 4, 4, 1], [0, 1, 2, 3])",
    ),
)
def computed_scalar(op: Op) -> Iterator[str]:
    """The classic GPU delegate has no computed tensor of rank 0. A shape of ones will do."""
    if any(not tensor.rank for tensor in computed(op)):
        yield "a computed tensor has rank 0"


@rule(
    "CONST401",
    "constant in place of the data",
    Effect.BREAKS,
    example=Example(
        "gpu-classic", "GATHER(f32[10, 8], i32[4])", "GATHER(const(f32[10, 8]), i32[4])"
    ),
)
def constant_data(op: Op) -> Iterator[str]:
    """The classic GPU delegate needs this operand to be computed.

    That holds for a GATHER's table, so a model's embeddings belong on the CPU, and for the
    condition of a selection.
    """
    is_selection = op.type in opset.SELECTS
    if op.type in ("ADD", "ADD_N", "MUL"):
        if all(map(view.is_stored, op.inputs)):
            yield "both operands are constant"
    elif view.is_stored(op.inputs[0] if is_selection else op.data):
        yield f"the {'condition' if is_selection else 'data'} is constant"


@rule(
    "CONST402",
    "computed bias or grouped weights",
    Effect.BREAKS,
    example=Example("gpu-classic", _DENSE.format("const(f32[3])"), _DENSE.format("f32[3]")),
)
def computed_bias(op: Op) -> Iterator[str]:
    """The classic GPU delegate takes a computed bias for the weights. Add it apart.

    A convolution with groups also needs its weights stored as they are used.
    """
    if view.is_computed(op.bias):
        yield "the bias is computed"
    is_grouped = op.type == "CONV_2D" and op.weights.shape[-1] != op.data.shape[-1]
    if is_grouped and view.is_computed(op.weights):
        yield "the weights of its groups are computed"


@rule(
    "RANK406",
    "transpose of a vector",
    Effect.BREAKS,
    example=Example("gpu-classic", "TRANSPOSE(f32[1, 4], [1, 0])", "TRANSPOSE(f32[4], [0])"),
)
def transposed_vector(op: Op) -> Iterator[str]:
    """The classic GPU delegate builds no TRANSPOSE below rank 2. There it does nothing anyway."""
    if op.data.rank == 1:
        yield "it has rank 1"


@rule(
    "RANK405",
    "rank of a constant",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        "CONCATENATION(const(f32[1, 1, 1, 8]), f32[1, 1, 4, 8], axis=2)",
        "CONCATENATION(const(f32[1, 1, 8]), f32[1, 4, 8], axis=1)",
    ),
)
def constant_rank(op: Op) -> Iterator[str]:
    """The classic GPU delegate reads these constants only at rank 4.

    They are the parts of a join, such as a class token, the branches of a selection, and weights
    that are unpacked. Leading axes of size one are enough.
    """
    if widens_float16(op):
        return
    for position, operand in enumerate(op.inputs):
        if op.type in opset.SELECTS:
            fits_otherwise = operand.size == 1 or (position, operand.rank) == (2, 3)
            if fits_otherwise or not position:
                continue
        if view.is_stored(operand) and operand.rank != 4:
            yield f"a constant has rank {operand.rank}, and needs 4"


@rule(
    "SIZE402",
    "constant with a batch",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        "ADD(f32[4, 2, 4, 4], const(f32[1, 2, 4, 4]))",
        "ADD(f32[4, 2, 4, 4], const(f32[4, 1, 4, 4]))",
    ),
)
def constant_batch(op: Op) -> Iterator[str]:
    """A constant operand of rank 4 must have a first axis of one on the classic GPU delegate.

    The masks of window attention have more. Merge the first axis into the second.
    """
    constant = view.sole_constant(op)
    if constant and constant.rank == 4 and constant.shape[0] != 1:
        yield f"the constant has a batch of {constant.shape[0]}"


@rule(
    "SIZE403",
    "FULLY_CONNECTED that flattens",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        "FULLY_CONNECTED(f32[1, 32], const(f32[5, 32]), None)",
        "FULLY_CONNECTED(f32[1, 2, 2, 8], const(f32[5, 32]), None)",
    ),
)
def flattening_layer(op: Op) -> Iterator[str]:
    """The classic GPU delegate multiplies only the channels by the weights. Reshape first."""
    if view.is_stored(op.weights) and view.bhwc(op.data.shape)[3] != op.weights.shape[-1]:
        yield "the input's channels are not the weights' rows"


@rule(
    "SIZE404",
    "bounds of a strided slice",
    Effect.BREAKS,
    example=Example("gpu-classic", _SLICE.format(3), _SLICE.format(9)),
)
def slice_bounds(op: Op) -> Iterator[str]:
    """The classic GPU delegate takes no negative stride, and does not clamp a slice's bounds.

    At rank 3 it also takes the first axis for the height, though it holds that axis as the batch.
    """
    begin, end, strides = (tensor.ints() for tensor in op.inputs[1:4])
    if not (begin and end and strides):
        return
    sizes, result = view.bhwc(op.data.shape), view.bhwc(op.output.shape)
    if min(strides) < 0:
        yield "a stride is negative"
        return
    skipped, lengths = 4 - len(begin), list(sizes)
    if skipped not in (0, 1):
        yield f"it has {len(begin)} bounds, and needs 3 or 4"
        return
    for axis, (start, stop, stride) in enumerate(zip(begin, end, strides, strict=True)):
        size = sizes[axis + skipped]
        start = 0 if op.options["begin_mask"] >> axis & 1 else start + size * (start < 0)
        stop = size if op.options["end_mask"] >> axis & 1 else stop + size * (stop < 0)
        lengths[axis + skipped] = int((stop - start + stride - 1) / stride)
    if tuple(lengths) != result:
        yield "it works out another shape from the bounds"


@rule(
    "SIZE405",
    "shape of the slopes",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        "PRELU(f32[1, 4, 4, 8], const(f32[8]))",
        "PRELU(f32[1, 4, 4, 8], const(f32[1]))",
    ),
)
def slope_shape(op: Op) -> Iterator[str]:
    """The classic GPU delegate needs a constant slope for each channel, or for each element."""
    slopes, image = op.inputs[1], view.bhwc(op.data.shape)[1:]
    if view.is_computed(slopes):
        yield "the slopes are computed"
    elif slopes.rank and view.is_row(slopes.shape):
        if slopes.shape[-1] != image[-1]:
            yield "there is not one slope for each channel"
    elif slopes.shape not in (image, (1, *image)):
        yield "the slopes are neither for each channel nor for each element"


@rule(
    "OP401",
    "one tensor twice",
    Effect.BREAKS,
    example=Example("gpu-classic", "x = f32[1, 8]; MUL(x, x)", "x = f32[1, 8]; SUB(x, x)"),
)
def repeated_operand(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """Of the ops that read one tensor twice, the classic GPU delegate builds ADD, MUL and joins.

    A RESHAPE to the same layout is no copy, as the delegate drops it.
    """
    operands = list(filter(view.is_computed, op.inputs))
    if op.type in ("ADD", "ADD_N", "MUL", "CONCATENATION"):
        operands = list(dict.fromkeys(operands))
    elif op.type == "PACK" and view.bhwc(op.inputs[0].shape) != view.part_shape(op):
        return  # each part gets a reshape of its own
    if len({held_as(x, delegated) for x in operands}) < len(operands):
        yield "it reads one tensor twice"


def held_as(x: Tensor, delegated: Container[Op]) -> Tensor:
    """The tensor that stands for `x`, once the ops that change nothing are dropped."""
    while (op := x.producer) and op in delegated and merging.is_identity(op):
        if merging.leaves_gpu(x, delegated) or view.is_emulated(x):
            break
        x = op.inputs[0]
    return x


def sole_sources(op: Op, delegated: Container[Op]) -> Iterator[tuple[Op, bool]]:
    """Each op before, of whose result this is the GPU's only reader; and whether others need it."""
    operands = filter(view.is_computed, op.inputs if op in delegated else ())
    for x in dict.fromkeys(held_as(each, delegated) for each in operands):
        if x.producer and x.producer in delegated and merging.sole_reader(x, delegated) is op:
            yield x.producer, merging.leaves_gpu(x, delegated)


@rule(
    "LOAD401",
    "result lost in a merged layer",
    Effect.BREAKS,
    example=Example(
        "gpu-classic",
        _LAYER.format("MUL(TILE(y, [1, 1, 1, 1]), 2.0)"),
        _LAYER.format("MUL(y, 2.0)"),
    ),
)
def lost_in_a_layer(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The classic GPU delegate merges this op with the one before, whose result it then misses.

    That result is an output, or an op on the CPU reads it. Layers merge with padding, and with a
    MUL or an ADD by a constant. Put a copy in between.
    """
    if len(set(filter(view.is_computed, op.inputs))) > 1:
        return
    for before, leaves in sole_sources(op, delegated):
        # It turns integer weights into floats first, so those merge too.
        with_integers = before.activation == "NONE" and any(
            view.is_integer_product(layer) and merging.is_affine(other)
            for layer, other in ((before, op), (op, before))
        )
        if leaves and (with_integers or merging.merges(before, op, delegated)):
            yield f"merged with the {before.type} before it, whose result leaves the GPU"


@rule(
    "OP402",
    "no kernel on OpenCL or Metal",
    Effect.BREAKS,
    example=Example("gpu-classic", "ABS(f32[1, 8])", "FLOOR(f32[1, 8])"),
)
def no_kernel(op: Op) -> Iterator[str]:
    """The classic GPU delegate accepts this op, and has a kernel for it only on OpenGL.

    Android then starts again on OpenGL, which has far fewer kernels and is slower.
    """
    yield "it is accepted, but there is no kernel for it"
