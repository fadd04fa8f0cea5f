"""Intel's OpenVINO on the CPU. It reads `.tflite` itself."""

import hashlib
import logging
import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from importlib.util import find_spec

import numpy as np

from unseam.execute.engines import host, openvino_ops
from unseam.execute.engines.compiled import CompiledExecutable
from unseam.execute.engines.compiled_model import run_trial, trial_part
from unseam.execute.engines.openvino_graph import DEVICE, OpenVinoGraph, core, library
from unseam.execute.engines.wiring import Wiring
from unseam.execute.interface import (
    Backend,
    BackendError,
    Device,
    Executable,
    Part,
    Reads,
    Settings,
    Writes,
    cause_of,
)
from unseam.ir import Model
from unseam.ir.text import parse
from unseam.ir.values import is_quantised

_logger = logging.getLogger("unseam")
_ARTEFACT_VERSION = 1
_HEADER = struct.Struct("<IQ")  # an entry, and the length of its blob
_SEAL_BYTES = 32
_PLACE_IN_SOURCE = re.compile(r"(?:Exception from|Check '.*?' failed at) \S+:\d+: ?")


class OpenVino(Backend):
    """OpenVINO's CPU plugin, from `pip install ".[openvino]"`, with its telemetry switched off.

    It computes in float32 even where the CPU has bfloat16, on the threads that it is given, and
    pins none. A dynamic model is compiled for its declared shapes, and again in a general form
    when another shape arrives. A bundle keeps the compiled code, which is made again if it is
    damaged, or is for another version or CPU.

    On an x86 CPU without VNNI its 8-bit products saturate. A trial convolution finds that out, and
    quantised ops then compute in float32 and round each result, which is right but slower.

    It is not given the ops that it computes differently from LiteRT, unless `unchecked=true`, and
    `compile` gives the reason for each. They include integers that may not fit int32 or float32,
    integer DIV and MEAN, dynamic-range layers, SCATTER_ND, most nearest-neighbour resizes, some
    fused activations, quantised forms and computed operands, and a SQUEEZE without axes.
    """

    name = "openvino"
    reads, writes = Reads.IN_PLACE, Writes.IN_PLACE
    resizes = True

    def missing(self) -> str | None:
        if find_spec("openvino") is None:
            return 'OpenVINO is not installed; `pip install ".[openvino]"` adds it'
        return None

    def probe(self) -> Device:
        run_trial(self.prepare(trial_part(), Settings()))
        return host.cpu_device(f"OpenVINO {library().__version__.partition('-')[0]}")

    def refusals(self, model: Model) -> Mapping[int, str]:
        return openvino_ops.refusals(model.graphs[0])

    def prepare(self, part: Part, settings: Settings, artefact: bytes | None = None) -> Executable:
        if cause := self.missing():
            raise BackendError(cause)
        if settings.options.get("unchecked") != "true":
            for graph in part.model.entry_graphs:
                for index, reason in openvino_ops.refusals(graph).items():
                    op = graph.ops[index]
                    raise BackendError(f"OpenVINO cannot take #{index} {op.label}: {reason}")
        return _Compiled(part, settings.threads, _blobs(artefact, part) if artefact else {})


class _Compiled(CompiledExecutable):
    def __init__(self, part: Part, threads: int, blobs: Mapping[int, bytes]) -> None:
        def compile_entry(entry: int, wiring: Wiring) -> OpenVinoGraph:
            return OpenVinoGraph(wiring, threads, blobs.get(entry), _uses_integer_kernels(part))

        self._part = part
        super().__init__("OpenVINO", part, compile_entry)

    def export(self) -> bytes | None:
        pieces = []
        for entry, (_, compiled) in enumerate(self._entries):
            if isinstance(compiled, OpenVinoGraph):
                try:
                    blob = compiled.export()
                except RuntimeError:
                    return None  # not every graph can be written out
                pieces += [_HEADER.pack(entry, len(blob)), blob]
        return b"".join([_seal(self._part, pieces), *pieces])

    def _explain(self, error: Exception) -> str:
        return _PLACE_IN_SOURCE.sub("", cause_of(error))[:500]


def _uses_integer_kernels(part: Part) -> bool:
    return not (is_quantised(part.model) and _products_saturate())


@cache
def _products_saturate() -> bool:
    """Without VNNI, an x86 CPU adds each pair of 8-bit products in 16 bits, which clips them."""
    part = Part.of(
        parse(f"""
            w = const(i8[1, 1, 1, 16](1.0), {[[[[127] * 16]]]})
            x = i8[1, 1, 1, 16](1.0, -128)
            return CONV_2D(x, w, const(i32[1](1.0), [0]), out=i8[1, 1, 1, 1]({16 * 255.0}, -64))
        """)
    )
    wiring = Wiring(part, part.model.graphs[0])
    with closing(OpenVinoGraph(wiring, 1, None, integer_kernels=True)) as compiled:
        (total,) = compiled.run([np.full((1, 1, 1, 16), 127, np.int8)], [None])
        return bool(total.item() != 127 - 64)


def _seal(part: Part, pieces: Sequence[bytes | memoryview]) -> bytes:
    """OpenVINO trusts a blob, and one that is damaged or for another CPU can crash it."""
    abilities = core().get_property(DEVICE, "OPTIMIZATION_CAPABILITIES")
    name = core().get_property(DEVICE, "FULL_DEVICE_NAME")
    machine = (name, abilities, _uses_integer_kernels(part))
    context = (_ARTEFACT_VERSION, part.digest, library().__version__, *machine)
    digest = hashlib.sha256(repr(context).encode())
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


def _blobs(artefact: bytes, part: Part) -> dict[int, bytes]:
    if artefact[:_SEAL_BYTES] != _seal(part, [memoryview(artefact)[_SEAL_BYTES:]]):
        _logger.info("OpenVINO's compiled code is damaged or for another machine; compiling again")
        return {}
    blobs, offset = {}, _SEAL_BYTES
    while offset < len(artefact):
        entry, length = _HEADER.unpack_from(artefact, offset)
        offset += _HEADER.size + length
        blobs[entry] = artefact[offset - length : offset]
    return blobs
