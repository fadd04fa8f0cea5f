"""Data that stays with a context between dispatches."""

from __future__ import annotations

from unseam.ir import Array
from unseam.webnn.arguments import require
from unseam.webnn.data import Data, Descriptor, to_array
from unseam.webnn.errors import InvalidStateError
from unseam.webnn.owner import Owner


class MLTensor:
    """An input or output for `MLContext.dispatch`, or a constant. Only a context makes one."""

    def __init__(
        self,
        context: Owner,
        descriptor: Descriptor,
        data: Array,
        *,
        readable: bool = False,
        writable: bool = False,
        constant: bool = False,
        exportable_to_gpu: bool = False,
    ) -> None:
        self._context = context
        self._descriptor = descriptor
        # The array is replaced and never changed, so a thread that holds it needs no lock.
        self._data: Array | None = data
        self._readable, self._writable = readable, writable
        self._constant, self._exportable_to_gpu = constant, exportable_to_gpu
        context._owned.add(self)

    @property
    def data_type(self) -> str:
        return self._descriptor.data_type

    @property
    def shape(self) -> list[int]:
        return list(self._descriptor.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._descriptor.size

    @property
    def readable(self) -> bool:
        return self._readable

    @property
    def writable(self) -> bool:
        return self._writable

    @property
    def constant(self) -> bool:
        return self._constant

    @property
    def exportable_to_gpu(self) -> bool:
        """What `create_tensor` was told. There is no WebGPU here to export to."""
        return self._exportable_to_gpu

    def destroy(self) -> None:
        """Release the data. Graphs that were built with it as a constant keep working."""
        self._data = None

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shape}, dtype={self.data_type}, "
            f"readable={self.readable}, writable={self.writable})"
        )

    def _contents(self, context: Owner | None) -> Array:
        require(self._context is context, "the tensor belongs to another context")
        data = self._data
        if data is None:
            raise InvalidStateError("the tensor has been destroyed")
        return data

    def _replace(self, data: Array) -> None:
        self._contents(self._context)
        self._data = data

    def _read(self, context: Owner) -> Array:
        data = self._contents(context)
        if not self.readable:
            raise InvalidStateError("the tensor is not readable: create it with readable=True")
        return data

    def _write(self, context: Owner, data: Data) -> None:
        self._contents(context)
        if not self.writable:
            raise InvalidStateError("the tensor is not writable: create it with writable=True")
        self._replace(to_array(data, self._descriptor).copy())


class MLDeviceTensor(MLTensor):
    """pywebnn's tensor that reads and writes itself. Like any other, it is in host memory."""

    device = "cpu"
    backend = "litert"

    def read(self) -> Array:
        with self._context._doing("read_tensor"):
            return self._read(self._context).copy()

    def write(self, data: Data) -> None:
        with self._context._doing("write_tensor"):
            self._write(self._context, data)
