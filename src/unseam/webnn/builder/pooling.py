"""Pooling and resampling."""

from __future__ import annotations

import math
from collections.abc import Sequence

from unseam.ir import Shape
from unseam.webnn.arguments import axes_of, choice, finite, require, sizes_of
from unseam.webnn.builder.call import Call, Recorder
from unseam.webnn.builder.windows import Window, arranged, by_letter, layout_of
from unseam.webnn.data import cast_number, sequence
from unseam.webnn.operand import MLOperand


class Pooling(Recorder):
    """A window covers the whole image by default. `pads`, or `padding`, is top, bottom, left and
    right. `output_sizes` may pick the "floor" or the "ceil" size in place of the rounding.
    """

    def average_pool2d(
        self,
        input: MLOperand,
        window_dimensions: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        layout: str | None = None,
        *,
        padding: Sequence[int] | None = None,
        output_shape_rounding: str | None = None,
        output_sizes: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """The mean of each window, not counting padding."""
        with self._call("averagePool2d", label) as call:
            window = Window.of(strides, dilations, pads, padding)
            return _pool(
                call, input, window, window_dimensions, layout, output_shape_rounding, output_sizes
            )

    def l2_pool2d(
        self,
        input: MLOperand,
        window_dimensions: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        layout: str | None = None,
        *,
        padding: Sequence[int] | None = None,
        output_shape_rounding: str | None = None,
        output_sizes: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """The square root of the sum of squares of each window."""
        with self._call("l2Pool2d", label) as call:
            window = Window.of(strides, dilations, pads, padding)
            return _pool(
                call, input, window, window_dimensions, layout, output_shape_rounding, output_sizes
            )

    def max_pool2d(
        self,
        input: MLOperand,
        window_dimensions: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        layout: str | None = None,
        *,
        padding: Sequence[int] | None = None,
        output_shape_rounding: str | None = None,
        output_sizes: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """The greatest value of each window."""
        with self._call("maxPool2d", label) as call:
            window = Window.of(strides, dilations, pads, padding)
            return _pool(
                call, input, window, window_dimensions, layout, output_shape_rounding, output_sizes
            )

    def global_average_pool(
        self, input: MLOperand, layout: str | None = None, *, label: str = ""
    ) -> MLOperand:
        """The mean of each channel. It is pywebnn's shorthand for `average_pool2d`."""
        with self._call("averagePool2d", label, method="global_average_pool") as call:
            return _pool(call, input, Window(), None, layout, None, None)

    def global_max_pool(
        self, input: MLOperand, layout: str | None = None, *, label: str = ""
    ) -> MLOperand:
        """The greatest value of each channel. It is pywebnn's shorthand for `max_pool2d`."""
        with self._call("maxPool2d", label, method="global_max_pool") as call:
            return _pool(call, input, Window(), None, layout, None, None)

    def resample2d(
        self,
        input: MLOperand,
        *,
        mode: str | None = None,
        scales: Sequence[float] | None = None,
        sizes: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """Resize two `axes`, by default the last two, to `sizes` or else by `scales`.

        `mode` is "nearest-neighbor" (the default) or "linear".
        """
        with self._call("resample2d", label) as call:
            x = call.operand("input", input)
            mode = choice("mode", mode, "nearest-neighbor", "linear")
            axes = axes_of(x, sizes_of("axes", axes, 2, default=(2, 3)), default=())
            before = [x.shape[axis] for axis in axes]
            scales = _scales(scales)
            if sizes is None:
                sizes = tuple(map(_scaled, before, scales))
            else:
                sizes = sizes_of("sizes", sizes, 2, least=1)
                scales = tuple(new / old for new, old in zip(sizes, before, strict=True))
            resized = dict(zip(axes, sizes, strict=True))
            shape = [resized.get(axis, size) for axis, size in enumerate(x.shape)]
            return call.result([x], shape, mode=mode, scales=scales, sizes=sizes, axes=axes)


def _pool(
    call: Call,
    input: MLOperand,
    window: Window,
    dimensions: Sequence[int] | None,
    layout: str | None,
    rounding: str | None,
    output_sizes: Sequence[int] | None,
) -> MLOperand:
    x = call.operand("input", input)
    layout = layout_of("layout", layout)
    image = by_letter(layout, x.shape)
    plane = image["h"], image["w"]
    dimensions = sizes_of("window_dimensions", dimensions, 2, least=1, default=plane)
    rounding = choice("output_shape_rounding", rounding, "floor", "ceil")
    rounded: dict[str, Shape] = {
        "floor": window.places(plane, dimensions),
        "ceil": window.places(plane, dimensions, round_up=True),
    }
    sizes = sizes_of("output_sizes", output_sizes, 2, least=1, default=rounded[rounding])
    require(
        sizes in rounded.values(),
        f"output_sizes must be {list(rounded['floor'])} (rounded down) or "
        f"{list(rounded['ceil'])} (rounded up), not {list(sizes)}",
    )
    return call.result(
        [x],
        arranged(layout, image["n"], image["c"], sizes),
        window_dimensions=dimensions,
        layout=layout,
        output_shape_rounding="floor" if sizes == rounded["floor"] else "ceil",
        output_sizes=sizes,
        **window._asdict(),
    )


def _scales(given: Sequence[float] | None) -> tuple[float, ...]:
    if given is None:
        return 1.0, 1.0
    scales = tuple(finite("each item of scales", scale) for scale in sequence(given, "scales"))
    require(len(scales) == 2, f"scales must have length 2, not {len(scales)}")
    require(min(scales) > 0, f"scales must be positive, not {list(scales)}")
    return scales


def _scaled(size: int, scale: float) -> int:
    # Scales are float32. So is the product, or 10 * 0.7 would fall just short of 7.
    product = size * cast_number(scale, "float32")
    return math.floor(cast_number(product, "float32") if product < 2**24 else product)
