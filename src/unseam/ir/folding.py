"""Shape and counter arithmetic in NumPy, which is far cheaper than a call into LiteRT.

Only ops whose result is the same to the bit are here.
"""

from collections.abc import Callable

import numpy as np

from unseam.ir import opset
from unseam.ir.dtypes import Array, DType
from unseam.ir.graph import Op
from unseam.ir.shapes import is_sized, output_shapes, strided_slicing
from unseam.ir.tensor import Tensor
from unseam.ir.validate import OPERAND_ERRORS

SMALL = 256
"""The most elements that a tensor of shape arithmetic is taken to have."""

_PLAIN = (DType.INT32, DType.INT64, DType.BOOL, DType.FLOAT32)
_UFUNCS: dict[str, Callable[..., Array]] = {
    "ADD": np.add,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_NOT": np.logical_not,
    "LOGICAL_OR": np.logical_or,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "NEG": np.negative,
    "NOT_EQUAL": np.not_equal,
    "SELECT_V2": np.where,
    "SUB": np.subtract,
}
_DIVISIONS = {"FLOOR_DIV": np.floor_divide, "FLOOR_MOD": np.mod}
_REDUCTIONS: dict[str, np.ufunc] = {
    "REDUCE_ALL": np.logical_and,
    "REDUCE_ANY": np.logical_or,
    "REDUCE_PROD": np.multiply,
}


def small_value(tensor: Tensor) -> Array | None:
    """The elements of a constant that could be a shape, an index or a condition."""
    plain = tensor.dtype in _PLAIN and not tensor.quantization and tensor.size <= SMALL
    return tensor.value if plain else None


def fold(op: Op) -> Tensor | None:
    """The op's only output as a constant, if it is such arithmetic on known values."""
    if len(op.outputs) != 1 or op.output.dtype not in _PLAIN or op.activation != "NONE":
        return None
    if op.type in ("SHAPE", "RANK") and is_sized(x := op.inputs[0]):
        return Tensor.constant(np.array(x.shape if op.type == "SHAPE" else x.rank), op.output.dtype)
    values = []
    for tensor in op.inputs:
        if (value := small_value(tensor)) is None:
            return None
        values.append(value)
    try:
        with np.errstate(all="raise"):
            result = compute(op, values)
            return None if result is None else Tensor.constant(np.asarray(result), op.output.dtype)
    except OPERAND_ERRORS:
        return None  # LiteRT's kernel decides what such operands mean


def short_circuit(op: Op) -> Tensor | None:
    """The operand that an AND or an OR of single values equals, where one of them is known."""
    if op.type not in ("LOGICAL_AND", "LOGICAL_OR") or len(op.inputs) != 2:
        return None
    if any(tensor.size != 1 or tensor.is_dynamic for tensor in op.tensors):
        return None
    for known, other in (op.inputs, op.inputs[::-1]):
        if (value := small_value(known)) is not None:
            if value.item() == (op.type == "LOGICAL_OR"):
                return Tensor.constant(value.reshape(op.output.shape), DType.BOOL)
            return other if other.shape == op.output.shape else None
    return None


def compute(op: Op, values: list[Array]) -> Array | None:
    if op.type in _UFUNCS:
        return _UFUNCS[op.type](*values)
    if op.type in opset.RESHAPES:
        return values[0].reshape(output_shapes(op)[0])
    if op.type in _DIVISIONS and not op.output.dtype.is_float:
        return np.asarray(_DIVISIONS[op.type](*values))
    if op.type in _REDUCTIONS and not op.output.dtype.is_float:
        reduced = _REDUCTIONS[op.type].reduce(values[0], tuple(values[1].ravel()))
        return np.reshape(reduced, output_shapes(op)[0])
    match op.type:
        case "CAST":
            return values[0].astype(op.output.dtype.numpy)
        case "CONCATENATION":
            return np.concatenate(values, op.options["axis"])
        case "PACK":
            return np.stack(values, op.options["axis"])
        case "SELECT" if values[0].shape in ((), values[1].shape):
            return np.where(values[0], values[1], values[2])
        case "GATHER" if not op.options["batch_dims"] and values[1].min(initial=0) >= 0:
            return np.take(values[0], values[1], op.options["axis"])
        case "STRIDED_SLICE":
            ranges, shape = strided_slicing(op)
            return values[0][np.ix_(*ranges)].reshape(shape)
    return None
