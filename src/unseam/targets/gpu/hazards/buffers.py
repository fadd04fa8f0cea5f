"""Faults in the buffers through which tensors enter and leave the GPU."""

import math
from collections.abc import Container, Iterator

from unseam.ir import DType, Op, Tensor
from unseam.targets.gpu import merging, view
from unseam.targets.rule import Effect, Example, rule

_LARGEST_BINDING = 128 * 2**20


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
    table = op.inputs[1] if op.type == "EMBEDDING_LOOKUP" else None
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
