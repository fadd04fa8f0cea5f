"""An op's operands as the GPU accelerator sees them."""

from unseam.ir import ABSENT, DType, Op, Shape, Tensor
from unseam.targets.common import float16_source


def inputs(op: Op) -> list[Tensor]:
    """The inputs, with float16 weights in place of the DEQUANTIZE that widens them."""
    return [float16_source(tensor) for tensor in op.inputs]


def is_stored(tensor: Tensor) -> bool:
    return float16_source(tensor).is_constant


def is_computed(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor is not ABSENT and not is_stored(tensor)


def widens_float16(op: Op) -> bool:
    """Whether this is a DEQUANTIZE of float16 weights, which never runs on the GPU."""
    return (
        op.type == "DEQUANTIZE" and op.inputs[0].dtype is DType.FLOAT16 and op.inputs[0].is_constant
    )


def bhwc(shape: Shape) -> Shape:
    """The GPU's batch, height, width and channels. The first axis is always the batch."""
    return (*shape[:1], *[1] * (4 - len(shape)), *shape[1:])


def right_aligned(shape: Shape) -> Shape:
    """The rank-4 shape that broadcasting means."""
    return (*[1] * (4 - len(shape)), *shape)


def is_row(shape: Shape) -> bool:
    """Whether only the last axis can be longer than one."""
    return all(size == 1 for size in shape[:-1])
