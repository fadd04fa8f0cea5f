"""What the child process does for a back end that is not one of LiteRT's own."""

from contextlib import closing
from pathlib import Path

import numpy as np

from unseam.execute import Sample
from unseam.execute.protocol import Call
from unseam.ir import Array, Tensor


def run_on_backend(name: str, path: str, entry: int, call: Call) -> list[Sample]:
    from unseam.execute.engines import get_backend
    from unseam.execute.interface import Part, Settings, Writes

    backend, part = get_backend(name), Part(Path(path))
    graph = part.model.entry_graphs[entry]
    lends = backend.writes is Writes.OWN or any(tensor.is_dynamic for tensor in graph.inputs)
    buffers = [None if lends else _buffer(tensor) for tensor in graph.outputs]
    with closing(backend.prepare(part, Settings())) as executable:

        def run(sample: Sample) -> Sample:
            inputs = [np.asarray(value, order="C") for value in sample]
            return [np.array(each) for each in executable.invoke(inputs, buffers, entry)]

        return call.in_turn(run)


def _buffer(tensor: Tensor) -> Array | None:
    from unseam.execute.interface import ALIGNMENT, OVERRUN

    if tensor.is_dynamic or not tensor.dtype.bits:
        return None
    length = tensor.size * tensor.dtype.numpy.itemsize
    memory = np.zeros(length + ALIGNMENT + OVERRUN, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + length].view(tensor.dtype.numpy).reshape(tensor.shape)
