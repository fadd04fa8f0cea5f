"""An op's operands as the GPU accelerator sees them."""

from unseam.ir import ABSENT, DType, Op, Shape, Tensor
from unseam.ir.values import real_value
from unseam.targets.common import float16_source
from unseam.targets.prepare import is_constant

SIGNED_WEIGHTS = (DType.INT8, DType.INT4, DType.INT2)


def inputs(op: Op) -> list[Tensor]:
    """The inputs, with float16 weights in place of the DEQUANTIZE that widens them."""
    return [float16_source(tensor) for tensor in op.inputs]


def is_stored(tensor: Tensor) -> bool:
    return is_constant(float16_source(tensor))


def is_computed(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor is not ABSENT and not is_stored(tensor)


def is_zero(tensor: Tensor) -> bool:
    value = real_value(tensor)
    return value is not None and not value.any()


def sole_constant(op: Op) -> Tensor | None:
    """The constant operand of a binary op whose other operand is computed."""
    constants = [tensor for tensor in inputs(op) if tensor.is_constant]
    return constants[0] if len(constants) == 1 else None


def reads_as_float(constant: Tensor) -> bool:
    """Whether the delegate turns this constant into floats as it loads the model."""
    if constant.dtype in (DType.INT8, DType.UINT8, DType.INT4):
        return constant.quantization is not None
    return constant.dtype in (DType.FLOAT32, DType.FLOAT16)


def has_loader(constant: Tensor) -> bool:
    """Whether the delegate can upload this constant as a tensor of its own."""
    return reads_as_float(constant) or constant.dtype in (DType.BOOL, DType.INT32)


def is_emulated(tensor: Tensor) -> bool:
    """Whether this is an 8-bit quantised tensor, which the GPU holds as rounded floats."""
    return tensor.quantization is not None and tensor.dtype in (DType.INT8, DType.UINT8)


def is_integer_product(op: Op) -> bool:
    """Whether the op runs on the kernel for quantised matrices, as 1x1 convolutions do too."""
    if op.type not in ("CONV_2D", "FULLY_CONNECTED"):
        return False
    weights = op.weights
    signed = weights.dtype in SIGNED_WEIGHTS and weights.quantization is not None
    return signed and weights.is_constant and weights.shape[1:-1] in ((), (1, 1))


def spans_channels(op: Op) -> bool:
    """Whether the axes that the op works along include the GPU's channels."""
    rank = op.inputs[0].rank
    return rank > 1 and not {-1, rank - 1}.isdisjoint(op["axis"].ints() or ())


def bhwc(shape: Shape) -> Shape:
    """The GPU's batch, height, width and channels. The first axis is always the batch."""
    return (*shape[:1], *[1] * (4 - len(shape)), *shape[1:])


def part_shape(op: Op) -> Shape:
    """One of the parts that a PACK joins or an UNPACK yields, in the whole tensor's layout."""
    shape = list((op.output if op.type == "PACK" else op.inputs[0]).shape)
    shape[op.options["axis"]] = 1
    return bhwc(tuple(shape))


def places(rank: int) -> tuple[int, ...]:
    """Which of the GPU's four axes holds each axis of a tensor."""
    return (0, *range(5 - rank, 4)) if rank else ()


def is_row(shape: Shape) -> bool:
    """Whether only the last axis can be longer than one."""
    return all(size == 1 for size in shape[:-1])
