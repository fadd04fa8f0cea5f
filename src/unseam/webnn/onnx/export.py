"""Translating a whole graph."""

from collections.abc import Mapping

from unseam.errors import UnseamError
from unseam.webnn.data import MAX_BYTES
from unseam.webnn.nodes import Value, in_order
from unseam.webnn.onnx import elementwise, layers, messages, movement, recurrent  # noqa: F401 (they declare the translations)
from unseam.webnn.onnx.writer import TRANSLATIONS, Writer
from unseam.webnn.source import Interface


def to_onnx(outputs: Mapping[str, Value], interface: Interface) -> bytes:
    if shared := interface.inputs.keys() & outputs.keys():
        raise UnseamError(f"in ONNX, an input and an output cannot both be named {min(shared)!r}")
    w = Writer(reserved={*interface.inputs, *outputs})
    for node in in_order(outputs.values()):
        w.names.update((value, value.name) for value in node.operands if value.name)
        results = TRANSLATIONS[node.op](w, node)
        names = [results] if isinstance(results, str) else results
        w.names.update(zip(node.outputs, names, strict=True))
    for name, value in outputs.items():
        w.nodes.append(messages.node("Identity", [w.name(value)], [name], {}))
    data = messages.model(w.nodes, w.constants, interface.inputs, interface.outputs)
    if len(data) > MAX_BYTES:
        raise UnseamError(f"the model is over ONNX's limit of {MAX_BYTES:,} bytes")
    return data
