"""Convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from unseam.ir import Shape
from unseam.webnn.arguments import (
    broadcast,
    choice,
    finite,
    flag,
    require,
    require_stretches,
    sizes_of,
)
from unseam.webnn.builder.call import Recorder
from unseam.webnn.builder.windows import Window, arranged, by_letter, layout_of
from unseam.webnn.data import integer
from unseam.webnn.operand import MLOperand


class Products(Recorder):
    def conv2d(
        self,
        input: MLOperand,
        filter: MLOperand,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        groups: int | None = None,
        input_layout: str | None = None,
        filter_layout: str | None = None,
        bias: MLOperand | None = None,
        *,
        padding: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """A 2-D convolution. With as many `groups` as input channels it is depthwise.

        `pads`, or `padding`, is top, bottom, left and right. `input_layout` is "nchw" (the default)
        or "nhwc", and `filter_layout` is "oihw" (the default), "hwio", "ohwi" or "ihwo".
        """
        with self._call("conv2d", label) as call:
            x = call.operand("input", input)
            weights = call.operand("filter", filter, like=x)
            window = Window.of(strides, dilations, pads, padding)
            input_layout = layout_of("input_layout", input_layout)
            filter_layout = choice("filter_layout", filter_layout, "oihw", "hwio", "ohwi", "ihwo")
            image = by_letter(input_layout, x.shape)
            kernel = by_letter(filter_layout, weights.shape)
            groups = _groups(groups, input=image["c"], output=kernel["o"])
            require(
                kernel["i"] * groups == image["c"],
                f"the {filter_layout} filter takes {kernel['i']} input channels per group, "
                f"but the {input_layout} input has {image['c'] // groups}",
            )
            plane = window.places((image["h"], image["w"]), (kernel["h"], kernel["w"]))
            return call.result(
                [x, weights],
                arranged(input_layout, image["n"], kernel["o"], plane),
                groups=groups,
                input_layout=input_layout,
                filter_layout=filter_layout,
                bias=call.optional("bias", bias, x, (kernel["o"],)),
                **window._asdict(),
            )

    def conv_transpose2d(
        self,
        input: MLOperand,
        filter: MLOperand,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        output_padding: Sequence[int] | None = None,
        output_sizes: Sequence[int] | None = None,
        groups: int | None = None,
        input_layout: str | None = None,
        filter_layout: str | None = None,
        bias: MLOperand | None = None,
        *,
        padding: Sequence[int] | None = None,
        label: str = "",
    ) -> MLOperand:
        """A 2-D transposed convolution, with options as for `conv2d`.

        `output_padding` adds less than a stride at the bottom and right. `output_sizes` states the
        result's height and width in its place. `filter_layout` is "iohw" (the default), "hwoi" or
        "ohwi".
        """
        if isinstance(filter_layout, str) and filter_layout == "oihw":  # only pywebnn has it
            filter, filter_layout = self._swap_channels(filter, label), "iohw"
        with self._call("convTranspose2d", label) as call:
            x = call.operand("input", input)
            weights = call.operand("filter", filter, like=x)
            window = Window.of(strides, dilations, pads, padding)
            input_layout = layout_of("input_layout", input_layout)
            filter_layout = choice("filter_layout", filter_layout, "iohw", "hwoi", "ohwi")
            image = by_letter(input_layout, x.shape)
            kernel = by_letter(filter_layout, weights.shape)
            groups = _groups(groups, input=image["c"])
            require(
                kernel["i"] == image["c"],
                f"the {filter_layout} filter takes {kernel['i']} input channels, "
                f"but the {input_layout} input has {image['c']}",
            )
            channels = kernel["o"] * groups
            least = window.spread((image["h"], image["w"]), (kernel["h"], kernel["w"]))
            extra = _output_padding(least, window.strides, output_padding, output_sizes)
            plane = least[0] + extra[0], least[1] + extra[1]
            return call.result(
                [x, weights],
                arranged(input_layout, image["n"], channels, plane),
                output_padding=extra,
                output_sizes=plane,
                groups=groups,
                input_layout=input_layout,
                filter_layout=filter_layout,
                bias=call.optional("bias", bias, x, (channels,)),
                **window._asdict(),
            )

    def matmul(self, a: MLOperand, b: MLOperand, *, label: str = "") -> MLOperand:
        """The matrix product over the last two axes. The axes before them broadcast."""
        with self._call("matmul", label) as call:
            left = call.operand("a", a)
            right = call.operand("b", b, like=left)
            matrix = _product_shape(left.shape, right.shape)
            return call.result([left, right], broadcast(left.shape[:-2], right.shape[:-2]) + matrix)

    def gemm(
        self,
        a: MLOperand,
        b: MLOperand,
        c: MLOperand | None = None,
        alpha: float = 1.0,
        beta: float = 1.0,
        a_transpose: bool = False,
        b_transpose: bool = False,
        *,
        label: str = "",
    ) -> MLOperand:
        """alpha * a @ b + beta * c, where either matrix may be transposed first."""
        with self._call("gemm", label) as call:
            left = call.operand("a", a)
            right = call.operand("b", b, like=left)
            a_transpose = flag("a_transpose", a_transpose)
            b_transpose = flag("b_transpose", b_transpose)
            shape = _product_shape(
                left.shape[::-1] if a_transpose else left.shape,
                right.shape[::-1] if b_transpose else right.shape,
            )
            addend = call.optional("c", c, left)
            if addend:
                require_stretches("c", addend, shape)
            return call.result(
                [left, right],
                shape,
                c=addend,
                alpha=finite("alpha", alpha),
                beta=finite("beta", beta),
                a_transpose=a_transpose,
                b_transpose=b_transpose,
            )

    def _swap_channels(self, filter: MLOperand, label: str) -> MLOperand:
        with self._call("transpose", label, method="conv_transpose2d") as call:
            weights = call.value("filter", filter)
            require(len(weights.shape) == 4, f"filter must be 4D, not {list(weights.shape)}")
            outputs, inputs, *plane = weights.shape
            return call.result([weights], (inputs, outputs, *plane), permutation=(1, 0, 2, 3))


def _groups(given: int | None, **channels: int) -> int:
    groups = 1 if given is None else integer(given, "groups", least=1)
    for side, count in channels.items():
        require(
            count % groups == 0, f"{side} channels ({count}) must be divisible by groups ({groups})"
        )
    return groups


def _output_padding(
    least: Shape, strides: Shape, padding: Sequence[int] | None, sizes: Sequence[int] | None
) -> Shape:
    extra = sizes_of("output_padding", padding, 2, default=(0, 0))
    cause = f"output_padding {list(extra)} must be less than strides {list(strides)}"
    if sizes is not None:
        sizes = sizes_of("output_sizes", sizes, 2, least=1)
        extra = sizes[0] - least[0], sizes[1] - least[1]
        most = [least[0] + strides[0] - 1, least[1] + strides[1] - 1]
        cause = f"output_sizes must be from {list(least)} to {most}, not {list(sizes)}"
    require(0 <= extra[0] < strides[0] and 0 <= extra[1] < strides[1], cause)
    return extra


def _product_shape(left: Shape, right: Shape) -> Shape:
    require(
        left[-1] == right[-2],
        f"Incompatible shapes for matmul: {list(left)} has {left[-1]} columns, "
        f"but {list(right)} has {right[-2]} rows",
    )
    return left[-2], right[-1]
