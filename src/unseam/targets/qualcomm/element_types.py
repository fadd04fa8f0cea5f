"""Element types as QNN sees them: a quantised integer is another type than a plain one."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from unseam.ir import DType, Op, Tensor
from unseam.targets.common import operands
from unseam.targets.rule import Effect, Example, rule

_QUANTISED = {
    DType.INT2: "q8",
    DType.INT4: "q8",
    DType.INT8: "q8",
    DType.UINT8: "qu8",
    DType.INT16: "q16",
    DType.UINT16: "qu16",
    DType.INT32: "q32",
    DType.UINT32: "qu32",
}
_PLAIN = {
    DType.BOOL: "bool",
    DType.FLOAT16: "f16",
    DType.FLOAT32: "f32",
    DType.FLOAT64: "f64",
    DType.INT2: "q8",
    DType.INT4: "q8",
    DType.INT8: "i8",
    DType.INT16: "i16",
    DType.INT32: "i32",
    DType.INT64: "i64",
    DType.UINT8: "u8",
    DType.UINT16: "u16",
    DType.UINT32: "u32",
    DType.UINT64: "u64",
}


def kind(tensor: Tensor) -> str | None:
    """A short name for the tensor's type in QNN, if it has one."""
    return (tensor.quantization and _QUANTISED.get(tensor.dtype)) or _PLAIN.get(tensor.dtype)


def describe(tensor: Tensor) -> str:
    return f"quantised {tensor.dtype}" if tensor.quantization else str(tensor.dtype)


@rule(
    "TYPE900",
    "type that stops the compiler",
    Effect.FAILS,
    example=Example("qualcomm", "RESHAPE(f32[2, 2], [4])", "RESHAPE(c64[2, 2], [4])"),
)
def unconvertible_type(op: Op) -> Iterator[str]:
    """The plugin describes every op's tensors to QNN first, and gives up on the model if it cannot.

    It makes no difference that the op would have stayed on the CPU. Text, complex numbers,
    resources, bfloat16 and weights that are quantised by block all have this effect.
    """
    for tensor in op.tensors:
        if tensor.dtype not in _PLAIN:
            yield f"QNN has no {tensor.dtype} type"
        elif tensor.quantization and "Blockwise" in (tensor.quantization.scheme or ""):
            yield "the plugin does not take quantisation by block"


@rule(
    "TYPE901",
    "type of the data",
    example=Example("qualcomm", "EXP(f32[1, 4])", "EXP(i8[1, 4](0.1, 0))"),
)
def data_type(op: Op, *, allowed: Collection[str]) -> Iterator[str]:
    """QNN has the op, but not for data of this type.

    Several functions exist in float but not for signed quantised data, and can be computed in float
    between two conversions. No op but CAST takes int64.
    """
    if kind(op.data) not in allowed and not _packs_without_pack(op):
        yield f"{describe(op.data)} is not supported here"


def _packs_without_pack(op: Op) -> bool:
    """The plugin packs one tensor by reshaping it, and scalars by joining them."""
    if op.type != "PACK" or (len(op.inputs) > 1 and op.inputs[0].rank):
        return False
    return kind(op.output) in ("bool", "i32", "q16", "u32")


@rule(
    "TYPE902",
    "type of an index or a setting",
    example=Example("qualcomm", "GATHER(f32[4, 2], i32[3])", "GATHER(f32[4, 2], i64[3])"),
)
def index_type(op: Op, *, inputs: Sequence[int] = (), outputs: Sequence[int] = ()) -> Iterator[str]:
    """Indexes, axes and sizes must be int32 for this op. PyTorch's are int64 by default."""
    for role, tensor in operands(op, inputs, outputs):
        if tensor.dtype is not DType.INT32:
            yield f"{role} is {tensor.dtype}, not int32"


@rule(
    "TYPE903",
    "conversion not supported",
    example=Example("qualcomm", "CAST(i32[4], out=i64[4])", "CAST(f32[4], out=i64[4])"),
)
def conversion(op: Op, *, sources: Mapping[str, Collection[str]]) -> Iterator[str]:
    """QNN does not convert between these two types. It may do so by way of int32 or float32."""
    if kind(op.inputs[0]) not in sources.get(kind(op.output) or "", ()):
        yield f"{describe(op.inputs[0])} to {describe(op.output)} is not supported"


@rule(
    "TYPE904",
    "table of another type than the result",
    on="EMBEDDING_LOOKUP",
    example=Example(
        "qualcomm",
        "EMBEDDING_LOOKUP(i32[3], const(f32[8, 4]))",
        "EMBEDDING_LOOKUP(i32[3], const(i8[8, 4](0.1)), out=f32[3, 4])",
    ),
)
def lookup_type(op: Op) -> Iterator[str]:
    """QNN copies rows and can requantise them, but it does not turn them into floats."""
    if op.output.dtype.is_float and op.data.dtype is not op.output.dtype:
        yield f"a table of {describe(op.data)} for a result of {op.output.dtype}"


@rule(
    "ATTR900",
    "fused activation",
    example=Example(
        "qualcomm",
        "ADD(f32[4], f32[4], fused_activation_function='RELU')",
        "ADD(i32[4], i32[4], fused_activation_function='RELU')",
    ),
)
def fused_activation(op: Op, *, allowed: Mapping[str, Collection[str]]) -> Iterator[str]:
    """The plugin makes the activation an op of its own, which has its own limits."""
    if op.activation in allowed and kind(op.output) not in allowed[op.activation]:
        yield f"{op.activation} is not supported for {describe(op.output)}"
    if op.activation == "TANH" and op.output.rank == 5:
        yield "TANH is not supported at rank 5"
