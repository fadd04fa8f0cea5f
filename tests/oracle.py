"""LiteRT's generated object API, as the judge of what a file holds."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as api


def unpack(data):
    return api.ModelT.InitFromPackedBuf(data, 0)


def plain(value):
    """Any generated object as dicts and lists, so that `==` compares every field."""
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.tobytes()
    if isinstance(value, list):
        return [plain(item) for item in value]
    if hasattr(value, "__dict__"):
        return {"": type(value).__name__} | {name: plain(v) for name, v in vars(value).items()}
    return value


def fields(data):
    return plain(unpack(data))


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
