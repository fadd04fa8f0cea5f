"""Inputs, constants and `build`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import overload

import numpy as np

from unseam.ir import Array
from unseam.webnn.arguments import number, require
from unseam.webnn.builder.activations import Activations
from unseam.webnn.builder.conversions import Conversions
from unseam.webnn.builder.indexing import Indexing
from unseam.webnn.builder.logic import Logic
from unseam.webnn.builder.normalization import Normalization
from unseam.webnn.builder.padding import Padding
from unseam.webnn.builder.pooling import Pooling
from unseam.webnn.builder.products import Products
from unseam.webnn.builder.recurrent import Recurrent
from unseam.webnn.builder.reductions import Reductions
from unseam.webnn.data import (
    Data,
    Descriptor,
    cast_number,
    describe,
    ir_type,
    is_bytes,
    numbers,
    to_array,
)
from unseam.webnn.errors import InvalidStateError, OperationError, ValidationError, reported_as
from unseam.webnn.graph import MLGraph
from unseam.webnn.nodes import Value, in_order
from unseam.webnn.operand import MLOperand
from unseam.webnn.owner import Owner
from unseam.webnn.source import Source
from unseam.webnn.tensor import MLTensor


class MLGraphBuilder(
    Activations,
    Conversions,
    Indexing,
    Logic,
    Normalization,
    Padding,
    Pooling,
    Products,
    Recurrent,
    Reductions,
):
    """Records operations, and builds one graph of them.

    Each call is validated at once. Its error names the operation, the `label` and the cause.
    """

    def __init__(self, context: Owner | None = None) -> None:
        require(isinstance(context, Owner | None), "MLGraphBuilder takes an MLContext")
        self._context = context
        self._inputs: dict[str, Value] = {}
        self._tensors: dict[Value, MLTensor] = {}
        self._has_built = False
        self._require_open()

    def input(self, name: str, shape: Sequence[int], data_type: str) -> MLOperand:
        """An operand that is given at each run, under `name`."""
        with self._call("input", name if isinstance(name, str) else ""):
            _require_name(name)
            require(name not in self._inputs, "there is already an input of this name")
            self._inputs[name] = Value(*describe(data_type, shape), name=name)
            return MLOperand(self, self._inputs[name])

    @overload
    def constant(self, data_type: str, value: float, /) -> MLOperand: ...

    @overload
    def constant(
        self,
        value: Data | MLTensor,
        shape: Sequence[int] | None = None,
        data_type: str | None = None,
    ) -> MLOperand: ...

    def constant(
        self,
        value: Data | MLTensor,
        shape: Sequence[int] | float | None = None,
        data_type: str | None = None,
    ) -> MLOperand:
        """A copy of an array or of bytes, a constant tensor, or a scalar as `("int8", 3)`.

        An array has its own shape and type unless others are given. Python's floats are float32.
        """
        with self._call("constant"):
            if isinstance(value, MLTensor):
                require(shape is None and data_type is None, "a tensor has its own shape and type")
                return MLOperand(self, self._shared(value))
            if isinstance(value, str):
                require(data_type is None, "a scalar is given as a data type and a number")
                descriptor = describe(value, ())
                scalar = cast_number(number("the value", shape), value)
                array = np.array(scalar, ir_type(value).numpy)
            else:
                descriptor, array = _copied(value, shape, data_type)
            return MLOperand(self, Value(*descriptor, constant=array))

    def build(self, outputs: Mapping[str, MLOperand]) -> MLGraph:
        """Compile all that `outputs` depend on, for the context's device. A builder builds once."""
        with self._call("build") as call:
            require(isinstance(outputs, Mapping), "outputs go in a dict by name")
            require(len(outputs) > 0, "a graph needs at least one output")
            values = {}
            for name, operand in outputs.items():
                _require_name(name)
                values[name] = call.value(f"the output {name!r}", operand)
                require(
                    values[name].producer is not None,
                    f"the output {name!r} is an input or a constant; pass it through identity",
                )
            self._require_tensors_alive(values.values())
            self._has_built = True
            with reported_as(OperationError):
                graph = MLGraph(Source.lowered(self._inputs, values))
            if self._context:
                graph._bind(self._context)
            return graph

    def _require_open(self) -> None:
        if self._has_built:
            raise InvalidStateError("the builder has already built its graph; create another")
        if self._context and self._context._lost:
            raise InvalidStateError("the context has been destroyed")

    def _require_tensors_alive(self, outputs: Iterable[Value]) -> None:
        for node in in_order(outputs) if self._tensors else ():
            for value in self._tensors.keys() & node.operands:
                self._tensors[value]._contents(self._context)

    def _shared(self, tensor: MLTensor) -> Value:
        if self._context is None:
            raise ValidationError("a builder without a context cannot take a tensor")
        data = tensor._contents(self._context)
        require(tensor.constant, "the tensor must come from create_constant_tensor")
        value = Value(*tensor._descriptor, constant=data)
        self._tensors[value] = tensor
        return value


def _require_name(name: object) -> None:
    # LiteRT keeps names as C strings in UTF-8.
    is_text = isinstance(name, str) and not any(
        c == "\0" or "\ud800" <= c <= "\udfff" for c in name
    )
    require(is_text and name != "", f"a name must be text that is not empty, not {name!r}")


def _copied(value: Data, shape: object, data_type: str | None) -> tuple[Descriptor, Array]:
    if is_bytes(value):
        require(shape is not None and data_type is not None, "bytes need a shape and a data_type")
    else:
        is_python = not hasattr(value, "dtype")
        value = numbers(value, data_type)
        if value.dtype == np.uint16 and data_type == "float16":
            value = value.view(np.float16)  # its bits, as JavaScript and pywebnn pass them
        if data_type is None:
            data_type = "float32" if is_python and value.dtype.kind == "f" else value.dtype.name
        shape = value.shape if shape is None else shape
    descriptor = describe(data_type, shape)
    return descriptor, to_array(value, descriptor, any_shape=True).copy()
