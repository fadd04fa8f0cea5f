"""Gathers and scatters."""

from __future__ import annotations

from unseam.ir import Shape
from unseam.ir.shapes import with_dim
from unseam.webnn.arguments import axis_of, require, require_shape
from unseam.webnn.builder.call import Recorder
from unseam.webnn.nodes import Value
from unseam.webnn.operand import MLOperand


class Indexing(Recorder):
    """A negative index counts from the end, and one that is out of range is clamped."""

    def gather(
        self, input: MLOperand, indices: MLOperand, axis: int = 0, *, label: str = ""
    ) -> MLOperand:
        """The slices at `indices` along `axis`, as NumPy's `take`."""
        with self._call("gather", label) as call:
            x, places = call.operand("input", input), call.operand("indices", indices)
            axis = axis_of(x, axis)
            return call.result([x, places], with_dim(x.shape, axis, *places.shape), axis=axis)

    def gather_elements(
        self, input: MLOperand, indices: MLOperand, axis: int = 0, *, label: str = ""
    ) -> MLOperand:
        """One element for each of `indices` along `axis`, as NumPy's `take_along_axis`."""
        with self._call("gatherElements", label) as call:
            x, places = call.operand("input", input), call.operand("indices", indices)
            axis = axis_of(x, axis)
            return call.result([x, places], _along_axis(x, places, axis), axis=axis)

    def gather_nd(self, input: MLOperand, indices: MLOperand, *, label: str = "") -> MLOperand:
        """The slices at the coordinates that the last axis of `indices` holds."""
        with self._call("gatherND", label) as call:
            x, places = call.operand("input", input), call.operand("indices", indices)
            return call.result([x, places], _at_coordinates(x, places))

    def scatter_elements(
        self,
        input: MLOperand,
        indices: MLOperand,
        updates: MLOperand,
        axis: int = 0,
        *,
        label: str = "",
    ) -> MLOperand:
        """A copy of `input`, with `updates` at the places that `gather_elements` would read."""
        with self._call("scatterElements", label) as call:
            x, places = call.operand("input", input), call.operand("indices", indices)
            axis = axis_of(x, axis)
            new = call.operand("updates", updates, x, _along_axis(x, places, axis))
            return call.result([x, places, new], x.shape, axis=axis)

    def scatter_nd(
        self, input: MLOperand, indices: MLOperand, updates: MLOperand, *, label: str = ""
    ) -> MLOperand:
        """A copy of `input`, with `updates` at the places that `gather_nd` would read."""
        with self._call("scatterND", label) as call:
            x, places = call.operand("input", input), call.operand("indices", indices)
            new = call.operand("updates", updates, x, _at_coordinates(x, places))
            return call.result([x, places, new], x.shape)


def _along_axis(x: Value, indices: Value, axis: int) -> Shape:
    rank = len(x.shape)
    require(len(indices.shape) == rank, f"indices must have rank {rank}, not {len(indices.shape)}")
    require_shape("indices", indices, with_dim(x.shape, axis, indices.shape[axis]))
    return indices.shape


def _at_coordinates(x: Value, indices: Value) -> Shape:
    depth, rank = indices.shape[-1], len(x.shape)
    require(depth <= rank, f"indices hold {depth} coordinates, but the input has rank {rank}")
    return indices.shape[:-1] + x.shape[depth:]
