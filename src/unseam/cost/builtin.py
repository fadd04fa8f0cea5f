"""The work of LiteRT's own kernels. The rates here are nanoseconds on one x86-64 core with AVX2.

Some are vectorised and some step through coordinates, so the rate depends mostly on the op.
"""

import math

from unseam.cost import choices
from unseam.cost.arm import Amounts, Kind, Work
from unseam.cost.runs import loops
from unseam.cost.work import NS_PER_BYTE, RECURRENT, by_op, multiply_adds, traffic, whole_tiles
from unseam.ir import DType, Op, opset

_CALL = 250  # with the hand-over from a delegate and back
_RUN = 5
_RUNS = by_op({"GATHER PACK UNPACK": 3.2, "GATHER_ND": 13})

# Per multiply-add, for float and for quantised data.
_PRODUCTS = by_op(
    {
        "CONV_2D FULLY_CONNECTED TRANSPOSE_CONV": (0.07, 0.06),
        "CONV_3D CONV_3D_TRANSPOSE": (0.04, 0.04),
        "DEPTHWISE_CONV_2D": (0.16, 0.3),
        "BATCH_MATMUL": (0.4, 0.3),
    }
)
# For each step of each sequence, and per multiply-add.
_FLOAT_LSTM, _HYBRID_LSTM, _INTEGER_RECURRENT = (600, 0.1), (600, 0.06), (1500, 0.4)
_OTHER_RECURRENT = (70, 0.2)
# Per element, beyond the memory traffic; likewise.
_ELEMENTS = by_op(
    {
        """CONCATENATION DEPTH_TO_SPACE EMBEDDING_LOOKUP EXPAND_DIMS FILL GATHER GATHER_ND PACK
        RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE
        STRIDED_SLICE TILE UNPACK ZEROS_LIKE DYNAMIC_UPDATE_SLICE BATCH_TO_SPACE_ND
        SPACE_TO_BATCH_ND""": (0, 0),
        "RELU_0_TO_1": (0.05, 6),
        "L2_NORMALIZATION": (0.7, 8),
        "LOCAL_RESPONSE_NORMALIZATION": (25, 25),
        "POW": (5.6, 5.6),
        "CAST DEQUANTIZE MAXIMUM MINIMUM PAD PADV2": (0.1, 0.1),
        "QUANTIZE": (0.1, 0.9),
        "CEIL FLOOR HARD_SWISH LEAKY_RELU NEG PRELU RELU RELU6 RELU_N1_TO_1 ROUND": (0.05, 4.5),
        "ADD MUL EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL": (0.03, 2),
        "SUB SQUARED_DIFFERENCE": (0.03, 9),
        "DIV": (0.15, 44),
        "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D": (0.25, 0.4),
        "ADD_N CUMSUM REDUCE_MAX REDUCE_MIN SELECT SELECT_V2 SIGN SUM TRANSPOSE": (0.3, 0.5),
        "MEAN RESIZE_BILINEAR": (0.15, 6),
        "ELU GELU LOGISTIC TANH": (1, 0.4),
        "LOG_SOFTMAX SOFTMAX": (1.7, 2.5),
        "COS EXP LOG SIN": (4, 0.4),
        "ATAN2": (26, 26),
        "ABS SQRT SQUARE": (2.7, 5),
        "RSQRT": (2.8, 80),
        "MIRROR_PAD": (9, 9),
        "BROADCAST_TO": (13, 13),
    }
)
_OTHER_ELEMENTS = (1.8, 6)
_SHAPE_ONLY = opset.names("RANK SHAPE")
_TYPED_BY_INPUT = opset.COMPARISONS | opset.CONVERSIONS | opset.names("ARG_MAX ARG_MIN")
_TILE = 8  # rows and channels, in the matrix library


def work(op: Op) -> Work:
    if op.type in _SHAPE_ONLY or not op.outputs:
        return Work(_CALL, Kind("SHAPE", DType.FLOAT32), [(1,)])
    if choosing := choices.work(op):
        return choosing
    data = op.inputs[0] if op.type == "QUANTIZE" or op.type in opset.COMPARISONS else op.output
    quantised = data.dtype.is_integer and data.quantization is not None
    amounts: Amounts
    if op.type in RECURRENT:
        path, amounts, nanoseconds = _recurrent(op, quantised)
    elif op.type in _PRODUCTS:
        path, amounts = _product(op)
        nanoseconds = multiply_adds(op) * _PRODUCTS[op.type][quantised] + op.output.size
    else:
        path, amounts = loops(op)
        nanoseconds = amounts.elements * _ELEMENTS.get(op.type, _OTHER_ELEMENTS)[quantised]
        nanoseconds += amounts.runs * _RUNS.get(op.type, _RUN)
        if op.type in opset.RESHAPES and op.inputs[0].producer:
            amounts = (1,)  # the two tensors share their memory
    if _has_own_kernel(op):
        path = f"{path} special".lstrip()
    kind = Kind(op.type, (op.inputs[0] if op.type in _TYPED_BY_INPUT else data).dtype, path)
    return Work(_CALL + nanoseconds + traffic(op) * NS_PER_BYTE, kind, [amounts])


def _has_own_kernel(op: Op) -> bool:
    """On Arm, for the borders of a picture, and for a 3 by 3 filter on whole vectors."""
    if op.type in ("PAD", "PADV2"):
        return op.data.rank == 4 and op.data.shape[::3] == op.output.shape[::3]
    if op.type != "DEPTHWISE_CONV_2D" or op.weights.dtype.is_float:
        return False
    return op.weights.shape[1:3] == (3, 3) and op.data.shape[-1] % _TILE == 0


def _product(op: Op) -> tuple[str, Amounts]:
    """Each row of the input is gathered and packed, and so are the weights."""
    x, weights, y = op.data, op.inputs[1], op.output
    batches = math.prod(y.shape[:-2]) if op.type == "BATCH_MATMUL" else 1
    channels, steps = y.shape[-1], multiply_adds(op)
    rows, depth = y.size // channels // batches, steps / y.size
    tiles = batches * whole_tiles(rows, _TILE) * whole_tiles(channels, _TILE)
    rows *= batches
    sizes = rows, x.size, weights.size, y.size, tiles
    path = "hybrid" if x.dtype.is_float and not weights.dtype.is_float else ""
    return path, (1, batches, *sizes, rows * depth, steps, tiles * depth)


def _recurrent(op: Op, quantised: bool) -> tuple[str, Amounts, float]:
    is_hybrid = not quantised and op.inputs[2].quantization
    rates = _OTHER_RECURRENT
    if quantised:
        rates = _INTEGER_RECURRENT
    elif op.type.endswith("LSTM"):
        rates = _HYBRID_LSTM if is_hybrid else _FLOAT_LSTM
    x, directions = op.inputs[0], 1 + op.type.startswith("BIDIRECTIONAL")
    steps = directions * (x.size // x.shape[-1])
    amounts = 1, steps, directions * op.output.size, multiply_adds(op)
    return "hybrid" if is_hybrid else "", amounts, steps * rates[0] + amounts[-1] * rates[1]
