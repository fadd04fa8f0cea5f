"""Enough of a stateful partition's past to rebuild its state on another back end."""

from collections.abc import Sequence

import numpy as np

from unseam.execute.interface import BackendError, Executable
from unseam.ir import Array, DType, Graph, Tensor

_MOST_CALLS = 256
_MOST_BYTES = 16 * 2**20
_BYTES_BETWEEN_CHECKPOINTS = 64 * 2**10  # any more would push the model out of the CPU's cache


class Journal:
    """A checkpoint of the variables, and the inputs of each call since.

    A call that fails may have changed half of the state, so none is taken from the back end then.
    """

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._graphs = graphs
        inputs = [tensor for graph in graphs for tensor in graph.inputs]
        bytes_tell_all = not any(t.is_dynamic or t.dtype is DType.STRING for t in inputs)
        self._keep = np.ndarray.tobytes if bytes_tell_all else np.ndarray.copy  # the quicker
        self.clear()

    def clear(self) -> None:
        self._checkpoint: list[Array] | None = None
        self._entries: list[int] = []  # of each call
        self._inputs: list[Array | bytes] = []  # of all, in a row
        self._bytes = 0
        self._byte_limit = _BYTES_BETWEEN_CHECKPOINTS
        self._whole = True

    def record(self, executable: Executable, inputs: Sequence[Array], entry: int) -> None:
        """After a call that succeeded."""
        if not self._whole:
            return
        for value in inputs:
            self._inputs.append(self._keep(value))
            self._bytes += value.nbytes
        self._entries.append(entry)
        if self._bytes > self._byte_limit or len(self._entries) >= _MOST_CALLS:
            self._shorten(executable.save_state())

    def _shorten(self, state: list[Array] | None) -> None:
        if state is None and self._bytes <= _MOST_BYTES and len(self._entries) < _MOST_CALLS:
            self._byte_limit = _MOST_BYTES
        else:
            self.clear()
            self._checkpoint, self._whole = state, state is not None

    def replay(self, executable: Executable) -> None:
        if not self._whole:
            raise BackendError("the model's state cannot be moved; `reset` starts it afresh")
        if self._checkpoint is not None:
            executable.restore_state(self._checkpoint)
        kept = iter(self._inputs)
        for entry in self._entries:
            graph = self._graphs[entry]
            inputs = [_as_array(next(kept), tensor) for tensor in graph.inputs]
            executable.invoke(inputs, [None] * len(graph.outputs), entry)


def _as_array(kept: Array | bytes, tensor: Tensor) -> Array:
    if isinstance(kept, bytes):
        return np.frombuffer(kept, tensor.dtype.numpy).reshape(tensor.shape)
    return kept
