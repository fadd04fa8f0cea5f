"""Padding, which the specification and pywebnn call with different arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from unseam.ir import Shape
from unseam.ir.shapes import with_dim
from unseam.webnn.arguments import choice, number_like, require, sizes_of
from unseam.webnn.builder.shaping import Shaping
from unseam.webnn.operand import MLOperand

MODES = ("constant", "edge", "reflection")


class Padding(Shaping):
    @overload
    def pad(
        self,
        input: MLOperand,
        beginning_padding: Sequence[int],
        ending_padding: Sequence[int],
        *,
        mode: str | None = None,
        value: float | None = None,
        label: str = "",
    ) -> MLOperand: ...

    @overload
    def pad(
        self,
        input: MLOperand,
        padding: Sequence[int],
        mode: str | None = None,
        value: float | None = None,
        *,
        label: str = "",
    ) -> MLOperand: ...

    def pad(self, input: MLOperand, *args: Any, **kwargs: Any) -> MLOperand:
        """Extend each axis at its beginning and its end.

        `mode` is "constant" (the default, which fills with `value`), "edge" or "reflection".
        pywebnn's form has one list, `padding`, of all the beginnings and then all the ends. It
        also has the mode "symmetric": a reflection that repeats the edge.
        """
        two_lists = len(args) > 1 and not isinstance(args[1], str | None)
        if two_lists or "ending_padding" in kwargs:
            return self._pad(input, *args, **kwargs)
        return self._pad_by_one_list(input, *args, **kwargs)

    def _pad(
        self,
        input: MLOperand,
        beginning_padding: Sequence[int],
        ending_padding: Sequence[int],
        *,
        mode: str | None = None,
        value: float | None = None,
        label: str = "",
    ) -> MLOperand:
        with self._call("pad", label) as call:
            x = call.operand("input", input)
            before = sizes_of("beginning_padding", beginning_padding, len(x.shape))
            after = sizes_of("ending_padding", ending_padding, len(x.shape))
            mode = choice("mode", mode, *MODES)
            if mode == "reflection":
                _require_mirrored(mode, [size - 1 for size in x.shape], before, after)
            return call.result(
                [x],
                [sum(sizes) for sizes in zip(before, x.shape, after, strict=True)],
                beginning_padding=before,
                ending_padding=after,
                mode=mode,
                value=number_like("value", 0 if value is None else value, x),
            )

    def _pad_by_one_list(
        self,
        input: MLOperand,
        padding: Sequence[int],
        mode: str | None = None,
        value: float | None = None,
        *,
        label: str = "",
    ) -> MLOperand:
        with self._call("pad", label) as call:
            shape = call.operand("input", input).shape
            padding = sizes_of("padding", padding, 2 * len(shape))
            before, after = padding[: len(shape)], padding[len(shape) :]
            mode = choice("mode", mode, *MODES, "symmetric")
            if mode == "symmetric":
                _require_mirrored(mode, shape, before, after)
        if mode != "symmetric":
            return self._pad(input, before, after, mode=mode, value=value, label=label)
        for axis, size in enumerate(shape):
            head = self._mirrored(input, axis, 0, before[axis], label)
            tail = self._mirrored(input, axis, size - after[axis], after[axis], label)
            input = self.concat([*head, input, *tail], axis, label=label)
        return input

    def _mirrored(
        self, x: MLOperand, axis: int, start: int, size: int, label: str
    ) -> list[MLOperand]:
        if size == 0:
            return []
        starts = with_dim([0] * len(x.shape), axis, start)
        strip = self.slice(x, starts, with_dim(x.shape, axis, size), label=label)
        return [self.reverse(strip, axes=[axis], label=label)]


def _require_mirrored(mode: str, available: Sequence[int], before: Shape, after: Shape) -> None:
    for axis, most in enumerate(available):
        asked = max(before[axis], after[axis])
        require(asked <= most, f"{mode} padding on axis {axis} can be at most {most}, not {asked}")
