"""pywebnn's wrapper for programs that use asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from unseam.ir import Array
from unseam.webnn.context import MLContext
from unseam.webnn.data import Data
from unseam.webnn.graph import MLGraph
from unseam.webnn.tensor import MLTensor


class AsyncMLContext:
    """A context whose dispatches, reads and writes can be awaited. The rest is the context's."""

    def __init__(self, context: MLContext) -> None:
        self._context = context

    async def dispatch(
        self, graph: MLGraph, inputs: Mapping[str, MLTensor], outputs: Mapping[str, MLTensor]
    ) -> None:
        await asyncio.to_thread(self._context.dispatch, graph, inputs, outputs)

    async def read_tensor_async(self, tensor: MLTensor) -> Array:
        return await asyncio.to_thread(self._context.read_tensor, tensor)

    async def write_tensor_async(self, tensor: MLTensor, data: Data) -> None:
        await asyncio.to_thread(self._context.write_tensor, tensor, data)

    def create_tensor(
        self,
        shape: Sequence[int],
        data_type: str,
        readable: bool = True,
        writable: bool = True,
        exportable_to_gpu: bool = False,
    ) -> MLTensor:
        """Unlike the context's, this tensor is readable and writable by default."""
        return self._context.create_tensor(shape, data_type, readable, writable, exportable_to_gpu)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._context, name)
