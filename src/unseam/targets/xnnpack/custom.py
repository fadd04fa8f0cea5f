"""The custom ops and the one composite that XNNPACK knows: MediaPipe's layers, and attention."""

import struct
from collections.abc import Container, Iterator

from unseam.ir import DType, Op, Tensor
from unseam.targets.rule import Effect, Example, rule
from unseam.targets.xnnpack.attention import ATTENTION, example, is_attention
from unseam.targets.xnnpack.kernels import SUPPORTED
from unseam.targets.xnnpack.options import transposed_window_problems
from unseam.targets.xnnpack.weights import is_known_at_load

_UPSAMPLE, _POOL, _UNPOOL = "Convolution2DTransposeBias", "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
KNOWN = frozenset({ATTENTION, _UPSAMPLE, _POOL, _UNPOOL})

_OPERAND_COUNTS = {_UPSAMPLE: (3, 1), _POOL: (1, 2), _UNPOOL: (2, 1)}
_PADDINGS = {1: "SAME", 2: "VALID"}
_OPTIONS = struct.Struct("<5i")  # padding, then width and height of the stride and of the window


def _upsampling(bias: str) -> str:
    same_padding_and_unit_strides = struct.pack("<3i", 1, 1, 1)
    return (
        f"CUSTOM(f32[1, 2, 2, 4], const(f32[2, 1, 1, 4]), {bias}, out=f32[1, 2, 2, 2],\n"
        f"    code={_UPSAMPLE!r}, options={same_padding_and_unit_strides!r})"
    )


@rule(
    "OP201",
    "composite not supported",
    example=Example("xnnpack", example(), example(name="odml.other")),
)
def unknown_composite(op: Op, *, in_litert_lm: bool) -> Iterator[str]:
    """The only composite that XNNPACK runs as one op is scaled dot-product attention.

    Any other is a call to its decomposition. XNNPACK can take the ops in there, but the call still
    splits the calling graph. Inlining the decomposition removes the split. LiteRT-LM does that by
    itself, as it loads the model.
    """
    inside = (each.type for body in op.subgraphs for each in body.ops)
    if not (is_attention(op) or (in_litert_lm and SUPPORTED.issuperset(inside))):
        yield f"the delegate has no kernel for {op.options['name']}"


@rule(
    "CUSTOM201",
    "operands of a known custom op",
    example=Example("xnnpack", example(), example(value_size=2)),
)
def known_custom(op: Op) -> Iterator[str]:
    """XNNPACK knows this custom op or composite by name, but not with these operands or options.

    All of them work on float32. Attention needs one head size for queries, keys and values, and a
    mask as long as the keys. MediaPipe's pools need a stride equal to their window.
    """
    if is_attention(op):
        yield from _attention(op)
    elif op.label in _OPERAND_COUNTS:
        yield from _mediapipe_layer(op)


@rule(
    "CUSTOM202",
    "custom op that only XNNPACK has",
    Effect.FAILS,
    example=Example("xnnpack", _upsampling("const(f32[2])"), _upsampling("f32[2]")),
)
def no_fallback(op: Op, *, delegated: Container[Op]) -> Iterator[str]:
    """Stock LiteRT has no kernel for this op but XNNPACK's, so a refusal stops the model loading.

    Remove the cause of the refusal, or register a CPU kernel, as MediaPipe does.
    """
    refused = op.label in _OPERAND_COUNTS and any(_mediapipe_layer(op))
    if refused or (op.label in KNOWN and op not in delegated):
        yield "stock LiteRT has no other kernel for this custom op"


def _float32_only(*tensors: Tensor) -> Iterator[str]:
    for tensor in tensors:
        if tensor.dtype is not DType.FLOAT32:
            yield f"{tensor.dtype} is not supported here"


def _attention(op: Op) -> Iterator[str]:
    yield from _float32_only(*op.inputs[:4], op.output)
    query, key, value = op.inputs[:3]
    for tensor in key, value:
        if tensor.shape[-1] != query.shape[-1]:
            yield f"heads of {query.shape[-1]} and of {tensor.shape[-1]}"
        if (mask := op.optional(3)) and mask.shape[-1] != tensor.shape[1]:
            yield f"a mask of {mask.shape[-1]} for {tensor.shape[1]} keys"


def _mediapipe_layer(op: Op) -> Iterator[str]:
    if (len(op.inputs), len(op.outputs)) != _OPERAND_COUNTS[op.label]:
        yield f"{len(op.inputs)} inputs and {len(op.outputs)} outputs"
        return
    x, y = op.inputs[0], op.output
    yield from _float32_only(x, y)
    if x.rank != 4 or y.rank != 4:
        yield "its input and output must have rank 4"
        return
    stored = bytes(op.custom_options.data or b"") if op.custom_options else b""
    padding, across, down, *window = _OPTIONS.unpack_from(stored.ljust(_OPTIONS.size, b"\0"))
    if padding not in _PADDINGS or min(across, down) < 1:
        yield "its options give no padding or no stride"
    elif op.label == _UPSAMPLE:
        yield from _float32_only(*op.inputs[1:])
        if not all(map(is_known_at_load, op.inputs[1:])):
            yield "the weights and bias must be constant"
        sizes = x.shape, op.inputs[1].shape, y.shape
        yield from transposed_window_problems(_PADDINGS[padding], sizes, (down, across))
    elif window != [across, down]:
        yield "its stride differs from its window"
