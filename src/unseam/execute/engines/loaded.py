"""Any back end, as the jobs of the child process take it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from unseam.execute.engines.probing import probe_here
from unseam.execute.engines.registry import get_backend
from unseam.execute.interface import Part, Settings, Writes, own_buffer
from unseam.execute.jobs import Loaded
from unseam.execute.protocol import Sample
from unseam.ir import Array


class OnBackend(Loaded):
    def __init__(
        self,
        name: str,
        part: Part,
        settings: Settings,
        entry: int = 0,
        artefact: bytes | None = None,
    ) -> None:
        backend, graph = get_backend(name), part.model.entry_graphs[entry]
        probe_here(backend)
        lends = backend.writes is Writes.OWN or any(tensor.is_dynamic for tensor in graph.inputs)
        self._buffers = [None if lends else own_buffer(tensor) for tensor in graph.outputs]
        self._executable, self._entry = backend.prepare(part, settings, artefact), entry

    def run(self, sample: Sample) -> Sample:
        return [np.array(each) for each in self.timed_call(sample)()]

    def timed_call(self, sample: Sample) -> Callable[[], Sequence[Array]]:
        inputs = [np.asarray(value, order="C") for value in sample]
        return partial(self._executable.invoke, inputs, self._buffers, self._entry)

    def close(self) -> None:
        self._executable.close()
