"""How calls and answers cross the pipe: each is a text, and the buffers that it refers to.

A call is pickled. An answer is JSON, so that a runner can send nothing but plain values and arrays.
Only our own child may answer with a pickle.
"""

import io
import json
import pickle
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_HEAD, _PART = struct.Struct("<6s?I"), struct.Struct("<?Q")
_MAGIC = b"unseam"
_PROTOCOL = 5
_AS_THEY_ARE = (type(None), bool, int, float, str)


class Garbled(Exception):
    """What came is not a message."""


def write_call(file: IO[bytes], call: object, elsewhere: bool) -> None:
    """`elsewhere` has another NumPy and other files, so a `Path` arrives as the file's bytes."""
    text, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    pickler = _ForElsewhere if elsewhere else pickle.Pickler
    pickler(text, _PROTOCOL, buffer_callback=buffers.append).dump(call)
    _write(file, True, [text.getbuffer(), *(each.raw() for each in buffers)])


def write_answer(file: IO[bytes], answer: object) -> None:
    buffers: list[memoryview] = []
    try:
        is_pickle, text = False, json.dumps(_to_json(answer, buffers)).encode()
    except TypeError:
        is_pickle, text, buffers = True, pickle.dumps(answer, _PROTOCOL), []
    _write(file, is_pickle, [memoryview(text), *buffers])


def read(file: IO[bytes]) -> tuple[bool, list[Any]]:
    """Whether the next message is a pickle, and its parts. Raises `EOFError` if it is cut short."""
    magic, is_pickle, count = _HEAD.unpack(_exactly(file, _HEAD.size))
    if magic != _MAGIC or not count:
        raise Garbled
    sizes = [_PART.unpack(_exactly(file, _PART.size)) for _ in range(count)]
    try:
        return is_pickle, [_exactly(file, size, is_writable) for is_writable, size in sizes]
    except (MemoryError, OverflowError):
        raise Garbled from None


def decode(is_pickle: bool, parts: Sequence[Any], trusted: bool) -> Any:
    if is_pickle and trusted:
        return pickle.loads(parts[0], buffers=parts[1:])
    try:
        return _from_json(json.loads(parts[0]), iter(parts[1:]))
    except Exception:
        raise Garbled from None


def _write(file: IO[bytes], is_pickle: bool, parts: Sequence[memoryview]) -> None:
    file.write(_HEAD.pack(_MAGIC, is_pickle, len(parts)))
    file.writelines(_PART.pack(not part.readonly, part.nbytes) for part in parts)
    file.writelines(parts)
    file.flush()


def _exactly(file: Any, size: int, is_writable: bool = False) -> Any:
    data = np.empty(size, np.uint8) if is_writable else file.read(size)
    if (file.readinto(data) if is_writable else len(data)) < size:
        raise EOFError
    return data if not is_writable else data.data


def _to_json(value: Any, buffers: list[memoryview]) -> object:
    kind = type(value)
    if kind in _AS_THEY_ARE:
        return value
    if kind is list:
        return [_to_json(each, buffers) for each in value]
    if kind is tuple:
        return {"tuple": _to_json(list(value), buffers)}
    if kind is dict:
        return {"dict": _to_json(list(value.items()), buffers)}
    if kind is bytes:
        buffers.append(memoryview(value))
        return {"bytes": None}
    if isinstance(value, np.generic):
        return {"scalar": _to_json(np.asarray(value), buffers)}
    if kind is not np.ndarray or value.dtype.names:
        raise TypeError(kind)
    if value.dtype.hasobject:
        return {"objects": [value.shape, _to_json(value.ravel().tolist(), buffers)]}
    buffers.append(_bytes_of(value))
    return {"array": [value.shape, _type_name(value)]}


def _from_json(value: Any, buffers: Iterator[Any]) -> Any:
    if isinstance(value, list):
        return [_from_json(each, buffers) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, inside),) = value.items()
    if kind == "bytes":
        return bytes(next(buffers))
    if kind == "array":
        return _array(inside[0], inside[1], next(buffers))
    inside = _from_json(inside, buffers)
    if kind == "objects":
        return _objects(*inside)
    return inside[()] if kind == "scalar" else {"tuple": tuple, "dict": dict}[kind](inside)


class _ForElsewhere(pickle.Pickler):
    """NumPy's own pickles name modules that its older versions lack."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return bytes, (pickle.PickleBuffer(value.read_bytes()),)
        if not isinstance(value, (np.ndarray, np.generic)):
            return NotImplemented
        array = np.asarray(value)
        if array.dtype.hasobject:
            return _objects, (array.shape, array.ravel().tolist())
        return _array, (array.shape, _type_name(array), pickle.PickleBuffer(_bytes_of(array)))


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.ravel().view(np.uint8).data if array.nbytes else memoryview(bytearray())


def _type_name(array: NDArray[Any]) -> str:
    return array.dtype.name if array.dtype.type.__module__ == "ml_dtypes" else array.dtype.str


def _array(shape: Sequence[int], type_name: str, data: Any) -> NDArray[Any]:
    if type_name[0].isalpha():
        import ml_dtypes  # noqa: F401 - it teaches NumPy bfloat16 and the like
    # Unlike the constructor of an array, this never takes bytes for pointers to objects.
    flat = np.frombuffer(data, type_name) if len(data) else np.empty(0, type_name)
    return flat.reshape(shape)


def _objects(shape: Sequence[int], values: list[Any]) -> NDArray[Any]:
    flat = np.empty(len(values), object)
    flat[:] = values
    return flat.reshape(shape)
