"""Making new ops."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from unseam.ir import opset
from unseam.ir.declaration import DECLARED
from unseam.ir.dtypes import Array, DType
from unseam.ir.graph import ABSENT, Graph, Model, Op, called_graphs
from unseam.ir.ranges import ACTIVATION_RANGES
from unseam.ir.shapes import infer_outputs, reshaped
from unseam.ir.tensor import Quantization, Tensor
from unseam.ir.values import quantize
from unseam.ir.versions import required_version

Operand: TypeAlias = Tensor | Array | Sequence[Any] | float | None
"""A tensor; a constant (Python integers become int32, floats float32); or None if left out."""

# The schema's default for these is 0, which no kernel accepts.
_USUAL_OPTIONS = {"stride_d": 1, "stride_h": 1, "stride_w": 1, "beta": 1.0, "depth_multiplier": 1}


class Builder:
    """Collects ops in order. They join a graph later, so building changes nothing that exists.

    Outputs are inferred unless `out` gives them. Helpers that only move data emit nothing when
    nothing would move.
    """

    def __init__(self) -> None:
        self.ops: list[Op] = []

    def constant(
        self, values: Any, dtype: DType | None = None, quantization: Quantization | None = None
    ) -> Tensor:
        array = np.asarray(values)
        if dtype is None and not isinstance(values, np.ndarray | np.generic):
            real = array.dtype.kind == "f" and array.size > 0
            dtype = DType.BOOL if array.dtype == bool else DType.FLOAT32 if real else DType.INT32
        return Tensor.constant(array, dtype, quantization)

    def constant_like(self, tensor: Tensor, real: Any) -> Tensor:
        """A constant that means `real`, in the type and quantisation of `tensor`."""
        if tensor.quantization:
            real = quantize(np.asarray(real), tensor.dtype, tensor.quantization)
        return self.constant(real, tensor.dtype, tensor.quantization)

    def multi(
        self, op_type: str, *inputs: Operand, out: Sequence[Tensor] | None = None, **options: Any
    ) -> list[Tensor]:
        """Add an op with any number of outputs."""
        defaults = opset.default_options(DECLARED[op_type].options_table)
        if unknown := options.keys() - defaults.keys():
            raise ValueError(f"{op_type} has no option {min(unknown)}")
        usual = {name: _USUAL_OPTIONS.get(name, value) for name, value in defaults.items()}
        op = Op(op_type, tuple(map(self._tensor, inputs)), (), usual | options)
        op.outputs = tuple(infer_outputs(op) if out is None else out)
        op.version = required_version(op)
        return self.add(op)

    def op(
        self, op_type: str, *inputs: Operand, out: Tensor | None = None, **options: Any
    ) -> Tensor:
        """Add an op with one output."""
        return self.multi(op_type, *inputs, out=None if out is None else [out], **options)[0]

    def add(self, op: Op) -> list[Tensor]:
        """Add an op that is already made."""
        for tensor in op.outputs:
            tensor.producer = op
        self.ops.append(op)
        return list(op.outputs)

    def again(self, op: Op, *inputs: Operand, **options: Any) -> Tensor:
        """`op` on other inputs or options. The output keeps its type and quantisation."""
        return self.again_multi(op, *inputs, **options)[0]

    def again_multi(self, op: Op, *inputs: Operand, **options: Any) -> list[Tensor]:
        results = self.multi(op.type, *inputs, **(op.options | options))
        for new, old in zip(results, op.outputs, strict=True):
            new.dtype, new.quantization = old.dtype, old.quantization
        self.ops[-1].version = required_version(self.ops[-1])
        return results

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        shape = tuple(shape)
        if -1 in shape:
            shape = reshaped(x.shape, shape)
        if len(shape) == x.rank and shape == x.shape:
            return x
        if _is_plain_constant(x):
            return Tensor("", x.dtype, shape, x.quantization, buffer=x.buffer)
        return self.op("RESHAPE", x, shape)

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        moved = [axis for axis in permutation if x.shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(x, [x.shape[axis] for axis in permutation])
        return self.op("TRANSPOSE", x, list(permutation))

    def slice(self, x: Tensor, begin: Sequence[int], size: Sequence[int]) -> Tensor:
        return x if tuple(size) == x.shape else self.op("SLICE", x, list(begin), list(size))

    def narrow(self, x: Tensor, axis: int, start: int, length: int) -> Tensor:
        """`length` elements from `start` along one axis."""
        begin, size = [0] * x.rank, list(x.shape)
        begin[axis], size[axis] = start, length
        return self.slice(x, begin, size)

    def strided(self, x: Tensor, spans: Sequence[range | None]) -> Tensor:
        """The elements in one ascending range per axis. None takes them all."""
        begin = [0 if span is None else span.start for span in spans]
        strides = [span.step if span and len(span) > 1 else 1 for span in spans]
        axes = list(zip(spans, x.shape, strict=True))
        if set(strides) <= {1}:
            return self.slice(x, begin, [n if span is None else len(span) for span, n in axes])
        end = [n if span is None else span[-1] + 1 for span, n in axes]
        return self.op("STRIDED_SLICE", x, begin, end, strides)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        return self.op("CONCATENATION", *parts, axis=axis % parts[0].rank)

    def pad(self, x: Tensor, pads: Sequence[Sequence[int]]) -> Tensor:
        """Zeros before and after each axis."""
        return self.op("PAD", x, [list(pair) for pair in pads]) if np.any(pads) else x

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        if x.dtype is dtype:
            return x
        return self.op("CAST", x, in_data_type=x.dtype, out_data_type=dtype)

    def dequantize(self, x: Tensor) -> Tensor:
        """`x` as real numbers, if it is quantised."""
        return self.op("DEQUANTIZE", x) if x.quantization else x

    def quantize(self, x: Tensor, like: Tensor) -> Tensor:
        """`x` in the type and quantisation of `like`, if that is quantised."""
        return self.op("QUANTIZE", x, out=like.like(x.shape)) if like.quantization else x

    def activate(self, x: Tensor, activation: str) -> Tensor:
        """A fused activation as an op of its own."""
        if activation == "NONE":
            return x
        if x.dtype.is_float or x.quantization:
            return self.op(activation, x)
        low, high = ACTIVATION_RANGES.get(activation, ACTIVATION_RANGES["NONE"])
        for op_type, limit in (("MAXIMUM", low), ("MINIMUM", high)):
            if math.isfinite(limit):
                x = self.op(op_type, x, self.constant(limit, x.dtype))
        return x

    def graph(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], name: str = "") -> Graph:
        """Everything built so far as a graph, with a name for each tensor that lacks one."""
        graph = Graph(inputs, outputs, self.ops, name)
        for number, tensor in enumerate(graph.tensors()):
            tensor.name = tensor.name or f"t{number}"
        return graph

    def model(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Model:
        return Model(called_graphs([self.graph(inputs, outputs, "main")]))

    def _tensor(self, operand: Operand) -> Tensor:
        if operand is None:
            return ABSENT
        return operand if isinstance(operand, Tensor) else self.constant(operand)


def _is_plain_constant(x: Tensor) -> bool:
    simple = x.quantization is None or x.quantization.per_tensor
    return x.is_constant and simple and not (x.sparsity or x.external)
