"""Tensors, their storage and their quantisation."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from unseam.ir.dtypes import Array, DType, Shape, pack, unpack

if TYPE_CHECKING:
    from unseam.ir.graph import Op

_BLOCKWISE = "BlockwiseQuantization"


@dataclass(eq=False, slots=True, frozen=True, weakref_slot=True)
class Buffer:
    """Bytes that tensors may share, usually a view of the mapped file. Never changed in place."""

    data: memoryview | None = None
    outside: bool = False  # stored after the FlatBuffer, as in files over 2 GB


@dataclass(eq=False, slots=True, frozen=True, weakref_slot=True)
class ExternalData:
    """Weights in another file. `data` is None when that file is not there."""

    id: int
    data: memoryview | None


@dataclass(eq=False, slots=True, frozen=True)
class Quantization:
    """real = (stored - zero_point) * scale, per tensor or along `axis`.

    Other schemes are named by `scheme`. Blockwise and multi-axis ones keep their scales and zero
    points as tensors, in `details`.
    """

    scale: Array
    zero_point: Array
    axis: int = 0
    scheme: str | None = None
    details: dict[str, Any] = field(default_factory=dict)
    residue: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def affine(scale: Any, zero_point: Any = 0, axis: int = 0) -> Quantization:
        scales = np.array(scale, np.float32).reshape(-1)
        return Quantization(scales, np.full(scales.shape, zero_point, np.int64), axis)

    @staticmethod
    def blockwise(scales: Tensor, block_size: int) -> Quantization:
        """A scale for each run of `block_size` elements along the last axis, and no zero point."""
        details = {"scales": scales, "zero_points": -1, "block_size": block_size}
        return Quantization(np.zeros(0, np.float32), np.zeros(0, np.int64), 0, _BLOCKWISE, details)

    @property
    def per_block(self) -> bool:
        return self.scheme == _BLOCKWISE

    @property
    def per_tensor(self) -> bool:
        return self.scheme is None and len(self.scale) == 1

    @property
    def per_axis(self) -> bool:
        return self.scheme is None and len(self.scale) > 1

    @property
    def tensors(self) -> list[Tensor]:
        return [value for value in self.details.values() if isinstance(value, Tensor)]

    def along(self, axis: int) -> Quantization:
        """The same parameters after a layout change has moved the quantised axis."""
        return replace(self, axis=axis) if self.per_axis else self

    def broadcast(self, rank: int) -> tuple[Array, Array]:
        """Scale and zero point, shaped to broadcast against a tensor of this rank."""
        shape = [-1 if self.per_axis and axis == self.axis else 1 for axis in range(rank)]
        zero_point = self.zero_point if len(self.zero_point) else np.zeros(1, np.int64)
        return self.scale.reshape(shape), zero_point.reshape(shape)


def same_quantization(a: Quantization | None, b: Quantization | None) -> bool:
    if a is b or a is None or b is None:
        return a is b
    return (
        a.scheme is None
        and b.scheme is None
        and np.array_equal(a.scale, b.scale)
        and np.array_equal(a.zero_point, b.zero_point)
        and (a.per_tensor or a.axis == b.axis)
    )


@dataclass(eq=False, slots=True, repr=False)
class Tensor:
    """A value in a graph. `signature` repeats `shape` with -1 for each dynamic dimension.

    `residue`, here and elsewhere, holds fields of the file that only the writer needs.
    """

    name: str
    dtype: DType
    shape: Shape
    quantization: Quantization | None = None
    signature: Shape | None = None
    buffer: Buffer | None = None
    is_variable: bool = False
    sparsity: dict[str, Any] | None = None
    external: ExternalData | None = None
    residue: dict[str, Any] = field(default_factory=dict)
    usual_range: tuple[float, float] | None = None  # of an input, if the metadata gives it
    producer: Op | None = field(default=None, init=False)
    consumers: dict[Op, None] = field(default_factory=dict, init=False)  # an ordered set

    @staticmethod
    def constant(
        values: Array,
        dtype: DType | None = None,
        quantization: Quantization | None = None,
        name: str = "",
    ) -> Tensor:
        dtype = DType.of(values) if dtype is None else dtype
        return Tensor(name, dtype, values.shape, quantization, buffer=Buffer(pack(values, dtype)))

    def __repr__(self) -> str:
        return f"<{self.name}: {self.dtype}{list(self.signature or self.shape)}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return (self.size * self.dtype.bits + 7) // 8

    @property
    def is_dynamic(self) -> bool:
        return self.signature is not None and -1 in self.signature

    @property
    def data(self) -> memoryview | None:
        source = self.external or self.buffer
        return source.data if source else None

    @property
    def is_constant(self) -> bool:
        """Whether the file stores the tensor, as LiteRT sees it: an empty one is not constant."""
        if self.external:
            return True
        return bool(self.buffer and self.buffer.data) and not self.is_variable

    @property
    def value(self) -> Array | None:
        """The stored elements of a dense constant, read-only and not copied; else None."""
        if self.sparsity or self.is_variable or not self.dtype.bits:
            return None
        if data := self.data:
            return unpack(data, self.dtype, self.size).reshape(self.shape)
        if self.producer is None and 0 in self.shape and not self.is_dynamic:
            return np.zeros(self.shape, self.dtype.numpy)
        return None

    def ints(self) -> list[int] | None:
        """A constant operand such as axes or a permutation, flattened; None if not constant."""
        value = self.value
        return None if value is None else value.ravel().tolist()

    def like(self, shape: Shape | None = None, name: str = "") -> Tensor:
        """A new run-time tensor of the same element type and quantisation."""
        if shape is None:
            return Tensor(name, self.dtype, self.shape, self.quantization, self.signature)
        return Tensor(name, self.dtype, tuple(shape), self.quantization)

    def copy(self) -> Tensor:
        """The same tensor, sharing its bytes, in no graph."""
        return Tensor(
            self.name, self.dtype, self.shape, self.quantization, self.signature, self.buffer,
            self.is_variable, self.sparsity, self.external, self.residue, self.usual_range,
        )  # fmt: skip
