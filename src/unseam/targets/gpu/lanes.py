"""What the unused places hold, where the GPU stores a last axis in groups of four.

They start as zeros, and elementwise ops compute on them as on any other element.
"""

from collections.abc import Callable

import numpy as np

from unseam.ir import Op, Tensor, opset
from unseam.ir.values import real_value
from unseam.targets.gpu import merging, view
from unseam.targets.gpu.kinds import BINARY, PADS, RESIZES, UNARY

_DEPTH = 5
_FORMULAS: dict[str, Callable[..., float]] = {
    "ABS": np.abs,
    "ADD": np.add,
    "DIV": np.divide,
    "EXP": np.exp,
    "LOG": np.log,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "MAXIMUM": np.fmax,
    "MINIMUM": np.fmin,
    "MUL": np.multiply,
    "NEG": np.negative,
    "RELU": lambda x: np.fmax(x, 0),
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "SUB": np.subtract,
}
_CARRY_GROUPS = (PADS | RESIZES) | opset.names(
    "AVERAGE_POOL_2D CONCATENATION DEPTHWISE_CONV_2D MEAN SLICE SUM TRANSPOSE"
)
_UNKNOWN = UNARY | BINARY | opset.names("CAST MAX_POOL_2D SELECT SELECT_V2 SOFTMAX")
_SOME_NUMBER = 1.0  # stands for a finite value that depends on the data


def filler(tensor: Tensor, depth: int = _DEPTH) -> float:
    """The value in the unused places, as far as the few ops before `tensor` show."""
    op = tensor.producer
    if op is None or view.is_stored(tensor):
        return 0.0
    if not depth or view.is_emulated(tensor):
        return _SOME_NUMBER
    if merging.is_identity(op) or _carries_groups(op):
        return filler(op.inputs[0], depth - 1)
    if op.type not in _FORMULAS or len(op.inputs) != 1 + (op.type in BINARY):
        return _SOME_NUMBER if op.type in _UNKNOWN else 0.0
    with np.errstate(all="ignore"):
        value = _FORMULAS[op.type](*(_operand(op, each, depth - 1) for each in op.inputs))
    return float(value if op.activation == "NONE" else np.fmax(value, 0))


def _carries_groups(op: Op) -> bool:
    """Whether the op leaves the last axis alone, and so handles each group as a whole."""
    if op.type not in _CARRY_GROUPS or op.inputs[0].shape[-1:] != op.output.shape[-1:]:
        return False
    return op.type != "TRANSPOSE" or (op.inputs[1].ints() or [])[-1:] == [op.output.rank - 1]


def _operand(op: Op, tensor: Tensor, depth: int) -> np.float64:
    """A single number, or a single channel, is repeated over the unused places too."""
    if tensor.size == 1 and (value := real_value(tensor)) is not None:
        return np.float64(value.item())
    repeated = tensor.shape[-1:] != op.output.shape[-1:]
    return np.float64(_SOME_NUMBER if repeated else filler(tensor, depth))
