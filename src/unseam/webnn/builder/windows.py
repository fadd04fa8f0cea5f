"""The geometry that convolutions and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from unseam.ir import Shape
from unseam.webnn.arguments import choice, require, sizes_of


class Window(NamedTuple):
    """How a window moves over an image. Padding is top, bottom, left and right."""

    strides: Shape = (1, 1)
    dilations: Shape = (1, 1)
    padding: Shape = (0, 0, 0, 0)

    @classmethod
    def of(cls, strides: object, dilations: object, pads: object, padding: object) -> Window:
        require(pads is None or padding is None, "give pads or padding, not both")
        name, given = ("padding", padding) if pads is None else ("pads", pads)
        return cls(
            sizes_of("strides", strides, 2, least=1, default=(1, 1)),
            sizes_of("dilations", dilations, 2, least=1, default=(1, 1)),
            sizes_of(name, given, 4, default=(0, 0, 0, 0)),
        )

    def places(self, plane: Shape, kernel: Shape, *, round_up: bool = False) -> Shape:
        """How many steps fit down and across `plane`."""
        counts = []
        for axis, stride in enumerate(self.strides):
            reach, padded = self._reach(axis, kernel), plane[axis] + self._added(axis)
            require(
                reach <= padded,
                f"the window spans {reach}, but the padded input's "
                f"{('height', 'width')[axis]} is {padded}",
            )
            counts.append((padded - reach + (stride - 1 if round_up else 0)) // stride + 1)
        return tuple(counts)

    def spread(self, plane: Shape, kernel: Shape) -> Shape:
        """The least plane in which the window has `plane` places: the inverse of `places`."""
        return tuple(
            (plane[axis] - 1) * stride + self._reach(axis, kernel) - self._added(axis)
            for axis, stride in enumerate(self.strides)
        )

    def _reach(self, axis: int, kernel: Shape) -> int:
        return (kernel[axis] - 1) * self.dilations[axis] + 1

    def _added(self, axis: int) -> int:
        return self.padding[2 * axis] + self.padding[2 * axis + 1]


def layout_of(name: str, given: object) -> str:
    return choice(name, given, "nchw", "nhwc")


def by_letter(layout: str, shape: Shape) -> dict[str, int]:
    """Sizes under the letters of a layout such as "nchw" or "oihw"."""
    return dict(zip(layout, shape, strict=True))


def arranged(layout: str, batch: int, channels: int, plane: Sequence[int]) -> Shape:
    return (batch, channels, *plane) if layout == "nchw" else (batch, *plane, channels)
