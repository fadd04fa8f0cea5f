"""Rules on element types, quantisation and constness that cut across op types."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from unseam.ir import DType, Op
from unseam.targets.common import operands, widens_float16
from unseam.targets.gpu.view import is_computed, is_stored
from unseam.targets.prepare import known_at_load
from unseam.targets.rule import Effect, Example, rule


@rule(
    "TYPE101",
    "element type of a computed tensor",
    example=Example("gpu", "ADD(i32[4], i32[4])", "ADD(i64[4], i64[4])"),
)
def computed_type(op: Op, *, reads: Collection[DType], writes: Collection[DType]) -> Iterator[str]:
    """The GPU cannot hold this element type in a tensor that this op reads or writes at run time.

    It has no 64-bit types at all, and takes integers and booleans only in some ops. Indexes from
    PyTorch are int64 and nearly always fit int32.
    """
    for tensors, allowed in ((op.inputs, reads), (op.outputs, writes)):
        for tensor in tensors:
            if tensor.dtype not in allowed and not known_at_load(tensor):
                yield f"{tensor.dtype} is not supported here"


@rule(
    "QUANT101",
    "quantised per axis",
    example=Example(
        "gpu",
        "DEQUANTIZE(i8[1, 2](0.1))",
        "DEQUANTIZE(i8[1, 2]([0.1, 0.2], axis=1))",
    ),
)
def per_axis(op: Op, *, weights: Collection[int] = ()) -> Iterator[str]:
    """The GPU takes one scale per channel only for stored weights. Other tensors get a single one.

    Constants can be dequantised ahead of time.
    """
    for position, tensor in enumerate(op.inputs + op.outputs):
        if tensor.quantization and tensor.quantization.per_axis:
            unchecked = op.type == "FULLY_CONNECTED" and position == 1
            # With a computed bias, CONV_2D takes its weights for the second computed input.
            stored = tensor.is_constant and not (op.type == "CONV_2D" and is_computed(op.bias))
            exempt = unchecked or (position in weights and stored)
            if tensor.dtype in (DType.INT8, DType.UINT8) and not exempt:
                yield f"{len(tensor.quantization.scale)} scales, limit 1"


@rule(
    "QUANT102",
    "no quantisation parameters",
    example=Example("gpu", "DEQUANTIZE(i8[1, 4](0.1))", "DEQUANTIZE(f16[1, 4])"),
)
def unquantised_conversion(op: Op) -> Iterator[str]:
    """The GPU runs DEQUANTIZE on a computed tensor only if that has a scale.

    Float16 weights that pass through DENSIFY first count as computed. Fold the DENSIFY, or use a
    CAST for a float16 input.
    """
    if is_computed(op.inputs[0]) and not op.inputs[0].quantization:
        yield f"the computed {op.inputs[0].dtype} input has no scale"


@rule(
    "RANK101",
    "rank too low",
    example=Example(
        "gpu",
        "PAD(f32[1, 1, 3, 4], [[0, 0], [0, 0], [1, 1], [0, 0]])",
        "PAD(f32[3, 4], [[1, 1], [0, 0]])",
    ),
)
def min_rank(op: Op, *, limit: int, inputs: Sequence[int]) -> Iterator[str]:
    """The GPU has this op only for tensors with more dimensions.

    Adding axes of size one changes nothing, and a RESHAPE is cheap.
    """
    for _, tensor in operands(op, inputs):
        if tensor.rank < limit:
            yield f"rank {tensor.rank}, at least {limit} needed"


@rule(
    "RANK102",
    "dequantised constant of low rank",
    example=Example(
        "gpu",
        "ADD(f32[1, 1, 1, 4], DEQUANTIZE(const(i8[1, 1, 1, 4](0.1))))",
        "ADD(f32[1, 1, 1, 4], DEQUANTIZE(const(i8[4](0.1))))",
    ),
)
def dequantised_vector(op: Op) -> Iterator[str]:
    """The GPU does not dequantise a stored vector or scalar.

    Storing it as float costs a few bytes.
    """
    if op.inputs[0].is_constant and op.inputs[0].rank < 2 and not widens_float16(op):
        yield f"a constant of rank {op.inputs[0].rank}, at least 2 needed"


@rule(
    "CONST101",
    "operand is constant",
    example=Example(
        "gpu",
        "BATCH_MATMUL(f32[1, 2, 4], f32[1, 4, 3])",
        "BATCH_MATMUL(const(f32[1, 2, 4]), f32[1, 4, 3])",
    ),
)
def computed_operand(op: Op, *, inputs: Mapping[int, str]) -> Iterator[str]:
    """The GPU needs this operand to be computed at run time, but it is a constant.

    If all the op's inputs are constant, it can be folded. A constant left-hand side of a matrix
    product can change places with the right-hand side.
    """
    for position, role in inputs.items():
        if (tensor := op.optional(position)) and tensor.size and is_stored(tensor):
            yield f"the {role} must not be constant"


@rule(
    "CONST102",
    "constant operand crashes the delegate",
    Effect.BREAKS,
    example=Example("gpu", "UNPACK(f32[2, 4], num=2)", "UNPACK(const(f32[2, 4]), num=2)"),
)
def fatal_constant(op: Op, *, inputs: Mapping[int, str]) -> Iterator[str]:
    """The delegate accepts a constant here, and then aborts the process as it builds the op.

    If all the op's inputs are constant, it can be folded.
    """
    for position, role in inputs.items():
        if (tensor := op.optional(position)) and is_stored(tensor):
            yield f"a constant {role} aborts the process"


@rule(
    "CONST103",
    "too few or too many constants",
    example=Example("gpu", "GATHER(f32[3, 4], [1, 0])", "GATHER(const(f32[3, 4]), [1, 0])"),
)
def computed_count(op: Op, *, least: int = 1, most: int = 2) -> Iterator[str]:
    """The GPU limits how many of this op's inputs are computed at run time.

    An op whose inputs are all constant can be folded, and a computed bias can become an ADD.
    """
    count = sum(map(is_computed, op.inputs))
    if count < least:
        yield f"{count} computed inputs, at least {least} needed"
    if count > most:
        yield f"{count} computed inputs, limit {most}"
