"""Ops that work on each element by itself."""

from unseam.ir.dtypes import DType, Shape
from unseam.ir.graph import Op
from unseam.ir.ops import declare
from unseam.ir.shapes import broadcast_shapes, data_shape


def _broadcast(op: Op) -> Shape:
    return broadcast_shapes(*(tensor.shape for tensor in op.inputs))


declare(
    """CEIL COS ELU EXP FLOOR GELU HARD_SWISH LEAKY_RELU LOG LOGICAL_NOT LOGISTIC ROUND RSQRT SIGN
    SIN SQRT SQUARE TANH""", "data", "UNARY", _broadcast,
)  # fmt: skip
declare("ABS NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1", "data", "UNARY SELECTIONS", _broadcast)

declare("ADD DIV MUL SUB", "left right", "BINARY ARITHMETIC", _broadcast)
declare(
    """ATAN2 BITWISE_XOR FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR POW RIGHT_SHIFT
    SQUARED_DIFFERENCE""", "left right", "BINARY", _broadcast,
)  # fmt: skip
declare(
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", "left right", "BINARY COMPARISONS",
    _broadcast, gives=DType.BOOL,
)  # fmt: skip
declare(
    "MAXIMUM MINIMUM",
    "left right",
    "BINARY SELECTIONS",
    _broadcast,
    options="MaximumMinimumOptions",
)
declare("PRELU", "left right/weights", "BINARY", _broadcast)

declare("CAST", "data", "CONVERSIONS", _broadcast, gives="out_data_type")
declare("DEQUANTIZE", "data", "CONVERSIONS", _broadcast, gives=DType.FLOAT32)
declare("QUANTIZE", "data", "CONVERSIONS", _broadcast)

declare("SELECT", "condition if_true/data if_false", "SELECTS SELECTIONS", data_shape)
declare("SELECT_V2", "condition if_true/data if_false", "SELECTS SELECTIONS", _broadcast)

declare("ADD_N DENSIFY FAKE_QUANT", shape=data_shape)
declare("STABLEHLO_DIVIDE STABLEHLO_SHIFT_LEFT STABLEHLO_REMAINDER", "left | right")
