"""Operations along axes: reductions, the index of an extreme, and running sums."""

from __future__ import annotations

from collections.abc import Sequence

from unseam.ir import Shape
from unseam.webnn.arguments import axes_of, axis_of, choice, flag
from unseam.webnn.builder.call import Recorder
from unseam.webnn.operand import MLOperand


class Reductions(Recorder):
    """A reduction covers every axis when `axes` is None, and none when it is empty."""

    def reduce_l1(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The sum of absolute values over `axes`."""
        return self._reduce("reduceL1", input, axes, keep_dimensions, label)

    def reduce_l2(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The square root of the sum of squares over `axes`."""
        return self._reduce("reduceL2", input, axes, keep_dimensions, label)

    def reduce_log_sum(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The logarithm of the sum over `axes`."""
        return self._reduce("reduceLogSum", input, axes, keep_dimensions, label)

    def reduce_log_sum_exp(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The logarithm of the sum of exponentials over `axes`."""
        return self._reduce("reduceLogSumExp", input, axes, keep_dimensions, label)

    def reduce_max(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The greatest value over `axes`."""
        return self._reduce("reduceMax", input, axes, keep_dimensions, label)

    def reduce_mean(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The mean over `axes`."""
        return self._reduce("reduceMean", input, axes, keep_dimensions, label)

    def reduce_min(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The least value over `axes`."""
        return self._reduce("reduceMin", input, axes, keep_dimensions, label)

    def reduce_product(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The product over `axes`."""
        return self._reduce("reduceProduct", input, axes, keep_dimensions, label)

    def reduce_sum(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The sum over `axes`."""
        return self._reduce("reduceSum", input, axes, keep_dimensions, label)

    def reduce_sum_square(
        self,
        input: MLOperand,
        axes: Sequence[int] | None = None,
        keep_dimensions: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """The sum of squares over `axes`."""
        return self._reduce("reduceSumSquare", input, axes, keep_dimensions, label)

    def arg_max(
        self,
        input: MLOperand,
        axis: int,
        keep_dimensions: bool = False,
        output_data_type: str | None = None,
        *,
        label: str = "",
    ) -> MLOperand:
        """The index of the greatest value along `axis`, as "int32" (the default) or "int64"."""
        return self._find("argMax", input, axis, keep_dimensions, output_data_type, label)

    def arg_min(
        self,
        input: MLOperand,
        axis: int,
        keep_dimensions: bool = False,
        output_data_type: str | None = None,
        *,
        label: str = "",
    ) -> MLOperand:
        """The index of the least value along `axis`, as "int32" (the default) or "int64"."""
        return self._find("argMin", input, axis, keep_dimensions, output_data_type, label)

    def cumulative_sum(
        self,
        input: MLOperand,
        axis: int,
        *,
        exclusive: bool = False,
        reversed: bool = False,
        label: str = "",
    ) -> MLOperand:
        """Running sums along `axis`. An `exclusive` sum leaves out the element at its own place."""
        with self._call("cumulativeSum", label) as call:
            x = call.operand("input", input)
            return call.result(
                [x],
                x.shape,
                axis=axis_of(x, axis),
                exclusive=flag("exclusive", exclusive),
                reversed=flag("reversed", reversed),
            )

    def _reduce(
        self, op: str, input: MLOperand, axes: Sequence[int] | None, keep: bool, label: str
    ) -> MLOperand:
        with self._call(op, label) as call:
            x = call.operand("input", input)
            axes = axes_of(x, axes, default=range(len(x.shape)))
            keep = flag("keep_dimensions", keep)
            return call.result([x], _reduced(x.shape, axes, keep), axes=axes, keep_dimensions=keep)

    def _find(
        self, op: str, input: MLOperand, axis: int, keep: bool, data_type: str | None, label: str
    ) -> MLOperand:
        with self._call(op, label) as call:
            x = call.operand("input", input)
            axis = axis_of(x, axis)
            keep = flag("keep_dimensions", keep)
            data_type = choice("output_data_type", data_type, "int32", "int64")
            return call.result(
                [x],
                _reduced(x.shape, [axis], keep),
                data_type,
                axis=axis,
                keep_dimensions=keep,
                output_data_type=data_type,
            )


def _reduced(shape: Shape, axes: Sequence[int], keep: bool) -> Shape:
    if keep:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)
