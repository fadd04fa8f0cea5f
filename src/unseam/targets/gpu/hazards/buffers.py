"""Faults in the buffers through which tensors enter and leave the GPU."""

import math
from collections.abc import Container, Iterator

from unseam.ir import DType, Op, Shape, Tensor
from unseam.ir.values import stored_source
from unseam.targets.gpu import merging, view
from unseam.targets.rule import Effect, Example, rule

LARGEST_BINDING = 128 * 2**20

_LOOKUP = "GATHER(const(i8[{}, 1](0.1), 1), i32[3])"
_CAST = "y = CAST(i32[1, 2, 2, 4], out_data_type=f32); return {}"


@rule(
    "HAZ153",
    "tensor too large for one buffer",
    Effect.HAZARD,
    example=Example("gpu", "ABS(f32[1, 2048, 1025, 4])", "ABS(f32[1, 2048, 4100, 1])"),
)
def oversized_buffer(op: Op, *, delegated: Container[Op], in_litert_lm: bool) -> Iterator[str]:
    """The GPU gives zeros if an input, an output or an embedding table is past its buffer limit.

    WebGPU and Vulkan promise 128 MiB, in which the last axis counts as a multiple of four. Some
    devices allow more, and float16 takes half the room, so try `unseam verify` on yours. A table
    can be cut into parts. Split an input or output, or give its last axis such a length.
    """
    entering = [t for t in op.inputs if _is_oversized(t) and view.is_computed(t)]
    if any(t.producer is None or t.producer not in delegated for t in entering):
        yield "an input takes over 128 MiB on the GPU"
    if any(_is_oversized(t) and merging.leaves_gpu(t, delegated) for t in op.outputs):
        yield "an output takes over 128 MiB on the GPU"
    if op.type == "EMBEDDING_LOOKUP" and _has_oversized_weights(op, in_litert_lm):
        yield "the table takes over 128 MiB on the GPU"


@rule(
    "SIZE107",
    "weights too large for one buffer",
    Effect.BREAKS,
    example=Example("gpu", _LOOKUP.format(8), _LOOKUP.format(2**23 + 8)),
)
def oversized_weights(op: Op, *, in_litert_lm: bool) -> Iterator[str]:
    """The model does not load if one op's weights are past the GPU's buffer limit.

    WebGPU and Vulkan promise 128 MiB. Some devices allow more, and float16 takes half the room. A
    quantised matrix takes a byte for each weight, and all other weights are held as floats. Cut
    them into runs of rows.
    """
    if _has_oversized_weights(op, in_litert_lm):
        yield "its weights take over 128 MiB on the GPU"


def weights_of(op: Op) -> Tensor | None:
    return op.data if op.type == "GATHER" else op.get("weights")


def _has_oversized_weights(op: Op, in_litert_lm: bool) -> bool:
    weights = weights_of(op)
    if not (weights and weights.size > LARGEST_BINDING // 16 and stored_source(weights)):
        return False
    width = 4.0
    if weights.quantization and (op.type == "EMBEDDING_LOOKUP" or view.is_integer_product(op)):
        width = weights.dtype.bits / 8 if in_litert_lm else 1
    return padded_bytes(weights.shape, width) > LARGEST_BINDING


def padded_bytes(shape: Shape, width: float) -> int:
    *places, channels = view.bhwc(shape)
    return math.ceil(math.prod(places) * math.ceil(channels / 4) * 4 * width)


def _is_oversized(tensor: Tensor) -> bool:
    """Whether it would not fit one buffer. Quantised values are held as float32."""
    if tensor.size <= LARGEST_BINDING // 32:
        return False
    width = 4 if view.is_emulated(tensor) else tensor.dtype.bits // 8
    return padded_bytes(tensor.shape, width) > LARGEST_BINDING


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
