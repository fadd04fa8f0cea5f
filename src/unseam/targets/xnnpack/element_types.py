"""Element types that depend on more than one operand."""

from collections.abc import Iterator

from unseam.ir import DType, Op
from unseam.targets.rule import Example, rule
from unseam.targets.xnnpack.kernels import BYTES, data_tensors
from unseam.targets.xnnpack.weights import unpacks_weights


@rule(
    "TYPE204",
    "mixed element types",
    example=Example(
        "xnnpack",
        "QUANTIZE(i8[4](0.1), out=i8[4](0.2))",
        "QUANTIZE(i8[4](0.1), out=u8[4](0.1, 128))",
    ),
)
def same_type(op: Op) -> Iterator[str]:
    """The op must write the element type that it reads.

    The usual case is the QUANTIZE between uint8 and int8 at either end of an int8 model. XNNPACK
    takes the same conversion as a DEQUANTIZE followed by a QUANTIZE.
    """
    first, *others = data_tensors(op)
    if op.type != "QUANTIZE" or first.dtype in BYTES:
        for tensor in others:
            if tensor.dtype is not first.dtype:
                yield f"it mixes {first.dtype} and {tensor.dtype}"


@rule(
    "TYPE205",
    "conversion only for weights",
    example=Example(
        "xnnpack", "ADD(f32[4], DEQUANTIZE(const(f16[4])))", "ADD(f32[4], DEQUANTIZE(f16[4]))"
    ),
)
def load_time_conversion(op: Op) -> Iterator[str]:
    """XNNPACK has no kernel for this conversion. It only applies it to weights, as it loads them.

    That covers DEQUANTIZE from float16, and DENSIFY of float32, float16 or int8.
    """
    source = op.data
    if not unpacks_weights(op):
        if op.type == "DENSIFY":
            yield f"sparse {source.dtype} is not supported"
        elif source.dtype in (DType.FLOAT16, DType.FLOAT32):
            yield f"{source.dtype} is widened only when it is constant"
