"""What the fused recurrent ops are made of.

Everything is built in float at rank 4: a sequence is [1, time, batch, depth] or
[1, batch, time, depth], and one step of it keeps the time axis at size 1.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from unseam.ir import Array, Builder, DType, Op, Quantization, Shape, Tensor
from unseam.ir.loops import MAX_TRIPS
from unseam.ir.shapes import recurrent_batch, with_dim
from unseam.ir.values import real_value, stored_source
from unseam.lowering.terms import Term
from unseam.rewrites.control.budget import require_few_ops, require_little_memory
from unseam.rewrites.rewrite import need, require

State: TypeAlias = dict[Tensor, Tensor]
"""The real values that each variable holds. One that is not here holds zeros."""


class Layer:
    """Builds the pieces of one fused op."""

    def __init__(self, op: Op, b: Builder, state: State) -> None:
        x = op.inputs[0]
        require(x.rank in (2, 3) and x.size, "its input is not a batch of sequences")
        require(op.activation != "SIGN_BIT", "no op computes its activation")
        self.op, self.b, self.state = op, b, state
        self.integer = x.dtype is not DType.FLOAT32
        require(not self.integer or x.quantization, "its input is neither float nor quantised")
        self.batch = recurrent_batch(op)
        self.steps = x.size // x.shape[-1] // self.batch
        self.time_axis = 1 if op.options.get("time_major", True) else 2
        require(self.steps <= MAX_TRIPS, f"it has over {MAX_TRIPS:,} steps")

    def sequence_shape(self, depth: int, steps: int = 1) -> Shape:
        return with_dim((1, self.batch, self.batch, depth), self.time_axis, steps)

    def sequence(self, x: Tensor) -> Tensor:
        return self.b.reshape(self.b.dequantize(x), self.sequence_shape(x.shape[-1], self.steps))

    def result(self, y: Tensor, like: Tensor) -> Tensor:
        shape = (*self.op.inputs[0].shape[:-1], y.shape[-1])
        return self.b.quantize(self.b.reshape(y, shape), like)

    def read(self, variable: Tensor) -> Tensor | None:
        """The state that the op starts from; None if it is all zeros."""
        value = self.state.get(variable) if variable.is_variable else self.b.dequantize(variable)
        return value and self.b.reshape(value, self.sequence_shape(variable.size // self.batch))

    def scan(self, inputs: Tensor, step: Callable[[Tensor], Tensor], backward: bool) -> Tensor:
        times, outputs = range(self.steps), []
        for time in reversed(times) if backward else times:
            outputs.append(step(self.b.narrow(inputs, self.time_axis, time, 1)))
            require_few_ops(len(self.b.ops))
        require_little_memory(self.b.ops)
        return self.b.concat(outputs[::-1] if backward else outputs, self.time_axis)

    def matrix(self, parts: Sequence[Tensor]) -> Tensor:
        """Weights one above another, stored as compactly as they were."""
        b, sources = self.b, [stored_source(part) or part for part in parts]
        values = [value for source in sources if (value := source.value) is not None]
        if len(values) < len(parts) or len({source.dtype for source in sources}) > 1:
            floats = all(part.dtype is DType.FLOAT32 and not part.sparsity for part in parts)
            require(floats, "its weights are sparse, or quantised and not constant")
            return b.concat(parts, 0)
        if sources[0].dtype.is_float:
            stored = sources[0] if len(parts) == 1 else b.constant(np.concatenate(values))
            return stored if stored.dtype is DType.FLOAT32 else b.op("DEQUANTIZE", stored)
        scales = np.concatenate([_row_scales(source) for source in sources])
        quantization = Quantization.affine(scales[:1] if np.ptp(scales) == 0 else scales)
        stored = b.constant(np.concatenate(values).view(np.int8), DType.INT8, quantization)
        hybrid = sources[0] is parts[0] and not self.integer
        return stored if hybrid else b.dequantize(stored)

    def vector(self, parts: Sequence[Tensor | None]) -> Tensor | None:
        """Biases or other coefficients end to end; None if they are left out."""
        values = [coefficients(part) for part in parts if part]
        return self.b.constant(np.concatenate(values), DType.FLOAT32) if values else None

    def product(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
        asymmetric = bool(weights.quantization and self.op.options["asymmetric_quantize_inputs"])
        options = {"keep_num_dims": True, "asymmetric_quantize_inputs": asymmetric}
        out = x.like(with_dim(x.shape, -1, weights.shape[0]))
        return self.b.op("FULLY_CONNECTED", x, weights, bias, out=out, **options)

    def plus(self, x: Tensor, y: Tensor | None) -> Tensor:
        return self.b.op("ADD", x, y) if y else x

    def clip(self, x: Tensor, limit: float) -> Tensor:
        """A limit of zero means none."""
        return x if limit <= 0 else Term(self.b, x).clipped(-limit, limit).tensor

    def rounded(self, x: Tensor, like: Tensor) -> Tensor:
        """`x` on the grid of `like`, if that is quantised."""
        return self.b.dequantize(self.b.quantize(x, like)) if like.quantization else x


def coefficients(tensor: Tensor) -> Array:
    if tensor.dtype is DType.UINT8 and tensor.quantization and tensor.value is not None:
        return np.asarray(tensor.value.view(np.int8) * tensor.quantization.scale[0])
    return need(real_value(tensor), "a bias or coefficient is computed at run time")


def _row_scales(weights: Tensor) -> Array:
    """The kernels read uint8 weights as int8, and ignore any zero point."""
    quantization = need(weights.quantization, "its integer weights have no scale")
    by_row = quantization.per_tensor or (quantization.per_axis and quantization.axis == 0)
    require(by_row and weights.dtype.bits <= 8, "its weights are not quantised by row in 8 bits")
    signed = weights.dtype is DType.UINT8 or not quantization.zero_point.any()
    require(signed, "its weights have a zero point")
    return np.broadcast_to(quantization.scale, weights.shape[:1])
