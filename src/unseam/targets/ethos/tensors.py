"""What Vela asks of the tensors of every op."""

from collections.abc import Collection, Iterator

from unseam.ir import ABSENT, DType, Op, Tensor, opset
from unseam.ir.opset import LAYERS
from unseam.ir.tensor import same_quantization
from unseam.targets.rule import Example, rule

_ALL_INPUTS_ARE_DATA = (opset.BINARY - {"PRELU"}) | opset.names(
    "BATCH_MATMUL CONCATENATION GATHER PACK SELECT SELECT_V2"
)
_DATA_INPUTS = {
    "ASSIGN_VARIABLE": ["value"],
    "READ_VARIABLE": [],
    "SCATTER_ND": ["indices", "data"],
}
_PLAIN_TYPES = (DType.BOOL, DType.INT32, DType.INT64)
_Q8 = "i8[1, 4](0.1, 0)"


def feature_maps(op: Op) -> list[Tensor]:
    """Vela's word for the data that an op reads and writes, as against weights and parameters."""
    if op.type in _ALL_INPUTS_ARE_DATA:
        return op.tensors
    return [*(op[name] for name in _DATA_INPUTS.get(op.type, ["data"])), *op.outputs]


@rule("TYPE801", "element type", example=Example("ethos-u55", f"RELU({_Q8})", "RELU(f32[1, 4])"))
def feature_map_type(op: Op, *, allowed: Collection[DType]) -> Iterator[str]:
    """The NPU does not compute this op in this element type.

    It has no floats at all: `fix --quantize` turns a float model into an integer one. The U55 has
    int32 only for sums, products, reshapes and transposes, and no booleans.
    """
    for tensor in feature_maps(op):
        if tensor.dtype not in allowed:
            yield f"{tensor.dtype} is not supported here"


@rule(
    "ATTR812",
    "activation in int32",
    example=Example(
        "ethos-u55", "ADD(i32[4], i32[4])", "ADD(i32[4], i32[4], fused_activation_function='RELU')"
    ),
)
def clamped_int32(op: Op) -> Iterator[str]:
    """The U55 adds and multiplies in int32, but cannot clamp the result."""
    if op.output.dtype is DType.INT32 and op.activation != "NONE":
        yield f"{op.activation} on int32"


@rule(
    "QUANT801",
    "not quantised",
    example=Example("ethos-u55", f"RESHAPE({_Q8}, [4])", "RESHAPE(i8[1, 4], [4])"),
)
def missing_quantization(op: Op) -> Iterator[str]:
    """Vela needs a scale and a zero point for 8-bit and 16-bit data, even where it only moves."""
    for tensor in feature_maps(op) + ([op.weights] if op.type in LAYERS else []):
        if tensor.dtype.is_integer and not tensor.quantization and tensor.dtype not in _PLAIN_TYPES:
            yield f"{tensor.dtype} has no scale"


@rule(
    "QUANT802",
    "per-axis quantisation",
    example=Example(
        "ethos-u55",
        f"ADD({_Q8}, const(i8[4](0.1)))",
        f"ADD({_Q8}, const(i8[4]([0.1, 0.2, 0.3, 0.4], axis=0)))",
    ),
)
def per_axis_quantization(op: Op) -> Iterator[str]:
    """Only the weights of convolutions and FULLY_CONNECTED may have a scale for each channel."""
    if any(tensor.quantization and tensor.quantization.per_axis for tensor in op.tensors):
        yield "an operand has a scale for each channel"


@rule(
    "QUANT803",
    "scales differ",
    example=Example(
        "ethos-u55", f"MAXIMUM({_Q8}, {_Q8})", f"MAXIMUM({_Q8}, i8[1, 4](0.2, 0), out={_Q8})"
    ),
)
def matching_quantization(op: Op) -> Iterator[str]:
    """MAXIMUM and MINIMUM compare stored numbers, so all three tensors need the same scale."""
    if not all(same_quantization(x.quantization, op.output.quantization) for x in op.inputs):
        yield "the inputs and the output are quantised differently"


@rule(
    "QUANT804",
    "zero point",
    example=Example("ethos-u85", "RELU(i16[1, 4](0.1, 0))", "RELU(i16[1, 4](0.1, 5))"),
)
def zero_point(op: Op, *, symmetric: Collection[DType]) -> Iterator[str]:
    """The NPU has no zero point for inputs of this type."""
    for tensor in feature_maps(op):
        checked = tensor.dtype in symmetric and (tensor in op.inputs or tensor.dtype.bits == 32)
        if checked and tensor.quantization and tensor.quantization.zero_point.any():
            yield f"{tensor.dtype} with a zero point"


@rule(
    "RANK801",
    "scalar",
    example=Example("ethos-u55", "RELU(i8[1](0.1, 0))", "RELU(i8[()](0.1, 0))"),
)
def shapeless(op: Op) -> Iterator[str]:
    """Vela takes a computed tensor of rank 0 for one whose shape is unknown."""
    inferred = op.type in opset.UNARY | opset.BINARY | {"QUANTIZE"}
    for tensor in op.inputs if inferred else op.tensors:
        if tensor is not ABSENT and not _has_shape(tensor):
            yield "a computed tensor has rank 0"


def _has_shape(tensor: Tensor) -> bool:
    return bool(tensor.rank) or tensor.is_constant or tensor.dtype is DType.RESOURCE


@rule(
    "SHAPE801",
    "dynamic shape",
    example=Example("ethos-u55", "RELU(i8[-1, 4](0.1, 0))", "RELU(i8[1, -1](0.1, 0))"),
)
def dynamic_dimension(op: Op) -> Iterator[str]:
    """Vela sets a dynamic batch to 1, and leaves an op with any other dynamic dimension."""
    if any(tensor.signature and -1 in tensor.signature[1:] for tensor in op.tensors):
        yield "a dimension other than the first is dynamic"
