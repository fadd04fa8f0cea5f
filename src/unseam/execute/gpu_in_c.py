"""The GPU accelerator through LiteRT's C API, for the options that the Python binding lacks.

Like `stock`, this needs only NumPy and LiteRT.
"""

import ctypes
import re
import sys
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unseam.execute import host
from unseam.execute.jobs import Loaded, paired
from unseam.execute.protocol import COMPILED_MARK, Declared, Entry, Sample

FLOAT32 = "precision = 2\n"
FLOAT16_IN_BUFFERS = "precision = 1\nbuffer_storage_type = 1\n"
"""There an overflow is infinite, while the usual textures saturate. Devices use either."""

_OLDEST, _FIRST_TO_LOAD_IN_AN_ENVIRONMENT = [2, 1, 4], [2, 1, 5]
_CPU_AND_GPU, _LIBRARY_FOLDER, _STRING, _READ, _WRITE = 3, 22, 8, 0, 1
_ROOM_FOR_A_TYPE = 256  # bytes; it is only handed on
_KEEP = ctypes.CFUNCTYPE(None, c_void_p)(lambda payload: None)


class _Value(ctypes.Structure):
    _fields_ = (("type", c_int), ("text", c_char_p))


class _Setting(ctypes.Structure):
    _fields_ = (("tag", c_int), ("value", _Value))


class Gpu(Loaded):
    """`settings` are the accelerator's options, in TOML."""

    def __init__(
        self, source: Path | bytes, settings: str, entry: Entry | None, outputs: Declared
    ) -> None:
        name, version = host.describe()[:2]
        release = [int(number) for number in re.findall(r"\d+", version)[:3]]
        if name != "LiteRT" or release < _OLDEST:
            raise ValueError(f"the GPU needs LiteRT 2.1.4 or newer, and this is {name} {version}")
        self._outputs, self._lent = outputs, (source, settings.encode())  # LiteRT copies neither
        within = [_environment()] * (release >= _FIRST_TO_LOAD_IN_AN_ENVIRONMENT)
        with ExitStack() as self._owned:
            if isinstance(source, bytes):
                size = c_size_t(len(source))
                model = self._own("Model", "CreateModelFromBuffer", *within, source, size)
            else:
                model = self._own("Model", "CreateModelFromFile", *within, bytes(source))
            options = self._own("Options", "CreateOptions")
            _call("SetOptionsHardwareAccelerators", options, _CPU_AND_GPU)
            for_gpu = _get("CreateOpaqueOptions", b"gpu_options", self._lent[1], _KEEP)
            _call("AddOpaqueOptions", options, for_gpu)
            self._compiled = self._own(
                "CompiledModel", "CreateCompiledModel", _environment(), model, options
            )
            print(COMPILED_MARK, file=sys.stderr, flush=True)
            count = _get("GetNumModelSignatures", model).value or 0
            signatures = [_get("GetModelSignature", model, c_size_t(n)) for n in range(count)]
            keys = [_text("GetSignatureKey", each) for each in signatures]
            self._index = keys.index(entry.key) if entry else 0
            self._sources = self._buffers("Input", signatures[self._index])
            self._sinks = self._buffers("Output", signatures[self._index])
            self._owned = self._owned.pop_all()
        self._entry = entry or Entry("", *([n for n, _ in s] for s in (self._sources, self._sinks)))

    def _own(self, kind: str, function: str, *arguments: object) -> c_void_p:
        handle = _get(function, *arguments)
        self._owned.callback(getattr(_library(), f"LiteRtDestroy{kind}"), handle)
        return handle

    def _buffers(self, side: str, signature: c_void_p) -> list[tuple[str, c_void_p]]:
        """Each with its name, in the signature's order."""
        found = []
        for place in map(c_size_t, range(_get(f"GetNumSignature{side}s", signature).value or 0)):
            tensor = _get(f"GetSignature{side}TensorByIndex", signature, place)
            kind = ctypes.create_string_buffer(_ROOM_FOR_A_TYPE)
            _call("GetRankedTensorType", tensor, kind)
            ask = f"GetCompiledModel{side}BufferRequirements"
            needs = _get(ask, self._compiled, c_size_t(self._index), place)
            create = "CreateManagedTensorBufferFromRequirements"
            buffer = self._own("TensorBuffer", create, _environment(), kind, needs)
            found.append((_text(f"GetSignature{side}Name", signature, place), buffer))
        return found

    def run(self, sample: Sample) -> Sample:
        sources, sinks = dict(self._sources), dict(self._sinks)
        for name, value in paired(self._entry.inputs, sample):
            _copy(sources[name], np.ascontiguousarray(value), _WRITE)
        arrays = [
            argument
            for side in (self._sources, self._sinks)
            for argument in (c_size_t(len(side)), (c_void_p * len(side))(*(b for _, b in side)))
        ]
        _call("RunCompiledModel", self._compiled, c_size_t(self._index), *arrays)
        return [
            _copy(sinks[name], np.empty(shape, dtype), _READ)
            for name, (shape, dtype) in zip(self._entry.outputs, self._outputs)
        ]

    def close(self) -> None:
        self._owned.close()


def _copy(buffer: c_void_p, array: NDArray[np.generic], mode: int) -> NDArray[np.generic]:
    if (size := _get("GetTensorBufferPackedSize", buffer).value or 0) < array.nbytes:
        raise ValueError(f"{array.nbytes} bytes do not fit a buffer of {size}")
    theirs, ours = c_void_p(), c_void_p(array.ctypes.data)
    _call("LockTensorBuffer", buffer, byref(theirs), mode)
    ctypes.memmove(*((theirs, ours) if mode == _WRITE else (ours, theirs)), array.nbytes)
    _call("UnlockTensorBuffer", buffer)
    return array


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), f"LiteRt{function}")(*arguments):
        raise RuntimeError(f"LiteRt{function} failed with status {status}")


def _get(function: str, *arguments: object) -> c_void_p:
    """The handle, or the count, that the function writes to its last argument."""
    result = c_void_p()
    _call(function, *arguments, byref(result))
    return result


def _text(function: str, *arguments: object) -> str:
    return ctypes.string_at(_get(function, *arguments)).decode()


def _folder() -> Path:
    import ai_edge_litert

    return Path(ai_edge_litert.__file__).parent


@cache
def _library() -> ctypes.CDLL:
    suffix = {"darwin": "dylib", "win32": "dll"}.get(sys.platform, "so")
    return ctypes.CDLL(str(_folder() / f"libLiteRt.{suffix}"))


@cache
def _environment() -> c_void_p:
    setting = _Setting(_LIBRARY_FOLDER, _Value(_STRING, bytes(_folder())))
    return _get("CreateEnvironment", 1, byref(setting))
