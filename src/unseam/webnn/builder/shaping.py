"""Operations that rearrange, repeat, cut or join elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from unseam.ir.shapes import with_dim
from unseam.webnn.arguments import axes_of, axis_of, flag, require, require_stretches, sizes_of
from unseam.webnn.builder.call import Recorder, also_spelt
from unseam.webnn.data import integer, integers, sequence
from unseam.webnn.operand import MLOperand

MAX_TENSOR_COUNT = 8192


class Shaping(Recorder):
    @also_spelt(input="x")
    def reshape(self, x: MLOperand, new_shape: Sequence[int], *, label: str = "") -> MLOperand:
        """The same elements in another shape. No size is left to be inferred."""
        with self._call("reshape", label) as call:
            value = call.operand("input", x)
            shape = integers(new_shape, "new_shape", least=1)
            require(
                math.prod(shape) == math.prod(value.shape),
                f"{list(value.shape)} has {math.prod(value.shape)} elements, "
                f"but new_shape {list(shape)} has {math.prod(shape)}",
            )
            return call.result([value], shape, new_shape=shape)

    def squeeze(
        self, input: MLOperand, axes: Sequence[int] | None = None, *, label: str = ""
    ) -> MLOperand:
        """Drop `axes` of size 1, by default all. It is pywebnn's shorthand for `reshape`."""
        with self._call("reshape", label, method="squeeze") as call:
            x = call.operand("input", input)
            units = [axis for axis, size in enumerate(x.shape) if size == 1]
            axes = axes_of(x, axes, default=units)
            require(set(axes) <= set(units), f"axes {list(axes)} of {list(x.shape)} are not all 1")
            shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
            return call.result([x], shape, new_shape=shape)

    def unsqueeze(self, input: MLOperand, axes: Sequence[int], *, label: str = "") -> MLOperand:
        """Give the result size 1 at `axes`. It is pywebnn's shorthand for `reshape`."""
        with self._call("reshape", label, method="unsqueeze") as call:
            x = call.operand("input", input)
            axes = integers(axes, "axes")
            require(len(set(axes)) == len(axes), f"Duplicate axis in axes {list(axes)}")
            shape = list(x.shape)
            for axis in sorted(axes):
                require(axis <= len(shape), f"Axis {axis} out of bounds for the result")
                shape.insert(axis, 1)
            return call.result([x], shape, new_shape=tuple(shape))

    def expand(self, input: MLOperand, new_shape: Sequence[int], *, label: str = "") -> MLOperand:
        """Broadcast to `new_shape`."""
        with self._call("expand", label) as call:
            x = call.operand("input", input)
            shape = integers(new_shape, "new_shape", least=1)
            require_stretches("input", x, shape)
            return call.result([x], shape, new_shape=shape)

    def tile(self, input: MLOperand, repetitions: Sequence[int], *, label: str = "") -> MLOperand:
        """Repeat the whole input along each axis."""
        with self._call("tile", label) as call:
            x = call.operand("input", input)
            repetitions = sizes_of("repetitions", repetitions, len(x.shape), least=1)
            shape = [size * times for size, times in zip(x.shape, repetitions, strict=True)]
            return call.result([x], shape, repetitions=repetitions)

    def transpose(
        self, input: MLOperand, permutation: Sequence[int] | None = None, *, label: str = ""
    ) -> MLOperand:
        """Put the axes in the order of `permutation`, by default backwards."""
        with self._call("transpose", label) as call:
            x = call.operand("input", input)
            rank = len(x.shape)
            order = axes_of(x, permutation, default=range(rank)[::-1], name="permutation")
            require(len(order) == rank, f"permutation must have length {rank}, not {len(order)}")
            return call.result([x], [x.shape[axis] for axis in order], permutation=order)

    def reverse(
        self, input: MLOperand, *, axes: Sequence[int] | None = None, label: str = ""
    ) -> MLOperand:
        """Flip along `axes`, by default all."""
        with self._call("reverse", label) as call:
            x = call.operand("input", input)
            return call.result([x], x.shape, axes=axes_of(x, axes, default=range(len(x.shape))))

    def slice(
        self,
        input: MLOperand,
        starts: Sequence[int],
        sizes: Sequence[int],
        strides: Sequence[int] | None = None,
        *,
        label: str = "",
    ) -> MLOperand:
        """input[start : start + size : stride] along each axis."""
        with self._call("slice", label) as call:
            x = call.operand("input", input)
            rank = len(x.shape)
            starts = sizes_of("starts", starts, rank)
            sizes = sizes_of("sizes", sizes, rank, least=1)
            strides = sizes_of("strides", strides, rank, least=1, default=(1,) * rank)
            for axis, size in enumerate(x.shape):
                end = starts[axis] + sizes[axis]
                require(end <= size, f"the slice ends at {end} on axis {axis}, of size {size}")
            shape = [-(-size // stride) for size, stride in zip(sizes, strides, strict=True)]
            return call.result([x], shape, starts=starts, sizes=sizes, strides=strides)

    def concat(self, inputs: Sequence[MLOperand], axis: int, *, label: str = "") -> MLOperand:
        """Join along `axis`. The inputs agree in type, and in every other size."""
        with self._call("concat", label) as call:
            operands = sequence(inputs, "inputs")
            integer(len(operands), "the number of inputs", 1, MAX_TENSOR_COUNT)
            first = call.operand("inputs", operands[0])
            axis = axis_of(first, axis)
            parts = [call.operand("inputs", operand, like=first) for operand in operands]
            for part in parts:
                require(
                    len(part.shape) == len(first.shape)
                    and with_dim(part.shape, axis) == with_dim(first.shape, axis),
                    f"{list(first.shape)} and {list(part.shape)} may differ only on axis {axis}",
                )
            total = sum(part.shape[axis] for part in parts)
            return call.result(parts, with_dim(first.shape, axis, total), axis=axis)

    def split(
        self, input: MLOperand, splits: int | Sequence[int], axis: int = 0, *, label: str = ""
    ) -> list[MLOperand]:
        """Cut along `axis`, into a number of equal parts or into parts of the given sizes."""
        with self._call("split", label) as call:
            x = call.operand("input", input)
            axis = axis_of(x, axis)
            sizes = _part_sizes(splits, x.shape[axis])
            shapes = [with_dim(x.shape, axis, size) for size in sizes]
            return call.results([x], shapes, splits=sizes, axis=axis)

    def triangular(
        self, input: MLOperand, upper: bool = True, diagonal: int = 0, *, label: str = ""
    ) -> MLOperand:
        """Keep one triangle of each matrix, and zero the rest.

        `diagonal` counts up and to the right from the main one.
        """
        with self._call("triangular", label) as call:
            x = call.operand("input", input)
            diagonal = integer(diagonal, "diagonal", -(2**31), 2**31 - 1)
            return call.result([x], x.shape, upper=flag("upper", upper), diagonal=diagonal)


def _part_sizes(splits: int | Sequence[int], whole: int) -> tuple[int, ...]:
    if not hasattr(splits, "__len__"):
        count = integer(splits, "splits", 1, MAX_TENSOR_COUNT)
        require(whole % count == 0, f"a size of {whole} does not divide into {count} equal parts")
        return (whole // count,) * count
    sizes = integers(splits, "splits", least=1)
    integer(len(sizes), "the number of splits", 1, MAX_TENSOR_COUNT)
    require(sum(sizes) == whole, f"splits add up to {sum(sizes)}, but the axis has size {whole}")
    return sizes
