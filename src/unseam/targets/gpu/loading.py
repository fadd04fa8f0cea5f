"""Graphs that CompiledModel or its GPU accelerator cannot load."""

from collections.abc import Container, Iterator

from unseam.ir import DType, Op
from unseam.targets.gpu import merging, view
from unseam.targets.gpu.kinds import BINARY
from unseam.targets.rule import Effect, Example, rule

_FEW_ROWS = 8  # up to here the GPU uses another kernel, which loads and is wrong
_LOOKUP = "EMBEDDING_LOOKUP(i32[3], const(i4[2, 64]({})), out=f32[3, 64])"


@rule(
    "SIZE103",
    "empty tensor",
    Effect.BREAKS,
    example=Example("gpu", "RELU(f32[2, 1, 4])", "RELU(f32[2, 0, 4])"),
)
def empty_tensor(op: Op) -> Iterator[str]:
    """The delegate accepts a tensor with no elements, and then fails to allocate it.

    An empty input of a CONCATENATION can be left out.
    """
    data = op.inputs if op.type == "CONCATENATION" else op.inputs[:1]
    if any(0 in tensor.shape for tensor in data + op.outputs):
        yield "a tensor has no elements"


@rule(
    "RANK105",
    "quantised FULLY_CONNECTED changes the rank",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "FULLY_CONNECTED(f32[1, 9, 8], const(i8[4, 8](0.01)), keep_num_dims=True)",
        "FULLY_CONNECTED(f32[1, 9, 8], const(i8[4, 8](0.01)))",
    ),
)
def flattening_product(op: Op) -> Iterator[str]:
    """With quantised weights, the GPU leaves out the reshape that FULLY_CONNECTED implies.

    Its kernel then has an input with rows along the width and an output with rows along the batch,
    and does not compile. LiteRT-LM's build does. Reshape the input to a matrix first.
    """
    source, target = view.bhwc(op.data.shape), view.bhwc(op.output.shape)
    rows = source[1] * source[2]
    if view.is_integer_product(op) and source[0] == 1 < target[0] and rows > _FEW_ROWS:
        yield f"the input has rank {op.data.rank} and the output {op.output.rank}"


@rule(
    "QUANT104",
    "dequantised constant of rank 2 or 3",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "ADD(f32[1, 1, 2, 4], DEQUANTIZE(const(i8[1, 1, 2, 4](0.1))))",
        "ADD(f32[2, 4], DEQUANTIZE(const(i8[2, 4](0.1))))",
    ),
)
def dequantised_matrix(op: Op) -> Iterator[str]:
    """The GPU stores a dequantised constant in one layout and reads it in another.

    The two agree only at rank 4, or when the first axis has size one. Weight-only quantisation
    writes this form. Give the constant to its reader directly, or give it rank 4.
    """
    stored = op.inputs[0]
    if stored.is_constant and stored.quantization and stored.rank in (2, 3) and stored.shape[0] > 1:
        yield f"a constant of rank {stored.rank} with {stored.shape[0]} rows"


@rule(
    "QUANT105",
    "lookup table with a scale per block",
    Effect.BREAKS,
    example=Example("gpu", _LOOKUP.format("[0.1, 0.2]"), _LOOKUP.format("0.1, block=32")),
)
def blockwise_table(op: Op, *, in_litert_lm: bool) -> Iterator[str]:
    """The GPU reads a blockwise table only if the app shares constant tensors, and else aborts.

    LiteRT-LM does share them. For other apps, look up the integers and their scales apart.
    """
    if has_blockwise_table(op) and not in_litert_lm:
        yield "a table with a scale per block crashes the process"


def has_blockwise_table(op: Op) -> bool:
    scales = op.data.quantization if op.type == "EMBEDDING_LOOKUP" else None
    return scales is not None and scales.per_block


@rule(
    "LOAD103",
    "op unknown to CompiledModel",
    Effect.FAILS,
    example=Example("gpu", "MUL(i32[4], 2)", "STABLEHLO_SHIFT_LEFT(i32[4], i32[4], out=i32[4])"),
)
def unknown_to_compiled_model(op: Op) -> Iterator[str]:
    """CompiledModel reads the file with its own list of ops, which lacks the newest few.

    The Interpreter loads such a model. Write the op with older ones.
    """
    yield f"CompiledModel does not read {op.type}"


@rule(
    "LOAD104",
    "one tensor twice crashes the delegate",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "x = f32[1, 4, 4]; BATCH_MATMUL(x, RESHAPE(x, [1, 4, 4]), adj_y=True)",
        "x = f32[1, 4, 4]; BATCH_MATMUL(x, x, adj_y=True)",
    ),
)
def repeated_operand(op: Op) -> Iterator[str]:
    """The delegate accepts this op, and aborts when it connects the same tensor to it twice.

    Gram matrices and similarity scores meet this. Give it a copy as one of the operands, made by a
    RESHAPE to the same shape.
    """
    computed = list(filter(view.is_computed, op.inputs))
    if len(set(computed)) < len(computed) and not _reshapes_each_input(op):
        yield "reading one tensor twice aborts the process"


def _reshapes_each_input(op: Op) -> bool:
    shape = view.bhwc(op.inputs[0].shape)
    if op.type == "PACK":
        return view.part_shape(op) != shape
    return op.type == "BATCH_MATMUL" and shape[0] > 1


@rule(
    "TYPE107",
    "type of a constant crashes the delegate",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "CONCATENATION(i32[1, 4], const(i32[1, 4]), axis=1)",
        "CONCATENATION(i8[1, 4], const(i8[1, 4]), axis=1)",
    ),
)
def unreadable_constant(op: Op) -> Iterator[str]:
    """The delegate reads constants that are float, 8-bit quantised, int32 or boolean.

    It accepts others too, and then crashes. It also reads an int32 padding value as if it were
    quantised. Fold the op, or do it in int32 or float32.
    """
    constants = [tensor for tensor in view.inputs(op) if tensor.is_constant]
    if op.type == "PADV2":
        constants = [value for value in constants[-1:] if value is op["value"]]
    elif op.type in BINARY:
        constants = [tensor for tensor in constants if tensor.size > 1]
    for constant in constants:
        is_filler = op.type == "PADV2" and constant.dtype is DType.INT32
        if is_filler or not view.has_loader(constant):
            yield f"a constant of type {constant.dtype} crashes the process"


@rule(
    "ATTR105",
    "negative axis crashes the delegate",
    Effect.BREAKS,
    example=Example("gpu", "TRANSPOSE(f32[3, 4], [1, 0])", "TRANSPOSE(f32[3, 4], [-1, 0])"),
)
def negative_axis(op: Op) -> Iterator[str]:
    """For this op, the delegate does not count negative axes from the end.

    Add the rank to them.
    """
    x, axes = op.inputs[:2]
    least = x.rank - 4 if op.type == "CUMSUM" else 0
    if any(axis < least for axis in axes.ints() or ()):
        yield "a negative axis crashes the process"


@rule(
    "SIZE105",
    "too few candidates",
    Effect.BREAKS,
    example=Example("gpu", "TOPK_V2(f32[1, 4], 2)", "TOPK_V2(f32[1, 3], 2)"),
)
def short_top_k(op: Op) -> Iterator[str]:
    """TOPK_V2 on the GPU works on whole groups of four, and divides by zero if there is none.

    Pad the last axis to four with the lowest float.
    """
    if op.data.shape[-1] < 4:
        yield "a last axis shorter than 4 crashes the process"


@rule(
    "RANK106",
    "lookup table is not a matrix",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "EMBEDDING_LOOKUP(i32[3], const(f32[5, 8]))",
        "EMBEDDING_LOOKUP(i32[3], const(f32[5, 2, 4]))",
    ),
)
def table_rank(op: Op) -> Iterator[str]:
    """The delegate accepts a table of any rank, and aborts unless it is a matrix.

    Flatten its rows, and reshape the result.
    """
    if op.data.rank != 2:
        yield f"a table of rank {op.data.rank} aborts the process"


@rule(
    "RANK107",
    "condition of lower rank",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "SELECT_V2(bool[1, 3, 4], f32[1, 3, 4], 0.5)",
        "SELECT_V2(bool[3, 4], f32[1, 3, 4], 0.5)",
    ),
)
def batched_condition(op: Op) -> Iterator[str]:
    """The GPU takes the condition's first axis for a batch, which the output does not have.

    The kernel then does not compile. Attention masks meet this. Give the condition the output's
    rank.
    """
    if view.bhwc(op.output.shape)[0] == 1 < view.bhwc(op["condition"].shape)[0]:
        yield f"the condition has rank {op['condition'].rank} and the output {op.output.rank}"


@rule(
    "LOAD105",
    "slice of everything beside its source",
    Effect.BREAKS,
    example=Example(
        "gpu", "x = f32[1, 4]; ADD(x, x)", "x = f32[1, 4]; ADD(x, SLICE(x, [0, 0], [1, 4]))"
    ),
)
def dropped_slice(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The delegate drops a slice that keeps everything, and fails if an op then reads one twice.

    Remove the slice ahead of time.
    """
    if merging.is_identity(op) and not merging.leaves_gpu(op.output, delegated):
        shared = op.output.consumers.keys() & op.data.consumers.keys()
        if shared and not view.is_emulated(op.output):
            yield "an op reads both the slice and its source"


@rule(
    "SIZE106",
    "slopes for each element of a batch",
    Effect.BREAKS,
    example=Example(
        "gpu",
        "PRELU(f32[1, 2, 3, 4], const(f32[2, 3, 4]))",
        "PRELU(f32[2, 2, 3, 4], const(f32[2, 3, 4]))",
    ),
)
def batched_slopes(op: Op) -> Iterator[str]:
    """With a slope for each element of an image, the GPU's PRELU does not compile for a batch.

    Write it as `max(x, 0) + slopes * min(x, 0)`.
    """
    if not view.is_row(op.weights.shape) and view.bhwc(op.data.shape)[0] > 1:
        yield "a batch, with slopes that differ within a channel"


@rule(
    "TYPE108",
    "bytes cast to bytes",
    Effect.BREAKS,
    example=Example("gpu", "BITCAST(i32[1, 4], out=u32[1, 4])", "BITCAST(u8[1, 4], out=i8[1, 4])"),
)
def bytes_as_bytes(op: Op) -> Iterator[str]:
    """The GPU's kernel for a BITCAST from one 8-bit type to another does not compile.

    The op has to stay on the CPU.
    """
    if op.inputs[0].dtype.bits == op.output.dtype.bits == 8:
        yield "the kernel does not compile"
