"""A graph before it is compiled: its LiteRT model, and the WebNN types at its boundary."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unseam.errors import UnseamError
from unseam.ir import Array, Model
from unseam.runtime import ports
from unseam.tflite import read_bytes, read_model
from unseam.webnn.data import Descriptor, describe
from unseam.webnn.lowering import from_carrier, lower, to_carrier
from unseam.webnn.nodes import Value, in_order


class Interface(NamedTuple):
    inputs: dict[str, Descriptor]
    outputs: dict[str, Descriptor]
    unused: frozenset[str] = frozenset()  # inputs that were declared, and that no output needs


@dataclass(frozen=True)
class Source:
    model: Model
    interface: Interface
    operand_count: int
    operation_count: int
    recorded: Mapping[str, Value] | None = None  # the outputs, unless it was read from a file

    @staticmethod
    def lowered(declared: Mapping[str, Value], outputs: Mapping[str, Value]) -> Source:
        nodes = in_order(outputs.values())
        values = {value for node in nodes for value in (*node.operands, *node.outputs)}
        inputs = {name: value for name, value in declared.items() if value in values}
        interface = Interface(
            _descriptors(inputs), _descriptors(outputs), frozenset(declared.keys() - inputs.keys())
        )
        model = lower(list(inputs.values()), outputs)
        return Source(model, interface, len(values), len(nodes), outputs)

    @staticmethod
    def read(path: Path) -> Source:
        mapped = read_model(path).source
        assert mapped is not None
        # A copy, so that the file can be replaced or removed while the graph lives.
        model = read_bytes(bytes(mapped), str(path), path.parent)
        graph = model.graphs[0]
        named = ports.Interface(model, graph)
        try:
            inputs, outputs = (
                {name: describe(str(t.dtype), t.shape) for name, t in zip(*side, strict=True)}
                for side in ((named.input_names, graph.inputs), (named.output_names, graph.outputs))
            )
        except UnseamError as error:
            raise UnseamError(f"{path} has an input or output that WebNN lacks: {error}") from None
        tensors = {tensor for op in graph.ops for tensor in op.tensors}
        return Source(model, Interface(inputs, outputs), len(tensors), len(graph.ops))

    def to_model(self, inputs: Sequence[Array]) -> list[Array]:
        pairs = zip(inputs, self.interface.inputs.values(), strict=True)
        return [to_carrier(array, descriptor.data_type) for array, descriptor in pairs]

    def from_model(self, outputs: Iterable[Array]) -> dict[str, Array]:
        pairs = zip(outputs, self.interface.outputs.items(), strict=True)
        return {
            name: from_carrier(array, descriptor.data_type).reshape(descriptor.shape)
            for array, (name, descriptor) in pairs
        }


def _descriptors(values: Mapping[str, Value]) -> dict[str, Descriptor]:
    return {name: Descriptor(value.data_type, value.shape) for name, value in values.items()}
