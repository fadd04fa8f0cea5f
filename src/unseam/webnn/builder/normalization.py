"""Normalisation: (x - mean) / sqrt(variance + epsilon) * scale + bias."""

from __future__ import annotations

from collections.abc import Sequence

from unseam.webnn.arguments import axes_of, axis_of, finite
from unseam.webnn.builder.call import Recorder
from unseam.webnn.builder.windows import by_letter, layout_of
from unseam.webnn.nodes import Value
from unseam.webnn.operand import MLOperand


class Normalization(Recorder):
    def batch_normalization(
        self,
        input: MLOperand,
        mean: MLOperand,
        variance: MLOperand,
        scale: MLOperand | None = None,
        bias: MLOperand | None = None,
        epsilon: float = 1e-5,
        axis: int = 1,
        *,
        label: str = "",
    ) -> MLOperand:
        """Normalise by given statistics. They, `scale` and `bias` are vectors along `axis`."""
        with self._call("batchNormalization", label) as call:
            x = call.operand("input", input)
            axis = axis_of(x, axis)
            vector = (x.shape[axis],)
            return call.result(
                [
                    x,
                    call.operand("mean", mean, x, vector),
                    call.operand("variance", variance, x, vector),
                ],
                x.shape,
                scale=call.optional("scale", scale, x, vector),
                bias=call.optional("bias", bias, x, vector),
                epsilon=finite("epsilon", epsilon),
                axis=axis,
            )

    def instance_normalization(
        self,
        input: MLOperand,
        scale: MLOperand | None = None,
        bias: MLOperand | None = None,
        epsilon: float = 1e-5,
        layout: str | None = None,
        *,
        label: str = "",
    ) -> MLOperand:
        """Normalise each channel of each image. `scale` and `bias` have a value per channel."""
        with self._call("instanceNormalization", label) as call:
            x = call.operand("input", input)
            layout = layout_of("layout", layout)
            vector = (by_letter(layout, x.shape)["c"],)
            return call.result(
                [x],
                x.shape,
                scale=call.optional("scale", scale, x, vector),
                bias=call.optional("bias", bias, x, vector),
                epsilon=finite("epsilon", epsilon),
                layout=layout,
            )

    def layer_normalization(
        self,
        input: MLOperand,
        scale: MLOperand | None = None,
        bias: MLOperand | None = None,
        epsilon: float = 1e-5,
        axes: Sequence[int] | None = None,
        *,
        label: str = "",
    ) -> MLOperand:
        """Normalise over `axes`, whose sizes, in that order, are the shape of `scale` and `bias`.

        By default the axes are all but the first, or the last few if `scale` or `bias` has fewer.
        """
        with self._call("layerNormalization", label) as call:
            x = call.operand("input", input)
            parameter = call.optional("scale", scale, x) or call.optional("bias", bias, x)
            axes = axes_of(x, axes, default=_default_axes(x, parameter))
            shape = tuple(x.shape[axis] for axis in axes)
            return call.result(
                [x],
                x.shape,
                scale=call.optional("scale", scale, x, shape),
                bias=call.optional("bias", bias, x, shape),
                epsilon=finite("epsilon", epsilon),
                axes=axes,
            )


def _default_axes(x: Value, parameter: Value | None) -> range:
    """pywebnn's reading of a parameter's rank agrees with every call that the standard allows."""
    rank = len(x.shape)
    if parameter and 0 < len(parameter.shape) <= rank:
        return range(rank - len(parameter.shape), rank)
    return range(1, rank)
