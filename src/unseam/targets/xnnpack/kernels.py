"""The ops that XNNPACK has, the element types of each, and which operand is which."""

from collections.abc import Sequence

from unseam.ir import DType, Op, Tensor
from unseam.ir.declaration import DECLARED
from unseam.ir.opset import LAYERS, names

MAX_RANK = 6

FLOATS = frozenset({DType.FLOAT32, DType.FLOAT16})
BYTES = frozenset({DType.INT8, DType.UINT8})
SIGNED_WEIGHTS = frozenset({DType.INT8, DType.INT4, DType.INT2})

FLOAT_UNARY = names(
    """ABS CEIL COS EXP FLOOR GELU HARD_SWISH LOG NEG RELU RELU6 RELU_N1_TO_1 ROUND RSQRT SIN SQRT
    SQUARE"""
)
FLOAT_BINARY = names("DIV MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE")
ARITHMETIC = names("ADD MUL SUB")
ELEMENTWISE = FLOAT_UNARY | FLOAT_BINARY | ARITHMETIC
ELEMENTWISE |= names("DEQUANTIZE ELU LEAKY_RELU LOGISTIC QUANTIZE TANH")
REDUCTIONS = names("MEAN REDUCE_MAX REDUCE_MIN SUM")
POOLS = names("AVERAGE_POOL_2D MAX_POOL_2D")
PRODUCTS = LAYERS | names("BATCH_MATMUL")
VARIABLE_ACCESS = names("ASSIGN_VARIABLE READ_VARIABLE")

DATA_TYPES = {
    FLOAT_UNARY | FLOAT_BINARY | names("AVERAGE_POOL_2D SOFTMAX"): FLOATS,
    names("ELU"): FLOATS | {DType.INT8},
    names("MAX_POOL_2D RESIZE_BILINEAR SPACE_TO_DEPTH TRANSPOSE_CONV"): BYTES | {DType.FLOAT32},
    ARITHMETIC
    | REDUCTIONS
    | VARIABLE_ACCESS
    | names(
        """BATCH_MATMUL CONCATENATION CONV_2D DEPTH_TO_SPACE DEPTHWISE_CONV_2D DEQUANTIZE
        FULLY_CONNECTED LEAKY_RELU LOGISTIC PAD QUANTIZE RESHAPE SLICE SPLIT STRIDED_SLICE TANH
        TRANSPOSE"""
    ): FLOATS | BYTES,
}
"""What the data of each op may be. Weights, biases and indexes have their own types."""

COMPUTING = frozenset[str]().union(*DATA_TYPES)
QUANTIZED = frozenset[str]().union(*(ops for ops, types in DATA_TYPES.items() if types & BYTES))
SUPPORTED = COMPUTING | names("DENSIFY STABLEHLO_COMPOSITE VAR_HANDLE")

_DATA_INPUTS: dict[str, Sequence[int]] = dict.fromkeys(ARITHMETIC | FLOAT_BINARY, (0, 1))
_DATA_INPUTS |= {"ASSIGN_VARIABLE": (1,), "READ_VARIABLE": ()}


def data_positions(op_type: str) -> Sequence[int]:
    """The inputs that are data. Those of a CONCATENATION all have the type of its first."""
    return _DATA_INPUTS.get(op_type, (DECLARED[op_type].positions["data"],))


def data_tensors(op: Op) -> list[Tensor]:
    """The data that an op reads, then all that it writes."""
    if op.type == "CONCATENATION":
        return op.tensors
    return [*(op.inputs[position] for position in data_positions(op.type)), *op.outputs]


def is_hybrid(op: Op) -> bool:
    """Float data and integer weights: XNNPACK quantises the data as it runs."""
    x, weights = op.data, op.weights
    if op.type == "FULLY_CONNECTED":
        return x.dtype in FLOATS and weights.dtype in SIGNED_WEIGHTS
    has_kernel = op.type != "DEPTHWISE_CONV_2D"
    return has_kernel and x.dtype is DType.FLOAT32 and weights.dtype is DType.INT8
