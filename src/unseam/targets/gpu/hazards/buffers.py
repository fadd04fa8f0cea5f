"""Faults in the buffers through which tensors enter and leave the GPU."""

import math
from collections.abc import Container, Iterator

from unseam.ir import DType, Op, Tensor
from unseam.targets.gpu import merging, view
from unseam.targets.rule import Effect, Example, rule

_LARGEST_BINDING = 128 * 2**20
_CAST = "y = CAST(i32[1, 2, 2, 4], out_data_type=f32); return {}"


@rule(
    "HAZ153",
    "tensor too large for one buffer",
    Effect.HAZARD,
    example=Example("gpu", "ABS(f32[1, 2048, 1025, 4])", "ABS(f32[1, 2048, 4100, 1])"),
)
def oversized_buffer(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """The GPU gives zeros if an input, an output or an embedding table is past its buffer limit.

    WebGPU and Vulkan promise 128 MiB, in which the last axis counts as a multiple of four. Some
    devices allow more, and float16 takes half the room, so try `unseam verify` on yours. No rewrite
    cures this. Split the tensor, or give it a last axis that is a multiple of four.
    """
    entering = [t for t in op.inputs if _is_oversized(t) and view.is_computed(t)]
    if any(t.producer is None or t.producer not in delegated for t in entering):
        yield "an input takes over 128 MiB on the GPU"
    if any(_is_oversized(t) and merging.leaves_gpu(t, delegated) for t in op.outputs):
        yield "an output takes over 128 MiB on the GPU"
    table = op.data if op.type == "EMBEDDING_LOOKUP" else None
    if table and table.dtype is DType.FLOAT32 and _is_oversized(table):
        yield "the table takes over 128 MiB on the GPU"


def _is_oversized(tensor: Tensor) -> bool:
    """Whether it would not fit one buffer. Quantised values are held as float32."""
    if tensor.size <= _LARGEST_BINDING // 32:
        return False
    *places, channels = view.bhwc(tensor.shape)
    width = 4 if view.is_emulated(tensor) else tensor.dtype.bits // 8
    return math.prod(places) * math.ceil(channels / 4) * 4 * width > _LARGEST_BINDING


@rule(
    "HAZ154",
    "output listed twice",
    Effect.HAZARD,
    example=Example(
        "gpu",
        "y = TANH(f32[1, 8]); return y, RESHAPE(y, [1, 8])",
        "y = TANH(f32[1, 8]); return y, y",
    ),
)
def repeated_output(op: Op) -> Iterator[str]:
    """When a model gives one tensor as two of its outputs, the GPU writes only the last of them.

    The others hold zeros. Hand out a copy instead, made by a RESHAPE to the same shape.
    """
    if op.graph and any(op.graph.outputs.count(tensor) > 1 for tensor in op.outputs):
        yield "only the last of the outputs that it stands for is written"


@rule(
    "HALF102",
    "cast that is both read and handed out",
    Effect.HAZARD,
    example=Example("gpu", _CAST.format("TANH(y)"), _CAST.format("TANH(y), y"), ([1, 2, -3],)),
)
def shared_cast(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """In float16, a CAST to float gives zeros if its result leaves the GPU and is read there too.

    Put an op that changes nothing after it, such as a SUB of zero.
    """
    y = op.output
    is_read = any(reader in delegated for reader in y.consumers)
    if y.dtype is DType.FLOAT32 and is_read and merging.leaves_gpu(y, delegated):
        yield "its result is zero in float16"


@rule(
    "HALF103",
    "bits of a float",
    Effect.HAZARD,
    example=Example(
        "gpu", "BITCAST(i32[1, 4], out=u32[1, 4])", "BITCAST(f32[1, 4], out=i32[1, 4])", ([1.1, 3],)
    ),
)
def float_bits(op: Op) -> Iterator[str]:
    """In float16 a float32 has lost most of its bits by the time that a BITCAST reads them.

    The op has to stay on the CPU.
    """
    if (op.inputs[0].dtype is DType.FLOAT32) != (op.output.dtype is DType.FLOAT32):
        yield "float16 does not hold the bits of a float32"
