"""WebNN's explicit padding, in LiteRT's terms. Images here are NHWC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unseam.ir import Array
from unseam.ir.shapes import same_padding, window_count
from unseam.webnn.nodes import Node


class Sweep(NamedTuple):
    """How a window moves along one axis."""

    size: int
    window: int
    stride: int
    dilation: int
    before: int
    steps: int

    @property
    def padding(self) -> tuple[int, int]:
        """What the windows reach, which at the end may be more or less than was asked for."""
        reach = (self.steps - 1) * self.stride + (self.window - 1) * self.dilation + 1
        return self.before, max(reach - self.before - self.size, 0)

    def matches(self, mode: str) -> bool:
        implied = same_padding(self.size, self.window, self.stride, self.dilation)
        steps = window_count(self.size, self.window, self.stride, mode, self.dilation)
        return steps == self.steps and self.padding == (implied if mode == "SAME" else (0, 0))

    def coverage(self) -> Array:
        """For each window, how many of its elements are not padding."""
        starts = np.arange(self.steps)[:, None] * self.stride - self.before
        places = starts + np.arange(self.window) * self.dilation
        return np.asarray(((places >= 0) & (places < self.size)).sum(axis=1))


def sweeps(
    node: Node, image: Sequence[int], window: Sequence[int], result: Sequence[int]
) -> list[Sweep]:
    """The height's and the width's, given the shapes of the input and the output."""
    strides, dilations, padding = (node.options[n] for n in ("strides", "dilations", "padding"))
    both = []
    for i, (size, steps) in enumerate(zip(image[1:3], result[1:3], strict=True)):
        # A stride or a dilation that is never taken may be too large for the file.
        stride = strides[i] if steps > 1 else min(strides[i], size + padding[2 * i])
        dilation = dilations[i] if window[i] > 1 else 1
        both.append(Sweep(size, window[i], stride, dilation, padding[2 * i], steps))
    return both


def padding_mode(both: Sequence[Sweep]) -> str | None:
    """The mode that pads as these do, if there is one."""
    return next((m for m in ("VALID", "SAME") if all(sweep.matches(m) for sweep in both)), None)


def explicit_padding(both: Sequence[Sweep]) -> list[tuple[int, int]]:
    return [(0, 0), both[0].padding, both[1].padding, (0, 0)]
