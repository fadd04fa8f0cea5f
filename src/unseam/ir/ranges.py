"""Proofs about the values that a tensor can hold, by interval arithmetic."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from unseam.ir import opset
from unseam.ir.dtypes import DType
from unseam.ir.graph import Op
from unseam.ir.tensor import Tensor
from unseam.ir.values import extremes, real_range

Interval: TypeAlias = tuple[float, float]


class Extent(NamedTuple):
    """The values that a tensor was seen to take, which proves nothing about other inputs."""

    low: float
    high: float
    is_sampled: bool = False  # whether the user's samples were among the inputs

    @property
    def peak(self) -> float:
        return max(-self.low, self.high)

    def times(self, factor: float) -> "Extent":
        return self._replace(low=self.low * factor, high=self.high * factor)


ACTIVATION_RANGES: dict[str, Interval] = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0, math.inf),
    "RELU6": (0, 6),
    "RELU_0_TO_1": (0, 1),
    "RELU_N1_TO_1": (-1, 1),
}
_ANYTHING = (-math.inf, math.inf)
_LAST_BIT = 2.0**-23  # of a float32, relative to its size
_ABOUT_ONE = 1 + 4 * _LAST_BIT  # XNNPACK's sine reaches 1.0000001
_FIXED: dict[str, Interval] = {
    **dict.fromkeys(("LOGISTIC", "SOFTMAX"), (0, 1)),
    **dict.fromkeys(("SIGN", "TANH"), (-1, 1)),
    **dict.fromkeys(("COS", "L2_NORMALIZATION", "SIN"), (-_ABOUT_ONE, _ABOUT_ONE)),
    **dict.fromkeys(("EXP", "RSQRT", "SQUARE", "SQUARED_DIFFERENCE"), (0, math.inf)),
}
# Each output lies between the least and the greatest element of the data operand.
_WITHIN_INPUT = opset.RESHAPES | opset.names(
    """BROADCAST_TO DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FILL GATHER GATHER_ND MAX_POOL_2D
    MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_DEPTH SPLIT
    SPLIT_V STRIDED_SLICE TILE TRANSPOSE UNPACK"""
)
# The activation of these acts inside the cell, and a projection may follow it.
_CELLS = opset.names("BIDIRECTIONAL_SEQUENCE_LSTM LSTM UNIDIRECTIONAL_SEQUENCE_LSTM")
_READ_SCALES = opset.names("ARG_MAX ARG_MIN DEQUANTIZE EMBEDDING_LOOKUP SHAPE TOPK_V2")
_CORNERS: dict[str, Callable[[float, float], float]] = {
    "ADD": lambda a, b: a + b,
    "SUB": lambda a, b: a - b,
    "MUL": lambda a, b: a * b if a and b else 0,
    "MAXIMUM": max,
    "MINIMUM": min,
}
_OP_BUDGET = 200  # keeps a proof's cost, and its recursion, independent of the graph's size


def value_range(
    tensor: Tensor,
    int32_inputs: Interval | None = None,
    rounded_to: type[np.floating] | None = None,
) -> Interval:
    """Inclusive bounds on the real values of `tensor`; those of its type if nothing is known.

    `int32_inputs` is what may be assumed of the graph's inputs of that type. Float constants are
    first `rounded_to` a narrower type, if one is given.
    """
    return _Prover(int32_inputs, rounded_to).of(tensor)


def within(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def type_range(tensor: Tensor) -> Interval:
    if tensor.dtype is DType.BOOL:
        return 0, 1
    if tensor.dtype.is_integer and tensor.quantization is None:
        return tensor.dtype.limits
    if tensor.dtype.is_integer and tensor.quantization and tensor.quantization.per_tensor:
        return real_range(tensor)
    return -math.inf, math.inf


def _hull(*intervals: Interval) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def _clamp(interval: Interval, limits: Interval) -> Interval:
    low, high = (min(max(end, limits[0]), limits[1]) for end in interval)
    return low, high


def _as_stored(interval: Interval, dtype: DType) -> Interval:
    """Rounding keeps order, so the rounded bounds hold for the rounded results."""
    if interval in (_ANYTHING, (0, math.inf)):
        return interval
    with np.errstate(over="ignore"):
        low, high = np.array(interval, np.float64).astype(dtype.numpy).tolist()
    return low, high


def _summed(interval: Interval, terms: Tensor) -> Interval:
    """Each addition can round a float past the true bound, but not past zero."""
    if not terms.dtype.is_float:
        return interval
    growth = 2 if terms.is_dynamic else 1 + min((terms.size + 2) * _LAST_BIT, 1)
    low, high = interval
    return min(low * growth, low / growth), max(high * growth, high / growth)


class _Prover:
    def __init__(self, int32_inputs: Interval | None, rounded_to: type[np.floating] | None) -> None:
        self.int32_inputs, self.rounded_to = int32_inputs, rounded_to
        self.known: dict[Tensor, Interval] = {}

    def of(self, tensor: Tensor) -> Interval:
        if tensor not in self.known:
            limits = self.known[tensor] = type_range(tensor)
            found = self._derive(tensor)
            # Integers wrap when they overflow, so a bound past the type's proves nothing.
            if found and within(found, limits):
                self.known[tensor] = found
        return self.known[tensor]

    def _derive(self, tensor: Tensor) -> Interval | None:
        op = tensor.producer
        if (op is None or op.type == "DEQUANTIZE") and (ends := extremes(tensor)) is not None:
            if self.rounded_to and ends.dtype.kind == "f":
                with np.errstate(over="ignore"):
                    ends = ends.astype(self.rounded_to)
            return ends[0].item(), ends[1].item()
        if op is None and tensor.dtype is DType.INT32 and not tensor.quantization:
            return self.int32_inputs
        if op is None or len(self.known) > _OP_BUDGET:
            return None
        if op.activation not in ACTIVATION_RANGES or op.type in _CELLS:
            return None
        if tensor.quantization:
            return self._quantised_sum(op, tensor)
        # Other ops, such as CAST, take the stored integers of a quantised operand as they are.
        is_real = op.type in _READ_SCALES or not any(x.quantization for x in op.inputs)
        found = self._result(op, tensor) if is_real else None
        if found and tensor.dtype.is_float:
            found = _as_stored(found, tensor.dtype)
        if not (found and within(found, type_range(tensor))):  # it wraps before it is clamped
            found = type_range(tensor)
        return _clamp(found, ACTIVATION_RANGES[op.activation])

    def _quantised_sum(self, op: Op, output: Tensor) -> Interval | None:
        """A sum of quantised tensors is the true one to within a step, unless it saturates."""
        scaled = all(t.quantization and t.quantization.per_tensor for t in op.tensors)
        if op.type != "ADD" or not scaled or not (found := self._result(op, output)):
            return None
        assert output.quantization
        step = float(output.quantization.scale[0])
        low, high = _clamp(found, ACTIVATION_RANGES[op.activation])
        return _clamp((low - step, high + step), type_range(output))

    def _result(self, op: Op, output: Tensor) -> Interval | None:
        if op.type in _FIXED:
            return _FIXED[op.type]
        if op.type in _WITHIN_INPUT or (op.type == "TOPK_V2" and output is op.output):
            return self.of(op.data)
        if op.type in ACTIVATION_RANGES:
            return _clamp(self.of(op.inputs[0]), ACTIVATION_RANGES[op.type])
        if op.type in _CORNERS:
            # The later operand first: along a residual stream, that is the short way to a layer.
            later = max(op.inputs, key=lambda x: x.producer.position if x.producer else 0)
            if op.type in ("ADD", "SUB", "MUL") and self.of(later) == _ANYTHING:
                return None
            corners = [
                _CORNERS[op.type](a, b) for a in self.of(op["left"]) for b in self.of(op["right"])
            ]
            return None if any(map(math.isnan, corners)) else (min(corners), max(corners))
        return self._other(op)

    def _other(self, op: Op) -> Interval | None:
        x = op.inputs[0] if op.inputs else op.output
        match op.type:
            case "CONCATENATION" | "PACK":
                return _hull(*map(self.of, op.inputs))
            case "SELECT" | "SELECT_V2":
                return _hull(*map(self.of, op.inputs[1:]))
            case "PAD" | "PADV2":
                return _hull(self.of(x), self.of(value) if (value := op.get("value")) else (0, 0))
            case "ONE_HOT":
                return _hull(self.of(op["on"]), self.of(op["off"]))
            case "ARG_MAX" | "ARG_MIN" | "TOPK_V2" | "WHERE" if not x.is_dynamic:
                axes = op["axis"].ints() if op.type.startswith("ARG") else None
                return 0, (x.shape[axes[0]] if axes else max(x.shape, default=1)) - 1
            case "SHAPE":
                return 0, DType.INT32.limits[1]
            case "CAST" | "FLOOR" | "CEIL" | "ROUND" if op.output.dtype is not DType.BOOL:
                low, high = self.of(x)
                return (math.floor(low), math.ceil(high)) if math.isfinite(high - low) else None
            case "SQRT":
                low, high = (math.sqrt(max(end, 0)) for end in self.of(x))
                return low, high
            case "NEG":
                return -self.of(x)[1], -self.of(x)[0]
            case "ABS":
                low, high = self.of(x)
                return max(low, -high, 0), max(-low, high)
            case "AVERAGE_POOL_2D" | "MEAN":
                return _summed(self.of(x), x)
            case "SUM" | "CUMSUM" if not x.is_dynamic and x.size:
                axes = op["axis"].ints() or list(range(x.rank))
                count = math.prod(x.shape[axis] for axis in axes) if x.rank else 1
                total = _hull((0, 0), (self.of(x)[0] * count, self.of(x)[1] * count))
                return _summed(total, x)
            case "FLOOR_MOD" if self.of(op["right"])[0] > 0:
                return 0, self.of(op["right"])[1] - op.output.dtype.is_integer
            case "FLOOR_DIV" | "DIV" if (divisor := self.of(op["right"]))[0] > 0:
                if math.isfinite(sum(map(abs, self.of(x) + divisor))):
                    quotients = [a / b for a in self.of(x) for b in divisor]
                    return math.floor(min(quotients)), math.ceil(max(quotients))
        return None
