"""Operations that change the data type."""

from __future__ import annotations

from unseam.ir import Shape
from unseam.webnn.arguments import choice, require, require_shape
from unseam.webnn.builder.call import Recorder
from unseam.webnn.data import STANDARD_TYPES
from unseam.webnn.nodes import Node, Value
from unseam.webnn.operand import MLOperand


class Conversions(Recorder):
    """`scale` and `zero_point` share a shape. Each of its sizes divides the input's, and each of
    its elements serves one block of the input. As in pywebnn, one element may have any rank.
    """

    def cast(self, input: MLOperand, data_type: str, *, label: str = "") -> MLOperand:
        """Convert to another type. Floats become integers by rounding towards zero."""
        with self._call("cast", label) as call:
            x = call.operand("input", input)
            data_type = choice("data_type", str(data_type), *STANDARD_TYPES)
            return call.result([x], x.shape, data_type, data_type=data_type)

    def quantize_linear(
        self, input: MLOperand, scale: MLOperand, zero_point: MLOperand, *, label: str = ""
    ) -> MLOperand:
        """round_even(input / scale) + zero_point, clamped to the type of `zero_point`."""
        with self._call("quantizeLinear", label) as call:
            x = call.operand("input", input)
            step = call.operand("scale", scale, like=x)
            zero = call.operand("zero_point", zero_point)
            return call.result([x, *_per_block(x, step, zero)], x.shape, zero.data_type)

    def dequantize_linear(
        self, input: MLOperand, scale: MLOperand, zero_point: MLOperand, *, label: str = ""
    ) -> MLOperand:
        """(input - zero_point) * scale, in the type of `scale`."""
        with self._call("dequantizeLinear", label) as call:
            x = call.operand("input", input)
            step = call.operand("scale", scale)
            zero = call.operand("zero_point", zero_point, like=x)
            return call.result([x, *_per_block(x, step, zero)], x.shape, step.data_type)


def _per_block(x: Value, scale: Value, zero_point: Value) -> tuple[Value, Value]:
    require_shape("zero_point", zero_point, scale.shape)
    rank = len(x.shape)
    if len(scale.shape) < rank and set(scale.shape) <= {1}:
        return _reshaped(scale, (1,) * rank), _reshaped(zero_point, (1,) * rank)
    require(len(scale.shape) == rank, f"scale must have rank {rank}, not {len(scale.shape)}")
    require(
        all(size % blocks == 0 for size, blocks in zip(x.shape, scale.shape, strict=True)),
        f"the shape of scale, {list(scale.shape)}, does not divide the input's, {list(x.shape)}",
    )
    return scale, zero_point


def _reshaped(value: Value, shape: Shape) -> Value:
    if value.constant is not None:
        return Value(value.data_type, shape, constant=value.constant.reshape(shape))
    node = Node("reshape", (value,), {"new_shape": shape})
    node.outputs = (Value(value.data_type, shape, producer=node),)
    return node.outputs[0]
